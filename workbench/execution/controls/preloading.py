"""Has a program start with one of the libraries in kernels/host."""

from __future__ import annotations

from workbench.core.errors import WorkbenchError
from workbench.execution.controls.control import Launch
from workbench.execution.injection.build import build_for_the_host
from workbench.execution.targets.target import CannotRun


def preload(launch: Launch, source: str, title: str) -> None:
    try:
        library = build_for_the_host(source, title)
    except WorkbenchError as error:
        raise CannotRun(str(error)) from error
    earlier = launch.variables.get("LD_PRELOAD") or launch.given.get("LD_PRELOAD", "")
    launch.variables["LD_PRELOAD"] = f"{earlier} {library}".strip()
