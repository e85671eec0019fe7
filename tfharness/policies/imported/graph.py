"""An imported policy whose network is a user's own frozen graph."""

from __future__ import annotations

import dataclasses
from typing import Any, Mapping, Sequence

import numpy as np

from tfharness import checkpoint
from tfharness.errors import ConfigError
from tfharness.graph.compat import Tensor, tf, v1
from tfharness.graph.distributions import masked
from tfharness.graph.saved.loading import open_graph
from tfharness.policies.imported.layers import Filter
from tfharness.policies.neural import NeuralPolicy
from tfharness.rollout.actions import ActionCodec
from tfharness.rollout.policy import Step
from tfharness.spaces import Space
from tfharness.system import nest

_SOURCE = "The policy's graph"


@dataclasses.dataclass(frozen=True)
class GraphConfig:
    """A frozen graph, and the part that each of its tensors plays.

    Attributes:
        graph: The bytes of a `GraphDef`, as uint8.
        inputs: For each placeholder, its `name`, its `role`, its `dtype`, the sizes of its `batch`
            axes (-1 for the rows; a second is time) and the `shape` of the rest. An observation
            has the `leaf` that it holds, or none if it holds the whole encoded observation. A
            constant has its `value`.
        actions: The name of the tensor for each leaf of the action.
        next_states: The name of the next value of each input whose role is "state".
        row_by_row: Whether the graph takes only one observation at a time.
        filter: The options of an observation filter in front of the graph, or None.
    """

    graph: np.ndarray
    inputs: Sequence[Mapping[str, Any]]
    actions: Sequence[str]
    next_states: Sequence[str] = ()
    row_by_row: bool = False
    filter: Mapping[str, Any] | None = None


class GraphPolicy(NeuralPolicy):
    """A saved graph as a policy. It has no noise of its own, so `rng` goes unused.

    Its state is one row: the graph's own states, the previous action, the previous reward.

    Attributes:
        tensors: Gives what the graph is fed and its raw actions, for one `obs` and `state`.
    """

    kind = "graph"
    config_type = GraphConfig
    config: GraphConfig

    def _build(self) -> None:
        scope, config = self.scope, self.config
        self.codec = ActionCodec(self.action_space, rescale=False)
        size = self.observation_space.encoded_size
        with checkpoint.parsing(_SOURCE):
            # A checkpoint may come from anywhere, so its graph is screened at every load.
            fed = [spec["name"] for spec in config.inputs]
            with open_graph(config.graph.tobytes(), {}, _SOURCE) as screened:
                data, _ = screened.extract(fed, [*config.actions, *config.next_states], frozen=True)
            self._definition = v1.GraphDef.FromString(data)
            self._filter_weights = {
                part: scope.variable(f"filter/{part}", np.ones(size), np.float64)
                for part in (() if config.filter is None else ("mean", "std"))
            }
            roles = [spec["role"] for spec in config.inputs]
            self.reads_reward = "prev_reward" in roles
            self._reads_action = "prev_action" in roles
            self._own_width = sum(_width(spec) for spec in config.inputs if spec["role"] == "state")
            self.state_size = self._own_width + (1 if self.reads_reward else 0)
            if self._reads_action:
                self.state_size += self.codec.continuous_size + len(self.codec.counts)
            feeds = {
                "obs": scope.placeholder("act/obs", [None, size], self.layout.dtype),
                "mask": scope.placeholder("act/mask", [None, self.masks.width]),
                "state": scope.placeholder("act/state", [None, self.state_size]),
            }
            self._step = scope.function(feeds, self.greedy_graph(**feeds))
            self.tensors = scope.function(
                {name: feeds[name] for name in ("obs", "state")}, self._ends
            )

    def act_on_rows(
        self,
        obs: np.ndarray,
        state: np.ndarray,
        rng: np.random.RandomState | None,
        images: Sequence[np.ndarray] = (),
        mask: np.ndarray | None = None,
    ) -> Step:
        """Acts on encoded rows."""
        mask = np.ones((len(obs), self.masks.width), bool) if mask is None else mask
        feeds = {"obs": obs, "state": state, "mask": mask}
        if self.config.row_by_row and len(obs) > 1:
            steps = [self._step(**nest.take(feeds, [row])) for row in range(len(obs))]
            continuous, choices, memory = map(np.concatenate, zip(*steps))
        else:
            continuous, choices, memory = self._step(**feeds)
        next_state = np.zeros_like(state)
        next_state[:, : memory.shape[1]] = memory
        return Step(self.codec.decode(continuous, choices), next_state, {})

    def greedy_graph(
        self, obs: Tensor, state: Tensor, images: Sequence[Tensor] = (), mask: Tensor = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Adds a copy of the user's graph, fed from `obs` and `state`."""
        config = self.config
        if config.filter is not None:
            shape = (self.observation_space.encoded_size,)
            obs = Filter(shape, **config.filter)(obs, self._filter_weights)
        rows = tf.shape(obs)[0]
        fed = self._feeds(obs, state)
        results = tf.import_graph_def(
            self._definition,
            fed,
            [*config.actions, *config.next_states],
            name="imported",
        )
        self._ends = fed, results[: len(config.actions)]
        nothing = tf.zeros_like(obs[:, :0], tf.float32)
        boxes, choices = [nothing], [tf.cast(nothing, tf.int32)]
        used = 0
        for leaf, values in zip(self.action_space.leaves, results):
            if not leaf.discrete:
                boxes.append(self._first_columns(values, rows, leaf.low.size))
                continue
            if values.dtype.is_floating:  # logits, probabilities or Q-values
                scores = self._first_columns(values, rows, leaf.encoded_size)
            else:  # with no scores, the first legal value stands in for an illegal one
                numbers = tf.cast(self._first_columns(values, rows, leaf.low.size), tf.int32)
                numbers -= leaf.low.ravel().astype(np.int32)
                hot = [tf.one_hot(numbers[:, i], count) for i, count in enumerate(leaf.counts)]
                scores = tf.concat(hot, axis=1)
            if mask is not None and self.takes_mask:
                scores = masked(scores, mask[:, used : used + leaf.encoded_size])
            choices.append(_best_choices(scores, leaf))
            used += leaf.encoded_size
        continuous, chosen = _joined(boxes), _joined(choices)

        states = [spec for spec in config.inputs if spec["role"] == "state"]
        memory = [nothing]
        for spec, values in zip(states, results[len(config.actions) :]):
            memory.append(self._first_columns(values, rows, _width(spec)))
        if self._reads_action:
            memory.append(continuous if self.codec.continuous_size else tf.cast(chosen, tf.float32))
        return continuous, chosen, _joined(memory)

    def as_trainable(self, kind: str) -> dict[str, Any]:
        """Raises a `ConfigError`: a frozen graph can't become a network of ours."""
        raise ConfigError(
            "Training can't go on from this policy: it is a saved graph, whose layers are "
            "unknown. Build the network in a GraphScope, and call scope.restore()."
        )

    def _feeds(self, obs: Tensor, state: Tensor) -> dict[str, Tensor]:
        leaves = self.observation_space.leaves
        ends = np.cumsum([leaf.encoded_size for leaf in leaves])
        used = 0
        feeds = {}
        for spec in self.config.inputs:
            role, width = spec["role"], _width(spec)
            if role == "obs" and "leaf" in spec:
                leaf, end = leaves[spec["leaf"]], ends[spec["leaf"]]
                values = obs[:, end - leaf.encoded_size : end]
                if leaf.discrete and width == leaf.low.size:
                    values = _best_choices(values, leaf) + leaf.low.ravel().astype(np.int32)
            elif role == "obs":
                values = obs
            elif role == "state":
                values = state[:, used : used + width]
                used += width
            elif role == "prev_action":
                values = state[:, self._own_width : self._own_width + width]
            elif role == "prev_reward":
                values = state[:, -1:]
            else:  # a constant, or the length of each sequence
                values = tf.fill([tf.shape(obs)[0], width], float(spec.get("value", 1)))
            feeds[spec["name"]] = _fitted(values, spec)
        return feeds

    def _first_columns(self, values: Tensor, rows: Tensor, width: int) -> Tensor:
        """`[rows, width]`, without the time steps and rows that only filled the graph's inputs."""
        flat = tf.reshape(tf.cast(values, tf.float32), [1 if self.config.row_by_row else rows, -1])
        return tf.reshape(flat[:, :width], [-1, width])


def _width(spec: Mapping[str, Any]) -> int:
    return int(np.prod(spec["shape"]))


def _joined(parts: list[Tensor]) -> Tensor:
    """The parts side by side. The first has no columns, and stands in when there are no others."""
    return tf.concat(parts[1:] or parts, axis=1)


def _best_choices(scores: Tensor, leaf: Space) -> Tensor:
    parts = tf.split(scores, leaf.counts.tolist(), axis=1)
    return tf.stack([tf.argmax(part, axis=1, output_type=tf.int32) for part in parts], axis=1)


def _fitted(values: Tensor, spec: Mapping[str, Any]) -> Tensor:
    """`[rows, width]` in a placeholder's shape, repeated along any batch axis of a fixed size."""
    batch, shape = spec["batch"], spec["shape"]
    if not batch:
        return tf.cast(tf.reshape(values[:1], shape), spec["dtype"])
    values = tf.reshape(values, [-1, *[1] * (len(batch) - 1), *shape])
    if max(batch) > 1:
        values = tf.tile(values, [max(size, 1) for size in batch] + [1] * len(shape))
    return tf.cast(values, spec["dtype"])
