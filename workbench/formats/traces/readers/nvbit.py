"""NVBit: the output of instr_count, instr_count_bb, instr_count_cuda_graph and opcode_hist."""

from __future__ import annotations

import polars as pl

from workbench.core.phrases import numbered
from workbench.formats.traces import tables
from workbench.formats.traces.readers.reader import TEXT, Reader, Reading, shared_names
from workbench.formats.traces.readers.source import TraceFile

# People edit these tools and paste their logs, so spacing and some of the wording may vary.
_NUMBER = r"-?[0-9]+(?:,[0-9]{3})*"
_BEFORE_NAME = r"[Kk]ernel[ \t#]+[0-9]+[ \t]+[-–—][ \t]+"
_AFTER_NAME = (
    rf"[ \t][-–—][ \t]+#?[ \t]*(?:[Tt]hread[- _]?)?[Bb]locks[\s:=]*{_NUMBER}[,;\s]+"
    rf"(?:[a-z-]+ ){{0,3}}inst[a-z]*[\s:=]*{_NUMBER}(?:[,;\s]+total inst[a-z]*[\s:=]*{_NUMBER})?"
)
_AS_NVBIT_WRITES_IT = " - #thread-blocks [0-9]+,  kernel instructions [0-9]"
_IS_LAUNCH = TEXT.str.contains(_BEFORE_NAME) & TEXT.str.contains(_AFTER_NAME)
_OPCODE_COUNT = r"[A-Z][A-Z0-9_]+(?:\.[A-Za-z0-9_]+)* = [0-9]+"
_OPCODE = rf"^[ \t]*{_OPCODE_COUNT}[ \t]*$"
_SETTING = r"^\s*(COUNT_WARP_LEVEL|EXCLUDE_PRED_OFF|INSTR_BEGIN|INSTR_END|START_GRID_NUM) = ([0-9]+) - "
_BANNER = "NVBit (NVidia Binary Instrumentation Tool"
_FOOTER = "Total app instructions"
_BEGINS_LAUNCH = r"^\s*(?:k|ke|ker|kern|kerne|kernel(?: [0-9]*)?(?: -)?)\s*$|" + _BEFORE_NAME


def read(source: TraceFile) -> Reading:
    log = _NvbitLog(source)
    for lines in source.lines():
        log.add(lines)
    return log.finish()


class _NvbitLog:
    def __init__(self, source: TraceFile) -> None:
        self.source = source
        self.launches = [_launches(pl.DataFrame(schema={"line": pl.Int64, "text": pl.String}))]
        self.opcodes = [tables.OPCODES.to_frame()]
        self.count = 0
        self.settings: dict[str, str] = {}
        self.has_banner = self.has_footer = False
        self.unreadable: list[int] = []
        self.last_line = (0, "")
        self.last_opcode_line = 0

    def add(self, lines: pl.DataFrame) -> None:
        if lines.is_empty():
            return
        lines = _one_record_a_line(lines)
        self.last_line = lines.row(-1)
        lines = lines.with_columns(is_launch=_IS_LAUNCH, is_opcode=TEXT.str.contains(_OPCODE))
        position = pl.col("is_launch").cum_sum().cast(pl.Int64) + (self.count - 1)
        opcodes = lines.with_columns(position=position).filter("is_opcode", pl.col("position") >= 0)
        if opcodes.height:
            parts = TEXT.str.strip_chars().str.split_exact(" = ", 1).struct
            table = opcodes.select("position", opcode=parts[0], count=parts[1].cast(pl.Int64, strict=False))
            self.opcodes.append(tables.conform(table, tables.OPCODES))
            self.last_opcode_line = opcodes["line"][-1]
        self.launches.append(_launches(lines.filter("is_launch")))
        self.count += self.launches[-1].height
        self.source.check_launches(self.count, _AS_NVBIT_WRITES_IT)

        others = lines.filter(~pl.col("is_launch") & ~pl.col("is_opcode"))
        self.has_banner |= others["text"].str.contains(_BANNER, literal=True).any()
        self.has_footer |= others["text"].str.contains(_FOOTER, literal=True).any()
        settings = others.filter(TEXT.str.contains(_SETTING))["text"].str.extract_groups(_SETTING)
        self.settings |= dict(settings.struct.unnest().rows())
        self.unreadable += others.filter(TEXT.str.contains(_BEGINS_LAUNCH))["line"].tail(100).to_list()

    def finish(self) -> Reading:
        launches, opcodes = pl.concat(self.launches), pl.concat(self.opcodes)
        has_start = self.has_banner or bool(self.settings)
        # Only the instr_count tools have this setting, and they end with a total.
        lacks_footer = self.settings.pop("START_GRID_NUM", None) is not None and not self.has_footer
        reading = Reading(launches, settings=self.settings, cut=lacks_footer)
        if self.unreadable[-1:] == [self.last_line[0]]:
            reading.cut = True
            self.unreadable.pop()
        elif launches["line"].last() == self.last_line[0] and self._last_total_is_cut(launches):
            reading.cut, reading.launches = True, launches[:-1]
        if opcodes.height:
            self._keep_whole_opcodes(reading, opcodes)
        if self.unreadable:
            reading.caveats.append(f"Left out {numbered('line', self.unreadable)}, like a launch but incomplete.")
        gaps = _gaps(reading.launches, has_start, self.has_footer)
        reading.excerpt, reading.caveats = bool(gaps or self.unreadable), reading.caveats + gaps
        positive = pl.col("blocks", "instructions")  # the tools print 0 for what they did not measure
        reading.launches = reading.launches.with_columns(pl.when(positive > 0).then(positive))
        if unmeasured := reading.launches["instructions"].null_count():
            reading.caveats.append(f"NVBit counted no instructions for {unmeasured:,} of the launches.")
        return reading

    def _last_total_is_cut(self, launches: pl.DataFrame) -> bool:
        total, count = launches.select("total", "instructions").row(-1)
        before = launches["total"][-2] if launches.height > 1 else 0
        if total is None:
            return before is not None and (self.source.ends_mid_line or launches.height > 1)
        due = (before or 0) + (count or 0)
        return self.source.ends_mid_line and total < due and (launches.height == 1 or str(due).startswith(str(total)))

    def _keep_whole_opcodes(self, reading: Reading, opcodes: pl.DataFrame) -> None:
        due = reading.launches["instructions"]
        reading.opcodes, lacking = _adding_up(opcodes, due)
        last_line = self.last_line[0] - self.source.ends_mid_line
        ends_there = max(self.last_opcode_line, reading.launches["line"][-1] if len(due) else 0) >= last_line
        is_histogram = reading.opcodes.height > 0 or opcodes["opcode"].n_unique() > 1
        if is_histogram and lacking:
            reading.cut |= ends_there and lacking[-1] == len(due) - 1
            reading.caveats.append(f"Left out the opcodes at {numbered('position', lacking)}: they do not add up.")


def _adding_up(opcodes: pl.DataFrame, instructions: pl.Series) -> tuple[pl.DataFrame, list[int]]:
    """The opcodes whose counts add up to their launch's, and the positions where none do.

    The sum exposes both a block that was cut and program output that looks like an opcode.
    """
    due = instructions.to_frame("due").with_row_index("position")
    sums = due.join(opcodes.group_by("position").agg(pl.col("count").sum()), on="position", how="left")
    doubtful = sums.filter(pl.col("count").fill_null(0) != pl.col("due")).drop("count")
    if doubtful.is_empty():
        return opcodes, []
    repaired = (
        opcodes.join(doubtful, on="position", maintain_order="left")
        .with_columns(excess=pl.col("count").cum_sum().over("position") - pl.col("due"))
        .filter(pl.col("excess") <= 0, (pl.col("excess") == 0).any().over("position"))
        .select(opcodes.columns)
    )
    sound = opcodes.join(doubtful, on="position", how="anti", maintain_order="left")
    lacking = doubtful.join(repaired, on="position", how="anti")["position"].sort().to_list()
    return pl.concat([sound, repaired]).sort("position", maintain_order=True), lacking


def _one_record_a_line(lines: pl.DataFrame) -> pl.DataFrame:
    """A pasted log may have lost line breaks. The parts of a line keep its number."""
    is_joined = lines["text"].str.contains(rf"{_AFTER_NAME}.*(?:{_BEFORE_NAME}|[ \t]{_OPCODE_COUNT})")
    if not is_joined.any():
        return lines
    broken = TEXT.str.replace_all(rf"{_BEFORE_NAME}.*?{_AFTER_NAME}|\b{_OPCODE_COUNT}", "\n$0\n")
    parts = lines.with_columns(pl.when(is_joined).then(broken).otherwise(TEXT).str.split("\n")).explode("text")
    return parts.filter(TEXT.str.contains(r"\S"))


def _launches(lines: pl.DataFrame) -> pl.DataFrame:
    # Capture groups would take several times as long as finding the text on each side of the name.
    head, tail = pl.col("head"), pl.col("tail")
    parts = lines.with_columns(
        head=TEXT.str.extract(_BEFORE_NAME, 0), tail=TEXT.str.extract_all(_AFTER_NAME).list.last()
    )
    parts = parts.with_columns(
        name=TEXT.str.splitn(head, 2).struct[1].str.splitn(tail, 2).struct[0].str.strip_chars(),
        numbers=tail.str.extract_all(_NUMBER),
    )
    numbers = (
        pl.col("numbers").list.get(index, null_on_oob=True).str.replace_all(",", "", literal=True).alias(column)
        for index, column in enumerate(("blocks", "instructions", "total"))
    )
    table = parts.select("line", head.str.extract("[0-9]+", 0).alias("id"), *numbers)
    return table.cast(pl.Int64, strict=False).with_columns(shared_names(parts["name"]))


def _gaps(launches: pl.DataFrame, has_start: bool, has_end: bool) -> list[str]:
    """What the ids and the running total say about launches that the log does not show."""
    if launches.is_empty():
        return []
    caveats = []
    unexplained = (launches["total"].diff() - launches["instructions"]).fill_null(0)
    first = launches.row(0, named=True)
    if (first["total"] or 0) > (first["instructions"] or 0):
        caveats.append(f"The log is an excerpt that begins at kernel {first['id']}.")
    elif not has_start and not has_end:
        caveats.append("The log has no banner and no closing total, so it may be an excerpt.")
    if (unexplained > 0).any():
        where = numbered("position", (unexplained > 0).arg_true().to_list())
        caveats.append(f"The running total shows that launches are missing before {where}.")
    if (unexplained < 0).any():
        where = numbered("position", (unexplained < 0).arg_true().to_list())
        caveats.append(f"The running total falls back at {where}: the log may mix several runs or processes.")
    return caveats


READER = Reader(
    "nvbit",
    "NVBit logs (instr_count, opcode_hist)",
    read,
    line=_IS_LAUNCH,
    banner=TEXT.str.contains(_BANNER, literal=True) | TEXT.str.contains(_SETTING),
)
