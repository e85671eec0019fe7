"""Files of OpenAI Baselines, Spinning Up and a plain Saver, with their graphs' own actions.

Usage: write_openai.py OUT [CASE ...]

The index has only Baselines 0.1.5, whose own PPO2 writes `listed`. The later Baselines and Spinning
Up were never released there, so their graphs are built here under their variables' names, from
0.1.5's layers and distributions and from `tf.layers`, and saved with joblib as they save them.
"""

import sys
import types
from pathlib import Path

import joblib
import numpy as np
import tensorflow as tf
from toy import EPISODE_STEPS, Toy, shaken, write_case

sys.modules["mpi4py"] = types.SimpleNamespace(MPI=None)

from baselines.a2c import utils  # noqa: E402
from baselines.common.distributions import make_pdtype  # noqa: E402
from baselines.common.mpi_running_mean_std import RunningMeanStd  # noqa: E402
from baselines.ppo2 import policies, ppo2  # noqa: E402

RNG = np.random.RandomState(0)


def initialize(session):
    session.run(tf.global_variables_initializer())
    for variable in tf.trainable_variables():
        variable.load(shaken(session.run(variable), RNG), session)


def play(env, act, state=None):
    """`act(obs, state)` gives a batch of one action, and the next state."""
    for _ in range(2):
        obs, memory = env.reset(), state
        for _ in range(EPISODE_STEPS):
            action, memory = act(obs[None], memory)
            if hasattr(env.action_space, "low"):
                action = np.clip(action, env.action_space.low, env.action_space.high)
            obs = env.step(action[0])[0]


def listed(folder, session):
    env = Toy("box lopsided")
    spaces = {"ob_space": env.observation_space, "ac_space": env.action_space}
    sizes = {"nbatch_act": 1, "nbatch_train": 1, "nsteps": 1}
    model = ppo2.Model(
        policy=policies.MlpPolicy, **spaces, **sizes, ent_coef=0, vf_coef=1, max_grad_norm=1
    )
    initialize(session)
    (folder / "checkpoints").mkdir()
    model.save(str(folder / "checkpoints" / "00001"))
    actor = model.act_model
    play(env, lambda obs, _: (session.run(actor.pd.mode(), {actor.X: obs}), None))
    write_case(folder, "box lopsided", env=True, normalizer=False)


def named(folder, session, spaces, scope, network):
    env = Toy(spaces)
    obs, state = tf.placeholder(tf.float32, [1, 3]), tf.placeholder(tf.float32, [1, 8])
    with tf.variable_scope("ob_rms"):
        statistics = {"mean": [1.0, -2, 2.5], "std": [9.0, 16, 1e-3], "count": 50.0}
        mean, variance, _ = (tf.Variable(np.array(v), False, name=k) for k, v in statistics.items())
    scaled = (tf.cast(obs, tf.float64) - mean) / tf.sqrt(variance + 1e-8)
    latent, next_state = tf.cast(tf.clip_by_value(scaled, -10, 10), tf.float32), state
    with tf.variable_scope(scope):
        if scope == "pi":
            sums = RunningMeanStd(shape=[3])
            latent = tf.clip_by_value((latent - sums.mean) / sums.std, -5, 5)
        with tf.variable_scope("pi"):
            if "lstm" in network:
                cell = getattr(utils, network)
                (latent,), next_state = cell([latent], [tf.zeros([1, 1])], state, network, 4)
            for index in range(0 if "lstm" in network else 2):
                latent = utils.fc(latent, f"mlp_fc{index}", 5)
                if network == "ln_mlp":
                    latent = tf.contrib.layers.layer_norm(latent)
                latent = tf.tanh(latent)
        if spaces.endswith("choice"):  # a layer of the right width is the head
            outputs = latent if latent.shape[1] == 4 else utils.fc(latent, "pi", 4)
        else:
            log_std = tf.get_variable("pi/logstd", [1, 2], initializer=tf.zeros_initializer())
            outputs = tf.concat([utils.fc(latent, "pi", 2), log_std], axis=1)
        value = utils.fc(latent, "vf", 1)
    action = make_pdtype(env.action_space).pdfromflat(outputs).mode()
    tf.train.AdamOptimizer().minimize(value)
    initialize(session)
    if scope == "pi":
        sums.incfiltparams(np.array([5.0, -8, 1]), np.array([30.0, 20, 0.1]), 20.0)
    save_variables(session, folder / "model")
    zeros = np.zeros((1, 8))
    play(env, lambda x, s: session.run([action, next_state], {obs: x, state: s}), zeros)
    write_case(folder, spaces, "model", env=True, activation="tanh")


def deep_q(folder, session):
    obs = tf.placeholder(tf.float32, [1, 3])
    dense = tf.contrib.layers.fully_connected
    with tf.variable_scope("deepq"), tf.variable_scope("q_func"):
        latent = tf.tanh(utils.fc(obs, "mlp_fc0", 6))
        with tf.variable_scope("action_value"):
            advantages = dense(dense(latent, 5), 4, None)
        with tf.variable_scope("state_value"):
            values = advantages + dense(dense(latent, 5), 1, None)
    initialize(session)
    save_variables(session, folder / "model")
    play(Toy("box choice"), lambda x, _: (session.run(values, {obs: x}).argmax(axis=1), None))
    write_case(folder, "box choice", "model", env=True, activation="tanh", normalizer=False)


def save_variables(session, path):
    variables = tf.global_variables()
    joblib.dump(dict(zip([v.name for v in variables], session.run(variables))), path)


def spinning_up(folder, session, spaces, algorithm):
    def mlp(values, sizes, activation, last=None):
        for size in sizes[:-1]:
            values = tf.layers.dense(values, size, activation)
        return tf.layers.dense(values, sizes[-1], last)

    def sampled(mean, log_std):
        return mean + tf.random_normal(tf.shape(mean)) * tf.exp(log_std)

    x = tf.placeholder(tf.float32, [None, 3])
    with tf.variable_scope("pi" if algorithm in ("ppo", "custom") else "main/pi"):
        if spaces.endswith("choice"):
            logits = mlp(x, [6, 5, 4], tf.tanh)
            best = tf.argmax(logits, axis=1)
            outputs = {"pi": tf.squeeze(tf.multinomial(logits, 1), axis=1), "v": logits}
        elif algorithm in ("ppo", "custom"):
            best = mlp(x, [6, 5, 2], tf.tanh if algorithm == "ppo" else tf.sin)
            log_std = tf.get_variable("log_std", initializer=np.full(2, -0.5, np.float32))
            outputs = {"pi": sampled(best, log_std), "v": best}
        elif algorithm == "ddpg":
            best = 2 * mlp(x, [6, 5, 2], tf.nn.relu, tf.tanh)
            outputs = {"pi": best, "q": best}
        else:
            features = mlp(x, [6, 5], tf.nn.relu, tf.nn.relu)
            mean = tf.layers.dense(features, 2)
            log_std = tf.clip_by_value(tf.layers.dense(features, 2), -20, 2)
            best = tf.tanh(mean) * 2
            outputs = {"mu": best, "pi": tf.tanh(sampled(mean, log_std)) * 2, "q1": best}
    initialize(session)
    tf.saved_model.simple_save(session, str(folder / "tf1_save"), {"x": x}, outputs)
    names = {"inputs": {"x": x.name}, "outputs": {key: t.name for key, t in outputs.items()}}
    joblib.dump(names, folder / "tf1_save" / "model_info.pkl")
    play(Toy(spaces), lambda obs, _: (session.run(best, {x: obs}), None))
    write_case(folder, spaces, env=algorithm in ("ppo", "custom"))


def saved_graph(folder, session, time_major):
    """A recurrent policy as RLlib's and many others' are built, saved by a Saver."""
    obs = tf.placeholder(tf.float32, [None, None, 3], "obs")
    c, h = (tf.placeholder(tf.float32, [None, 4], name) for name in "ch")
    seq_lens = tf.placeholder(tf.int32, [None], "seq_lens")
    reward = tf.placeholder(tf.float32, [None], "reward")
    gain = tf.placeholder(tf.float32, [], "gain")
    start = tf.nn.rnn_cell.LSTMStateTuple(c, h)
    outputs, state = tf.nn.dynamic_rnn(
        tf.nn.rnn_cell.LSTMCell(4), obs * gain, seq_lens, start, time_major=time_major
    )
    mean = tf.layers.dense(tf.reshape(outputs, [-1, 4]), 2) + 0.1 * reward[:, None]
    tf.add(mean, tf.random_normal(tf.shape(mean)), "action")
    tf.identity(state.c, "next_c"), tf.identity(state.h, "next_h")
    initialize(session)
    tf.train.Saver(save_relative_paths=True).save(session, str(folder / "model.ckpt"))
    env = Toy("box lopsided")

    def act(x, memory):
        last = env.steps[-1]["reward"] if env.steps else 0
        feed = {obs: x[None], c: memory[0], h: memory[1], seq_lens: [1], gain: 0.5, reward: [last]}
        return session.run([mean, state], feed)

    play(env, act, tuple(np.zeros((2, 1, 4))))
    inputs = "obs c h gain=0.5 prev_reward=reward"
    write_case(folder, "box lopsided", env=True, inputs=inputs, outputs="action next_c next_h")


CASES = {
    "graph_lstm": (saved_graph, False),
    "graph_time_major": (saved_graph, True),
    "baselines_listed": (listed,),
    "baselines_mlp": (named, "box lopsided", "ppo2_model", "mlp"),
    "baselines_trpo": (named, "box choice", "pi", "ln_mlp"),
    "baselines_lstm": (named, "box lopsided", "ppo2_model", "lstm"),
    "baselines_ln_lstm": (named, "box choice", "a2c_model", "lnlstm"),
    "baselines_dqn": (deep_q,),
    "spinning_up_ppo": (spinning_up, "box lopsided", "ppo"),
    "spinning_up_choice": (spinning_up, "box choice", "ppo"),
    "spinning_up_custom": (spinning_up, "box lopsided", "custom"),
    "spinning_up_ddpg": (spinning_up, "box symmetric", "ddpg"),
    "spinning_up_sac": (spinning_up, "box symmetric", "sac"),
}

if __name__ == "__main__":
    for name in sys.argv[2:] or CASES:
        write, *arguments = CASES[name]
        Path(sys.argv[1], name).mkdir(parents=True)
        with tf.Graph().as_default(), tf.Session() as session:
            write(Path(sys.argv[1], name), session, *arguments)
