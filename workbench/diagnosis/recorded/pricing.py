"""Sets the slowdown of the treatments that a search has confirmed: by a step's time, or else by a run's."""

from __future__ import annotations

from collections.abc import Sequence

from workbench.diagnosis.recorded.runs import NO_TREATMENT, Run
from workbench.diagnosis.recorded.search import RecordedSearch
from workbench.execution.observation import RunLimits
from workbench.formats.runs.layout import Level

_LEAST_TIMED_STEPS, _STEPS_FOR_A_SMALL_COST = 3, 50


def is_worth_pricing(search: RecordedSearch) -> bool:
    """A seed costs so little that the noise of a few steps would be taken for its price."""
    if search.equal is None or not any(each.remedy for each in search.confirmed):
        return False
    changes_kernels = any(each.changes_kernels for each in search.confirmed)
    if search.runs.is_native:
        return changes_kernels
    return search.equal.gap.steps >= (_LEAST_TIMED_STEPS if changes_kernels else _STEPS_FOR_A_SMALL_COST)


def price(search: RecordedSearch) -> None:
    """Make two runs, with only the cheapest level recorded."""
    runner, runs = search.runner, search.runs
    runner.monitor.describe("timing the fix")
    if runs.is_native:  # a recorded run has the injected library, which is a part of a remedy's price
        unwatched = runner.observe(RunLimits.exactly(runner.as_written.runs + 1))
        _set_price(search, "run", unwatched.times[-1], runs.run(search.treatment).outcome.seconds, new_runs=2)
        return
    plain, fixed = (runs.run(each, Level.STEP) for each in (NO_TREATMENT, search.treatment))
    _compare_times(search, [plain], [fixed], new_runs=2)


def price_roughly(search: RecordedSearch) -> None:
    """Take the times of the runs that were made anyway, though recording has slowed them."""
    unmodified, treated = search.as_written, search.equal
    assert unmodified is not None
    assert treated is not None
    _compare_times(search, [unmodified.a, unmodified.b], [treated.a, treated.b], new_runs=0)


def _compare_times(search: RecordedSearch, unmodified: Sequence[Run], treated: Sequence[Run], *, new_runs: int) -> None:
    noun = "step" if all(run.step_seconds for run in (*unmodified, *treated)) else "run"
    plain, fixed = (
        min((run.step_seconds if noun == "step" else run.outcome.seconds) or 0.0 for run in runs)
        for runs in (unmodified, treated)
    )
    _set_price(search, noun, plain, fixed, new_runs)


def _set_price(search: RecordedSearch, noun: str, plain: float, fixed: float, new_runs: int) -> None:
    if plain and fixed:
        search.slowdown = fixed / plain
        result = f"{plain * 1e3:,.1f} ms unmodified, {fixed * 1e3:,.1f} ms fixed."
        search.log.add(f"{noun} time", new_runs, result)
