"""Steps per second against Stable-Baselines3, on one thread each.

The settings are its defaults, but for the sizes in `TD3_SIZES` and `CNN_ROLLOUT`.
`--sb3-python` is a Python with stable-baselines3 and sb3-contrib. The two take turns.
"""

import argparse
import json
import statistics
import sys
import time
from typing import Any, Callable

from benchmarks import images

#: For each case: the environment, the steps to warm up, and the steps that are timed.
CASES = {
    "ppo": ("CartPole-v1", 2048, 4096),
    "ppo-continuous": ("Pendulum-v1", 2048, 4096),
    "ppo-lstm": ("CartPole-v1", 128, 512),
    "ppo-cnn": ("images", 256, 256),
    "td3": ("Pendulum-v1", 120, 300),
    "td3-256": ("Pendulum-v1", 120, 600),
    "td3-64": ("Pendulum-v1", 120, 1000),
    "sac": ("Pendulum-v1", 120, 300),
    "dqn": ("CartPole-v1", 200, 4000),
}
#: TD3's hidden layers and batch size: Stable-Baselines3's defaults, ours, and the examples'.
TD3_SIZES = {"td3": ([400, 300], 256), "td3-256": ([256, 256], 128), "td3-64": ([64, 64], 128)}
#: A short rollout for the CNN, which changes no cost for each step.
CNN_ROLLOUT = 256


def ours(case: str, env: str) -> Callable[[int], Any]:
    import tfharness as th

    ppo = th.PPOConfig(
        num_envs=1, rollout_steps=2048, minibatch_size=64, gamma=0.99, gae_lambda=0.95
    )
    ppo = ppo.replace(learning_rate=3e-4, critic_learning_rate=3e-4, initial_std=1.0)
    if case in TD3_SIZES:
        layers, batch = TD3_SIZES[case]
        config = th.TD3Config(layers, batch_size=batch, warmup_steps=100, gamma=0.99, tau=0.005)
        return th.TD3(env, config).learn
    if case == "sac":
        return th.SAC(env, th.SACConfig(batch_size=256, warmup_steps=100, tau=0.005)).learn
    if case == "dqn":
        plain = th.DQNConfig([64, 64], dueling=False, double_q=False, priority_exponent=0)
        plain = plain.replace(n_steps=1, batch_size=32, warmup_steps=100)
        epsilon = th.Schedule.linear(1, 0.05, sum(CASES[case][1:]) // 10)
        return th.DQN(env, plain, exploration=th.EpsilonGreedy(epsilon)).learn
    if case == "ppo-lstm":
        ppo = ppo.replace(rollout_steps=128, minibatch_size=128, lstm_size=256)
    if case == "ppo-cnn":  # both have the same CNN, shared by actor and critic, then linear heads
        return th.PPO(
            images.make_env, ppo.replace(rollout_steps=CNN_ROLLOUT, hidden_sizes=[])
        ).learn
    return th.PPO(env, ppo).learn


def theirs(case: str, env: str) -> Callable[[int], Any]:
    import torch
    from sb3_contrib import RecurrentPPO
    from stable_baselines3 import DQN, PPO, SAC, TD3

    torch.set_num_threads(1)
    algorithm, policy, sizes = PPO, "MlpPolicy", {}
    if case == "ppo-lstm":
        algorithm, policy = RecurrentPPO, "MlpLstmPolicy"
    elif case == "ppo-cnn":
        policy, env, sizes = "CnnPolicy", images.make_env(), {"n_steps": CNN_ROLLOUT}
    elif case in ("sac", "dqn"):
        algorithm = SAC if case == "sac" else DQN
    elif case in TD3_SIZES:
        layers, batch = TD3_SIZES[case]
        algorithm, sizes = TD3, {"batch_size": batch, "policy_kwargs": {"net_arch": layers}}
    model = algorithm(policy, env, seed=0, device="cpu", **sizes)
    return lambda steps: model.learn(steps, reset_num_timesteps=False)


def measure(library: str, cases: Any) -> Any:
    rates = {}
    for case in cases:
        env, warmup, steps = CASES[case]
        learn = {"ours": ours, "theirs": theirs}[library](case, env)
        learn(warmup)
        started = time.perf_counter()
        learn(steps)
        rates[case] = steps / (time.perf_counter() - started)
    return rates


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sb3-python", default=sys.executable)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cases", nargs="+", choices=list(CASES), default=list(CASES))
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.measure:
        print(json.dumps(measure(args.measure, args.cases)))
        return
    from benchmarks.common import ask_child

    sides = (sys.executable, "ours"), (args.sb3_python, "theirs")
    words = "-m", "benchmarks.against_sb3", "--cases", *args.cases, "--measure"
    rounds = [
        [ask_child(python, *words, side) for python, side in sides] for _ in range(args.rounds)
    ]
    for case in args.cases:
        fast, slow = (statistics.median(rates[case] for rates in side) for side in zip(*rounds))
        print(
            f"{case:15} ours {fast:6.0f}   Stable-Baselines3 {slow:6.0f}   ratio {fast / slow:.1f}"
        )


if __name__ == "__main__":
    main()
