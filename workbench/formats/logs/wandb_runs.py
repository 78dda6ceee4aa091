"""Takes what a program logged out of the file of an offline W&B run, for which W&B has no public reader.

The file is a LevelDB log of protocol buffers.
"""

from __future__ import annotations

import json
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

SUFFIX = ".wandb"

_MAGIC, _BLOCK_BYTES = b":W&B", 32768
_HEADER = struct.Struct("<IHB")  # a checksum, a length and a kind; the file's own header is as long
_WHOLE, _LAST = 1, 4
_HISTORY, _SUMMARY = 2, 3  # fields of a record
_ITEM, _KEY, _NESTED_KEY, _JSON = 1, 1, 2, 16
_FIXED_BYTES = {1: 8, 5: 4}


def write_as_log(run: Path, log: Path) -> None:
    """A line of JSON for each step, and one for the summary, without W&B's own clocks."""
    summary: dict[str, Any] = {}
    with log.open("w", encoding="utf-8") as lines:
        for record in _records(run):
            for number, content in _fields(record):
                if number == _HISTORY:
                    print(json.dumps(_values(content), sort_keys=True), file=lines)
                elif number == _SUMMARY:
                    summary |= _values(content)
        print(json.dumps(summary, sort_keys=True), file=lines)


def _values(message: bytes) -> dict[str, Any]:
    values = {}
    for item in (list(_fields(content)) for number, content in _fields(message) if number == _ITEM):
        name = ".".join(content.decode() for number, content in item if number in (_KEY, _NESTED_KEY))
        if name == "_step" or not name.startswith("_"):
            values[name] = json.loads(dict(item)[_JSON])
    return values


def _records(path: Path) -> Iterator[bytes]:
    with path.open("rb") as file:
        if not file.read(_HEADER.size).startswith(_MAGIC):
            raise ValueError("it is no W&B run")
        record = b""
        while True:
            if (left := -file.tell() % _BLOCK_BYTES) < _HEADER.size:
                file.read(left)
            if not (header := file.read(_HEADER.size)):
                return
            _, length, kind = _HEADER.unpack(header)
            record += file.read(length)
            if kind in (_WHOLE, _LAST):
                yield record
                record = b""


def _fields(message: bytes) -> Iterator[tuple[int, bytes]]:
    """Those that hold text or another message."""
    place = 0
    while place < len(message):
        tag, place = _varint(message, place)
        number, wire_type = divmod(tag, 8)
        if wire_type in _FIXED_BYTES:
            place += _FIXED_BYTES[wire_type]
            continue
        value, place = _varint(message, place)
        if wire_type == 2:
            yield number, message[place : place + value]
            place += value


def _varint(message: bytes, place: int) -> tuple[int, int]:
    value = shift = 0
    while message[place] & 0x80:
        value |= (message[place] & 0x7F) << shift
        place, shift = place + 1, shift + 7
    return value | message[place] << shift, place + 1
