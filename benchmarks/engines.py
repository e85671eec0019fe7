"""A control step of a whole environment in each engine, for one character and clip.

Each character starts in the clip, and follows it with no correction for a third of a second.
"""

import argparse
import functools

import numpy as np

import deepmimic
from benchmarks.common import interleaved
from deepmimic.engine.base import ENGINES

CHARACTERS, STEPS = 20, 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clip", nargs="?", default="walk")
    parser.add_argument("--character")
    parser.add_argument("--rounds", type=int, default=7)
    args = parser.parse_args()
    skill = deepmimic.load_skill(args.clip, args.character)
    batches = {
        name: deepmimic.DeepMimicVectorEnv(skill, CHARACTERS, engine=name) for name in ENGINES
    }

    def rewind() -> None:
        for envs in batches.values():
            envs.reset(options={"phase": np.linspace(0, 0.8, CHARACTERS)})

    def play(envs: deepmimic.DeepMimicVectorEnv) -> None:
        for _ in range(STEPS):
            envs.step(np.zeros(envs.action_space.shape))

    calls = {name: functools.partial(play, envs) for name, envs in batches.items()}
    seconds = interleaved(calls, args.rounds, prepare=rewind)
    for name, time in seconds.items():
        print(f"{name:7} {1e3 * time / STEPS / CHARACTERS:5.2f} ms {time / seconds['bullet']:5.2f}")


if __name__ == "__main__":
    main()
