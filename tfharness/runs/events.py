"""Scalars for TensorBoard, which needn't be installed."""

from __future__ import annotations

from pathlib import Path
from typing import Mapping

from tfharness.graph.compat import tf, v1


class EventWriter:
    """Writes a new event file in `folder`, for the steps from `first_step` on."""

    def __init__(self, folder: Path, first_step: int) -> None:
        with tf.Graph().as_default():  # the writer refuses to be made in eager mode
            self._writer = v1.summary.FileWriter(str(folder))
        # This tells TensorBoard to drop what an interrupted run logged after its checkpoint.
        self._writer.add_session_log(v1.SessionLog(status=v1.SessionLog.START), first_step)

    def write(self, step: int, scalars: Mapping[str, float]) -> None:
        """Log the metrics of one iteration."""
        values = [v1.Summary.Value(tag=name, simple_value=value) for name, value in scalars.items()]
        self._writer.add_summary(v1.Summary(value=values), step)

    def close(self) -> None:
        """Flush and close the file."""
        self._writer.close()
