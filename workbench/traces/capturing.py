"""`capture`: the kernels that a function really launches."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import polars as pl

from workbench.core.errors import require_integer
from workbench.core.phrases import counted
from workbench.core.progress import Progress
from workbench.core.provenance import Provenance
from workbench.frameworks import loaded_frameworks
from workbench.measure.partial import attach_partial
from workbench.targets import as_function, as_target
from workbench.targets.loop import run_loop
from workbench.traces import cupti, limits, tables
from workbench.traces.trace import Trace


def capture(
    fn: Callable[..., Any],
    args: Sequence[Any] = (),
    *,
    kwargs: Mapping[str, Any] | None = None,
    runs: int = 20,
    progress: bool = True,
) -> list[Trace]:
    """Call `fn(*args, **kwargs)` `runs` times, and return a trace of each call for `compare_traces`.

    It records the name, grid, block, stream, start and end of every kernel in the process, whichever
    library or thread launched it. The first call counts like any other. Needs a GPU and `cupti-python`.
    """
    runs = require_integer("runs", runs, 1, limits.MAX_RUNS)
    function = as_function(as_target(fn, args, kwargs), "capture")
    traces: list[Trace] = []

    def once(_: int) -> None:
        output = function.fn(*function.args, **function.kwargs)
        for framework in loaded_frameworks():
            framework.wait(output)
        traces.append(_trace(*recorder.take()))

    try:
        with cupti.recording() as recorder, Progress("capture", runs, enabled=progress) as bar:
            run_loop(once, runs, progress=bar)
    except BaseException as error:
        if traces:
            attach_partial(error, traces)
        raise
    return traces


def _trace(records: pl.DataFrame, dropped: int) -> Trace:
    caveats = []
    if dropped:
        caveats.append(f"CUPTI dropped {counted(dropped, 'record')}, so launches are missing.")
    elif records.is_empty():
        caveats.append("The function launched no kernel in this process.")
    return Trace(
        provenance=Provenance.here(gpu=True),
        format="cupti",
        label="",
        launches=tables.launch_table(records),
        dropped=dropped,
        caveats=caveats,
    )
