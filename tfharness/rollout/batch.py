"""Steps and episodes, as users get to see them."""

from __future__ import annotations

import csv
import dataclasses
from typing import Any, Iterable, Mapping, Sequence

import numpy as np

from tfharness.errors import FileError
from tfharness.spaces import Value
from tfharness.system import nest
from tfharness.system.files import PathLike, atomic_path
from tfharness.system.tables import format_table

#: Picks rows as in NumPy: a number, a slice, a list of numbers or a mask.
Index = Any

_SHOWN_ROWS = 10
_SHOWN_VALUES = 4
_CSV_CHUNK = 4096
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@dataclasses.dataclass(frozen=True, eq=False)
class Evaluation:
    """The result of playing whole episodes with no noise.

    Attributes:
        returns: Each episode's sum of rewards, `[episodes]`.
        lengths: Each episode's number of steps, `[episodes]`.
        info: For each number in `info` at an episode's end, its values, `[episodes]`. It is NaN
            for an episode that didn't have it.
    """

    returns: np.ndarray
    lengths: np.ndarray
    info: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)

    @property
    def mean_return(self) -> float:
        """The mean of `returns`."""
        return float(np.mean(self.returns))

    @property
    def mean_info(self) -> dict[str, float]:
        """The mean of each number in `info`, over the episodes that had it."""
        return {name: float(np.nanmean(values)) for name, values in self.info.items()}


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Batch:
    """Transitions, one to a row.

    Indexing gives a `Batch`. If the index is a number, its arrays have no row axis.

    Attributes:
        obs: The observations, in the dicts and tuples of their space.
        action: The actions, likewise.
        reward: What each action earned, `[rows]`.
        next_obs: The observation after each action, before any reset.
        terminated: Whether the step ended its episode for good, `[rows]`.
        truncated: Whether a time limit cut the episode short at this step, `[rows]`.
        extras: The policy's `Step.extras`. A `WorkerPool` adds each step's `episode` number.
        info: From a `WorkerPool`, each number in `info` at an episode's end, `[rows]`. It is NaN
            in the other rows.
    """

    obs: Value
    action: Value
    reward: np.ndarray
    next_obs: Value
    terminated: np.ndarray
    truncated: np.ndarray
    extras: dict[str, Any] = dataclasses.field(default_factory=dict)
    info: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)

    def __len__(self) -> int:
        return self.reward.size

    def __getitem__(self, index: Index) -> Batch:
        return Batch(**nest.take(vars(self), index))

    @staticmethod
    def concatenate(batches: Sequence[Batch]) -> Batch:
        """Joins batches, in order."""
        names = sorted({name for batch in batches for name in batch.info})
        parts = []
        for batch in batches:
            missing = np.full(len(batch), np.nan)
            info = {name: batch.info.get(name, missing) for name in names}
            parts.append({**vars(batch), "info": info})
        return Batch(**nest.concatenate(parts))

    def arrays(self) -> dict[str, np.ndarray]:
        """Returns every array under a flat name, such as `obs.price` or `action.0`.

        If keys such as `"a.b"` and `{"a": {"b": ...}}` spell one name, the second gets `#2`.
        """
        names, arrays = zip(*nest.named_leaves(vars(self), ""))
        return dict(zip(_numbered_apart(names), arrays))

    def to_npz(self, path: PathLike) -> None:
        """Writes `arrays()` to a file for `numpy.load`."""
        with atomic_path(path) as temporary, temporary.open("wb") as file:
            np.savez(file, **self._rows().arrays())  # type: ignore[arg-type]

    def to_csv(self, path: PathLike) -> None:
        """Writes a table with a column for every number. Floats read back exactly."""
        arrays = self._rows().arrays()
        header = _numbered_apart(
            name + (str(list(index)).replace(" ", "") if index else "")
            for name, array in arrays.items()
            for index in np.ndindex(*array.shape[1:])
        )
        with atomic_path(path) as temporary, temporary.open(
            "w", newline="", encoding="utf-8"
        ) as file:
            writer = csv.writer(file)
            writer.writerow(header)  # each name starts with a field's, so none reads as a formula
            for start in range(0, len(self), _CSV_CHUNK):
                blocks = [_cells(array[start : start + _CSV_CHUNK]) for array in arrays.values()]
                writer.writerows(np.concatenate(blocks, axis=1).tolist())

    def export(self, path: PathLike) -> None:
        """Calls `to_npz` or `to_csv`, by the file's suffix.

        Raises:
            FileError: The suffix is neither, or the file can't be written.
        """
        suffix = str(path).lower().rpartition(".")[2]
        if suffix not in ("npz", "csv"):
            raise FileError(f"Can't write {path}: the name must end in .npz or .csv.")
        (self.to_npz if suffix == "npz" else self.to_csv)(path)

    def __repr__(self) -> str:
        return table_of(self._rows(), len(self))

    def _rows(self) -> Batch:
        return self if self.reward.ndim else self[None]


def table_of(rows: Any, length: int) -> str:
    """Shows the first and the last few rows of a batch or a replay buffer."""
    half = _SHOWN_ROWS // 2
    shown = np.arange(length) if length <= _SHOWN_ROWS else np.r_[:half, length - half : length]
    arrays = rows[shown].arrays()
    lines = [
        [str(n), *(_brief(array[i]) for array in arrays.values())] for i, n in enumerate(shown)
    ]
    if length > _SHOWN_ROWS:
        lines.insert(half, ["..."])
    noun = "transition" if length == 1 else "transitions"
    return format_table(["", *arrays], lines) + f"\n{length:,} {noun}"


def info_columns(rows: Sequence[Mapping[str, float]]) -> dict[str, np.ndarray]:
    """Returns an array for each name in any row, with NaN where a row lacks it."""
    names = sorted({name for row in rows for name in row})
    return {name: np.array([row.get(name, np.nan) for row in rows]) for name in names}


def _numbered_apart(names: Iterable[str]) -> list[str]:
    unique: dict[str, None] = {}
    for name in names:
        candidate, number = name, 1
        while candidate in unique:
            number += 1
            candidate = f"{name}#{number}"
        unique[candidate] = None
    return list(unique)


def _brief(value: np.ndarray) -> str:
    flat = np.ravel(value).tolist()
    words = [
        f"{item:.3g}" if isinstance(item, float) else str(item) for item in flat[:_SHOWN_VALUES]
    ]
    if len(flat) > _SHOWN_VALUES:
        words.append("...")
    text = " ".join(words)
    return f"[{text}]" if np.ndim(value) else text


def _cells(array: np.ndarray) -> np.ndarray:
    rows = array.reshape(len(array), -1)
    if array.dtype.kind in "biuf":
        return (rows.astype(int) if array.dtype == bool else rows).astype(str)
    return np.array([[_as_text(str(cell)) for cell in row] for row in rows])


def _as_text(cell: str) -> str:
    """A spreadsheet would run text that starts like a formula."""
    return f"'{cell}" if cell.startswith(_FORMULA_STARTS) else cell
