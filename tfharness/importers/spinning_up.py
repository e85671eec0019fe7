"""Spinning Up: a SavedModel whose action is sampled. Its MLPs are read back from the graph."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import numpy as np

from tfharness.graph import checks
from tfharness.graph.compat import Tensor, static_shape
from tfharness.graph.saved.loading import load_graph
from tfharness.graph.saved.scope import SavedGraphScope
from tfharness.importers import network, spaces
from tfharness.importers.graphs.importer import policy_from_scope
from tfharness.importers.network import Group, Imported, Layer
from tfharness.importers.reading.files import load_pickle
from tfharness.importers.request import Request

MODEL_INFO = "model_info.pkl"
_ACTIVATIONS = {
    "Tanh": "tanh",
    "Relu": "relu",
    "Relu6": "relu6",
    "Elu": "elu",
    "Selu": "selu",
    "Sigmoid": "sigmoid",
    "Softplus": "softplus",
    "Softsign": "softsign",
}
_SAC_LOG_STD = [-20, 2]


class _OtherNetwork(Exception):
    """The graph isn't one of the standard actors."""


def is_save(folder: Path) -> bool:
    """Tell whether a SavedModel's folder was written by Spinning Up."""
    return (folder / MODEL_INFO).is_file()


def newest_save(folder: Path) -> Path | None:
    """Return the folder itself if it is a save, or else the last save in a run's folder."""
    if is_save(folder):
        return folder
    saves = {
        int(match.group(1) or -1): path
        for path in folder.iterdir()
        for match in [re.fullmatch(r"(?:tf1|simple)_save(\d*)", path.name)]
        if match and is_save(path)
    }
    return saves[max(saves)] if saves else None


def import_save(folder: Path, request: Request) -> Imported:
    """Return the policy in a `tf1_save` folder. A custom actor stays a graph."""
    request.refuse_unused("a save of Spinning Up")
    info = load_pickle(folder / MODEL_INFO)
    obs, outputs = info["inputs"]["x"], info["outputs"]
    algorithm = "VPG, TRPO or PPO"
    if not {"q", "q1"}.isdisjoint(outputs):
        algorithm = "SAC" if "mu" in outputs else "TD3" if "q1" in outputs else "DDPG"
    facts: dict[str, str | None] = {"library": "Spinning Up", "algorithm": algorithm}
    with load_graph(folder) as scope:
        try:
            return _Actor(scope, obs).read(outputs["pi"], request, facts)
        except _OtherNetwork:
            named = request._replace(inputs=[obs], outputs=[outputs.get("mu", outputs["pi"])])
            return policy_from_scope(scope, named, facts)


class _Actor:
    """Walks from the action back to the observation, matching each op on the way."""

    def __init__(self, scope: SavedGraphScope, obs: str) -> None:
        self._scope = scope
        self._obs = checks.own_element(scope.graph, obs)

    def read(self, action: str, request: Request, facts: dict[str, str | None]) -> Imported:
        tensor = checks.own_element(self._scope.graph, action)
        shape = static_shape(self._obs)
        if shape is None or len(shape) != 2 or shape[1] is None:
            raise _OtherNetwork
        observations = request.observations or spaces.unbounded_box(shape[1])
        settings: dict[str, Any] = {"stochastic": True}
        if tensor.op.type == "Squeeze":
            layers = self._layers(_input(tensor.op.inputs[0], "Multinomial"))
            actions = request.actions or spaces.choices(_units(layers))
            return network.assemble(layers, observations, actions, facts, **settings)

        limit = np.inf
        if tensor.op.type == "Mul":
            scale, squashed = sorted(tensor.op.inputs, key=lambda item: item.op.type != "Const")
            limit = float(self._constant(scale, rank=0))
            tensor = _input(squashed, "Tanh")
            settings["bounding"] = "tanh"
        if tensor.op.type in ("Add", "AddV2"):
            mean, noise = tensor.op.inputs
            layers = self._layers(mean)
            size = _units(layers)
            log_std = _input(_input(noise, "Mul", index=1), "Exp")
            layers[-1] = network.dense(self._with_spread(layers[-1].weights, mean, log_std))
        else:
            layers = self._layers(tensor)
            size = _units(layers)
            settings["stochastic"] = False
        own = spaces.box(np.full(size, -limit, np.float32), np.full(size, limit, np.float32))
        actions = request.actions or own
        if "bounding" in settings and not own.space.matches(actions.space, bounds=True):
            raise _OtherNetwork  # it scales every action by the first one's upper bound
        return network.assemble(layers, observations, actions, facts, **settings)

    def _layers(self, tensor: Tensor) -> list[Layer]:
        layers = []
        while tensor is not self._obs:
            if tensor.op.type in _ACTIVATIONS:
                layers.append(network.activation(_ACTIVATIONS[tensor.op.type]))
                tensor = tensor.op.inputs[0]
            else:
                group, tensor = self._dense(tensor)
                layers.append(network.dense(group))
        return layers[::-1]

    def _dense(self, tensor: Tensor) -> tuple[Group, Tensor]:
        """Return the weights of the dense layer that gives `tensor`, and that layer's input."""
        product = _input(tensor, "BiasAdd")
        inputs, kernel = _input(product, "MatMul"), _input(product, "MatMul", index=1)
        if product.op.get_attr("transpose_a") or product.op.get_attr("transpose_b"):
            raise _OtherNetwork
        bias = self._constant(tensor.op.inputs[1], rank=1)
        return {"kernel": self._constant(kernel, rank=2), "bias": bias}, inputs

    def _with_spread(self, head: Group, mean: Tensor, log_std: Tensor) -> Group:
        if log_std.op.type != "Maximum":
            return network.with_fixed_spread(head, self._constant(log_std, rank=1))
        capped = log_std.op.inputs[0]
        spread, inputs = self._dense(_input(capped, "Minimum"))
        bounds = [self._constant(item.op.inputs[1], rank=0) for item in (log_std, capped)]
        if inputs is not self._dense(mean)[1] or bounds != _SAC_LOG_STD:
            raise _OtherNetwork
        return network.side_by_side(head, spread)

    def _constant(self, tensor: Tensor, rank: int) -> np.ndarray:
        """Return the value of a constant or of a variable."""
        is_stored = tensor.op.type in ("Const", "ReadVariableOp") or (
            tensor.op.type == "Identity" and tensor.op.inputs[0].op.type == "VariableV2"
        )
        if not is_stored or tensor.shape.ndims != rank:
            raise _OtherNetwork
        return np.asarray(self._scope.run(tensor))


def _input(tensor: Tensor, op_type: str, index: int = 0) -> Tensor:
    if tensor.op.type != op_type:
        raise _OtherNetwork
    return tensor.op.inputs[index]


def _units(layers: list[Layer]) -> int:
    if not layers or layers[-1].options["kind"] != "dense":
        raise _OtherNetwork
    return layers[-1].options["units"]
