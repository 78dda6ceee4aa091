"""Reads a program's text as an array of its numbers, and watches the text between them."""

from __future__ import annotations

import pickle
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from workbench.core.digest import short_hash
from workbench.core.phrases import counted
from workbench.execution.programs.program_lines import Verbatim, first_change
from workbench.formats import printed_numbers
from workbench.formats.text_file import COLOUR_CODE


@dataclass
class NumberReader:
    """For one text, over the runs of one study."""

    label: str
    dtype: str

    notes: dict[str, str] = field(default_factory=dict)
    inconclusive: str | None = None
    has_read_something: bool = False
    _first_digest: bytes = b""

    def read(self, first: Verbatim, now: Verbatim, run: int) -> Any:
        text = _without_colours(now.text)
        numbers = printed_numbers.NUMBER.findall(text)
        self.has_read_something |= bool(numbers)
        output = printed_numbers.as_output(numbers, self.dtype)
        digest = short_hash(pickle.dumps(output))
        if first is now:
            self._first_digest = digest
            self.notes["numbers"] = f"Compared {counted(len(numbers), 'number')} in {self.label}, and no other text."
            if example := printed_numbers.decimal_comma(text):
                self.notes["comma"] = f"A comma separates numbers, so {example} is two, each with its own distance."
        elif digest == self._first_digest and self.inconclusive is None and first.digest != now.digest:
            self._explain_unseen_change(first, now, run)
        if isinstance(output, dict):
            exactly = "so the long ones are also compared exactly"
            self.notes["integers"] = f"{self.dtype} would round an integer, {exactly}."
        return output

    def _explain_unseen_change(self, first: Verbatim, now: Verbatim, run: int) -> None:
        """The numbers came out as in run 0, though the text is not the same."""
        texts = _without_colours(first.text), _without_colours(now.text)
        any_change = first_change(self.label, _lines(first), _lines(now), run)
        as_text = "leave out --numbers or numbers= to compare the text"
        wider = f"Read them as float64, or {as_text}." if self.dtype == "float32" else f"To see all digits, {as_text}."
        for find, doubt, advice in (
            (printed_numbers.NUMBER.findall, f"numbers changed in digits that {self.dtype} does not keep", wider),
            (
                printed_numbers.unread_numbers,
                "something changed that looks like a number and was not read as one",
                f"If it is no result, hide it with --mask or mask=; otherwise {as_text}.",
            ),
        ):
            if find(texts[0]) != find(texts[1]):
                self.inconclusive = doubt
                change = first_change(self.label, _lines(first), _lines(now), run, find) or any_change
                self.notes["text"] = f"{change} {advice}"
                return
        if any_change:
            self.notes.setdefault("text", f"The text between the numbers changed. {any_change}")


def _lines(text: Verbatim) -> Iterator[tuple[int, str]]:
    return ((number, _without_colours(line)) for number, line in text.numbered_lines())


def _without_colours(text: str) -> str:
    """A colour code ends in a letter, which would make the next number a name."""
    return COLOUR_CODE.sub(" ", text)
