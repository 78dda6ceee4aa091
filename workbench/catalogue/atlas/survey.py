"""Measures the atlas."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from types import ModuleType
from typing import Any

import numpy as np
import polars as pl

from workbench.catalogue.atlas.atlas import MEASUREMENTS, Atlas, matching
from workbench.catalogue.atlas.entries import FAMILIES
from workbench.catalogue.atlas.entry import EVERY, Entry
from workbench.catalogue.atlas.inputs import SMALLEST, Inputs
from workbench.core.devices import require_cupy, wait_for_gpu
from workbench.core.errors import WorkbenchError, brief, require_choice, require_integer
from workbench.core.privacy import described
from workbench.core.provenance import Provenance
from workbench.execution.monitor import Ending, Monitor, Progress
from workbench.execution.targets.target import Call, timed
from workbench.measure.loop import Job, Plan, measure
from workbench.measure.study import Study
from workbench.ops.switch.context import deterministic, open_options

SIZES = (1 << 6, 1 << 10, 1 << 14, 1 << 16, 1 << 18, 1 << 22)

_LARGEST = 1 << 30  # sparse inputs have 32-bit indices
_FAMILY_OF = {entry: family for family, entries in FAMILIES.items() for entry in entries}


def run(
    calls: str | Sequence[str] | None = None,
    *,
    sizes: Sequence[int] | None = None,
    dtypes: Sequence[str] | None = None,
    runs: int = 20,
    progress: Progress = True,
) -> Atlas:
    """Repeat CuPy's calls on this GPU at each size and dtype, `runs` times with the switch off and with it on.

    Parameters
    ----------
    calls
        Words to find in the calls' names or families, such as "cumsum" or "sparse"; by default all of `names()`.
    sizes
        Numbers of input elements, from 64. Slow calls leave out the large ones.
    dtypes
        Any of float16, float32, float64, complex64 and int32. Each call is run in those that it is listed for.

    An interrupt returns what has been measured, with `.stopped` set.

    Examples
    --------
    >>> run("cumsum", sizes=[1024], dtypes=["int32"], runs=3).table["verdict"][0]  # needs a GPU
    'identical'
    """
    runs, plan = require_integer("runs", runs, 2), _plan(calls, sizes, dtypes)
    cupy = require_cupy("Measuring the atlas", "wb.atlas.recorded() has the results of an H100.")
    if open_options() is not None:
        raise WorkbenchError("The atlas needs to turn the switch off. Run it outside `with wb.deterministic():`.")
    return survey(cupy, plan, runs, progress)


def survey(cupy: ModuleType, plan: list[tuple[int, str, Entry]], runs: int, progress: Progress) -> Atlas:
    rows: list[dict[str, Any]] = []
    stopped, monitor = None, Monitor(progress=progress)
    try:
        with monitor.counting("atlas", len(plan), "measurement"):
            for (size, dtype), steps in itertools.groupby(plan, key=lambda step: step[:2]):
                inputs = Inputs(cupy, size, dtype)
                for *_, entry in steps:
                    setting = {"call": entry.name, "family": _FAMILY_OF[entry], "dtype": dtype, "size": size}
                    rows.append(setting | _figures(entry, inputs, runs))
                    monitor.advance()
    except KeyboardInterrupt:
        if not rows:
            raise
        stopped = Ending.INTERRUPTED.value
    places = {entry.name: place for place, entry in enumerate(_FAMILY_OF)}
    rows.sort(key=lambda row: (places[row["call"]], row["dtype"], row["size"]))
    provenance = Provenance.here(gpu=cupy is not np)
    return Atlas(provenance=provenance, runs=runs, measurements=pl.DataFrame(rows, MEASUREMENTS), stopped=stopped)


def _plan(calls: Any, sizes: Any, dtypes: Any) -> list[tuple[int, str, Entry]]:
    """Every size, dtype and call to measure, in an order in which each input is made once."""
    named = matching("" if calls is None else calls, ((entry.name, family) for entry, family in _FAMILY_OF.items()))
    entries = [entry for entry in _FAMILY_OF if entry.name in named]
    sizes = sorted({require_integer("size", size, SMALLEST, _LARGEST) for size in _several(sizes, SIZES)})
    dtypes = dict.fromkeys(require_choice("dtype", _dtype_name(dtype), EVERY) for dtype in _several(dtypes, EVERY))
    plan = [(size, dtype, entry) for size in sizes for dtype in dtypes for entry in entries if entry.takes(size, dtype)]
    if not plan:
        raise WorkbenchError(
            f"The atlas does not run {brief(named)} at the sizes {sizes} in {list(dtypes)}. "
            "Leave out sizes= or dtypes= to get those that it does."
        )
    return plan


def _several(given: Any, default: Iterable[Any]) -> Iterable[Any]:
    if given is None:
        return default
    return given if isinstance(given, Iterable) and not isinstance(given, str) else [given]


def _dtype_name(dtype: Any) -> Any:
    try:
        return np.dtype(dtype).name
    except (TypeError, ValueError):
        return dtype


def _figures(entry: Entry, inputs: Inputs, runs: int) -> dict[str, Any]:
    try:
        off = _study(entry, inputs, runs)
        with deterministic(unfixable="ignore") as switch:
            on = _study(entry, inputs, runs)
    except Exception as error:
        wait_for_gpu()  # raises if the context is lost, as nothing more could be measured then
        return {"error": described(error)}
    spreads = [leaf.spread for leaf in off.outputs if leaf.spread.scale]
    return {
        "distinct": off.distinct,
        "max_ulp": off.max_ulp,
        "relative_spread": max((spread.max_absolute / spread.scale for spread in spreads), default=0.0),
        "seconds": off.table["seconds"].median(),
        "distinct_on": on.distinct,
        "seconds_on": on.table["seconds"].median(),
        "rerouted": ", ".join(switch.rerouted) or None,
    }


def _study(entry: Entry, inputs: Inputs, runs: int) -> Study:
    def call() -> Call:
        bound = entry.bound(inputs)
        wait_for_gpu()  # making the inputs is no part of the call's time
        return timed(bound)

    study = measure(Job(title=entry.name, code="", call=call), Plan(runs=runs, keep=0))
    if study.stopped:
        raise KeyboardInterrupt
    return study
