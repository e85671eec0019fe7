"""Policies that know many clips, the base models, as a start for a policy that knows one."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import Any, Mapping

import numpy as np

from deepmimic.character.kinematics import Body
from deepmimic.engine.base import BULLET, MUJOCO
from deepmimic.migrations import read_checkpoint
from deepmimic.motion.key_frames import Moments
from deepmimic.policies import open_policy
from deepmimic.record import Record
from deepmimic.sim.interfaces import LookaheadInterface, NativeInterface
from deepmimic.skills.catalogue import FOLDER, TRACKER, policy_path
from tfharness import checkpoint

#: For each engine, the humanoid's policy and world model for all clips. `scripts/make-base-model`
#: and `scripts/make-tracker` make them.
PATHS: Mapping[str | None, Path] = {BULLET: FOLDER / "base.tfh", MUJOCO: policy_path(TRACKER)}

_KERNEL = "actor/trunk/0/kernel"
_BIAS = "actor/trunk/0/bias"
_MOMENTS = 512
_RIDGE = 1e-3


def ship(run: Path, out: Path, command: str, **task: Any) -> None:
    """Write a run's latest policy and world model without its clips, and the command that ran.

    `task` changes the `TaskConfig` that it is played with.
    """
    steps = read_checkpoint(run / checkpoint.LATEST)["agent"]["counters"]["steps"]
    with open_policy(run / checkpoint.LATEST) as policy:
        record = Record.read(policy.metadata)
        config = {**record.config, "task": {**record.config["task"], **task}}
        record = dataclasses.replace(record, config=config, skills=())
        policy.metadata.update(record.to_metadata(), training={"command": command, "steps": steps})
        policy.metadata.pop("evaluation", None)
        policy.save(out)


def for_one_clip(
    weights: Mapping[str, np.ndarray], native: NativeInterface, min_std: float
) -> dict[str, np.ndarray]:
    """The actor and the normalizer of a `lookahead` policy, changed to take `native` observations.

    On one clip, what lies ahead is a function of the phase. So its effect on the first layer is
    fitted, by least squares, to the phase's harmonics and the reference's pose.

    Args:
        weights: The policy's.
        native: The interface for the one clip.
        min_std: The policy's `obs_min_std`.
    """
    lookahead = LookaheadInterface(native.motions, native.step_seconds)
    shared = [name for name in native.parts if name in lookahead.parts]
    mean = weights["obs_norm/mean"]
    variance = weights["obs_norm/variance"]
    kernel = weights[_KERNEL]

    def rearranged(rows: np.ndarray, fill: float) -> np.ndarray:
        result = np.full((native.observation_size, *rows.shape[1:]), fill, rows.dtype)
        for name in shared:
            result[native.parts[name]] = rows[lookahead.parts[name]]
        return np.concatenate([result, rows[lookahead.observation_size :]])  # any previous action

    changed = {name: value for name, value in weights.items() if name.startswith("actor/")}
    changed["obs_norm/mean"] = rearranged(mean, 0.0)
    changed["obs_norm/variance"] = rearranged(variance, 0.5)  # that of a sine
    changed["obs_norm/count"] = weights["obs_norm/count"]
    changed[_KERNEL] = rearranged(kernel, 0.0)

    known = np.concatenate([np.r_[native.parts[name]] for name in native.clip_parts])
    ahead = np.r_[lookahead.parts["ahead"]]
    inputs = _normalized_reference(native, known, changed, min_std)
    effect = _normalized_reference(lookahead, ahead, weights, min_std) @ kernel[ahead]
    centred = inputs - inputs.mean(axis=0)
    ridge = _RIDGE * _MOMENTS * np.eye(len(known))
    slopes = np.linalg.solve(centred.T @ centred + ridge, centred.T @ effect)
    changed[_KERNEL][known] += slopes
    changed[_BIAS] = weights[_BIAS] + (effect - inputs @ slopes).mean(axis=0)
    return changed


def _normalized_reference(
    interface: NativeInterface,
    columns: np.ndarray,
    weights: Mapping[str, np.ndarray],
    min_std: float,
) -> np.ndarray:
    """Some columns of what a character with no error would observe, all through the clip."""
    times = np.linspace(0, interface.motions.durations[0], _MOMENTS, endpoint=False)
    at = Moments(np.zeros(_MOMENTS, int), times)
    body = Body.from_pose(interface.character, interface.motions.sample(at))
    std = np.maximum(np.sqrt(weights["obs_norm/variance"][columns]), min_std)
    return (interface.observe(body, body, at)[:, columns] - weights["obs_norm/mean"][columns]) / std
