"""Does the output change when some warps of a kernel fall behind the others?"""

from __future__ import annotations

import itertools
import linecache
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from workbench.core.cuda.cxx_names import demangled, short_name
from workbench.core.cuda.instrumented import Warps
from workbench.core.phrases import counted, listed
from workbench.core.usercode import shown_path
from workbench.diagnosis.causes.evidence import Evidence, Knowledge, evidence_of, not_needed, not_run
from workbench.diagnosis.causes.other_inputs import with_other_inputs
from workbench.diagnosis.causes.reasoning.variation import explain
from workbench.diagnosis.causes.trials import LiveTrials
from workbench.diagnosis.known_causes import Cause
from workbench.execution.contrast import Contrast, contrast
from workbench.execution.controls.control import Conditions
from workbench.execution.controls.delays import Delays, Site
from workbench.execution.controls.patterns import NAN
from workbench.execution.function_runner import FunctionRunner
from workbench.execution.outcome import Outcome
from workbench.execution.separation import is_rounding_scale, standing_out
from workbench.execution.targets.target import CannotRun
from workbench.execution.tracers.place import Place
from workbench.measure.location import Location

NO_RAW_KERNEL = "The function reaches no raw kernel."

_REMEDY = (
    "Between two accesses to one place by different warps, of which one writes, put `__syncthreads()`. Between "
    "blocks, use an atomic or a second kernel; a flag must follow both `__threadfence()` and `__syncthreads()`."
)
_ACCESS = {"read": "the read", "write": "the write", "atomic": "the atomic operation", "copy": "the copy"}


def run(runner: FunctionRunner, knowledge: Knowledge) -> Iterator[Evidence]:
    if not runner.has_raw_kernels:
        yield not_needed(NO_RAW_KERNEL)
        return
    search = _RaceSearch(runner, knowledge)
    for undelayed in _baselines(runner, knowledge):
        for row in search.provoke(undelayed):
            yield row
            if row.cause is Cause.RACE:
                return
    yield from search.summary()


def instrumented(runner: FunctionRunner) -> Conditions:
    """The usual baseline, on the copies of the kernels."""
    if not runner.is_disposable:
        raise CannotRun("It could crash the process, so it needs a child.")
    conditions = runner.held().plus(Delays())
    runner.run(conditions)  # compiles them
    return conditions


def _baselines(runner: FunctionRunner, knowledge: Knowledge) -> Iterator[Conditions]:
    """Memory that is read too early may hold the right values already: zero, or those of an earlier call."""
    yield instrumented(runner)
    is_safe = Cause.UNINITIALIZED_MEMORY not in knowledge.causes and not runner.memory.fatal
    other = with_other_inputs(runner) or runner.held()
    yield replace(other.plus(Delays(NAN) if is_safe else Delays()), treatment=None)


class _RaceSearch:
    def __init__(self, runner: FunctionRunner, knowledge: Knowledge) -> None:
        self._runner = runner
        self._rounding = knowledge.explained_by(Cause.ROUNDING_ORDER)
        """The leaves in which only a change beyond rounding is news."""
        self._settled = knowledge.explained_by(Cause.OUTPUT_ORDER, Cause.UNKNOWN)
        self._sites: dict[Site, None] = {}
        self._alone: set[Site] = set()
        self._failures: dict[str, None] = {}
        self._first: Contrast | None = None
        self._runs = 0

    def provoke(self, undelayed: Conditions) -> Iterator[Evidence]:
        """At every access at once, and then at one at a time."""
        self._undelayed, self._baseline, self._seed = undelayed, self._runner.baseline(undelayed), self._runs
        self._treated: list[Outcome] = []
        if self._baseline[0].report(Delays).has_lost_exactness:
            self._rounding.update(self._baseline[0].digests)
        yield from self._explained(None)
        affordable = self._runner.affordable(2 * len(Warps) * len(self._sites), 0) // (2 * len(Warps))
        for site in sorted(self._sites, key=self._alone.__contains__)[:affordable]:
            self._alone.add(site)
            yield from self._explained(site)
        self._first = self._first or Contrast(self._baseline, self._treated)

    def summary(self) -> Iterator[Evidence]:
        assert self._first is not None
        if self._sites:
            kernels = listed([f"`{name}`" for name in dict.fromkeys(map(_kernel, self._sites))])
            alone = "each" if len(self._alone) == len(self._sites) else f"{len(self._alone):,} of them"
            yield evidence_of(
                self._first,
                f"In {counted(self._runs, 'run')}, delays in {kernels} provoked no race: at "
                f"{counted(len(self._sites), 'access')} to memory together, and at {alone} alone.",
            )
        elif not self._failures:
            yield not_run("No kernel ran whose CUDA source could be reached.")
        yield from map(not_run, self._failures)

    def _explained(self, site: Site | None) -> Iterator[Evidence]:
        if (treatment := self._telling(site)) is None:
            return
        found = contrast(self._runner, [treatment], self._undelayed, tries=2)
        paths = [path for path in found.paths if any(path in self._news(each) for each in found.treated)]
        if not paths:
            return
        outcomes = found.baseline[:2] + found.treated
        trials = LiveTrials(self._runner, [self._undelayed, treatment], outcomes, may_trace=False)
        for row in sorted(explain(outcomes, paths, trials), key=lambda row: row.cause is not Cause.RACE):
            if row.cause is Cause.RACE:
                yield self._race(found, row)
            is_known = self._rounding.issuperset(row.outputs)
            is_small = row.cause is Cause.ROUNDING_ORDER and all(is_rounding_scale(outcomes, at) for at in row.outputs)
            (self._rounding if is_small else self._settled).update(row.outputs)
            if not is_known:
                yield replace(row, conclusion=f"The output changes when warps are delayed. {row.conclusion}")

    def _telling(self, site: Site | None, *, is_after: bool = False) -> Conditions | None:
        """The first choice of warps whose delay changes the output."""
        place = "every access" if site is None else _described(site)
        for warps in Warps:
            fields = {"warps": warps, "site": site, "is_after": is_after, "seed": self._seed}
            treatment = self._undelayed.changed(Delays, f"warps delayed at {place}", **fields)
            outcome = self._runner.run(treatment)
            self._runs += 1
            self._treated.append(outcome)
            self._sites |= dict.fromkeys(outcome.report(Delays).sites)
            self._failures |= dict.fromkeys(outcome.report(Delays).failures)
            if outcome.digest == self._baseline[0].digest:
                outcome.leaves = self._baseline[0].leaves  # or memory would grow with the runs
            elif self._news(outcome):
                return treatment
            elif len(self._treated) > len(self._baseline):
                self._treated.pop()
        return None

    def _news(self, outcome: Outcome) -> set[str]:
        paths = set(standing_out(self._baseline, outcome)) - self._settled
        return paths - {path for path in paths & self._rounding if is_rounding_scale([*self._baseline, outcome], path)}

    def _race(self, found: Contrast, row: Evidence) -> Evidence:
        conclusion = "The output changes, by more than rounding or order, when some warps are delayed"
        if (site := self._racing_site(row.outputs)) is None:
            return evidence_of(found, f"{conclusion}.", cause=Cause.RACE, subject=row.subject, remedy=_REMEDY)
        return evidence_of(
            found,
            f"{conclusion} before {_described(site)}.",
            cause=Cause.RACE,
            subject=f"the kernel `{_kernel(site)}`",
            outputs=row.outputs,
            remedy=_REMEDY,
            where=self._location(site),
        )

    def _racing_site(self, paths: tuple[str, ...]) -> Site | None:
        """A delay anywhere on the way to the racing access shows the race. A delay just after it does not."""
        self._settled |= self._baseline[0].digests.keys() - set(paths)
        affordable = self._runner.affordable(2 * len(Warps) * len(self._sites), 0) // len(Warps)
        last = None
        for site in filter(self._telling, itertools.islice(list(self._sites), affordable)):
            if self._telling(site, is_after=True) is None:
                return site
            last = site if last is None or site.access.kind != "read" else last
        return last

    def _location(self, site: Site) -> Location:
        file, line, text = _source_line(site)
        place = Place(file, line, text=text, kernel=demangled(site.access.function))
        return Location.at(place, self._runner.target.name, self._runner.provenance)


def _kernel(site: Site) -> str:
    return short_name(demangled(site.access.function))


def _described(site: Site) -> str:
    return f"{_ACCESS[site.access.kind]} on line {site.access.line} of `{_kernel(site)}`"


def _source_line(site: Site) -> tuple[str, int, str]:
    file, line = site.access.file, site.access.line
    is_main = Path(file).name == Path(site.source.path).name
    text = site.source.text.split("\n")[line - 1] if is_main else linecache.getline(file, line)
    return (
        f"<source of {_kernel(site)}>" if is_main and not site.source.read_at else shown_path(file),
        line,
        text.strip(),
    )
