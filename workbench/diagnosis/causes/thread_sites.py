"""Finds the parallel regions and the starts of threads whose order changes a binary's output, by bisection."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from workbench.diagnosis.causes.machine_code import never_synchronizes
from workbench.execution.controls.threads_at_start import NO_ORDER, ORDERS, OneThread, ThreadTurns
from workbench.execution.injection.logs import Entry, read_logs
from workbench.execution.outcome import Outcome, varying_paths
from workbench.execution.programs.command import Command
from workbench.execution.programs.native_lines import function_names, path_of, source_lines
from workbench.execution.runner import Runner
from workbench.execution.targets.target import CannotRun
from workbench.execution.tracers.place import Place

_TRIES = (1, NO_ORDER, 2, 3, NO_ORDER, 4, 5, NO_ORDER, NO_ORDER)
"""The orders to compare with order 0. Turns hide a lost update, and reach only some of a site's calls, so the scheduler
gets its chances too."""
_TRIES_FOR_THE_REST = 4
_DIFFERING_PAIRS, _EQUAL_PAIRS = 3, 3
"""Whichever is reached first confirms a site, or acquits it."""
_SERIAL_RUNS, _SERIAL_RUNS_IF_NOISY = 4, 12
_MOST_CULPRITS = 3


class Site(NamedTuple):
    is_region: bool
    """Or else it starts threads."""
    entries: list[Entry]
    """What the library logged. A compiler can make several calls of one line."""


class Culprit(NamedTuple):
    is_region: bool
    binary: str
    place: Place
    """Without `-g` it has only a function, and in a stripped binary nothing."""
    serial: list[Outcome]
    """The runs, all equal, in which every site was serial."""
    outcomes: list[Outcome]
    """Those in which this one alone was not, in every order."""
    is_race: bool
    """Whether its threads can reach each other only through plain reads and writes, as no sound sum does."""


class _Difference(NamedTuple):
    sites: Sequence[Site]
    order: int
    outcomes: list[Outcome]


def find_culprits(runner: Runner) -> list[Culprit]:
    """Give those that were confirmed before the time ran out or a run failed. A script has none of its own."""
    if not isinstance(runner.target, Command) or runner.situation().libraries:
        return []
    search = _Search(runner, runner.target)
    with suppress(CannotRun):
        search.run()
    return search.culprits()


class _Search:
    """Runs are compared only if the same sites were serial, since a sound result may go with the number of threads."""

    def __init__(self, runner: Runner, command: Command) -> None:
        self._runner, self._command = runner, command
        self._serial: list[Outcome] = []
        self._others: list[Site] = []
        self._confirmed: list[_Difference] = []

    def run(self) -> None:
        self._serial.append(self._run((), 0))
        self._others = self._logged_sites()
        if not self._others or not self._is_stable_when_serial(2):
            return
        suspects: Sequence[Site] = self._others
        tries: Sequence[int] = _TRIES
        while (suspect := self._bisect(suspects, tries)) and (found := self._confirm(suspect)):
            found.outcomes.extend(self._run(found.sites, order) for order in ORDERS[1:] if order != found.order)
            is_noisy = bool(varying_paths(self._runner.baseline()))
            if not self._is_stable_when_serial(_SERIAL_RUNS_IF_NOISY if is_noisy else _SERIAL_RUNS):
                self._confirmed.clear()
                return
            self._confirmed.append(found)
            suspects = self._others = [site for site in self._others if site not in found.sites]
            if not suspects or len(self._confirmed) == _MOST_CULPRITS:
                return
            if (among_the_rest := self._first_to_differ([suspects], _TRIES[:_TRIES_FOR_THE_REST])) is None:
                return
            tries = (among_the_rest.order, *_TRIES)

    def culprits(self) -> list[Culprit]:
        return [self._culprit(found.sites[0], found.outcomes) for found in self._confirmed]

    def _run(self, sites: Sequence[Site], order: int) -> Outcome:
        numbers = frozenset(entry["line"] for site in sites for entry in site.entries)
        turns = ThreadTurns(order, numbers, math.ceil(2 * self._runner.as_written.seconds) + 1)
        outcome = self._runner.run(self._runner.held().minus(OneThread).plus(turns))
        if outcome.error:
            raise CannotRun(outcome.error)
        return outcome

    def _logged_sites(self) -> list[Site]:
        """Give none if the program's own threads wait for others, as a pool's do.

        Those cannot run serially. The line that starts them says nothing of their tasks, and any site could change
        their timing by its delays alone. A library's, such as CUDA's or MPI's, are only left out.
        """
        entries = [entry for log in read_logs(self._runner.injection.folder) for entry in log.entries["threads"]]
        waiting = {entry["line"]: entry["file"] for entry in entries if entry["event"] == "waits"}
        others = {entry["line"]: entry for entry in entries if entry["line"] not in waiting}
        if any(entry["file"] in waiting.values() for entry in others.values()):
            return []
        regions, starts = [], defaultdict(list)
        for number, entry in others.items():
            if entry["event"] == "region":
                regions.append(Site(True, [entry]))
            else:
                starts[self._places(entry) or number].append(entry)
        return regions + [Site(False, each) for each in starts.values()]

    def _is_stable_when_serial(self, runs: int) -> bool:
        """At least one run is new, to see a clock or the like that has moved on meanwhile."""
        for _ in range(max(runs - len(self._serial), 1)):
            self._serial.append(self._run((), 0))
            if self._serial[-1].digest != self._serial[0].digest:
                return False
            self._serial[-1].share_values_of(self._serial[0])
        return True

    def _bisect(self, sites: Sequence[Site], tries: Sequence[int]) -> _Difference | None:
        """A half is entered only if it was seen to differ, and never because the other was not."""
        while True:
            middle = len(sites) // 2
            found = self._first_to_differ([half for half in (sites[:middle], sites[middle:]) if half], tries)
            if found is None or len(found.sites) == 1:
                return found
            sites, tries = found.sites, (found.order, *_TRIES)

    def _first_to_differ(self, groups: Sequence[Sequence[Site]], tries: Sequence[int]) -> _Difference | None:
        forward: dict[int, Outcome] = {}
        for order in tries:
            for index, sites in enumerate(groups):
                if index not in forward:
                    forward[index] = self._run(sites, 0)
                if (outcome := self._run(sites, order)).digest != forward[index].digest:
                    return _Difference(sites, order, [forward[index], outcome])
        return None

    def _confirm(self, suspect: _Difference) -> _Difference | None:
        """On a busy machine an order can differ once by luck, so another gets a chance."""
        if self._differs_again(suspect):
            return suspect
        other = self._first_to_differ([suspect.sites], [order for order in _TRIES if order != suspect.order])
        return other if other and self._differs_again(other) else None

    def _differs_again(self, found: _Difference) -> bool:
        differing = equal = 0
        while differing < _DIFFERING_PAIRS and equal < _EQUAL_PAIRS:
            one, other = self._run(found.sites, 0), self._run(found.sites, found.order)
            found.outcomes.extend((one, other))
            if one.digest == other.digest:
                equal += 1
            else:
                differing += 1
        return differing == _DIFFERING_PAIRS

    def _culprit(self, site: Site, outcomes: list[Outcome]) -> Culprit:
        """A `parallel_for` may start the threads of innocent callers too. The caller is then the one to name."""
        entry = site.entries[0]
        places = self._places(entry) or (Place(),)
        innocent = [self._places(other.entries[0]) for other in self._others if not other.is_region]
        depth = 1
        while depth < len(places) and any(other[:depth] == places[:depth] for other in innocent):
            depth += 1
        binary = path_of(entry["file"], self._command)
        is_race = site.is_region and never_synchronizes(binary, entry["frames"][0])
        return Culprit(site.is_region, binary.name, places[depth - 1], self._serial, outcomes, is_race)

    def _places(self, entry: Entry) -> tuple[Place, ...]:
        """Innermost first. A region's first instruction may be that of a function which was inlined into it."""
        binary = path_of(entry["file"], self._command)
        if lines := source_lines(binary, entry["frames"]):
            return tuple(Place(*line) for line in (lines[-1:] if entry["event"] == "region" else lines))
        return tuple(Place(function=function) for function in function_names(binary, entry["frames"]))
