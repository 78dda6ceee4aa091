"""Repeats a function at each of several settings."""

from __future__ import annotations

import dataclasses
import itertools
import math
import threading
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import polars as pl

from workbench.core.errors import WorkbenchError, brief
from workbench.core.folds.tally import Tally
from workbench.core.leaf import not_compared
from workbench.core.phrases import counted
from workbench.core.privacy import plain_parameters
from workbench.core.result import Result
from workbench.execution.monitor import Ending, Monitor, Progress
from workbench.execution.targets.expressions import expression
from workbench.execution.targets.function import Restoring, as_function, as_target
from workbench.measure import wording
from workbench.measure.loop import Job, Measurer, Plan, measure
from workbench.measure.partial import attach_partial
from workbench.measure.repeat import job_for, measurer, shown_options
from workbench.measure.study import Study

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

MAX_SETTINGS = 10_000
RECORDED_ELEMENTS = 256


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Sweep(Result):
    """What `sweep` returns."""

    kind: ClassVar[str] = "sweep"

    title: str
    code: str
    settings: list[dict[str, Any]]
    """Every planned setting. `studies` is shorter if the sweep ended early."""
    studies: list[Study]
    ulp_from_first: list[int | None]
    """The largest distance of each setting's first run from the first setting's; None where there is none."""
    stopped: str | None = None

    @property
    def reproducible(self) -> bool:
        """Whether each setting gave the same bits in all of its runs."""
        return all(study.reproducible for study in self.studies)

    @property
    def _inconclusive(self) -> str | None:
        """Why the settings that are not reproducible settle nothing, if that holds for all of them."""
        reasons = [study.inconclusive for study in self.studies if not study.reproducible]
        return reasons[0] if reasons and all(reasons) else None

    @property
    def invariant(self) -> bool:
        """Whether all runs of all settings gave the same bits."""
        return self.reproducible and self._first_results == 1

    @property
    def table(self) -> pl.DataFrame:
        """A row per setting: its values, then `runs`, `distinct`, `reproducible`, `max_ulp`,
        `varying_fraction`, `digest`, `same_as_first`, `ulp_from_first` and `median_seconds`."""
        studies = self.studies
        figures = [
            pl.Series("runs", [study.runs for study in studies]),
            pl.Series("distinct", [study.distinct for study in studies]),
            pl.Series("reproducible", [study.reproducible for study in studies]),
            pl.Series("max_ulp", [study.max_ulp for study in studies], pl.UInt64),
            pl.Series("varying_fraction", [study.varying_fraction for study in studies]),
            pl.Series("digest", [study.digest for study in studies]),
            pl.Series("same_as_first", [study.digest == studies[0].digest for study in studies]),
            pl.Series("ulp_from_first", self.ulp_from_first, pl.UInt64),
            pl.Series("median_seconds", [study.table["seconds"].median() for study in studies]),
        ]
        taken = {series.name for series in figures}
        values = [
            _column(f"{name} (setting)" if name in taken else name, [row[name] for row in self.settings])
            for name in self.settings[0]
        ]
        return pl.DataFrame([column.head(len(studies)) for column in values] + figures)

    @property
    def summary(self) -> str:
        settings = counted(len(self.studies), "setting")
        each = wording.identical_in(min(study.runs for study in self.studies))
        if self._inconclusive:
            unsettled = sum(not study.reproducible for study in self.studies)
            sentence = f"Inconclusive at {unsettled:,} of {settings}: {self._inconclusive}"
        elif not self.reproducible:
            varying = [study for study in self.studies if not study.reproducible]
            by_worker = all(study.differs_between_workers and not study.varies_within_workers for study in varying)
            lead = "Differs between workers, though not within one," if by_worker else "Varies from run to run"
            sentence = f"{lead} at {len(varying):,} of {settings}"
        elif self.invariant:
            sentence = f"The same bits across {settings}; each: {each}"
        else:
            sentence = f"Depends on the setting: {self._first_results:,} results from {settings}; each: {each}"
        if self.stopped:
            sentence += f"; {self.stopped} {self._where_it_ended}"
        leaves = (leaf for study in self.studies for leaf in study.kept.get(0, ()))
        return f"{sentence}.{not_compared(leaves)}"

    def plot(self) -> Figure:
        """Distinct results, spread and time at each setting."""
        return self._view("plot")

    @property
    def _where_it_ended(self) -> str:
        """A setting that ends before its first run does leaves no study."""
        has_study = bool(self.studies[-1].stopped) or len(self.studies) == len(self.settings)
        number = len(self.studies) if has_study else len(self.studies) + 1
        values = describe(self.settings[number - 1])
        return f"{'in' if has_study else 'at the start of'} setting {number:,} of {len(self.settings):,} ({values})"

    @property
    def _first_results(self) -> int:
        return len({study.digest for study in self.studies})


def sweep(
    fn: Callable[..., Any],
    args: Sequence[Any] = (),
    *,
    over: Mapping[str, Iterable[Any]],
    kwargs: Mapping[str, Any] | None = None,
    runs: int = 20,
    restore: Restoring = False,
    reference: Any = None,
    executor: Executor | None = None,
    keep: int | None = None,
    progress: Progress = True,
    stop: threading.Event | None = None,
    on_update: Callable[[Sweep], None] | None = None,
) -> Sweep:
    """`repeat` at every combination of the values in `over`, which go to `fn` as keywords.

    The other options are those of `repeat`. A `reference` function is called once, without those keywords.
    Kept outputs move to the host after each setting.

    Examples
    --------
    >>> sweep(round, (1.25,), over={"ndigits": [1, 2]}).invariant
    False
    """
    call = as_function(as_target(fn, args, kwargs), "sweep")
    plan = Plan(runs=runs, keep=keep, monitor=Monitor(progress=progress, stop=stop, on_update=on_update))
    values, run = swept_values(over, call.kwargs), measurer(executor, restore)
    right = job_for(call, plan, restore, reference).reference

    def job_at(setting: dict[str, Any]) -> Job:
        job = job_for(call.with_keywords(setting), plan, restore, None, executor)
        return dataclasses.replace(job, reference=right)

    code = call.code("sweep", over=expression(values, "over"), **shown_options(plan, restore, reference, executor))
    return measure_settings(call.name, code, combinations(values), job_at, plan, run)


def for_recording(grid: Sweep) -> Sweep:
    """A sweep's outputs run to megabytes; a shipped recording needs their statistics and a few elements."""
    return dataclasses.replace(grid, studies=[study.excerpt(RECORDED_ELEMENTS) for study in grid.studies])


def swept_values(over: Any, fixed: Collection[str] = ()) -> dict[str, list[Any]]:
    """`over`, checked, with each of its values as a list. `fixed` names the keywords that are given beside it."""
    example = "as in over={'block': [64, 256]}"
    if not isinstance(over, Mapping) or not over or not all(isinstance(name, str) for name in over):
        raise WorkbenchError(f"over={brief(over)} is not allowed: give names and their values, {example}.")
    if both := over.keys() & fixed:
        raise WorkbenchError(f"{brief(min(both))} is both in over and a fixed keyword. Give it in one of them.")
    lists = {}
    for name, values in over.items():
        several = isinstance(values, Iterable) and not isinstance(values, str | bytes)
        lists[name] = list(itertools.islice(values, MAX_SETTINGS + 1)) if several else []
        if not lists[name]:
            raise WorkbenchError(f"over[{name!r}]={brief(values)} is not allowed: give a list, {example}.")
    if math.prod(map(len, lists.values())) > MAX_SETTINGS:
        raise WorkbenchError(f"over has more than {MAX_SETTINGS:,} combinations, the limit. Sweep fewer values.")
    return lists


def describe(setting: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={value}" for name, value in setting.items())


def combinations(values: dict[str, list[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(values, setting, strict=True)) for setting in itertools.product(*values.values())]


def measure_settings(
    title: str,
    code: str,
    settings: list[dict[str, Any]],
    job_at: Callable[[dict[str, Any]], Job],
    plan: Plan,
    run: Measurer = measure,
) -> Sweep:
    shown = [plain_parameters(setting) for setting in settings]
    studies: list[Study] = []
    distances: list[int | None] = []
    monitor = plan.monitor

    def so_far(stopped: str | None, *running: Study) -> Sweep:
        seen = [*studies, *running]
        return Sweep(
            provenance=seen[0].provenance,
            title=title,
            code=code,
            settings=shown,
            studies=seen,
            ulp_from_first=[*distances, *[None] * len(running)],
            stopped=stopped,
        )

    def update(running: Study) -> None:
        monitor.update_if_due(lambda: so_far(None, running))

    try:
        with monitor.counting(title, plan.runs * len(settings)):
            for setting in settings:
                if studies and monitor.is_stopped:
                    return so_far(Ending.STOPPED.value)
                study = run(job_at(setting), dataclasses.replace(plan, monitor=monitor.updating(update))).on_host()
                distance = _distance(studies[0] if studies else study, study)
                studies.append(study)
                distances.append(distance)
                if study.stopped:
                    return so_far(study.stopped)
    except BaseException as error:
        last = vars(error).get("partial_result")
        running = [last] if isinstance(last, Study) else []
        if not studies and not running:
            raise
        if isinstance(error, KeyboardInterrupt):
            return so_far(Ending.INTERRUPTED.value)
        attach_partial(error, so_far(f"ended by {type(error).__name__}", *running))
        raise
    return so_far(None)


def _distance(first: Study, other: Study) -> int | None:
    if other.digest == first.digest:
        return 0
    tally = Tally()
    tally.add(first.kept[0])
    row = tally.add(other.kept[0])
    return None if row.structure_change else row.max_ulp


def _column(name: str, values: list[Any]) -> pl.Series:
    kinds = {type(value) for value in values} - {type(None)}
    if len(kinds) > 1 and kinds != {int, float}:
        values = [str(value) for value in values]
    return pl.Series(name, values, strict=False)
