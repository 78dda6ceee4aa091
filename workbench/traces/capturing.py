"""`capture`: the kernels that a function really launches."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import polars as pl

from workbench.core.errors import require_integer
from workbench.core.phrases import counted
from workbench.core.progress import Progress
from workbench.core.provenance import Provenance
from workbench.measure.calls import Call
from workbench.measure.partial import attach_partial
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
    call = Call.checked(fn, args, kwargs)
    traces: list[Trace] = []
    try:
        with cupti.recording() as recorder, Progress("capture", runs, enabled=progress) as bar:
            for _ in range(runs):
                output = call.fn(*call.args, **call.kwargs)
                if jax := sys.modules.get("jax"):
                    jax.block_until_ready(output)  # JAX may return before it has launched anything
                traces.append(_trace(*recorder.take()))
                del output  # the user's memory is not ours to hold through the next run
                bar.advance()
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
