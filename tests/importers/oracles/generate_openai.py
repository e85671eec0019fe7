"""Random configurations of OpenAI Baselines and Spinning Up, built and saved by their own code.

Usage: generate_openai.py OUT COUNT [FIRST_SEED], with a clone of each on PYTHONPATH.
"""

import sys
import types
from unittest import mock

import numpy as np
import tensorflow as tf
from toy import EPISODE_STEPS, Toy, random_space, shaken, write_case, write_generated

# Both take one process for granted here. Spinning Up's package would import PyTorch too.
WORLD = types.SimpleNamespace(Get_rank=lambda: 0, Get_size=lambda: 1, Bcast=lambda *_, **__: None)
sys.modules["mpi4py"] = types.SimpleNamespace(MPI=types.SimpleNamespace(COMM_WORLD=WORLD))
for absent in (
    "torch",
    "torch.nn",
    "torch.nn.functional",
    "torch.optim",
    "torch.distributions",
    "torch.distributions.normal",
    "torch.distributions.categorical",
):
    sys.modules[absent] = mock.MagicMock()

from baselines import deepq  # noqa: E402
from baselines.common import policies, tf_util  # noqa: E402
from baselines.common.vec_env import DummyVecEnv, VecNormalize  # noqa: E402
from baselines.ppo2.model import Model  # noqa: E402
from spinup.algos.tf1 import ddpg, ppo, sac, td3  # noqa: E402
from spinup.utils.logx import Logger  # noqa: E402

ACTIVATIONS = {"tanh": tf.tanh, "relu": tf.nn.relu, "elu": tf.nn.elu}


def shake(session, rng):
    session.run(tf.global_variables_initializer())
    for variable in tf.trainable_variables():
        variable.load(shaken(session.run(variable), rng), session)


def play(env, act, first_state=None):
    for _ in range(2):
        obs, state = env.reset(), first_state
        for _ in range(EPISODE_STEPS):
            action, state = act(np.array([obs]), state)
            obs = env.step(action[0])[0]


def fitted_normalizer(env):
    """The filter of a VecNormalize whose statistics are variables, after two episodes."""
    wrapper = VecNormalize(DummyVecEnv([lambda: env]), use_tf=True)
    wrapper.reset()
    for _ in range(2 * EPISODE_STEPS):
        wrapper.step([env.action_space.sample()])
    wrapper.ob_rms.update = lambda obs: None
    return wrapper._obfilt


def write_baselines(folder, rng, session):
    network = str(rng.choice(["mlp", "mlp", "mlp", "lstm", "cnn", "cnn_lstm", "dqn"]))
    numbers = ["box", "matrix", "integers"]
    observed = ["image"] if "cnn" in network else [*numbers, "Discrete", "MultiDiscrete"]
    acted = (
        ["Discrete"]
        if network == "dqn"
        else ["box", "box", "Discrete", "MultiDiscrete", "MultiBinary"]
    )
    spaces = [random_space(rng, observed), random_space(rng, acted)]
    env, activation = Toy(spaces), str(rng.choice(list(ACTIVATIONS)))
    is_numeric = spaces[0][0] == "box" and network in ("mlp", "lstm")
    is_normalized = is_numeric and rng.rand() < 0.6
    options = {"nlstm": 4, "layer_norm": bool(rng.randint(2))} if "lstm" in network else {}
    if network in ("mlp", "dqn"):
        options = {
            "num_layers": rng.randint(1, 3),
            "num_hidden": rng.randint(2, 7),
            "activation": ACTIVATIONS[activation],
            "layer_norm": bool(rng.randint(2)),
        }
    if network == "dqn":
        model = deepq.learn(
            env, "mlp", total_timesteps=0, hiddens=[5], dueling=bool(rng.randint(2)), **options
        )
        shake(session, rng)
        play(env, lambda obs, _: (model(obs, stochastic=False), None))
    else:
        make = policies.build_policy(
            DummyVecEnv([lambda: env]),
            network,
            value_network=rng.choice([None, "copy"]) if network == "mlp" else None,
            **options,
        )
        sizes = {
            "nbatch_act": 1,
            "nbatch_train": 1,
            "nsteps": 1,
            "ent_coef": 0,
            "vf_coef": 1,
            "max_grad_norm": 1,
        }
        model = Model(
            policy=make, ob_space=env.observation_space, ac_space=env.action_space, **sizes
        )
        shake(session, rng)
        actor, best = model.act_model, model.act_model.pd.mode()
        normalize = fitted_normalizer(env) if is_normalized else np.asarray
        play(
            env,
            lambda obs, state: actor._evaluate([best, actor.state], normalize(obs), S=state, M=[0]),
            actor.initial_state,
        )
    tf_util.save_variables(str(folder / "model"))
    given = {} if is_normalized else {"normalizer": False}
    write_case(folder, spaces, "model", env=True, activation=activation, **given)


def write_spinning_up(folder, rng, session):
    algorithm = rng.choice([ppo, ppo, ddpg, td3, sac])
    spaces = [
        random_space(rng, ["box"]),
        "symmetric" if algorithm is not ppo else random_space(rng, ["box", "Discrete"]),
    ]
    env, core = Toy(spaces), algorithm.core
    x = core.placeholder(env.observation_space.shape[0])
    a = ppo.core.placeholder_from_space(env.action_space)
    sizes, activation = (
        rng.randint(3, 7, rng.randint(1, 3)).tolist(),
        ACTIVATIONS[rng.choice(list(ACTIVATIONS))],
    )
    with tf.variable_scope("main"):
        made = core.mlp_actor_critic(x, a, sizes, activation, action_space=env.action_space)
    names = {ppo: "pi _ _ v", ddpg: "pi q _", td3: "pi q1 q2 _", sac: "mu pi _ q1 q2"}[algorithm]
    outputs = {name: tensor for name, tensor in zip(names.split(), made) if name != "_"}
    best = outputs.get("mu", outputs["pi"])
    if algorithm is ppo:  # what its sample is drawn around
        source = best.op.inputs[0]
        best = tf.argmax(source.op.inputs[0], 1) if source.op.type == "Multinomial" else source
    shake(session, rng)
    logger = Logger(str(folder))
    logger.setup_tf_saver(session, {"x": x}, outputs)
    logger.save_state({})
    play(env, lambda obs, _: (session.run(best, {x: obs}), None))
    write_case(folder, spaces, env=True)


def write(folder, rng):
    with tf.Graph().as_default(), tf.Session() as session:
        tf_util.ALREADY_INITIALIZED.clear()
        (write_baselines if rng.rand() < 0.6 else write_spinning_up)(folder, rng, session)


if __name__ == "__main__":
    write_generated(write, *sys.argv[1:])
