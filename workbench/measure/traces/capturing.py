"""`capture`: the kernels that a function or a program really launches."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import polars as pl

from workbench.core.errors import WorkbenchError, require_integer
from workbench.core.frameworks import loaded_frameworks
from workbench.core.phrases import counted
from workbench.core.provenance import Provenance
from workbench.execution.controls.control import Conditions
from workbench.execution.controls.watch import Watcher
from workbench.execution.injection.agent import Mode
from workbench.execution.injection.logs import errors_in, read_logs
from workbench.execution.monitor import Monitor, Progress
from workbench.execution.program_runner import ProgramRunner
from workbench.execution.programs.command import Command
from workbench.execution.targets.function import Function, as_function, as_target
from workbench.formats.traces import limits, tables
from workbench.formats.traces.names import without_folders
from workbench.formats.traces.trace import Trace
from workbench.measure.partial import attach_partial
from workbench.measure.traces import cupti


def capture(
    fn: Callable[..., Any],
    args: Sequence[Any] = (),
    *,
    kwargs: Mapping[str, Any] | None = None,
    runs: int = 20,
    progress: Progress = True,
    stop: threading.Event | None = None,
) -> list[Trace]:
    """Call `fn(*args, **kwargs)` `runs` times, and return a trace of each call for `compare_traces`.

    It records the name, grid, block, stream, start and end of every kernel in the process, whichever
    library or thread launched it. The first call counts like any other. Needs a GPU and CUPTI.
    A `Command` needs no profiler, but what `audit` needs. Setting `stop` ends it after the current run.

    Examples
    --------
    >>> traces = capture(cupy.negative, (cupy.ones(1000),), runs=3)
    >>> traces[0].launches.height, compare_traces(traces).verdict
    (1, 'identical')
    """
    runs = require_integer("runs", runs, 1, limits.MAX_RUNS)
    target, monitor = as_target(fn, args, kwargs), Monitor(progress=progress, stop=stop)
    traces: list[Trace] = []
    recording = _of_program(target) if isinstance(target, Command) else _of_function(as_function(target, "capture"))
    try:
        with recording as record, monitor.counting("capture", runs):
            while len(traces) < runs and not (traces and monitor.is_stopped):
                traces.append(record())
                monitor.advance()
    except BaseException as error:
        if traces:
            attach_partial(error, traces)
        raise
    return traces


@contextmanager
def _of_function(function: Function) -> Iterator[Callable[[], Trace]]:
    def record() -> Trace:
        call = function
        if function.restores_arguments:
            call = function.on_copies()
            recorder.take()  # the copying
        output = call.fn(*call.args, **call.kwargs)
        for framework in loaded_frameworks():
            framework.wait(output)
        return _trace(*recorder.take(), "The function launched no kernel in this process.")

    with cupti.recording() as recorder:
        yield record


@contextmanager
def _of_program(command: Command) -> Iterator[Callable[[], Trace]]:
    def record() -> Trace:
        if (error := runner.run(Conditions().plus(Watcher(injection.folder, Mode.ACTIVITY))).raised) is not None:
            raise error
        logs = [log for log in read_logs(injection.folder) if log.entries["started"]]
        if errors := errors_in(logs):
            raise WorkbenchError(f"The kernels of {command.name} cannot be captured: {errors[0]}.")
        ran: list[Any] = [
            entry | {"process": number} for number, log in enumerate(logs) for entry in log.entries["ran"]
        ]
        rows = [entry | {"name": without_folders(entry["name"])} for entry in ran if entry["end_ns"]]
        records = pl.DataFrame(rows, tables.LAUNCHES).sort("start_ns", maintain_order=True)
        dropped = len(ran) - len(rows) + sum(entry["count"] for log in logs for entry in log.entries["dropped"])
        times = pl.col("start_ns", "end_ns") - pl.col("start_ns").min()
        trace = _trace(records.with_columns(times), dropped, f"{command.name} launched no CUDA kernel.")
        is_cut = not all(log.entries["ended"] for log in logs)
        caveats = ["A process ended without its exit handlers, so its last launches may be missing."] if is_cut else []
        provenance = command.provenance(trace.provenance)
        return replace(trace, provenance=provenance, truncated=is_cut, caveats=trace.caveats + caveats)

    with ProgramRunner(command, Monitor()) as runner:
        injection = runner.injection
        if injection.why_no_kernels:
            raise WorkbenchError(injection.why_no_kernels)
        yield record


def _trace(records: pl.DataFrame, dropped: int, if_empty: str) -> Trace:
    caveats = []
    if dropped:
        caveats.append(f"CUPTI dropped {counted(dropped, 'record')}, so launches are missing.")
    elif records.is_empty():
        caveats.append(if_empty)
    return Trace(
        provenance=Provenance.here(gpu=True),
        format="cupti",
        label="",
        launches=tables.launch_table(records),
        dropped=dropped,
        caveats=caveats,
    )
