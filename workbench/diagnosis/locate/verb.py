"""Finds the line, operation and kernel at which runs first differ."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from workbench.core.errors import WorkbenchError
from workbench.core.privacy import scrub
from workbench.core.values.snapshot import everything
from workbench.diagnosis.audit.rows import tally
from workbench.diagnosis.audit.verb import Auditing
from workbench.diagnosis.audit.watching import watched
from workbench.diagnosis.locate.places import at_divergence, can_replay, replay_here, with_culprit
from workbench.diagnosis.locate.writes import at_the_write
from workbench.diagnosis.recorded.shortcut import searched
from workbench.execution.children.child import IN_CHILD
from workbench.execution.controls.clock import OTHER_CLOCKS, Clock
from workbench.execution.controls.control import Conditions
from workbench.execution.controls.fill import Fill
from workbench.execution.controls.guard_bands import GuardBands
from workbench.execution.controls.patterns import PATTERNS, ZERO
from workbench.execution.controls.restore import Restore
from workbench.execution.controls.seed import Seed
from workbench.execution.controls.threads import ThreadOrder
from workbench.execution.function_runner import FunctionRunner
from workbench.execution.injection.agent import Mode
from workbench.execution.injection.session import Injection
from workbench.execution.monitor import DEFAULT_BUDGET, Monitor, OutOfTime, Progress
from workbench.execution.observation import Observation, RunLimits
from workbench.execution.program_runner import ProgramRunner
from workbench.execution.runner import Runner
from workbench.execution.runner_for import runner_for
from workbench.execution.targets.function import as_target
from workbench.execution.targets.target import CannotRun
from workbench.execution.tracers.divergence import Divergence
from workbench.execution.tracers.lines import LineTracer
from workbench.execution.tracers.search import earliest_divergence
from workbench.measure.location import Location

_VANISHED = (
    "Watching waits for the GPU after every line, and slows threads down. Missing synchronization between "
    "streams disappears under that, as does a first call that cannot be made again. `diagnose` tests for both."
)
_LEFT_BEHIND = "The second run began with what earlier calls had left in the arguments or in other state."
_LEAST_PLAIN_RUNS, _MOST_PLAIN_RUNS = 3, 100
_LEAST_TRIES = 12
_VARIATIONS = 14


class Variation(NamedTuple):
    """Runs that differ in one respect. `note` tells the user how, unless they are simply repeated."""

    variants: list[Conditions]
    note: str = ""
    first_call: Conditions | None = None
    """Given where the runs differ by what an earlier call left behind."""


def locate(
    fn: Callable[..., Any],
    args: Sequence[Any] = (),
    *,
    kwargs: Mapping[str, Any] | None = None,
    budget: float | None = None,
    progress: Progress = True,
    stop: threading.Event | None = None,
) -> Location | None:
    """Find the first line of your own code at which a value differs between runs of `fn(*args, **kwargs)`.

    It follows your helpers, in files and in notebook cells, and treats a call into a library as one step. A kernel or
    a PyTorch operation there that is nondeterministic is named too. For a `Command`, the place is that
    of the first culprit that `audit` finds, or else that of a cause on the host, as `investigate` finds it.

    Returns None if the result does not vary. The arguments, and all else that `fn` reaches, are left as they were.

    Parameters
    ----------
    budget
        Seconds after which no further run is started: by default 25, and for a program the time of 150 runs more.
    progress
        Show a progress bar once the work has taken a second.
    stop
        Setting it ends the search after the current run.

    Examples
    --------
    >>> def jitter(x):
    ...     noise = np.random.default_rng().random(x.shape)
    ...     return x + noise
    >>> locate(jitter, (np.zeros(3),)).variable
    'noise'
    """
    monitor = Monitor(progress=progress, stop=stop, budget=budget, default_budget=DEFAULT_BUDGET)
    with runner_for(as_target(fn, args, kwargs), monitor) as runner:
        found = _by_lines(runner) if isinstance(runner, FunctionRunner) else _by_audit(runner)
    return found and replace(found, notes=list(dict.fromkeys([*found.notes, *map(scrub, runner.target.notes)])))


def _by_audit(runner: Runner) -> Location | None:
    work = Auditing(runner)
    work.run(_LEAST_TRIES)
    audit, title = work.result(), runner.target.name
    if not runner.as_written.runs or (not audit.output_varies and not runner.monitor.allows(runner.run_seconds)):
        raise WorkbenchError(f"It cannot be told whether {title} varies. {_why_unfinished(runner.monitor)}")
    if audit.output_varies is None and not work.found.culprits:
        raise WorkbenchError(f"{title} wrote nothing to compare. Have it print or save its results.")
    if audit.output_varies is False:
        if audit.verdict == "inconclusive" and (reason := runner.target.inconclusive):
            raise WorkbenchError(" ".join([f"It cannot be told whether {title} varies: {reason}.", *audit.notes]))
        return None
    if not work.found.culprits and isinstance(runner, ProgramRunner) and (found := _by_recording(runner)):
        return found
    nowhere = Location(provenance=audit.provenance, title=title)
    return replace(with_culprit(nowhere, work.found.culprits, runner.user), notes=audit.notes)


def _by_recording(runner: ProgramRunner) -> Location | None:
    """Give the line of a cause on the host, or else that at which the first other value enters."""
    search = searched(runner)
    for suspect in search.confirmed:
        if suspect.where is not None:
            return replace(suspect.where, notes=[scrub(f"{suspect.explanation} {suspect.edit}")])
    first = search.as_written.gap.first if search.as_written else None
    return first if first is not None and first.line is not None else None


def _by_lines(runner: FunctionRunner) -> Location | None:
    search = _Search(runner)
    with runner.monitor.counting(runner.target.name, _VARIATIONS, "step"):
        found = search.run()
    runner.put_back()
    if found is None or not (runner.as_written.gpu and search.varies_by_timing) or IN_CHILD in os.environ:
        return found
    # Kernels can be replayed only in a process that had the injected library from its start.
    try:
        if runner.children.why_not or runner.injection.why_no_kernels:
            raise runner.children.why_not or CannotRun(runner.injection.why_no_kernels)
        runner.run_apart()  # what it compiles and tunes is no part of it
        culprits = tally(watched(runner, Mode.REPLAY).logs, runner.user).culprits
    except (CannotRun, WorkbenchError) as error:
        return replace(found, notes=[*found.notes, f"No kernel is named. {scrub(str(error))}"])
    by_line = search.by_line or found
    refined = with_culprit(by_line, culprits, runner.user)
    return found if refined is by_line else refined


def _why_unfinished(monitor: Monitor) -> str:
    if monitor.is_stopped:
        return "The search was stopped."
    return "The time budget was spent before the search ended. Give a larger budget."


class _Search:
    def __init__(self, runner: FunctionRunner) -> None:
        self._runner, self._observation = runner, runner.as_written
        self._has_varied = self._varied_when_watched = False
        self.by_line: Location | None = None
        self.varies_by_timing = False

    def run(self) -> Location | None:
        runner = self._runner
        try:
            runner.observe(RunLimits(_LEAST_PLAIN_RUNS, _MOST_PLAIN_RUNS, runner.monitor.budget / 10, _LEAST_TRIES))
            self._latest = runner.target.snapshot()
            self.by_line = self._search_lines()
            return self._with_its_operation(self.by_line) if self.by_line else None
        except CannotRun as error:
            reason = _why_unfinished(runner.monitor) if isinstance(error, OutOfTime) else str(error)
        if self.by_line is None and not (self._has_varied or self._observation.varies):
            if self._observation.runs < _LEAST_PLAIN_RUNS:
                raise WorkbenchError(f"It cannot be told whether {runner.target.name} varies. {reason}")
            return None
        return self.by_line or Location(provenance=runner.provenance, title=runner.target.name, notes=[reason])

    @property
    def _chancy_runs(self) -> int:
        runs, differing = self._observation.count
        return max(_LEAST_TRIES, 8 * runs // differing) if differing else _LEAST_TRIES

    def _with_its_operation(self, found: Location) -> Location:
        runner = self._runner
        if not (self._observation.gpu or can_replay(runner.cold)):
            return found
        held = runner.from_the_start().plus(Fill(), Clock(), ThreadOrder(), Seed())
        self.varies_by_timing = self._varies([held] * self._chancy_runs)
        if not (self.varies_by_timing and can_replay(runner.cold)):
            return found
        with Injection(with_kernels=False) as logs:
            return with_culprit(found, replay_here(runner, held, logs.folder), runner.user)

    def _search_lines(self) -> Location | None:
        runner = self._runner
        for variants, note, first_call in self._variations():
            runner.monitor.advance()
            if self._varies(variants):
                self._has_varied = True
                if found := self._watch(variants):
                    if first_call is not None:
                        found = at_the_write(found, runner, first_call, runner.monitor.budget / 4)
                    return self._location(found, note)
        if not (self._has_varied or self._observation.varies):
            return None
        vanished = not self._varied_when_watched
        note = (
            _VANISHED if vanished else "It arises within a library, or later in the call than there was time to follow."
        )
        return Location(provenance=runner.provenance, title=runner.target.name, vanished=vanished, notes=[note])

    def _variations(self) -> Iterator[Variation]:
        runner, function = self._runner, self._runner.target
        plain = runner.from_the_start().plus(Fill())
        held = plain.plus(Clock(), ThreadOrder("forward", "patient"), Seed())
        yield Variation([held.plus(Seed(seed)) for seed in range(self._chancy_runs)])

        if runner.run(held).report(ThreadOrder).tasks:
            orders = [ThreadOrder("reverse", "patient"), *(ThreadOrder("shuffled", "patient", n) for n in range(3))]
            overlaps = [ThreadOrder(), *(ThreadOrder("interleaved", "hasty", seed) for seed in range(4))]
            for schedules, note in ((orders, "in other orders"), (overlaps, "interleaved, or with the caller waiting")):
                yield Variation([held, *map(held.plus, schedules)], f"Threads were run {note}.")

        onward = held.changed(Restore, chosen=lambda _: False)
        runner.harness.stage(held)
        runner.run(onward)
        once = held.plus(Restore(function.snapshot()))
        if runner.cold.changes(everything):
            runner.run(onward)
            for pair in ([once, held.plus(Restore(function.snapshot()))], [held, once]):
                yield Variation(pair, _LEFT_BEHIND, held)
        yield Variation([held, held.plus(Restore(self._latest))], _LEFT_BEHIND, held)

        # Arithmetic changes a large number visibly, but on the GPU it could be taken for an index and end the context.
        for pattern in PATTERNS if self._observation.gpu else PATTERNS[::-1]:
            note = f"held zero in one run and {pattern.name} in the other"
            yield Variation(
                [held, held.plus(Fill(pattern))], f"Fresh allocations {note}: uninitialized memory is read."
            )
            banded = [held.plus(GuardBands(each, everywhere=True)) for each in (ZERO, pattern)]
            yield Variation(banded, f"The memory beside the arrays {note}, and is read.")
        yield Variation([held, held.plus(OTHER_CLOCKS[-1])], "The result follows the clock.")
        if self._observation.varies:
            yield Variation([plain] * self._chancy_runs)

    def _varies(self, variants: list[Conditions]) -> bool:
        seen = Observation()
        for _ in self._runner.runs(variants, RunLimits(1, len(variants), differing=1), seen):
            if seen.runs == 1 and seen.error:
                break
        return seen.varies

    def _watch(self, variants: list[Conditions]) -> Divergence | None:
        runner, digests = self._runner, set[str]()
        found = earliest_divergence(LineTracer, runner, variants, seconds=runner.monitor.budget / 4, digests=digests)
        self._varied_when_watched = len(digests) > 1 or (self._varied_when_watched and found is None)
        return found

    def _location(self, found: Divergence, note: str) -> Location:
        notes = [note] if note else []
        if not self._observation.varies:
            notes.append(f"The result was the same in {self._observation.runs:,} unmodified runs.")
        if not self._varied_when_watched:
            notes.append("In the runs that were watched, this difference did not reach the result.")
        return at_divergence(found, self._runner.target.name, self._runner.provenance, notes)
