"""Makes a recording's folder, and appends a process's rows to it. It needs neither polars nor a GPU."""

from __future__ import annotations

import binascii
import json
import math
import os
import secrets
import shutil
import struct
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from operator import itemgetter
from pathlib import Path
from typing import Any

from workbench.core import version
from workbench.core.errors import WorkbenchError
from workbench.core.fingerprints.fingerprint import BUCKETS
from workbench.formats.runs.layout import COLUMNS, ENTRIES, FORMAT, MANIFESTS, ROWS, VERSION, Level, Window

_FINGERPRINT = struct.Struct(f"<QQd8x{8 * BUCKETS}s")
_SKETCH = struct.Struct(f"<{BUCKETS}d")


DIGEST, NORM, SKETCH, IDLE_GENERATOR, USED_GENERATOR = range(5)
"""What a row keeps of its fingerprint. A generator has a digest, and the value 0 or 1."""

Row = tuple[int, int, int, Any, int, int, int | None, int | None, int | None]
"""The step, the site, the size, a Slot's bytes and offset, what is kept, `call`, `source` and `source_site`.

It is one plain tuple, since the garbage collector makes a pass for every 700 that wait to be written.
"""
SITE_OF, SIZE_OF, SLOT_OF, SOURCE_SITE_OF = itemgetter(1), itemgetter(2), itemgetter(3, 4), itemgetter(8)


def claim(folder: Path, level: Level, window: Window, command: list[str] | None, rank: int, ranks: int) -> None:
    """Begin a recording. Under a launcher each rank claims the one folder, by a manifest of its own."""
    suffix = f"-of-{ranks}.json"
    manifest = folder / ("recording.json" if rank < 0 else f"recording.{rank}{suffix}")
    contents = {
        "format": FORMAT,
        "version": VERSION,
        "workbench": version.VERSION,
        "date": datetime.now(UTC).date().isoformat(),
        "level": level,
        "steps": list(window),
        "command": command,
    }
    refusal = f"{folder} is not empty, and a recording never replaces anything. Name a new folder."
    try:
        folder.mkdir(parents=True, exist_ok=True)
        is_empty = not any(folder.iterdir())
        others = [path.name for path in folder.glob(MANIFESTS)]
        if not (is_empty or (rank >= 0 and others and all(name.endswith(suffix) for name in others))):
            raise WorkbenchError(refusal)
        with manifest.open("x", encoding="utf-8") as file:
            json.dump(contents, file, indent=1)
    except FileExistsError as error:
        raise WorkbenchError(refusal) from error
    except OSError as error:
        raise WorkbenchError(
            f"Cannot record in {folder}: {error.strerror}. Name a folder that can be written."
        ) from error


class ProcessFiles:
    """They are opened for each write, so that neither a fork nor a program that closes all files can disturb them."""

    def __init__(self, folder: Path, writers: int) -> None:
        self._stem, self._writers, self._bytes = folder / secrets.token_hex(6), writers, 0
        self._header = ",".join(COLUMNS).encode() + b"\n"

    def append_entries(self, entries: Iterable[dict[str, Any]]) -> None:
        self._append(ENTRIES, "".join(json.dumps(entry) + "\n" for entry in entries).encode())

    def append_rows(self, lines: bytes) -> None:
        text = self._header + lines
        # The job's own checkpoints need the room more.
        if (self._bytes + len(text)) * self._writers > shutil.disk_usage(self._stem.parent).free:
            raise OSError("it would take over half of the room that was left on the disk")
        self._append(ROWS, text)
        self._header = b""

    def _append(self, suffix: str, text: bytes) -> None:
        if not text:
            return
        file = os.open(self._stem.with_suffix(suffix), os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o666)
        try:
            rest = memoryview(text)
            while rest:
                rest = rest[os.write(file, rest) :]
        finally:
            os.close(file)
        self._bytes += len(text)


def as_csv(rows: list[Row]) -> bytes:
    """kernels/speedups/csv.h gives the same bytes."""
    return b"".join(_lines(rows))


def _lines(rows: Iterable[Row]) -> Iterator[bytes]:
    for step, site, size, buffer, offset, kept, call, source, source_site in rows:
        digest, non_finite, squares, sketch = _FINGERPRINT.unpack_from(buffer, offset)
        flow = b",," if call is None else _flow(call, source, source_site)
        if kept in (NORM, SKETCH):
            norm = math.sqrt(squares)
            value = b"%r" % sum(_SKETCH.unpack(sketch)) if size == 1 and not non_finite else b""
            end = binascii.b2a_base64(sketch) if kept == SKETCH else b"\n"
            yield b"%d,%d,%d,%d,%.7g,%d,%b,%b,%b" % (step, site, size, digest, norm, non_finite, value, flow, end)
        else:
            value = b"" if kept == DIGEST else b"%d" % (kept - IDLE_GENERATOR)
            yield b"%d,%d,%d,%d,,,%b,%b,\n" % (step, site, size, digest, value, flow)


def _flow(call: int, source: int | None, source_site: int | None) -> bytes:
    if source_site is None:
        return b"%d,," % call if source is None else b"%d,%d," % (call, source)
    return b"%d,,%d" % (call, source_site) if source is None else b"%d,%d,%d" % (call, source, source_site)
