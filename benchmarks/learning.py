"""Returns after equal steps, with each library on its own defaults.

    python -m benchmarks.learning run CASE... > ours.jsonl
    SB3_PYTHON -m benchmarks.learning run CASE... --library sb3 > sb3.jsonl
    python -m benchmarks.learning table ours.jsonl sb3.jsonl

The Hopper cases need pybullet-envs-gymnasium in both Pythons.
"""

import argparse
import collections
import json
from pathlib import Path
from typing import Any, Callable, NamedTuple

import gymnasium
import numpy as np

HOPPER = "pybullet_envs_gymnasium:HopperBulletEnv-v0"


class Quadrants(gymnasium.Env):
    """Naming the quarter of a noisy picture that holds a bright square earns 1, ten times over."""

    observation_space = gymnasium.spaces.Box(0, 255, (40, 40, 1), np.uint8)
    action_space = gymnasium.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.draw(), {}

    def step(self, action):
        reward = float(action == self.quarter)
        self.steps += 1
        return self.draw(), reward, self.steps == 10, False, {}

    def draw(self):
        picture = self.np_random.integers(40, size=(40, 40, 1), dtype=np.uint8)
        self.quarter = self.np_random.integers(4)
        top, left = 20 * np.array(divmod(self.quarter, 2)) + self.np_random.integers(16, size=2)
        picture[top : top + 5, left : left + 5] = 255
        return picture


class Case(NamedTuple):
    algorithm: str
    env: Any
    steps: int
    episodes: int = 10


#: Each is scored four times, at equal intervals.
CASES = {
    "ppo-hopper": Case("PPO", HOPPER, 98_304, 3),
    "ppo-mountain-car": Case("PPO", "MountainCarContinuous-v0", 32_768, 3),
    "ppo-pendulum": Case("PPO", "Pendulum-v1", 49_152),
    "ppo-images": Case("PPO", Quadrants, 8192, 30),
    "dqn-cartpole": Case("DQN", "CartPole-v1", 20_000),
    "dqn-acrobot": Case("DQN", "Acrobot-v1", 20_000, 5),
    "sac-pendulum": Case("SAC", "Pendulum-v1", 4000),
    "sac-hopper": Case("SAC", HOPPER, 8000, 5),
}


class Learner(NamedTuple):
    learn: Callable[[int], Any]
    act: Callable[[np.ndarray], np.ndarray]


def make_env(case):
    return gymnasium.make(case.env) if isinstance(case.env, str) else case.env()


def ours(case, seed, settings):
    import tfharness as th

    algorithm = getattr(th, case.algorithm)
    agent = algorithm(case.env, algorithm.config_type(**settings), seed=seed)
    return Learner(agent.learn, agent.compute_single_action)


def sb3(case, seed, settings):
    import stable_baselines3
    import torch
    from stable_baselines3.common import vec_env

    torch.set_num_threads(1)
    env = vec_env.DummyVecEnv([lambda: make_env(case)])
    if (case.algorithm, case.env) == ("PPO", HOPPER):
        env = vec_env.VecNormalize(env)  # as its documentation advises for pybullet
    policy = "CnnPolicy" if case.env is Quadrants else "MlpPolicy"
    model = getattr(stable_baselines3, case.algorithm)(policy, env, seed=seed, **settings)
    normalize = getattr(env, "normalize_obs", np.asarray)

    def learn(steps):
        # Its schedules run over one call of `learn`, so that call is given the whole run's steps.
        stop = model.num_timesteps + steps
        if case.algorithm == "PPO":
            model.learn(steps, reset_num_timesteps=False)
        else:
            left = case.steps - model.num_timesteps
            model.learn(left, lambda *_: model.num_timesteps < stop, reset_num_timesteps=False)

    return Learner(learn, lambda obs: model.predict(normalize(obs), deterministic=True)[0])


def mean_return(env, learner, episodes):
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


def run(args):
    for name in args.cases:
        case = CASES[name]
        env = make_env(case)
        for seed in args.seeds:
            learner = {"ours": ours, "sb3": sb3}[args.library](case, seed, args.settings)
            returns = {}
            for part in range(1, 5):
                learner.learn(case.steps // 4)
                returns[part * case.steps // 4] = round(mean_return(env, learner, case.episodes), 1)
            row = {"case": name, "library": args.library, "seed": seed, "returns": returns}
            print(json.dumps(row), flush=True)


def table(args):
    curves = collections.defaultdict(list)
    for path in args.files:
        lines = Path(path).read_text().splitlines()
        for row in (json.loads(line) for line in lines if line.startswith("{")):
            curves[row["case"], row["library"]].append(list(row["returns"].values()))
    for (name, library), returns in sorted(curves.items()):
        medians = " | ".join(f"{median:,.1f}" for median in np.median(returns, axis=0))
        print(f"| {name} | {CASES[name].steps:,} | {library} | {len(returns)} | {medians} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    commands = parser.add_subparsers(required=True)
    command = commands.add_parser("run")
    command.add_argument("cases", nargs="+", choices=list(CASES))
    command.add_argument("--library", choices=["ours", "sb3"], default="ours")
    command.add_argument("--seeds", type=int, nargs="+", default=range(5))
    command.add_argument("--settings", type=json.loads, default={}, help="changes, as JSON")
    command.set_defaults(handler=run)
    command = commands.add_parser("table")
    command.add_argument("files", nargs="+")
    command.set_defaults(handler=table)
    args = parser.parse_args()
    args.handler(args)


if __name__ == "__main__":
    main()
