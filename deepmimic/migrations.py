"""Turns what an earlier release wrote into today's form, as it is read.

This covers our own section of a checkpoint, and the states of our environments and our rehearsal.
Formats 1 and 2 gave that section no version, and keys were added within each, so what a file
lacks tells its age.
"""

from __future__ import annotations

import math
from typing import Any, Mapping

import numpy as np

from deepmimic.character.humanoid import humanoid
from deepmimic.skills.catalogue import Skill
from tfharness import checkpoint
from tfharness.errors import CheckpointError
from tfharness.system.files import PathLike

SECTION = "deepmimic"
FORMAT = 3

# What each of these was before it could be set.
_CURRICULUM = dict.fromkeys(
    ("first_frame_chance", "repeat_chance", "repeat_spread", "random_push", "steer_chance"), 0.0
)
_REHEARSAL = {"rehearsal_steps": 0, "rehearsal_residual_scale": 0.0, "rehearsal_obs_noise": 0.0}
_CHARACTER = {"motor_kind": "bounded_pd", "ignores_rest_overlaps": True}
_EPISODE = {"clip": 0, "yaw": 0.0, "goal": np.nan, "shove": 0.0, "shove_steps": 0}
_RENAMED = {
    "rehearsal_surprise": "rehearsal_residual_scale",
    "rehearsal_blur": "rehearsal_obs_noise",
    "settled/model/": "target/model/",
    "model/cue_norm/": "model/feature_norm/",
    "practice/": "actor_optimizer/",
    "fit/": "model_optimizer/",
    "simulator": "bullet",
}
#: The lookahead observation ended in the clip's index and the phase, times this.
_BOOKMARK_SCALE = 2.0**-24


def read_checkpoint(path: PathLike) -> checkpoint.Content:
    """A checkpoint, in today's form."""
    content = checkpoint.read(path)
    with checkpoint.parsing(path):
        stored = content.get("policy", {}).get("metadata", {}).get(SECTION)
        if stored is not None and "format" not in stored:
            _migrate(content, stored)
    return content


def current_record(stored: Mapping[str, Any], source: PathLike) -> Mapping[str, Any]:
    """Our section of a policy's metadata, in today's form.

    Raises:
        CheckpointError: A later release wrote it.
    """
    if "format" not in stored:
        return _record(stored)
    if stored["format"] > FORMAT:
        raise CheckpointError(f"{source} was written by a later release of deepmimic. Upgrade.")
    return stored


def _record(old: Mapping[str, Any]) -> dict[str, Any]:
    rules = dict(old.get("rules", {}))
    task = {
        "interface": old["interface"],
        "engine": "bullet",
        "substeps": old["substeps"],
        "floor": rules.pop("floor", "plane"),
        "sync_char_root_rot": rules.pop("sync_char_root_rot", None),
    }
    for removed in ("retry_chance", "near_fall_cost"):
        rules.pop(removed, None)
    rehearsal = {**_REHEARSAL, **_renamed(old.get("rehearsal", {}))}
    skills = [old["skill"], *old.get("other_skills", ())] if "skill" in old else []
    every = 15_000 * math.ceil(math.sqrt(len(skills))) if rehearsal["rehearsal_steps"] else 200_000
    evaluation = {
        "eval_every": every or 15_000,
        "eval_episodes": max(32, len(skills)),
        "eval_patience": every if rehearsal["rehearsal_steps"] else 2 * every,
    }
    robot = (skills[0]["clip"] or {}).get("character") if skills else None
    return {
        "format": FORMAT,
        "config": {
            "task": task,
            "curriculum": {**_CURRICULUM, **rules},
            "rehearsal": rehearsal,
            "evaluation": evaluation,
        },
        "character": {**_CHARACTER, **robot} if robot else humanoid().get_state(),
        "skills": [_skill(skill) for skill in skills],
        "init_from": old.get("init_from"),
    }


def _skill(old: Mapping[str, Any]) -> dict[str, Any]:
    clip = old["clip"] and {"turns": False, **old["clip"], "character": None}
    return {"sync_char_root_rot": False, "weight": 1.0, **old, "clip": clip}


def _migrate(content: checkpoint.Content, old: Mapping[str, Any]) -> None:
    metadata = content["policy"]["metadata"]
    metadata[SECTION] = record = _record(old)
    if "world_model" in metadata:
        metadata["world_model"] = _renamed(metadata["world_model"])
    agent = content.get("agent", {})
    if agent:
        record["config"]["ppo"] = agent["config"]
        agent["envs"] = [{**_EPISODE, **_renamed(state)} for state in agent["envs"]]
    if agent.get("tutor"):
        agent["tutor"] = _rehearsal(agent["tutor"], record, old.get("rehearsal_version", 1))
    if old["interface"] == "lookahead":
        _drop_bookmark(content)


def _rehearsal(old: Mapping[str, Any], record: Mapping[str, Any], version: int) -> dict[str, Any]:
    """The first rehearsal's networks have no place in today's, which starts a new world model."""
    replay = {"state": np.zeros((*old["memory"]["ended"].shape, 0), np.float32), **old["memory"]}
    replay["clip"], replay["time"] = _moments(replay["obs"], record)
    update = old.get("lesson")
    return {
        "replay": replay,
        "weights": _renamed(old["weights"]) if version > 1 else {},
        "update": update and {**update, "model": _renamed(update["model"])},
    }


def _moments(obs: np.ndarray, record: Mapping[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    """The clip and the time of each observation, which was all that said so."""
    shared = {"character": record["character"]}
    clips = [Skill.from_state({**skill, **shared}).clip for skill in record["skills"]]
    if record["config"]["task"]["interface"] == "lookahead":
        indices, phases = np.moveaxis(obs[..., -2:].astype(float) / _BOOKMARK_SCALE, -1, 0)
    else:  # the sine and the cosine of the phase's angle
        indices, angles = (
            np.zeros(obs.shape[:-1]),
            np.arctan2(obs[..., 0], obs[..., 8], dtype=float),
        )
        phases = angles / (2 * np.pi) % 1 if clips[0].loop else np.abs(angles) / np.pi
    indices = np.rint(indices).astype(int)
    return indices, phases * np.array([clip.duration for clip in clips])[indices]


def _drop_bookmark(content: checkpoint.Content) -> None:
    """Its two numbers were too small to affect a network, so their weights go too."""
    space = content["policy"]["observation_space"]
    size = len(space["low"])
    bookmark = [size - 2, size - 1]
    space.update({bound: space[bound][:-2] for bound in ("low", "high")})
    inputs = len(content["weights"]["obs_norm/mean"])
    tutor = content.get("agent", {}).get("tutor") or {}
    if tutor:
        tutor["replay"]["obs"] = tutor["replay"]["obs"][..., :-2]
    update = tutor.get("update") or {}
    for weights in (content["weights"], tutor.get("weights", {}), update.get("actor", {})):
        for name, value in weights.items():
            if ("obs_norm/" in name or "/trunk/0/kernel" in name) and value.shape[:1] == (inputs,):
                value = np.delete(value, bookmark, 0)
                is_square = name.endswith(("/basis", "/covariance"))
                weights[name] = np.delete(value, bookmark, 1) if is_square else value
                if name.endswith("/basis"):  # which must stay a rotation
                    weights[name] = np.eye(len(value), dtype=value.dtype)


def _renamed(values: Mapping[str, Any]) -> dict[str, Any]:
    def current(name: str) -> str:
        for old, new in _RENAMED.items():
            name = name.replace(old, new)
        return name

    return {current(name): value for name, value in values.items()}
