"""Finding a biped's pelvis, chest, head, limbs and soles, from its tree and its rest pose."""

from __future__ import annotations

import functools
from typing import Mapping, NamedTuple, Sequence

import numpy as np

from deepmimic.character.anatomy import Anatomy
from deepmimic.character.model import HINGE, Character
from deepmimic.geometry import quaternion as quat
from tfharness.errors import ConfigError

SIDES = ("right", "left")
_LEG, _ARM = ("knee", "foot"), ("elbow", "hand")
#: What an overrides file may name. The rest of a limb follows from these.
ROLES = ("pelvis", "chest", "head", *(f"{s}_{part}" for s in SIDES for part in (*_LEG, *_ARM)))
#: How far along a limb, out to the sole or the fingers, its knee or elbow usually is.
_BEND_AT = 0.47
#: A hinge whose axis is this near to its bone only twists the limb.
_TWIST_COSINE = np.cos(np.radians(35))
#: Of its height: what ends nearer than this to the body's middle is no arm.
_OFF_CENTRE = 0.08


class Limb(NamedTuple):
    """A leg or an arm. Its vectors are those of the rest pose, in the world.

    Attributes:
        bend: The link of the shin or the forearm. Its joint is the knee or the elbow.
        end: The link of the foot or the hand.
        start: `[3]`, where the axes of the hip or the shoulder come nearest to meeting.
        upper: `[3]`, from there to the knee or the elbow, across that hinge's axis.
        lower: `[3]`, from there on to the ankle or the wrist.
        axis: `[3]`, about which the limb bends. Zero if that is any axis.
    """

    bend: int
    end: int
    start: np.ndarray
    upper: np.ndarray
    lower: np.ndarray
    axis: np.ndarray


class Landmarks(NamedTuple):
    """The parts of a biped.

    Attributes:
        pelvis: The link that carries the legs.
        chest: The link that carries the arms. It may be the pelvis.
        head: The link that a neck turns, if any.
        legs: By side.
        arms: By side. It may have none.
    """

    pelvis: int
    chest: int
    head: int | None
    legs: Mapping[str, Limb]
    arms: Mapping[str, Limb]

    def links(self) -> dict[str, int]:
        """The link in each of the `ROLES` that is filled."""
        found = {"pelvis": self.pelvis, "chest": self.chest, "head": self.head}
        for side in SIDES:
            for parts, limbs in ((_LEG, self.legs), (_ARM, self.arms)):
                if side in limbs:
                    links = limbs[side].bend, limbs[side].end
                    found.update(zip((f"{side}_{part}" for part in parts), links))
        return {role: link for role, link in found.items() if link is not None}


def find_landmarks(character: Character) -> Landmarks:
    """A character's parts. Those that its overrides name are taken as given.

    Raises:
        ConfigError: It isn't a biped.
    """
    return _Finder(character).find()


def is_biped(character: Character) -> bool:
    """Whether `find_landmarks` takes it."""
    try:
        return bool(find_landmarks(character))
    except ConfigError:
        return False


class _Finder:
    def __init__(self, character: Character) -> None:
        self._character = character
        self._body = Anatomy(character)
        self._given = {role: character.index[name] for role, name in character.landmarks.items()}

    def find(self) -> Landmarks:
        feet = self._feet()
        fork = self._fork(*feet.values())
        legs = {}
        for side in SIDES:
            leg = self._limb(fork, feet[side], self._given.get(f"{side}_knee"), is_leg=True)
            if leg is None:
                raise self._refusal(f"its {side} leg has no knee below a hip")
            legs[side] = leg
        hands = self._hands(fork, list(feet.values()))
        top = self._fork(*hands.values()) if hands else self._highest(fork, list(feet.values()))
        arms = {
            side: self._limb(top, hand, self._given.get(f"{side}_elbow"), is_leg=False)
            for side, hand in hands.items()
        }
        pelvis, chest = self._given.get("pelvis", fork), self._given.get("chest", top)
        head = self._given.get("head", self._head(top, [*feet.values(), *hands.values()]))
        return Landmarks(pelvis, chest, head, legs, {s: arm for s, arm in arms.items() if arm})

    def _refusal(self, reason: str) -> ConfigError:
        return ConfigError(
            f"The {self._character.name} isn't a biped: {reason}. If it is one, name its parts "
            'under "landmarks" in a file of overrides.'
        )

    def _feet(self) -> dict[str, int]:
        if all(f"{side}_foot" in self._given for side in SIDES):
            return {side: self._given[f"{side}_foot"] for side in SIDES}
        # A heel and a toe are one foot, since they hang from the same hip.
        body, tips = self._body, self._character.feet.tolist()
        fork = functools.reduce(self._fork, tips)
        tops = {self._line(fork, tip)[0] for tip in tips if self._line(fork, tip)}
        feet = [
            functools.reduce(self._fork, [tip for tip in tips if body.below[top, tip]])
            for top in sorted(tops)
        ]
        if len(feet) != 2 or min(body.heights[feet]) > body.height / 2:
            names = ", ".join(self._character.names[tip] for tip in tips)
            raise self._refusal(f"at rest it stands on {len(tips)} limb(s): {names}")
        left, right = sorted(feet, key=lambda foot: body.joints[foot, 2])
        apart = body.joints[right] - body.joints[left]
        if apart[2] <= abs(apart[0]):
            raise self._refusal("its feet aren't side by side")
        found = {"right": right, "left": left}
        return {side: self._given.get(f"{side}_foot", found[side]) for side in SIDES}

    def _hands(self, pelvis: int, feet: Sequence[int]) -> dict[str, int]:
        """On each side, the tip that the most joints move, and of those the furthest out."""
        body = self._body
        middle = body.joints[feet, 2].mean()
        hands = {}
        for side, sign in zip(SIDES, (1, -1)):
            options = [
                (len(self._line(self._fork(pelvis, tip), tip)), out, tip)
                for tip in self._tips_apart_from(pelvis, feet)
                for out in [sign * (body.links.positions[tip, 2] - middle)]
                if out > _OFF_CENTRE * body.height
            ]
            hands[side] = self._given.get(f"{side}_hand", max(options, default=(0, 0, 0))[-1])
        fork = self._fork(*hands.values())
        return hands if all(self._line(fork, hand) for hand in hands.values()) else {}

    def _highest(self, pelvis: int, feet: Sequence[int]) -> int:
        """The chest of a body with no arms."""
        tips = [0, *self._tips_apart_from(pelvis, feet)]
        return int(self._body.pieces[max(tips, key=lambda tip: self._body.links.positions[tip, 1])])

    def _head(self, chest: int, ends: Sequence[int]) -> int | None:
        body = self._body
        heads = [
            int(body.pieces[tip])
            for tip in self._tips_apart_from(chest, ends)
            if body.below[chest, tip] and self._line(chest, tip)
            if body.links.positions[tip, 1] > body.links.positions[chest, 1]
        ]
        return max(heads, key=lambda head: self._character.masses[head], default=None)

    def _tips_apart_from(self, trunk: int, ends: Sequence[int]) -> list[int]:
        """The tips that are no part of the limbs that lead to these ends."""
        tops = [top for end in ends for top in self._line(self._fork(trunk, end), end)[:1]]
        # A waist above both legs is no part of either.
        tops = [top for top in tops if not self._body.below[top, trunk]]
        return [tip for tip in self._body.tips() if not self._body.below[tops, tip].any()]

    def _fork(self, first: int, second: int) -> int:
        """The lowest rigid piece that carries both links."""
        carriers = np.flatnonzero(self._body.below[:, first] & self._body.below[:, second])
        return int(self._body.pieces[carriers[-1]])

    def _line(self, top: int, end: int) -> list[int]:
        """The links with motors after `top`, down to `end`."""
        below = self._body.below
        motors = self._character.motors.tolist()
        return [link for link in motors if below[link, end] and not below[link, top]]

    def _limb(self, top: int, tip: int, bend: int | None, is_leg: bool) -> Limb | None:
        body, line = self._body, self._line(top, tip)
        far = self._far_end(tip)
        if is_leg:
            far = body.joints[tip] - body.heights[tip] * quat.Y
        bend = self._find_bend(line, far) if bend is None else int(body.pieces[bend])
        if bend not in line[1:]:
            return None
        above, beyond = line[: line.index(bend)], line[line.index(bend) + 1 :]
        start, middle = self._meeting_point(above), body.joints[bend]
        reach = np.linalg.norm(far - middle)
        wrists = [j for j in beyond if np.linalg.norm(body.joints[j] - middle) > 0.45 * reach]
        end = body.joints[wrists[0]] if wrists else far
        axis = np.zeros(3)
        if self._character.joint_types[bend] == HINGE:
            axis = quat.rotate(body.links.rotations[bend], quat.Z)
        # A thigh beside its knee, as when the motor lies between them, is still a straight leg.
        upper, lower = (bone - axis * (bone @ axis) for bone in (middle - start, end - middle))
        axis = axis * self._flexion(bend, upper, lower, axis, is_leg)
        return Limb(bend, self._foot(wrists, tip) if is_leg else tip, start, upper, lower, axis)

    def _far_end(self, tip: int) -> np.ndarray:
        """About where a limb ends, taking its last piece's centre of mass for its middle."""
        body = self._body
        piece = body.pieces[tip]
        if np.linalg.norm(body.joints[tip] - body.joints[piece]) > 0.1 * body.height:
            return body.joints[tip]  # a hand that is fixed to its forearm
        masses = self._character.masses * body.below[piece]
        return 2 * (masses @ body.links.positions) / masses.sum() - body.joints[piece]

    def _find_bend(self, line: list[int], far: np.ndarray) -> int | None:
        """The joint nearest the limb's middle that doesn't just twist it."""
        body = self._body
        points = np.array([*body.joints[line], far])
        along = np.r_[0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum()]
        options = []
        for place, link in enumerate(line[1:], 1):
            onward = points[min(np.searchsorted(along, along[place] + 0.1 * along[-1]), len(line))]
            axis = quat.rotate(body.links.rotations[link], quat.Z)
            twists = abs(quat.normalize(onward - points[place]) @ axis) > _TWIST_COSINE
            is_hinge = self._character.joint_types[link] == HINGE
            if not (is_hinge and twists) and 0.2 < along[place] / along[-1] < 0.85:
                options.append((abs(along[place] / along[-1] - _BEND_AT), link))
        return min(options)[1] if options else None

    def _meeting_point(self, links: list[int]) -> np.ndarray:
        """The point nearest to all of these joints' axes."""
        body = self._body
        axes = quat.rotate(body.links.rotations[links], quat.Z)
        axes[[self._character.joint_types[link] != HINGE for link in links]] = 0
        across = 1.001 * np.eye(3) - axes[:, :, None] * axes[:, None]  # 0.001 settles one axis
        return np.linalg.solve(across.sum(0), np.einsum("nij,nj->i", across, body.joints[links]))

    def _flexion(
        self, bend: int, upper: np.ndarray, lower: np.ndarray, axis: np.ndarray, is_leg: bool
    ) -> float:
        """1 if a growing angle bends the limb, or -1. Its range shows that, or a human's does."""
        at_rest = np.arctan2(quat.cross(upper, lower) @ axis, upper @ lower)
        limits = np.nan_to_num(self._character.limits[bend], posinf=0, neginf=0)
        middle = at_rest + limits.mean()
        if abs(middle) < 0.2:
            middle = quat.cross(axis, upper) @ (-quat.X if is_leg else quat.X)
        return 1.0 if middle >= 0 else -1.0

    def _foot(self, below_ankle: list[int], tip: int) -> int:
        """Of the pieces from the ankle on, the heaviest that reaches the floor: not a toe."""
        body = self._body
        masses = np.bincount(body.pieces, self._character.masses)
        grounded = body.pieces[body.bottoms < body.bottoms[tip] + 0.02 * body.height]
        pieces = [link for link in below_ankle if link in grounded]
        return max(pieces, key=masses.__getitem__, default=int(body.pieces[tip]))
