"""One policy's weights, settings, spaces and filter, from each layout of RLlib's checkpoints."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Mapping, NamedTuple

from tfharness.importers.reading.files import (
    Unsupported,
    load_pickle,
)
from tfharness.importers.reading.limits import MAX_SETTINGS_BYTES
from tfharness.importers.reading.pickles import read_pickle
from tfharness.importers.reading.records import Data, Record, attributes
from tfharness.system.text import read_json_object

ALGORITHM_STATE = "algorithm_state.pkl"
POLICY_STATE = "policy_state.pkl"
#: From this version on, `normalize_actions` is the default and nothing is clipped before it. The
#: same version put the weights under the key "weights".
NORMALIZED_ACTIONS = 1, 5
#: Metadata that names no version is no newer than this.
_BEFORE_VERSIONS = 0, 8, 5


class SavedPolicy(NamedTuple):
    """What a checkpoint says of one policy.

    Attributes:
        policy_id: Its name among the checkpoint's policies.
        weights: Arrays by name, or a list of them if it ran eagerly.
        config: Its settings, or None if they weren't found. Before Ray 2 only the user's own.
        spaces: The observation space and the action space, from Ray 2 on.
        filter: The attributes of its `MeanStdFilter`, or None if it has none.
        version: Ray's version. If no file names it, the oldest with this layout, or `()`.
        policy_class: The name of its class, from Ray 2 on.
        reward_clip: How its connectors clip a reward: "sign", a limit, or None.
    """

    policy_id: str
    weights: Data
    config: Mapping[str, Data] | None
    spaces: tuple[Data, Data] | None
    filter: Mapping[str, Data] | None
    version: tuple[int, ...]
    policy_class: str = ""
    reward_clip: str | float | None = None


def is_checkpoint(content: Data) -> bool:
    """Tell whether a pickle's content is an RLlib checkpoint, or one policy's part of it."""
    return isinstance(content, dict) and ("worker" in content or "policy_spec" in content)


def newest_checkpoint(folder: Path) -> Path | None:
    """Return the checkpoint in a folder, or the last one in a trial's folder."""
    for name in (ALGORITHM_STATE, POLICY_STATE):
        if (folder / name).is_file():
            return folder / name
    numbered = {
        int(match.group(1)): path
        for path in sorted(folder.iterdir())
        for match in [re.fullmatch(r"checkpoint[-_](\d+)", path.name)]
        if match
    }
    for _, path in sorted(numbered.items(), reverse=True):
        found = newest_checkpoint(path) if path.is_dir() else path
        if found:
            return found
    return None


def read_policy(content: Data, path: Path, policy_id: str | None) -> SavedPolicy:
    """Return one policy of the checkpoint whose main file, at `path`, has this content."""
    if "policy_spec" in content:  # its filter may be in the algorithm's file, two folders up
        algorithm = path.absolute().parent.parent.parent / ALGORITHM_STATE
        worker = load_pickle(algorithm)["worker"] if algorithm.is_file() else {}
        return _from_state(path.absolute().parent.name, content, worker, path)
    worker = content["worker"]
    if isinstance(worker, bytes):
        worker = read_pickle(worker)
    states = worker.get("state") or worker.get("policy_states")
    if states:
        policy_id = _choose(list(states), policy_id)
        return _from_state(policy_id, states[policy_id], worker, path)
    folders = {file.parent.name: file for file in path.parent.glob(f"policies/*/{POLICY_STATE}")}
    if not folders:
        raise Unsupported(f"there is no policies/*/{POLICY_STATE} beside it.")
    policy_id = _choose(sorted(folders), policy_id)
    return _from_state(policy_id, load_pickle(folders[policy_id]), worker, path)


def _choose(known: list[str], wanted: str | None) -> str:
    if wanted is None and len(known) == 1:
        return known[0]
    if wanted is None or wanted not in known:
        names = ", ".join(str(name)[:60] for name in known[:20])
        raise Unsupported(f"it has the policies {names}. Name one with --policy-id.")
    return wanted


def _from_state(policy_id: str, state: Data, worker: Data, path: Path) -> SavedPolicy:
    if isinstance(state, list) and isinstance(state[0], dict):  # early DDPG, with its noise's scale
        state = state[0]
    parts = state if isinstance(state, dict) else {}
    weights = parts.get("weights", parts.get("_state", state))
    spec = attributes(parts.get("policy_spec") or worker.get("policy_specs", {}).get(policy_id))
    stored = {**attributes(worker.get("policy_config")), **attributes(spec.get("config"))}
    config = stored or _user_config(path, policy_id)

    spaces = reward_clip = None
    if spec.get("observation_space") is not None:
        spaces = _original(spec["observation_space"]), _original(spec["action_space"])
    if parts.get("connector_configs"):
        running_filter, reward_clip = _connectors(parts["connector_configs"])
    else:
        running_filter = _worker_filter(worker.get("filters", {}).get(policy_id), config or {})
    policy_class = spec.get("policy_class") or ""
    name = policy_class.kind if isinstance(policy_class, Record) else policy_class
    version = max(
        _version(path) or (), (2,) if spaces else NORMALIZED_ACTIONS if "weights" in parts else ()
    )
    return SavedPolicy(
        policy_id, weights, config, spaces, running_filter, version, name[:60], reward_clip
    )


def _original(space: Data) -> Data:
    """The environment's own space, where RLlib has stored a flattened one around it."""
    if isinstance(space, Record):
        return attributes(space).get("original_space", space)
    inner = space.get("original_space") or space
    return inner["space"] if isinstance(inner["space"], dict) else inner


def _worker_filter(saved: Data, config: Mapping[str, Data]) -> Mapping[str, Data] | None:
    if saved is None and config.get("observation_filter", "NoFilter") != "NoFilter":
        raise Unsupported(
            f"it has an observation filter, whose statistics are in the missing {ALGORITHM_STATE}."
        )
    if saved is None or saved.kind == "NoFilter":
        return None
    if not saved.kind.endswith("MeanStdFilter"):
        raise Unsupported(f"it has a custom observation filter, {saved.name}.")
    return attributes(saved)


def _connectors(
    connectors: Mapping[str, Data],
) -> tuple[Mapping[str, Data] | None, str | float | None]:
    """From Ray 2.3 on, the filter and the clipping of rewards are steps before the network."""
    _, steps = connectors["agent"]
    running_filter = None
    reward_clip: str | float | None = None
    for name, parameters in steps:
        if "MeanStdObservationFilter" in name:
            running_filter = parameters
        elif name.startswith("ClipRewardAgent"):
            reward_clip = "sign" if parameters["sign"] else float(parameters["limit"] or 0)
        elif not name.startswith(("ObsPreprocessor", "StateBuffer", "ViewRequirementAgent")):
            raise Unsupported(f"it has a custom connector, {name[:60]}.")
    return running_filter, reward_clip


def _user_config(path: Path, policy_id: str) -> Mapping[str, Data] | None:
    """The settings that Tune writes in a trial's folder, with this policy's own on top."""
    for folder in list(path.absolute().parents)[:2]:
        pickled, text = folder / "params.pkl", folder / "params.json"
        if text.is_file():
            config = read_json_object(text, MAX_SETTINGS_BYTES)
        elif pickled.is_file():
            config = attributes(load_pickle(pickled))
        else:
            continue
        policies = attributes(config.get("multiagent")).get("policies")
        spec = policies.get(policy_id) if isinstance(policies, dict) else None
        own = attributes(spec[3]) if isinstance(spec, (list, tuple)) else {}
        model = {**config.get("model", {}), **own.get("model", {})}
        return {**config, **own, "model": model}
    return None


def _version(path: Path) -> tuple[int, ...] | None:
    for metadata in (Path(f"{path}.tune_metadata"), path.parent / ".tune_metadata"):
        if metadata.is_file():
            text = load_pickle(metadata).get("ray_version", "")
            return tuple(map(int, re.findall(r"\d{1,4}", text[:20])[:3])) or _BEFORE_VERSIONS
    return None
