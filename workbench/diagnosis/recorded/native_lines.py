"""Finds the source line of a call in a binary, from its debug information."""

from __future__ import annotations

import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from workbench.execution.controls.listing_order import Line

_LINE = re.compile(r"^(?!/usr/|.*/include/c\+\+/)([^?\n].*):([1-9]\d*)", re.MULTILINE)


def source_line(binary: Path, offsets: Sequence[int]) -> Line | None:
    """Give the innermost line outside the system's headers. None without `-g` or addr2line."""
    if shutil.which("addr2line") is None:
        return None
    words = ["addr2line", "--inlines", "--exe", str(binary), *map(hex, offsets)]
    found = _LINE.search(subprocess.run(words, capture_output=True, text=True, errors="replace", check=False).stdout)
    return (found[1], int(found[2])) if found else None
