"""Progress bars, on standard error."""

from __future__ import annotations

import sys
from typing import Any

from tqdm import tqdm


def progress_bar(
    total: int | None, unit: str = "step", *, done: int = 0, show: bool | None = None
) -> Any:
    """By default it shows in a terminal or a notebook, and stays out of pipes and log files."""
    if show is None:
        show = sys.stderr.isatty() or "ipykernel" in sys.modules
    scaled = total is None or total >= 10_000
    return tqdm(
        total=total, initial=done, unit=unit, unit_scale=scaled, disable=not show, smoothing=0.05
    )
