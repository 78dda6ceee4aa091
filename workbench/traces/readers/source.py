"""A trace file as bytes, text or lines, however it was packed and encoded. Nothing is held whole."""

from __future__ import annotations

import bz2
import codecs
import copy
import gzip
import lzma
import re
import zlib
from collections.abc import Generator, Iterator
from contextlib import closing, nullcontext
from pathlib import Path
from typing import Any

import chardet
import polars as pl

from workbench.core.errors import WorkbenchError
from workbench.traces import limits

FIRST_BLOCK_BYTES = 1 << 18
BLOCK_BYTES = 1 << 23

_UNPACKERS: dict[bytes, Any] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ\0": lzma.open,
    **{b"BZh%d1AY" % level: bz2.open for level in range(1, 10)},
}
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_CONTROL = re.compile("[\0-\x07\x0e-\x1a]")
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
# What mpirun --tag-output, srun --label, and a container's or CI job's log put before each line.
_LINE_TAG = r"^(?:\[[0-9]+,[0-9]+\]<std(?:out|err)>:| *[0-9]+: |[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:.]+Z )"
_ONE_CELL = r'^"(?:[^"]|"")*[ ,=](?:[^"]|"")*"[,;\t]*$'


class TraceFile:
    def __init__(self, path: Path, decimal: str | None = None) -> None:
        self.path = path
        self.decimal = decimal
        """The decimal mark, if the user named it."""
        self.offset = 0
        """How many unpacked bytes the latest pass has read."""
        self._share_read = 0.0
        self._bytes_counted = self._launches_counted = False
        self.archive_was_cut = False
        self.ends_mid_line = False
        """Set once `lines` has reached the end."""
        try:
            if path.exists() and not path.is_file():
                raise self.error("is not a regular file. Name the trace file itself.")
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
        guess = chardet.detect(self.head, include_encodings=_ENCODINGS, no_match_encoding=None)["encoding"]
        self._encoding = "utf-8" if guess is None or guess == "ascii" else guess  # the rest of the file may hold more

    def error(self, predicate: str) -> WorkbenchError:
        return WorkbenchError(f"{self.path} {predicate}")

    def is_binary(self) -> bool:
        start = next(self.text(), "")[:4096]
        return len(_CONTROL.findall(start)) > max(len(start) // 20, 2)

    def check_launches(self, count: int, mark: str | None = None) -> None:
        """`count` have been read so far. `mark` is a pattern that the text matches at most once for each launch.

        Where the file looks set to pass the limit, counting those matches spares minutes and gigabytes.
        """
        if mark and not self._launches_counted and self._heads_for(count, limits.MAX_LAUNCHES):
            self._launches_counted, marks = True, 0
            for piece in copy.copy(self).text():
                marks += pl.Series([piece]).str.count_matches(mark).item()
                self.check_launches(marks)
        if count > limits.MAX_LAUNCHES:
            raise self.error(
                f"holds more than {limits.MAX_LAUNCHES:,} launches, which is the limit. Profile a shorter run."
            )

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

    def lines(self) -> Iterator[pl.DataFrame]:
        """Tables of the lines that are not blank: `line` is the number, from 1, and `text` the content."""
        rest, first = "", 1
        for piece in self.text():
            text = rest + piece
            end = max(text.rfind("\n"), text.rfind("\r", 0, -1)) + 1  # a last CR may be half of a CRLF
            text, rest = text[:end], text[end:]
            self._check_line(len(rest))
            if text:
                table = self._split(text, first)
                first += table.height - 1
                yield _without_blanks(table)
        if rest:
            self.ends_mid_line = bool(rest.strip()) and not rest.endswith("\r")
            yield _without_blanks(self._split(rest, first))

    def _split(self, text: str, first: int) -> pl.DataFrame:
        if "\r" in text:
            text = text.replace("\r\n", "\n").replace("\r", "\n")
        if "\x1b" in text:
            text = _COLOUR_CODE.sub("", text)
        lines = pl.Series("text", text.replace("\0", "").split("\n"), pl.String)
        self._check_line(lines.str.len_bytes().to_numpy().max())
        return pl.DataFrame([pl.int_range(first, first + len(lines), eager=True).alias("line"), _as_printed(lines)])

    def _look_ahead(self) -> None:
        """Unpacking alone is far quicker than reading, so an archive that looks too large is measured first."""
        if not self._bytes_counted and self._heads_for(self.offset, limits.MAX_FILE_BYTES):
            self._bytes_counted = True
            for _ in copy.copy(self).blocks():
                pass

    def _heads_for(self, so_far: int, limit: int) -> bool:
        """Whether the whole file, if it goes on as it began, comes near the limit."""
        return so_far > 0.9 * limit * self._share_read

    def _check_size(self, size: int) -> None:
        if size > limits.MAX_FILE_BYTES:
            raise self.error(
                f"holds more than {limits.MAX_FILE_BYTES:,} bytes, which is the limit. Profile a shorter run."
            )

    def _check_line(self, length: int) -> None:
        if length > limits.MAX_LINE_BYTES:
            raise self.error(
                f"has a line of more than {limits.MAX_LINE_BYTES:,} bytes, which is the limit. "
                "If it is a trace, remove that line."
            )


def _as_printed(lines: pl.Series) -> pl.Series:
    """Without tags, and without the quotes of a spreadsheet that took each whole line for one cell."""
    if lines.str.contains(_LINE_TAG).any():
        lines = lines.str.replace(_LINE_TAG, "")
    if (quoted := lines.str.contains(_ONE_CELL)).any():
        cells = lines.filter(quoted).str.strip_chars_end(",;\t").str.strip_prefix('"').str.strip_suffix('"')
        lines = lines.scatter(quoted.arg_true(), cells.str.replace_all('""', '"', literal=True))
    return lines


def _without_blanks(lines: pl.DataFrame) -> pl.DataFrame:
    """A spreadsheet saves an empty row as its separators."""
    return lines.filter(pl.col("text").str.contains(r'[^\s,;|"]'))
