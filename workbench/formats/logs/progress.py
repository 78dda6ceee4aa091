"""Takes the progress bars of tqdm, rich and Keras out of a text. The clock decides which states of them are drawn."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterator

BARS = "progress bars"
UNFINISHED = "\x05"
"""Starts what an erased or unfinished bar showed last. Whether that was its last state, the text does not tell."""
HINT = r" \[[0-9]+:[0-9:]+[<,]|[━╸╺]{5}|[0-9] +\[[=>.]{5}|^ *[0-9]+/[0-9]+ +- [0-9]+m?s - "
"""Every bar holds this. For polars."""

_TQDM = re.compile(
    r"(?:(?<![\d.])\d{1,3}% ?)?(?:\|[^|]{0,400}\| *)?(?<![\d.])(?P<done>[\d.]+[a-zA-Z]{0,2})"
    r"(?:/(?P<all>[\d.]+[a-zA-Z]{0,2}|\?)| ?[a-zA-Z]{0,12})"
    r" \[[\d:]+(?:<[\d:?]+)?, [^,\]]{0,40}/[^,\]]{1,20}(?:, (?P<metrics>(?:[^\[\]]|\[[^\[\]]*\])*+))?\]"
)
_KERAS = re.compile(r"^ *(?P<done>\d+)/(?P<all>\d+|Unknown) +(?:\[[=>.]+\]|━+|(?=- \d+m?s - ))(?P<metrics>.*)")
_RICH = re.compile(
    r"(?<![━╸╺])[━╸╺]{5,}+ +(?:(?P<done>[\d.]+)/(?P<all>[\d.]+|-+|\?)|(?P<percent>\d+)%)"
    r"(?=.*(?:[-\d]:[-\d]+:|/s\b))"  # without a time it is a chart
    r"(?: +(?:[-\d]+:[-\d]+:[-\d]+|•|(?:[\d.]+|\?) ?(?:it/s|s/it)))*(?P<metrics>.*)"
)
_WRAPPED = " " * 20
_DIGITS = re.compile(r"[-+\d.]+")
_DIGIT = re.compile(r"\d|\b(?:nan|inf)\b")


class Bars:
    """For one rank's lines. The last state of a finished bar stays, less the bar itself, if it shows a number."""

    def __init__(self) -> None:
        self.has_seen_one = False
        self._last: tuple[int, str] | None = None
        self._description, self._line = "", 0
        self._recent: deque[str] = deque(maxlen=1000)
        self._is_done = self._is_at_zero = False
        self._may_wrap = False
        self._is_redrawn = False  # a copy of the screen has one line for each bar, and none for its start
        self._follows_a_bar = False

    @property
    def is_open(self) -> bool:
        return self._follows_a_bar

    def add(self, number: int, line: str, *, may_be_a_bar: bool) -> Iterator[tuple[int, str]]:
        """The lines that are now known to stay."""
        if may_be_a_bar and (bar := _KERAS.match(line) or _RICH.search(line) or _TQDM.search(line)):
            self.has_seen_one = True
            yield from self._add_bar(number, line, bar)
            line = line[bar.end() :].strip()
        if not self._follows_a_bar:
            yield number, line
        elif self._may_wrap and self._last and line.startswith(_WRAPPED) and line.strip():
            self._last = self._last[0], f"{self._last[1]} {' '.join(line.split())}"
        elif line.strip():
            yield from self.finish()
            yield number, line
        elif len(line) > len(_WRAPPED) and not self._may_wrap:  # spaces erase it
            self._is_done = False
            yield from self.finish()
            self._follows_a_bar = True

    def finish(self) -> Iterator[tuple[int, str]]:
        if self._last and _DIGIT.search(self._last[1]):
            number, text = self._last
            if self._is_done:
                yield number, text
            elif text not in self._recent:  # how often it was redrawn unchanged depends on the clock
                self._recent.append(text)
                yield number, UNFINISHED + text
        self._last, self._is_redrawn, self._follows_a_bar = None, False, False

    def _add_bar(self, number: int, line: str, bar: re.Match[str]) -> Iterator[tuple[int, str]]:
        done = bar["done"] or bar["percent"]
        is_done = done == (bar["all"] if bar["done"] else "100")
        description, is_at_zero = line[: bar.start()], done.strip("0.") == "" and not is_done
        is_the_same = _DIGITS.sub("", description) == self._description and (self._is_redrawn or self._line == number)
        # `set_postfix` redraws a bar at once, and its count moves only as time passes.
        starts = is_at_zero and not (self._is_at_zero and is_the_same)
        if starts or (self._is_done and not (is_done and is_the_same)):
            yield from self.finish()
        self._is_redrawn |= starts or (bar.re is _KERAS and done == "1" and not is_done)
        self._description, self._line = _DIGITS.sub("", description), number
        shown = " ".join(f"{description} {bar['metrics'] or ''}".split())
        self._last = (number, shown) if is_done or bar.re is _TQDM else None
        self._is_at_zero = is_at_zero
        self._is_done, self._may_wrap, self._follows_a_bar = is_done, bar.re is _RICH, True
