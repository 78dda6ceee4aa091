"""A text's results alone, as a hash that two texts share if their results are the same. Memory stays bounded."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from workbench.core.credentials import is_secret
from workbench.formats.logs import columns, doubts, ranks, shapes
from workbench.formats.logs.blocks import Block, BlockReader, stretches_of
from workbench.formats.logs.columns import Role
from workbench.formats.logs.layout import Layout
from workbench.formats.logs.timings import Timing, Timings, counting

KEPT_CHARACTERS = 16 << 20
"""Of the first lines, to show a difference in."""

_MOST_DOUBTFUL_COLUMNS = 2000
_OTHER_COLUMNS = "further values"


def new_hash() -> hashlib.blake2b:
    """`short_hash`, piece by piece."""
    return hashlib.blake2b(digest_size=8)


class Line(NamedTuple):
    number: int
    text: str
    step: str | None
    """Such as "step 30", if a line before it gives that."""
    has_own_step: bool
    has_a_secret: bool


@dataclass
class DoubtfulColumn:
    role: Role
    first_values: list[str] = field(default_factory=list)
    hash: hashlib.blake2b = field(default_factory=new_hash)

    def add(self, values: list[str]) -> None:
        self.first_values += values[: doubts.FIRST_VALUES - len(self.first_values)]
        self.hash.update(("\n".join(values) + "\n").encode())


class Results:
    """Each rank's lines count in their own order. The `counted` timings are results after all."""

    def __init__(self, pieces: Iterable[str], counted: Collection[Timing] = ()) -> None:
        self.timings = Timings()
        self.line_count = 0
        self.is_whole = True
        """Whether `lines` holds all."""
        self.doubtful: dict[tuple[int, str], DoubtfulColumn] = {}
        """By rank and name."""
        self._hashes: dict[int, hashlib.blake2b] = defaultdict(new_hash)
        self._kept: list[pl.DataFrame] = []
        self._kept_characters, self._is_masked = 0, False
        reader = BlockReader()
        for block in reader.read(pieces):
            block.layouts = [counting(layout, counted) for layout in block.layouts]
            self._add(block)
        self.sets_something_aside = self._is_masked or reader.has_bars or bool(self._hashes.keys() - {ranks.NONE})

    @property
    def digest(self) -> str:
        if self._hashes.keys() <= {ranks.NONE}:
            return self._hashes.get(ranks.NONE, new_hash()).hexdigest()
        whole = new_hash()
        for rank, its_hash in sorted(self._hashes.items()):
            whole.update(f"{rank} {its_hash.hexdigest()}\n".encode())
        return whole.hexdigest()

    @property
    def text(self) -> str:
        """As far as it was kept, and then a hash that stands for the rest."""
        text = "".join(f"{line}\n" for line in self._lines["text"])
        return text if self.is_whole else f"{text}and more, with the hash h{self.digest}\n"

    @property
    def line_numbers(self) -> list[int]:
        """Of the lines that hold results, as far as they were kept."""
        return self._lines["line"].sort().to_list()

    @property
    def _lines(self) -> pl.DataFrame:
        empty = pl.DataFrame(schema={"line": pl.Int64, "rank": pl.Int64, "text": pl.String})
        return pl.concat(self._kept).sort("rank", maintain_order=True) if self._kept else empty

    def first_difference(self, other: Results) -> tuple[Line | None, Line | None] | None:
        """The two lines, of which one may be absent. None if the lines that were kept agree."""
        ours, theirs = self._lines, other._lines
        for rank in sorted({*self._hashes, *other._hashes}):
            a, b = (lines.filter(pl.col("rank") == rank) for lines in (ours, theirs))
            size = min(a.height, b.height)
            places = (a["text"].head(size) != b["text"].head(size)).arg_true()
            if len(places) or (a.height != b.height and self.is_whole and other.is_whole):
                place = places[0] if len(places) else size
                return _line(a, place), _line(b, place)
        return None

    def changed_doubts(self, other: Results) -> dict[str, tuple[str, str] | None]:
        """The doubtful columns that differ and are not shown to be clocks, each with two values that do."""
        changed: dict[str, tuple[str, str] | None] = {}
        for key, ours in self.doubtful.items():
            theirs = other.doubtful.get(key, DoubtfulColumn(ours.role))
            if ours.hash.digest() == theirs.hash.digest():
                continue
            if ours.role is Role.LIKELY_CLOCK and doubts.is_a_clock(key[1], ours.first_values, theirs.first_values):
                continue
            pairs = zip(ours.first_values, theirs.first_values, strict=False)
            changed.setdefault(key[1], next(((a, b) for a, b in pairs if a != b), None))
        return changed | {key[1]: None for key in other.doubtful if key not in self.doubtful}

    def _add(self, block: Block) -> None:
        texts = np.empty(block.lines.height, object)
        for layout, rows in zip(block.layouts, block.rows_of, strict=True):
            texts[rows] = block.tokens.fill(layout.results, rows)
            self._is_masked |= layout.is_masked
            self.timings.add(layout, block.tokens, rows)
        rank, is_kept = block.lines["rank"].to_numpy(), texts != ""
        for each, stretch in stretches_of(rank):
            if lines := texts[stretch][is_kept[stretch]].tolist():
                text = "\n".join(lines) + "\n"
                self._hashes[each].update(text.encode())
                self.line_count += len(lines)
        self._add_doubtful(block, rank)
        if self._kept_characters > KEPT_CHARACTERS:
            self.is_whole = False
        else:
            self._keep(block, texts, is_kept)

    def _add_doubtful(self, block: Block, rank: np.ndarray) -> None:
        cells: dict[str, list[tuple[int, str]]] = defaultdict(list)
        roles = {}
        for layout, rows in zip(block.layouts, block.rows_of, strict=True):
            for value in layout.values:
                if value.role in (Role.DOUBTFUL, Role.LIKELY_CLOCK):
                    name = shapes.MARK.sub("N", value.name)
                    cells[name] += zip(rows.tolist(), block.tokens.fill(value.text, rows), strict=True)
                    roles[name] = value.role
        ranks_of_rows = rank.tolist() if cells else []
        for name, values in cells.items():
            by_rank = defaultdict(list)
            for row, text in sorted(values):
                by_rank[ranks_of_rows[row]].append(text)
            for each, texts in by_rank.items():
                key, role = (each, name), roles[name]
                if key not in self.doubtful and len(self.doubtful) >= _MOST_DOUBTFUL_COLUMNS:
                    key, role = (each, _OTHER_COLUMNS), Role.DOUBTFUL
                self.doubtful.setdefault(key, DoubtfulColumn(role)).add(texts)

    def _keep(self, block: Block, texts: np.ndarray, is_kept: np.ndarray) -> None:
        steps = np.full(len(texts), None, object)
        for layout, rows in zip(block.layouts, block.rows_of, strict=True):
            if step := _step_of(layout):
                steps[rows] = block.tokens.fill(step, rows)
        lines = block.lines.select("line", "rank").with_columns(
            text=pl.Series(texts.tolist(), dtype=pl.String),
            step=pl.Series(steps.tolist(), dtype=pl.String),
            braces=np.array([layout.braces for layout in block.layouts])[block.layout_of],
            has_a_secret=np.array([_has_a_secret_column(layout) for layout in block.layouts])[block.layout_of],
        )
        self._kept.append(lines.filter(is_kept))
        self._kept_characters += int(lines["text"].str.len_bytes().sum()) + 32 * lines.height


def _step_of(layout: Layout) -> str | None:
    counters = [(rank, value) for value in layout.values if (rank := columns.counter_rank(value.name, None))]
    if not counters:
        return None
    value = min(counters, key=lambda counter: counter[0])[1]
    return f"{value.name} {value.text}"


def _has_a_secret_column(layout: Layout) -> bool:
    """A row does not show its header, by which alone a secret in it is known."""
    return layout.header is not None and any(is_secret(name, "s3cr3t!x") for name in layout.header.names)


def _line(lines: pl.DataFrame, place: int) -> Line | None:
    if place >= lines.height:
        return None
    row = lines.row(place, named=True)
    before, after = lines.head(place + 1), lines.slice(place)
    steps = before["step"].drop_nulls().tail(1)
    if before["braces"].sum() > 0:  # a record that is laid out over lines may give its step last
        record = after.filter((pl.col("braces") != 0).cum_sum() == 0)["step"].drop_nulls()
        steps = record.tail(1) if len(record) else steps
    step = steps[0] if len(steps) else None
    return Line(row["line"], row["text"], step, row["step"] is not None, row["has_a_secret"])
