"""Returns against Stable-Baselines3's after equal steps, one JSON line for each run.

Run it once with our Python, and once with `--library sb3` and a Python that has
stable-baselines3. The `hopper` case needs pybullet-envs-gymnasium in both.
"""

import argparse
import json
from typing import Any, Callable, Dict, NamedTuple

import numpy as np


class Case(NamedTuple):
    env: str
    steps: int
    evaluations: int
    episodes: int


CASES = {
    # PPO, with each library's own defaults.
    "hopper": Case("pybullet_envs_gymnasium:HopperBulletEnv-v0", 200_000, 4, 5),
    # TD3 at 64-64 and otherwise our defaults, in both libraries.
    "pendulum": Case("Pendulum-v1", 10_000, 10, 10),
    # The same, with Ornstein-Uhlenbeck noise.
    "mountain-car": Case("MountainCarContinuous-v0", 15_000, 3, 3),
}


class Learner(NamedTuple):
    learn_until: Callable[[int], Any]
    act: Callable[[np.ndarray], np.ndarray]


def ours(name: str, seed: int, sigma: float, settings: Dict[str, Any]) -> Learner:
    import tfharness as th

    env = CASES[name].env
    if name == "hopper":
        agent = th.PPO(env, th.PPOConfig(**settings), seed=seed)
    else:
        noise = th.OrnsteinUhlenbeckNoise(sigma) if name == "mountain-car" else None
        agent = th.TD3(env, th.TD3Config([64, 64], **settings), exploration=noise, seed=seed)
    return Learner(lambda steps: agent.learn(steps - agent.steps), agent.compute_single_action)


def sb3(name: str, seed: int, sigma: float, settings: Dict[str, Any]) -> Learner:
    import gymnasium
    import torch
    from stable_baselines3 import PPO, TD3
    from stable_baselines3.common import noise, vec_env

    torch.set_num_threads(1)
    env = vec_env.DummyVecEnv([lambda: gymnasium.make(CASES[name].env)])
    if name == "hopper":
        env = vec_env.VecNormalize(env)  # as its documentation advises for pybullet
        model = PPO("MlpPolicy", env, seed=seed, **settings)
    else:
        action_noise = noise.NormalActionNoise(np.zeros(1), np.full(1, 0.1))
        if name == "mountain-car":
            action_noise = noise.OrnsteinUhlenbeckActionNoise(np.zeros(1), np.full(1, sigma), dt=1)
        equal = {"learning_starts": 1000, "batch_size": 128, "gamma": 0.98, "tau": 0.01}
        equal.update(policy_kwargs={"net_arch": [64, 64]}, action_noise=action_noise, **settings)
        model = TD3("MlpPolicy", env, seed=seed, **equal)
    normalize = getattr(env, "normalize_obs", np.asarray)
    return Learner(
        lambda steps: model.learn(steps - model.num_timesteps, reset_num_timesteps=False),
        lambda obs: model.predict(normalize(obs), deterministic=True)[0],
    )


def mean_return(env: Any, learner: Learner, episodes: int) -> float:
    """Both libraries play the same starts, with no noise."""
    total = 0.0
    for episode in range(episodes):
        obs, _ = env.reset(seed=10_000 + episode)
        ended = False
        while not ended:
            obs, reward, terminated, truncated, _ = env.step(learner.act(obs))
            total += float(reward)
            ended = terminated or truncated
    return total / episodes


def main() -> None:
    import gymnasium

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=list(CASES))
    parser.add_argument("--library", choices=["ours", "sb3"], default="ours")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--sigma", type=float, default=0.2, help="of the mountain car's noise")
    parser.add_argument("--settings", type=json.loads, default={}, help="changes, as JSON")
    args = parser.parse_args()
    case = CASES[args.case]
    env = gymnasium.make(case.env)
    for seed in args.seeds:
        make = ours if args.library == "ours" else sb3
        learner = make(args.case, seed, args.sigma, args.settings)
        returns = {}
        for part in range(1, case.evaluations + 1):
            steps = case.steps * part // case.evaluations
            learner.learn_until(steps)
            returns[steps] = round(mean_return(env, learner, case.episodes), 1)
        row = {"case": args.case, "library": args.library, "seed": seed, "returns": returns}
        print(json.dumps(row), flush=True)


if __name__ == "__main__":
    main()
