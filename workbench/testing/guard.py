"""The assertions that a function or a program gives the same result every time, and a row the same in every batch."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Any, Literal

from workbench.core.errors import WorkbenchError, require_integer
from workbench.core.files import PathLike, as_path
from workbench.core.tolerance import Tolerance
from workbench.diagnosis.invariance.batch import BatchAxis
from workbench.diagnosis.invariance.result import Invariance
from workbench.diagnosis.invariance.verb import invariance
from workbench.diagnosis.investigation.result import Investigation
from workbench.diagnosis.investigation.verb import investigate
from workbench.execution.monitor import Ending
from workbench.execution.targets.function import Restoring
from workbench.measure.loop import MAX_RUNS
from workbench.measure.rates import runs_to_exclude
from workbench.measure.repeat import repeat
from workbench.measure.study import Study
from workbench.testing import running, verdict

DEFAULT_RUNS = 50


def assert_deterministic(
    fn: Callable[..., Any],
    args: Sequence[Any] = (),
    *,
    kwargs: Mapping[str, Any] | None = None,
    runs: int | None = None,
    rate: float | None = None,
    max_ulp: int | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    restore: Restoring = False,
    executor: Executor | None = None,
    report: PathLike | Literal[False] | None = None,
) -> Study:
    """Repeat `fn(*args, **kwargs)`, and raise an AssertionError if its output varies. Returns the study.

    Parameters
    ----------
    runs, rate
        How many runs to make, 50 by default; or the rate of differing runs that a pass must exclude
        at 95% confidence, such as 0.01.
    max_ulp
        The widest spread that an element may have; None demands equal bits. It never excuses a NaN mismatch,
        or a change of text, shape or structure.
    rtol, atol
        Likewise, as `Study.within` takes them. With `max_ulp` too, both must hold.
    restore, executor
        As for `repeat`.
    report
        Where a failure writes its HTML report: by default a new temporary file; False for nowhere.

    Examples
    --------
    >>> assert_deterministic(sum, ([0.1, 0.2],), rate=0.01).runs
    299
    """
    __tracebackhide__ = True
    max_ulp = None if max_ulp is None else require_integer("max_ulp", max_ulp, 0)
    tolerance = Tolerance.given(rtol, atol)
    place = report if report is None or report is False else as_path(report)
    planned = _planned_runs(runs, rate)
    study = repeat(fn, args, kwargs=kwargs, runs=planned, restore=restore, executor=executor, progress=False)
    if study.stopped:  # `repeat` hands back what an interrupt leaves, but a guard must not pass on it
        raise KeyboardInterrupt
    if (fault := verdict.fault(study, max_ulp, tolerance)) is not None:
        lines = verdict.evidence(study) | ({} if place is False else {"report": _write_report(study, place)})
        raise AssertionError(verdict.message(f"{study.title} {fault}", lines))
    running.record(verdict.passed(study, max_ulp, tolerance))
    return study


def assert_reproducible(
    fn: Callable[..., Any],
    args: Sequence[Any] = (),
    *,
    kwargs: Mapping[str, Any] | None = None,
    steps: int | None = None,
    budget: float | None = None,
    report: PathLike | Literal[False] | None = None,
) -> Investigation:
    """Raise an AssertionError, with each line and cause, unless `investigate` says "reproducible". Returns its result.

    Examples
    --------
    >>> assert_reproducible(sum, ([0.1, 0.2],)).verdict
    'reproducible'
    """
    __tracebackhide__ = True
    place = report if report is None or report is False else as_path(report)
    case = investigate(fn, args, kwargs=kwargs, steps=steps, budget=budget, progress=False)
    if case.stopped == Ending.INTERRUPTED.value:
        raise KeyboardInterrupt
    if not case.reproducible:
        lines = verdict.findings(case) | ({} if place is False else {"report": _write_report(case, place)})
        raise AssertionError(verdict.message(f"{case.title}: {case.summary}", lines))
    running.record(" ".join([case.summary, *case.notes, f"[{case.provenance.describe()}]"]))
    return case


def assert_invariant(
    fn: Callable[..., Any],
    args: Sequence[Any] = (),
    *,
    kwargs: Mapping[str, Any] | None = None,
    batch_axis: BatchAxis = 0,
    report: PathLike | Literal[False] | None = None,
) -> Invariance:
    """Raise an AssertionError unless `invariance` finds each row's result the same in every batch. Returns its result.

    A function that varies from run to run fails, and so does one on which too few trials can be made.

    Parameters
    ----------
    batch_axis
        As for `invariance`.
    report
        Where a failure writes its HTML report: by default a new temporary file; False for nowhere.

    Examples
    --------
    >>> assert_invariant(np.negative, (np.arange(12.0).reshape(4, 3),)).depends_on
    []
    """
    __tracebackhide__ = True
    place = report if report is None or report is False else as_path(report)
    found = invariance(fn, args, kwargs=kwargs, batch_axis=batch_axis, progress=False)
    if not found.invariant:
        lines = verdict.trials(found) | ({} if place is False else {"report": _write_report(found, place)})
        raise AssertionError(verdict.message(f"{found.title}: {found.summary}", lines))
    running.record(" ".join([found.summary, *found.notes, f"[{found.provenance.describe()}]"]))
    return found


def _planned_runs(runs: int | None, rate: float | None) -> int:
    if rate is None:
        return require_integer("runs", DEFAULT_RUNS if runs is None else runs, 2, MAX_RUNS)
    if runs is not None:
        raise WorkbenchError(f"runs={runs!r} and rate={rate!r} both say how often to run. Give one of them.")
    return runs_to_exclude(rate, MAX_RUNS)


def _write_report(result: Study | Investigation | Invariance, path: Path | None) -> str:
    """Trouble with the report must not hide the failure that it is about."""
    try:
        return str(result.to_html(path or _new_report_path(result.title)).absolute())
    except (OSError, WorkbenchError) as error:
        return f"not written ({error})"


def _new_report_path(title: str) -> Path:
    test, folder = running.test, None
    if test is not None and (chosen := test.config.getoption("determinism_reports")):
        folder = test.config.invocation_params.dir / as_path(chosen)
        folder.mkdir(parents=True, exist_ok=True)
    name = re.sub(r"[^A-Za-z0-9_]+", "-", title if test is None else test.name).strip("-")[:80]
    with tempfile.NamedTemporaryFile(prefix=f"{name}-", suffix=".html", dir=folder, delete=False) as file:
        return Path(file.name)
