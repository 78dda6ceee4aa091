"""Lets the first lines that a long job prints stand for the job, where it has no steps that can be counted."""

from __future__ import annotations

import enum
import itertools
import math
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
_BUFFERED_BURSTS, _STEADY_BURSTS = 2, 5
_FRACTION = re.compile(r"\d\.\d")


class StillRunning(Exception):
    """The run has no result that later ones could be compared with. Make it again."""


class _Stage(enum.Enum):
    WAITING = enum.auto()
    """Most jobs end by themselves, and are run just as they are."""
    CHOOSING = enum.auto()
    CUT = enum.auto()
    WHOLE = enum.auto()


class FirstLines:
    """Only the stream with the most results is compared, since nothing says how far the other has got by then."""

    def __init__(self, patience: float, seconds: float, lines: int | None) -> None:
        """A job that outlasts its `patience` is ended after these `lines`, or else after those of so many `seconds`."""
        self._patience, self._seconds, self._wanted = patience, seconds, lines
        self._stage, self._end = _Stage.WAITING, EarlyEnd()
        self.count: int | None = None
        """The lines with results that stand for the job. None if it goes to its end."""
        self.unless: Path | None = None
        """A file that the next run makes if it counts its own steps."""

    def limited(self, invocation: Invocation) -> Invocation:
        if self._stage is _Stage.WHOLE:
            return invocation
        if self._stage is _Stage.WAITING:
            return invocation._replace(early_end=EarlyEnd(self._patience, bursts=_BUFFERED_BURSTS, unless=self.unless))
        end = self._end
        if self._stage is _Stage.CHOOSING and self._wanted:
            end = EarlyEnd(lines=self._wanted, unless=self.unless)
        elif self._stage is _Stage.CHOOSING:
            end = EarlyEnd(self._seconds, bursts=_STEADY_BURSTS, unless=self.unless)
        return invocation._replace(environment=_line_buffered(invocation.environment), early_end=end)

    def cut(self, run: FinishedRun, ignore: Sequence[re.Pattern[str]]) -> FinishedRun | None:
        """Give what is compared of a run. None if it was ended too soon, and the next one will go further."""
        was_ended = run.report.was_ended_early
        if self._stage is _Stage.WAITING:
            self._stage = _Stage.CHOOSING if was_ended else _Stage.WHOLE
            if was_ended:
                raise StillRunning
        if self._stage is _Stage.WHOLE:
            return run
        paths = {"stdout": run.stdout, "stderr": run.stderr}
        if self._stage is _Stage.CHOOSING and not (was_ended and self._choose(paths, ignore)):
            self._stage = _Stage.WHOLE  # in which its lines are buffered as the user has them
            raise StillRunning
        (stream,) = self._end.streams
        numbers = Results(_lines(paths[stream], ignore)).line_numbers[: self.count]
        if was_ended and len(numbers) != self.count:
            self._end = self._end._replace(lines=2 * self._end.lines)
            return None
        for name, path in paths.items():
            _keep_lines(path, max(numbers, default=0) if name == stream else 0)
        return run._replace(report=run.report._replace(written={}))

    def _choose(self, paths: Mapping[str, Path], ignore: Sequence[re.Pattern[str]]) -> bool:
        """False if it prints only its progress. No run must print more than this one, for it may then fall silent."""
        results = {name: Results(_lines(path, ignore)) for name, path in paths.items()}
        fractions = {name: len(_FRACTION.findall(each.text)) for name, each in results.items()}
        stream = max(paths, key=lambda name: (fractions[name], results[name].line_count))
        numbers = results[stream].line_numbers
        if not numbers or not (self._wanted or fractions[stream]):
            return False
        share = 1 / _MARGIN if results[stream].is_whole else 1 / 2
        self.count = min(self._wanted, len(numbers)) if self._wanted else math.ceil(share * len(numbers))
        lines = min(math.ceil(_MARGIN * numbers[self.count - 1]), numbers[-1])
        self._stage, self._end = _Stage.CUT, EarlyEnd(lines=lines, streams=(stream,))
        return True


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
