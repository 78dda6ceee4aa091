"""Turns the text that a program wrote into an output, and watches the parts that are left out of it."""

from __future__ import annotations

import itertools
import pickle
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from rapidfuzz.distance import Prefix

from workbench.core import printed_numbers
from workbench.core.digest import short_hash
from workbench.core.phrases import counted
from workbench.core.privacy import anonymous
from workbench.core.text_file import COLOUR_CODE

Lines = dict[int, str]
"""By line number."""

_MASKED = "…"
_SHOWN_CHARACTERS = 120
_NOT_TEXT = re.compile("(?:[\0\udc80-\udcff].{0,3}){4}")  # more than a stray NUL, or an accent in another encoding
_DIGIT = re.compile(r"\d")
_ANY_NUMBER = re.compile(rf"{printed_numbers.NUMBER.pattern}|0x[0-9a-f]+|\d+(?:\.\d+)*", printed_numbers.NUMBER.flags)


@dataclass
class TextReader:
    """For one text output, over the runs of one study. The options are those of `Command`."""

    label: str
    numbers: str | None
    ignore: Sequence[re.Pattern[str]]
    mask: Sequence[re.Pattern[str]]
    exact: bool = False
    """Whether timings count too, as they do in digests and golden files that cover the text alone."""

    notes: dict[str, str] = field(default_factory=dict, init=False)
    """By topic, so that each is said once."""
    inconclusive: str | None = field(default=None, init=False)
    has_read_something: bool = field(default=False, init=False)
    latest: str = field(default="", init=False)
    """What was compared of the last run's text."""
    _latest_kept: Lines = field(default_factory=dict, init=False)
    _first: tuple[Lines, Lines] | None = field(default=None, init=False)
    _first_digest: bytes = field(default=b"", init=False)
    _changed_in_match: set[int] = field(default_factory=set, init=False)
    _changed_beside_match: dict[int, tuple[str, int]] = field(default_factory=dict, init=False)

    @property
    def as_log(self) -> str:
        """The last run's text, masked, and with an empty line in place of each that is ignored."""
        kept = self._latest_kept
        return "".join(kept.get(number, "\n") for number in range(1, max(kept, default=0) + 1))

    def read(self, path: Path, run: int) -> Any:
        kept, ignored = self._split(path.read_bytes().decode(errors="surrogateescape"))
        self._latest_kept = kept
        self._first = first_kept, first_ignored = self._first or (kept, ignored)
        if ignored != first_ignored and "beside match" not in self.notes:
            self._watch_ignored(first_ignored, ignored, run)
        compared = "".join(kept.values())
        if self.numbers is not None:
            return self._read_numbers(first_kept, kept, self.numbers, run)
        self.has_read_something |= bool(compared.replace(_MASKED, "").strip() if self.ignore or self.mask else compared)
        if "text" not in self.notes and (change := self._first_change(first_kept, kept, run)):
            self.notes["text"] = change
        self.latest = compared
        digest = short_hash(compared.encode(errors="surrogateescape")).hex()
        return f"{counted(len(kept), 'line')} with the hash {digest}"

    def _split(self, text: str) -> tuple[Lines, Lines]:
        """The lines to compare, masked, and those that are ignored."""
        lines = dict(enumerate(text.splitlines(keepends=True), 1))
        ignored = {number: line for number, line in lines.items() if any(p.search(line) for p in self.ignore)}
        kept = {number: self._masked(line) for number, line in lines.items() if number not in ignored}
        share = f"of {counted(len(lines), 'line')} of {self.label}"
        if self.ignore:
            self.notes.setdefault("ignore", f"Ignored {len(ignored):,} {share}.")
        if self.mask:
            masked = sum(line != lines[number] for number, line in kept.items())
            self.notes.setdefault("mask", f"Masked a part of {masked:,} {share}.")
        if self.numbers is not None:  # a colour code ends in a letter, which would make the next number a name
            kept = {number: COLOUR_CODE.sub(" ", line) for number, line in kept.items()}
        return kept, ignored

    def _masked(self, line: str) -> str:
        for pattern in self.mask:
            line = pattern.sub(lambda match: match[0] and _MASKED, line)
        return line

    def _watch_ignored(self, first: Lines, now: Lines, run: int) -> None:
        """A pattern that spells out a timing was meant for that timing, and may take a result away with it."""
        if "ignored change" not in self.notes and (change := self._first_change(first, now, run)):
            self.notes["ignored change"] = f"Ignored lines changed. {change}"
        for (number, old), new in zip(first.items(), now.values(), strict=False):
            if old == new or not (self._matches_a_digit(old) or self._matches_a_digit(new)):
                continue
            (old_in, old_beside), (new_in, new_beside) = self._numbers_by_match(old), self._numbers_by_match(new)
            if old_in != new_in:
                self._changed_in_match.add(number)
            if old_beside != new_beside:
                self._changed_beside_match[number] = new, run
            if number in self._changed_in_match and number in self._changed_beside_match:
                self.inconclusive = "an ignored line has a changing number outside the pattern's match"
                change = self._change(number, old, *self._changed_beside_match[number])
                self.notes["ignored change"] = f"Ignored lines changed. {change}"
                self.notes["beside match"] = (
                    "--ignore drops the whole line. To leave out only the match, use --mask or mask= in its place; "
                    "to drop the line on purpose, let the pattern match all of it."
                )
                return

    def _matches_a_digit(self, line: str) -> bool:
        return any(_DIGIT.search(match[0]) for pattern in self.ignore for match in pattern.finditer(line))

    def _numbers_by_match(self, line: str) -> tuple[list[str], list[str]]:
        """The numbers that a pattern to ignore touches, and those that no pattern does."""
        ignored, masked = (
            {place for pattern in patterns for match in pattern.finditer(line) for place in range(*match.span())}
            for patterns in (self.ignore, self.mask)
        )
        inside: list[str] = []
        beside: list[str] = []
        for number in _ANY_NUMBER.finditer(line):
            if masked.isdisjoint(places := range(*number.span())):
                (beside if ignored.isdisjoint(places) else inside).append(number[0])
        return inside, beside

    def _read_numbers(self, first: Lines, now: Lines, dtype: str, run: int) -> Any:
        text = "".join(now.values())
        numbers = printed_numbers.NUMBER.findall(text)
        self.has_read_something |= bool(numbers)
        output = printed_numbers.as_output(numbers, dtype)
        digest = short_hash(pickle.dumps(output))
        if first is now:
            self._first_digest = digest
            self.notes["numbers"] = f"Compared {counted(len(numbers), 'number')} in {self.label}, and no other text."
            if example := printed_numbers.decimal_comma(text):
                self.notes["comma"] = f"A comma separates numbers, so {example} is two, each with its own distance."
        elif digest == self._first_digest and self.inconclusive is None and first != now:
            self._explain_unseen_change(first, now, dtype, run)
        if isinstance(output, dict):
            self.notes["integers"] = f"{dtype} would round an integer, so the long ones are also compared exactly."
        return output

    def _explain_unseen_change(self, first: Lines, now: Lines, dtype: str, run: int) -> None:
        """The numbers came out as in run 0, though the text is not the same."""
        texts = "".join(first.values()), "".join(now.values())
        as_text = "leave out --numbers or numbers= to compare the text"
        wider = f"Read them as float64, or {as_text}." if dtype == "float32" else f"To see all digits, {as_text}."
        for find, doubt, advice in (
            (printed_numbers.NUMBER.findall, f"numbers changed in digits that {dtype} does not keep", wider),
            (
                printed_numbers.unread_numbers,
                "something changed that looks like a number and was not read as one",
                f"If it is no result, hide it with --mask or mask=; otherwise {as_text}.",
            ),
        ):
            if find(texts[0]) != find(texts[1]):
                self.inconclusive = doubt
                change = self._first_change(first, now, run, find) or self._first_change(first, now, run)
                self.notes["text"] = f"{change} {advice}"
                return
        if "text" not in self.notes and (change := self._first_change(first, now, run)):
            self.notes["text"] = f"The text between the numbers changed. {change}"

    def _first_change(self, first: Lines, now: Lines, run: int, key: Callable[[str], object] = str) -> str | None:
        """The first two lines that differ in their `key`, as a sentence."""
        pairs = itertools.zip_longest(first.items(), now.items(), fillvalue=(0, ""))
        for (number, old), (other_number, new) in pairs:
            if old != new and key(old) != key(new):
                return self._change(number or other_number, old, new, run)
        return None

    def _change(self, number: int, old: str, new: str, run: int) -> str:
        place = f"Line {number:,} of {self.label}"
        if _NOT_TEXT.search(old + new):
            return f"{place} differs between runs 0 and {run:,}, and is no text. `workbench compare` reads checkpoints."
        old, new = anonymous(old), anonymous(new)
        if old == new:
            return f"{place} differs between runs 0 and {run:,} in a folder or a name, which is not shown."
        start = max(Prefix.similarity(old, new) - _SHOWN_CHARACTERS // 2, 0)
        was, became = (repr(line[start : start + _SHOWN_CHARACTERS]) if line else "absent" for line in (old, new))
        return f"{place} is {was} in run 0 and {became} in run {run:,}."
