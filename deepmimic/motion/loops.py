"""Finding a cycle in a motion, and closing it."""

from __future__ import annotations

import numpy as np

from deepmimic.geometry import quaternion as quat
from deepmimic.motion import seams
from deepmimic.motion.clip import Clip
from tfharness.errors import ConfigError

#: The shortest and the longest cycle that `find_loop` considers.
LOOP_SECONDS = 0.4, 5.0
_SEARCH_HZ = 60
#: A cycle that turns by less is meant to go straight.
_LEAST_TURN = np.radians(3)


def find_loop(clip: Clip) -> tuple[float, float]:
    """The start and end of the stretch whose ends are most alike, for how far it moves between."""
    shortest, longest = LOOP_SECONDS
    if clip.times[-1] < shortest + 2 / _SEARCH_HZ:
        raise ConfigError(f"The motion is too short to find a loop in: it needs over {shortest} s.")
    stride = max(round((len(clip) - 1) / clip.duration / _SEARCH_HZ), 1)
    times = clip.times[::stride]
    states = _states(clip, stride)
    norms = np.einsum("ij,ij->i", states, states)
    reach = np.zeros(len(times))
    best = (np.inf, 0.0, float(times[-1]))
    for lag in range(1, min(len(times), int(1.5 * longest * _SEARCH_HZ))):
        gaps = norms[lag:] + norms[:-lag] - 2 * np.einsum("ij,ij->i", states[lag:], states[:-lag])
        reach = np.maximum(reach[:-1], gaps)
        spans = times[lag:] - times[:-lag]
        # The last factor prefers one stride to two that fit about as well.
        costs = (gaps + 0.01) / (reach + 1e-6) * spans
        costs[(spans < shortest) | (spans > longest)] = np.inf
        first = int(costs.argmin())
        best = min(best, (float(costs[first]), float(times[first]), float(times[first + lag])))
    return best[1:]


def close_loop(clip: Clip) -> Clip:
    """Makes the last pose the first again, further on. It keeps its turn and its planted feet."""
    if len(clip) == 1:
        return clip.replace(loop=True)
    angle = clip.turn
    if not clip.loop:
        angle = seams.turn_between(clip, clip)
        angle = angle if abs(angle) > _LEAST_TURN else 0.0
    cycle = seams.line_up(clip, clip, angle)
    seam = seams.seam_between(clip, cycle.apply(clip))
    closed = seams.start_at(seams.end_at(clip, seam), seam.placed(cycle.inverse()))

    # The two ends were solved for apart, so they agree only to the solver's tolerance.
    next_cycle = cycle.apply(closed)
    return closed.replace(
        root_positions=np.r_[closed.root_positions[:-1], next_cycle.root_positions[:1]],
        rotations=np.r_[closed.rotations[:-1], next_cycle.rotations[:1]],
        loop=True,
        turns=None,
    )


def _states(clip: Clip, stride: int) -> np.ndarray:
    """Each pose and its rate of change as a row, which is the same whichever way the body faces."""
    times = clip.times[::stride]
    root = clip.rotations[::stride, 0]
    # Where each link's axes point: unlike quaternions, these have no sign to flip.
    joints = clip.rotations[::stride, clip.character.motors]
    axes = [quat.rotate(joints, axis).reshape(len(times), -1) for axis in (quat.X, quat.Y)]
    places = clip.root_positions[::stride] / clip.character.size
    poses = np.column_stack([*axes, quat.heights_of_axes(root), 3 * places[:, 1]])
    velocities = quat.rotate(quat.conjugate(root), np.gradient(places, times, axis=0))
    changes = np.gradient(poses, times, axis=0)
    return np.column_stack([poses, 0.1 * changes, 0.3 * velocities]).astype(np.float32)
