"""Inside a script, makes the atomics of its CuPy and Triton kernels exact, and logs those kernels."""

from __future__ import annotations

import atexit
import os
from pathlib import Path

from workbench.execution.injection.agent import PREFIX, Agent
from workbench.ops.switch.context import KernelSwitch


def logged_switch() -> KernelSwitch:
    """Its entries are those that the injected library writes for a binary's kernels."""
    switch, agent = KernelSwitch(), Agent(Path(os.environ[f"{PREFIX}FOLDER"]))

    @atexit.register
    def log() -> None:
        for kernel in switch.rerouted:
            agent.log("exact", kernel=kernel)
        for sentence in switch.refusals:
            agent.log("inexact", sentence=sentence)

    return switch
