"""Where a result came from. It never holds a host name, user name, path or environment variable."""

from __future__ import annotations

import functools
import platform
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from workbench.core import devices
from workbench.core.version import VERSION

Source = Literal["measured", "recorded", "simulated"]

_LIBRARIES = ("numpy", "cupy", "torch", "jax")


@dataclass(frozen=True)
class Provenance:
    source: Source
    device: str
    """A GPU model, or "CPU" and its architecture."""
    date: str = ""
    versions: dict[str, str] = field(default_factory=dict)

    @classmethod
    def here(cls, source: Source = "measured", *, gpu: bool = False, beside_gpu: bool = False) -> Provenance:
        """Describe this process.

        `gpu` says that the work used this thread's GPU; `beside_gpu`, that it may have, though its output
        was on the host.
        """
        versions = {"workbench": VERSION, "python": platform.python_version()}
        for name in _LIBRARIES:
            if version := getattr(sys.modules.get(name), "__version__", None):
                versions[name] = str(version)
        device = f"CPU ({platform.machine()})"
        if gpu or beside_gpu:
            name = devices.current_gpu_name() or "GPU"
            device = name if gpu else f"{device} with {name}"
            versions |= _cuda_versions()
        return cls(source, device, datetime.now(UTC).date().isoformat(), versions)

    def describe(self) -> str:
        """A phrase such as "recorded on NVIDIA H100 80GB HBM3"."""
        if self.source == "simulated":
            return "simulated by a seeded model, not measured"
        return f"{self.source} on {self.device}"


def least_direct(provenances: Iterable[Provenance]) -> Provenance:
    """What is made from several results is no more measured than the least measured of them."""
    return min(provenances, key=lambda each: ("simulated", "recorded", "measured").index(each.source))


def _cuda_versions() -> dict[str, str]:
    versions = {}
    if release := _driver_release():
        versions["driver"] = release
    if cuda := devices.driver_version():
        versions["cuda driver"] = f"{cuda[0]}.{cuda[1]}"
    if (cupy := sys.modules.get("cupy")) is not None:
        runtime = cupy.cuda.runtime.runtimeGetVersion()
        versions["cuda runtime"] = f"{runtime // 1000}.{runtime % 1000 // 10}"
        versions["cupy accelerators"] = _accelerators()
    return versions


@functools.cache
def _driver_release() -> str | None:
    try:
        found = re.search(r"\b\d{3,}\.\d+(\.\d+)?\b", Path("/proc/driver/nvidia/version").read_text())
    except OSError:
        return None
    return found[0] if found else None


def _accelerators() -> str:
    """CUB changes how CuPy sums and scans. CuPy tells only through a private module."""
    try:
        from cupy._core import _accelerator as state

        used = {*state.get_routine_accelerators(), *state.get_reduction_accelerators()}
        names = [name for name in ("CUB", "CUTENSOR") if getattr(state, f"ACCELERATOR_{name}") in used]
    except (ImportError, AttributeError):
        return "unknown"
    return ", ".join(names).lower() or "none"
