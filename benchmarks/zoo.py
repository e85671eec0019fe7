"""Imports every agent of the Stable-Baselines zoo, and scores six as the zoo did.

Usage: python -m benchmarks.zoo FOLDER [EPISODES], where FOLDER is the zoo's `trained_agents`.
"""

import importlib
import sys
import warnings
from pathlib import Path

import numpy as np

import tfharness as th
from tfharness.rollout.envs.checked import CheckedEnv
from tfharness.rollout.envs.making import make_env

# file: today's environment, whether the zoo sampled its actions, and the zoo's return
AGENTS = {
    "a2c/Acrobot-v1.pkl": ("Acrobot-v1", True, "-87 ± 25"),
    "acktr/MountainCarContinuous-v0.zip": ("MountainCarContinuous-v0", True, "93.8"),
    "dqn/MountainCar-v0.pkl": ("MountainCar-v0", False, "-135 ± 25"),
    "sac/Pendulum-v0.pkl": ("Pendulum-v1", False, "-160 ± 87"),
    "ddpg/Pendulum-v0.pkl": ("Pendulum-v1", False, "-170 ± 93"),
    "trpo/HopperBulletEnv-v0.pkl": ("HopperBulletEnv-v0", True, "2,452 ± 443"),
}
HOPPER_STEPS = 1000


def play(policy, env, seed, sampled):
    actor = policy.actor(np.random.RandomState(seed) if sampled else None)
    obs, total, steps, ended = env.reset(seed), 0.0, 0, False
    while not ended:
        if len(obs) < policy.observation_space.shape[0]:  # the zoo's TimeFeatureWrapper
            obs = np.append(obs, 1 - steps / HOPPER_STEPS)
        obs, reward, terminated, truncated = env.step(actor(obs))
        total, steps, ended = total + reward, steps + 1, terminated or truncated
    return total


def import_all(folder):
    paths = [path for suffix in ("pkl", "zip") for path in Path(folder).glob(f"*/*.{suffix}")]
    refused = 0
    for path in sorted(paths):
        try:
            th.import_policy(path).close()
        except th.HarnessError as error:
            refused += 1
            print(error)
    print(f"{len(paths) - refused} of {len(paths)} import", flush=True)


def main(folder, episodes=50):
    warnings.simplefilter("ignore")
    import_all(folder)
    importlib.import_module("pybullet_envs")  # which needs gym 0.23: use the tf1 stack
    for name, (env_id, sampled, published) in AGENTS.items():
        env = CheckedEnv(make_env(env_id))
        with th.import_policy(Path(folder, name)) as policy:
            returns = [play(policy, env, seed, sampled) for seed in range(int(episodes))]
        env.close()
        print(f"{name}: {np.mean(returns):.1f} ± {np.std(returns):.1f}; published {published}")


if __name__ == "__main__":
    main(*sys.argv[1:])
