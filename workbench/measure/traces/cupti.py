"""Kernel activity records from CUPTI."""

from __future__ import annotations

import functools
import operator
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import polars as pl

from workbench.core import devices
from workbench.core.cuda.cxx_names import demangled
from workbench.core.errors import WorkbenchError
from workbench.core.frameworks import loaded_frameworks
from workbench.execution.injection import build
from workbench.formats.traces import tables
from workbench.formats.traces.names import without_folders
from workbench.measure.traces import cupti_library
from workbench.measure.traces.cupti_library import Cupti, CuptiError, KernelRecord

FIRST_BUFFER_BYTES = 1 << 14
LARGEST_BUFFER_BYTES = 1 << 22

_COLUMNS = ("name", *tables.GRID, *tables.BLOCK, "device", "stream", "start_ns", "end_ns")
_values_of = operator.attrgetter(*_COLUMNS)
_SCHEMA = {column: tables.LAUNCHES[column] for column in _COLUMNS}
_one_recording = threading.Lock()  # CUPTI has one set of buffer callbacks for the whole process


class Recorder:
    """Collects the kernels of every thread and stream of this process. Get one from `recording`."""

    def __init__(self, cupti: Cupti) -> None:
        self._cupti = cupti
        self._rows: list[tuple[Any, ...]] = []
        self._buffer_bytes = FIRST_BUFFER_BYTES
        self._began: tuple[int, int] | None = None

    def take(self) -> tuple[pl.DataFrame, int]:
        """Wait for the GPU. Return the launches since the last call, timed from the first, and the records lost."""
        devices.wait_for_every_gpu()
        self._cupti.flush()
        dropped = self._cupti.dropped()
        rows, self._rows, self._buffer_bytes = self._rows, [], FIRST_BUFFER_BYTES
        records = pl.DataFrame(rows, schema=_SCHEMA, orient="row")
        timed = records.filter(pl.col("end_ns") > 0)  # CUPTI writes zeros where it could not take the times
        ticks = pl.col("start_ns", "end_ns") - pl.col("start_ns").min()
        launches = timed.sort("start_ns", maintain_order=True).with_columns((ticks * self._tick()).round())
        return launches, dropped + records.height - timed.height

    def _tick(self) -> float:
        """CUPTI's unit of time in nanoseconds. Once torch.profiler has run, it counts the CPU's cycles instead."""
        if abs(self._cupti.timestamp() - time.time_ns()) < 1e9:
            return 1.0
        self._began = self._began or self._read_clocks()
        now = self._read_clocks()
        return (now[0] - self._began[0]) / max(now[1] - self._began[1], 1)

    def _read_clocks(self) -> tuple[int, int]:
        """Our clock and CUPTI's at one moment: the closest of several readings, as a thread switch may split one."""
        readings = [(time.perf_counter_ns(), self._cupti.timestamp(), time.perf_counter_ns()) for _ in range(5)]
        return min(readings, key=lambda reading: reading[2] - reading[0])[:2]

    def next_buffer_bytes(self) -> int:
        """A launch waits while its buffer is made, so buffers start small and grow only in a long run."""
        size = self._buffer_bytes
        self._buffer_bytes = min(size + size // 4, LARGEST_BUFFER_BYTES)
        return size

    def keep(self, kernels: Iterator[KernelRecord]) -> None:
        for kernel in kernels:
            try:
                name, *numbers = _values_of(kernel)
                self._rows.append((_readable(name), *numbers))
            except Exception:  # CUPTI calls this, so an error would reach no one, and cost the whole buffer
                self._rows.append((None,) * len(_COLUMNS))  # without times, it counts as dropped


@contextmanager
def recording() -> Iterator[Recorder]:
    """Record kernels while the block runs. However it ends, CUPTI records nothing afterwards."""
    cupti = _load()
    _refuse_under_a_profiler()
    if not _one_recording.acquire(blocking=False):
        raise WorkbenchError("Another capture is running, and CUPTI serves one at a time. Wait for its end.")
    with ExitStack() as cleanup:
        cleanup.callback(_one_recording.release)
        recorder = Recorder(cupti)
        try:
            cupti.start(recorder)
        except CuptiError as error:
            raise WorkbenchError(
                f"CUPTI cannot start ({error}). Leave any profiler or debugger that runs this process, and "
                "check that the driver supports this version of CUPTI."
            ) from error
        cleanup.callback(_stop, cupti)
        recorder.take()  # what was launched earlier belongs to no run
        yield recorder


def _stop(cupti: Cupti) -> None:
    """After a kernel fault these calls fail too, and must not hide the error that reports the fault."""
    with suppress(CuptiError):
        cupti.stop()
    with suppress(CuptiError, WorkbenchError):
        devices.wait_for_every_gpu()
        cupti.flush()  # or the next profiler would be handed our buffers


def is_installed() -> bool:
    try:
        build.find_cupti()
    except WorkbenchError:
        return False
    return True


def _load() -> Cupti:
    if devices.driver_version() is None:
        raise WorkbenchError(
            "capture needs a GPU, but this machine has no NVIDIA driver. Capture on a machine with a GPU, "
            "or give a profiler's file to read_trace."
        )
    try:
        return cupti_library.load(build.find_cupti())
    except OSError as error:
        raise WorkbenchError(f"capture needs CUPTI, which cannot be loaded ({error}). Install it anew.") from error


def _refuse_under_a_profiler() -> None:
    for framework in loaded_frameworks():
        if profiler := framework.running_profiler():
            raise WorkbenchError(
                f"{profiler} is running, and CUPTI serves one profiler at a time. Call capture outside it, "
                "or export its trace and give that to read_trace."
            )


@functools.lru_cache(maxsize=1 << 16)
def _readable(name: bytes) -> str:
    return without_folders(demangled(name.decode(errors="replace")))
