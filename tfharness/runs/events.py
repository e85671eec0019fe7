"""A run's metrics as TensorBoard's event files. TensorBoard needn't be installed."""

from __future__ import annotations

import contextlib
import tempfile
import time
from pathlib import Path
from typing import Any, Iterator, Mapping

from tfharness.errors import FileError
from tfharness.graph.compat import tf, v1
from tfharness.runs.metrics import OWN_EVENTS, Row
from tfharness.system.files import PathLike, atomic_path

_FILE_VERSION = "brain.Event:2"


class EventWriter:
    """Goes on with the events in `folder`, after dropping any that lie past `kept_steps`.

    Attributes:
        last_step: The last step that earlier files hold, or 0.
    """

    def __init__(self, folder: Path, kept_steps: int) -> None:
        self._folder = folder
        with self._writing():
            folder.mkdir(exist_ok=True)
            earlier = [_truncate(path, kept_steps) for path in folder.glob(OWN_EVENTS)]
            self.last_step = max(earlier, default=0)
            path = folder / f"events.out.tfevents.{time.time():.6f}"
            self._writer = v1.io.TFRecordWriter(str(path))
        self._add(file_version=_FILE_VERSION)
        # A TensorBoard that is running forgets, on seeing this, what it read from this step on.
        self._add(step=self.last_step + 1, session_log=v1.SessionLog(status=v1.SessionLog.START))

    def write(self, row: Row) -> None:
        """Log the numbers of one iteration."""
        values = [
            v1.Summary.Value(tag=name, simple_value=value)
            for name, value in row.items()
            if isinstance(value, (int, float))
        ]
        self._add(step=int(row["steps"]), summary=v1.Summary(value=values))

    def close(self) -> None:
        """Close the file."""
        with contextlib.suppress(tf.errors.OpError):  # each write was flushed, or has failed
            self._writer.close()

    def _add(self, **fields: object) -> None:
        with self._writing():
            self._writer.write(v1.Event(wall_time=time.time(), **fields).SerializeToString())
            self._writer.flush()

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except (OSError, tf.errors.OpError) as error:
            raise FileError(f"Can't write to {self._folder}: {error}") from None


def write_scalars(folder: PathLike, step: int, scalars: Mapping[str, float]) -> None:
    """Add numbers to a folder's log for TensorBoard, which needn't be installed.

    Args:
        folder: Where the log is. It is made if need be.
        step: Where they go on the curves' axis.
        scalars: The numbers, by name.

    Raises:
        FileError: The log can't be written.
    """
    values = [
        v1.Summary.Value(tag=name, simple_value=float(value)) for name, value in scalars.items()
    ]
    event = v1.Event(wall_time=time.time(), step=step, summary=v1.Summary(value=values))
    with tempfile.TemporaryDirectory() as scratch:  # TensorFlow's writer can't append
        record = Path(scratch, "record")
        with v1.io.TFRecordWriter(str(record)) as writer:
            writer.write(event.SerializeToString())
        try:
            Path(folder).mkdir(parents=True, exist_ok=True)
            with Path(folder, "events.out.tfevents.scalars").open("ab") as log:
                log.write(record.read_bytes())
        except OSError as error:
            raise FileError(f"Can't write to {folder}: {error.strerror}.") from None


def _truncate(path: Path, kept_steps: int) -> int:
    """Cut a file's later steps and any damaged end off, and return the last step that it keeps."""
    events, is_whole = _read(path)
    kept = [event for event in events if event.step <= kept_steps or not event.summary.value]
    if len(kept) < len(events) or not is_whole:
        with atomic_path(path) as temporary, v1.io.TFRecordWriter(str(temporary)) as writer:
            for event in kept:
                writer.write(event.SerializeToString())
    return max((event.step for event in kept if event.summary.value), default=0)


def _read(path: Path) -> tuple[list[Any], bool]:
    """Return a file's events up to any damage, and whether there was none."""
    events = []
    logger = tf.get_logger()
    was_disabled = logger.disabled
    try:
        logger.disabled = True  # it would call the reader deprecated, and its successor needs TF 2
        for event in v1.train.summary_iterator(str(path)):
            events.append(event)
    except tf.errors.DataLossError:
        return events, False
    finally:
        logger.disabled = was_disabled
    return events, True
