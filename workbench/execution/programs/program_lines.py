"""Applies `ignore=` and `mask=` to a program's text, watches what they take away, and quotes lines that changed."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from rapidfuzz.distance import Prefix

from workbench.core.digest import short_hash
from workbench.core.phrases import counted
from workbench.core.privacy import anonymous
from workbench.formats import printed_numbers
from workbench.formats.logs.results import new_hash

MASKED = "…"

_SHOWN_CHARACTERS = 120
_WATCHED_CHARACTERS = 4 << 20
_LONGEST_LINE = 16 << 20
"""A pattern sees a longer one in pieces."""
_NOT_TEXT = re.compile("(?:[\0\udc80-\udcff].{0,3}){4}")  # more than a stray NUL, or an accent in another encoding
_DIGIT = re.compile(r"\d")
_ANY_NUMBER = re.compile(rf"{printed_numbers.NUMBER.pattern}|0x[0-9a-f]+|\d+(?:\.\d+)*", printed_numbers.NUMBER.flags)
_LINE_ENDS = "\n\r\v\f\x1c\x1d\x1e\x85\u2028\u2029"


@dataclass
class Selection:
    """What the patterns leave of one run's text. The counts are complete once `pieces` is."""

    ignore: Sequence[re.Pattern[str]]
    mask: Sequence[re.Pattern[str]]

    lines: int = 0
    ignored: int = 0
    masked: int = 0
    first_ignored: dict[int, str] = field(default_factory=dict)
    """By line number."""
    later_ignored: tuple[bytes, bytes] = (b"", b"")
    """For the other ignored lines, a hash of the numbers that a pattern touches, and one of those beside them."""
    _ignored_characters: int = 0

    def pieces(self, text: Iterable[str]) -> Iterator[tuple[str, str]]:
        """Each without its ignored lines, and with an empty line in place of each of those."""
        is_mid_line = False
        for piece in _whole_lines(text):
            lines = piece.splitlines(keepends=True)
            first = self.lines + (0 if is_mid_line else 1)
            self.lines, is_mid_line = first + len(lines) - 1, piece[-1] not in _LINE_ENDS
            if not (self.ignore or self.mask):
                yield piece, piece
                continue
            kept = [self._kept(number, line) for number, line in enumerate(lines, first)]
            yield "".join(filter(None, kept)), "".join("\n" if line is None else line for line in kept)

    def _kept(self, number: int, line: str) -> str | None:
        if any(pattern.search(line) for pattern in self.ignore):
            self._watch(number, line)
            return None
        masked = line
        for pattern in self.mask:
            masked = pattern.sub(lambda match: match[0] and MASKED, masked)
        self.masked += 0 if masked == line else 1
        return masked

    def _watch(self, number: int, line: str) -> None:
        self.ignored += 1
        self._ignored_characters += len(line) + 64
        if self._ignored_characters <= _WATCHED_CHARACTERS:
            self.first_ignored[number] = line
        elif self.matches_a_digit(line):
            inside, beside = (" ".join(numbers).encode() for numbers in self.numbers_by_match(line))
            self.later_ignored = short_hash(self.later_ignored[0] + inside), short_hash(self.later_ignored[1] + beside)

    def matches_a_digit(self, line: str) -> bool:
        return any(_DIGIT.search(match[0]) for pattern in self.ignore for match in pattern.finditer(line))

    def numbers_by_match(self, line: str) -> tuple[list[str], list[str]]:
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

    def notes(self, label: str) -> dict[str, str]:
        share = f"of {counted(self.lines, 'line')} of {label}"
        notes = {"ignore": f"Ignored {self.ignored:,} {share}."} if self.ignore else {}
        return notes | ({"mask": f"Masked a part of {self.masked:,} {share}."} if self.mask else {})


class Verbatim:
    """One run's text as the patterns leave it, timings included."""

    def __init__(self, text: Iterable[str], selection: Selection, most_characters: int | None) -> None:
        self.selection, self.has_something = selection, False
        self._pieces: list[tuple[str, str]] = []
        whole, characters = new_hash(), 0
        for kept, spaced in selection.pieces(text):
            whole.update(kept.encode(errors="surrogateescape"))
            self.has_something |= bool(kept.replace(MASKED, "").strip() if selection.ignore or selection.mask else kept)
            if most_characters is None or characters <= most_characters:
                self._pieces.append((kept, spaced))
            characters += len(spaced)
        self.digest = whole.hexdigest()
        self.is_whole = most_characters is None or characters <= most_characters

    @property
    def text(self) -> str:
        """As far as it was kept."""
        return "".join(kept for kept, _ in self._pieces)

    @property
    def spaced(self) -> str:
        """With an empty line in place of each that is ignored."""
        return "".join(spaced for _, spaced in self._pieces)

    def numbered_lines(self) -> Iterator[tuple[int, str]]:
        lines = (line for _, spaced in self._pieces for line in spaced.splitlines(keepends=True))
        return (pair for pair in enumerate(lines, 1) if pair[0] not in self.selection.first_ignored)


@dataclass
class IgnoredWatch:
    """A pattern that spells out a timing was meant for that timing, and may take a result away with it."""

    label: str
    notes: dict[str, str] = field(default_factory=dict)
    inconclusive: str | None = None
    _changed_in_match: set[int] = field(default_factory=set)
    _changed_beside_match: dict[int, tuple[str, int]] = field(default_factory=dict)

    def compare(self, first: Selection, now: Selection, run: int) -> None:
        if self.inconclusive or (first.first_ignored, first.later_ignored) == (now.first_ignored, now.later_ignored):
            return
        olds, news = first.first_ignored.items(), now.first_ignored.items()
        if "ignored change" not in self.notes and (found := first_change(self.label, olds, news, run)):
            self.notes["ignored change"] = f"Ignored lines changed. {found}"
        for (number, old), (_, new) in zip(olds, news, strict=False):
            if old == new or not (first.matches_a_digit(old) or first.matches_a_digit(new)):
                continue
            (old_in, old_beside), (new_in, new_beside) = first.numbers_by_match(old), first.numbers_by_match(new)
            if old_in != new_in:
                self._changed_in_match.add(number)
            if old_beside != new_beside:
                self._changed_beside_match[number] = new, run
            if number in self._changed_in_match and number in self._changed_beside_match:
                found = change(f"Line {number:,} of {self.label}", old, *self._changed_beside_match[number])
                self.notes["ignored change"] = f"Ignored lines changed. {found}"
                self._give_up()
                return
        if len(olds) == len(news) and all(a != b for a, b in zip(first.later_ignored, now.later_ignored, strict=True)):
            self._give_up()

    def _give_up(self) -> None:
        self.inconclusive = "an ignored line has a changing number outside the pattern's match"
        self.notes["beside match"] = (
            "--ignore drops the whole line. To leave out only the match, use --mask or mask= in its place; "
            "to drop the line on purpose, let the pattern match all of it."
        )


def first_change(
    label: str,
    first: Iterable[tuple[int, str]],
    now: Iterable[tuple[int, str]],
    run: int,
    key: Callable[[str], object] = str,
) -> str | None:
    """The first two of these numbered lines that differ in their `key`, as a sentence."""
    for (number, old), (other_number, new) in itertools.zip_longest(first, now, fillvalue=(0, "")):
        if old != new and key(old) != key(new):
            return change(f"Line {number or other_number:,} of {label}", old, new, run)
    return None


def change(place: str, old: str, new: str, run: int) -> str:
    if _NOT_TEXT.search(old + new):
        return f"{place} differs between runs 0 and {run:,}, and is no text. `workbench compare` reads checkpoints."
    old, new = anonymous(old), anonymous(new)
    if old == new:
        return f"{place} differs between runs 0 and {run:,} in a folder, a name or a secret, which is not shown."
    if old[-1:] == new[-1:] == "\n" and "\n" not in (old, new):
        old, new = old[:-1], new[:-1]
    start = max(Prefix.similarity(old, new) - _SHOWN_CHARACTERS // 2, 0)
    was, became = (repr(line[start : start + _SHOWN_CHARACTERS]) if line else "absent" for line in (old, new))
    return f"{place} is {was} in run 0 and {became} in run {run:,}."


def _whole_lines(text: Iterable[str]) -> Iterator[str]:
    held = ""
    for piece in text:
        held += piece
        end = max(held.rfind("\n"), held.rfind("\r", 0, -1)) + 1
        if not end and len(held) > _LONGEST_LINE:
            end = len(held) - 1
        if end:
            yield held[:end]
            held = held[end:]
    if held:
        yield held
