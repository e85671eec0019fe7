"""Plain text tables."""

from __future__ import annotations

from typing import Sequence

from tabulate import tabulate


def format_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Lay out rows under a header. Cells appear as `str` gives them, and a row may be short."""
    cells = [[str(cell) for cell in row] for row in (header, *rows)]
    return tabulate(cells, tablefmt="plain", disable_numparse=True)
