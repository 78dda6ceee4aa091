"""Takes the records out of a CSV file in which they lie between titles and program output."""

from __future__ import annotations

import io
import re

import polars as pl

from workbench.core.phrases import numbered
from workbench.formats.traces.readers import notation
from workbench.formats.traces.readers.layout import CsvLayout, Header, split
from workbench.formats.traces.readers.reader import TEXT, shared_names
from workbench.formats.traces.readers.records import Records
from workbench.formats.traces.readers.source import TraceFile

_QUOTED = r'"(?:[^"]|"")*"'
_RECORD_START = re.compile(r'\s*["\dk]', re.IGNORECASE)  # a quote, a number, kernel-1.trace or KERNEL_DISPATCH
_PROFILER_ERROR = r'^"?==(?:ERROR==|[0-9=]+== Error)'
_NAME = pl.col("name")
_NAMED = _NAME.str.contains(r"[^\s0-9.,eE+-]|^[eE]").fill_null(False)
_NO_VALUE = ["", "None", "none", "-", "n/a", "N/A", "NA", "null", "NULL"]


def read_records(source: TraceFile, layout: CsvLayout) -> Records:
    """Every record below a header of this layout. A file may repeat the header, as for each process."""
    scan = _Scan(source, layout)
    for lines in source.lines():
        scan.saw_error |= lines["text"].str.contains(_PROFILER_ERROR).any()
        headers = layout.headers_among(lines.with_row_index())
        start = 0
        for index, text in headers.select("index", "text").iter_rows():
            scan.add(lines[start:index])
            scan.begin(text)
            start = index + 1
        scan.add(lines[start:])
    return scan.finish()


class _Scan:
    def __init__(self, source: TraceFile, layout: CsvLayout) -> None:
        self.source, self.layout = source, layout
        self.header: Header | None = None
        self.units: dict[str, str | None] = {}
        self.wanted: dict[int, str] = {}
        self.metrics: dict[str, str] = {}
        self.headings: dict[str, str] = {}
        self.pieces: list[pl.DataFrame] = []
        self.sections: list[dict[str, str | None]] = []
        self.rows = self.tables = 0
        self.saw_error = False
        self.incomplete: list[int] = []
        self.last_lines: list[tuple[int, str]] = []

    def begin(self, text: str) -> None:
        self.header = header = Header.parse(text, self.layout)
        if absent := [name for name in self.layout.required if name not in header.places]:
            heading = self.layout.columns[absent[0]].split("|")[0]
            raise self.source.error(f"has no column {heading!r}. Export it again with all its columns.")
        self.wanted = {place: column for column, place in header.places.items()}
        if self.layout.keep_others:
            for place, heading in header.others().items():
                column = self.metrics.setdefault(heading, f"metric {len(self.metrics)}")
                if column not in self.wanted.values():
                    self.wanted[place] = column
        self.headings |= {column: header.headings[place] for column, place in header.places.items()}
        self.units = {column: header.unit(column) for column in header.places}
        self.last_lines = []
        self.tables += 1

    def add(self, lines: pl.DataFrame) -> None:
        if self.header is None or lines.is_empty():
            return
        self.last_lines = [*self.last_lines, *lines.tail(2).rows()][-2:]
        cells = _cells(lines, self.header, self.wanted)
        is_record = _NAMED & (sum(self._anchors()) >= min(len(self._anchors()), 2))
        records, others = cells.filter(is_record), cells.filter(~is_record)
        self._refuse_shifted(records, others)
        self._note_incomplete(others, self.header.separator)
        has_cells = TEXT.str.contains(self.header.separator, literal=True)
        self._note_units(others.filter(has_cells, _NAME.is_null(), ~pl.any_horizontal(self._anchors())), records)
        if records.is_empty():
            return
        names = records["name"].str.replace(self.layout.name_suffix, "") if self.layout.name_suffix else records["name"]
        self.pieces.append(
            records.drop("surplus", "text").with_columns(
                shared_names(names), section=len(self.sections), table=self.tables
            )
        )
        self.sections.append(self.units)
        self.rows += records.height
        edge = f"[{self.header.separator}]"
        self.source.check_launches(self.rows, rf'\n[^\n]*?{edge} ?"?[0-9]+"?{edge}')  # a line with a whole number

    def _anchors(self) -> list[pl.Expr]:
        """For each anchor that the file has, whether its cell holds a number."""
        present = (column for column in self.layout.anchors if column in self.wanted.values())
        return [pl.col(column).str.contains(notation.NUMERIC).fill_null(False) for column in present] or [pl.lit(False)]

    def _refuse_shifted(self, records: pl.DataFrame, others: pl.DataFrame) -> None:
        """An unquoted separator in a value pushes cells beyond the header, or a number under the name's heading."""
        overflows = pl.col("surplus").is_not_null()
        has_words = TEXT.str.contains("[a-df-zA-DF-Z]")  # an e may be an exponent
        shifted = others.filter(self._anchors()[0], has_words, ~_NAMED, overflows | _NAME.is_not_null())
        for line in pl.concat([records.filter(overflows), shifted])["line"].sort():
            raise self.source.error(
                f"has more cells in line {line} than in its header, so its columns are ambiguous. "
                "Put quotes around values that hold the separator, or export it again."
            )

    def _note_incomplete(self, others: pl.DataFrame, separator: str) -> None:
        """Lines that begin like a record, but break off before the name, inside it, or soon after it."""
        open_quote = TEXT.str.count_matches('"', literal=True) % 2 == 1
        before_name = _NAME.is_null() & (pl.all_horizontal(self._anchors()) | open_quote)
        is_page_fault = _NAME.str.starts_with("[")  # nvprof gives those a start and nothing else
        after_name = _NAMED & ~is_page_fault & (TEXT.str.count_matches(separator, literal=True) > 4)
        broken = others.filter(pl.any_horizontal(self._anchors()), before_name | after_name)
        self.incomplete += broken["line"].head(100).to_list()

    def _note_units(self, candidates: pl.DataFrame, records: pl.DataFrame) -> None:
        """A row of units has no name and no numbers, and lies between the header and the first record."""
        if self.sections and self.sections[-1] is self.units:
            return
        if records.height:
            candidates = candidates.filter(pl.col("line") < records["line"][0])
        for row in candidates.drop("line", "text").tail(100).iter_rows(named=True):
            found = {column: text for column, text in row.items() if text}
            if all(len(text) <= 30 and " " not in text for text in found.values()):
                self.units = found | {column: unit for column, unit in self.units.items() if unit}

    def finish(self) -> Records:
        schema = {"line": pl.Int64, "section": pl.Int32, "table": pl.Int32} | dict.fromkeys(
            self.layout.columns, pl.String
        )
        cells = pl.concat([pl.DataFrame(schema=schema), *self.pieces], how="diagonal")
        records = Records(self.source, cells, self.sections, self.metrics, self.headings)
        if self.last_lines and self.header:
            self._judge_end(records, self.header)
        else:  # the header is the last line
            records.cut = self.source.ends_mid_line
        if self.incomplete and records.cells.is_empty():
            raise self.source.error(
                f"has only incomplete records, in {numbered('line', self.incomplete)}. Export it again."
            )
        if self.incomplete:
            records.caveats.append(f"Left out {numbered('line', self.incomplete)}, like a record but incomplete.")
        if (tables := records.cells["table"].n_unique()) > 1:
            records.caveats.append(
                f"The file's {tables:,} tables were read as one run. If they are several, give each a file of its own."
            )
        records.excerpt = self.saw_error or bool(self.incomplete)
        if self.saw_error:
            records.caveats.append("The profiler reported an error, so the run may have stopped early.")
        return records

    def _judge_end(self, records: Records, header: Header) -> None:
        """Drop the last line if the file was cut inside it."""
        line, text = self.last_lines[-1]
        is_record = line == records.cells["line"].last()
        if not is_record and not _RECORD_START.match(text):
            return
        cells, before = split(text, header.separator), split(self.last_lines[0][1], header.separator)
        open_ended = self.source.ends_mid_line
        needed = header.places.get(self.layout.last_needed or "", len(header.headings) - 1) + 1
        records.cut = (
            text.count('"') % 2 == 1
            or (len(cells) < needed and (open_ended or is_record or line in self.incomplete))
            or (len(cells) == needed and open_ended and not cells[-1] and bool(before[-1]))
        )
        last_column = self.wanted.get(len(cells) - 1)
        if is_record and open_ended and not records.cut and last_column and not text.rstrip().endswith('"'):
            records.cut = last_column == "name" and _is_stub(records.cells["name"])
            if not records.cut:
                records.caveats.append("The file ends without a line break, so its last value may be cut.")
        if records.cut:
            records.cells = records.cells.filter(pl.col("line") != line)
            self.incomplete = [number for number in self.incomplete if number != line]


def _is_stub(names: pl.Series) -> bool:
    """Whether the last name is new and has an open bracket, or is the beginning of an earlier one."""
    last, earlier = names[-1], names[:-1].unique()
    unclosed = any(last.count(opening) > last.count(closing) for opening, closing in ("()", "[]", "<>"))
    return last not in earlier and (unclosed or earlier.str.starts_with(last).any())


def _cells(lines: pl.DataFrame, header: Header, wanted: dict[int, str]) -> pl.DataFrame:
    """The wanted cells of each line, and as `surplus` the one beyond the header's last."""
    separator, width = header.separator, len(header.headings)
    columns = dict(sorted((wanted | {width: "surplus"}).items()))
    heading = separator.join(columns.get(place, f"unwanted {place}") for place in range(width + 1))
    _well_quoted(lines, separator).to_frame(heading).write_csv(content := io.BytesIO(), quote_style="never")
    table = pl.read_csv(
        content.getvalue(),
        separator=separator,
        columns=list(columns.values()),
        infer_schema=False,
        truncate_ragged_lines=True,
    )
    value = pl.exclude("name")
    return table.select(pl.all().str.strip_chars()).select(
        *lines, pl.when(_NAME != "").then(_NAME), pl.when(~value.is_in(_NO_VALUE)).then(value)
    )


def _well_quoted(lines: pl.DataFrame, separator: str) -> pl.Series:
    """Each line as far as it is valid CSV, so that a stray quote cannot swallow the lines after it."""
    cell = rf'(?:{_QUOTED}|[^"{separator}]*)'
    valid = rf"^(?:{cell}[{separator}])*{cell}$"
    misquoted = ~lines["text"].str.contains(valid)
    unpadded = TEXT.str.replace_all(rf" *({_QUOTED}) *", "$1")
    valid_start = unpadded.str.extract(rf"^(?:{cell}[{separator}])*", 0) + separator
    repaired = lines.filter(misquoted).select(
        pl.when(unpadded.str.contains(valid)).then(unpadded).otherwise(valid_start)
    )
    return lines["text"].clone().scatter(misquoted.arg_true(), repaired.to_series())
