"""Takes the named values out of a line such as `step 12 | loss: 2.31 | 8.1ms/it`."""

from __future__ import annotations

import functools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import NamedTuple

from workbench.core import printed_numbers
from workbench.logs import columns

_TIME_OF_DAY = r"\d{1,3}:\d\d:\d\d(?:[.,]\d+)?(?: ?[ap]m\b)?"
CLOCK = (
    rf"(?:(?:\d{{4}}[-/]\d\d[-/]\d\d|\d\d?[-/.]\d\d?[-/.]\d\d(?:\d\d)?|\d\d/\d\d)[ t_]{_TIME_OF_DAY}"
    r"(?:z|[-+]\d\d:?\d\d)?"
    rf"|\d{{4}}-\d\d-\d\d(?: \d\d:\d\d)?\b"
    rf"|[iwef]\d{{4}} {_TIME_OF_DAY} +\d+"  # glog, with the thread's number
    rf"|(?:(?:mon|tue|wed|thu|fri|sat|sun) )?(?:jan|feb|ma[ry]|apr|ju[nl]|aug|sep|oct|nov|dec) +\d\d? {_TIME_OF_DAY}"
    rf"|(?:\d+ days?, )?{_TIME_OF_DAY}|\d+h ?\d+m(?: ?\d+s)?\b|\d+m(?:in)? ?[\d.]+s\b)"
)
_TOKEN = re.compile(
    rf"(?<![\w.])(?:({CLOCK})|(?<=\ to\ )([^\s/=]*/[^\W\d](?:[^\s=:]|:(?=\d\d[:_-]))*+(?!\S))"
    r"|(?!(?<=[a-z][@/-])\d{1,3}['\"]?[\s:=]+['\"]?[-\d.]|(?<=\[rank )\d)"  # part of a name: Acc@1, top-5, [rank 0]
    r"((?<!\d,)(?<![(\[])[-+]?\d+(?:(?:,\d{3})+(?:\.\d+)?|,\d+(?:e[-+]?\d+)?)(?![\d.]|,\d)"
    rf"|(?x:{printed_numbers.NUMBER.pattern})))",
    re.IGNORECASE,
)
_WRAPPER = re.compile(r"\b(?:tensor|array|np\.\w+|tf\.tensor)\(", re.IGNORECASE)
_BEFORE_KEY = re.compile(r"[|,;{}\t\]:=]|\s[-–—]+\s|\s{2,}|\b(?:INFO|DEBUG|WARNING) |[()\[](?!\w{1,8}\)$|$)")
_AFTER_KEY = " \t:='\"([#~"
_PUNCTUATION = re.compile(r"[\s|,;:='\"{}\[\]()]+")
_NEXT_LIST = re.compile(r"[\])]+, ?[\[(]+")
_RANK = re.compile(r"\[rank ?(\d+)\]", re.IGNORECASE)
_LONGEST_KEY = 60
_PROGRESS = re.compile(
    r"(?:(?<!\d)\d{1,3}%\|[^|]{0,400}\| *(?P<done>[\d.]+\w?)/(?P<all>[\d.]+\w?)|(?<!\w)\d+it)"
    r" \[[\d:]+(?:<[\d:?]+)?, [^,\]]{0,40}(?:, (?P<postfix>[^\]]*))?\]"
    r"|^ *(?P<batch>\d+)/(?P<batches>\d+) +(?:\[[=>.]+\]|━+|(?=- \d+m?s - ))(?P<metrics>.*)"
)


class Fields(NamedTuple):
    """The values of one line or record, as they were printed."""

    names: Sequence[str]
    values: Sequence[str]
    counters: Sequence[tuple[int, int]]
    """The rank and the place of each value that may be the step, best first."""

    def only(self, chosen: Sequence[bool]) -> Fields:
        return Fields([*compress(self.names, chosen)], [*compress(self.values, chosen)], ())


def fields_of(line: str, step: str | None) -> Fields:
    """The last value is the line's `columns.TEXT`."""
    parts = _TOKEN.split(line)
    clocks, paths, numbers = parts[1::4], parts[2::4], parts[3::4]
    kinds = tuple("" if number else columns.CLOCK if clock else columns.PATH for number, clock in zip(numbers, clocks))  # noqa: B905
    names, words, counters = _layout(tuple(parts[::4]), kinds, step)
    values = [number or clock or path for number, clock, path in zip(numbers, clocks, paths, strict=True)]
    return Fields(names, [*values, words], counters)


def counters_among(names: Sequence[str], step: str | None) -> list[tuple[int, int]]:
    ranks = ((columns.counter_rank(name, step), place) for place, name in enumerate(names))
    return sorted((rank, place) for rank, place in ranks if rank is not None)


def without_progress(lines: Sequence[str]) -> Iterator[tuple[int, str | None]]:
    """Each line with its number, and None for a progress bar, which is redrawn by the clock.

    Only the last state of a finished bar has values that two runs share, so that is kept, less the bar itself.
    """
    finished: tuple[int, str] | None = None
    is_redrawn = False  # a copy of the screen has one line for each bar, and none for its start
    for number, whole in enumerate(lines, 1):
        for line in whole.split("\r"):
            may_be_a_bar = "%|" in line or "it [" in line or "━" in line or "=" in line or "s - " in line
            if may_be_a_bar and (bar := _PROGRESS.search(line)):
                is_done = (bar["done"] or bar["batch"] or "") == (bar["all"] or bar["batches"])
                if finished and not (is_done and (is_redrawn or finished[0] == number)):
                    yield finished
                    is_redrawn = False
                is_redrawn |= not is_done and (bar["batch"] == "1" or (bar["done"] or "1").strip("0.") == "")
                shown = f"{line[: bar.start()]} {bar['postfix'] or bar['metrics'] or ''}"
                finished, line = (number, shown) if is_done else None, line[bar.end() :]
                yield number, None
            if line.strip(' \t,;|"'):  # a spreadsheet saves an empty row as its separators
                if finished:
                    yield finished
                    finished, is_redrawn = None, False
                yield number, line
    if finished:
        yield finished


@functools.lru_cache(maxsize=4096)
def _layout(
    between: tuple[str, ...], kinds: tuple[str, ...], step: str | None
) -> tuple[list[str], str, list[tuple[int, int]]]:
    """From the text between the values: their names, the other words, and the counters."""
    names: list[str] = []
    words: list[str] = []
    rest, seen, fractions, lists = between[0], Counter[str](), [], 1
    for place, (kind, following) in enumerate(zip(kinds, between[1:], strict=True), 1):
        unit = None if kind else columns.UNIT.match(following)
        before, key = (rest, kind) if kind else _split_key(rest, follows_value=bool(names))
        if unit and key and place < len(kinds) and following.split() == [unit[1]] and following[0] == " ":
            unit = None  # in "ppl 2.3 tok/s 100" it names the next number
        words.append(before)
        if unit:
            key = unit[1] if "/" in unit[1] and not key else f"{key or 'time'} ({unit[1]})"
        elif not key and set(names) <= {columns.CLOCK} and (following.strip() == "/" or following.startswith("]\t")):
            key = "step"  # "[12/400]", or XGBoost's "[12]" before a tab
            fractions.append((columns.LAST_RANK, len(names)))
        elif not key and following.strip() == "/" and rest.rstrip().endswith("[") and _ends_with_an_epoch(names):
            key = "batch"  # "Epoch: [0][3/500]"
        elif not key:
            key = names[-1].partition(" #")[0] if names else "value"
            # "time 4.1 (3.9)" is one timing and its mean, but after "8 ms/it" a bare number may be a result.
            if columns.timing(key) is not columns.Timing.NO and rest.strip() not in ("(", "/"):
                key = "value"
            elif _NEXT_LIST.fullmatch(rest):  # so that [1, 2], [3] is not [1], [2, 3]
                lists += 1
                key = f"{key.partition(' (list ')[0]} (list {lists})"
        seen[key] += 1
        names.append(key if seen[key] == 1 else f"{key} #{seen[key]}")
        rest = following[unit.end() :] if unit else following
    counters = [each for each in counters_among(names, step) if (columns.LAST_RANK, each[1]) not in fractions]
    names.append(columns.TEXT)
    if rank := _RANK.search(between[0] + "".join(between[1:3])):  # processes print in any order
        names = [f"{name} [rank{rank[1]}]" for name in names]
    # Punctuation alone only separates the values, but among words it may be part of a generated text.
    pieces = (piece.strip(" \t,;|") for piece in [*words, rest] if not _PUNCTUATION.fullmatch(piece))
    text = " ".join(" ".join(pieces).split())
    return names, text, counters + fractions * (step is None)


def _ends_with_an_epoch(names: Sequence[str]) -> bool:
    """As in "[0/5][3/500]", a bare fraction that is followed by another is one too."""
    return bool(names) and ("epoch" in names[-1].casefold() or names[-1] == "step #2")


def _split_key(text: str, *, follows_value: bool) -> tuple[str, str]:
    """The words before a number's name, and that name."""
    text = _WRAPPER.sub("", text).rstrip(_AFTER_KEY)
    start = max(len(text) - _LONGEST_KEY, 0)
    found = [*_BEFORE_KEY.finditer(text, start)]
    start = found[-1].end() if found else start
    is_unit_or_value = text[start - 1] == "=" if start else follows_value
    if is_unit_or_value and (word := re.match(r"\S+(?= )|^[^\W\d]{1,3}$(?<!=)", text[start:])):
        start += word.end()  # "phase=train loss=", "1.2eV temp"
    key = text[start:].lstrip("-*> ").strip(" '\"#")
    return (text[:start], key) if any(map(str.isalpha, key)) else (text, "")
