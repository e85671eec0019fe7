"""What a checkpoint holds, read without TensorFlow."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from tfharness import checkpoint
from tfharness.agents.saved import network_weights
from tfharness.checkpoint import Content
from tfharness.errors import CheckpointError
from tfharness.rollout.replay import ReplayBuffer
from tfharness.spaces import Space
from tfharness.system.files import PathLike, check_unused
from tfharness.system.tables import format_table

_MAX_LISTED_VALUES = 64


def inspect_checkpoint(
    path: PathLike, replay_out: PathLike | None = None, overwrite: bool = False
) -> tuple[dict[str, object], str]:
    """Summarize a checkpoint, or a run folder's latest one.

    Args:
        path: The checkpoint or the folder.
        replay_out: A .npz or .csv file to write the replay buffer to.
        overwrite: Whether that may replace a file.

    Returns:
        The summary as plain data, and as text.
    """
    path = checkpoint.locate(path)
    if replay_out is not None:
        check_unused(replay_out, overwrite, inputs=[path])
    content = checkpoint.read(path)
    with checkpoint.parsing(path):
        policy = content["policy"]
        agent = content.get("agent", {})
        facts = {"path": str(path), **_facts(content)}
        config = _plain(agent.get("config", policy["config"]))
        metadata = _plain(policy["metadata"])
        shapes = {name: list(value.shape) for name, value in content["weights"].items()}
        networks = [(name, shapes[name]) for name in network_weights(content)]
        replay = _replay_buffer(content)

    settings = [(name, json.dumps(value)) for name, value in config.items()]
    sections = [
        format_table(("checkpoint", ""), list(facts.items())),
        format_table(("setting", "value"), settings),
        format_table(("weight", "shape"), networks),
    ]
    data = {**facts, "config": config, "metadata": metadata, "weights": shapes, "replay": None}
    if replay is not None:
        data["replay"] = {"length": len(replay), "capacity": agent["replay"]["capacity"]}
        sections.append(f"replay buffer\n{replay[:]!r}")
    if replay_out is not None:
        if replay is None:
            raise CheckpointError(f"{path} holds no replay buffer.")
        replay[:].export(replay_out)
        sections.append(f"Wrote {replay_out}.")
    return data, "\n\n".join(sections)


def _facts(content: Content) -> dict[str, object]:
    agent = content.get("agent", {})
    facts = {"algorithm": "none: a policy alone"}
    imported = content["policy"]["metadata"].get("imported")
    if imported:
        facts["imported_from"] = imported["library"]
    # An agent that trains on from an imported policy has an algorithm and environment of its own.
    origin = agent or imported or {}
    for name in ("algorithm", "env", "env_kwarg_names", "seed", "written_by"):
        if origin.get(name) not in (None, []):
            facts[name] = _plain(origin[name])
    observations, actions = _spaces(content)
    spaces = {"observation_space": repr(observations), "action_space": repr(actions)}
    return {**facts, **agent.get("counters", {}), **spaces}


def _spaces(content: Content) -> tuple[Space, Space]:
    policy = content["policy"]
    return Space.from_state(policy["observation_space"]), Space.from_state(policy["action_space"])


def _replay_buffer(content: Content) -> ReplayBuffer | None:
    """Rebuild the saved buffer, with no more room than its transitions need."""
    state = content.get("agent", {}).get("replay")
    if state is None:
        return None
    replay = ReplayBuffer(*_spaces(content), max(len(state["rows"]["reward"]), 1))
    replay.set_state(state)
    return replay


def _plain(value: object) -> Any:
    """Turn a checkpoint's values into JSON's. A large array is only described."""
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_plain(item) for item in value]
    if not isinstance(value, (np.ndarray, np.generic)):
        return value
    if value.size > _MAX_LISTED_VALUES:
        return f"{value.dtype} {list(value.shape)}"
    return value.tolist()
