"""Finds the source line of a call or of a parallel region in a binary, from its debug information."""

from __future__ import annotations

import re
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from workbench.execution.controls.listing_order import Line

_LINE = re.compile(r"^(?!/usr/|.*/include/c\+\+/)([^?\n].*):([1-9]\d*)", re.MULTILINE)
_REGION = re.compile(r"^ *\d+: ([0-9a-f]+) .* FUNC .*\._omp_fn\.\d+$", re.MULTILINE)
_NEEDED = re.compile(r"\(NEEDED\).*\[(?:lib)?([^.\]]+)")
_WITHOUT_OWN_THREADS = ("c", "m", "mvec", "dl", "rt", "pthread", "gomp", "gcc_s", "stdc++", "gfortran", "quadmath")
_OTHER_THREADS = re.compile(r"pthread_create|thrd_create|_M_start_thread|dlopen|\b(?:system|popen|exec[lv]\w*)\b")


def source_line(binary: Path, offsets: Sequence[int]) -> Line | None:
    """Give the innermost line outside the system's headers. None without `-g` or addr2line."""
    if shutil.which("addr2line") is None:
        return None
    words = ["addr2line", "--inlines", "--exe", str(binary), *map(hex, offsets)]
    found = _LINE.search(subprocess.run(words, capture_output=True, text=True, errors="replace", check=False).stdout)
    return (found[1], int(found[2])) if found else None


def only_parallel_region(binary: Path) -> Line | None:
    """Give the line of GCC's one OpenMP region. None if there are several, or if threads may come from elsewhere."""
    if shutil.which("readelf") is None:
        return None
    words = ["readelf", "--wide", "--dynamic", "--syms", str(binary)]
    tables = subprocess.run(words, capture_output=True, text=True, errors="replace", check=False).stdout
    libraries = [name for name in _NEEDED.findall(tables) if not name.startswith("ld-")]
    if _OTHER_THREADS.search(tables) or any(name not in _WITHOUT_OWN_THREADS for name in libraries):
        return None
    lines = set()
    for address in _REGION.findall(tables):
        lines.add(source_line(binary, [int(address, 16)]))
        if len(lines) > 1:
            return None
    return lines.pop() if lines else None
