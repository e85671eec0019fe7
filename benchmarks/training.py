"""`deepmimic train walk` on one core and on two, against the Bullet floor and pybullet's trainer.

`--tf1-python` is a Python of the tf1 stack, which pybullet's trainer needs. Linux only.
"""

import argparse
import os
import statistics
import sys
import tempfile

from benchmarks.common import ask_child, interleaved
from benchmarks.env_step import STEPS, Walk
from deepmimic import recipe
from tfharness.metrics import read_metrics


def ours(cores: int, steps: int) -> float:
    with tempfile.TemporaryDirectory() as out:
        words = "-m", "deepmimic", "train", "walk", "--out", out, "--steps", steps, "--json"
        ask_child(sys.executable, *words, "--workers", cores if cores > 1 else 0)
        return statistics.median(row["steps_per_second"] for row in read_metrics(out))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tf1-python")
    parser.add_argument("--steps", type=int, default=20_000)
    args = parser.parse_args()
    cores, characters = sorted(os.sched_getaffinity(0)), recipe.PPO.num_envs

    os.sched_setaffinity(0, cores[:1])
    walk = Walk(characters)
    floor = characters * STEPS / interleaved({"": walk.floor()}, 5, walk.rewind)[""]
    rates = {"the floor": (floor, 1), "ours, one core": (ours(1, args.steps), 1)}
    if args.tf1_python:
        rates["pybullet's trainer"] = (
            ask_child(args.tf1_python, "-m", "benchmarks.pybullet_trainer"),
            1,
        )
    os.sched_setaffinity(0, cores[:2])
    rates["ours, two cores"] = ours(2, args.steps), 2
    for name, (rate, used) in rates.items():
        print(
            f"{name:20} {rate:6.0f} steps/s {floor * used / rate:5.2f} times the floor of its cores"
        )


if __name__ == "__main__":
    main()
