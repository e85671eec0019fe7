"""Steps and episodes, as users get to see them."""

from __future__ import annotations

import csv
import dataclasses
from typing import Any, Sequence

import numpy as np

from tfharness.errors import FileError
from tfharness.system import nest
from tfharness.system.files import PathLike, atomic_path
from tfharness.system.tables import format_table

_SHOWN_ROWS, _SHOWN_VALUES, _CSV_CHUNK = 10, 4, 4096


@dataclasses.dataclass(frozen=True, eq=False)
class Evaluation:
    returns: np.ndarray
    lengths: np.ndarray

    @property
    def mean_return(self) -> float:
        return float(np.mean(self.returns))


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Batch:
    """Transitions, one to a row. `obs` and `action` keep the dicts and tuples of their spaces.

    Indexing gives a `Batch`: of one transition with no row axis, if the index is a number.
    """

    obs: Any
    action: Any
    reward: np.ndarray
    next_obs: Any
    terminated: np.ndarray
    truncated: np.ndarray
    #: The policy's own, and from a `WorkerPool` each step's `episode` number.
    extras: dict[str, Any] = dataclasses.field(default_factory=dict)

    def __len__(self) -> int:
        return self.reward.size

    def __getitem__(self, index: Any) -> Batch:
        return Batch(**nest.take(vars(self), index))

    @staticmethod
    def concatenate(batches: Sequence[Batch]) -> Batch:
        return Batch(**nest.concatenate([vars(batch) for batch in batches]))

    def arrays(self) -> dict[str, np.ndarray]:
        """Every array under a flat name, such as `obs.price` or `action.0`."""
        return dict(nest.named_leaves(vars(self), ""))

    def to_npz(self, path: PathLike) -> None:
        with atomic_path(path) as temporary, temporary.open("wb") as file:
            np.savez(file, **self._rows().arrays())  # type: ignore[arg-type]

    def to_csv(self, path: PathLike) -> None:
        """A column for every number. Floats are written so that they read back exactly."""
        arrays = self._rows().arrays()
        header = [
            name + (str(list(index)).replace(" ", "") if index else "")
            for name, array in arrays.items()
            for index in np.ndindex(*array.shape[1:])
        ]
        with atomic_path(path) as temporary, temporary.open(
            "w", newline="", encoding="utf-8"
        ) as file:
            writer = csv.writer(file)
            writer.writerow(header)  # each name starts with a field's, so none reads as a formula
            for start in range(0, len(self), _CSV_CHUNK):
                blocks = [_cells(array[start : start + _CSV_CHUNK]) for array in arrays.values()]
                writer.writerows(np.concatenate(blocks, axis=1).tolist())

    def export(self, path: PathLike) -> None:
        """`to_npz` or `to_csv`, by the file's suffix."""
        suffix = str(path).lower().rpartition(".")[2]
        if suffix not in ("npz", "csv"):
            raise FileError(f"Can't write {path}: the name must end in .npz or .csv.")
        (self.to_npz if suffix == "npz" else self.to_csv)(path)

    def __repr__(self) -> str:
        return table_of(self._rows(), len(self))

    def _rows(self) -> Batch:
        return self if self.reward.ndim else self[None]


def table_of(rows: Any, length: int) -> str:
    """The first and the last few rows of anything that an array of indices turns into a `Batch`."""
    half = _SHOWN_ROWS // 2
    shown = np.arange(length) if length <= _SHOWN_ROWS else np.r_[:half, length - half : length]
    arrays = rows[shown].arrays()
    lines = [
        [str(n), *(_brief(array[i]) for array in arrays.values())] for i, n in enumerate(shown)
    ]
    if length > _SHOWN_ROWS:
        lines.insert(half, ["..."])
    return format_table(["", *arrays], lines) + f"\n{length:,} transition{'s' * (length != 1)}"


def _brief(value: Any) -> str:
    flat = np.ravel(value).tolist()
    words = [
        f"{item:.3g}" if isinstance(item, float) else str(item) for item in flat[:_SHOWN_VALUES]
    ]
    text = " ".join(words + ["..."] * (len(flat) > _SHOWN_VALUES))
    return f"[{text}]" if np.ndim(value) else text


def _cells(array: np.ndarray) -> np.ndarray:
    rows = array.reshape(len(array), -1)
    if array.dtype.kind in "biuf":
        return (rows.astype(int) if array.dtype == bool else rows).astype(str)
    # A spreadsheet would run text that starts like a formula.
    risky = ("=", "+", "-", "@", "\t", "\r")
    return np.array([["'" * str(x).startswith(risky) + str(x) for x in row] for row in rows])
