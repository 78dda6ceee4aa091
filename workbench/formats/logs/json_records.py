"""Finds the named values in the shape of a line of JSON, which may be a whole record or a piece of a document."""

from __future__ import annotations

import functools
import json
import re
from collections import Counter

from workbench.formats.logs import columns, fields, lines
from workbench.formats.logs.columns import Role
from workbench.formats.logs.layout import Label, Part, Value
from workbench.formats.logs.shapes import ANY

Nesting = tuple[str, ...]
"""Each bracket that is open, followed by the name of what it holds."""

_STRING = r'"(?:[^"\\]|\\.)*+"'
_TOKEN = re.compile(
    rf"\s*(?:(?P<key>{_STRING})\s*:|(?P<string>{_STRING})|(?P<bare>{ANY}+|(?i:true|false|null))"
    r"|(?P<open>[{\[])|(?P<close>[}\]])|,)"
)
_START = re.compile(r'\{\s*"|^\s*\[?\s*\{\s*$|^\s*\[\s*$|^\s*\[\{"')
_NAMES_THE_VALUE = ("key", "name", "metric", "tag")
_DEEPEST = 50
_RECORDS = re.compile(r'(?<=\},)(?= ?\{")|(?<=": \[)(?=\{")|(?<=":\[)(?=\{")')
HAS_RECORDS = r'\}, ?\{"|": ?\[\{"'


def split_records(line: str) -> list[str]:
    """So that each record of a list has its own step, and a shape that comes again."""
    return _RECORDS.split(line)


def parts_of(shape: str, nesting: Nesting) -> tuple[list[Part], Nesting] | None:
    """None if it is no JSON. Text may precede a record, as a logger's does."""
    position, parts = 0, list[Part]()
    if not nesting:
        if not (start := _START.search(shape)):
            return None
        position = start.start()
        parts = lines.parts_of(shape[:position]) if position else []
    stack, key, name_of_value, seen = list(nesting), "", "", Counter[str]()
    while position < len(shape):
        if not (token := _TOKEN.match(shape, position)) or len(stack) > _DEEPEST:
            return None
        position, kind = token.end(), token.lastgroup
        if kind == "key":
            key = token[kind][1:-1]
        if kind not in ("open", "string", "bare"):
            stack = stack[:-1] if kind == "close" else stack
            parts.append(Label(token[0]))
            continue
        owner = stack[-1][1:] if stack else ""
        name = "/".join(filter(None, [owner, key]))
        if kind == "open":
            is_a_record = token[kind] == "{" and bool(stack) and stack[-1][0] == "["
            stack.append(token[kind] + ("" if is_a_record or key == "metadata" else name))
            parts.append(Label(token[0]))
        else:
            quote = '"' if kind == "string" else ""
            text = token[kind][1:-1] if quote else token[kind]
            if key in _NAMES_THE_VALUE and quote:
                name_of_value = text
            if name_of_value and key == "value":
                name = name_of_value
            elif name_of_value and name.startswith("value/"):
                name = name_of_value + name.removeprefix("value")
            seen[name] += 1
            is_a_series = columns.role_of(name) is Role.LIKELY_CLOCK  # whose values must be seen together
            name = (name or "value") + (f" #{seen[name]}" if seen[name] > 1 and not is_a_series else "")
            value = fields.parts_of(name, text) or [Value('""', name, Role.RESULT)]
            parts += [Label(token[0][: token.start(kind) - token.start()] + quote), *value, Label(quote)]
        key = ""
    return parts, tuple(stack)


def is_cut(text: str) -> bool:
    """Whether a document that is laid out over lines, or is a list of records, lacks its end."""
    if not (start := re.match(r'\s*(?=\{\s*\n\s*"|\[\s*\{\s*")', text)):
        return False
    try:
        json.JSONDecoder(object_pairs_hook=len, parse_float=len, parse_int=len).raw_decode(text, start.end())
    except json.JSONDecodeError as error:
        return "\n" not in text[error.pos :].strip()
    except RecursionError:
        pass
    return False


def laid_out_alike(texts: list[str]) -> list[str]:
    """Documents that were saved with another indent or order of keys all get one layout. Other texts stay."""
    starts = [re.match(r'\s*\{\s*"[^"\n]*"', text) for text in texts]
    if not all(starts) or len({start[0] for start in starts if start}) == 1:
        return texts
    try:
        read = functools.partial(
            json.loads, parse_float=str, parse_int=str, parse_constant=str, object_pairs_hook=_dict
        )
        return [json.dumps(read(text), indent=2, sort_keys=True, ensure_ascii=False) + "\n" for text in texts]
    except (ValueError, RecursionError):
        return texts


def _dict(pairs: list[tuple[str, object]]) -> dict[str, object]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("A key comes twice.")
    return found


def as_records(text: str) -> str:
    """Lists of one length, as in a Keras history, are columns: they become a line for each row. Other text stays."""
    if not re.match(r'\s*\{\s*"[^"\n]*"\s*:\s*\[\s*[-\dN]', text):
        return text
    try:
        pairs = json.loads(text, parse_float=str, parse_int=str, parse_constant=str, object_pairs_hook=tuple)
    except (ValueError, RecursionError):
        return text
    keys, lists = zip(*pairs, strict=True)
    if not all(isinstance(values, list) and len(values) == len(lists[0]) for values in lists):
        return text
    if len(set(keys)) < len(keys) or not all(isinstance(value, str) for values in lists for value in values):
        return text
    return "".join(json.dumps(dict(zip(keys, row, strict=True))) + "\n" for row in zip(*lists, strict=True))
