"""Trains, saves and loads Stable-Baselines 2's agents, or those named on the command line."""

import os
import sys

import gym
import numpy as np
from stable_baselines import DDPG, DQN, PPO2, SAC, TD3

STEPS = int(os.environ.get("STEPS", 400))
AGENTS = {
    "ppo2_mlp": (PPO2, "MlpPolicy", "CartPole-v1", {}),
    "ppo2_lstm": (PPO2, "MlpLstmPolicy", "CartPole-v1", {"nminibatches": 1, "n_steps": 16}),
    "dqn": (DQN, "MlpPolicy", "CartPole-v1", {"learning_starts": 100}),
    "sac": (SAC, "MlpPolicy", "Pendulum-v0", {}),
    "td3": (TD3, "MlpPolicy", "Pendulum-v0", {}),
    "ddpg": (DDPG, "MlpPolicy", "Pendulum-v0", {}),
}

for name in sys.argv[1:] or AGENTS:
    algorithm, policy, env, options = AGENTS[name]
    model = algorithm(policy, gym.make(env), **options)
    before = model.get_parameters()
    model.learn(STEPS).save(name)
    after = model.get_parameters()
    moved = sum(not np.array_equal(before[key], after[key]) for key in after)
    assert moved and all(np.isfinite(value).all() for value in after.values())

    obs = gym.make(env).reset()[None]
    expected = model.predict(obs, deterministic=True)[0]
    assert np.array_equal(algorithm.load(name).predict(obs, deterministic=True)[0], expected)
    print(f"{name}: {moved} of {len(after)} arrays trained; saved and loaded", flush=True)
