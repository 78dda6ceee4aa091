"""`diagnose`, from its arguments to its verdict."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import Any

from workbench.core.errors import WorkbenchError, require_live_view, require_seconds
from workbench.core.progress import Progress
from workbench.core.provenance import Provenance
from workbench.diagnosis.budget import Budget
from workbench.diagnosis.children import Children
from workbench.diagnosis.diagnosis import Diagnosis
from workbench.diagnosis.evidence import Evidence, Experiment, Knowledge, OutOfTime, ProcessExperiment, not_run
from workbench.diagnosis.experiments import EXPERIMENTS
from workbench.diagnosis.experiments.processes import FRESH_CHILDREN
from workbench.diagnosis.isolation import MAIN_CHILD, ProcessIsolation
from workbench.diagnosis.reasoning.conclusion import Ending, conclude
from workbench.harness.harness import Harness
from workbench.harness.observation import DEFAULT_BUDGET, Observation, observe
from workbench.measure.partial import attach_partial
from workbench.targets import Function, as_function, as_target
from workbench.targets.child import IN_CHILD
from workbench.targets.target import CannotRun

_PLAIN_RUNS = 1000
_PLAIN_SHARE = 0.1
_AMPLE_SECONDS, _AMPLE_RUNS = 1.5, 100  # for each unit of weight; a larger budget does not lengthen an experiment


def diagnose(
    fn: Callable[..., Any],
    args: Sequence[Any] = (),
    *,
    kwargs: Mapping[str, Any] | None = None,
    budget: float = DEFAULT_BUDGET,
    progress: bool = True,
    stop: threading.Event | None = None,
    on_update: Callable[[Diagnosis], None] | None = None,
) -> Diagnosis:
    """Name the causes for which `fn(*args, **kwargs)` varies, or could, by controlled experiments.

    The function is first run as written. The experiments follow in a child process, if it can be sent there.
    Its arguments, and all else that it reaches through closures, globals and attributes, are left as they were.

    Parameters
    ----------
    budget
        Seconds after which no further run is started. Most diagnoses end well before; a slow function gets fewer
        runs, and `.notes` says how much less is known.
    progress
        Show a progress bar once the work has taken a second.
    stop, on_update
        For live views: setting `stop` ends the work after the current run, and `on_update` gets the diagnosis so
        far after each experiment.

    An interrupt returns what is known by then, with `.stopped` set. An exception in the first call is raised as is.

    Examples
    --------
    >>> diagnose(lambda x: np.add(x, 1, out=x), (np.zeros(3),)).causes
    ['input-mutation']
    """
    if IN_CHILD in os.environ:
        raise WorkbenchError(
            "diagnose was called while a child process imported the function's module. "
            'Put the call under `if __name__ == "__main__":`.'
        )
    function = as_function(as_target(fn, args, kwargs), "diagnose")
    require_live_view(stop, on_update)
    work = _Diagnosing(function, Budget(require_seconds("budget", budget), stop), on_update)
    try:
        with Progress(function.name, len(EXPERIMENTS) + 1, enabled=progress, unit="experiment") as bar:
            work.run(bar)
    except OutOfTime:
        return work.result(Ending.STOPPED if work.budget.is_stopped else Ending.OUT_OF_TIME)
    except KeyboardInterrupt:
        if not work.knowledge.observation.runs:
            raise
        return work.result(Ending.INTERRUPTED)
    except Exception as error:
        if work.knowledge.observation.runs:
            attach_partial(error, work.result(error))
        raise
    return work.result(Ending.FINISHED)


class _Diagnosing:
    def __init__(self, function: Function, budget: Budget, on_update: Callable[[Diagnosis], None] | None) -> None:
        self.function, self.budget, self.knowledge = function, budget, Knowledge()
        self._on_update, self._provenance = on_update, Provenance.here()

    def run(self, bar: Progress) -> None:
        with Children(self.function, self.knowledge, self.budget) as children:
            with suppress(CannotRun):  # each experiment reports this in its turn
                for spec in (MAIN_CHILD, *FRESH_CHILDREN):
                    children.start(spec)
            self._run_as_written(children)
            self._show_progress(bar)
            with ProcessIsolation(self.function, children, self.budget) as isolation:
                isolation.choose_process()
                self._perform_experiments(isolation, bar)
                if isolation.missed_the_variation and self.budget.left > self.budget.seconds / 4:
                    isolation.use_this_process("The variation did not show in a child process.")
                    self._redo(isolation, lambda experiment, _: not isinstance(experiment, ProcessExperiment))
                children.waits_to_the_end = True
                self._redo(isolation, _had_to_wait)

    def _run_as_written(self, children: Children) -> None:
        def after_run(seen: Observation) -> None:
            if seen.runs == 1:
                first_call.close()
                self._after_first_run(seen, children)
            self.budget.check(0.0 if seen.runs == 1 else seen.seconds)

        with Harness.around(self.function) as harness, ExitStack() as first_call:
            first_call.enter_context(children.following_our_imports())
            observe(harness, _PLAIN_RUNS, self.budget.seconds * _PLAIN_SHARE, after_run)

    def _after_first_run(self, seen: Observation, children: Children) -> None:
        """Now we know whether the children need a GPU, and they can load the function."""
        self.knowledge.observation, self._provenance = seen, Provenance.here(gpu=seen.gpu)
        with suppress(CannotRun):
            children.get(MAIN_CHILD)
            for experiment in EXPERIMENTS:
                if isinstance(experiment, ProcessExperiment):
                    experiment.start(children)

    def _redo(self, isolation: ProcessIsolation, is_chosen: Callable[[Experiment, list[Evidence]], bool]) -> None:
        self.knowledge.results = {
            each: rows for each, rows in self.knowledge.results.items() if not is_chosen(each, rows)
        }
        self._perform_experiments(isolation, None)

    def _perform_experiments(self, isolation: ProcessIsolation, bar: Progress | None) -> None:
        results = self.knowledge.results
        while pending := [experiment for experiment in EXPERIMENTS if experiment not in results]:
            self.budget.check()
            ample = _AMPLE_SECONDS + _AMPLE_RUNS * self.knowledge.observation.seconds
            seconds = pending[0].weight * min(self.budget.left / sum(each.weight for each in pending), ample)
            try:
                results[pending[0]] = isolation.perform(pending[0], seconds)
            except OutOfTime as error:
                results[pending[0]] = [*error.found, not_run(error)]
                raise
            self._show_progress(bar)

    def _show_progress(self, bar: Progress | None) -> None:
        if bar is not None:
            bar.advance()
        if self._on_update is not None:
            self._on_update(self.result(Ending.RUNNING))

    def result(self, ending: Ending | Exception) -> Diagnosis:
        fields = conclude(self.knowledge, EXPERIMENTS, ending, self.budget.seconds)
        fields["notes"] += self.function.notes
        return Diagnosis(provenance=self._provenance, title=self.function.name, seconds=self.budget.spent, **fields)


def _had_to_wait(experiment: Experiment, rows: list[Evidence]) -> bool:
    return isinstance(experiment, ProcessExperiment) and any(row.lacked_time for row in rows)
