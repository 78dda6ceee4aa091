"""Where the experiments are made: in a child process if the function can be sent there, and otherwise here."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import replace

from workbench.core.devices import context_is_alive
from workbench.diagnosis.bench import Bench
from workbench.diagnosis.children.child import ChildFailed, Children
from workbench.diagnosis.evidence import CannotRun, Evidence, Knowledge, Observation, OutOfTime, not_run
from workbench.diagnosis.experiments import Experiment
from workbench.diagnosis.observing import observe
from workbench.diagnosis.subject import Subject

CHILD = "laboratory"

_TITLE = "move to a child process"
_TRIAL_RUNS = 12
_TRIAL_SECONDS = 0.5
_MOST_FAILURES = 5


class Laboratory(ExitStack):
    """`left` gives the seconds that remain."""

    def __init__(self, subject: Subject, children: Children, left: Callable[[], float]) -> None:
        super().__init__()
        self._subject, self._children, self._left = subject, children, left
        self._knowledge = children.knowledge
        self._bench: Bench | None = None
        self._in_child: Observation | None = None
        self._failures = 0

    def open(self) -> Evidence:
        """Check that the function behaves in a child as it does here."""
        here = self._knowledge.observation
        try:
            child = self._children.get(CHILD)
            child.submit(as_written, min(max(int(_TRIAL_SECONDS / (here.seconds + 1e-6)), 1), _TRIAL_RUNS))
            (there,) = self._children.results(child)
        except OutOfTime:
            raise
        except CannotRun as error:
            self._children.give_up(str(error))
            return self.move_here(str(error))
        if not here.varies and len(set(there.digests[1:])) > 2:
            return self.move_here("It varies in a child process but not in this one, which must be set up differently.")
        self._in_child = there if there.runs == _TRIAL_RUNS else None
        conclusion = "The experiments were made in a child process, on a copy of the function and its data."
        return Evidence(conclusion, there.count, experiment=_TITLE)

    @property
    def missed_the_variation(self) -> bool:
        """Whether what varies here never showed in the child, and nothing was found there that would explain it."""
        is_steady_there = self._bench is None and self._in_child is not None and not self._in_child.varies
        return is_steady_there and self._knowledge.observation.varies and not self._knowledge.causes

    def move_here(self, reason: str) -> Evidence:
        self._children.dismiss(CHILD)
        cold = self.enter_context(self._subject.kept_safe())
        self._bench = Bench(self._subject, cold, lambda _: self._children.check())
        self.callback(setattr, self, "_bench", None)  # frees its device memory now, not at the next collection
        return replace(not_run(f"{reason} The experiments were made in this process."), experiment=_TITLE)

    def conduct(self, experiment: Experiment, share: float) -> list[Evidence]:
        if experiment.prepare is not None:
            return _gathered(experiment.run(self._children))
        if self._bench is not None:
            return _gathered(conduct(self._bench, experiment, self._knowledge, share, self._left()))
        return self._conduct_in_child(experiment, share)

    def _conduct_in_child(self, experiment: Experiment, share: float) -> list[Evidence]:
        """After a crash or a hang, go on in a new child without the treatment that brought it about."""
        rows: list[Evidence] = []
        suspected = set()
        while self._failures < _MOST_FAILURES:
            try:
                child = self._children.get(CHILD)
                child.submit(conduct, experiment, self._knowledge, share, self._left())
                return rows + _gathered(self._children.results(child), unless=ChildFailed)
            except ChildFailed as failure:
                self._children.dismiss(CHILD)
                self._failures += 1
                if experiment.fatal_means and failure.label in suspected:
                    conclusion = f"Twice, a child that had survived the control {failure.how}, with {failure.label}."
                    return [Evidence(conclusion, cause=experiment.fatal_means, subject="memory that steers the call")]
                if experiment.fatal_means and failure.label:
                    suspected.add(failure.label)
                    continue
                rows.append(not_run(failure))
                if not failure.label or not experiment.is_essential:
                    return rows
                self._knowledge.fatal.add(failure.label)
        return [*rows, not_run("Too many child processes had crashed or hung.")]


def _gathered(rows: Iterator[Evidence], *, unless: type[CannotRun] | tuple[()] = ()) -> list[Evidence]:
    """What an experiment found before it had to end still counts."""
    found = []
    try:
        for row in rows:
            found.append(row)
    except unless:
        raise
    except OutOfTime as error:
        error.found = found
        raise
    except CannotRun as error:
        found.append(not_run(error))
    except Exception as error:
        if not context_is_alive():
            raise
        found.append(not_run(CannotRun.because_of(error)))
    return found


def conduct(
    bench: Bench, experiment: Experiment, knowledge: Knowledge, share: float, left: float
) -> Iterator[Evidence]:
    bench.brief(knowledge, share, left)
    yield from experiment.run(bench)


def as_written(bench: Bench, runs: int) -> Iterator[Observation]:
    """In a child."""
    yield observe(bench.subject, bench.cold, runs, _TRIAL_SECONDS)
