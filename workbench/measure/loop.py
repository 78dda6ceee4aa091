"""The measuring loop behind `repeat`, `sweep` and the catalogue."""

from __future__ import annotations

import logging
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from workbench.core.arrays import on_device
from workbench.core.devices import context_is_alive, wait_for_gpu
from workbench.core.errors import require_integer
from workbench.core.folds.tally import Tally
from workbench.core.leaf import Leaf
from workbench.core.phrases import counted
from workbench.core.provenance import Provenance, Source
from workbench.core.values.outputs import flatten_lazily
from workbench.execution.monitor import Ending, Monitor, OutOfTime
from workbench.execution.runner import Runner
from workbench.execution.targets.target import Call, Target
from workbench.measure.accuracy import accuracy, match_reference
from workbench.measure.orders import OrderTally
from workbench.measure.partial import InterruptGate, attach_partial
from workbench.measure.study import Study

_LOG = logging.getLogger(__name__)

MAX_RUNS = 10_000_000

_LOST_CONTEXT = (
    "The CUDA context was lost, and the kept outputs with it. The table of runs and the flips per bit are whole; "
    "the spread is that of the widest single run. Save this result, then restart the notebook's kernel."
)
_UNTRIED_TIMINGS = "timings differ, and it was stopped before seeded runs had told them from results"
_EQUAL_BY_CHANCE = "earlier runs differed in a value that follows the seed"
_NO_MEMORY = "Memory ran out before the spread was summarised, so it is that of the widest single run."


@dataclass(frozen=True, kw_only=True)
class Job:
    """What to repeat."""

    title: str
    code: str
    call: Callable[[], Call]
    target: Target | None = None
    """The user's function or program, where `call` is its runner's."""
    runner: Runner | None = None
    parameters: dict[str, Any] = field(default_factory=dict)
    source: Source = "measured"
    reference: list[Leaf] | None = None
    orders: OrderTally | None = None
    read_order: Callable[[], np.ndarray] | None = None


@dataclass(frozen=True, kw_only=True)
class Plan:
    """How often to repeat it, and who is watching."""

    runs: int
    keep: int | None = None
    monitor: Monitor = field(default_factory=Monitor)

    def __post_init__(self) -> None:
        object.__setattr__(self, "runs", require_integer("runs", self.runs, 1, MAX_RUNS))
        if self.keep is not None:
            require_integer("keep", self.keep, 0)


Measurer = Callable[[Job, Plan], Study]


def measure(job: Job, plan: Plan) -> Study:
    """Run the job. An interrupt or a stop ends it early; an exception is raised with the finished runs."""
    study = _repeated(job, plan)
    if job.runner is None or study.distinct > 1 or study.stopped:
        return study
    try:
        has_more = job.runner.finds_more_results()
    except (KeyboardInterrupt, OutOfTime):
        return replace(study, inconclusive=_UNTRIED_TIMINGS)
    if has_more:
        study = _repeated(job, plan)
        return replace(study, inconclusive=_EQUAL_BY_CHANCE) if study.reproducible else study
    if runs := job.runner.runs_made:
        note = f"It was run {counted(runs, 'more time')}, to look for timings that follow a seed. None was found."
        return replace(study, notes=[*study.notes, note])
    return study


def _repeated(job: Job, plan: Plan) -> Study:
    _LOG.debug("Repeating %s %s times", job.title, plan.runs)
    with nullcontext() if job.target is None else job.target.repeated():
        return conclude(Loop(job, plan, Tally(plan.keep)))


def conclude(loop: Loop) -> Study:
    """Run the loop, and make a study of it however it ends."""
    try:
        with loop.plan.monitor.counting(loop.job.title, loop.plan.runs):
            ending = loop.run()
    except KeyboardInterrupt:
        if not loop.tally.rows:
            raise
        ending = Ending.INTERRUPTED
    except BaseException as error:
        if loop.tally.rows:
            attach_partial(error, loop.finish(f"ended by {type(error).__name__}"))
        raise
    return loop.finish(ending.value)


class Loop:
    def __init__(self, job: Job, plan: Plan, tally: Tally) -> None:
        self.job, self.plan, self.tally = job, plan, tally
        self.provenance = Provenance.here(job.source)
        self._reference: dict[str, np.ndarray] = {}

    def run(self) -> Ending:
        """Fold each output as it comes, so that memory does not grow with the runs."""
        job, monitor = self.job, self.plan.monitor
        wait_for_gpu()  # earlier work is no part of the first run's time
        with InterruptGate() as gate:
            for run in range(self.plan.runs):
                if run and monitor.is_stopped:
                    return Ending.STOPPED
                output, seconds, is_settled = job.call()
                gate.closed = True
                self.tally.add(flatten_lazily(output, settled=is_settled), seconds)
                del output  # or the next run would need room for two
                if job.orders is not None and job.read_order is not None:
                    job.orders.add(job.read_order())
                if run == 0:
                    self._after_first_run(is_settled)
                gate.open()
                monitor.advance()
                monitor.update_if_due(self._so_far)
        return Ending.FINISHED

    def finish(self, stopped: str | None) -> Study:
        if not context_is_alive():
            outputs = self.tally.statistics(with_spread=False)
            return self._study(outputs=outputs, kept={}, stopped=stopped, notes=[_LOST_CONTEXT])
        stopped = stopped if len(self.tally.rows) < self.plan.runs else None
        try:
            return self._whole_study(stopped)
        except MemoryError:
            return self._study(outputs=self.tally.statistics(with_spread=False), stopped=stopped, notes=[_NO_MEMORY])

    def _whole_study(self, stopped: str | None) -> Study:
        outputs = self.tally.statistics()
        folds = list(self.tally.folds.values())
        varied = [fold.extremes() for fold, leaf in zip(folds, outputs, strict=True) if leaf.spread.changed]
        return self._study(
            outputs=outputs,
            stopped=stopped,
            lowest=[low for low, _ in varied],
            highest=[high for _, high in varied],
            accuracy=[
                accuracy(fold.first, *fold.extremes(), self._reference[fold.first.path], leaf.spread.nan_elements)
                for fold, leaf in zip(folds, outputs, strict=True)
                if fold.first.path in self._reference
            ],
        )

    def _so_far(self) -> Study:
        return self._study(outputs=self.tally.statistics())

    def _after_first_run(self, has_context: bool) -> None:
        first = self.tally.kept[0]
        if self.job.source == "measured":
            self.provenance = Provenance.here(gpu=any(on_device(leaf.bits) for leaf in first), beside_gpu=has_context)
        self._match_reference()

    def _match_reference(self) -> None:
        if self.job.reference is not None:
            self._reference = match_reference(self.tally.kept[0], self.job.reference)

    def _study(self, **fields: Any) -> Study:
        fields.setdefault("kept", dict(self.tally.kept))
        provenance, notes = self.provenance, fields.pop("notes", [])
        table = self.tally.table()
        if (target := self.job.target) is not None:
            provenance, notes = target.provenance(provenance), list(dict.fromkeys([*notes, *target.notes]))
            fields["inconclusive"] = target.inconclusive if table["digest"].n_unique() == 1 else None
            fields |= {"differences": target.differences, "verbatim_digest": target.verbatim_digest}
        return Study(
            provenance=provenance,
            notes=notes,
            title=self.job.title,
            code=self.job.code,
            parameters=self.job.parameters,
            planned_runs=self.plan.runs,
            table=table,
            order=self.job.orders.snapshot() if self.job.orders else None,
            **fields,
        )
