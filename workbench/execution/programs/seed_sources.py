"""Tells from what runs have logged where a program takes its seeds, and gives the controls that replace them all."""

from __future__ import annotations

import linecache
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from workbench.execution.controls.control import Control, Setting
from workbench.execution.controls.listing_order import Line
from workbench.execution.controls.recording import FIXED_DURATIONS, GivenSeeds, fixed_clock
from workbench.execution.controls.seed import HashSeed, Seed
from workbench.execution.injection.logs import Entry, ProcessLog
from workbench.execution.injection.seeds import Event, without_discarded_entropy
from workbench.execution.programs.command import Command
from workbench.execution.programs.native_lines import sites_by_line

_OF_A_GENERATOR = re.compile(r"seed|rng|mt19937|random_engine|minstd|ranlux", re.IGNORECASE)
_ASSIGNED = re.compile(r"(\w+)\s*=[^=]")
_LINES_TO_A_USE = 10
_PRINTS = re.compile(r"print|\b(?:cout|cerr|clog)\b")


class LoggedSeeds(NamedTuple):
    """Of one run."""

    generators: Sequence[Entry]
    clock: Sequence[Entry]
    seconds: float
    runs_python: bool = True


class ClockReading(NamedTuple):
    line: Line | None
    sites: Sequence[int]


@dataclass(frozen=True)
class SeedSources:
    """Those that only a log can show. A script's unseeded generators and its hashes are replaced without one."""

    is_native: bool = False
    changing_lines: tuple[Line, ...] = ()
    """Where a seed is given that is another in each run."""
    clock_sites: tuple[int, ...] = ()
    timer_sites: tuple[int, ...] = ()
    """Where a binary reads the clock to seed an engine, and where for anything else."""
    draws_without_a_seed: bool = False
    seconds: float = 0.0
    """How long a run takes."""

    @classmethod
    def logged(cls, command: Command, one: LoggedSeeds, other: LoggedSeeds, *, is_native: bool) -> SeedSources:
        readings = clock_readings(one.clock, command)
        seeds = tuple(site for each in readings if names_a_seed(each.line) for site in each.sites)
        timers = tuple(site for each in readings for site in each.sites if site not in seeds)
        lines = tuple(changing_seeds(one.generators, other.generators))
        return cls(is_native, lines, seeds, timers, draws_without_a_seed(one.generators), one.seconds)

    @property
    def has_changing_seeds(self) -> bool:
        return bool(self.changing_lines or self.clock_sites)

    @property
    def leaves_a_seed_to_chance(self) -> bool:
        return self.has_changing_seeds or self.draws_without_a_seed

    def replaced_by(self, seed: int, command: Command, *, with_another_clock: bool = False) -> list[Control[Any]]:
        settings = [FIXED_DURATIONS] if with_another_clock else []
        if HashSeed.is_left_to_chance(command.environment):
            settings.append(HashSeed.of(seed + 1))
        if (timers := self.timer_sites if with_another_clock else ()) or self.clock_sites:
            settings.append(fixed_clock(self.clock_sites, seed + 1, self.seconds, timers))
        return [Seed(seed), GivenSeeds(self.changing_lines, self.is_native, seed), Setting.combined(settings)]


def generators_in(logs: Iterable[ProcessLog]) -> list[Entry]:
    """Give what a run's processes logged of seeds and draws."""
    return without_discarded_entropy([entry for log in logs for entry in log.entries["generator"]])


def draws_without_a_seed(entries: Iterable[Entry]) -> bool:
    seeded = set()
    for entry in entries:
        if entry["event"] == Event.SEEDED:
            seeded.add(entry["name"])
        elif entry["event"] == Event.UNSEEDED or (
            entry["event"] == Event.DRAWN and f"{entry['name']}.seed" not in seeded
        ):
            return True
    return False


def seeds_by_line(entries: Iterable[Entry], event: Event) -> dict[Line, list[tuple[str, int]]]:
    """Give for each line the names and seeds that a run's processes logged, whichever came first."""
    found: dict[Line, list[tuple[str, int]]] = defaultdict(list)
    for entry in entries:
        if entry["event"] == event:
            found[entry["file"], entry["line"]].append((entry["name"], entry["seed"]))
    return {line: sorted(seen) for line, seen in found.items()}


def changing_seeds(one: Iterable[Entry], other: Iterable[Entry]) -> dict[Line, str]:
    """Give for each line whose seed is another in each of two runs the function that takes it."""
    a, b = (seeds_by_line(entries, Event.SEEDED) for entries in (one, other))
    return {line: seeds[0][0] for line, seeds in a.items() if line in b and seeds != b[line]}


def clock_readings(entries: Iterable[Entry], command: Command) -> list[ClockReading]:
    """Without those that the C++ library's own code makes, as `wait_for` does."""
    return [ClockReading(*each) for each in sites_by_line(entries, command, names_a_seed, own_only=True).items()]


def names_a_seed(line: Line | None) -> bool:
    """Whether its statement does, or one soon after that uses the variable which it sets."""
    if line is None:
        return False
    file, number = line
    statement = _code_at(file, number)
    if (before := _code_at(file, number - 1)).endswith(("(", "=", ",")):
        statement = before + statement
    uses = []
    if assigned := _ASSIGNED.search(statement):
        later = (_code_at(file, number + ahead) for ahead in range(1, _LINES_TO_A_USE + 1))
        uses = [code for code in later if re.search(rf"[({{]\s*(?:\([\w ]+\)\s*)?{assigned[1]}\s*[)}}.]", code)]
    return any(_OF_A_GENERATOR.search(code) and not _PRINTS.search(code) for code in (statement, *uses))


def _code_at(file: str, number: int) -> str:
    return linecache.getline(file, number).partition("//")[0].strip()
