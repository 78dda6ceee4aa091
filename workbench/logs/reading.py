"""A log's text as cells: a value, its column, and the step that it belongs to."""

from __future__ import annotations

import re
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from workbench.core.errors import WorkbenchError
from workbench.core.text_file import COLOUR_CODE, TextFile
from workbench.logs import columns, json_records, lines, notation, tables
from workbench.logs.lines import Fields

MAX_BYTES = 256 << 20
MAX_LINE_CHARACTERS = 1 << 20
MAX_NUMBERS = 10_000_000
"""In all the logs of one comparison together."""

_SHORTER = "Keep the stretch of steps that matters, with head or grep."
# LAMMPS: its version and a run's settings name no step, and a run's results end where its timings begin.
_OUTSIDE_A_RUN = re.compile(r"LAMMPS \(| +Current step +: \d+\s*$|Loop time of")
_GROUPED_STEP = re.compile(r"[1-9]\d{0,2}(?:,\d{3})+")
_ONE_CELL = re.compile(r'"((?:[^"]|"")*[ ,=](?:[^"]|"")*)"[,;\t]*')


class LogRow(NamedTuple):
    line: int
    fields: Fields
    source: str = ""
    counter: str | None = None
    """The name of the column that gave the step."""
    step: float | None = None


@dataclass
class Log:
    label: str
    rows: list[LogRow] = field(default_factory=list)
    is_cut: bool = False
    ends_mid_line: bool = False
    has_progress_bars: bool = False

    @property
    def has_steps(self) -> bool:
        """Whether some result is given for two steps. A lone "time step: 1" among the settings is not enough."""
        first: dict[tuple[str | None, str], float] = {}
        for row in self.rows:
            if row.step is not None:
                for name in _results(row):
                    if first.setdefault((row.counter, name), row.step) != row.step:
                        return True
        return False

    def give_steps_to(self, patterns: Sequence[str]) -> None:
        """Values of these columns on lines without a step get the step before them, or else the first."""
        latest, rows = next((row for row in self.rows if row.step is not None), None), []
        for row in self.rows:
            if row.step is not None:
                latest = row
            elif latest and any(chosen := [columns.matches(name, patterns) for name in row.fields.names]):
                rows.append(row._replace(fields=row.fields.only(chosen), counter=latest.counter, step=latest.step))
                row = row._replace(fields=row.fields.only([not each for each in chosen]))
            rows.append(row)
        self.rows = rows

    def cells(self, *, with_steps_only: bool) -> tuple[pl.DataFrame, str | None]:
        """`row`, `line`, `counter`, `step`, `column`, `printed` and `value`; and a number of doubtful notation."""
        rows = [row for row in self.rows if row.step is not None or not with_steps_only]
        places = pl.DataFrame(
            [[row.line for row in rows], [row.counter for row in rows], [row.step for row in rows]],
            schema={"line": pl.Int64, "counter": pl.String, "step": pl.Float64},
            orient="col",
        ).with_row_index("row")
        names = pl.Series("column", [name for row in rows for name in row.fields.names], pl.String)
        printed = pl.Series("printed", [value for row in rows for value in row.fields.values], pl.String)
        printed, doubtful = notation.in_plain_notation(printed)
        widths = np.array([len(row.fields.values) for row in rows], np.int64)
        cells = places.select(pl.all().gather(np.arange(len(rows)).repeat(widths)))
        return cells.with_columns(names, printed, value=notation.values_in(printed)), doubtful


def text_of(path: Path) -> tuple[str, bool]:
    """And whether its archive was cut short."""
    file = TextFile(path, MAX_BYTES, _SHORTER)
    if file.is_binary():
        raise file.error("is no text. A log is text, CSV or JSON, and may be packed with gzip, xz or bzip2.")
    return "".join(file.text()), file.archive_was_cut


def doubt(label: str, number: str) -> str:
    return f"In {label}, {number} may have decimals or thousands. It was read as thousands."


def count_numbers(text: str, so_far: int, label: str) -> int:
    """Adds those of this text. Counting is far quicker than reading, so too many are refused first."""
    total = so_far + pl.Series([text]).str.count_matches(r"[0-9][0-9.]*(?:[eE][-+]?[0-9]+)?|\n").item()
    if total > MAX_NUMBERS:
        raise WorkbenchError(
            f"With {label}, the logs hold more than {MAX_NUMBERS:,} numbers and lines, which is the limit. {_SHORTER}"
        )
    return total


def parse(text: str, label: str, step: str | None = None) -> Log:
    text = COLOUR_CODE.sub("", text).replace("\0", "").replace("\b", "")
    text = text.replace("│", "|").replace("┃", "|")
    text = text if "\n" in text else text.replace("\r", "\n")
    log = Log(label)
    if document := json_records.in_document(text, step):
        rows = [_row(line, fields) for line, fields in document.records]
        rest = [LogRow(line, _of_line(part, step, label), part) for line, part in document.rest if part.strip()]
        log, text = Log(label, sorted(rows + rest, key=lambda row: row.line), document.is_cut), document.after
    log.ends_mid_line = bool(text.rpartition("\n")[2].strip())
    scan = _LogScan(log, step)
    for number, line in lines.without_progress(text.split("\n")):
        if line is None:
            scan.log.has_progress_bars = True
        else:  # a spreadsheet may have taken the whole line for one cell
            cell = _ONE_CELL.fullmatch(line) if line[0] == '"' else None
            scan.add(number, cell[1].replace('""', '"') if cell else line)
    return scan.finish()


class _LogScan:
    def __init__(self, log: Log, step: str | None) -> None:
        self.log, self._step = log, step
        self._header: tables.TableHeader | None = None
        self._possible_headers: deque[tuple[int, list[tables.TableHeader]]] = deque(maxlen=3)  # units may follow
        self._header_rows: set[int] = set()
        self._heading: LogRow | None = None
        """A line with a step and no result, such as "Epoch 3/10", whose results are on the lines below."""
        self._below_headings: dict[tuple[str, ...], list[tuple[int, LogRow]]] = defaultdict(list)

    def add(self, number: int, line: str) -> None:
        rows = self.log.rows
        if line.lstrip().startswith("{") and (records := json_records.in_line(line, self._step)) is not None:
            for record in records:
                self._add_free(_row(number, record, line))
            return
        if _OUTSIDE_A_RUN.match(line):
            self._heading = None
            rows.append(LogRow(number, _of_line(line, self._step, self.log.label), line))
            return
        if not self._possible_headers and (row := self._table_row(self._header, number, line)):
            (self._add_table_row if self._heading else rows.append)(row)
            return
        if row := self._first_row(number, line) or self._table_row(self._header, number, line):
            self._possible_headers.clear()
            self._add_table_row(row)
            return
        row = _row(number, _of_line(line, self._step, self.log.label), line)
        if row.step is None and (headers := [*tables.headers_in(line, self._step)]):
            self._possible_headers.append((len(rows), headers))
        elif row.step is not None:
            self._possible_headers.clear()
        self._add_free(row)

    def finish(self) -> Log:
        rows = self.log.rows
        for alike in [*self._below_headings.values(), *_below_every_step(rows)]:
            if len({heading.line for _, heading in alike}) > 1:  # what comes only once is a remark or a closing word
                for index, heading in alike:
                    rows[index] = rows[index]._replace(counter=heading.counter, step=heading.step)
        self.log.rows = [row for index, row in enumerate(rows) if index not in self._header_rows]
        return self.log

    def _add_table_row(self, row: LogRow) -> None:
        """GROMACS prints a table of one row for the step, and below it others for that step's energies."""
        if row.step is not None:
            self._heading = None
        self._add_free(row)

    def _add_free(self, row: LogRow) -> None:
        if row.step is not None:
            if not _results(row):
                self._heading = None if _closes_a_dict(row) else row
            elif self._heading and (self._heading.counter, self._heading.step) != (row.counter, row.step):
                self._heading = None
        elif self._heading and (results := _results(row)):
            self._below_headings[tuple(results)].append((len(self.log.rows), self._heading))
        self.log.rows.append(row)

    def _first_row(self, number: int, line: str) -> LogRow | None:
        """A header that names a step comes before the table in progress, and that before any other."""
        found = [(index, header) for index, headers in reversed(self._possible_headers) for header in headers]
        for index, header in sorted(found, key=lambda pair: not pair[1].counters):
            if not header.counters and self._header and self._header.counters and self._header.row(line):
                return None
            if row := self._table_row(header, number, line, is_first=True):
                self._header = header
                self._header_rows.add(index)
                return row
        return None

    def _table_row(
        self, header: tables.TableHeader | None, number: int, line: str, *, is_first: bool = False
    ) -> LogRow | None:
        if header is None or (fields := header.row(line, is_first=is_first)) is None:
            return None
        row = _row(number, fields, line)
        if row.step is None and _row(number, _of_line(line, self._step, self.log.label)).step is not None:
            return None
        return row


def _below_every_step(rows: Sequence[LogRow]) -> list[list[tuple[int, LogRow]]]:
    """A line of results that follows each line of a kind, as "loss 2.3" follows "Epoch 3, lr 0.1", continues it."""
    below: dict[tuple[tuple[str, ...], ...], list[tuple[int, LogRow]]] = defaultdict(list)
    above = None
    for index, row in enumerate(rows):
        if row.step is not None:
            above = row
        elif _OUTSIDE_A_RUN.match(row.source):
            above = None
        elif above and (results := _results(row)) and _results(above) and not _closes_a_dict(above):
            below[tuple(above.fields.names), tuple(results)].append((index, above))
    kinds = Counter(tuple(row.fields.names) for row in rows if row.step is not None) if below else Counter()
    # The last may lack it, in a log that is cut.
    return [alike for (kind, _), alike in below.items() if len({above.line for _, above in alike}) >= kinds[kind] - 1]


def _closes_a_dict(row: LogRow) -> bool:
    """Its results are then above it."""
    return row.source.count("}") > row.source.count("{")


def _of_line(line: str, step: str | None, label: str) -> Fields:
    if len(line) > MAX_LINE_CHARACTERS:
        raise WorkbenchError(
            f"{label} has a line of more than {MAX_LINE_CHARACTERS:,} characters, which is the limit. Remove it."
        )
    return lines.fields_of(line, step)


def _row(line: int, fields: Fields, source: str = "") -> LogRow:
    for rank, place in fields.counters:
        printed = fields.values[place]
        try:
            step = float(printed.replace(",", "" if _GROUPED_STEP.fullmatch(printed) else "."))
        except ValueError:
            continue
        if abs(step) < 2**53 and (step.is_integer() or rank in columns.FRACTIONAL_RANKS):
            return LogRow(line, fields, source, fields.names[place], step)
    return LogRow(line, fields, source)


def _results(row: LogRow) -> list[str]:
    """The names of its values, but for its words, its timings, its step and the number of steps beside that."""
    counter = (row.counter or columns.TEXT).partition(" [rank")[0]
    return [
        name
        for name in row.fields.names
        if not columns.is_named(name, counter, columns.TEXT) and columns.timing(name) is columns.Timing.NO
    ]
