"""Lets the first lines that a long job prints stand for the job, where it has no steps that can be counted."""

from __future__ import annotations

import enum
import itertools
import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from workbench.execution.isolation.messages import EarlyEnd
from workbench.execution.isolation.workspace import FinishedRun, Invocation
from workbench.formats.logs.results import Results

_MARGIN = 1.25
"""A run goes this much further than needed, since some of its lines may be progress bars."""
_FRACTION = re.compile(r"\d\.\d")


class StillRunning(Exception):
    """The run was ended without a result. Make it again."""


class _Stage(enum.Enum):
    WAITING = enum.auto()
    """Most jobs end by themselves, and are run just as they are."""
    CHOOSING = enum.auto()
    CUT = enum.auto()
    WHOLE = enum.auto()


class FirstLines:
    def __init__(self, patience: float, seconds: float, lines: int | None) -> None:
        """A job that outlasts its `patience` is ended after these `lines`, or else after those of so many `seconds`."""
        self._patience, self._seconds, self._wanted = patience, seconds, lines
        self._stage = _Stage.WAITING if patience else _Stage.CHOOSING
        self._is_line_buffered = not patience
        self._counts: dict[str, int] = {}
        """By stream, the lines with results that are compared."""
        self._end = EarlyEnd()
        self.unless: Path | None = None
        """A file that the next run makes if it counts its own steps."""

    @property
    def count(self) -> int | None:
        """The lines that stand for the job. None if it goes to its end."""
        return max(self._counts.values()) if self._stage is _Stage.CUT else None

    def limited(self, invocation: Invocation) -> Invocation:
        steadily = EarlyEnd(self._seconds, while_printing=True, unless=self.unless)
        ends = {
            _Stage.WAITING: EarlyEnd(self._patience, unless=self.unless),
            _Stage.CHOOSING: EarlyEnd(lines=self._wanted, unless=self.unless) if self._wanted else steadily,
            _Stage.CUT: self._end,
        }
        environment = _line_buffered(invocation.environment) if self._is_line_buffered else invocation.environment
        return invocation._replace(environment=environment, early_end=ends.get(self._stage))

    def cut(self, run: FinishedRun, ignore: Sequence[re.Pattern[str]]) -> FinishedRun | None:
        """Give what is compared of a run. None if it was ended too soon, and the next one will go further."""
        if self._stage is not _Stage.CUT and not run.report.was_ended_early:
            self._stage = _Stage.WHOLE
            return run
        if self._stage is _Stage.WAITING:
            self._stage, self._is_line_buffered = _Stage.CHOOSING, True
            raise StillRunning
        streams = {"stdout": run.stdout, "stderr": run.stderr}
        results = {name: Results(_lines(path, ignore)) for name, path in streams.items()}
        if self._stage is _Stage.CHOOSING:
            self._choose(streams, results)
        numbers = {name: results[name].line_numbers[: self._counts[name]] for name in streams}
        is_whole = all(len(numbers[name]) == self._counts[name] for name in self._end.streams)
        if run.report.was_ended_early and not is_whole:
            self._end = self._end._replace(lines=2 * self._end.lines)
            return None
        for name, path in streams.items():
            _keep_lines(path, max(numbers[name], default=0))
        return run._replace(report=run.report._replace(status=0 if is_whole else run.report.status, written={}))

    def _choose(self, streams: Mapping[str, Path], results: Mapping[str, Results]) -> None:
        if not (self._wanted or any(_FRACTION.search(each.text) for each in results.values())):
            self._stage = _Stage.WHOLE  # it prints only its progress
            raise StillRunning
        for name, found in results.items():
            count = len(found.line_numbers) if found.is_whole else len(found.line_numbers) // 2
            self._counts[name] = min(count, self._wanted or count)
        longer = max(streams, key=lambda name: results[name].line_count)
        printed = sum(1 for _ in _lines(streams[longer], ()))
        self._stage, self._end = _Stage.CUT, EarlyEnd(lines=int(_MARGIN * printed) + 1, streams=(longer,))


def _lines(path: Path, ignore: Sequence[re.Pattern[str]]) -> Iterator[str]:
    with path.open(encoding="utf-8", errors="replace", newline="\n") as file:
        for line in file:
            yield "\n" if any(pattern.search(line) for pattern in ignore) else line


def _keep_lines(path: Path, count: int) -> None:
    with path.open("rb") as file:
        size = sum(map(len, itertools.islice(file, count)))
    os.truncate(path, size)


def _line_buffered(environment: Mapping[str, str]) -> dict[str, str]:
    """Into a pipe, a program would print in blocks of a hundred lines or more."""
    variables = {**environment, "PYTHONUNBUFFERED": "1", "GFORTRAN_UNBUFFERED_PRECONNECTED": "y"}
    if shutil.which("stdbuf", path=os.defpath) is None:
        return variables
    words = ["stdbuf", "--output=L", "printenv", "LD_PRELOAD"]
    library = subprocess.run(words, capture_output=True, text=True, env={"PATH": os.defpath}, check=False).stdout
    return variables | {"LD_PRELOAD": f"{variables.get('LD_PRELOAD', '')} {library}".strip(), "_STDBUF_O": "L"}
