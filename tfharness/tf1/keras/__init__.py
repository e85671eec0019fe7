"""Keras as TF 1 programs knew it, over tf-keras.

There were two. `tf_keras_1` puts back TF 1.15's own `tf.keras`. The table here makes `import keras`
give Keras 2.2 or 2.3, and the first such import changes tf-keras to compute as those did.
"""

from __future__ import annotations

import importlib
from typing import Any

from tfharness.tf1.modules import Names, Source, gone, provide_all

#: The day on which Keras 2.3 came out. An earlier program gets 2.2, as it does under `--tf`.
_KERAS_2_3 = "2019-09-17"
_V1 = "tensorflow.compat.v1:keras"
_INSIDE = "tf_keras.src"
_OURS = __name__
_LAYER_MODULES = """
    advanced_activations convolutional convolutional_recurrent core embeddings local merge noise
    normalization pooling recurrent wrappers
"""
_SAME = "activations applications constraints datasets initializers metrics regularizers"


class _Standalone(dict):
    """A source of no names, which prepares tf-keras when it is first asked for one."""

    def __init__(self, version: str) -> None:
        self._version = version
        self._prepared = False

    def __missing__(self, name: str) -> Any:
        if not self._prepared:
            self._prepared = True
            _prepare(self._version)
        raise KeyError(name)


def put_back(day: str, is_2_2: bool) -> None:
    """Make `keras` importable, as the version of the program's day unless it asks for 2.2."""
    version = "2.2.4" if is_2_2 or day < _KERAS_2_3 else "2.3.1"
    backend: list[Source] = [f"{_OURS}.backend", f"{_V1}.backend", f"{_INSIDE}.backend"]
    layers: list[Source] = [
        f"{_V1}.layers",
        Names(_V1, "activations constraints initializers regularizers"),
        Names("keras", "K=backend"),
    ]
    models: list[Source] = [f"{_OURS}.models", f"{_V1}.models", Names(_V1, "Input")]
    engine: list[Source] = [
        *models,
        Names(f"{_V1}.layers", "InputLayer InputSpec Layer"),
        Names(_V1, "Network=Model Container=Model get_source_inputs=utils.get_source_inputs"),
    ]
    losses: list[Source] = [f"{_OURS}.losses", f"{_V1}.losses"]
    utils: list[Source] = [
        f"{_V1}.utils",
        f"{_INSIDE}.utils.generic_utils",
        {"multi_gpu_model": _multi_gpu_model},
    ]
    table: dict[str, list[Source]] = {
        "": [{"__version__": version}, Names(_V1, "Input Model Sequential")],
        "backend": backend,
        "backend.common": backend,
        "backend.tensorflow_backend": backend,
        "callbacks": [f"{_V1}.callbacks", f"{_INSIDE}.callbacks"],
        "engine": engine,
        "layers": layers,
        "legacy": [],
        "legacy.interfaces": [{"legacy_get_updates_support": lambda method: method}],
        "losses": losses,
        "models": models,
        "objectives": losses,
        "optimizers": [f"{_OURS}.optimizers"],
        "preprocessing": [f"{_V1}.preprocessing"],
        "utils": utils,
        "wrappers": [],
        "wrappers.scikit_learn": [f"{_OURS}.scikit_learn"],
        "utils.conv_utils": [f"{_INSIDE}.utils.conv_utils"],
        "utils.layer_utils": [*utils, f"{_INSIDE}.utils.layer_utils"],
    }
    table.update({name: [f"{_V1}.{name}"] for name in _SAME.split()})
    table.update({f"layers.{name}": layers for name in _LAYER_MODULES.split()})
    for name in (
        "base_layer",
        "input_layer",
        "network",
        "saving",
        "sequential",
        "topology",
        "training",
    ):
        table[f"engine.{name}"] = engine
    for name in ("data_utils", "generic_utils", "io_utils", "np_utils", "vis_utils"):
        table[f"utils.{name}"] = utils
    standalone = _Standalone(version)
    provide_all("keras", {path: [standalone, *table[path]] for path in sorted(table)})


def _multi_gpu_model(*args: object, **kwargs: object) -> None:
    """Programs import it, and call it only if there are several GPUs."""
    raise ValueError(gone("keras.utils.multi_gpu_model"))


def _prepare(version: str) -> None:
    importlib.import_module("tensorflow")
    from tfharness.tf1.keras import standalone

    standalone.put_back(is_2_2=version.startswith("2.2"))
