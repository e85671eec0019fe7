"""The largest push on the pelvis that our walk and our backflip survive."""

import itertools

import numpy as np

import deepmimic

EPISODES, SECONDS, STEP_NEWTONS = 8, 8.0, 20
DIRECTIONS = {"forward": (1, 0), "sideways": (0, 1)}


def largest_push(skill: str, direction: str) -> int:
    """The last push before the first one that more than half of the episodes fall from."""
    with deepmimic.load_policy(skill) as policy:
        for newtons in itertools.count(STEP_NEWTONS, STEP_NEWTONS):
            push = np.multiply(newtons, DIRECTIONS[direction]).tolist()
            score = deepmimic.evaluate(skill, policy, EPISODES, push=push, max_seconds=SECONDS)
            if score.survived < EPISODES / 2:
                break
    return newtons - STEP_NEWTONS


def main() -> None:
    for skill, direction in itertools.product(("walk", "backflip"), DIRECTIONS):
        print(f"{skill:9} {direction:9} {largest_push(skill, direction):4} N", flush=True)


if __name__ == "__main__":
    main()
