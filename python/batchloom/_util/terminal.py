"""Text for people: tables, and a line that shows progress."""

import sys
import time
from collections.abc import Iterable, Sequence

_REDRAW_SECONDS = 0.1
_BAR_WIDTH = 30
_NAMES_SHOWN = 12


def format_table(rows: Sequence[Sequence[str]]) -> str:
    """Aligned columns: the first to the left, the others to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])] for row in rows)
    return "\n".join("  ".join(cells).rstrip() for cells in lines)


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(items: Iterable[object], *, quoted: bool = True) -> str:
    """The first few items, for a message that stays short whatever a file holds."""
    every = list(items)
    more = f" and {len(every) - _NAMES_SHOWN:,} more" if len(every) > _NAMES_SHOWN else ""
    shown = (f"{each!r:.60}" if quoted else f"{each!s:.200}" for each in every[:_NAMES_SHOWN])
    return ", ".join(shown) + more


def format_bytes(count: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if count < 1000:
            return f"{count:.{unit != 'bytes':d}f} {unit}"
        count /= 1000
    return f"{count:,.1f} TB"


def format_bar(share: float) -> str:
    return f"[{'#' * int(share * _BAR_WIDTH):{_BAR_WIDTH}}] {int(share * 100):3}%"


class StatusLine:
    """One line on standard error that is redrawn in place. Silent unless that is a terminal."""

    def __init__(self, delay: float = 0.0) -> None:
        self.visible = sys.stderr is not None and sys.stderr.isatty()
        self._next_draw = time.monotonic() + delay
        self._width = 0

    def __enter__(self) -> "StatusLine":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._width:
            print(f"\r{'':{self._width}}\r", end="", file=sys.stderr, flush=True)

    def show(self, text: str) -> None:
        if self.visible and time.monotonic() >= self._next_draw:
            print(f"\r{text:{self._width}}", end="", file=sys.stderr, flush=True)
            self._width = max(self._width, len(text))
            self._next_draw = time.monotonic() + _REDRAW_SECONDS
