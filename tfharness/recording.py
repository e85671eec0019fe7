"""Named tensors from one TensorFlow, to compare with those from another."""

from __future__ import annotations

import dataclasses
import math
from typing import TYPE_CHECKING, Mapping

import numpy as np

from tfharness import checkpoint
from tfharness.errors import CheckpointError, ConfigError, check_number
from tfharness.system import nest
from tfharness.system.files import PathLike, check_output
from tfharness.system.tables import format_table
from tfharness.system.versions import installed_versions

if TYPE_CHECKING:
    from tfharness.graph.function import Fetches
    from tfharness.graph.scope import FeedValues, GraphScope

#: How far stacks may differ in a forward pass or a gradient.
FORWARD_TOLERANCE = 1e-5
#: How far they may differ after some updates of the weights.
UPDATE_TOLERANCE = 1e-4
_MAX_ROWS = 200
_ROWS_OF_CONTEXT = 10


class Recording:
    """Named arrays from one stack, to compare with the same arrays from another.

    Attributes:
        versions: the versions of Python, TensorFlow and others where it was made, by name.
        tensors: the arrays by name, in the order in which they were added.
        tolerances: the largest absolute difference that each array may show.
        labels: for some names, a note that a comparison shows beside the name but doesn't match
            on, such as TensorFlow's name for the tensor.
        truncated: whether the program went on after the recording had reached its limit.
    """

    def __init__(self) -> None:
        self.versions = installed_versions()
        self.tensors: dict[str, np.ndarray] = {}
        self.tolerances: dict[str, float] = {}
        self.labels: dict[str, str] = {}
        self.truncated = False

    def add(self, name: str, values: object, tolerance: float = FORWARD_TOLERANCE) -> None:
        """Keep a copy of an array, or of each array in a dict.

        Args:
            name: the array's name. Those in a dict are called `name.key`.
            values: an array of numbers, or nested dicts of them.
            tolerance: the largest absolute difference that counts as agreement.

        Raises:
            ConfigError: a name is taken, a value isn't numbers, or `tolerance` is negative.
        """
        for key, value in nest.named_leaves(values, name):
            array = np.array(value)
            if key in self.tensors or array.dtype.kind not in "biuf":
                raise ConfigError(f"{key!r} is recorded already, or isn't an array of numbers.")
            self.tolerances[key] = float(check_number("tolerance", tolerance, 0))
            self.tensors[key] = array

    def run(
        self,
        scope: GraphScope,
        fetches: Mapping[str, Fetches],
        feed: FeedValues = (),
        tolerance: float = FORWARD_TOLERANCE,
    ) -> None:
        """Run tensors of a scope, and add their values.

        Args:
            scope: an initialized scope.
            fetches: its tensors, by the name that each value gets.
            feed: as for `GraphScope.run`.
            tolerance: the largest absolute difference that counts as agreement.

        Raises:
            ConfigError: a name is taken.
            FeedError: the feed is wrong.
        """
        values = scope.run(list(fetches.values()), feed)
        self.add("", dict(zip(fetches, values)), tolerance)

    def save(self, path: PathLike) -> None:
        """Write the recording to one file, for `load` and `tfharness diff`.

        Args:
            path: a new file, or an earlier recording.

        Raises:
            FileError: `path` can't be written, or is a file of another kind.
        """
        check_output(path, "a recording", Recording.load)
        checkpoint.write(path, {"recording": vars(self)})

    @classmethod
    def load(cls, path: PathLike) -> Recording:
        """Read what `save` wrote. Raises `CheckpointError` for any other file."""
        content = checkpoint.read(path)
        recording = cls()
        if "recording" not in content:
            raise CheckpointError(f"{path} isn't a recording. Make one with `tfharness record`.")
        with checkpoint.parsing(path):
            saved = content["recording"]
            recording.versions = dict(saved["versions"])
            recording.labels = dict(saved.get("labels", {}))
            recording.truncated = bool(saved.get("truncated"))
            for name, tensor in saved["tensors"].items():
                recording.add(name, tensor, saved["tolerances"][name])
        return recording

    def compare(self, other: Recording, tolerance: float | None = None) -> Comparison:
        """Find the largest difference in each array.

        An array that one side lacks, that has another shape or that holds NaN differs infinitely.

        Args:
            other: the same arrays, from another stack or another run.
            tolerance: replaces the tolerance that was recorded with each array.

        Returns:
            The differences, with `ok` and `first_departure`. Printing it gives a table.

        Raises:
            ConfigError: `tolerance` is negative.
        """
        if tolerance is not None:
            check_number("tolerance", tolerance, 0)
        labels = {**other.labels, **self.labels}
        differences = {}
        tolerances = {}
        for name in {**self.tensors, **other.tensors}:
            shown = f"{name} ({labels[name]})" if name in labels else name
            differences[shown] = largest_difference(self.tensors.get(name), other.tensors.get(name))
            recorded = min(side.tolerances.get(name, math.inf) for side in (self, other))
            tolerances[shown] = recorded if tolerance is None else tolerance
        versions = (self.versions, other.versions)
        return Comparison(differences, tolerances, versions, self.truncated or other.truncated)


@dataclasses.dataclass(frozen=True)
class Comparison:
    """How two recordings differ.

    Attributes:
        differences: the largest absolute difference in each array, by name, in recorded order.
        tolerances: the difference that each may show.
        versions: those of the two recordings.
        truncated: whether either recording ends at its limit, before its program did.
    """

    differences: dict[str, float]
    tolerances: dict[str, float]
    versions: tuple[dict[str, str], dict[str, str]]
    truncated: bool = False

    @property
    def first_departure(self) -> str | None:
        """The name of the first array that differs by more than its tolerance, if any does."""
        return next(
            (name for name, gap in self.differences.items() if gap > self.tolerances[name]), None
        )

    @property
    def ok(self) -> bool:
        """Whether there are arrays to compare, and every one is within its tolerance."""
        return bool(self.differences) and self.first_departure is None

    def to_dict(self) -> dict[str, object]:
        """Give the attributes, `ok` and `first_departure` as plain data."""
        return {"ok": self.ok, "first_departure": self.first_departure, **vars(self)}

    def __str__(self) -> str:
        if not self.differences:
            return "Neither recording holds a tensor, so nothing was compared."
        names = list(self.differences)
        departure = self.first_departure
        lines = []
        if len(names) > _MAX_ROWS:
            focus = departure or max(names, key=self.differences.__getitem__)
            place = names.index(focus)
            names = names[max(place - _ROWS_OF_CONTEXT, 0) : place + _ROWS_OF_CONTEXT + 1]
            around = "the first departure" if departure else "the largest difference"
            lines.append(f"Of {len(self.differences):,} tensors, these are around {around}.")
        header = ("tensor", "difference", "tolerance", "")
        lines.append(format_table(header, [self._row(name) for name in names]))
        if self.truncated:
            lines.append("A recording reached its limit, so later values weren't compared.")
        stacks = [f"TensorFlow {side.get('tensorflow', '?')}" for side in self.versions]
        verdict = f"all {len(self.differences)} tensors agree"
        if departure is not None:
            verdict = f"the first to depart is {departure}"
        return "\n".join([*lines, f"{' against '.join(stacks)}: {verdict}."])

    def _row(self, name: str) -> tuple[str, str, str, str]:
        gap = self.differences[name]
        tolerance = self.tolerances[name]
        return name, f"{gap:.1e}", f"{tolerance:.0e}", "DEPARTS" if gap > tolerance else ""


def largest_difference(a: np.ndarray | None, b: np.ndarray | None) -> float:
    """The largest absolute difference. It is infinite for None, unlike shapes or NaN."""
    if a is None or b is None or a.shape != b.shape:
        return math.inf
    with np.errstate(invalid="ignore"):
        gaps = np.where(a == b, 0, np.abs(a.astype(float) - b))
    return math.inf if np.isnan(gaps).any() else float(gaps.max(initial=0))
