"""Reading the variables that a `Saver` wrote, and matching them with a scope's by name."""

from __future__ import annotations

import contextlib
import dataclasses
import glob
import math
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any, Iterable, Iterator, Mapping, Sequence

import numpy as np

from tfharness.errors import CheckpointError, warn
from tfharness.graph import compat
from tfharness.graph.compat import Variable, tf, v1
from tfharness.graph.saved_files import require_saved_graph
from tfharness.system.files import PathLike
from tfharness.system.machine import available_bytes

#: The most that a file's variables, or its constants, may take in memory.
MAX_TENSOR_BYTES = 4 * 2**30
# What optimizers and training loops add to a checkpoint, and a scope that only acts never has.
_TRAINING_STATE = re.compile(
    r"(^|/)(Adam|RMSProp|Momentum|Adagrad|Adadelta|Ftrl|beta[12]_power|global_step)(_\d+)?$"
)
_LISTED_NAMES = 12


@dataclasses.dataclass(frozen=True)
class RestoreReport:
    """What `GraphScope.restore` found. Printing it lists the differences.

    Attributes:
        restored: the scope's variables that the checkpoint has a fitting value for.
        missing: the scope's variables that the checkpoint lacks.
        extra: the checkpoint's variables that the scope lacks.
        mismatched: for each variable of another shape or kind of dtype, what each side has.
        state: what `GraphScope.save` was given as `extra`, or None.
    """

    restored: list[str]
    missing: list[str]
    extra: list[str]
    mismatched: dict[str, str]
    state: Any = None

    def __str__(self) -> str:
        mismatched = [f"{name} ({sides})" for name, sides in self.mismatched.items()]
        lists = {
            "Missing from the checkpoint": self.missing,
            "Of another shape or dtype": mismatched,
            "Extra in the checkpoint": self.extra,
        }
        parts = [f"{title}: {listing(names)}." for title, names in lists.items() if names]
        return " ".join(parts) or f"All {len(self.restored)} variables match."


def read_variables(path: PathLike) -> dict[str, np.ndarray]:
    """Read every variable of a `Saver` checkpoint or a SavedModel, without running any op.

    Raises `CheckpointError` if there are none, or they are damaged or too large.
    """
    prefix = require_saved_graph(path).variables
    if prefix is None:
        raise CheckpointError(f"{path} has no variables: no .index and .data files go with it.")
    try:
        with _without_wildcards(prefix.absolute()) as plain:
            reader = v1.train.NewCheckpointReader(str(plain))
            shapes = reader.get_variable_to_shape_map()
            dtypes = reader.get_variable_to_dtype_map()
            check_size(path, "variables", ((shapes[name], dtypes[name]) for name in shapes))
            return {name: np.asarray(reader.get_tensor(name)) for name in sorted(shapes)}
    except (tf.errors.OpError, OSError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise CheckpointError(
            f"The variables of {path} are damaged or incomplete: {first_line(error)}"
        ) from None


def check_size(
    source: PathLike, what: str, tensors: Iterable[tuple[Sequence[int], compat.DType]]
) -> None:
    """Raise a `CheckpointError` if tensors of these shapes and dtypes are past the limit."""
    needed = sum(np.prod(shape, dtype=float) * (dtype.size or 8) for shape, dtype in tensors)
    limit = min(MAX_TENSOR_BYTES, available_bytes())
    if not math.isfinite(needed) or needed > limit:
        raise CheckpointError(
            f"The {what} of {source} take {needed / 2**30:,.1f} GB. The limit is 4 GB, or the free "
            "memory if that is less."
        )


def match(
    variables: Mapping[str, Variable], saved: Mapping[str, np.ndarray]
) -> tuple[dict[str, np.ndarray], RestoreReport]:
    """Pair `variables` with `saved` values by name. Returns the values that fit, and a report."""
    by_portable_name = {compat.without_cell_level(key): key for key in saved}
    values = {}
    missing = []
    mismatched = {}
    used = set()
    for name, variable in variables.items():
        key = variable.op.name if variable.op.name in saved else by_portable_name.get(name)
        if key is None or key in used:
            missing.append(name)
            continue
        used.add(key)
        if fits(variable, saved[key]):
            values[name] = saved[key]
        else:
            mismatched[name] = describe_mismatch(variable, saved[key])
    extra = [key for key in saved if key not in used]
    return values, RestoreReport(list(values), missing, extra, mismatched)


def require_match(report: RestoreReport, path: PathLike) -> None:
    """Raise if a variable would keep its old value, and warn of saved weights that go unused."""
    if report.missing or report.mismatched:
        raise CheckpointError(
            f"{path} doesn't match this scope, so nothing was restored. {report} Give the "
            "variables the saved names and shapes, or pass rename={...}. partial=True restores "
            "those that fit, if any does."
        )
    unused = [name for name in report.extra if not is_training_state(name)]
    if unused:
        warn(f"{path} has extra variables, which this scope lacks: {listing(unused)}.")


def fits(variable: Variable, value: np.ndarray) -> bool:
    """Whether `value` can be assigned to `variable`."""
    dtype = variable.dtype.base_dtype.as_numpy_dtype
    same_shape = variable.shape.is_compatible_with(value.shape)
    return same_shape and np.can_cast(value.dtype, dtype, "same_kind")


def describe_mismatch(variable: Variable, value: np.ndarray) -> str:
    """The dtype and shape of each side, for a message."""
    shape = compat.static_shape(variable)
    wanted = f"{variable.dtype.base_dtype.name} {'of any shape' if shape is None else list(shape)}"
    return f"{wanted} in the graph, {value.dtype} {list(value.shape)} saved"


def is_training_state(name: str) -> bool:
    """Whether a variable of this name is an optimizer's slot or a step counter."""
    return _TRAINING_STATE.search(name) is not None


def listing(names: Sequence[str]) -> str:
    """The first few names, and how many more there are."""
    text = ", ".join(names[:_LISTED_NAMES])
    return text if len(names) <= _LISTED_NAMES else f"{text} and {len(names) - _LISTED_NAMES} more"


def first_line(error: Exception) -> str:
    """The start of the message of one of TensorFlow's errors, which can run to pages."""
    return str(getattr(error, "message", error)).strip().partition("\n")[0][:300]


@contextlib.contextmanager
def _without_wildcards(prefix: Path) -> Iterator[Path]:
    """Yield `prefix`, or that of a copy if TensorFlow would take it for a pattern, as `run[1]`."""
    if glob.escape(str(prefix)) == str(prefix):
        yield prefix
        return
    with tempfile.TemporaryDirectory() as folder:
        for file in prefix.parent.iterdir():
            suffix = file.name[len(prefix.name) :]
            if file.name.startswith(prefix.name) and re.fullmatch(r"|\.index|\.data-.*", suffix):
                shutil.copyfile(file, Path(folder, f"copy{suffix}"))
        yield Path(folder, "copy")
