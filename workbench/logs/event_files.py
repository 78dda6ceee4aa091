"""TensorBoard's event files and folders."""

from __future__ import annotations

import struct
from pathlib import Path

_MARK = "tfevents"


def is_event_log(path: Path) -> bool:
    """Whether it is an event file, known by its content, or a folder with such files in it or below it."""
    return bool(event_files(path))


def event_files(path: Path) -> list[Path]:
    found = sorted(path.rglob(f"*{_MARK}*")) if path.is_dir() else [path]
    return [file for file in found if file.is_file() and _starts_with_a_record(file)]


def _starts_with_a_record(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            head = file.read(12)
    except OSError:
        return False
    return len(head) == 12 and struct.unpack("<I", head[8:])[0] == _checksum(head[:8])


def _checksum(data: bytes) -> int:
    """The masked CRC-32C of a record's length, so that a file is recognised without importing TensorBoard."""
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = (crc >> 1) ^ 0x82F63B78 if crc & 1 else crc >> 1
    crc ^= 0xFFFFFFFF
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
