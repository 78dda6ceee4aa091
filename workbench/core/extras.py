"""Tells the user how to install an extra."""

from __future__ import annotations

from workbench.core.bundled import bundled

OLDEST_CUDA, NEWEST_CUDA = 12, 13


def how_to_install(extra: str) -> str:
    """The package is on no index, so its name would fetch nothing, or a stranger's."""
    is_editable = (bundled("kernels").parent / "pyproject.toml").exists()  # and should stay so
    return f"pip install {'-e ' if is_editable else ''}'.[{extra}]' in your clone of the workbench"


def for_the_driver(stem: str, driver: tuple[int, int] | None) -> str:
    """Such as "audit13": the extra whose packages fit a driver of this CUDA version."""
    return f"{stem}{NEWEST_CUDA if driver is None else max(min(driver[0], NEWEST_CUDA), OLDEST_CUDA)}"
