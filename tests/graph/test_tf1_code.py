"""TF 1 code inside a scope: random ops, reference variables, v1 layers, Saver and threads."""

import numpy as np
import pytest

import tfharness as th
from tests.support import assert_identical, python
from tfharness.graph import compat, sessions
from tfharness.graph.compat import tf, v1

pytestmark = pytest.mark.smoke
#: What TF 1.15 gives in two runs, one digit for each element.
DRAWS = {
    "dropout": "222002022020 222202202220",
    "shuffle": "53061742 56071243",
    "in_cond": "200002220022 002202220222",
    "in_another_cond": "002200022020 200220020202",
    "noise": "111110000110 000000001011",
}


def draws(seed):
    layers = th.load_keras().layers
    with th.GraphScope(seed) as scope:
        with scope.build():
            ones = tf.ones([1, 12])
            training = scope.placeholder("training", [], bool)
            layers.Dense(2)(ones)  # its initializer makes a random op on some versions only
            v1.nn.dropout(ones, rate=0.0)
            fetches = {
                "dropout": v1.nn.dropout(ones, rate=0.5),
                "shuffle": tf.random.shuffle(tf.range(8)),
                "in_cond": layers.Dropout(0.5)(ones, training=training),
                "in_another_cond": layers.Dropout(0.5)(ones, training=training),
                "noise": layers.GaussianNoise(1.0)(ones, training=True) > 1,
            }
        scope.initialize()
        runs = [scope.run(fetches, {"training": True}) for _ in range(2)]
    return {
        name: " ".join("".join(map(str, run[name].astype(int).ravel())) for run in runs)
        for name in fetches
    }


def test_random_ops_follow_the_seed_and_draw_what_tf_1_15_draws():
    first = draws(0)
    assert first == DRAWS
    assert all(first[name] != value for name, value in draws(1).items())


def test_tensorflow_is_as_it_was_after_a_scope():
    def functions():
        return compat.random_seed.get_seed, v1.train.Saver.save, v1.summary.FileWriter.__init__

    before = functions()
    with th.GraphScope() as scope:
        with scope.build(), tf.Graph().as_default():
            assert compat.random_seed.get_seed(None) == (None, None)
        scope.initialize()
    assert functions() == before


def test_adam_trains_a_reference_variable_as_it_does_a_resource():
    results = []
    for use_resource in (False, True):
        with th.GraphScope() as scope:
            with scope.build():
                w = v1.get_variable("w", [3], use_resource=use_resource)
                step = th.Adam(scope, "adam", [w]).minimize(tf.reduce_sum((w - 5) ** 2), 0.1)
            scope.initialize()
            start = scope.run(w).copy()
            for _ in range(3):
                scope.run(step)
            results.append(scope.get_weights())
    assert_identical(*results)
    np.testing.assert_allclose(results[0]["w"], start + 0.3, atol=1e-3)


@pytest.mark.parametrize("algorithm", [th.PPO, th.TD3])
def test_a_network_of_reference_variables_trains(algorithm):
    def network(scope, name, input_size):
        kernel = v1.get_variable(f"{name}/w", [input_size, 4], use_resource=False)
        return lambda inputs: tf.tanh(tf.matmul(inputs, kernel))

    config = th.PPOConfig(num_envs=1, rollout_steps=8, epochs=1)
    if algorithm is th.TD3:
        config = th.TD3Config(warmup_steps=4, batch_size=4)
    with algorithm("Pendulum-v1", config, network=network) as agent:
        before = {name: w for name, w in agent.policy.get_weights().items() if name.endswith("/w")}
        after = agent.learn(8, progress=False).get_weights()
    assert before
    assert not any(np.array_equal(after[name], before[name]) for name in before)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def test_v1_layers_and_rnn_cell_work_in_build(scope):
    with scope.build():
        x = scope.placeholder("x", [None, 1, 2])
        cell = v1.nn.rnn_cell.LSTMCell(3)
        outputs, _ = v1.nn.dynamic_rnn(cell, v1.layers.dense(x, 4), dtype=tf.float32)
    scope.initialize()
    w = scope.get_weights()
    hidden = np.concatenate([np.ones(2) @ w["dense/kernel"], np.zeros(3)])
    i, g, _, o = np.split(hidden @ w["rnn/kernel"], 4)
    expected = sigmoid(o) * np.tanh(sigmoid(i) * np.tanh(g))
    np.testing.assert_allclose(scope.run(outputs, {"x": [[[1, 1]]]})[0, 0], expected, atol=1e-6)


def test_keras_recurrent_layers_agree_given_the_documented_arguments(scope):
    layers = th.load_keras().layers
    with scope.build():
        x = tf.constant(np.linspace(-2, 2, 6, dtype=np.float32).reshape(1, 3, 2))
        lstm = layers.LSTM(1, recurrent_activation="sigmoid")(x)
        gru = layers.GRU(1, recurrent_activation="sigmoid", reset_after=True)(x)
        default = layers.GRU(1)
    scope.initialize()
    np.testing.assert_allclose(np.ravel(scope.run([lstm, gru])), [0.116123, -0.489912], atol=1e-6)
    defaults = ("hard_sigmoid", False) if compat.IS_TF1 else ("sigmoid", True)
    assert (default.recurrent_activation.__name__, default.reset_after) == defaults


def test_saver_and_file_writer_take_the_session(scope, tmp_path):
    with scope.build():
        scope.variable("w", [1.0, 2.0])
        saver = v1.train.Saver()
    scope.initialize()
    path = saver.save(scope.session, str(tmp_path / "model"))
    scope.set_weights({"w": [0, 0]})
    saver.restore(sess=scope.session, save_path=path)
    assert scope.get_weights()["w"].tolist() == [1, 2]
    v1.summary.FileWriter(str(tmp_path / "log"), scope.session.graph).close()
    (events,) = (tmp_path / "log").iterdir()
    assert b"save/SaveV2" in events.read_bytes()


def test_a_hidden_gpu_stays_hidden(monkeypatch):
    context = type(compat.eager_context())()
    context.list_physical_devices()
    (cpu,) = context.get_visible_devices("CPU")
    gpus = [type(cpu)(f"/physical_device:GPU:{index}", "GPU") for index in range(2)]
    context._physical_devices = [cpu, *gpus]
    context._memory_growth_map = dict.fromkeys(gpus)
    monkeypatch.setattr(compat, "eager_context", lambda: context)
    context.set_visible_devices(gpus[1:], "GPU")
    assert sessions.session_config(1).gpu_options.visible_device_list == "1"
    context.set_visible_devices([], "GPU")
    assert dict(sessions.session_config(1).device_count) == {"GPU": 0}


LONG_SUM = """
import numpy as np, tensorflow as tf, tfharness as th
def long_sum(threads=1):
    with th.GraphScope(threads=threads) as scope:
        with scope.build():
            x = scope.placeholder("x", [None, 32])
            total = tf.matmul(x, x, transpose_a=True) + tf.reduce_sum(x, 0) + tf.reduce_sum(x)
        scope.initialize()
        return scope.run(total, {"x": np.random.RandomState(0).randn(50_000, 32)}).sum(dtype=float)
"""


def test_a_session_before_the_first_scope_changes_no_bit():
    first = "v1 = tf.compat.v1; v1.Session(config=v1.ConfigProto(intra_op_parallelism_threads=4))"
    result = python("-c", f"{LONG_SUM}{first}; tf.constant(1.) + 1; print(long_sum())")
    here = {}
    exec(LONG_SUM, here)
    assert float(result.out) == here["long_sum"](), result.err


def test_without_the_flag_a_late_first_scope_warns_once(scope, monkeypatch):
    scope.initialize()
    monkeypatch.setattr(sessions, "_sharing_flags", list)
    with pytest.warns(th.HarnessWarning, match="TF_OVERRIDE_GLOBAL_THREADPOOL=1") as caught:
        for _ in range(2):
            with th.GraphScope() as late:
                late.initialize()
    assert [w.category for w in caught].count(th.HarnessWarning) == 1
