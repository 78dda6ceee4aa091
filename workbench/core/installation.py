"""Where the shipped kernels, recordings and notebooks are, and how to install an extra."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

OLDEST_CUDA, NEWEST_CUDA = 12, 13
_PACKAGE = Path(__file__).resolve().parent.parent


def bundled(folder: Literal["kernels", "data", "notebooks"]) -> Path:
    """A wheel holds these folders inside the package; a checkout holds them beside it."""
    inside = _PACKAGE / folder
    return inside if inside.is_dir() else _PACKAGE.parent / folder


def how_to_install(extra: str) -> str:
    """The package is on no index, so its name would fetch nothing, or a stranger's."""
    is_editable = (bundled("kernels").parent / "pyproject.toml").exists()  # and should stay so
    return f"pip install {'-e ' if is_editable else ''}'.[{extra}]' in your clone of the workbench"


def for_the_driver(stem: str, driver: tuple[int, int] | None) -> str:
    """Such as "audit13": the extra whose packages fit a driver of this CUDA version."""
    return f"{stem}{NEWEST_CUDA if driver is None else max(min(driver[0], NEWEST_CUDA), OLDEST_CUDA)}"
