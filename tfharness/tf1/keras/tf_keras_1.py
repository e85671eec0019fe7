"""TF 1.15's `tf.keras`: what has been dropped from it, and what now gives other numbers."""

from __future__ import annotations

import importlib
import sys
from typing import Any, Callable

import numpy as np
from tensorflow.compat import v1

from tfharness.tf1.keras import speed
from tfharness.tf1.modules import provide
from tfharness.tf1.probe.hooks import wrap

Tensor = Any


def put_back(keras: Any) -> None:
    """Change the Keras behind `tf.keras`."""
    inside = keras.Model.__module__.rpartition(".engine")[0]

    def module(path: str) -> Any:
        return importlib.import_module(f"{inside}.{path}")

    _name_variables_of_cells(keras)
    _name_convolutional_lstm(module("utils.generic_utils"))

    _put_back_losses(keras, module("losses"))
    _clip_only_own_gradients(keras.optimizers.SGD.__mro__[1])
    _start_adagrad_at_0(keras.optimizers.Adagrad)
    _allow_functions_without_outputs(module("backend"))
    keras.Sequential.predict_proba = lambda model, x, batch_size=32, verbose=0: model.predict(
        x, batch_size, verbose
    )
    keras.Sequential.predict_classes = _predict_classes
    if inside.startswith("tf_keras"):
        speed.speed_up(module("backend"), module("engine.training_v1").Model, keras.callbacks)
        _put_back_inner_paths(inside)
        keras.wrappers = provide("tensorflow.keras.wrappers")
        provide("tensorflow.keras.wrappers.scikit_learn", f"{__package__}.scikit_learn")


def _put_back_inner_paths(inside: str) -> None:
    """TensorFlow's `python.keras` is a stale part of Keras, whose classes mix with no others."""
    public = "tensorflow.compat.v1:keras"
    importlib.import_module("tensorflow.python.ops.rnn_cell_impl")  # which needs the stale one
    stale = importlib.import_module("tensorflow.python.keras")
    for name in ("Input", "Model", "Sequential"):
        vars(stale)[name] = getattr(v1.keras, name)
    parts = """
        activations applications backend callbacks constraints datasets initializers layers losses
        metrics models optimizers preprocessing regularizers utils
    """
    for name in parts.split():
        sys.modules.pop(f"tensorflow.python.keras.{name}", None)
        provide(f"tensorflow.python.keras.{name}", f"{public}.{name}", f"{inside}.{name}")
    for name in ("base", "convolutional", "core", "pooling"):  # tf-slim builds on these
        sys.modules.pop(f"tensorflow.python.layers.{name}", None)
        provide(f"tensorflow.python.layers.{name}", f"{inside}.legacy_tf_layers.{name}")


def _name_variables_of_cells(keras: Any) -> None:
    """Call a variable `lstm/kernel`, where TF 2 would call it `lstm/lstm_cell/kernel`."""

    @wrap(keras.layers.RNN, "build")
    def _build(build: Callable[..., None], layer: Any, input_shape: object) -> None:
        graph = v1.get_default_graph()
        layer_scope = graph.get_name_scope()

        def in_layer_scope(build_cell: Callable[..., None]) -> Callable[[object], None]:
            def build_there(shape: object) -> None:
                with graph.name_scope(f"{layer_scope}/" if layer_scope else None):
                    build_cell(shape)

            return build_there

        cells = [layer.cell, *getattr(layer.cell, "cells", ())]
        cells = list({id(cell): cell for cell in cells if hasattr(cell, "build")}.values())
        for cell in cells:
            vars(cell)["build"] = in_layer_scope(cell.build)
        try:
            build(layer, input_shape)
        finally:
            for cell in cells:
                del vars(cell)["build"]


def _name_convolutional_lstm(generic_utils: Any) -> None:
    @wrap(generic_utils, "to_snake_case")
    def _snake_case(convert: Callable[[str], str], name: str) -> str:
        return convert(name).replace("conv_lstm2d", "conv_lst_m2d")


def _start_adagrad_at_0(adagrad: Any) -> None:
    """The optimizer that was asked for by its name started its sums at 0, and not at 0.1."""
    from_config = adagrad.from_config
    adagrad.from_config = lambda config, *args, **kwargs: from_config(
        {"initial_accumulator_value": 0.0, **config}, *args, **kwargs
    )


def _put_back_losses(keras: Any, losses: Any) -> None:
    def cosine_similarity(y_true: Tensor, y_pred: Tensor, axis: int = -1) -> Tensor:
        """The cosine itself. TF 2 negates it."""
        directions = (v1.nn.l2_normalize(y, axis) for y in (y_true, y_pred))
        return v1.reduce_sum(v1.multiply(*directions), axis)

    def huber_loss(y_true: Tensor, y_pred: Tensor, delta: float = 1.0) -> Tensor:
        """One loss for each element. TF 2 averages over the last axis."""
        error = v1.abs(
            v1.cast(y_pred, keras.backend.floatx()) - v1.cast(y_true, keras.backend.floatx())
        )
        near = v1.minimum(error, delta)
        return 0.5 * v1.square(near) + delta * (error - near)

    vars(losses).update(huber=huber_loss, huber_loss=huber_loss)
    for holder in (losses, keras.losses, keras.metrics):
        for name in ("cosine", "cosine_proximity", "cosine_similarity"):
            if holder is losses or hasattr(holder, name):
                setattr(holder, name, cosine_similarity)


def _clip_only_own_gradients(optimizer: type) -> None:
    """TF 1 clipped the gradients that an optimizer computed, and not those that it was given."""
    if not hasattr(optimizer, "_transform_gradients"):
        return
    clip = optimizer._transform_gradients
    optimizer._transform_gradients = lambda self, pairs: pairs

    @wrap(optimizer, "_compute_gradients")
    def _compute(compute: Callable[..., Any], self: Any, *args: Any, **kwargs: Any) -> Any:
        return clip(self, compute(self, *args, **kwargs))

    @wrap(optimizer, "get_gradients")
    def _get(get: Callable[..., Any], self: Any, loss: Tensor, params: Any) -> Any:
        pairs = list(zip(get(self, loss, params), v1.nest.flatten(params)))
        return [gradient for gradient, _ in clip(self, pairs)]


def _allow_functions_without_outputs(backend: Any) -> None:
    """A `K.function` that only applies updates is how most Keras agents train."""

    @wrap(backend.GraphExecutionFunction, "__init__")
    def _init(init: Any, self: Any, inputs: Any, outputs: Any, *args: Any, **kwargs: Any) -> None:
        if v1.nest.flatten(outputs):
            init(self, inputs, outputs, *args, **kwargs)
            return
        init(self, inputs, [v1.constant(0)], *args, **kwargs)
        self.outputs, self._outputs_structure = [], outputs


def _predict_classes(model: Any, x: object, batch_size: int = 32, verbose: int = 0) -> np.ndarray:
    scores = model.predict(x, batch_size, verbose)
    return scores.argmax(-1) if scores.shape[-1] > 1 else (scores > 0.5).astype("int32")
