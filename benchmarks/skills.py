"""What a score doesn't show: whether get-ups end standing, the roll rolls, and the walk steers."""

import argparse
from typing import Iterator, Optional, Tuple

import numpy as np

import deepmimic
from deepmimic.character.kinematics import Pose
from deepmimic.geometry import quaternion as quat

STARTS = 64
#: A character stands if its root is upright and as high as the clip's, within these.
STANDING_DEGREES, STANDING_METRES = 10, 0.1
TRIES, SECONDS_TO_TURN, ON_COURSE_DEGREES = 32, 4, 15


def play(env: deepmimic.DeepMimicEnv, policy, obs: np.ndarray) -> Iterator[Tuple[np.ndarray, bool]]:
    """Each step's observation and whether it was a fall, to the end of the episode."""
    fell = truncated = False
    while not (fell or truncated):
        obs, _, fell, truncated, _ = env.step(policy.act(obs).action)
        yield obs, fell


def stands(actual: Pose, reference: Pose) -> bool:
    upright = quat.rotate(actual.rotations[0], quat.Y)[1] > np.cos(np.radians(STANDING_DEGREES))
    return upright and abs(actual.root_position[1] - reference.root_position[1]) < STANDING_METRES


def get_up(skill: str, source: Optional[str]) -> str:
    standing = 0
    with deepmimic.load_policy(skill, source) as policy:
        with deepmimic.DeepMimicEnv(skill, **deepmimic.rules_for(policy)) as env:
            for start in range(STARTS):
                list(play(env, policy, env.reset(options={"phase": (start + 0.5) / STARTS})[0]))
                standing += stands(*env.poses())
    return f"{standing} of {STARTS} end standing"


def roll(skill: str, source: Optional[str]) -> str:
    with deepmimic.load_policy(skill, source) as policy:
        score = deepmimic.evaluate(skill, policy, STARTS, phase_offset=0.5, workers=2)
    cycles = 20 / deepmimic.load_skill(skill).clip.duration
    return (
        f"{score.flips:.1f} rolls in {cycles:.1f} cycles, "
        f"over {score.distance:.1f} m of the clip's {score.clip_distance:.1f}"
    )


def steer(skill: str, source: Optional[str]) -> str:
    """Turns from 180 degrees right to 180 left, each asked for after a second of walking."""
    clip = deepmimic.load_skill(skill).clip
    misses = []
    with deepmimic.load_policy(skill, source) as policy:
        rules = {**deepmimic.rules_for(policy), "max_seconds": 1 + SECONDS_TO_TURN}
        with deepmimic.DeepMimicEnv(skill, **rules) as env:
            fps = env.metadata["render_fps"]
            phases = (np.random.RandomState(0).permutation(TRIES) + 0.5) / TRIES
            for phase, degrees in zip(phases, np.linspace(-180, 180, TRIES)):
                falls = []
                for _, fell in play(env, policy, env.reset(options={"phase": phase})[0]):
                    falls.append(fell)
                    if len(falls) == fps:
                        env.steer(degrees)
                # The pelvis swings with each step, so it is compared with the clip's at that time.
                straight = clip.sample(np.array([phase * clip.duration + len(falls) / fps]))
                turned = quat.heading(env.poses()[0].rotations[0])
                turned -= quat.heading(straight.rotations[0, 0])
                miss = abs((np.degrees(turned) - degrees + 180) % 360 - 180)
                misses.append(np.inf if falls[-1] else miss)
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
