"""TF 1's names for the variables of Keras's recurrent layers, which old checkpoints hold."""

from __future__ import annotations

from types import ModuleType
from typing import Any, Callable

import wrapt


def put_back(v1: ModuleType) -> None:
    """Call a variable `lstm/kernel`, where TF 2 would call it `lstm/lstm_cell/kernel`."""

    def build_layer(build: Callable[..., None], layer: Any, args: Any, kwargs: Any) -> None:
        graph = v1.get_default_graph()
        layer_scope = graph.get_name_scope()
        build_cell: Any = getattr(layer.cell, "build", None)

        def build_cell_in_layer_scope(shape: object) -> None:
            with graph.name_scope(f"{layer_scope}/" if layer_scope else None):
                build_cell(shape)

        vars(layer.cell)["build"] = build_cell_in_layer_scope
        try:
            build(*args, **kwargs)
        finally:
            del vars(layer.cell)["build"]

    wrapt.wrap_function_wrapper(v1.keras.layers.RNN, "build", build_layer)
