"""What a checkpoint holds, read without TensorFlow."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from tfharness import checkpoint
from tfharness.errors import CheckpointError
from tfharness.rollout.replay import ReplayBuffer
from tfharness.spaces import Space
from tfharness.system.files import PathLike
from tfharness.system.tables import format_table

_LISTED_VALUES = 64


def inspect_checkpoint(
    path: PathLike, replay_out: PathLike | None = None
) -> tuple[dict[str, Any], str]:
    """A summary as plain data and as text. `replay_out` gets the replay buffer."""
    path = checkpoint.locate(path)
    content = checkpoint.read(path)
    with checkpoint.parsing(path):
        policy, agent = content["policy"], content.get("agent", {})
        spaces = [Space.from_state(policy[name]) for name in ("observation_space", "action_space")]
        weights = {name: list(value.shape) for name, value in content["weights"].items()}
        facts = {
            "path": str(path),
            "algorithm": agent.get("algorithm", "none: a policy alone"),
            **{
                name: agent[name]
                for name in ("env", "seed", "written_by")
                if agent.get(name) is not None
            },
            **agent.get("counters", {}),
            "observation_space": repr(spaces[0]),
            "action_space": repr(spaces[1]),
        }
        config, metadata = _plain(agent.get("config", policy["config"])), _plain(policy["metadata"])
        replay = None
        if agent.get("replay") is not None:
            replay = ReplayBuffer(
                spaces[0], spaces[1], max(len(agent["replay"]["rows"]["reward"]), 1)
            )
            replay.set_state(agent["replay"])

    networks = [(name, shape) for name, shape in weights.items() if "_adam/" not in name]
    sections = [
        format_table(("checkpoint", ""), list(facts.items())),
        format_table(
            ("setting", "value"), [(name, json.dumps(value)) for name, value in config.items()]
        ),
        format_table(("weight", "shape"), networks),
    ]
    data = {**facts, "config": config, "metadata": metadata, "weights": weights, "replay": None}
    if replay is not None:
        data["replay"] = {"length": len(replay), "capacity": agent["replay"]["capacity"]}
        sections.append(f"replay buffer\n{replay[:]!r}")
    if replay_out is not None:
        if replay is None:
            raise CheckpointError(f"{path} holds no replay buffer.")
        replay[:].export(replay_out)
        sections.append(f"Wrote {replay_out}.")
    return data, "\n\n".join(sections)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_plain(item) for item in value]
    if isinstance(value, (np.ndarray, np.generic)):
        return (
            value.tolist() if value.size <= _LISTED_VALUES else f"{value.dtype} {list(value.shape)}"
        )
    return value
