"""From one biped's motion to another's, by their landmarks."""

from __future__ import annotations

from typing import Iterator, Mapping, NamedTuple

import numpy as np

from deepmimic.character import kinematics
from deepmimic.character.anatomy import Anatomy
from deepmimic.character.humanoid import humanoid
from deepmimic.character.landmarks import SIDES, Limb, find_landmarks
from deepmimic.character.model import Character
from deepmimic.geometry import quaternion as quat
from deepmimic.motion import editing, ik
from deepmimic.motion.clip import Clip
from deepmimic.motion.key_frames import HORIZONTAL, chunks
from deepmimic.motion.planting import keeping_loop, plant_feet
from deepmimic.motion.series import frames_in, smoothed

#: How much each kind of direction counts. With no joint in its back, a body leans between two.
_WEIGHTS = {"bone": 1.0, "axis": 0.15, "pelvis": 0.7, "chest": 1.0, "head": 0.3, "foot": 0.4}
#: A joint with nothing to aim for stays in its neutral pose.
_STIFFNESS = 0.04
#: Frames a second, the weight of a joint's speed, and iterations. A limb can point one way in
#: several poses, and the smooth first pass gives neighbouring frames the same one.
_PASSES = (5.0, 0.04, 8), (15.0, 0.015, 3), (np.inf, 0.008, 2)
#: Radians a second. A joint keeps near the speed of the source's fastest, within this range.
_TOP_SPEEDS = 6.0, 14.0
_LIMIT_MARGIN = 0.25
_HEIGHT_SECONDS = 0.1


class _Direction(NamedTuple):
    kind: str
    link: int
    local: np.ndarray


class _Biped:
    """A character's landmarks as directions in its links, under names that all bipeds share."""

    def __init__(self, character: Character) -> None:
        self.character = character
        self.landmarks = marks = find_landmarks(character)
        self._rest = Anatomy(character)
        self.feet = [marks.legs[side].end for side in SIDES]
        self.leg_length = np.mean(
            [np.linalg.norm(leg.upper) + np.linalg.norm(leg.lower) for leg in marks.legs.values()]
        )
        hips = np.mean([leg.start for leg in marks.legs.values()], axis=0)
        self._hips = self._local(marks.pelvis, hips - self._rest.joints[marks.pelvis])
        self.directions = dict(self._directions())

    def pointing(self, clip: Clip, names: list[str]) -> np.ndarray:
        """`[frames, names, 3]`, some of its directions in the world."""
        _, links, local = map(np.array, zip(*(self.directions[name] for name in names)))
        worlds = (
            kinematics.world_rotations(self.character, clip.rotations[part])
            for part in chunks(len(clip))
        )
        return np.concatenate([quat.rotate(world[:, links], local) for world in worlds])

    def hips(self, clip: Clip) -> np.ndarray:
        """`[frames, 3]`, the point between its hips."""
        return clip.point(self.landmarks.pelvis, self._hips)

    def _local(self, link: int, vector: np.ndarray) -> np.ndarray:
        return quat.rotate(quat.conjugate(self._rest.links.rotations[link]), vector)

    def _directions(self) -> Iterator[tuple[str, _Direction]]:
        def direction(kind: str, link: int, at_rest: np.ndarray) -> _Direction:
            return _Direction(kind, link, self._local(link, quat.normalize(at_rest)))

        marks = self.landmarks
        for role, link in marks.links().items():
            if role.rpartition("_")[2] in _WEIGHTS:
                yield f"{role} up", direction(role.rpartition("_")[2], link, quat.Y)
                yield f"{role} ahead", direction(role.rpartition("_")[2], link, quat.X)
        limbs: Mapping[str, Mapping[str, Limb]] = {"leg": marks.legs, "arm": marks.arms}
        for kind, pair in limbs.items():
            for side, limb in pair.items():
                above = self.character.parents[limb.bend]
                yield f"{side} upper {kind}", direction("bone", above, limb.upper)
                yield f"{side} lower {kind}", direction("bone", limb.bend, limb.lower)
                if limb.axis.any():
                    yield f"{side} {kind} axis", direction("axis", limb.bend, limb.axis)


def to_biped(source: Clip, character: Character) -> Clip:
    """The motion on another body: within its limits, smooth, and with its feet planted.

    Raises:
        ConfigError: One of the two isn't a biped.
    """
    theirs, ours = _Biped(source.character), _Biped(character)

    def converted(motion: Clip) -> Clip:
        posed = _placed(_posed(motion, theirs, ours), motion, theirs, ours)
        return plant_feet(posed, ours.feet, motion, theirs.feet)

    return keeping_loop(converted, source)


def limb_error(source: Clip, result: Clip) -> float:
    """The mean angle in degrees between two bipeds' thighs, shins, upper arms and forearms."""
    theirs, ours = _Biped(source.character), _Biped(result.character)
    bones = [name for name in _shared(theirs, ours) if ours.directions[name].kind == "bone"]
    cosines = quat.dot(theirs.pointing(source, bones), ours.pointing(result, bones))
    return float(np.degrees(np.arccos(np.clip(cosines, -1, 1))).mean())


def _shared(theirs: _Biped, ours: _Biped) -> list[str]:
    return [name for name in ours.directions if name in theirs.directions]


def _posed(source: Clip, theirs: _Biped, ours: _Biped) -> Clip:
    """The joints' rotations that point our limbs as theirs point. The root stays at the origin."""
    neutral = _relaxed(ours)
    guess = None
    for fps, smoothing, iterations in _PASSES:
        is_fewer = fps * source.duration < len(source) - 1
        sample = editing.resample(source, fps) if is_fewer else source
        if guess is not None and len(guess) != len(sample):
            guess = _at_times(guess, sample.times)
        guess = _aimed(neutral, sample, theirs, ours, smoothing, iterations, guess)
    assert guess is not None
    return guess


def _aimed(
    neutral: np.ndarray,
    source: Clip,
    theirs: _Biped,
    ours: _Biped,
    smoothing: float,
    iterations: int,
    guess: Clip | None = None,
) -> Clip:
    """One pass, which stays near the `[links, 4]` neutral rotations where it may."""
    names = _shared(theirs, ours)
    wanted = dict(zip(names, theirs.pointing(source, names).swapaxes(0, 1)))
    targets = [
        ik.Target(link, local, wanted[name], _WEIGHTS[kind])
        for name, (kind, link, local) in ours.directions.items()
        if name in wanted
    ]
    rotations = np.tile(neutral, (len(source), 1, 1))
    ahead, up = wanted["pelvis ahead"], wanted["pelvis up"]
    rotations[:, 0] = quat.from_axes(ahead, up, quat.cross(ahead, up))
    near = Clip(source.times, np.zeros((len(source), 3)), rotations, character=ours.character)

    size = np.full((len(neutral) + 1, 3), _STIFFNESS)
    size[-1] = np.inf
    fastest = quat.angle_between(source.rotations[1:], source.rotations[:-1]).max(axis=1)
    top_speed = np.clip(fastest / np.diff(source.times), *_TOP_SPEEDS)
    return ik.solve(near, targets, ik.Reluctance(size, smoothing, top_speed), iterations, guess)


def _relaxed(ours: _Biped) -> np.ndarray:
    """Our rotations for standing with the arms a little out and the elbows bent.

    A rest pose won't do as a first guess: in a T, two of a shoulder's axes may be in line.
    """
    human = _Biped(humanoid())
    pose = kinematics.rest_pose(human.character).rotations
    for side, sign in zip(SIDES, (-1, 1)):
        for joint, turn in {
            "shoulder": (0.5 * sign, 0, 0),
            "elbow": (0, 0, 0.8),
            "knee": (0, 0, -0.3),
        }.items():
            pose[human.character.index[f"{side}_{joint}"]] = quat.from_rotation_vector(
                np.array(turn)
            )
    character = ours.character
    lower, upper = character.hinge_limits.T
    margin = np.minimum(_LIMIT_MARGIN, (upper - lower) / 8)
    rest = kinematics.rest_pose(character).rotations
    rest[character.hinges] = quat.about(quat.Z, np.clip(0, lower + margin, upper - margin))
    standing = Clip(np.zeros(1), np.zeros((1, 3)), pose[None])
    return _aimed(rest, standing, human, ours, 0.0, 8).rotations[0]


def _at_times(clip: Clip, times: np.ndarray) -> Clip:
    """Hinges go by their angles, since the short way round may pass a limit."""
    character = clip.character
    result = editing.at_times(clip, times)
    for link, angles in zip(character.hinges, character.hinge_angles(clip.rotations).T):
        result.rotations[:, link] = quat.about(quat.Z, np.interp(times, clip.times, angles))
    return result


def _placed(posed: Clip, source: Clip, theirs: _Biped, ours: _Biped) -> Clip:
    """The poses along the source's path, and as far off the floor, scaled by the legs' length."""
    scale = ours.leg_length / theirs.leg_length
    path = (scale * theirs.hips(source) - ours.hips(posed)) * HORIZONTAL
    hips = scale * theirs.hips(source)[:, 1] - ours.hips(posed)[:, 1]
    lowest = scale * source.clearances().min(axis=1) - posed.clearances().min(axis=1)
    heights = hips + smoothed(lowest - hips, frames_in(source, _HEIGHT_SECONDS))
    return posed.replace(root_positions=path + heights[:, None] * quat.Y)
