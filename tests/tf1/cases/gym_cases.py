"""The episodes that gym 0.15 gave for a seed."""

import json
import sys

import gym
import numpy as np

IDS = """
    Acrobot-v1 Blackjack-v0 CartPole-v0 CliffWalking-v0 FrozenLake-v0 FrozenLake8x8-v0
    MountainCar-v0 MountainCarContinuous-v0 NChain-v0 Pendulum-v0 Taxi-v3
"""


def play(name):
    env = gym.make(name)
    env.seed(3)
    env.action_space.seed(4)
    seen = [env.reset()]
    total = 0.0
    for _ in range(60):
        observation, reward, done, _ = env.step(env.action_space.sample())
        total += reward
        seen.append(env.reset() if done else observation)
    flat = np.array(seen, float).ravel()
    facts = [str(np.asarray(seen[1]).dtype), str(env.spec.max_episode_steps), str(env)]
    return {"variables": facts, "values": [[[], flat @ np.cos(np.arange(flat.size)), float(total)]]}


if __name__ == "__main__":
    with open(sys.argv[1], "w") as file:
        json.dump({name: play(name) for name in sys.argv[2:] or IDS.split()}, file, indent=0)
