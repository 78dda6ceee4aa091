"""Logs a recorded script's non-blocking copies and side streams. An experiment has it delay them, or wait for them."""

from __future__ import annotations

import functools
import os
import time
from pathlib import Path
from typing import Any

import torch

from workbench.execution.injection.agent import PREFIX, Agent
from workbench.execution.injection.hazards import Hazard, Late
from workbench.execution.tracers.place import Place
from workbench.execution.tracers.torch_mode import Observer, Operation

_COPIES = ("aten.copy_", "aten._to_copy")
_CYCLES_PER_SECOND = 1.8e9
_LEAST_DELAY, _LONGEST_DELAY, _ALL_DELAYS = 0.1, 2.0, 4.0
_LEAST_DELAYS_OF_A_LINE, _MOST_DELAYS_OF_A_LINE = 3, 6
"""The least are made even once other lines have used up the time. The third is the first of a step's length."""


def with_streams_watched(observer: Observer) -> Observer:
    """Only if an investigation has asked for that."""
    return StreamWatcher(observer) if os.environ.get(f"{PREFIX}GPU_WORK") else observer


class StreamWatcher(Observer):
    def __init__(self, inner: Observer) -> None:
        self._inner, self._late = inner, os.environ.get(f"{PREFIX}LATE")
        self._awaited = {each for each in Hazard if os.environ.get(f"{PREFIX}AWAIT_{each}")}
        self._log_once = functools.cache(functools.partial(_log, Agent(Path(os.environ[f"{PREFIX}FOLDER"]))))
        self._was_on_the_side = self._has_side_streams = False
        self._seconds_of_delay = 0.0
        self._delayed: dict[tuple[Any, ...], list[float]] = {}
        """For each line, the times at which it was delayed."""

    def is_watching(self) -> bool:
        return self._inner.is_watching()

    def wants(self, operation: Any, tensors: list[Any]) -> bool:
        return self._inner.wants(operation, tensors)

    def observe(self, operation: Operation) -> Any:
        if not (torch.cuda.is_initialized() and _is_on_gpu(operation)):
            return self._inner.observe(operation)
        place, copy = operation.place, _kind_of_copy(operation)
        is_on_the_side = torch._C._cuda_getCurrentRawStream(torch._C._cuda_getDevice()) != 0
        has_switched, self._was_on_the_side = is_on_the_side != self._was_on_the_side, is_on_the_side
        self._has_side_streams |= is_on_the_side
        if copy is not None:
            self._log_once(copy, place.file, place.line, place.operation)
        if is_on_the_side and has_switched:
            self._log_once(Hazard.SIDE_STREAM, place.file, place.line, place.operation)
        if Hazard.SIDE_STREAM in self._awaited and (is_on_the_side or has_switched):
            torch.cuda.synchronize()
        if self._late == Late.SIDE_WORK and (copy is not None or (is_on_the_side and has_switched)):
            self._delay_the_line(place)
        elif self._late == Late.DEFAULT_STREAM and self._has_side_streams and not is_on_the_side:
            self._keep_behind()
        returned = self._inner.observe(operation)
        if copy in self._awaited or (is_on_the_side and Hazard.SIDE_STREAM in self._awaited):
            torch.cuda.current_stream().synchronize()
        return returned

    def _delay_the_line(self, place: Place) -> None:
        """Long enough for the host to come round to this line again, which is when it reuses a buffer."""
        times, now = self._delayed.setdefault((place.file, place.line, place.library_line), []), time.monotonic()
        if len(times) < (_MOST_DELAYS_OF_A_LINE if self._seconds_of_delay < _ALL_DELAYS else _LEAST_DELAYS_OF_A_LINE):
            interval = now - times[-1] if len(times) > 1 else 0.0  # the first includes the warm-up
            self._delay(min(max(1.5 * interval, _LEAST_DELAY), _LONGEST_DELAY))
            times.append(now)

    def _keep_behind(self) -> None:
        if self._seconds_of_delay < _ALL_DELAYS and torch.cuda.current_stream().query():
            self._delay(_LEAST_DELAY)

    def _delay(self, seconds: float) -> None:
        self._seconds_of_delay += seconds
        torch.cuda._sleep(int(seconds * _CYCLES_PER_SECOND))


def _log(agent: Agent, hazard: Hazard, file: str | None, line: int | None, operation: str | None) -> None:
    agent.log("hazard", hazard=hazard, file=file, line=line, operation=operation)


def _is_on_gpu(operation: Operation) -> bool:
    device = operation.kwargs.get("device")
    return any(each.is_cuda for each in operation.tensors) or getattr(device, "type", None) == "cuda"


def _kind_of_copy(operation: Operation) -> Hazard | None:
    """A copy from pageable memory has read its source when it returns."""
    if operation.place.operation not in _COPIES:
        return None
    if not (operation.kwargs.get("non_blocking") or any(each is True for each in operation.args[2:])):
        return None
    source = operation.tensors[-1]
    if source.is_cpu:
        return Hazard.UPLOAD if source.is_pinned() else None
    target = operation.kwargs.get("device") or operation.tensors[0].device
    return Hazard.DOWNLOAD if target.type == "cpu" else None
