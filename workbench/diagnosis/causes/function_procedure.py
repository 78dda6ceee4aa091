"""The course of a function's diagnosis."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack, suppress

from workbench.core.progress import Progress
from workbench.core.provenance import Provenance
from workbench.diagnosis.causes.children import MAIN_CHILD, Children
from workbench.diagnosis.causes.evidence import Evidence, Experiment, ProcessExperiment
from workbench.diagnosis.causes.experiments import EXPERIMENTS
from workbench.diagnosis.causes.experiments.processes import FRESH_CHILDREN
from workbench.diagnosis.causes.isolation import ProcessIsolation
from workbench.diagnosis.causes.procedure import Procedure
from workbench.execution.harness import Harness
from workbench.execution.observation import Observation, observe
from workbench.execution.targets.function import Function
from workbench.execution.targets.target import CannotRun

_RUNS_AS_WRITTEN = 1000
_SHARE_AS_WRITTEN = 0.1


class FunctionProcedure(Procedure):
    target: Function
    experiments = EXPERIMENTS

    def run(self, bar: Progress) -> None:
        with Children(self.target, self.knowledge, self.budget) as children:
            with suppress(CannotRun):  # each experiment reports this in its turn
                for spec in (MAIN_CHILD, *FRESH_CHILDREN):
                    children.launch(spec)
            self._run_as_written(children)
            self.show_progress(bar)
            with ProcessIsolation(self.target, children, self.budget) as self._isolation:
                self._isolation.choose_process()
                self.perform_pending(bar)
                if self._isolation.missed_the_variation and self.budget.left > self.budget.seconds / 4:
                    self._isolation.use_this_process("The variation did not show in a child process.")
                    self._redo(lambda experiment, _: not isinstance(experiment, ProcessExperiment))
                self._isolation.find_places(self.provenance)
                children.waits_to_the_end = True
                self._redo(_lacked_a_child)

    def perform(self, experiment: Experiment, seconds: float) -> list[Evidence]:
        return self._isolation.perform(experiment, seconds)

    def _run_as_written(self, children: Children) -> None:
        def after_run(seen: Observation) -> None:
            if seen.runs == 1:
                first_call.close()
                self._after_first_run(seen, children)
            self.budget.check(0.0 if seen.runs == 1 else seen.seconds)

        with Harness.around(self.target) as harness, ExitStack() as first_call:
            first_call.enter_context(children.following_our_imports())
            observe(harness, _RUNS_AS_WRITTEN, self.budget.seconds * _SHARE_AS_WRITTEN, after_run)

    def _after_first_run(self, seen: Observation, children: Children) -> None:
        """Now we know whether the children need a GPU, and they can load the function."""
        self.knowledge.observation, self.provenance = seen, Provenance.here(gpu=seen.gpu)
        with suppress(CannotRun):
            children.loading(MAIN_CHILD)
            for experiment in EXPERIMENTS:
                if isinstance(experiment, ProcessExperiment):
                    experiment.start(children)

    def _redo(self, is_chosen: Callable[[Experiment, list[Evidence]], bool]) -> None:
        results = self.knowledge.results.items()
        self.knowledge.results = {each: rows for each, rows in results if not is_chosen(each, rows)}
        self.perform_pending(None)


def _lacked_a_child(experiment: Experiment, rows: list[Evidence]) -> bool:
    """Whether its processes were still starting when its turn came."""
    return isinstance(experiment, ProcessExperiment) and any(row.lacked_time for row in rows)
