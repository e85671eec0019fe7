"""`keras.optimizers`. tf-keras still has the classes of Keras 2, under a private name."""

from __future__ import annotations

from typing import Any, Callable

from tensorflow.compat import v1
from tf_keras.src.optimizers import optimizer_v1
from tf_keras.src.optimizers.optimizer_v1 import (
    SGD,
    Adadelta,
    Adagrad,
    Adam,
    Adamax,
    Nadam,
    Optimizer,
    RMSprop,
)

from tfharness.tf1.probe.hooks import wrap

__all__ = [
    *("Adadelta", "Adagrad", "Adam", "Adamax", "Nadam", "Optimizer", "RMSprop", "SGD"),
    *("adadelta", "adagrad", "adam", "adamax", "nadam", "rmsprop", "sgd"),
    *("TFOptimizer", "deserialize", "get", "serialize"),
]
adadelta, adagrad, adam, adamax = Adadelta, Adagrad, Adam, Adamax
nadam, rmsprop, sgd = Nadam, RMSprop, SGD
TFOptimizer = optimizer_v1.TFOptimizer
CLASSES = {kind.__name__: kind for kind in (Adadelta, Adagrad, Adam, Adamax, Nadam, RMSprop, SGD)}


def serialize(optimizer: Any) -> dict[str, Any]:
    """Give an optimizer's class and settings."""
    return {"class_name": type(optimizer).__name__, "config": optimizer.get_config()}


def deserialize(config: dict[str, Any], custom_objects: dict[str, Any] | None = None) -> Any:
    """Make an optimizer from what `serialize` gave."""
    known = {name.lower(): kind for name, kind in {**CLASSES, **(custom_objects or {})}.items()}
    if config["class_name"].lower() not in known:
        raise ValueError(f"Unknown optimizer: {config['class_name']}")
    return known[config["class_name"].lower()].from_config(config["config"])


def get(identifier: Any) -> Any:
    """Give the optimizer for a name or a configuration. Any other is returned as it is."""
    if isinstance(identifier, str):
        identifier = {"class_name": identifier, "config": {}}
    return deserialize(identifier) if isinstance(identifier, dict) else identifier


def put_back() -> None:
    """Let the classes take Keras 2's arguments, and clip as it did."""
    Optimizer.learning_rate = property(lambda self: self.lr, lambda self, x: setattr(self, "lr", x))
    Optimizer.get_gradients = _gradients
    for kind in CLASSES.values():

        @wrap(kind, "__init__")
        def _init(init: Callable[..., None], self: Any, *args: Any, **kwargs: Any) -> None:
            if "learning_rate" in kwargs:
                kwargs.setdefault("lr", kwargs.pop("learning_rate"))
            init(self, *args, **kwargs)

        @wrap(kind, "get_updates")
        def _get_updates(get_updates: Any, self: Any, *args: Any, **kwargs: Any) -> Any:
            kwargs.pop("constraints", None)
            if len(args) == 3 or (args and isinstance(args[0], list) and "loss" in kwargs):
                # Keras 1 took the parameters, their constraints and then the loss.
                kwargs, args = {"params": args[0], "loss": kwargs.get("loss", args[-1])}, ()
            return get_updates(self, *args, **kwargs)


def count_one_ahead() -> None:
    """Have the classes see one step more than they have made, as those of Keras 2.3 did.

    Its optimizers read their count and raised it in the same run, in no set order. On TF 1.15 the
    raise nearly always came first, so Adam's first step was 0.744 of its rate.
    """
    for kind in CLASSES.values():

        @wrap(kind, "get_updates")
        def _get_updates(get_updates: Any, self: Any, *args: Any, **kwargs: Any) -> Any:
            count = self.iterations
            ahead = self.iterations = _OneAhead(count)
            try:
                return get_updates(self, *args, **kwargs)
            finally:
                self.iterations = count
                self.weights = [count if one is ahead else one for one in self.weights]


class _OneAhead:
    """A counter that reads as one more than it holds."""

    def __init__(self, count: Any) -> None:
        self.dtype = count.dtype
        self._count = count
        self._before = count + 1

    def assign_add(self, delta: object) -> object:
        with v1.control_dependencies([self._before]):  # or tf-keras's own reads would race too
            return self._count.assign_add(delta)

    def __tf_tensor__(self, dtype: object = None, name: object = None) -> object:
        waits_for_the_raise = v1.no_op().control_inputs
        return self._count + 1 if waits_for_the_raise else self._before


def _gradients(optimizer: Any, loss: Any, params: list[Any]) -> list[Any]:
    """`clipnorm` limits the norm of all the gradients together, and not that of each."""
    gradients = v1.gradients(loss, params, colocate_gradients_with_ops=True)
    if any(gradient is None for gradient in gradients):
        raise ValueError("An operation has `None` for gradient.")
    if getattr(optimizer, "clipnorm", 0) > 0:
        gradients, _ = v1.clip_by_global_norm(gradients, optimizer.clipnorm)
    if getattr(optimizer, "clipvalue", 0) > 0:
        limit = optimizer.clipvalue
        gradients = [
            v1.clip_by_value(v1.convert_to_tensor(one), -limit, limit) for one in gradients
        ]
    return gradients
