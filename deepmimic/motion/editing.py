"""Changes to a clip. Each returns a new one."""

from __future__ import annotations

import numpy as np

from deepmimic.geometry import quaternion as quat
from deepmimic.motion.clip import Clip, chunks
from deepmimic.motion.limits import MAX_FRAMES
from tfharness.errors import ConfigError, check_number, check_positive

#: The shortest and the longest cycle that `find_loop` considers.
LOOP_SECONDS = 0.4, 5.0
_SEARCH_HZ = 60
#: A body is on the floor below the first height, and in the air above the second.
_HOVER = 0.03, 0.06
_SWAP = {"left": "right", "right": "left"}


def at_times(clip: Clip, times: np.ndarray) -> Clip:
    """The clip with its key frames at these times, counted from the first of them."""
    poses = (clip.sample_within(times[part]) for part in chunks(len(times)))
    positions, rotations = zip(*((pose.root_position, pose.rotations) for pose in poses))
    return clip.replace(
        times=times - times[0],
        root_positions=np.concatenate(positions),
        rotations=np.concatenate(rotations),
    )


def trim(clip: Clip, start: float = 0.0, end: float | None = None) -> Clip:
    """The part between two times in seconds. It doesn't loop."""
    last = float(clip.times[-1])
    end = last if end is None else min(check_number("end", end), last)
    if not 0 <= check_number("start", start) < end - 1e-4:
        raise ConfigError(
            f"Nothing lies between {start:g} s and {end:g} s; the motion lasts {last:.3g} s."
        )
    inside = clip.times[(clip.times > start + 1e-4) & (clip.times < end - 1e-4)]
    return at_times(clip, np.r_[start, inside, end]).replace(loop=False)


def resample(clip: Clip, fps: float) -> Clip:
    """As near to `fps` as keeps the length."""
    frames = round(check_positive("fps", fps, 10_000) * float(clip.times[-1])) + 1
    if frames > MAX_FRAMES:
        raise ConfigError(
            f"{fps:g} frames a second makes {frames:,} frames; the limit is {MAX_FRAMES:,}."
        )
    return at_times(clip, np.linspace(0, clip.times[-1], max(frames, min(len(clip), 2))))


def mirror(clip: Clip) -> Clip:
    """The same motion with left and right swapped."""
    other_side = [
        clip.character.index["_".join(_SWAP.get(word, word) for word in name.split("_"))]
        for name in clip.character.names
    ]
    rotations = clip.rotations[:, other_side] * [-1, -1, 1, 1]
    return clip.replace(root_positions=clip.root_positions * [1, 1, -1], rotations=rotations)


def at_origin(clip: Clip) -> Clip:
    """Start above the origin, facing +x."""
    # The hips' axis still shows the facing when the body leans far forward.
    turn = quat.about(
        quat.Y,
        -quat.heading(quat.multiply(clip.rotations[0, 0], quat.about(quat.Y, -np.pi / 2)))
        - np.pi / 2,
    )
    rotations = clip.rotations.copy()
    rotations[:, 0] = quat.multiply(turn, rotations[:, 0])
    positions = quat.rotate(turn, clip.root_positions - clip.root_positions[0] * (quat.X + quat.Z))
    return clip.replace(root_positions=positions, rotations=rotations)


def on_floor(clip: Clip) -> Clip:
    """Move the body up or down, frame by frame, so that it neither sinks nor hovers. Jumps stay."""
    lowest = clip.clearances().min(axis=1)
    floor = np.percentile(lowest, 15)
    height = lowest - floor
    wanted = -height * np.interp(height, _HOVER, (1, 0))
    spread = int(np.clip(0.05 * (len(clip) - 1) / clip.duration, 0, 100))
    weights = np.hanning(2 * spread + 3)[1:-1]
    smooth = np.convolve(np.pad(wanted, spread, "edge"), weights / weights.sum(), "valid")
    return out_of_floor(
        clip.replace(root_positions=clip.root_positions + (smooth - floor)[:, None] * quat.Y)
    )


def out_of_floor(clip: Clip) -> Clip:
    """Lift each frame that sinks into the floor."""
    depth = np.maximum(-clip.clearances().min(axis=1), 0)
    return clip.replace(root_positions=clip.root_positions + depth[:, None] * quat.Y)


def find_loop(clip: Clip) -> tuple[float, float]:
    """The start and end of the stretch whose ends are most alike, for how far it moves between."""
    if clip.times[-1] < LOOP_SECONDS[0] + 2 / _SEARCH_HZ:
        raise ConfigError(
            f"The motion is too short to find a loop in: it needs over {LOOP_SECONDS[0]} s."
        )
    stride = max(round((len(clip) - 1) / clip.duration / _SEARCH_HZ), 1)
    times = clip.times[::stride]
    # Where each link's axes point: unlike quaternions, these have no sign to flip.
    turned = clip.rotations[::stride, np.r_[0, clip.character.motors]]
    poses = np.concatenate(
        [quat.rotate(turned, axis).reshape(len(times), -1) for axis in (quat.X, quat.Y)], axis=1
    )
    poses = np.column_stack([poses, 3 * clip.root_positions[::stride, 1]])
    states = np.column_stack([poses, 0.1 * np.gradient(poses, times, axis=0)]).astype(np.float32)
    norms, reach = np.einsum("ij,ij->i", states, states), np.zeros(len(times))
    best = (np.inf, 0.0, float(times[-1]))
    for lag in range(1, min(len(times), int(1.5 * LOOP_SECONDS[1] * _SEARCH_HZ))):
        gaps = norms[lag:] + norms[:-lag] - 2 * np.einsum("ij,ij->i", states[lag:], states[:-lag])
        reach, spans = np.maximum(reach[:-1], gaps), times[lag:] - times[:-lag]
        # The last factor prefers one stride to two that fit about as well.
        costs = (gaps + 0.01) / (reach + 1e-6) * spans
        costs[(spans < LOOP_SECONDS[0]) | (spans > LOOP_SECONDS[1])] = np.inf
        first = int(costs.argmin())
        best = min(best, (float(costs[first]), float(times[first]), float(times[first + lag])))
    return best[1:]


def close_loop(clip: Clip) -> Clip:
    """Spread the gap between the last pose and the first over the whole clip."""
    share = (clip.times / clip.duration)[:, None]
    gap = quat.to_rotation_vector(quat.between(clip.rotations[-1], clip.rotations[0]))
    rotations = quat.multiply(clip.rotations, quat.from_rotation_vector(share[..., None] * gap))
    drop = (clip.root_positions[-1] - clip.root_positions[0]) * quat.Y
    return clip.replace(
        root_positions=clip.root_positions - share * drop, rotations=rotations, loop=True
    )
