"""A file as bytes or text, however it was packed and encoded. Nothing is held whole."""

from __future__ import annotations

import bz2
import codecs
import copy
import gzip
import logging
import lzma
import re
import zlib
from collections.abc import Generator, Iterator
from contextlib import closing, nullcontext, suppress
from pathlib import Path
from typing import Any

from workbench.core.errors import WorkbenchError

_LOG = logging.getLogger(__name__)

FIRST_BLOCK_BYTES = 1 << 18
BLOCK_BYTES = 1 << 23

_UNPACKERS: dict[bytes, Any] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ\0": lzma.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
}
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_CONTROL = re.compile("[\0-\x07\x0e-\x1a]")
COLOUR_CODE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


class TextFile:
    def __init__(self, path: Path, limit: int, remedy: str) -> None:
        """Past `limit` bytes, on disk or unpacked, it is refused with the `remedy`."""
        self.path, self._limit, self._remedy = path, limit, remedy
        self.offset = 0
        """How many unpacked bytes the latest pass has read."""
        self._share_read = 0.0
        self._bytes_counted = False
        self.archive_was_cut = False
        try:
            if path.exists() and not path.is_file():
                raise self.error("is not a regular file. Name the file itself.")
            self._size = path.stat().st_size
            self._check_size(self._size)
            with path.open("rb") as file:
                magic = file.read(8)
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or error
            raise WorkbenchError(f"Cannot read {path}: {cause}. Check the path.") from error
        self._open = next((opener for mark, opener in _UNPACKERS.items() if magic.startswith(mark)), nullcontext)
        self.is_packed = self._open is not nullcontext
        with closing(self.blocks()) as blocks:
            self.head = next(blocks, b"")
        self._encoding = _encoding_of(self.head)
        self.is_wide = codecs.lookup(self._encoding).name.startswith(("utf-16", "utf-32"))
        _LOG.debug("%s: %d bytes, %s%s", path.name, self._size, self._encoding, ", packed" if self.is_packed else "")

    def error(self, predicate: str) -> WorkbenchError:
        return WorkbenchError(f"{self.path} {predicate}")

    def is_binary(self) -> bool:
        start = next(self.text(), "")[:4096]
        return len(_CONTROL.findall(start)) > max(len(start) // 20, 2)

    def blocks(self) -> Generator[bytes, None, None]:
        """The unpacked bytes. The first block is small, so that recognising a format is quick."""
        pieces: list[bytes] = []
        total, full_at = 0, FIRST_BLOCK_BYTES
        try:
            with self.path.open("rb") as raw, self._open(raw) as file:
                # read1 hands over all that precedes a cut in an archive; read would lose it.
                while piece := file.read1(full_at - total):
                    pieces.append(piece)
                    self.offset = total = total + len(piece)
                    self._share_read = raw.tell() / max(self._size, 1)
                    self._check_size(total)
                    if total == full_at:
                        self._look_ahead()
                        yield b"".join(pieces)
                        pieces, full_at = [], total + BLOCK_BYTES
        except EOFError:
            self.archive_was_cut = True
        except (OSError, zlib.error, lzma.LZMAError) as error:
            raise self.error(f"cannot be read or unpacked ({error}). Copy the file again.") from error
        if pieces:
            yield b"".join(pieces)

    def text(self) -> Iterator[str]:
        """The text in pieces that may end anywhere."""
        decoder = codecs.getincrementaldecoder(self._encoding)("backslashreplace")  # unequal names stay unequal
        for block in self.blocks():
            piece = decoder.decode(block)
            yield piece if piece.isascii() else piece.replace("\ufeff", "").replace("\xa0", " ")

    def _look_ahead(self) -> None:
        """Unpacking alone is far quicker than reading, so an archive that looks too large is measured first."""
        if not self._bytes_counted and self._heads_for(self.offset, self._limit):
            self._bytes_counted = True
            for _ in copy.copy(self).blocks():
                pass

    def _heads_for(self, so_far: int, limit: int) -> bool:
        """Whether the whole file, if it goes on as it began, comes near the limit."""
        return so_far > 0.9 * limit * self._share_read

    def _check_size(self, size: int) -> None:
        if size > self._limit:
            raise self.error(f"holds more than {self._limit:,} bytes, which is the limit. {self._remedy}")


def _encoding_of(head: bytes) -> str:
    if b"\0" not in head:
        with suppress(UnicodeDecodeError):
            codecs.getincrementaldecoder("utf-8")().decode(head)
            return "utf-8"
    import chardet  # slow to import and to ask, and seldom needed

    guess = chardet.detect(head, include_encodings=_ENCODINGS, no_match_encoding=None)["encoding"]
    return "utf-8" if guess is None or guess == "ascii" else guess  # the rest of the file may hold more
