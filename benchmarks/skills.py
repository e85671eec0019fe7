"""What a score doesn't show: whether get-ups end standing, the roll rolls, and the walk steers."""

import argparse
from typing import Optional

import numpy as np

import deepmimic
from deepmimic.character.kinematics import Pose
from deepmimic.episodes import play
from deepmimic.geometry import quaternion as quat

STARTS, OFFSET = 64, 0.283
#: A character stands if its root is upright and as high as the clip's, within these.
STANDING_DEGREES, STANDING_METRES = 10, 0.1
TRIES, SECONDS_TO_TURN, ON_COURSE_DEGREES = 32, 4, 15


def stands(actual: Pose, reference: Pose) -> bool:
    upright = quat.rotate(actual.rotations[0], quat.Y)[1] > np.cos(np.radians(STANDING_DEGREES))
    return upright and abs(actual.root_position[1] - reference.root_position[1]) < STANDING_METRES


def get_up(skill: str, source: Optional[str]) -> str:
    with deepmimic.load_policy(skill, source) as policy:
        options = {**deepmimic.rules_for(policy), "autoreset": False}
        with deepmimic.DeepMimicVectorEnv(skill, STARTS, **options) as envs:
            list(
                play(envs, policy.actor(), options={"phase": (np.arange(STARTS) + OFFSET) / STARTS})
            )
            standing = sum(stands(*envs.task.poses(index)) for index in range(STARTS))
    return f"{standing} of {STARTS} end standing"


def roll(skill: str, source: Optional[str]) -> str:
    with deepmimic.load_policy(skill, source) as policy:
        score = deepmimic.evaluate(skill, policy, STARTS, phase_offset=OFFSET, workers=2)
    cycles = 20 / deepmimic.load_skill(skill).clip.duration
    return (
        f"{score.flips:.1f} rolls in {cycles:.1f} cycles, "
        f"over {score.distance:.1f} m of the clip's {score.clip_distance:.1f}"
    )


def steer(skill: str, source: Optional[str]) -> str:
    """Turns from 180 degrees right to 180 left, each asked for after a second of walking."""
    clip = deepmimic.load_skill(skill).clip
    phases = (np.random.RandomState(0).permutation(TRIES) + OFFSET) / TRIES
    degrees, everyone = np.linspace(-180, 180, TRIES), np.arange(TRIES)
    with deepmimic.load_policy(skill, source) as policy:
        options = {**deepmimic.rules_for(policy), "max_seconds": 1 + SECONDS_TO_TURN}
        with deepmimic.DeepMimicVectorEnv(skill, TRIES, autoreset=False, **options) as envs:
            for number, step in enumerate(play(envs, policy.actor(), options={"phase": phases}), 1):
                fell = step.fell
                if number == round(1 / envs.task.step_seconds):
                    envs.task.steer(everyone, np.radians(degrees))
            # The pelvis swings with each step, so it is compared with the clip's at that time.
            straight = clip.rotations_at(envs.task.now(everyone).times)[:, 0]
            turned = quat.heading(envs.task.actual(everyone).pose.rotations[:, 0])
    misses = np.abs((np.degrees(turned - quat.heading(straight)) - degrees + 180) % 360 - 180)
    misses[fell] = np.inf
    on_course = sum(miss <= ON_COURSE_DEGREES for miss in misses)
    return f"{on_course} of {TRIES} on course; the median miss is {np.median(misses):.1f} degrees"


CHECKS = {"getup_facedown": get_up, "getup_faceup": get_up, "roll": roll, "steer": steer}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--skills", nargs="+", choices=list(CHECKS), default=list(CHECKS))
    parser.add_argument("--policy", help="a run folder, in place of the shipped policy")
    args = parser.parse_args()
    for skill in args.skills:
        print(f"{skill}: {CHECKS[skill](skill, args.policy)}", flush=True)


if __name__ == "__main__":
    main()
