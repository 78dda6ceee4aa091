"""A log as cells: a value, its column, and the row that it stands in."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from workbench.core.credentials import hide, secret_spans
from workbench.core.errors import WorkbenchError
from workbench.formats import printed_numbers
from workbench.formats.logs import columns, event_files, json_records, progress, shapes
from workbench.formats.logs.blocks import Block, BlockReader
from workbench.formats.logs.columns import Role
from workbench.formats.logs.layout import Layout, Value
from workbench.formats.text_file import TextFile

MAX_BYTES = 256 << 20
MAX_EVENT_BYTES = 16 << 30
"""Images and histograms fill these files, and only their hashes are kept."""
MAX_NUMBERS = 10_000_000
"""In all the logs of one comparison together."""

_SHORTER = "Keep the stretch of steps that matters, with head or grep."
_ROWS = {"line": pl.Int64, "rank": pl.Int64, "braces": pl.Int64}
_CELLS = {"row": pl.Int32, "column": pl.Int32, "printed": pl.String}
_LITERAL, _FILLED = -1, -2


class Column(NamedTuple):
    name: str
    role: Role
    counter: int | None = None
    """Its rank as a step."""
    is_text: bool = False
    has_secrets: bool = False


@dataclass
class Columns:
    """Those of all logs of one comparison, by number, and the user's choices among them."""

    step: str | None = None
    ignore: Sequence[str] = ()
    compare: Sequence[str] = ()
    listed: list[Column] = field(default_factory=list)
    _numbers: dict[Column, int] = field(default_factory=dict)

    def number(self, value: Value, *, is_first: bool = False) -> int:
        name, role, counter = value.name, value.role, value.counter
        if counter is None or self.step is not None:
            counter = columns.counter_rank(name, self.step)
        may_count = len(name) < 3 or name.casefold() in (columns.UNNAMED, "time")
        if counter is None and self.step is None and is_first and may_count and role is not Role.ASIDE:
            counter = columns.GUESSED_RANK
        return self.add(Column(name, role, counter))

    def add(self, column: Column) -> int:
        if column not in self._numbers:
            self._numbers[column] = len(self.listed)
            role = column.role
            if columns.matches(column.name, self.compare) or column.counter == columns.CHOSEN_RANK:
                role = Role.RESULT
            elif columns.matches(column.name, self.ignore):
                role = Role.ASIDE
            self.listed.append(column._replace(role=role))
        return self._numbers[column]


@dataclass
class Log:
    label: str
    rows: pl.DataFrame
    """The `line` and `rank` of each, and how many `braces` it opens. Each rank's are in order."""
    cells: pl.DataFrame
    """`row`, `column` and `printed`, in the order of the rows."""
    left_out: list[str]
    """The kinds of line that were."""
    shapes: set[str]
    unended: str | None
    """The shape of the last line, if that has no line break."""
    doubtful_number: str | None
    is_cut: bool
    title_lines: int | None
    """How many lines with text precede the header, if all that follows it is one table of CSV or its like."""


def text_of(path: Path) -> tuple[str, bool]:
    """And whether it was cut short."""
    if event_files.is_event_log(path):
        events = event_files.EventLog(path, MAX_EVENT_BYTES)
        return "".join(events.text()), events.is_cut
    file = TextFile(path, MAX_BYTES, _SHORTER)
    if file.is_binary():
        raise file.error("is no text. A log is text, CSV or JSON, and may be packed with gzip, xz or bzip2.")
    return "".join(file.text()), file.archive_was_cut


def doubt(label: str, number: str) -> str:
    return f"In {label}, {number} may have decimals or thousands. It was read as thousands."


def count_numbers(text: str, so_far: int, label: str) -> int:
    """Adds those of this text. Counting is far quicker than reading, so too many are refused first."""
    if (total := so_far + _count(text)) > MAX_NUMBERS:
        raise WorkbenchError(
            f"With {label}, the logs hold more than {MAX_NUMBERS:,} numbers and lines, which is the limit. {_SHORTER}"
        )
    return total


def _count(text: str) -> int:
    """Each line, and each run of digits that follows no point."""
    total = text.count("\n")
    for start in range(0, len(text), 1 << 22):
        codes = np.frombuffer(b" " + text[start : start + (1 << 22)].encode(errors="replace"), np.uint8)
        is_digit = codes - ord("0") < 10
        total += int(np.count_nonzero(is_digit[1:] & ~is_digit[:-1] & (codes[:-1] != ord("."))))
    return total


def parse(text: str, label: str, known: Columns, *, is_cut: bool = False) -> Log:
    text = json_records.as_records(text if "\n" in text else text.replace("\r", "\n"))
    reader, rows, cells, layouts = BlockReader(known.step), [], [], list[Layout]()
    first_row, last_shape = 0, None
    for block in reader.read([text]):
        braces = np.array([layout.braces for layout in block.layouts])[block.layout_of]
        layout = block.layout_of + len(layouts)
        rows.append(block.lines.select("line", "rank").with_columns(braces=braces, layout=layout))
        cells.append(_cells(block, known).with_columns(pl.col("row") + first_row))
        first_row += block.lines.height
        layouts += block.layouts
        last_shape = block.layouts[block.layout_of[block.lines["line"].arg_max() or 0]].shape
    all_rows = pl.concat(rows) if rows else pl.DataFrame(schema=_ROWS | {"layout": pl.Int64})
    all_cells = pl.concat(cells, rechunk=True) if cells else pl.DataFrame(schema=_CELLS)
    # A header is compared through the names that it gives, so that the order of the columns does not count.
    headers = {layout.header.shape for layout in layouts if layout.header}
    if headers:
        is_header = np.array(
            [
                layout.header is None and layout.shape in headers and not shapes.MARK.search(layout.shape)
                for layout in layouts
            ]
        )
        all_cells = all_cells.filter(~is_header[all_rows["layout"].to_numpy()[all_cells["row"].to_numpy()]])
    printed, doubtful = printed_numbers.in_plain_notation(all_cells["printed"])
    left_out = [layout.left_out for layout in layouts if layout.left_out]
    return Log(
        label,
        all_rows.drop("layout").cast(pl.Int32),
        _with_lists_apart(all_cells.with_columns(printed=printed)),
        [*dict.fromkeys([progress.BARS, *left_out] if reader.has_bars else left_out)],
        {layout.shape for layout in layouts},
        last_shape if text[text.rfind("\n") + 1 :].strip() else None,
        doubtful,
        is_cut or json_records.is_cut(text),
        _title_lines(layouts, headers),
    )


def _title_lines(layouts: list[Layout], headers: set[str]) -> int | None:
    others = [layout for layout in layouts if layout.shape and not (layout.header and layout.header.separator)]
    if len(headers) != 1 or not others or others[-1].shape not in headers:
        return None
    return None if any(columns.names_a_result(layout.shape) for layout in others[:-1]) else len(others) - 1


def _with_lists_apart(cells: pl.DataFrame) -> pl.DataFrame:
    """Numbers with commas between them that turned out to be no single number."""
    printed = pl.col("printed")
    is_list = printed.str.contains(r"^[-+0-9.eE]+(?:,[-+0-9.eE]+)+$")
    if not cells["printed"].str.contains(",", literal=True).any() or not cells.select(is_list.any()).item():
        return cells
    apart = pl.when(is_list).then(printed.str.split(",")).otherwise(pl.concat_list(printed))
    return cells.with_columns(apart).explode("printed")


def _cells(block: Block, known: Columns) -> pl.DataFrame:
    """Each cell's text is one of the block's tokens, or one of the other texts that are collected here."""
    specs: list[tuple[int, int, int]] = []  # for each cell of each layout: its column, and where its text is
    others: list[str] = []
    renamed: list[tuple[np.ndarray, int, list[int]]] = []
    widths = []
    turn = np.zeros(len(block.layout_of), np.int64)  # of each line among those of its layout
    for layout, rows in zip(block.layouts, block.rows_of, strict=True):
        turn[rows], start = np.arange(len(rows)), len(specs)
        for text, numbers in _cells_of(layout, rows, block, known):
            column_of_first = known.listed[numbers[0]]
            if column_of_first.role is Role.ASIDE and column_of_first.counter is None and len(numbers) == 1:
                continue
            if len(numbers) > 1:
                renamed.append((rows, len(specs) - start, numbers))
            if shapes.MARK.fullmatch(text):
                specs.append((numbers[0], *shapes.place_of(text)))
            elif shapes.MARK.search(text):
                specs.append((numbers[0], _FILLED, len(others)))
                others += block.tokens.fill(text, rows)
            else:
                specs.append((numbers[0], _LITERAL, len(others)))
                others.append(text)
        widths.append(len(specs) - start)
    width = np.array(widths)[block.layout_of]
    first_cell = width.cumsum() - width
    row = np.arange(len(width)).repeat(width)
    first_spec = (np.cumsum(widths) - widths)[block.layout_of]
    column, kind, index = (
        np.array(specs, np.int64).reshape(-1, 3)[np.arange(len(row)) + (first_spec - first_cell)[row]].T
    )
    for rows, place, numbers in renamed:
        column[first_cell[rows] + place] = numbers
    start_of_others = len(block.tokens.texts) + np.where(kind == _FILLED, turn[row], 0)
    place_of_text = index + np.where(kind < 0, start_of_others, block.tokens.starts[kind.clip(0), row])
    printed = pl.concat([block.tokens.texts, pl.Series(others, dtype=pl.String)], rechunk=True).gather(place_of_text)
    return pl.DataFrame({"row": row.astype(np.int32), "column": column.astype(np.int32), "printed": printed})


def _cells_of(layout: Layout, rows: np.ndarray, block: Block, known: Columns) -> Iterator[tuple[str, list[int]]]:
    """The text of each, and its column: one for all rows, or one for each if a number is part of its name."""
    values: Iterable[Value] = layout.values
    words = layout.words
    line = block.lines["text"][int(rows[0])]
    if secrets := secret_spans(line):
        # Cut into names and values, a secret could not be recognised any more. So its line stays whole.
        hidden, words = hide(line, secrets), layout.results
        values = [value for value in values if _is_apart(value, rows[:1], block, line, hidden)]
    is_first = True
    for value in values:
        names = block.tokens.fill(value.name, rows) if shapes.MARK.search(value.name) else [value.name]
        numbers = {name: known.number(value._replace(name=name), is_first=is_first) for name in dict.fromkeys(names)}
        yield value.text, [numbers[name] for name in names] if len(numbers) > 1 else [numbers[names[0]]]
        is_first &= value.role is Role.ASIDE
    if words:
        yield words, [known.add(Column(columns.TEXT, Role.RESULT, is_text=True, has_secrets=bool(secrets)))]


def _is_apart(value: Value, row: np.ndarray, block: Block, line: str, hidden: str) -> bool:
    """Whether neither its name nor its text is a piece of what was hidden."""
    name, text = (block.tokens.fill(part, row)[0] for part in (value.name, value.text))
    pieces = [text, *columns.words_of(name)] if len(text) > 3 or not text.isdigit() else [*columns.words_of(name)]
    return text in hidden and all(
        line.lower().count(piece.lower()) == hidden.lower().count(piece.lower()) for piece in pieces
    )
