"""`--verbose`: the package's log on stderr, after the versions that a bug report needs."""

from __future__ import annotations

import logging
import platform
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import metadata

from workbench.core.version import VERSION

_PACKAGES = ("numpy", "polars", "cupy-cuda12x", "cupy-cuda13x", "torch", "jax")


@contextmanager
def logging_to_stderr() -> Iterator[None]:
    logger, handler = logging.getLogger("workbench"), logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(relativeCreated)6d ms %(name)s: %(message)s"))
    level, propagates = logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)
    logger.propagate = False  # the user's code may give the root logger a handler
    try:
        logger.debug("%s on %s", ", ".join(_versions()), platform.platform())
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagates


def _versions() -> Iterator[str]:
    yield f"workbench {VERSION}, Python {platform.python_version()}"
    for name in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            yield f"{name} {metadata.version(name)}"
