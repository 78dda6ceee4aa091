"""The JSON of PyTorch's profiler and its like, read an event at a time, so that a cut file gives its whole events."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

import polars as pl

from workbench.core.errors import brief
from workbench.core.phrases import counted
from workbench.formats import printed_numbers
from workbench.formats.traces import limits, tables
from workbench.formats.traces.readers.reader import NotThisFormat, Reader, Reading, shared_names
from workbench.formats.traces.readers.source import TraceFile
from workbench.formats.traces.readers.timelines import XLA_MOST_EVENTS, Event, Tracks

_OPENING = re.compile(r'\{\s*"')
_BARE_LIST = re.compile(r'^[ \t]*(\[)\s*\{(?=[^\]]{0,4000}?"ph"\s*:\s*")', re.MULTILINE)
_EVENTS = re.compile(r'"traceEvents"\s*:\s*\[', re.IGNORECASE)
_OF_A_TRACE = re.compile(r'"(?:traceEvents|ph)"\s*:', re.IGNORECASE)
_SIGN = re.compile(r'"(?:traceEvents|ph|deviceProperties|computeProperties|schemaVersion)"\s*:', re.IGNORECASE)
_MODEL = re.compile(r'"(?:device|compute)Properties"\s*:\s*\[[^\]]{0,2000}?"name"\s*:\s*"([^"\\]{1,100})"')
_BETWEEN_EVENTS = re.compile(r"[\s,]*")
_NEXT_EVENT = re.compile(r'\{\s*"ph"\s*:')
_OF_A_KERNEL = re.compile(r'"cat"\s*:\s*"kernel"|"(?:grid|registers per thread)"\s*:', re.IGNORECASE)
_LAUNCH_CALL = re.compile(r"(?:cu|cuda|hip)\w*(?:Launch\w*Kernel|GraphLaunch)")
_COLUMNS = ("name", "ts", "dur", "correlation", "device", "stream", *tables.GRID, *tables.BLOCK)
_NO_KERNELS = re.compile(r"cpu_op|cuda_runtime|cuda_sync|python_function|.*user_annotation|(?:gpu_)?mem(?:cpy|set)")
_BATCH = 50_000


def opens(source: TraceFile) -> bool:
    text = next(source.text(), "")
    opening = _OPENING.search(text)
    return opening is not None and _SIGN.search(text, opening.start()) is not None


def read(source: TraceFile) -> Reading:
    events, others = _Events(source), _OtherEvents()
    launches = _launches(source, _kernels(events, others))
    reading = Reading(launches, device=events.model, cut=events.cut)
    if launches.is_empty():
        _read_others(source, others, reading)
    elif others.ranges:
        reading.caveats.append("The file also holds ranges with counters, which were not read.")
    calls = others.calls - set(launches["correlation"].drop_nulls().cast(pl.String))
    if events.cut:
        reading.caveats.append("This format is not written in start order, so launches may be missing at any position.")
    elif calls and not others.ranges:
        reading.caveats.append(
            f"No kernel was recorded for {counted(len(calls), 'launch call')}: the profiler stopped or lost records, "
            "or a CUDA graph was being captured or was not traced."
        )
    if not events.cut and events.pass_over(_OF_A_TRACE):
        reading.excerpt = True
        reading.caveats.append(
            "The file holds several traces, and only the first was read. Give each a file of its own."
        )
    return reading


@dataclass
class _OtherEvents:
    calls: set[str] = field(default_factory=set)
    """The correlation id of each call on the host that launches something."""
    ranges: list[Event] = field(default_factory=list)
    """What PyTorch writes in place of kernels when it collects counters."""
    tracks: Tracks = field(default_factory=Tracks)


def _read_others(source: TraceFile, others: _OtherEvents, reading: Reading) -> None:
    if others.ranges:
        launches = _launches(source, iter(others.ranges))
        reading.launches = launches.select("name", "device")  # the profiler makes up the times and the stream
        reading.counters = _counters(others.ranges, launches["event"])
        reading.caveats.append(
            "The profiler collected counters, so each launch is a range that it measured, and has no shape or time."
        )
        return
    reading.launches = _launches(source, others.tracks.kernels())
    reading.format = others.tracks.format
    if reading.launches.is_empty() and not reading.cut and (name := others.tracks.unread()) is not None:
        raise source.error(
            f"has events on a device, such as {brief(name)}, but no kernel launches in a layout that we read. "
            "Profile with CUPTI on the library path, or with `nsys profile` or `rocprofv3 --kernel-trace`."
        )
    if reading.format == "tensorflow":
        reading.caveats.append("TensorFlow names a launch by its operation, so a change of kernel would not show.")
    if reading.format == "xla" and others.tracks.events >= XLA_MOST_EVENTS:
        reading.excerpt = True
        reading.caveats.append(f"XLA writes only the first {XLA_MOST_EVENTS:,} events as JSON. Profile a shorter run.")


def _launches(source: TraceFile, kernels: Iterator[Event]) -> pl.DataFrame:
    """In start order, with the place that each `event` had."""
    pieces = [_table(source, [])]
    while rows := [_row(event) for event in islice(kernels, _BATCH)]:
        pieces.append(_table(source, rows))
        source.check_launches(sum(map(len, pieces)), '"cat": ?"[Kk]ernel"')
    # Older traces count whole microseconds, and the correlation id then tells which call came first.
    return pl.concat(pieces).with_row_index("event").sort("start_ns", "correlation", maintain_order=True)


def _counters(ranges: list[Event], order: pl.Series) -> pl.DataFrame:
    rows = [
        (position, _encodable(counter), _encodable(value))
        for position, event in enumerate(order)
        for counter, value in _args(ranges[event]).items()
        if isinstance(value, str)
    ]
    table = pl.DataFrame(rows, {"position": pl.UInt32, "counter": pl.String, "value": pl.String}, orient="row")
    return table.with_columns(pl.col("value").cast(pl.Float64, strict=False)).drop_nulls()


class _Events:
    def __init__(self, source: TraceFile) -> None:
        self.source, self.pieces = source, source.text()
        self.text, self.at = next(self.pieces), 0
        self.cut = False
        model = _MODEL.search(self.text)
        self.model = model[1] if model else None

    def __iter__(self) -> Iterator[Any]:
        # Numbers stay text, since microseconds since 1970 lose their nanoseconds in a float.
        decode = json.JSONDecoder(parse_float=str, parse_int=str, strict=False).raw_decode
        self._find_list()
        while True:
            self.at = _BETWEEN_EVENTS.match(self.text, self.at).end()  # type: ignore[union-attr]
            if self.text.startswith("]", self.at):
                return
            try:
                event, self.at = decode(self.text, self.at)
            except RecursionError:
                raise self.source.error("nests its JSON too deeply to be a profiler's trace.") from None
            except json.JSONDecodeError as error:
                if self._skip(error):
                    continue
                if len(self.text) - self.at <= limits.MAX_LINE_BYTES and self._read_on():
                    continue
                self._stop_at(error)
                return
            yield event

    def pass_over(self, pattern: re.Pattern[str]) -> bool:
        """Move on to the end of its next match, if there is one."""
        while not (found := pattern.search(self.text, self.at)):
            self.at = max(len(self.text) - 100, self.at)
            if not self._read_on():
                return False
        self.at = found.end()
        return True

    def _find_list(self) -> None:
        if (bare := _BARE_LIST.search(self.text)) and not _EVENTS.search(self.text, 0, bare.end()):
            self.at = bare.end(1)
        elif not self.pass_over(_EVENTS):
            if self.model:
                raise self.source.error("was cut short before its first event. Export it again.")
            raise NotThisFormat

    def _skip(self, error: json.JSONDecodeError) -> bool:
        """Pass over what is broken but no kernel: the profiler does not always escape paths and quotes in names."""
        following = _NEXT_EVENT.search(self.text, max(error.pos, self.at + 1))
        if following is None or _OF_A_KERNEL.search(self.text, self.at, following.start()):
            return False
        self.at = following.start()
        return True

    def _read_on(self) -> bool:
        piece = next(self.pieces, None)
        if piece is not None:
            self.text, self.at = self.text[self.at :] + piece, 0
        return piece is not None

    def _stop_at(self, error: json.JSONDecodeError) -> None:
        """A cut leaves a piece of one event; damage leaves further events after it."""
        rest = self.text[self.at :]
        if len(rest) > limits.MAX_LINE_BYTES or len(re.findall(r'"ph"\s*:', rest)) > 1:
            near = self.text[max(error.pos - 40, self.at) : error.pos + 20]
            raise self.source.error(
                f"is not valid JSON ({error.msg}, near {near!r}), or has an event of more than "
                f"{limits.MAX_LINE_BYTES:,} bytes. Correct that event, or export the trace again."
            )
        self.cut = True


def _kernels(events: _Events, others: _OtherEvents) -> Iterator[Event]:
    """PyTorch's. The rest goes to `others` on the way."""
    for event in events:
        phase = str(event.get("ph")).strip().upper() if isinstance(event, dict) else None
        if phase == "M":
            others.tracks.name(event, _args(event))
        if phase not in ("X", "B"):  # whole, or begun
            continue
        if (category := str(event.get("cat")).strip().lower()) == "kernel":
            yield event
        elif category == "cuda_profiler_range":
            others.ranges.append(event)
        elif _LAUNCH_CALL.match(str(event.get("name"))) and "correlation" in (args := _args(event)):
            others.calls.add(str(args["correlation"]))
        elif not _NO_KERNELS.fullmatch(category):
            others.tracks.add(event, category, _args(event))


def _args(event: Event) -> Event:
    return event["args"] if isinstance(event.get("args"), dict) else {}


def _row(event: Event) -> list[str | None]:
    args = _args(event)
    cells = [event.get("name"), event.get("ts"), event.get("dur"), args.get("correlation")]
    cells += [args.get("device", event.get("pid")), args.get("stream", event.get("tid"))]
    for sizes in (args.get("grid"), args.get("block")):
        cells += [*sizes, "1", "1"][:3] if isinstance(sizes, list) and sizes else [None] * 3
    return [_encodable(cell) if isinstance(cell, str) else None for cell in cells]


def _encodable(text: str) -> str:
    """JSON can spell half of a surrogate pair."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def _table(source: TraceFile, rows: list[list[str | None]]) -> pl.DataFrame:
    cells = pl.DataFrame(rows, dict.fromkeys(_COLUMNS, pl.String), orient="row")
    cells = cells.select(pl.all().str.strip_chars())
    start, duration = (printed_numbers.scaled(cells[column], 1000) for column in ("ts", "dur"))
    if start.has_nulls():
        raise source.error("has a kernel without a start time (ts) that is a number. Export the trace again.")
    whole = pl.exclude("name", "ts", "dur").str.extract(r"([0-9]+)(?:\.0*)?$")  # also of "stream 7"
    return cells.select(
        shared_names(cells["name"]), whole.cast(pl.Int64, strict=False), start_ns=start, duration_ns=duration
    )


READER = Reader("kineto", "JSON of the PyTorch profiler, TensorFlow or JAX", read, opens=opens)
