"""Inverse kinematics for a whole clip of any character, by Gauss-Newton steps.

The unknowns are each frame's changes to a given clip. A frame is tied only to its neighbours, so
the equations are banded, and time grows linearly with the clip's length.
"""

from __future__ import annotations

from typing import NamedTuple, Sequence

import numpy as np

from deepmimic.character import kinematics
from deepmimic.character.model import Character
from deepmimic.geometry import quaternion as quat
from deepmimic.motion.clip import Clip
from deepmimic.motion.series import frames_in

#: Frames that are solved at once, which bounds the memory.
_WINDOW = 512
#: The end of a window doesn't know what follows, so this much of it is solved again in the next.
_OVERLAP_SECONDS = 0.7
_MAX_STEP = 0.5  # radians or metres
_SETTLED = 1e-4
_EXTRA_ITERATIONS = 4
#: How many times as much a rate costs past the top speed.
_TOO_FAST = 200
_HELD = 1e12


class Target(NamedTuple):
    """Where a point of a link should be, or which way a direction in it should point.

    A weight is the cost of a miss of 1, before squaring. Weights broadcast to their shapes.

    Attributes:
        link: Its index.
        local: `[3]`, in the link's frame. A point is given from the link's joint.
        wanted: `[frames, 3]`, in the world.
        weight: `[frames, 3]`, for each of the world's axes.
        is_point: False for a direction.
        lowest: `[frames]`, the height under which a point meets a far greater cost.
        moves: `[frames - 1, 3]`, how far a point should move in each step.
        grip: `[frames - 1]`, the weight of its missing that along the floor, in metres a second.
    """

    link: int
    local: np.ndarray
    wanted: np.ndarray
    weight: np.ndarray | float
    is_point: bool = False
    lowest: np.ndarray | float = -np.inf
    moves: np.ndarray | None = None
    grip: np.ndarray | float = 0.0


class Reluctance(NamedTuple):
    """The weights of changing a clip, as `[links + 1, 3]` arrays or numbers.

    There is a row for each link's turn about its own axes, and a last for the root's position.

    Attributes:
        size: Of a change. Infinite for what must stay as it is.
        speed: Of a change's rate, for each second.
        top_speed: `[frames - 1]`, the rate past which its cost grows steeply.
    """

    size: np.ndarray
    speed: np.ndarray | float = 0.0
    top_speed: np.ndarray | float = np.inf


def solve(
    clip: Clip,
    targets: Sequence[Target],
    reluctance: Reluctance,
    iterations: int,
    start: Clip | None = None,
    floor_weight: float = 0.0,
) -> Clip:
    """The clip, changed to meet the targets. No hinge goes past a limit, or further past one.

    Args:
        clip: The motion to stay near.
        targets: What to aim for.
        reluctance: What a change costs.
        iterations: The steps to take. A few more follow while a joint is much too fast.
        start: The first guess. The default is `clip`.
        floor_weight: The weight of a point's being under its `lowest`.
    """
    unknowns = _Unknowns(clip.character, reluctance)
    changes = unknowns.between(clip, start or clip)
    overlap = min(frames_in(clip, _OVERLAP_SECONDS) + 1, _WINDOW // 2)
    for first in range(0, max(len(clip) - overlap, 1), _WINDOW - overlap):
        frames = slice(first, min(first + _WINDOW, len(clip)))
        window = _Window(clip, frames, unknowns, targets, floor_weight)
        for done in range(1, iterations + _EXTRA_ITERATIONS + 1):
            before = changes[frames].copy()
            changes[frames] = window.improved(before)
            is_settled = np.abs(changes[frames] - before).max() < _SETTLED
            if is_settled or (done >= iterations and not window.jumps(changes[frames])):
                break
    positions, rotations = unknowns.applied(clip.root_positions, clip.rotations, changes)
    return clip.replace(root_positions=positions, rotations=rotations)


class _Unknowns:
    """The axes that may change. A row of changes has a number for each."""

    def __init__(self, character: Character, reluctance: Reluctance) -> None:
        self.character = character
        free = np.r_[character.moving, np.ones((1, 3), bool)] & np.isfinite(reluctance.size)
        self.rows, self.axes = np.nonzero(free)
        self.size, self.speed = (np.broadcast_to(part, free.shape)[free] for part in reluctance[:2])
        self.top_speed = reluctance.top_speed
        self.is_shift = self.rows == character.link_count
        #: The link that each moves. The root's position moves the root.
        self.links = np.where(self.is_shift, 0, self.rows)
        self.is_hinge = np.isin(self.rows, character.hinges)
        self._hinge_places = np.searchsorted(character.hinges, self.rows[self.is_hinge])
        below = np.eye(character.link_count, dtype=bool)
        for link, parent in enumerate(character.parents[1:], 1):
            below[link] |= below[parent]
        #: `[links, unknowns]`, whether the link is moved.
        self.moves = below[:, self.links]

    def spread(self, changes: np.ndarray) -> np.ndarray:
        """`[frames, links + 1, 3]`, with zeros for what is fixed."""
        full = np.zeros((len(changes), self.character.link_count + 1, 3))
        full[:, self.rows, self.axes] = changes
        return full

    def applied(
        self, positions: np.ndarray, rotations: np.ndarray, changes: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        full = self.spread(changes)
        turns = quat.from_rotation_vector(full[:, :-1])
        return positions + full[:, -1], quat.multiply(rotations, turns)

    def between(self, clip: Clip, other: Clip) -> np.ndarray:
        """The changes that make one clip the other."""
        if other is clip:
            return np.zeros((len(clip), len(self.rows)))
        turns = quat.to_rotation_vector(quat.between(clip.rotations, other.rotations))
        angles = [self.character.hinge_angles(one.rotations) for one in (clip, other)]
        turns[:, self.character.hinges, 2] = angles[1] - angles[0]
        shifts = (other.root_positions - clip.root_positions)[:, None]
        return np.concatenate([turns, shifts], axis=1)[:, self.rows, self.axes]

    def bounds(self, rotations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The lowest and the highest changes."""
        angles = self.character.hinge_angles(rotations)[:, self._hinge_places]
        lower, upper = self.character.hinge_limits[self._hinge_places].T
        lowest, highest = np.full((2, len(rotations), len(self.rows)), np.inf)
        lowest *= -1
        lowest[:, self.is_hinge] = np.minimum(lower - angles, 0)
        highest[:, self.is_hinge] = np.maximum(upper - angles, 0)
        return lowest, highest


class _Window:
    """Some frames of the problem. Unless they start the clip, the first is already settled."""

    def __init__(
        self,
        clip: Clip,
        frames: slice,
        unknowns: _Unknowns,
        targets: Sequence[Target],
        floor_weight: float,
    ) -> None:
        self._unknowns, self._floor_weight = unknowns, floor_weight
        self._positions, self._rotations = clip.root_positions[frames], clip.rotations[frames]
        self._lower, self._upper = unknowns.bounds(self._rotations)
        self._is_continued = frames.start > 0
        steps = slice(frames.start, frames.stop - 1)
        seconds = np.diff(clip.times[frames])[:, None]
        self._smoothing = (unknowns.speed / seconds) ** 2
        self._top_step = np.broadcast_to(unknowns.top_speed, len(clip) - 1)[steps, None] * seconds

        self._links = np.array([target.link for target in targets])
        self._local = np.array([target.local for target in targets])
        self._is_point = np.array([target.is_point for target in targets])
        self._lowest = np.stack([np.broadcast_to(t.lowest, len(clip))[frames] for t in targets], 1)
        self._wanted = np.stack([target.wanted[frames] for target in targets], axis=1)
        weights = [np.broadcast_to(target.weight, target.wanted.shape) for target in targets]
        self._weights = np.stack([weight[frames] for weight in weights], axis=1)
        gripping = {n: one for n, one in enumerate(targets) if one.moves is not None}
        self._gripping = list(gripping)
        if gripping:
            self._moves = np.stack([np.asarray(t.moves)[steps] for t in gripping.values()], axis=1)
            grips = [np.broadcast_to(t.grip, len(clip) - 1)[steps] for t in gripping.values()]
            self._grips = np.stack(grips, axis=1) / seconds

    def jumps(self, changes: np.ndarray) -> bool:
        """Whether anything is well past the top speed."""
        return bool((np.abs(np.diff(changes, axis=0)) > 1.25 * self._top_step).any())

    def improved(self, changes: np.ndarray) -> np.ndarray:
        """The changes after one step."""
        unknowns = self._unknowns
        places, jacobian = self._linearize(changes)
        weights, misses = self._weights.copy(), self._wanted - places
        depths = self._lowest - places[..., 1]
        # Under the floor, the two costs of a height add up to one.
        extra = np.where(depths > 0, self._floor_weight**2, 0.0)
        both = weights[..., 1] ** 2 + extra
        misses[..., 1] += extra / np.maximum(both, 1e-30) * (np.maximum(depths, 0) - misses[..., 1])
        weights[..., 1] = np.sqrt(both)
        rows = _rows(jacobian * weights[..., None])
        own = rows.swapaxes(1, 2) @ rows
        misses = (weights * misses).reshape(len(rows), 1, -1)
        pull = (misses @ rows)[:, 0] - unknowns.size**2 * changes

        # Far from the targets the slopes mislead, so steps are damped by the misses.
        diagonal = unknowns.size**2 + np.zeros_like(changes)
        diagonal += 0.05 * np.square(misses).sum(axis=2)
        rates = np.diff(changes, axis=0)
        excess = np.maximum(np.abs(rates) - self._top_step, 0)
        tension = self._smoothing * (rates + _TOO_FAST * np.copysign(excess, rates))
        smoothing = self._smoothing * np.where(excess > 0, 1 + _TOO_FAST, 1)
        pull[:-1] += tension
        pull[1:] -= tension
        diagonal[:-1] += smoothing
        diagonal[1:] += smoothing
        onward = self._add_grips(places, jacobian, own, pull) if self._gripping else None

        # A hinge that is pushed against its limit can't do its share, so the others must.
        is_held = np.where(pull > 0, changes >= self._upper, changes <= self._lower)
        is_held[0] |= self._is_continued
        step = _solve_banded(own, diagonal + _HELD * is_held, onward, -smoothing, pull)
        step /= np.maximum(np.abs(step).max(axis=1, keepdims=True) / _MAX_STEP, 1)
        return np.clip(changes + step * ~is_held, self._lower, self._upper)

    def _linearize(self, changes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The targets' `[frames, targets, 3]` places, and their slopes with one more axis."""
        unknowns, character = self._unknowns, self._unknowns.character
        position, rotations = unknowns.applied(self._positions, self._rotations, changes)
        world = kinematics.world_rotations(character, rotations)
        places = quat.rotate(world[:, self._links], self._local)
        frames = world[:, unknowns.links]
        is_ball = ~(unknowns.is_hinge | unknowns.is_shift)
        # A rotation vector's own axes lag behind the turned link's by half of the turn.
        lag = quat.from_rotation_vector(unknowns.spread(changes)[:, unknowns.rows[is_ball]] / -2)
        frames[:, is_ball] = quat.multiply(frames[:, is_ball], lag)
        units = np.eye(3)[unknowns.axes]
        axes = quat.rotate(frames, units) * ~unknowns.is_shift[:, None]

        if self._is_point.any():
            joints = kinematics.joints_from(character, position, world)
            places += joints[:, self._links] * self._is_point[:, None]
        across = quat.cross(np.eye(3), places[:, :, None]).swapaxes(2, 3)
        jacobian = (_rows(across) @ axes.swapaxes(1, 2)).reshape(*places.shape, -1)
        if self._is_point.any():
            origin = (
                quat.cross(joints[:, unknowns.links], axes) + units * unknowns.is_shift[:, None]
            )
            jacobian += origin.swapaxes(1, 2)[:, None] * self._is_point[:, None, None]
        jacobian *= unknowns.moves[self._links, None]
        return places, jacobian

    def _add_grips(
        self, places: np.ndarray, jacobian: np.ndarray, own: np.ndarray, pull: np.ndarray
    ) -> np.ndarray:
        """Adds the costs of sliding, and returns the blocks that tie each frame to the next."""
        grips, level = self._grips[..., None], slice(None, None, 2)
        slopes = jacobian[:, self._gripping, level]
        before, after = (_rows(part * grips[..., None]) for part in (slopes[:-1], slopes[1:]))
        slides = grips * (self._moves - np.diff(places[:, self._gripping], axis=0))[..., level]
        slides = slides.reshape(len(slides), 1, before.shape[1])
        own[:-1] += before.swapaxes(1, 2) @ before
        own[1:] += after.swapaxes(1, 2) @ after
        pull[:-1] -= (slides @ before)[:, 0]
        pull[1:] += (slides @ after)[:, 0]
        return -before.swapaxes(1, 2) @ after


def _rows(slopes: np.ndarray) -> np.ndarray:
    frames, targets, axes, columns = slopes.shape
    return slopes.reshape(frames, targets * axes, columns)


def _solve_banded(
    own: np.ndarray,
    own_diagonal: np.ndarray,
    onward: np.ndarray | None,
    onward_diagonal: np.ndarray,
    right: np.ndarray,
) -> np.ndarray:
    """Solves symmetric equations with a block for each frame, and one from it to the next."""
    from scipy.linalg import solveh_banded  # slow to import

    frames, size = right.shape
    band = size + 1 if onward is None else 2 * size
    blocks = np.zeros((frames, size, size + band))
    blocks[..., :size] = own
    if onward is not None:
        blocks[:-1, :, size : 2 * size] = onward
    each = np.arange(size)
    blocks[:, each, each] += own_diagonal
    blocks[:-1, each, size + each] += onward_diagonal
    by_frame, by_row, by_column = blocks.strides
    from_diagonal = np.lib.stride_tricks.as_strided(
        blocks, (frames, size, band), (by_frame, by_row + by_column, by_column)
    )
    bands = from_diagonal.reshape(-1, band).T[: frames * size]
    return solveh_banded(bands, right.ravel(), lower=True, check_finite=False).reshape(right.shape)
