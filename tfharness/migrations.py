"""An earlier release's checkpoint becomes a current one here, as it is read.

Each step looks at what the content lacks, since files of one format version differ. What other
packages keep in a checkpoint, in the policy's metadata or as a tutor's state, is theirs to migrate.
"""

from __future__ import annotations

from typing import Any, Dict

import numpy as np

from tfharness.spaces import Space

Section = Dict[str, Any]

#: The first release had neither, and had exactly these two optimizers.
_NO_IMAGES_OR_MASKS = {"use_cnn": False, "use_action_mask": False}
_FIRST_OPTIMIZERS = ("actor_adam", "critic_adam")


def migrate(content: Section) -> Section:
    """Bring a policy's or an agent's checkpoint up to date, in place. Any other stays as it is."""
    policy = content.get("policy")
    if not isinstance(policy, dict) or "kind" not in policy:
        return content
    if policy["kind"] in ("stochastic", "deterministic"):
        policy.setdefault("custom_encoder", False)
        policy.setdefault("inputs", {**_NO_IMAGES_OR_MASKS, "mask_source": None})
    policy.setdefault("inputs", {"mask_source": None})
    if "agent" in content:
        _migrate_agent(content["agent"], content["weights"])
        _note_wrapper_statistics((content["agent"]["envs"] or [None])[0], policy["metadata"])
        if content["agent"].get("replay") is not None:
            _migrate_replay(content["agent"]["replay"], policy)
    _take_out_arguments(content)
    return content


def _migrate_agent(agent: Section, weights: Section) -> None:
    agent["config"] = {**_NO_IMAGES_OR_MASKS, **agent["config"]}
    slots = [name for name in weights if name.split("/")[0] in _FIRST_OPTIMIZERS]
    agent.setdefault("optimizer_slots", slots)
    agent.setdefault("recent_info", [])
    agent.setdefault("env_name", agent["env"])
    if agent["algorithm"] == "ppo":
        agent.setdefault("tutor", None)
        agent.setdefault("has_extra_loss", False)
    elif "state" not in agent and not agent.get("normalized_steps"):
        # A normalizer with a floor was fitted once, to the warm-up, and kept no such count.
        agent["normalized_steps"] = agent["counters"]["steps"] if weights["obs_norm/count"] else 0
    if agent["algorithm"] != "ppo":
        agent.setdefault("state", np.zeros((1, 0), np.float32))
    agent.pop("fixed_scales", None)


def _note_wrapper_statistics(env: Any, metadata: Section) -> None:
    """Only the environments' states had what a `NormalizeObservation` had learned."""
    single = env.get("env") if isinstance(env, dict) else None
    if isinstance(single, dict) and "return" in single:
        found = [layer["obs_rms"] for layer in single.get("statistics", []) if "obs_rms" in layer]
        if any(moments["count"] > 1 for moments in found):
            metadata.setdefault("wrapper_statistics", found)


def _migrate_replay(replay: Section, policy: Section) -> None:
    """The first release stored every next image, though most are the next row's image too."""
    rows = replay["rows"]
    rows.setdefault("extras", {})
    if "final_images" in replay:
        return
    space, size = Space.from_state(policy["observation_space"]), len(rows["reward"])
    seen, reached = space.flatten(rows["obs"]), space.flatten(rows["next_obs"])
    images = [index for index, leaf in enumerate(space.leaves) if leaf.is_image]
    newest = (replay["added"] - 1) % replay["capacity"]
    replay["final_images"] = {
        row: [reached[index][row].copy() for index in images]
        for row in range(size if images else 0)
        if row == newest
        or any((reached[index][row] != seen[index][(row + 1) % size]).any() for index in images)
    }
    for index in images:
        reached[index] = np.zeros((size, 0), np.uint8)
    rows["next_obs"] = space.unflatten(reached)


def _take_out_arguments(content: Section) -> None:
    """Move the values of the environments' arguments to a section that is never written."""
    arguments = {}
    agent = content.get("agent")
    if agent is not None and "env_kwarg_names" not in agent:
        arguments["env_kwargs"] = agent.pop("env_kwargs", {})
        agent["env_kwarg_names"] = [*arguments["env_kwargs"], *agent.pop("unsaved_env_kwargs", [])]
    scored_on = content["policy"]["metadata"].get("scored_on")
    if isinstance(scored_on, dict) and "env_kwargs" in scored_on:
        arguments["eval_env_kwargs"] = scored_on.pop("env_kwargs")
        scored_on["env_kwarg_names"] = list(arguments["eval_env_kwargs"])
    if any(arguments.values()):
        content["arguments"] = arguments
