"""What the parts of one shape of line are: named values, their labels, and other words."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from workbench.formats.logs import columns, shapes
from workbench.formats.logs.columns import Role

if TYPE_CHECKING:
    from workbench.formats.logs.tables import TableHeader

MASK = "…"

_PUNCTUATION = re.compile(r"[\s|,;:='\"{}\[\]()]*")
_RULE = re.compile(r"([-=─━═])\1{3,}")
_ONLY_A_RULE = re.compile(r"[-=+|:\s─-╿]+")
_MASKS = re.compile(rf"\s*{MASK}(?:[\s,/:(]*{MASK}\)?)*")
_PADDING = re.compile(rf"\s{{2,}}(?=[|=:]|{shapes.ANY}|{MASK})|(?:(?<=[|=:{MASK}])|(?<={shapes.ANY}))\s{{2,}}")
_SPACES = re.compile(r"\s{2,}")


class Words(NamedTuple):
    text: str


class Label(NamedTuple):
    """A value's name, or punctuation."""

    text: str


class Value(NamedTuple):
    text: str
    name: str
    role: Role
    unit: str = ""
    """As printed after it."""
    counter: int | None = None
    """Its rank as a step, where its place gives it one that its name does not."""


Part = Words | Label | Value


@dataclass(frozen=True, eq=False)
class Layout:
    parts: Sequence[Part] = ()
    """Together they are the numbered shape."""
    left_out: str | None = None
    """What the line is, if only its doubtful values are looked at."""
    header: TableHeader | None = None
    braces: int = 0
    """How many it opens, less how many it closes."""

    @cached_property
    def shape(self) -> str:
        return "".join(part.text + part.unit if isinstance(part, Value) else part.text for part in self.parts)

    @cached_property
    def values(self) -> list[Value]:
        return [part for part in self.parts if isinstance(part, Value)]

    @cached_property
    def is_masked(self) -> bool:
        return self.left_out is not None or any(value.role is not Role.RESULT for value in self.values)

    @cached_property
    def words(self) -> str:
        """Punctuation alone only separates the values, but among words it may be part of a generated text."""
        if self.left_out is not None:
            return ""
        pieces = [part.text for part in self.parts if isinstance(part, Words)]
        if len(self.parts) == len(pieces) == 1:
            return self._unpadded(pieces[0]) if pieces[0].strip(' \t,;|"{}[]') else ""
        around = " \t,;|()[]" if self.is_masked else " \t,;|"
        words = " ".join(piece.strip(around) for piece in pieces if not _PUNCTUATION.fullmatch(piece))
        if self._has_no_result and not any(map(_says_something, words.split())):
            return ""
        return self._unpadded(words)

    @cached_property
    def _has_no_result(self) -> bool:
        return self.is_masked and all(value.role is not Role.RESULT for value in self.values)

    @cached_property
    def results(self) -> str:
        """The line with a mask for all that is no result. Empty if nothing else is left."""
        if self.left_out is not None:
            return ""
        if self._has_no_result and not self.words:
            return ""
        line = self._unpadded("".join(map(_shown, self.parts)))
        return _MASKS.sub(f" {MASK}", line).strip() if self.is_masked else line

    def _unpadded(self, text: str) -> str:
        """The width of a timing decides the padding and the rules of its whole table."""
        if self.is_masked or _ONLY_A_RULE.fullmatch(text):
            text = _RULE.sub(r"\1\1\1", text)
        if "  " not in text:
            return text
        if self.header is not None or (not self.values and columns.mentions_time(text)):
            return _SPACES.sub(" ", text).strip()
        return _PADDING.sub(" ", text)


def _says_something(word: str) -> bool:
    return word.strip("-=•.,:;|()[]<>/%") != ""


def _shown(part: Part) -> str:
    if not isinstance(part, Value):
        return part.text
    return part.text + part.unit if part.role is Role.RESULT else MASK
