"""How many clips of a folder the tracker plays whole, and whether it stands and steers."""

import argparse
import warnings
from pathlib import Path
from typing import Any, List

import numpy as np

import deepmimic
from deepmimic.episodes import Tally, play
from deepmimic.geometry import quaternion as quat
from tfharness import Policy

SEQUENCES, HEADINGS, SECONDS = 100, 6, 20
SHOVES = [(100 * np.cos(angle), 100 * np.sin(angle)) for angle in np.arange(8) * np.pi / 4]


def environments(skills: Any, count: int, policy: Policy, **options: Any) -> Any:
    rules = {**deepmimic.rules_for(policy), **options}
    return deepmimic.DeepMimicVectorEnv(skills, count, autoreset=False, **rules)


def clips(policy: Policy, paths: List[Path]) -> str:
    """Each from its first frame. The error is the mean of all clips', up to any fall."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        skills = [deepmimic.load_skill(path) for path in paths]
    longest = max(SECONDS, *(skill.clip.duration for skill in skills))
    with environments(skills, len(skills), policy, max_seconds=longest) as envs:
        tally = Tally(envs.task.motions, envs.task.step_seconds)
        for step in play(envs, policy.actor(), options={"clip": range(len(skills)), "phase": 0}):
            tally.add(step)
    falls = tally.fall_times(SECONDS)
    errors = tally.totals["joint_error"] / tally.totals["steps"]
    for skill, fall, error in zip(skills, falls, errors):
        outcome = "whole" if np.isinf(fall) else f"falls at {fall:.1f} s"
        print(f"{skill.name}: {skill.clip.duration:.1f} s, {outcome}, {error:.0f} mm")
    return f"{np.isinf(falls).sum()} of {len(skills)} whole; joint error {errors.mean():.0f} mm"


def standing(policy: Policy) -> str:
    """Upright, with every joint at zero, for a minute."""
    links = deepmimic.load_character("humanoid").link_count
    at_rest = np.tile(quat.IDENTITY, (2, links, 1))
    still = deepmimic.Clip(np.array([0.0, 60.0]), np.zeros((2, 3)), at_rest)
    still = still.replace(root_positions=np.outer(-still.clearances().min(axis=1), quat.Y))
    scores = [
        deepmimic.evaluate(still, policy, 1, max_seconds=60, push=push)
        for push in [(0, 0), *SHOVES]
    ]
    shoved = sum(bool(score.whole_clip) for score in scores[1:])
    return f"stands for a minute: {scores[0].whole_clip}; survives {shoved} of {len(SHOVES)} shoves"


def steering(policy: Policy, seed: int) -> str:
    """The walk, with headings of up to 180 degrees either way that change at random times."""
    rng = np.random.RandomState(seed)
    goals = rng.uniform(-np.pi, np.pi, (SEQUENCES, HEADINGS))
    changes = rng.uniform(0, SECONDS, (SEQUENCES, HEADINGS - 1))
    everyone, fell = np.arange(SEQUENCES), np.zeros(SEQUENCES, bool)
    with environments("steer", SEQUENCES, policy, max_seconds=SECONDS) as envs:
        steps = play(envs, policy.actor(), options={"phase": rng.rand(SEQUENCES)})
        for number, step in enumerate(steps):
            fell |= step.playing & step.fell
            passed = (changes < number * envs.task.step_seconds).sum(axis=1)
            envs.task.steer(everyone, goals[everyone, passed])
    return f"survives {np.sum(~fell)} of {SEQUENCES} sequences of headings"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", nargs="*", type=Path, help="without any: standing and steering")
    parser.add_argument("--policy", default="tracker")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    with deepmimic.load_policy("walk", args.policy) as policy:
        if args.clips:
            print(clips(policy, args.clips))
        else:
            print(standing(policy), steering(policy, args.seed), sep="\n")


if __name__ == "__main__":
    main()
