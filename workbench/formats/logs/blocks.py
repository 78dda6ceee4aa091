"""Reads a text block by block, as lines with their layouts and tokens. Memory follows the block, not the text."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from workbench.formats.logs import json_records, progress, ranks, scan, shapes
from workbench.formats.logs.layout import Layout
from workbench.formats.text_file import COLOUR_CODE

BLOCK_CHARACTERS = 1 << 20

# A very long line is cut by counting words, so that the width of a timing does not move the cuts.
_MOST_WORDS = 10_000
_WORDS = re.compile(rf"(?=(?s:.))(?:[^ ,]{{0,64}}+[ ,]{{0,64}}+){{1,{_MOST_WORDS}}}+")
_ONE_CELL = r'^"((?:[^"]|"")*[ ,=](?:[^"]|"")*)"[,;\t]*$'
_SCHEMA = {"line": pl.Int64, "text": pl.String, "rank": pl.Int64}


@dataclass
class Block:
    lines: pl.DataFrame
    """`line`, `text` and `rank`, by rank and then in order."""
    layouts: list[Layout]
    layout_of: np.ndarray
    """For each line, a place in `layouts`."""
    tokens: shapes.Tokens

    @cached_property
    def rows_of(self) -> list[np.ndarray]:
        """For each layout, the lines that have it."""
        order = self.layout_of.argsort(kind="stable")
        ends = np.bincount(self.layout_of).cumsum().tolist()
        return [order[start:end] for start, end in zip([0, *ends], ends, strict=False)]


class BlockReader:
    """For one text."""

    def __init__(self, step: str | None = None) -> None:
        self.has_bars = False
        self._ranks, self._scan = ranks.Ranks(), scan.Scan(step)
        self._bars: dict[int | None, progress.Bars] = defaultdict(progress.Bars)
        self._line = 1

    def read(self, pieces: Iterable[str]) -> Iterator[Block]:
        """The pieces may end anywhere."""
        for text in _whole_lines(pieces):
            if (lines := self._lines(text)).height:
                yield self._block(lines)
        rest = [(*line, rank) for rank, bars in self._bars.items() for line in bars.finish()]
        if rest:
            yield self._block(pl.DataFrame(rest, _SCHEMA, orient="row"))

    def _lines(self, text: str) -> pl.DataFrame:
        text = COLOUR_CODE.sub("", text) if "\x1b" in text else text
        text = shapes.escaped(text.replace("\0", "").replace("\b", "").replace("\r\n", "\n"))
        text = text.replace("│", "|").replace("┃", "|")
        texts = pl.Series("text", [text.removesuffix("\n")]).str.split("\n").explode()
        lines = texts.to_frame().select(line=pl.int_range(self._line, self._line + len(texts)), text="text")
        self._line += text.count("\n")
        if '"' in text and texts.str.contains(_ONE_CELL).all():  # a spreadsheet took each whole line for one cell
            lines = lines.with_columns(texts.str.extract(_ONE_CELL).str.replace_all('""', '"', literal=True))
        lines = self._ranks.split(lines)
        if "\r" in text:
            lines = lines.with_columns(lines["text"].str.split("\r")).explode("text")
        may_be_a_bar = lines["text"].str.contains(progress.HINT)
        if may_be_a_bar.any() or any(bars.is_open for bars in self._bars.values()):
            lines = self._without_bars(lines, may_be_a_bar)
        return _in_short_pieces(lines)

    def _without_bars(self, lines: pl.DataFrame, may_be_a_bar: pl.Series) -> pl.DataFrame:
        kept = []
        for (number, text, rank), is_suspect in zip(lines.iter_rows(), may_be_a_bar.to_list(), strict=True):
            bars = self._bars[rank]
            if is_suspect or bars.is_open:
                kept += [(*line, rank) for line in bars.add(number, text, may_be_a_bar=is_suspect)]
                self.has_bars |= bars.has_seen_one
            else:
                kept.append((number, text, rank))
        return pl.DataFrame(kept, _SCHEMA, orient="row")

    def _block(self, lines: pl.DataFrame) -> Block:
        lines = ranks.named(lines.with_columns(ranks.with_pids_named(lines["text"].str.strip_chars_end())))
        rank = lines["rank"].to_numpy()
        if (rank != rank[0]).any():
            lines = lines.sort("rank", maintain_order=True)
            rank = lines["rank"].to_numpy()
        found, tokens = shapes.cut(texts := lines["text"])
        layouts = []
        for each, rows in stretches_of(rank):
            layouts += self._scan.layouts(each, found[rows], texts[rows])
        return Block(lines, *scan.grouped(layouts), tokens)


def stretches_of(rank: np.ndarray) -> list[tuple[int, slice]]:
    """Each rank of a block, and its lines."""
    starts = [0, *(np.flatnonzero(np.diff(rank)) + 1).tolist()]
    return [(int(rank[start]), slice(start, end)) for start, end in zip(starts, [*starts[1:], len(rank)], strict=True)]


def _whole_lines(pieces: Iterable[str]) -> Iterator[str]:
    held = ""
    for piece in pieces:
        for start in range(0, len(piece), BLOCK_CHARACTERS):
            held += piece[start : start + BLOCK_CHARACTERS]
            if len(held) < BLOCK_CHARACTERS:
                continue
            if "\n" not in held and "\r" not in held[:-1]:
                held = "\r".join(_short_pieces(held))
            end = (held.rfind("\n") + 1) or (held.rfind("\r", 0, -1) + 1)
            if end:
                yield held[:end]
                held = held[end:]
    if held:
        yield held


def _in_short_pieces(lines: pl.DataFrame) -> pl.DataFrame:
    texts = lines["text"]
    places = ((texts.str.len_bytes() > 2 * _MOST_WORDS) | texts.str.contains(json_records.HAS_RECORDS)).arg_true()
    if places.is_empty():
        return lines
    texts = texts.clone().scatter(places, ["\r".join(_short_pieces(text)) for text in texts.gather(places)])
    return lines.with_columns(texts.str.split("\r")).explode("text")


def _short_pieces(line: str) -> list[str]:
    records = json_records.split_records(line)
    return [piece for part in records for piece in (_WORDS.findall(part) if len(part) > 2 * _MOST_WORDS else [part])]
