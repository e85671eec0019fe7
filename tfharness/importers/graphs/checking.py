"""Playing an imported graph beside the graph that it came from."""

from __future__ import annotations

import dataclasses
from typing import Any, Mapping

import numpy as np

from tfharness.errors import FeedError, ScopeError
from tfharness.graph import checks
from tfharness.graph.compat import VARIABLE_OPS
from tfharness.graph.saved.scope import SavedGraphScope
from tfharness.graph.scope import GraphScope
from tfharness.importers.graphs.acting import ActingGraph
from tfharness.importers.reading.files import Unsupported
from tfharness.policies.imported.graph import GraphConfig, GraphPolicy
from tfharness.spaces import Space
from tfharness.system import nest

_STEPS = 6


def takes_batches(config: GraphConfig, observations: Space, actions: Space) -> bool:
    """Tell whether a row's result is the same in a batch, which it isn't if time comes first."""
    results = []
    for row_by_row in (False, True):
        with GraphScope() as scope:
            policy = GraphPolicy(
                scope, observations, actions, dataclasses.replace(config, row_by_row=row_by_row)
            )
            scope.initialize()
            rng = np.random.RandomState(0)
            obs, state = (
                rng.uniform(size=(3, size))
                for size in (observations.encoded_size, policy.state_size)
            )
            try:
                step = policy.act_on_rows(obs, state.astype(np.float32), None)
            except (FeedError, ScopeError):
                return False
        results.append(np.concatenate([actions.encode(step.action), step.state], axis=1))
    return _agree(results[0], results[1])


def require_same_steps(
    source: SavedGraphScope,
    acting: ActingGraph,
    config: GraphConfig,
    observations: Space,
    actions: Space,
) -> None:
    """Refuse unless the policy gives, step after step, what a session of `source` does.

    The session carries its states as whole tensors, and keeps its own variables up to date.
    """
    kept = {} if acting.had_noise else {memory.names[0]: memory for memory in acting.memories}
    specs = [spec for spec in config.inputs if spec["name"] not in kept]
    states = [spec["name"] for spec in specs if spec["role"] == "state"]
    fetches = [config.actions, config.next_states[: len(states)]]
    flags = (
        {}
        if acting.had_noise
        else {
            f"{name}:0": value
            for name, value in acting.flags.items()
            if source.graph.get_operation_by_name(name).type not in VARIABLE_OPS
        }
    )
    source.set_weights(
        {name: value for name, value in acting.flags.items() if name in source.variables}
    )
    run_anyway = set(checks.ancestors(map(source.graph.get_tensor_by_name, config.actions)))
    separate_updates = [
        memory.update for memory in kept.values() if memory.update not in run_anyway
    ]
    rng = np.random.RandomState(0)
    with GraphScope() as scope:
        policy = GraphPolicy(scope, observations, actions, config)
        scope.initialize()
        state = np.zeros((1, policy.state_size), np.float32)
        carried: Mapping[str, Any] = {}
        for _ in range(_STEPS):
            obs = observations.encode(nest.take(observations.sample(rng), None))
            fed, ours = policy.tensors(obs=obs, state=state)
            feed = {**flags, **{spec["name"]: fed[spec["name"]] for spec in specs}, **carried}
            theirs, next_states = source.run(fetches, feed)
            source.run(separate_updates, feed)
            if not all(map(_agree, ours, theirs)):
                raise Unsupported(
                    "over several steps, the import doesn't act as the graph does. Name every "
                    "state in both --inputs and --outputs, in the same order."
                )
            carried = dict(zip(states, next_states))
            state = policy.act_on_rows(obs, state, None).state


def _agree(ours: np.ndarray, theirs: np.ndarray) -> bool:
    return ours.shape == theirs.shape and np.allclose(ours, theirs, 1e-3, 1e-4, equal_nan=True)
