"""Progress bars, on standard error."""

from __future__ import annotations

import sys

from tqdm import tqdm


def progress_bar(
    total: int | None, unit: str = "step", *, done: int = 0, show: bool | None = None
) -> tqdm:
    """Return a bar. By default it shows in a terminal or a notebook, but not in a pipe or a log.

    If it is shown there all the same, it is redrawn only twice a minute.
    """
    watched = (sys.stderr is not None and sys.stderr.isatty()) or "ipykernel" in sys.modules
    return tqdm(
        total=total,
        initial=done,
        unit=unit,
        unit_scale=total is None or total >= 10_000,
        disable=not (watched if show is None else show),
        mininterval=0.1 if watched else 30,
        smoothing=0.05,
    )
