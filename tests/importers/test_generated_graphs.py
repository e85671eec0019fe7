"""Random TF 1 policies with memory, batch norm, dropout and exploration, against their sessions."""

import os

import numpy as np
import pytest

import tfharness as th
from tests import toys
from tfharness.graph.compat import IS_TF1, tf, v1
from tfharness.graph.saver import read_variables

#: Set GENERATED_CASES for a longer search.
SEEDS = range(int(os.environ.get("GENERATED_CASES", 8)))
UNITS = 4


@pytest.fixture
def session():
    """A session whose graph branches and loops as TF 1's do."""
    if not IS_TF1:
        v1.disable_control_flow_v2()
    with tf.Graph().as_default(), v1.Session() as session:
        yield session
    if not IS_TF1:
        v1.enable_control_flow_v2()


class RandomPolicy:
    """Under the feed `calm`, `best` is the action of a policy that neither trains nor explores."""

    def __init__(self, rng):
        self.rng, self.calm, self.states, self.updates = rng, {}, [], []
        self.rows = self.pick(None, None, 1, 2)
        self.obs = v1.placeholder(tf.float32, [self.rows, 3], "obs")
        self.training = self.flag("training", False)
        x = self.dense(self.obs)
        for layer in rng.permutation([self.batch_norm, self.dropout, self.memory]):
            x = layer(x) if rng.rand() < 0.7 else x
        self.is_choice = bool(rng.randint(2))
        outputs = self.dense(x)
        self.best = tf.argmax(outputs, 1) if self.is_choice else outputs
        tf.identity(self.explored(outputs), "action")

    def pick(self, *options):
        return options[self.rng.randint(len(options))]

    def variable(self, value, **options):
        return v1.Variable(value, use_resource=False, **options)

    def flag(self, name, calm):
        kind = self.pick("fed", "default", "wrong default", "variable")
        if kind == "variable":
            flag = self.variable(not calm, trainable=False, name=name)
        elif kind == "fed":
            flag = v1.placeholder(tf.bool, [], name)
        else:
            flag = v1.placeholder_with_default(calm == (kind == "default"), [], name)
        self.calm[flag] = calm
        return flag

    def dense(self, x):
        kernel = self.rng.randn(x.shape.as_list()[-1], UNITS).astype("f")
        return tf.tanh(tf.matmul(x, self.variable(kernel)))

    def batch_norm(self, x):
        mean, variance = (
            self.variable(v.astype("f"), trainable=False) for v in self.rng.rand(2, UNITS)
        )
        in_place, fused = self.rng.randint(2, size=2)

        def normalized(training):
            if fused:
                given = () if training else (mean, variance)
                y, own, _ = v1.nn.fused_batch_norm(
                    x[:, None, None], [1.0] * UNITS, [0.0] * UNITS, *given, is_training=training
                )
                y = y[:, 0, 0]
            else:
                own, spread = tf.nn.moments(x, [0]) if training else (mean, variance)
                y = tf.nn.batch_normalization(x, own, spread, None, None, 1e-3)
            with tf.control_dependencies(
                [v1.assign_sub(mean, 0.1 * (mean - own))] if training and in_place else []
            ):
                return tf.identity(y)

        return v1.cond(
            tf.identity(self.training), lambda: normalized(True), lambda: normalized(False)
        )

    def dropout(self, x):
        if self.rng.randint(2):
            return v1.cond(
                tf.identity(self.training), lambda: tf.nn.dropout(x, rate=0.3), lambda: x
            )
        keep = v1.placeholder_with_default(self.pick(0.8, 0.4), [], "keep_prob")
        self.calm[keep] = 1.0
        if self.rng.randint(2):
            return tf.nn.dropout(x, rate=1 - keep)
        return x / keep * tf.floor(keep + tf.random.uniform(tf.shape(x)))  # as TF 1.12 has it

    def memory(self, x):
        layout = self.pick("plain", "layers first", "units first", "variable", "loop")
        if layout == "variable" and self.rows:
            kept = self.variable(np.zeros((self.rows, UNITS), "f"), trainable=False)
            x = self.dense(tf.concat([x, kept], 1))
            update = v1.assign(kept, x)
            if self.rng.randint(2):
                return tf.identity(update)
            self.updates.append(update)
            return x
        shapes = {"layers first": [2, self.rows, UNITS], "units first": [UNITS, self.rows]}
        state = v1.placeholder(tf.float32, shapes.get(layout, [self.rows, UNITS]), "state")
        if layout == "layers first":
            first = self.dense(tf.concat([x, state[0]], 1))
            x = self.dense(tf.concat([first, state[1]], 1))
            next_state = tf.stack([first, x])
        elif layout == "units first":
            x = self.dense(tf.concat([x, tf.transpose(state)], 1))
            next_state = tf.transpose(x)
        else:
            inputs = self.dense(x)
            x = next_state = v1.while_loop(
                lambda i, _: i < 2, lambda i, h: (i + 1, tf.tanh(inputs - 0.8 * h)), (0, state)
            )[1]
        self.states.append((state, tf.identity(next_state, "next_state")))
        return x

    def explored(self, outputs):
        rows, kind = tf.shape(outputs)[:1], self.rng.randint(4)
        if not self.is_choice:
            noisy = outputs + 0.3 * tf.random.normal(tf.shape(outputs))
        elif kind == 0:
            noisy = tf.random.categorical(outputs, 1)[:, 0]
        else:
            epsilon = self.variable(self.pick(0.6, 0.05), trainable=False)
            at_random = tf.random.uniform(rows, 0, UNITS, tf.int64)
            if kind == 1:
                noisy = v1.cond(
                    tf.random.uniform([]) > epsilon, lambda: self.best, lambda: at_random
                )
            else:
                noisy = v1.where(tf.random.uniform(rows) < epsilon, at_random, self.best)
        if self.rng.randint(2):
            return noisy
        return v1.cond(
            tf.identity(self.flag("deterministic", True)), lambda: self.best, lambda: noisy
        )

    def play(self, session, episode):
        feed = {
            flag: value for flag, value in self.calm.items() if not isinstance(flag, tf.Variable)
        }
        session.run(
            [
                v1.assign(flag, value)
                for flag, value in self.calm.items()
                if isinstance(flag, tf.Variable)
            ]
        )
        memory = [
            np.zeros([size or 1 for size in state.shape.as_list()]) for state, _ in self.states
        ]
        for obs in episode:
            feed.update(
                zip(
                    [self.obs, *(state for state, _ in self.states)],
                    [[obs] * (self.rows or 1), *memory],
                )
            )
            action, memory, _ = session.run(
                [self.best, [new for _, new in self.states], self.updates], feed
            )
            yield action[0]


@pytest.mark.parametrize("seed", SEEDS)
def test_an_import_acts_as_its_session_does_when_not_training(seed, session, tmp_path):
    rng = np.random.RandomState(seed)
    model, episode = RandomPolicy(rng), rng.randn(12, 3)
    session.run(v1.global_variables_initializer())
    path = v1.train.Saver().save(session, str(tmp_path / "model"))
    space = toys.spaces.Discrete(UNITS) if model.is_choice else toys.spaces.Box(-9, 9, (UNITS,))
    states = len(model.states)
    tensors = {
        "inputs": ["obs", "state"][: 1 + states],
        "outputs": ["action", "next_state"][: 1 + states],
    }
    with th.import_policy(path, action_space=space, **tensors) as policy:
        actions = list(map(policy.actor(), episode))
        if model.is_choice:
            assert policy.act(episode[:4], mask=np.eye(4, dtype=bool)).action.tolist() == [
                0,
                1,
                2,
                3,
            ]
    np.testing.assert_allclose(actions, list(model.play(session, episode)), atol=1e-5)


def test_what_cant_be_put_right_is_refused(session, tmp_path):
    obs = v1.placeholder(tf.float32, [None, 2], "obs")
    kept, left_out = (
        v1.Variable([1.0, 2.0], name=name, use_resource=False) for name in ("kept", "left_out")
    )
    mean, variance = tf.nn.moments(obs, [0])
    cases = {
        "normalizes by the batch": (obs * kept - mean) / variance,
        "no value for left_out": obs * left_out,
        "no noiseless form": obs * kept * tf.cast(tf.random.uniform([2]) < 0.4, tf.float32),
        "may be a state": obs * kept + v1.placeholder_with_default(tf.zeros([1, 2]), [None, 2]),
    }
    session.run(v1.global_variables_initializer())
    path = v1.train.Saver([kept]).save(session, str(tmp_path / "model"))
    for message, action in cases.items():
        with pytest.raises(th.CheckpointError, match=message):
            th.import_policy(
                path, inputs="obs", outputs=action.name, action_space=toys.spaces.Box(-9, 9, (2,))
            )


def test_a_frozen_graph_with_its_updates_left_in_opens(session, tmp_path):
    obs, training = (
        v1.placeholder(tf.float32, [None, 2], "obs"),
        v1.placeholder(tf.bool, [], "training"),
    )
    average = v1.Variable([1.0, 2.0], use_resource=False)
    moved = v1.cond(
        training, lambda: tf.identity(v1.assign_sub(average, obs[0])), lambda: tf.identity(average)
    )
    tf.subtract(obs, moved, "action")
    session.run(average.initializer)
    frozen = v1.graph_util.convert_variables_to_constants(session, session.graph_def, ["action"])
    (tmp_path / "g.pb").write_bytes(frozen.SerializeToString())
    with th.load_graph(tmp_path / "g.pb") as scope:
        assert scope.run("action", {"obs": [[2, 3]], "training": False}).tolist() == [[1, 1]]


def test_old_and_oddly_named_checkpoints_are_found(session, tmp_path):
    weights = v1.Variable(9.0, name="w", use_resource=False)
    saver, single = v1.train.Saver(), v1.train.Saver(write_version=1)
    for step in (9, 10):
        weights.load(step, session)
        saver.save(session, str(tmp_path / "modèle"), step)
    (tmp_path / "checkpoint").write_text('model_checkpoint_path: "/gone/mod\\303\\250le-10"')
    alone = single.save(session, str(tmp_path / "dqn"), write_meta_graph=False, write_state=False)
    for path in (tmp_path, alone):
        assert read_variables(path)["w"] == 10
