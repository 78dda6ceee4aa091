"""TensorBoard's event files and folders."""

from __future__ import annotations

import functools
import importlib
import json
import os
import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from workbench.core.digest import short_hash
from workbench.core.errors import WorkbenchError
from workbench.formats.logs import shapes

_MARK = "tfevents"
_LIBRARIES = ("tensorboard.compat.proto.event_pb2", "tensorboardX.proto.event_pb2")
_HEADER = struct.Struct("<QI")  # a record's length, and a checksum of that
_FOOTER_BYTES = 4
_SETTINGS = ("hparams", "custom_scalars")
_FLOAT32, _FLOAT64, _STRING = 1, 2, 7
_PIECE_LINES = 10_000


class EventLog:
    """As text: a record of JSON for each value, without wall times. All but a scalar or a text gives its hash."""

    def __init__(self, path: Path, limit: int) -> None:
        self.is_cut = False
        self._files = event_files(path)
        if sum(file.stat().st_size for file in self._files) > limit:
            raise WorkbenchError(
                f"{path} holds more than {limit:,} bytes of events, which is the limit. Name fewer files."
            )
        if (event := _event_class()) is None:
            raise WorkbenchError(
                f"Reading {path} needs TensorBoard, though not TensorFlow. Run: pip install tensorboard"
            )
        self._event = event

    def text(self) -> Iterator[str]:
        top = Path(os.path.commonpath([file.parent for file in self._files]))
        lines: list[str] = []
        for file in self._files:
            # A job that is started again may write into a new folder, named by its date or version.
            folder = shapes.without_ids(f"/{file.parent.relative_to(top)}").strip("/._-")
            for event in self._events(file):
                for value in event.summary.value:
                    lines += _lines(event.step, f"{folder}/{value.tag}" if folder else value.tag, value)
                if len(lines) > _PIECE_LINES:
                    yield "".join(lines)
                    lines = []
        yield "".join(lines)

    def _events(self, path: Path) -> Iterator[Any]:
        from google.protobuf.message import DecodeError

        left = path.stat().st_size
        with path.open("rb") as file:
            while header := file.read(_HEADER.size):
                size = _size_in(header)
                if size is None or (left := left - _HEADER.size - size - _FOOTER_BYTES) < 0:
                    self.is_cut = True
                    return
                try:
                    yield self._event.FromString(file.read(size + _FOOTER_BYTES)[:size])
                except DecodeError:
                    self.is_cut = True


def _lines(step: int, tag: str, value: Any) -> list[str]:
    kind, name = value.WhichOneof("value"), json.dumps(tag, ensure_ascii=False)
    if kind is None or value.metadata.plugin_data.plugin_name in _SETTINGS:
        return []
    if kind == "tensor" and value.tensor.dtype == _STRING and value.metadata.plugin_data.plugin_name == "text":
        texts = (text.decode(errors="backslashreplace") for text in value.tensor.string_val)
        return [f'{{"step": {step}, {name}: "text"}}\n', *(f"{text}\n" for text in texts)]
    if kind == "simple_value":
        printed = str(np.float32(value.simple_value))
    elif kind == "tensor" and (scalar := _scalar_in(value.tensor)) is not None:
        printed = scalar
    else:
        printed = f"0x{short_hash(getattr(value, kind).SerializeToString(deterministic=True)).hex()}"
    return [f'{{"step": {step}, {name}: {printed}}}\n']


def _scalar_in(tensor: Any) -> str | None:
    if tensor.dtype not in (_FLOAT32, _FLOAT64) or tensor.tensor_shape.dim:
        return None
    dtype = np.dtype("<f4" if tensor.dtype == _FLOAT32 else "<f8")
    if len(tensor.tensor_content) == dtype.itemsize:
        return str(np.frombuffer(tensor.tensor_content, dtype)[0])
    values = [*tensor.float_val, *tensor.double_val]
    return str(dtype.type(values[0])) if len(values) == 1 else None


def can_be_read() -> bool:
    return _event_class() is not None


@functools.cache
def _event_class() -> Any:
    """Whoever wrote an event file has one of these libraries."""
    for library in _LIBRARIES:
        with suppress(ImportError):
            return importlib.import_module(library).Event
    return None


def is_event_log(path: Path) -> bool:
    """Whether it is an event file, known by its content, or a folder with such files in it or below it."""
    return bool(event_files(path))


def event_files(path: Path) -> list[Path]:
    """By folder, and then by the time in their names."""

    def order(file: Path) -> list[str]:
        return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", str(file))]

    found = sorted(path.rglob(f"*{_MARK}*"), key=order) if path.is_dir() else [path]
    return [file for file in found if file.is_file() and _starts_with_a_record(file)]


def _starts_with_a_record(path: Path) -> bool:
    """Of an event, which starts with its wall time. A data set in TFRecord files has the same frames."""
    try:
        with path.open("rb") as file:
            header, first = file.read(_HEADER.size), file.read(1)
    except OSError:
        return False
    return first == b"\x09" and _size_in(header) is not None


@functools.lru_cache(maxsize=4096)
def _size_in(header: bytes) -> int | None:
    if len(header) < _HEADER.size:
        return None
    size, checksum = _HEADER.unpack(header)
    return size if checksum == _checksum(header[:8]) else None


def _checksum(data: bytes) -> int:
    """The masked CRC-32C of a record's length, so that a file is recognised without importing TensorBoard."""
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = (crc >> 1) ^ 0x82F63B78 if crc & 1 else crc >> 1
    crc ^= 0xFFFFFFFF
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
