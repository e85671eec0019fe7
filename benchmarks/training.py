"""Training the walk on one core and on two, against the Bullet floor and pybullet's trainer.

`--tf1-python` is a Python of the tf1 stack, which pybullet's trainer needs. Linux only.
"""

import argparse
import contextlib
import functools
import os
import subprocess
from typing import Any, Callable, List

import numpy as np

import deepmimic
import tfharness as th
from benchmarks.common import child_environment, interleaved
from benchmarks.env_step import STEPS, Walk
from deepmimic.training.config import PPO_ALONE, resolve


def walker(workers: int) -> Any:
    """The agent of `deepmimic train walk --set rehearsal_steps=0`."""
    skill = deepmimic.load_skill("walk")
    config = resolve([skill], {"rehearsal_steps": 0})
    envs = th.Batched(functools.partial(deepmimic.DeepMimicVectorEnv, skill, **config.rules))
    return th.PPO(envs, config.ppo, workers=workers)


class PybulletTrainer:
    """It waits between iterations, so that it can take turns with ours."""

    def __init__(self, python: str, core: int) -> None:
        self._child: Any = subprocess.Popen(
            [python, "-m", "benchmarks.pybullet_trainer"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=child_environment(),
        )
        os.sched_setaffinity(self._child.pid, [core])
        self.samples: List[int] = []
        for _ in range(2):  # it starts up, and then plays test episodes
            self.train()

    def train(self) -> None:
        self._child.stdin.write(b"\n")
        self._child.stdin.flush()
        self.samples.append(int(self._child.stdout.readline()))

    def close(self) -> None:
        self._child.communicate()


def on_cores(cores: Any, call: Callable[[], Any]) -> Callable[[], Any]:
    def pinned() -> Any:
        os.sched_setaffinity(0, cores)
        return call()

    return pinned


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tf1-python")
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()
    two, characters = sorted(os.sched_getaffinity(0))[:2], PPO_ALONE.ppo.num_envs
    os.sched_setaffinity(0, two)  # which the workers inherit

    walk, iteration = Walk(characters), characters * PPO_ALONE.ppo.rollout_steps
    with walker(0) as alone, walker(2) as pair, contextlib.ExitStack() as stack:
        calls = {
            "the floor": on_cores(two[:1], walk.floor()),
            "ours, one core": on_cores(two[:1], alone.train),
            "ours, two cores": on_cores(two, pair.train),
        }
        if args.tf1_python:
            theirs = PybulletTrainer(args.tf1_python, two[0])
            stack.callback(theirs.close)
            calls["pybullet's trainer"] = theirs.train
        seconds = interleaved(calls, args.rounds, walk.rewind)
    floor = characters * STEPS / seconds.pop("the floor")
    rates = {name: iteration / time for name, time in seconds.items()}
    if args.tf1_python:
        rates["pybullet's trainer"] = np.median(theirs.samples) / seconds["pybullet's trainer"]
    for name, rate in rates.items():
        ratio = floor * (2 if name == "ours, two cores" else 1) / rate
        print(f"{name:20} {rate:6.0f} steps/s {ratio:5.2f} times the floor of its cores")


if __name__ == "__main__":
    main()
