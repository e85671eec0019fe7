"""Progress bars, on standard error."""

from __future__ import annotations

import sys

from tqdm import tqdm


def progress_bar(
    total: int | None, unit: str = "step", *, done: int = 0, show: bool | None = None
) -> tqdm:
    """Return a bar. By default it shows in a terminal or a notebook, but not in a pipe or a log."""
    if show is None:
        show = sys.stderr.isatty() or "ipykernel" in sys.modules
    scaled = total is None or total >= 10_000
    return tqdm(
        total=total, initial=done, unit=unit, unit_scale=scaled, disable=not show, smoothing=0.05
    )
