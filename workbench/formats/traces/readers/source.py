"""A trace file as tables of lines. Nothing is held whole."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from pathlib import Path

import polars as pl

from workbench.formats.text_file import COLOUR_CODE, TextFile
from workbench.formats.traces import limits

# What mpirun --tag-output, srun --label, and a container's or CI job's log put before each line.
_LINE_TAG = r"^(?:\[[0-9]+,[0-9]+\]<std(?:out|err)>:| *[0-9]+: |[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9:.]+Z )"
_ONE_CELL = r'^"(?:[^"]|"")*[ ,=](?:[^"]|"")*"[,;\t]*$'


class TraceFile(TextFile):
    def __init__(self, path: Path, decimal: str | None = None) -> None:
        super().__init__(path, limits.MAX_FILE_BYTES, "Profile a shorter run.")
        self.decimal = decimal
        """The decimal mark, if the user named it."""
        self.ends_mid_line = False
        """Set once `lines` has reached the end."""
        self._launches_counted = False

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
            text = COLOUR_CODE.sub("", text)
        lines = pl.Series("text", text.replace("\0", "").split("\n"), pl.String)
        self._check_line(lines.str.len_bytes().to_numpy().max())
        return pl.DataFrame([pl.int_range(first, first + len(lines), eager=True).alias("line"), _as_printed(lines)])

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
