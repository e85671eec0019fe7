"""Models as Keras 2 had them: its optimizers, its attributes, and always HDF5 files."""

from __future__ import annotations

import os
from typing import Any, Callable

import h5py
from tensorflow.compat import v1
from tf_keras.src.engine import training_v1
from tf_keras.src.saving.legacy import hdf5_format

from tfharness.system.files import atomic_path
from tfharness.tf1.keras import losses, optimizers
from tfharness.tf1.probe.hooks import wrap

__all__ = ["load_model", "save_model"]


def save_model(
    model: Any, filepath: Any, overwrite: bool = True, include_optimizer: bool = True, **unused: Any
) -> None:
    """Write a whole model."""
    hdf5_format.save_model_to_hdf5(model, filepath, overwrite, include_optimizer)


def load_model(filepath: Any, custom_objects: Any = None, compile: bool = True) -> Any:
    """Read a whole model."""
    known = {name.lower(): kind for name, kind in optimizers.CLASSES.items()}
    known.update({"cosine_proximity": losses.cosine, **(custom_objects or {})})
    with h5py.File(filepath, "r") as file:
        model = hdf5_format.load_model_from_hdf5(file, known, compile)
        if compile and "optimizer_weights" in file:
            model._make_train_function()  # where these optimizers make the variables that they use
            model.optimizer.set_weights(hdf5_format.load_optimizer_weights_from_hdf5_group(file))
    return model


def put_back() -> None:
    """Change tf-keras's models."""
    for kind in (v1.keras.Model, training_v1.Model):
        kind.save, kind.save_weights, kind.load_weights = save_model, _save_weights, _load_weights
        kind.uses_learning_phase = property(_uses_learning_phase)

    @wrap(training_v1.Model, "compile")
    def _compile(
        compile: Callable[..., None],
        model: Any,
        optimizer: Any,
        loss: Any = None,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        if isinstance(loss, str) and loss in losses.__all__:
            loss = losses.cosine_proximity
        compile(model, optimizers.get(optimizer), loss, *args, **kwargs)


def _save_weights(model: Any, filepath: Any, overwrite: bool = True, **unused: Any) -> None:
    may_write = overwrite or not os.path.exists(filepath)
    if not (may_write or hdf5_format.ask_to_proceed_with_overwrite(filepath)):
        return
    with atomic_path(filepath) as temporary, h5py.File(temporary, "w") as file:
        hdf5_format.save_weights_to_hdf5_group(file, model)


def _load_weights(
    model: Any, filepath: Any, by_name: bool = False, skip_mismatch: bool = False, **unused: Any
) -> None:
    with h5py.File(filepath, "r") as file:
        group = file if "layer_names" in file.attrs else file.get("model_weights", file)
        if by_name:
            hdf5_format.load_weights_from_hdf5_group_by_name(group, model, skip_mismatch)
        else:
            hdf5_format.load_weights_from_hdf5_group(group, model)


def _uses_learning_phase(model: Any) -> bool:
    phase = v1.keras.backend.learning_phase()
    if isinstance(phase, int):
        return False
    seen, waiting = set(), [output.op for output in model.outputs]
    while waiting:
        op = waiting.pop()
        if op not in seen:
            seen.add(op)
            waiting += [tensor.op for tensor in op.inputs]
    return phase.op in seen
