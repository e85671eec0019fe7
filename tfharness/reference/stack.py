"""A program's reference stack: its environment, and how to start the program there."""

from __future__ import annotations

import datetime
import re
from typing import Mapping, Sequence

from tfharness.reference import cache
from tfharness.reference.eras import era_of
from tfharness.reference.plan import make_plan
from tfharness.system.output import say
from tfharness.tf1 import launch
from tfharness.tf1.probe import screen
from tfharness.tf1.probe.settings import Settings
from tfharness.tf1.program import Program

#: For each library, how a program asks it for a window.
_WINDOWS = {
    "gym": r"\.render\(|visualize=|Monitor\(",
    "matplotlib": r"(?i:['\"]((gtk|qt|tk|wx)\d?(agg|cairo)|macosx)['\"])",
}


class Stack:
    """Finds or builds the environment for a program, and names the imports that it lacks.

    Args:
        program: the user's program.
        version: that of TensorFlow.
        date: the program's day, if it isn't to come from its history.
        extras: more requirements.

    Raises:
        HarnessError: no such environment can be made.
    """

    def __init__(
        self, program: Program, version: str, date: datetime.date | None, extras: Sequence[str]
    ) -> None:
        self._program = program
        self.plan = make_plan(program, era_of(version), date, extras)
        self.environment = cache.environment_for(self.plan)
        self._warn_if_too_new()
        unknown = self._unknown_imports()
        if unknown:
            say(
                f"warning: Not installed, since an import doesn't say whose package it is: "
                f"{', '.join(unknown)}. Name each package with --with, as in `--with {unknown[0]}`."
            )

    def _warn_if_too_new(self) -> None:
        pattern = r"(?m)^(from|import) rl\.agents|hasattr\(\w+\.output, .__len__"
        texts = (source.text for source in self._program.read()[0])
        if self.plan.era.version.startswith("1.15") and any(re.search(pattern, t) for t in texts):
            say("warning: keras-rl fails on TF 1.15, whose tensors have a len(). Use --tf 1.14.")

    def variables(self, base: Mapping[str, str], settings: Settings) -> dict[str, str]:
        """The variables for the program's process. It gets the probe only if it needs that."""
        variables = self.environment.activate(base)
        if screen.is_missing():
            variables.setdefault("MPLBACKEND", "Agg")  # old ones don't fall back on it
        asked = settings.seed is not None or settings.record or settings.trace
        stand_in = self.plan.stand_in_for_mpi
        if not (asked or stand_in or (screen.is_missing() and self._opens_windows())):
            return variables
        settings = settings._replace(reference=True, stand_in_for_mpi=stand_in)
        return launch.environment_for(variables, settings)

    def _unknown_imports(self) -> list[str]:
        needed = {
            item.module.partition(".")[0] for item in self._program.read()[1] if not item.optional
        }
        provided = {*self.environment.modules, *(["mpi4py"] * self.plan.stand_in_for_mpi)}
        return sorted(needed - provided - {"__main__"})

    def _opens_windows(self) -> bool:
        return any(
            re.search(rf"(?m)^[^#\n]*({pattern})", source.text)
            for library, pattern in _WINDOWS.items()
            if library in self.environment.modules
            for source in self._program.read()[0]
        )
