"""Pairs the processes of two runs, and finds the step at which one resumes the other."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from workbench.formats.runs.layout import Kind
from workbench.formats.runs.reading import RecordedProcess
from workbench.measure.runs.sketches import decoded, lengths

_NEAR = 0.25
"""Parameters count as those of a step if they are this much nearer to them than to the first."""


class Resume(NamedTuple):
    side: int
    """0 if the first run resumes the second, and 1 for the reverse."""
    step: int
    is_exact: bool = True


@dataclass
class ProcessPair:
    a: RecordedProcess
    b: RecordedProcess
    resume: Resume | None = None
    is_continued: bool = False
    """Whether a later process of the shorter side takes up the work."""

    @property
    def first_step(self) -> int:
        return self.resume.step if self.resume else 0

    def offset(self, side: int) -> int:
        """What to add to that side's own steps."""
        return self.resume.step if self.resume and self.resume.side == side else 0


class Unpaired(NamedTuple):
    side: int
    process: RecordedProcess


def pair_processes(a: Sequence[RecordedProcess], b: Sequence[RecordedProcess]) -> Iterator[ProcessPair | Unpaired]:
    """Processes of one role are paired in the order of their starts, never by their ids."""
    roles: dict[tuple[int, int, bool], tuple[list[RecordedProcess], ...]] = defaultdict(lambda: ([], []))
    for side, processes in enumerate([a, b]):
        for process in processes:
            roles[max(process.rank, 0), process.worker, process.has_results][side].append(process)
    for role in sorted(roles):
        yield from _pair_in_order(*roles[role])


def did_the_same_in_any_order(pairs: Sequence[ProcessPair]) -> bool:
    """The workers of a pool take their tasks as they fall idle."""

    def total(processes: Iterator[RecordedProcess]) -> int:
        value = pl.struct("key", "digest").hash().filter(pl.col("kind") != Kind.GENERATOR).sum()
        blocks = (block.filter(pl.col("kind") != Kind.INITIAL) for process in processes for block in process.blocks())
        return sum(block.select(value).item() for block in blocks) % 2**64

    return total(pair.a for pair in pairs) == total(pair.b for pair in pairs)


def _pair_in_order(a: list[RecordedProcess], b: list[RecordedProcess]) -> Iterator[ProcessPair | Unpaired]:
    """Processes that only one run has may be restarts, which carry on where the one before them ended."""
    pairs = [ProcessPair(one, other, _resume(one, other)) for one, other in zip(a, b, strict=False)]
    side, unpaired = (0 if len(a) > len(b) else 1), []
    for extra in (a, b)[side][len(pairs) :]:
        pair = ProcessPair(*((extra, pairs[-1].b) if side == 0 else (pairs[-1].a, extra))) if pairs else None
        if pair and (resume := _resume(pair.a, pair.b)) and resume.side == side:
            pair.resume, pairs[-1].is_continued = resume, True
            pairs.append(pair)
        else:
            unpaired.append(Unpaired(side, extra))
    yield from pairs
    yield from unpaired


def _resume(a: RecordedProcess, b: RecordedProcess) -> Resume | None:
    if Kind.PARAMETER in a.kinds & b.kinds:
        return _by_parameters(a, b)
    return _by_added_values(a, b) if Kind.ADDED in a.kinds & b.kinds else None


def _by_parameters(a: RecordedProcess, b: RecordedProcess) -> Resume | None:
    """A run resumes where the other's optimizer next steps from the parameters that this one starts from."""
    start_a, start_b = (next(_totals(process, Kind.INITIAL), None) for process in (a, b))
    if start_a is None or start_b is None or start_a["digest"][0] == start_b["digest"][0]:
        return None
    sketches = [decoded(start["sketch"])[0] for start in (start_a, start_b)]
    nearest, found = _NEAR * lengths(sketches[0] - sketches[1]), None
    for side, start, resumed, whole in ((1, start_b, b, a), (0, start_a, a, b)):
        steps = _steps_of_optimizer(whole, start["size"][0], sketches[side]).with_columns(
            pl.col("next") - start["step"][0]
        )
        if same := steps.filter(pl.col("digest") == start["digest"][0])["next"].to_list():
            # While the learning rate is 0, several steps have the same parameters.
            to_end_together = (whole.steps or 0) - (resumed.steps or 0)
            return Resume(side, to_end_together if to_end_together in same else same[-1])
        for gap, step in steps.filter(pl.col("gap") < nearest).bottom_k(1, by="gap").select("gap", "next").rows():
            nearest, found = gap, Resume(side, step, is_exact=False)
    return found


def _steps_of_optimizer(process: RecordedProcess, size: int, sketch: np.ndarray) -> pl.DataFrame:
    """Give for each step of the optimizer of that size its parameters' digest, their `gap` from the sketch, and the
    step in which it steps `next`. In a GAN, another optimizer has a step in between."""
    parts = [pl.DataFrame(schema={"step": pl.Int64, "digest": pl.UInt64, "gap": pl.Float64})]
    for totals in _totals(process, Kind.PARAMETER):
        own = totals.filter(size=size)
        parts.append(own.select("step", "digest", gap=pl.Series(lengths(decoded(own["sketch"]) - sketch))))
    return pl.concat(parts).with_columns(next=pl.col("step").shift(-1).fill_null(pl.col("step") + 1))


def _totals(process: RecordedProcess, kind: Kind) -> Iterator[pl.DataFrame]:
    sites = [number for number, site in process.sites.items() if site.is_total and site.kind is kind]
    for block in process.blocks() if sites else ():
        if (totals := block.filter(pl.col("site").is_in(sites))).height:
            yield totals


def _by_added_values(a: RecordedProcess, b: RecordedProcess) -> Resume | None:
    """Without an optimizer, a shorter run resumes a longer one if it begins as that goes on, and ends with it."""
    if a.steps is None or b.steps is None or a.steps == b.steps or not (a.steps and b.steps):
        return None
    side, step = (0 if a.steps < b.steps else 1), abs(a.steps - b.steps)
    short, whole = (a, b) if side == 0 else (b, a)
    first = _added_at(short, 0)
    is_resumed = first and not first <= _added_at(whole, 0) and first >= _added_at(whole, step) > set()
    return Resume(side, step) if is_resumed else None


def _added_at(process: RecordedProcess, step: int) -> set[tuple[int, int]]:
    found: set[tuple[int, int]] = set()
    for block in process.blocks():
        if block["step"][0] > step:
            break
        found |= set(block.filter(step=step, kind=Kind.ADDED).select("key", "digest").rows())
    return found
