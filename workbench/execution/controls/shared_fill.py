"""Fills the GPU's shared memory, in which a kernel otherwise finds what the one before it left."""

from __future__ import annotations

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

from workbench.core.cuda import nvrtc
from workbench.core.cuda.graph_capture import is_capturing
from workbench.core.devices import wait_for_gpu
from workbench.execution.controls.control import AtStart, InProcess, Launch, Run
from workbench.execution.controls.patterns import ZERO, Pattern

_THREADS = 1024


@dataclass(frozen=True)
class SharedFill(InProcess[Any], AtStart[Any]):
    """It acts before each line of a function, and before each launch of a program."""

    pattern: Pattern = ZERO

    def at_start(self, launch: Launch, report: Any) -> None:
        launch.tell_the_agent("SHARED_FILL", self.pattern.word & 0xFFFF_FFFF)

    def apply(self, run: Run, report: Any) -> None:
        cuda, fill = sys.modules["cupy"].cuda, nvrtc.kernel("injection/chunks.cu", "fill_shared")
        size = cuda.Device().attributes["MaxSharedMemoryPerBlockOptin"]
        blocks = 2 * nvrtc.resident_blocks(fill, _THREADS, size)
        arguments = np.uint32(self.pattern.word & 0xFFFF_FFFF), np.int32(size // 4)

        def step() -> None:
            if not is_capturing():
                wait_for_gpu()
                fill((blocks,), (_THREADS,), arguments, size)
                wait_for_gpu()

        run.line_hooks.append(step)
