"""Records in JSON: one on each line, a list of them, or the `log_history` of the transformers Trainer's state."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from workbench.logs import lines
from workbench.logs.lines import Fields

# Numbers stay as they were printed. A key may be repeated, so an object is a tuple of pairs.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str, object_pairs_hook=tuple)
_OPENING = re.compile(
    r"(?:[^\n{\[]*+\n){0,8}+\s*+"  # a title
    r'(?P<json>\{(?s:.*?)"log_history"\s*:\s*\[|\[(?=\s*\{)|(?=\{\s*\n))',
    re.IGNORECASE,
)
_BETWEEN = re.compile(r"[\s,]*")


class Document(NamedTuple):
    records: list[tuple[int, Fields]]
    """Each with the number of its first line."""
    rest: list[tuple[int, str]]
    """The lines before and after the records."""
    is_cut: bool
    after: str
    """What follows the JSON, below as many empty lines as keep its line numbers."""


def in_line(line: str, step: str | None) -> list[Fields] | None:
    try:
        value, end = _DECODER.raw_decode(line := line.strip())
        return _records(value, step) if not line[end:].strip(", ") else None
    except (ValueError, RecursionError):
        return None


def in_document(text: str, step: str | None) -> Document | None:
    """Read a record at a time, so that a file that was cut short gives those that are whole."""
    if not (opening := _OPENING.match(text)):
        return None
    records, at, counted, line = [], opening.end(), 0, 1
    while text.startswith("{", at := _BETWEEN.match(text, at).end()):  # type: ignore[union-attr]
        line, counted = line + text.count("\n", counted, at), at
        try:
            value, end = _DECODER.raw_decode(text, at)
            records += [(line, record) for record in _records(value, step)]
        except (ValueError, RecursionError):
            break
        at = end
    is_list = opening[0].endswith("[")
    if not records or (not is_list and at < len(text) and text[at] != "{"):
        return None
    end = len(text)
    is_cut = at < end
    if is_list:
        start, shell = opening.start("json"), opening["json"] + text[at:]
        with suppress(ValueError, RecursionError):
            end, is_cut = _DECODER.raw_decode(shell)[1] + start + at - opening.end(), False
    rest = [*enumerate(opening[0].split("\n"), 1), *enumerate(text[at:end].split("\n"), text.count("\n", 0, at) + 1)]
    return Document(records, rest, is_cut, "\n" * text.count("\n", 0, end) + text[end:])


def _records(pairs: Any, step: str | None) -> list[Fields]:
    """Lists of one length, as in a Keras history, are columns."""
    rows = [pairs]
    if all(isinstance(value, list) for _, value in pairs) and len({len(value) for _, value in pairs}) == 1:
        keys, lists = zip(*pairs, strict=True)
        rows = [tuple(zip(keys, values, strict=True)) for values in zip(*lists, strict=True)]
    found = []
    for row in filter(None, rows):
        names, values = zip(*_flat("", row), strict=True)
        found.append(Fields(names, values, lines.counters_among(names, step)))
    return found


def _flat(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if value and isinstance(value, tuple):
        for key, item in value:
            yield from _flat(f"{name}/{key}" if name else key, item)
    elif value and isinstance(value, list):
        for index, item in enumerate(value, 1):
            yield from _flat(f"{name} #{index}", item)
    else:
        yield _encodable(name), _encodable(value) if isinstance(value, str) else json.dumps(value)


def _encodable(text: str) -> str:
    """JSON can spell half of a surrogate pair."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
