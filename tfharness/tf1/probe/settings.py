"""What the command asks of the program's process. It travels in one environment variable."""

from __future__ import annotations

import json
import os
from typing import NamedTuple

VARIABLE = "TFHARNESS_RUN"


class Settings(NamedTuple):
    """The options of one run.

    Attributes:
        seed: seeds whatever the program leaves unseeded.
        record: the recording to write.
        trace: the trace to write, for `compare`. It holds feeds and source lines too.
        runs: ends the program after this many recorded runs.
        day: the program's day, as YYYY-MM-DD.
        keras_2_2: whether it needs a Keras before 2.3, whatever its day.
        reference: whether this is an old environment, where nothing needs putting back.
        stand_in_for_mpi: whether an old environment gets `mpi4py` for one process.
        python: the Python that has tfharness.
    """

    seed: int | None = None
    record: str | None = None
    trace: str | None = None
    runs: int | None = None
    day: str | None = None
    keras_2_2: bool = False
    reference: bool = False
    stand_in_for_mpi: bool = False
    python: str = ""

    def encode(self) -> str:
        """Give the value of the variable."""
        return json.dumps(self._asdict())

    @classmethod
    def current(cls) -> Settings:
        """Read the variable."""
        return cls(**json.loads(os.environ.get(VARIABLE, "{}")))
