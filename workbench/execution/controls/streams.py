"""Serialises a call's GPU work, or delays one of its streams.

Launches cannot be intercepted, since they are made in compiled code. The control therefore acts between the
user's lines, and wherever the current stream is switched.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from workbench.core.cuda import nvrtc
from workbench.core.devices import wait_for_gpu
from workbench.core.frameworks import loaded_frameworks
from workbench.execution.controls.control import AtStart, InProcess, Launch, Run

_MOST_DELAYS = 8
_LONGEST_DELAY_SECONDS = 0.1


@dataclass(frozen=True)
class StreamOrder(InProcess[list[int]], AtStart[list[int]]):
    """Reports the pointers of the streams that the call used, in the order of first use."""

    delayed: int | None = None
    """The place in that order of the stream to delay. None waits for the GPU after every line."""

    def at_start(self, launch: Launch, report: list[int]) -> None:
        """A program's streams are not seen, so none can be delayed."""
        launch.variables["CUDA_LAUNCH_BLOCKING"] = "1"

    def apply(self, run: Run, report: list[int]) -> None:
        if not run.gpu:
            return
        cuda, loaded, delay = sys.modules["cupy"].cuda, loaded_frameworks(), nvrtc.kernel("diagnosis/delay.cu", "delay")
        nanoseconds = np.uint64(1e9 * min(2 * run.call_seconds + 0.005, _LONGEST_DELAY_SECONDS))
        streams: dict[int, Any] = {}  # kept, so that none is destroyed while we may still delay it
        delays = 0

        def step() -> None:
            nonlocal delays
            pointers = (framework.stream_pointer(cuda.runtime.getDevice()) for framework in loaded)
            current = [cuda.get_current_stream(), *(streams.get(p) or _wrapped(p) for p in pointers if p is not None)]
            if any(stream.ptr and stream.is_capturing() for stream in current):
                return
            for stream in current:
                streams.setdefault(stream.ptr, stream)
            report[:] = streams
            if self.delayed is None:
                wait_for_gpu()
            elif self.delayed < len(report) and delays < _MOST_DELAYS and (late := streams[report[self.delayed]]).done:
                delays += 1
                delay((1,), (1,), (nanoseconds,), stream=late)

        def switch(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            result = original(*args, **kwargs)
            step()
            return result

        for framework in loaded:
            for owner, name in framework.stream_switches:
                run.during_call.replace(owner, name, switch)
        run.line_hooks.append(step)
        step()


def _wrapped(pointer: int) -> Any:
    return sys.modules["cupy"].cuda.Stream.from_external(SimpleNamespace(__cuda_stream__=lambda: (0, pointer)))
