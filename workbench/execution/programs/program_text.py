"""Turns a text that a program wrote into an output, and watches the parts that are left out of it."""

from __future__ import annotations

import codecs
import re
import sys
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from workbench.core.credentials import is_secret
from workbench.core.phrases import counted
from workbench.core.privacy import anonymous
from workbench.execution.programs.program_lines import MASKED, IgnoredWatch, Selection, Verbatim, change, first_change
from workbench.execution.programs.program_numbers import NumberReader
from workbench.formats.logs import doubts, event_files
from workbench.formats.logs.results import Results
from workbench.formats.logs.timings import Timing, Timings, changed_date_of_another_year, differing
from workbench.formats.text_file import TextFile

MAX_CHARACTERS = 32 << 20
_BLOCK_BYTES = 1 << 20


@dataclass
class _Run:
    verbatim: Verbatim
    results: Results | None
    """None where the text counts as it is."""

    @property
    def counts_verbatim(self) -> bool:
        return self.results is None or not self.results.sets_something_aside

    @property
    def value(self) -> str:
        if self.results is not None and not self.counts_verbatim:
            return f"{counted(self.results.line_count, 'line')} with the hash {self.results.digest}"
        selection = self.verbatim.selection
        return f"{counted(selection.lines - selection.ignored, 'line')} with the hash {self.verbatim.digest}"


@dataclass
class TextReader:
    """For one text output, over the runs of one study. The options are those of `Command`."""

    label: str
    numbers: str | None
    ignore: Sequence[re.Pattern[str]]
    mask: Sequence[re.Pattern[str]]
    exact: bool = False
    """Whether timings count too, as they do in digests and golden files that cover the text alone."""
    counted_timings: Collection[Timing] = ()

    notes: dict[str, str] = field(default_factory=dict, init=False)
    """By topic, so that each is said once."""
    inconclusive: str | None = field(default=None, init=False)
    has_read_something: bool = field(default=False, init=False)
    changed_timings: dict[Timing, None] = field(default_factory=dict, init=False)
    """Those that have differed between runs whose results were equal."""
    _first: _Run | None = field(default=None, init=False)
    _latest: _Run | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        self._ignored = IgnoredWatch(self.label)
        self._numbers = NumberReader(self.label, self.numbers) if self.numbers else None

    @property
    def latest(self) -> str:
        """What was compared of the last run's text. Of a long text, the start, and a hash for the rest."""
        if (run := self._latest) is None or self._numbers:
            return ""
        if run.results is not None and not run.counts_verbatim:
            return run.results.text
        rest = "" if run.verbatim.is_whole else f"\nand more, with the hash h{run.verbatim.digest}\n"
        return run.verbatim.text + rest

    @property
    def latest_timings(self) -> Timings:
        return self._latest.results.timings if self._latest and self._latest.results else Timings()

    @property
    def as_log(self) -> str:
        """The last run's text, masked, and with an empty line in place of each that is ignored.

        Of a text that is too long for `PrintedLogs`, only so much that it still is.
        """
        return self._latest.verbatim.spaced if self._latest else ""

    def read(self, path: Path, run: int) -> Any:
        """The run's value, which depends on this text alone."""
        if not self.exact and event_files.is_event_log(path) and not event_files.can_be_read():
            self.inconclusive = f"{self.label} was not read, since that needs TensorBoard (pip install tensorboard)"
            return "an event file"
        self._latest = now = self._read(path)
        self._first = first = self._first or now
        self.notes = now.verbatim.selection.notes(self.label) | self.notes
        self._ignored.compare(first.verbatim.selection, now.verbatim.selection, run)
        self.notes |= self._ignored.notes
        self.inconclusive = self._ignored.inconclusive or self.inconclusive
        if self._numbers:
            output = self._numbers.read(first.verbatim, now.verbatim, run)
            self.notes |= self._numbers.notes
            self.inconclusive = self.inconclusive or self._numbers.inconclusive
            self.has_read_something = self._numbers.has_read_something
            return output
        self.has_read_something |= self._has_something(now)
        if now.value != first.value:
            if "text" not in self.notes:
                self.notes["text"] = self._difference(first, now, run)
        elif first.results and now.results and not self.inconclusive:
            self.changed_timings |= dict.fromkeys(differing(first.results.timings, now.results.timings))
            self._watch_doubts(first.results, now.results, run)
        return now.value

    def _read(self, path: Path) -> _Run:
        most = None if self._numbers else MAX_CHARACTERS
        if self.exact:
            return _Run(Verbatim(_as_utf8(path), self._selection(), most), None)
        source: TextFile | event_files.EventLog
        if event_files.is_event_log(path):
            source, is_plain = event_files.EventLog(path, sys.maxsize), False
        else:
            source = TextFile(path, sys.maxsize, "")
            if source.is_binary():
                return _Run(Verbatim(_as_utf8(path), self._selection(), most), None)
            is_plain = not source.is_packed and not (source.is_wide and (self.numbers or self.ignore or self.mask))
        verbatim = Verbatim(_as_utf8(path) if is_plain else source.text(), self._selection(), most)
        if self._numbers:
            return _Run(verbatim, None)
        for known in (self._latest, self._first):
            if known and (known.verbatim.digest, known.verbatim.selection.lines) == (
                verbatim.digest,
                verbatim.selection.lines,
            ):
                return _Run(verbatim, known.results)
        text = source.text()
        if self.ignore or self.mask:
            text = (spaced for _, spaced in self._selection().pieces(text))
        return _Run(verbatim, Results(text, self.counted_timings))

    def _selection(self) -> Selection:
        return Selection(self.ignore, self.mask)

    def _has_something(self, run: _Run) -> bool:
        if run.results is None or run.counts_verbatim:
            return run.verbatim.has_something
        return self.has_read_something or not run.results.is_whole or bool(run.results.text.replace(MASKED, "").strip())

    def _difference(self, first: _Run, now: _Run, run: int) -> str:
        lines = first.results.first_difference(now.results) if first.results and now.results else None
        both_verbatim = first.counts_verbatim and now.counts_verbatim
        if lines and (line := lines[0] or lines[1]):
            place = f"Line {line.number:,} of {self.label}"
            if line.step and line.step not in line.text.replace(":", "").replace("=", " "):
                place += f", at {anonymous(line.step)},"
            if any(each and each.has_a_secret for each in lines):
                return f"{place} differs between runs 0 and {run:,}. It may hold a secret, and is not shown."
            if not both_verbatim or line.step:
                old, new = (each.text if each else "" for each in lines)
                return change(place, old, new, run)
        if both_verbatim:
            ours, theirs = first.verbatim.numbered_lines(), now.verbatim.numbered_lines()
            if not first.verbatim.is_whole:
                ours, theirs = (iter(each) for each in zip(*zip(ours, theirs, strict=False), strict=True))
            if found := first_change(self.label, ours, theirs, run):
                return found
        is_whole = first.verbatim.is_whole and (first.results is None or first.results.is_whole)
        where = "in its layout" if is_whole else "beyond the part that is kept to be shown"
        return f"Runs 0 and {run:,} differ in {self.label}, {where}. Keep two such texts for `workbench compare`."

    def _watch_doubts(self, first: Results, now: Results, run: int) -> None:
        changed = first.changed_doubts(now)
        if dates := changed_date_of_another_year(first.timings, now.timings):
            changed = changed | {"a date": dates}
        if not changed:
            return
        self.inconclusive = f"in {self.label}, {doubts.clause([anonymous(name) for name in changed])}"
        name, values = next(iter(changed.items()))
        example = ""
        if values and not is_secret(name, values[0]):
            example = anonymous(f"In {self.label}, {name} is {values[0]} in run 0 and {values[1]} in run {run:,}. ")
        self.notes["doubt"] = f"{example}If it is no result, hide it with --mask or mask=."


def _as_utf8(path: Path) -> Iterator[str]:
    """Byte for byte, whatever the encoding is."""
    with path.open("rb") as file:
        yield from codecs.iterdecode(iter(lambda: file.read(_BLOCK_BYTES), b""), "utf-8", "surrogateescape")
