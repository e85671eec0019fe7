"""Models of the installed Stable-Baselines 2, with the actions that `predict` gives.

Usage: write_stable_baselines.py OUT [CASE ...]
"""

import importlib
import sys
import types
from pathlib import Path

import gym
import numpy as np
import tensorflow as tf
from toy import EPISODE_STEPS, Toy, shaken, write_case

gym.logger.MIN_LEVEL = 30
# DDPG, PPO1 and TRPO import MPI, and use no more of it than this with one process.
WORLD = types.SimpleNamespace(
    Get_rank=lambda: 0,
    Get_size=lambda: 1,
    Bcast=lambda values, root: None,
    Allreduce=lambda values, total, op: np.copyto(total, values),
)
sys.modules["mpi4py"] = types.SimpleNamespace(MPI=types.SimpleNamespace(COMM_WORLD=WORLD, SUM=0))
library = importlib.import_module("stable_baselines")
vec_env = importlib.import_module("stable_baselines.common.vec_env")

SPLIT = {"net_arch": [6, {"pi": [5], "vf": [4, 3]}]}
SMALL = {"layers": [6, 5]}
LSTM = {**SMALL, "n_lstm": 4}
# name: algorithm, policy, spaces, the policy's settings
CASES = {
    "ppo2": ("PPO2", "MlpPolicy", "box lopsided", SMALL),
    "ppo2_split": ("PPO2", "MlpPolicy", "choice choices", {**SPLIT, "act_fun": tf.nn.relu}),
    "ppo2_bits": ("PPO2", "MlpPolicy", "bits bits", {**SMALL, "act_fun": tf.nn.leaky_relu}),
    "ppo2_linear": ("PPO2", "MlpPolicy", "choices lopsided", {"net_arch": []}),
    "ppo2_uneven": ("PPO2", "MlpPolicy", "box lopsided", {"net_arch": [{"pi": [5], "vf": [5, 5]}]}),
    "ppo2_cnn": ("PPO2", "CnnPolicy", "image lopsided", {}),
    "ppo2_cnn_lstm": ("PPO2", "CnnLnLstmPolicy", "image lopsided", {"n_lstm": 4}),
    "ppo2_lstm": ("PPO2", "MlpLstmPolicy", "box lopsided", LSTM),
    "ppo2_ln_lstm": ("PPO2", "MlpLnLstmPolicy", "box lopsided", LSTM),
    "ppo2_split_lstm": (
        "PPO2",
        "MlpLstmPolicy",
        "box lopsided",
        {"n_lstm": 4, "net_arch": [6, "lstm", 5, {"pi": [3], "vf": [4]}], "act_fun": tf.nn.elu},
    ),
    "a2c": ("A2C", "MlpPolicy", "box choice", {"net_arch": [6, 5]}),
    "acer": ("ACER", "MlpPolicy", "box choice", SMALL),
    "acktr": ("ACKTR", "MlpPolicy", "box lopsided", SMALL),
    "ppo1": ("PPO1", "MlpPolicy", "box lopsided", SMALL),
    "trpo": ("TRPO", "MlpPolicy", "box lopsided", SMALL),
    "dqn": ("DQN", "MlpPolicy", "box choice", SMALL),
    "dqn_ln": ("DQN", "LnMlpPolicy", "box choice", SMALL),
    "dqn_cnn": ("DQN", "CnnPolicy", "image choice", {"dueling": False}),
    "sac": ("SAC", "MlpPolicy", "box lopsided", SMALL),
    "sac_ln": ("SAC", "LnMlpPolicy", "box lopsided", {**SMALL, "act_fun": tf.tanh}),
    "td3": ("TD3", "MlpPolicy", "box lopsided", SMALL),
    "td3_cnn": ("TD3", "CnnPolicy", "image lopsided", SMALL),
    "ddpg": ("DDPG", "MlpPolicy", "box lopsided", SMALL),
    "ddpg_filtered": ("DDPG", "LnMlpPolicy", "box lopsided", SMALL),
}
WITH_VEC_NORMALIZE = {"ppo2", "ppo2_lstm", "a2c", "sac"}


def write(folder, algorithm, policy, spaces, policy_kwargs):
    env = vec_env.DummyVecEnv([lambda: Toy(spaces)])
    if folder.name in WITH_VEC_NORMALIZE:
        env = vec_env.VecNormalize(env, clip_obs=10 if algorithm == "A2C" else 1.5)
        env.reset()
        for _ in range(2 * EPISODE_STEPS):
            env.step([env.action_space.sample()])
        env.training = False
    settings = {"PPO2": {"nminibatches": 1}}.get(algorithm, {})
    if folder.name == "ddpg_filtered":
        settings = {"normalize_observations": True, "normalize_returns": True}
    model = getattr(library, algorithm)(policy, env, policy_kwargs=policy_kwargs, **settings)
    rng = np.random.RandomState(0)
    model.load_parameters({k: shaken(v, rng) for k, v in model.get_parameters().items()})
    if folder.name == "ddpg_filtered":
        with model.sess.as_default(), model.graph.as_default():
            model.obs_rms.update(rng.normal([1, -2, 2.5], [3, 1, 0.01], (50, 3)))

    folder.mkdir(parents=True)
    model.save(str(folder / "model.zip"))
    model.save(str(folder / "named.pkl"), cloudpickle=True)
    # Before 2.6 the same variables were written as a list.
    model.get_parameters = lambda: model.sess.run(model.get_parameter_list())
    model.save(str(folder / "listed.pkl"), cloudpickle=True)
    if folder.name == "a2c":
        env.save_running_average(str(folder))
    elif folder.name in WITH_VEC_NORMALIZE:
        env.save(str(folder / "vec_normalize.pkl"))

    obs, state, done = env.reset(), None, [False]
    for _ in range(2 * EPISODE_STEPS):
        action, state = model.predict(obs, state, done, deterministic=True)
        obs, _, done, _ = env.step(action)
    options = {} if folder.name in WITH_VEC_NORMALIZE else {"normalizer": False}
    if folder.name == "a2c":
        options = {"normalizer": "obs_rms.pkl"}
    write_case(folder, spaces, "model.zip named.pkl listed.pkl", **options)


if __name__ == "__main__":
    for name in sys.argv[2:] or CASES:
        write(Path(sys.argv[1], name), *CASES[name])
