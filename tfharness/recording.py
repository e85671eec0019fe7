"""Named tensors from one TensorFlow, to compare with those from another."""

from __future__ import annotations

import dataclasses
import math
from typing import TYPE_CHECKING, Any, Mapping

import numpy as np

from tfharness import checkpoint
from tfharness.errors import CheckpointError, ConfigError, check_number
from tfharness.system import nest
from tfharness.system.files import PathLike
from tfharness.system.tables import format_table
from tfharness.system.versions import installed_versions

if TYPE_CHECKING:
    from tfharness.graph.scope import GraphScope

FORWARD_TOLERANCE, UPDATE_TOLERANCE = 1e-5, 1e-4


class Recording:
    """Tensors in the order in which they were added, each with the difference it may show."""

    def __init__(self) -> None:
        self.versions = installed_versions()
        self.tensors: dict[str, np.ndarray] = {}
        self.tolerances: dict[str, float] = {}

    def add(self, name: str, values: Any, tolerance: float = FORWARD_TOLERANCE) -> None:
        """An array, or a dict of them, which are then named `name.key`."""
        for key, value in nest.named_leaves(values, name):
            array = np.array(value)
            if key in self.tensors or array.dtype.kind not in "biuf":
                raise ConfigError(f"{key!r} is recorded already, or isn't an array of numbers.")
            self.tensors[key], self.tolerances[key] = (
                array,
                float(check_number("tolerance", tolerance, 0)),
            )

    def run(
        self,
        scope: GraphScope,
        fetches: Mapping[str, Any],
        feed: Any = (),
        tolerance: float = FORWARD_TOLERANCE,
    ) -> None:
        """Run a dict of your scope's tensors, and add each under its key."""
        values = scope.run(list(fetches.values()), feed)
        self.add("", dict(zip(fetches, values)), tolerance)

    def save(self, path: PathLike) -> None:
        checkpoint.write(path, {"recording": vars(self)})

    @classmethod
    def load(cls, path: PathLike) -> Recording:
        content, recording = checkpoint.read(path), cls()
        if "recording" not in content:
            raise CheckpointError(f"{path} isn't a recording. Make one with `tfharness record`.")
        with checkpoint.parsing(path):
            saved = content["recording"]
            recording.versions = dict(saved["versions"])
            for name, tensor in saved["tensors"].items():
                recording.add(name, tensor, saved["tolerances"][name])
        return recording

    def compare(self, other: Recording, tolerance: float | None = None) -> Comparison:
        """A tensor that one side lacks, or has in another shape, differs infinitely."""
        if tolerance is not None:
            check_number("tolerance", tolerance, 0)
        names = list({**self.tensors, **other.tensors})
        own = {n: min(side.tolerances.get(n, math.inf) for side in (self, other)) for n in names}
        return Comparison(
            {
                name: _largest_difference(self.tensors.get(name), other.tensors.get(name))
                for name in names
            },
            own if tolerance is None else dict.fromkeys(names, tolerance),
            (self.versions, other.versions),
        )


@dataclasses.dataclass(frozen=True)
class Comparison:
    differences: dict[str, float]  # the largest absolute one, for each tensor
    tolerances: dict[str, float]
    versions: tuple[dict[str, str], dict[str, str]]

    @property
    def first_departure(self) -> str | None:
        return next(
            (name for name, gap in self.differences.items() if gap > self.tolerances[name]), None
        )

    @property
    def ok(self) -> bool:
        return self.first_departure is None

    def to_dict(self) -> dict[str, Any]:
        return {"ok": self.ok, "first_departure": self.first_departure, **vars(self)}

    def __str__(self) -> str:
        rows = [
            (
                name,
                f"{gap:.1e}",
                f"{self.tolerances[name]:.0e}",
                "DEPARTS" * (gap > self.tolerances[name]),
            )
            for name, gap in self.differences.items()
        ]
        stacks = " against ".join(
            f"TensorFlow {side.get('tensorflow', '?')}" for side in self.versions
        )
        verdict = (
            f"all {len(rows)} tensors agree"
            if self.ok
            else f"the first to depart is {self.first_departure}"
        )
        return (
            f"{format_table(('tensor', 'difference', 'tolerance', ''), rows)}\n{stacks}: {verdict}."
        )


def _largest_difference(a: np.ndarray | None, b: np.ndarray | None) -> float:
    if a is None or b is None or a.shape != b.shape:
        return math.inf
    with np.errstate(invalid="ignore"):
        gaps = np.where(a == b, 0, np.abs(a.astype(float) - b))
    return math.inf if np.isnan(gaps).any() else float(gaps.max(initial=0))
