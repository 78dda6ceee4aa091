"""Finds the line, operation and kernel at which runs first differ."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from time import monotonic
from typing import Any, NamedTuple

from workbench.core.errors import WorkbenchError, require_seconds
from workbench.core.privacy import scrub
from workbench.core.progress import Progress
from workbench.core.provenance import Provenance
from workbench.core.values.snapshot import everything
from workbench.diagnosis.audit.rows import tally
from workbench.diagnosis.audit.subjects import FunctionSubject, ProgramSubject
from workbench.diagnosis.audit.verb import Auditing
from workbench.diagnosis.locate.places import at_divergence, can_replay, replay_here, with_culprit
from workbench.diagnosis.locate.result import Location
from workbench.execution.children.child import IN_CHILD, StillStarting
from workbench.execution.controls.clock import OTHER_CLOCKS, Clock
from workbench.execution.controls.control import Conditions
from workbench.execution.controls.fill import Fill
from workbench.execution.controls.guard_bands import GuardBands
from workbench.execution.controls.patterns import PATTERNS, ZERO
from workbench.execution.controls.restore import Restore
from workbench.execution.controls.seed import Seed
from workbench.execution.controls.threads import ThreadOrder
from workbench.execution.harness import Harness, starting_from
from workbench.execution.injection.agent import Mode
from workbench.execution.injection.session import Injection
from workbench.execution.observation import DEFAULT_BUDGET, observe
from workbench.execution.outcome import Outcome
from workbench.execution.programs.command import Command
from workbench.execution.targets.function import Function, as_function, as_target
from workbench.execution.targets.target import CannotRun
from workbench.execution.tracers.lines import LineTracer
from workbench.execution.tracers.search import Divergence, earliest_divergence

_PLAIN_RUNS = 100
_LEAST_TRIES = 12
_VARIATIONS = 14


class Variation(NamedTuple):
    """Runs that differ in one respect. `note` tells the user how, unless they are simply repeated."""

    variants: list[Conditions]
    note: str = ""


def locate(
    fn: Callable[..., Any],
    args: Sequence[Any] = (),
    *,
    kwargs: Mapping[str, Any] | None = None,
    budget: float = DEFAULT_BUDGET,
    progress: bool = True,
) -> Location | None:
    """Find the first line of your own code at which a value differs between runs of `fn(*args, **kwargs)`.

    It follows your helpers, in files and in notebook cells, and treats a call into a library as one step. A kernel or
    a PyTorch operation there that gives other bits from equal inputs is named too. For a `Command`, the place is that
    of the first culprit that `audit` finds.

    Returns None if the result does not vary. The arguments, and all else that `fn` reaches, are left as they were.

    Parameters
    ----------
    budget
        Seconds after which no further run is started. A program has no limit, unless one is given.
    progress
        Show a progress bar once the work has taken a second.

    Examples
    --------
    >>> def jitter(x):
    ...     noise = np.random.default_rng().random(x.shape)
    ...     return x + noise
    >>> locate(jitter, (np.zeros(3),)).variable
    'noise'
    """
    target, seconds = as_target(fn, args, kwargs), require_seconds("budget", budget)
    end = monotonic() + seconds
    with Progress(target.name, _VARIATIONS, enabled=progress, unit="step") as bar:
        if isinstance(target, Command):
            return _in_a_program(target, bar, math.inf if budget is DEFAULT_BUDGET else end)
        with Harness.around(function := as_function(target, "locate")) as harness:
            search = _Search(harness, seconds)
            found = search.run(bar)
        if found is not None and harness.gpu and search.varies_by_timing and IN_CHILD not in os.environ:
            found = _with_its_kernel(found, search.by_line or found, function, end)
    return found and replace(found, notes=[*found.notes, *function.notes])


def _in_a_program(command: Command, bar: Progress, end: float) -> Location | None:
    with ProgramSubject(command) as subject:
        work = Auditing(subject, bar, lambda: monotonic() < end)
        work.run(_LEAST_TRIES)
    audit, title = work.result(), command.name
    if audit.output_varies is None and not work.found.culprits:
        raise WorkbenchError(f"{title} wrote nothing to compare. Have it print or save its results.")
    if audit.output_varies is False:
        if audit.verdict == "inconclusive" and command.inconclusive:
            raise WorkbenchError(
                " ".join([f"It cannot be told whether {title} varies: {command.inconclusive}.", *audit.notes])
            )
        return None
    nowhere = Location(provenance=audit.provenance, title=title)
    return replace(with_culprit(nowhere, work.found.culprits, subject.user), notes=audit.notes)


def _with_its_kernel(found: Location, by_line: Location, function: Function, end: float) -> Location:
    """Kernels can be replayed only in a process that had the injected library from its start."""

    def check() -> None:
        if monotonic() > end:
            raise StillStarting("The time budget was spent. Give a larger budget=.")

    try:
        with FunctionSubject(function, check) as subject:
            if subject.injection.why_no_kernels:
                raise CannotRun(subject.injection.why_no_kernels)
            subject.as_written()  # what it compiles and tunes is no part of it
            culprits = tally(subject.watched(Mode.REPLAY).logs, function.user).culprits
    except (CannotRun, WorkbenchError) as error:
        return replace(found, notes=[*found.notes, f"No kernel is named. {scrub(str(error))}"])
    refined = with_culprit(by_line, culprits, function.user)
    return found if refined is by_line else refined


class _Search:
    def __init__(self, harness: Harness, seconds: float) -> None:
        self._harness, self._function, self._seconds = harness, harness.function, seconds
        self._end = monotonic() + seconds
        self._observation = observe(harness, _PLAIN_RUNS, seconds / 10)
        harness.gpu, harness.call_seconds = self._observation.gpu, self._observation.seconds
        self._latest = self._function.snapshot()
        self._provenance = Provenance.here(gpu=harness.gpu)
        self._varied_when_watched = False
        self.by_line: Location | None = None
        self.varies_by_timing = False
        runs, differing = self._observation.count
        self._chancy_runs = max(_LEAST_TRIES, 8 * runs // differing) if differing else _LEAST_TRIES

    def run(self, bar: Progress) -> Location | None:
        harness, user = self._harness, self._function.user
        self.by_line = found = self._search_lines(bar)
        if found is None or not (harness.gpu or can_replay(harness.cold)) or not self._has_time():
            return found
        held = starting_from(harness.cold).plus(Fill(), Clock(), ThreadOrder(), Seed())
        self.varies_by_timing = self._varies([held] * self._chancy_runs)
        if not (self.varies_by_timing and can_replay(harness.cold) and self._has_time()):
            return found
        with Injection(with_kernels=False) as logs:
            return with_culprit(found, replay_here(harness.run, held, logs.folder, user), user)

    def _search_lines(self, bar: Progress) -> Location | None:
        varied, notes = self._observation.varies, []
        for variants, note in self._variations():
            if not self._has_time():
                notes.append("The time budget was spent before the search ended. Give a larger budget=.")
                break
            bar.advance()
            if not self._varies(variants):
                continue
            varied = True
            if found := self._watch(variants):
                return self._location(found, note)
        if not varied:
            return None
        vanished = not (self._varied_when_watched or notes)
        if vanished:
            notes.append(
                "Watching waits for the GPU after every line, and slows threads down. A missing wait between streams "
                "disappears under that, as does a first call that cannot be made again. `diagnose` tests for both."
            )
        elif not notes:
            notes.append("It arises within a library, or later in the call than there was time to follow.")
        return Location(provenance=self._provenance, title=self._function.name, vanished=vanished, notes=notes)

    def _variations(self) -> Iterator[Variation]:
        harness, function = self._harness, self._function
        plain = starting_from(harness.cold).plus(Fill())
        held = plain.plus(Clock(), ThreadOrder("forward", "patient"), Seed())
        yield Variation([held.plus(Seed(seed)) for seed in range(self._chancy_runs)])

        if harness.run(held).report(ThreadOrder).tasks:
            orders = [ThreadOrder("reverse", "patient"), *(ThreadOrder("shuffled", "patient", n) for n in range(3))]
            overlaps = [ThreadOrder(), *(ThreadOrder("interleaved", "hasty", seed) for seed in range(4))]
            for schedules, note in ((orders, "in other orders"), (overlaps, "interleaved, or with the caller waiting")):
                yield Variation([held, *map(held.plus, schedules)], f"Threads were run {note}.")

        onward = held.changed(Restore, chosen=lambda _: False)
        harness.stage(held)
        harness.run(onward)
        once = held.plus(Restore(function.snapshot()))
        left = "The second run began with what earlier calls had left in the arguments or in other state."
        if harness.cold.changes(everything):
            harness.run(onward)
            for pair in ([once, held.plus(Restore(function.snapshot()))], [held, once]):
                yield Variation(pair, left)
        yield Variation([held, held.plus(Restore(self._latest))], left)

        # Arithmetic changes a large number visibly, but on the GPU it could be taken for an index and end the context.
        for pattern in PATTERNS if harness.gpu else PATTERNS[::-1]:
            note = f"held zero in one run and {pattern.name} in the other"
            yield Variation([held, held.plus(Fill(pattern))], f"Fresh allocations {note}: unwritten memory is read.")
            banded = [held.plus(GuardBands(each, everywhere=True)) for each in (ZERO, pattern)]
            yield Variation(banded, f"The memory beside the arrays {note}, and is read.")
        yield Variation([held, held.plus(OTHER_CLOCKS[-1])], "The result follows the clock.")
        if self._observation.varies:
            yield Variation([plain] * self._chancy_runs)

    def _has_time(self) -> bool:
        return monotonic() + self._observation.seconds < self._end

    def _varies(self, variants: list[Conditions]) -> bool:
        first = self._harness.run(variants[0])
        later = (self._harness.run(variant) for variant in variants[1:] if self._has_time())
        return not first.error and any(outcome.digest != first.digest for outcome in later)

    def _watch(self, variants: list[Conditions]) -> Divergence | None:
        digests = set()

        def run(conditions: Conditions) -> Outcome:
            outcome = self._harness.run(conditions)
            digests.add(outcome.digest)
            return outcome

        found = earliest_divergence(LineTracer, run, variants, seconds=self._seconds / 4, go_on=self._has_time)
        self._varied_when_watched = len(digests) > 1 or (self._varied_when_watched and found is None)
        return found

    def _location(self, found: Divergence, note: str) -> Location:
        notes = [note] if note else []
        if not self._observation.varies:
            notes.append(f"As written, the result was the same in {self._observation.runs:,} runs.")
        if not self._varied_when_watched:
            notes.append("In the runs that were watched, this difference did not reach the result.")
        return at_divergence(found, self._function.name, self._provenance, notes)
