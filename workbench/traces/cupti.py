"""Kernel activity records from CUPTI, through NVIDIA's `cupti-python`."""

from __future__ import annotations

import ctypes
import functools
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import polars as pl

from workbench.core import devices
from workbench.core.cxx_names import demangled
from workbench.core.errors import WorkbenchError
from workbench.frameworks import loaded_frameworks
from workbench.traces import tables
from workbench.traces.names import without_folders

FIRST_BUFFER_BYTES = 1 << 14
LARGEST_BUFFER_BYTES = 1 << 22

_FLUSH_FORCED = 1
_FIELDS = {
    "name": "name",
    **{axis: axis for axis in (*tables.GRID, *tables.BLOCK)},
    "device": "device_id",
    "stream": "stream_id",
    "start_ns": "start",
    "end_ns": "end",
}
_SCHEMA = {column: tables.LAUNCHES[column] for column in _FIELDS}
_one_recording = threading.Lock()  # CUPTI has one set of buffer callbacks for the whole process


class Recorder:
    """Collects the kernels of every thread and stream of this process. Get one from `recording`."""

    def __init__(self, cupti: Any) -> None:
        self._cupti = cupti
        self._rows: list[tuple[Any, ...]] = []
        self._buffer_bytes = FIRST_BUFFER_BYTES
        self._began: tuple[int, int] | None = None

    def take(self) -> tuple[pl.DataFrame, int]:
        """Wait for the GPU. Return the launches since the last call, timed from the first, and the records lost."""
        _wait_for_every_gpu()
        self._cupti.activity_flush_all(_FLUSH_FORCED)
        dropped = ctypes.c_size_t()
        self._cupti.activity_get_num_dropped_records(0, 0, ctypes.addressof(dropped))
        rows, self._rows, self._buffer_bytes = self._rows, [], FIRST_BUFFER_BYTES
        records = pl.DataFrame(rows, schema=_SCHEMA, orient="row")
        timed = records.filter(pl.col("end_ns") > 0)  # CUPTI writes zeros where it could not take the times
        ticks = pl.col("start_ns", "end_ns") - pl.col("start_ns").min()
        launches = timed.sort("start_ns", maintain_order=True).with_columns((ticks * self._tick()).round())
        return launches, dropped.value + records.height - timed.height

    def _tick(self) -> float:
        """CUPTI's unit of time in nanoseconds. Once torch.profiler has run, it counts the CPU's cycles instead."""
        if abs(self._cupti.get_timestamp() - time.time_ns()) < 1e9:
            return 1.0
        self._began = self._began or self._read_clocks()
        now = self._read_clocks()
        return (now[0] - self._began[0]) / max(now[1] - self._began[1], 1)

    def _read_clocks(self) -> tuple[int, int]:
        """Our clock and CUPTI's at one moment: the closest of several readings, as a thread switch may split one."""
        readings = [(time.perf_counter_ns(), self._cupti.get_timestamp(), time.perf_counter_ns()) for _ in range(5)]
        return min(readings, key=lambda reading: reading[2] - reading[0])[:2]

    def give_buffer(self) -> tuple[int, int]:
        """A launch waits while its buffer is made, so buffers start small and grow only in a long run."""
        size = self._buffer_bytes
        self._buffer_bytes = min(size + size // 4, LARGEST_BUFFER_BYTES)
        return size, 0  # no limit on the number of records

    def keep(self, activities: list[Any]) -> None:
        for activity in activities:
            if activity.kind == self._cupti.ActivityKind.CONCURRENT_KERNEL:
                try:
                    name, *numbers = (getattr(activity, field) for field in _FIELDS.values())
                    self._rows.append((_readable(name), *numbers))
                except Exception:  # CUPTI calls this, so an error would reach no one, and cost the whole buffer
                    self._rows.append((None,) * len(_FIELDS))  # without times, it counts as dropped


@contextmanager
def recording() -> Iterator[Recorder]:
    """Record kernels while the block runs. However it ends, CUPTI records nothing afterwards."""
    cupti = _import_cupti()
    _refuse_under_a_profiler()
    if not _one_recording.acquire(blocking=False):
        raise WorkbenchError("Another capture is running, and CUPTI serves one at a time. Wait for its end.")
    with ExitStack() as cleanup:
        cleanup.callback(_one_recording.release)
        recorder, kernels = Recorder(cupti), cupti.ActivityKind.CONCURRENT_KERNEL
        try:
            cupti.activity_register_callbacks(recorder.give_buffer, recorder.keep)
            cupti.activity_enable(kernels)
        except (cupti.cuptiError, RuntimeError) as error:
            raise WorkbenchError(
                f"CUPTI cannot start ({error}). Leave any profiler or debugger that runs this process, and "
                "check that cupti-python and nvidia-cuda-cupti have the same version, which the driver supports."
            ) from error
        cleanup.callback(_stop, cupti, kernels)
        recorder.take()  # what was launched earlier belongs to no run
        yield recorder


def _stop(cupti: Any, kind: Any) -> None:
    """After a kernel fault these calls fail too, and must not hide the error that reports the fault."""
    with suppress(cupti.cuptiError):
        cupti.activity_disable(kind)
    with suppress(cupti.cuptiError, WorkbenchError):
        _wait_for_every_gpu()
        cupti.activity_flush_all(_FLUSH_FORCED)  # or the next profiler would be handed our buffers


def _import_cupti() -> Any:
    version = devices.driver_version()
    if version is None:
        raise WorkbenchError(
            "capture needs a GPU, but this machine has no NVIDIA driver. Capture on a machine with a GPU "
            "(it also needs cupti-python), or give a profiler's file to read_trace."
        )
    try:
        from cupti import cupti
    except ImportError as error:
        raise WorkbenchError(
            "capture needs NVIDIA's cupti-python, which is missing or broken. "
            f"Install it with: pip install 'determinism-workbench[cupti{version[0]}]'"
        ) from error
    return cupti


def _refuse_under_a_profiler() -> None:
    for framework in loaded_frameworks():
        if profiler := framework.running_profiler():
            raise WorkbenchError(
                f"{profiler} is running, and CUPTI serves one profiler at a time. Call capture outside it, "
                "or export its trace and give that to read_trace."
            )


def _wait_for_every_gpu() -> None:
    """The function may have used other GPUs, or only other threads, so this thread's context is not enough."""
    from cuda.bindings import driver

    devices.wait_for_gpu()
    for device in range(driver.cuDeviceGetCount()[1] or 0):
        if driver.cuDevicePrimaryCtxGetState(device)[2]:
            with _primary_context(device):
                devices.wait_for_gpu()


@contextmanager
def _primary_context(device: int) -> Iterator[None]:
    from cuda.bindings import driver

    driver.cuCtxPushCurrent(driver.cuDevicePrimaryCtxRetain(device)[1])
    try:
        yield
    finally:
        driver.cuCtxPopCurrent()
        driver.cuDevicePrimaryCtxRelease(device)


@functools.lru_cache(maxsize=1 << 16)
def _readable(name: str) -> str:
    return without_folders(demangled(name))
