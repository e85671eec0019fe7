"""The parts of `tf.contrib` that RL code uses, made from tf-slim and from TensorFlow itself."""

from __future__ import annotations

import importlib.util
from types import ModuleType
from typing import Any, Callable, Mapping

from tensorflow.compat import v1
from tensorflow.python.ops import data_flow_ops, rnn
from tensorflow.python.util import nest

_Names = Mapping[str, object]
#: What does the job of some names that aren't put back.
_REPLACEMENTS = {
    "cudnn_rnn": "tf.keras.layers.LSTM",
    "data": "tf.data.experimental",
    "eager": "tf.enable_eager_execution",
    "opt": "the optimizers of tf.train",
    "rnn.GRUBlockCell": "tf.nn.rnn_cell.GRUCell",
    "rnn.LSTMBlockCell": "tf.nn.rnn_cell.LSTMCell",
    "summary": "tf.summary",
    "training.HParams": "argparse.Namespace",
}


class MissingPartError(AttributeError):
    """The program needs something from `tf.contrib` that isn't there."""


class Part(ModuleType):
    """A package under `tensorflow.contrib`, whose names are loaded when one is first used."""

    def __init__(self, path: str, load: Callable[[], _Names]) -> None:
        super().__init__(f"tensorflow.contrib.{path}".rstrip("."))
        self.__path__ = []
        self._load: Callable[[], _Names] | None = load

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name != "__all__":
            raise AttributeError(name)
        if self._load is not None:
            names = self._load()
            vars(self).update({**names, **vars(self)}, __all__=list(names), _load=None)
        if name in vars(self):
            return vars(self)[name]
        path = f"{self.__name__}.{name}".replace("tensorflow.contrib.", "")
        raise MissingPartError(
            f"tf.contrib.{path} is gone from TF 2, and `tfharness run` doesn't put it back. "
            f"Replace it with {_REPLACEMENTS.get(path, 'code of your own')}, or run the program "
            "on Python 3.7 with tensorflow==1.15.5."
        )


def package() -> ModuleType:
    """Make `tensorflow.contrib`."""
    loaders: dict[str, Callable[[], _Names]] = {
        "distributions": _distributions,
        "framework": _framework,
        "keras": lambda: _public(v1.keras),
        "layers": _layers,
        "losses": lambda: _public(_slim("losses")),
        "metrics": lambda: _public(_slim("metrics")),
        "rnn": _rnn,
        "slim": lambda: _public(_slim()),
        "staging": lambda: {"StagingArea": data_flow_ops.StagingArea},
        "training": dict,
    }
    return Part("", lambda: {name: Part(name, load) for name, load in loaders.items()})


def _layers() -> _Names:
    layers = _slim("layers")
    return {**_public(layers), "python": Part("layers.python", lambda: {"layers": layers})}


def _framework() -> _Names:
    names = {**_public(_slim("ops.variables")), **_public(_slim("ops.arg_scope"))}
    source = Part("framework.python.ops", lambda: {**names, "variables": _slim("ops.variables")})
    return {
        **names,
        "nest": nest,
        "python": Part("framework.python", lambda: {"ops": source}),
        "get_name_scope": lambda: v1.get_default_graph().get_name_scope(),
        "is_tensor": v1.is_tensor,
        "sort": v1.sort,
        "argsort": v1.argsort,
        "list_variables": v1.train.list_variables,
        "load_checkpoint": v1.train.load_checkpoint,
        "load_variable": v1.train.load_variable,
        "init_from_checkpoint": v1.train.init_from_checkpoint,
    }


def _rnn() -> _Names:
    functions = ("static_rnn", "static_bidirectional_rnn", "static_state_saving_rnn")
    return {**_public(v1.nn.rnn_cell), **{name: getattr(rnn, name) for name in functions}}


def _distributions() -> _Names:
    from tfharness.tf1.distributions import MultivariateNormalDiag

    return {**_public(v1.distributions), "MultivariateNormalDiag": MultivariateNormalDiag}


def _slim(path: str = "") -> ModuleType:
    if importlib.util.find_spec("tf_slim") is None:
        raise ImportError("This part of tf.contrib needs tf-slim: pip install tf-slim")
    return importlib.import_module(f"tf_slim.{path}".rstrip("."))


def _public(module: ModuleType) -> _Names:
    return {name: getattr(module, name) for name in dir(module) if not name.startswith("_")}
