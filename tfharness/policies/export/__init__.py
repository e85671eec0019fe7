"""A policy as a SavedModel or a frozen graph, to run where this package isn't."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import numpy as np

from tfharness.errors import ConfigError
from tfharness.graph.compat import Tensor, static_shape, tf, v1, without_deprecation_notices
from tfharness.graph.scope import GraphScope
from tfharness.policies.neural import NeuralPolicy
from tfharness.rollout.actions import ActionCodec
from tfharness.spaces import Space
from tfharness.system import nest
from tfharness.system.files import PathLike, atomic_folder, atomic_path

FORMATS = ("saved_model", "frozen")


def export_policy(
    policy: NeuralPolicy, path: PathLike, format: str | None = None
) -> dict[str, Any]:
    """Write the noiseless policy, and return the names, dtypes and shapes of its tensors.

    By default a path that ends in `.pb` gets a frozen graph, and any other a SavedModel.
    """
    format = format or FORMATS[Path(path).suffix.lower() == ".pb"]
    if format not in FORMATS:
        raise ConfigError(f"There is no export format {format!r}. Use {' or '.join(FORMATS)}.")
    with GraphScope() as scope, without_deprecation_notices():
        twin = type(policy)(
            scope, policy.observation_space, policy.action_space, policy.config, policy.network
        )
        with scope.build():
            inputs, outputs = _serving_graph(twin)
        scope.initialize()
        twin.set_weights(policy.get_weights())
        frozen = v1.graph_util.convert_variables_to_constants(
            scope.session, scope.graph.as_graph_def(), [*inputs, *outputs]
        )
        # Attributes that a newer TensorFlow has added would make an older one refuse the graph.
        frozen = v1.train.export_meta_graph(
            graph_def=frozen, graph=tf.Graph(), strip_default_attrs=True
        ).graph_def
        if format == "frozen":
            with atomic_path(path) as temporary:
                temporary.write_bytes(frozen.SerializeToString())
        else:
            _write_saved_model(frozen, list(inputs), list(outputs), path)
    tensors = {"inputs": inputs, "outputs": outputs}
    return {
        "format": format,
        **nest.map_leaves(lambda t: f"{t.dtype.name} {list(static_shape(t) or ())}", tensors),
    }


def _serving_graph(policy: NeuralPolicy) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    scope, config, space = policy.scope, policy.config, policy.observation_space
    inputs = {
        name: scope.placeholder(name, [None, *leaf.shape], leaf.dtype)
        for name, leaf in zip(_names(space, "obs"), space.leaves)
    }
    obs = _encode(space, list(inputs.values()))
    state = obs[:, :0]
    if policy.state_size:
        state = inputs["state"] = scope.placeholder("state", [None, policy.state_size])
    reads_reward = getattr(config, "use_prev_reward", False)
    if reads_reward:
        inputs["prev_reward"] = scope.placeholder("prev_reward", [None])
        state = tf.concat([state[:, :-1], inputs["prev_reward"][:, None]], axis=1)

    continuous, choices, memory = policy.greedy_graph(obs, state)
    actions = _decode(policy.codec, continuous, choices)
    outputs = dict(zip(_names(policy.action_space, "action"), actions))
    if policy.state_size:
        previous = [_encode(policy.action_space, actions)] * config.use_prev_action
        outputs["next_state"] = tf.concat(
            [memory, *previous, *[tf.zeros_like(state[:, :1])] * reads_reward], axis=1
        )
    return inputs, {name: tf.identity(tensor, name=f"{name}/") for name, tensor in outputs.items()}


def _names(space: Space, prefix: str) -> list[str]:
    """Names that are valid both in a graph and as keyword arguments."""
    names: list[str] = []
    for path, _ in nest.named_leaves(space.unflatten(space.leaves), prefix):
        name = re.sub(r"[^A-Za-z0-9]", "_", path)
        while name.lower() in map(str.lower, names):
            name += "_"
        names.append(name)
    return names


def _encode(space: Space, leaves: list[Tensor]) -> Tensor:
    """`Space.encode` in a graph."""
    columns = []
    for leaf, values in zip(space.leaves, leaves):
        rows = tf.reshape(values, [-1, leaf.low.size])
        if leaf.discrete:
            rows = tf.cast(rows, tf.int32) - leaf.low.ravel().astype(np.int32)
            columns += [tf.one_hot(rows[:, i], count) for i, count in enumerate(leaf.counts)]
        else:
            columns.append(tf.cast(rows, tf.float32))
    return tf.concat(columns, axis=1)


def _decode(codec: ActionCodec, continuous: Tensor, choices: Tensor) -> list[Tensor]:
    """`ActionCodec.decode` in a graph."""
    continuous = tf.cast(continuous, tf.float64) * codec.radius + codec.centre
    continuous = tf.minimum(tf.maximum(continuous, codec.low), codec.high)
    leaves = []
    for leaf, columns in zip(codec.space.leaves, codec.columns):
        if leaf.discrete:
            values = choices[:, columns] + leaf.low.ravel().astype(np.int32)
        else:
            values = (
                continuous[:, columns]
                if leaf.dtype.kind == "f"
                else tf.round(continuous[:, columns])
            )
        leaves.append(tf.cast(tf.reshape(values, [-1, *leaf.shape]), leaf.dtype))
    return leaves


def _write_saved_model(frozen: Any, inputs: list[str], outputs: list[str], path: PathLike) -> None:
    with GraphScope() as scope, atomic_folder(path) as temporary:
        with scope.build():
            tf.import_graph_def(frozen, name="")
            signature = v1.saved_model.predict_signature_def(
                *(
                    {name: scope.graph.get_tensor_by_name(f"{name}:0") for name in names}
                    for names in (inputs, outputs)
                )
            )
        scope.initialize()
        builder = v1.saved_model.Builder(str(temporary))
        with scope.graph.as_default():
            builder.add_meta_graph_and_variables(
                scope.session, ["serve"], {"serving_default": signature}, strip_default_attrs=True
            )
        builder.save()
