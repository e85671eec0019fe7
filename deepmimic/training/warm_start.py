"""Starting a new run from another policy: by its weights if they fit, or else by imitating it."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Mapping

import numpy as np

from deepmimic import policies
from deepmimic.migrations import read_checkpoint
from deepmimic.record import Origin, Record
from deepmimic.sim.interfaces import LookaheadInterface, NativeInterface, interface_named
from deepmimic.skills.catalogue import TRACKER, policy_path
from deepmimic.training import base_model
from deepmimic.training.config import WarmStart
from deepmimic.training.imitation import imitate
from deepmimic.training.rehearsal.tutor import WORLD_MODEL
from tfharness import PPO, checkpoint
from tfharness.toolkit import network_weights

#: What a network may gain and still take the weights of one without it.
_ADDITIONS = "lstm_size", "use_prev_action", "use_prev_reward"
_ARCHITECTURE = ("hidden_sizes", "activation", "obs_clip", "obs_min_std", *_ADDITIONS)


class Source:
    """The policy at `path`, as something to start from.

    Attributes:
        record: How it was trained.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        with policies.open_policy(path) as policy:
            self.record = Record.read(policy.metadata)
            self._config = policy.config
            self._world_model = policy.metadata.get(WORLD_MODEL)
        is_ours = issubclass(interface_named(self.record.task.interface), NativeInterface)
        self._architecture = {n: getattr(self._config, n) for n in _ARCHITECTURE if is_ours}

    def warm_start(self) -> WarmStart:
        """A policy passes on its engine, and one of ours its architecture."""
        task = self.record.task
        settings = {**self._architecture, "engine": task.engine}
        is_tracker = self._path == policy_path(TRACKER)
        if is_tracker:  # it would lose most of its skill with less to see
            settings["interface"] = task.interface
        return WarmStart(settings, self._world_model is not None, is_tracker)

    def fits(self, settings: Mapping[str, Any]) -> bool:
        """Whether a network with these changes to its settings can take its weights."""
        own = self._architecture
        wanted = self._config.replace(**{name: settings[name] for name in own if name in settings})
        differing = [name for name, value in own.items() if getattr(wanted, name) != value]
        return bool(own) and all(name in _ADDITIONS and not own[name] for name in differing)

    def start(self, agent: PPO, interface: NativeInterface, record: Record) -> Origin:
        """Make a new agent, with this interface and record, act like the policy, and say how."""
        theirs = self.record.task.interface
        sees_enough = theirs in (interface.name, LookaheadInterface.name)
        by_weights = sees_enough and self.fits(vars(agent.config))
        if by_weights:  # the file has the critic too, if it is a whole checkpoint
            weights = network_weights(
                read_checkpoint(checkpoint.locate(self._path, checkpoint.BEST))
            )
            if theirs != interface.name:
                weights = base_model.for_one_clip(weights, interface, agent.config.obs_min_std or 0)
            if self._world_model is not None:
                agent.metadata[WORLD_MODEL] = self._world_model
        else:
            with agent.environments_closed(), policies.open_policy(self._path) as expert:
                weights = imitate(expert, record, agent.config, agent.seed)
        weights.pop("actor/log_std")  # the noise follows the new run's schedule
        ours = agent.get_weights()
        agent.set_weights({n: _padded(n, weights[n], ours[n]) for n in weights if n in ours})
        return Origin(self._path.name, "weights" if by_weights else "imitation")


def _padded(name: str, value: np.ndarray, like: np.ndarray) -> np.ndarray:
    """Zeros for the inputs that a layer didn't have, so a new LSTM changes nothing at first."""
    padded = np.ones_like(like) if name == "obs_norm/variance" else np.zeros_like(like)
    padded[tuple(map(slice, value.shape))] = value
    return padded
