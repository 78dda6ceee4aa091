"""Plain text and JSON for a terminal or a pipe."""

from __future__ import annotations

import ctypes
import math
import os
import re
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, TextIO

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_WIDEST_CELL = 100


def write(text: str, stream: TextIO) -> None:
    """Users' text may hold escape sequences, and the stream may lack Unicode or be a closed pipe."""
    harmless = _CONTROLS.sub(lambda found: repr(found[0])[1:-1], text)
    encoding = stream.encoding or "utf-8"
    try:
        print(harmless.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())  # or Python would complain as it exits
        if not isinstance(error, BrokenPipeError):
            raise


def is_watched() -> bool:
    """Whether a progress bar would reach a person, and not a log."""
    return sys.stderr.isatty()


def flush_c_streams() -> None:
    with suppress(OSError, TypeError):  # Windows has no such handle
        ctypes.CDLL(None).fflush(None)


def columns(rows: Iterable[Sequence[object]]) -> str:
    """Rows as aligned columns. Only the last may be of any length."""
    cells = [[*(_cell(value)[:_WIDEST_CELL] for value in row[:-1]), _cell(row[-1])] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def jsonable(value: Any) -> Any:
    """Tables become lists of rows. JSON has no infinity or NaN, so those become text."""
    if hasattr(value, "to_dicts"):
        value = value.to_dicts()
    if isinstance(value, dict):
        return {key: jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [jsonable(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return value if value is None or isinstance(value, str | int | float) else str(value)


def _cell(value: object) -> str:
    return "" if value is None else f"{value:,}" if type(value) is int else str(value).replace("\n", "\\n")
