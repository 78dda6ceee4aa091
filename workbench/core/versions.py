"""The releases of CuPy and PyTorch against whose source our uses of their private names were checked."""

from __future__ import annotations

import re

OLDEST_CUPY, NEWEST_CUPY = (14, 0), (14, 2)
OLDEST_TORCH = (2, 10)


def release(version: str) -> tuple[int, ...]:
    """The major and the minor number."""
    return tuple(map(int, re.findall(r"\d+", version)[:2]))


def why_unknown_cupy(version: str) -> str | None:
    if OLDEST_CUPY <= release(version) <= NEWEST_CUPY:
        return None
    return "The workbench knows CuPy {}.{} to {}.{}, and this is {}.".format(*OLDEST_CUPY, *NEWEST_CUPY, version)
