"""The graph that every format holds: from an environment's observation to its action."""

from __future__ import annotations

import re
from typing import NamedTuple, Sequence

import numpy as np

from tfharness.graph.compat import Tensor, static_shape, tf, v1, without_deprecation_notices
from tfharness.graph.scope import GraphScope
from tfharness.policies.neural import NeuralPolicy
from tfharness.rollout.actions import ActionCodec
from tfharness.rollout.masks import MASK_KEY
from tfharness.spaces import Space
from tfharness.system import nest

#: Every export has these words in it, so that a later one knows that it may replace it.
MARK = "exported by tfharness"


class ServingGraph(NamedTuple):
    """One noiseless step of a policy, with its weights as constants.

    Attributes:
        definition: The graph.
        inputs: The name of each placeholder, with its dtype and shape in words.
        outputs: The same for each result.
    """

    definition: v1.GraphDef
    inputs: dict[str, str]
    outputs: dict[str, str]


def serving_graph(policy: NeuralPolicy) -> ServingGraph:
    """Build and freeze the step in a scope of its own, since the policy's takes no more ops."""
    with GraphScope() as scope, without_deprecation_notices():
        twin = policy.rebuild(scope)
        with scope.build():
            inputs, outputs = _build_step(twin)
        scope.initialize()
        twin.set_weights(policy.get_weights())
        frozen = v1.graph_util.convert_variables_to_constants(
            scope.session, scope.graph.as_graph_def(), [*inputs, *outputs]
        )
        # Attributes that a newer TensorFlow has added would make an older one refuse the graph.
        frozen = v1.train.export_meta_graph(
            graph_def=frozen, graph=tf.Graph(), strip_default_attrs=True
        ).graph_def
    frozen.node[-1].attr["_origin"].s = MARK.encode()
    return ServingGraph(frozen, _describe(inputs), _describe(outputs))


def _build_step(policy: NeuralPolicy) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    scope, space = policy.scope, policy.observation_space
    inputs = {
        name: scope.placeholder(name, [None, *leaf.shape], leaf.dtype)
        for name, leaf in zip(_leaf_names(space, "obs"), space.leaves)
    }
    leaves = list(inputs.values())
    image_leaves = policy.layout.image_leaves
    obs = _encode(space, leaves, image_leaves, policy.layout.dtype)
    state = tf.cast(obs[:, :0], tf.float32)
    if policy.state_size:
        state = inputs["state"] = scope.placeholder("state", [None, policy.state_size])
    # A state is the policy's memory, then the previous action, then the previous reward.
    if policy.reads_reward:
        inputs["prev_reward"] = scope.placeholder("prev_reward", [None])
        state = tf.concat([state[:, :-1], inputs["prev_reward"][:, None]], axis=1)

    if policy.mask_source == "environment":
        inputs[MASK_KEY] = scope.placeholder(MASK_KEY, [None, policy.masks.width], bool)
    mask = _mask(policy, leaves, inputs.get(MASK_KEY))
    images = [leaves[index] for index in image_leaves]
    continuous, choices, memory = policy.greedy_graph(obs, state, images, mask)
    actions = _decode(policy.codec, continuous, choices)
    outputs = dict(zip(_leaf_names(policy.action_space, "action"), actions))
    if policy.state_size:
        next_state = [memory]
        if getattr(policy.config, "use_prev_action", False):
            next_state.append(_encode(policy.action_space, actions))
        if policy.reads_reward:
            next_state.append(tf.zeros_like(state[:, :1]))
        outputs["next_state"] = tf.concat(next_state, axis=1)
    # A closing slash makes TensorFlow take the name as it is, and not number it.
    return inputs, {name: tf.identity(tensor, name=f"{name}/") for name, tensor in outputs.items()}


def _describe(tensors: dict[str, Tensor]) -> dict[str, str]:
    return {
        name: f"{tensor.dtype.name} {list(static_shape(tensor) or ())}"
        for name, tensor in tensors.items()
    }


def _leaf_names(space: Space, prefix: str) -> list[str]:
    """Distinct names that are valid both in a graph and as keyword arguments."""
    names: list[str] = []
    for path, _ in nest.named_leaves(space.unflatten(space.leaves), prefix):
        name = re.sub(r"[^A-Za-z0-9]", "_", path)
        while name.lower() in map(str.lower, names):
            name += "_"
        names.append(name)
    return names


def _encode(
    space: Space, leaves: list[Tensor], left_out: Sequence[int] = (), dtype: type = np.float32
) -> Tensor:
    """`Space.encode` in a graph, of all leaves but those at the indices `left_out`."""
    columns = []
    for index, (leaf, values) in enumerate(zip(space.leaves, leaves)):
        rows = tf.reshape(values, [-1, leaf.low.size])
        if index in left_out:
            columns.append(tf.cast(rows[:, :0], dtype))
        elif leaf.discrete:
            rows = tf.cast(rows, tf.int32) - leaf.low.ravel().astype(np.int32)
            columns += [
                tf.cast(tf.one_hot(rows[:, i], count), dtype) for i, count in enumerate(leaf.counts)
            ]
        else:
            columns.append(tf.cast(rows, dtype))
    return tf.concat(columns, axis=1)


def _mask(policy: NeuralPolicy, leaves: list[Tensor], given: Tensor) -> Tensor:
    """`ActionMasks.combine` in a graph, as floats. It is None if there is no mask."""
    mask = (
        None
        if given is None
        else tf.gather(tf.cast(given, tf.float32), policy.masks.columns, axis=1)
    )
    if policy.masks.in_observation:
        space = policy.observation_space.parts[MASK_KEY]
        parts = space.flatten(policy.observation_space.unflatten(leaves)[MASK_KEY])
        rows = [
            tf.cast(tf.reshape(part, [-1, leaf.low.size]), tf.float32)
            for leaf, part in zip(space.leaves, parts)
        ]
        ordered = tf.gather(tf.concat(rows, axis=1), policy.masks.observed_columns, axis=1)
        own = tf.cast(ordered > 0, tf.float32)
        mask = own if mask is None else mask * own
    return mask


def _decode(codec: ActionCodec, continuous: Tensor, choices: Tensor) -> list[Tensor]:
    """`ActionCodec.decode` in a graph."""
    continuous = tf.cast(continuous, tf.float64) * codec.radius + codec.centre
    continuous = tf.minimum(tf.maximum(continuous, codec.low), codec.high)
    leaves = []
    for leaf, columns in zip(codec.space.leaves, codec.columns):
        if leaf.discrete:
            values = choices[:, columns] + leaf.low.ravel().astype(np.int32)
        elif leaf.dtype.kind == "f":
            values = continuous[:, columns]
        else:
            values = tf.round(continuous[:, columns])
        leaves.append(tf.cast(tf.reshape(values, [-1, *leaf.shape]), leaf.dtype))
    return leaves
