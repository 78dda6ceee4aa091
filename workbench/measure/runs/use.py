"""Tells which differences count: a value once it is used, and a generator once it is drawn from."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field

import polars as pl

from workbench.formats.runs.layout import Kind
from workbench.measure.runs.processes import ProcessPair

_OF_AN_OPERATION = pl.col("call").is_not_null() | pl.col("call_b").is_not_null()


def without_idle_generators(pairs: pl.DataFrame, pair: ProcessPair) -> pl.DataFrame:
    """A resumed run has drawn numbers to set itself up, so in its first step only the other run tells."""
    was_drawn_from = (pl.col("value") == 1) | (pl.col("value_b") == 1)
    if pair.resume is not None:
        in_the_other = pl.col("value" if pair.resume.side else "value_b") == 1
        was_drawn_from = pl.when(pl.col("step") == pair.resume.step).then(in_the_other).otherwise(was_drawn_from)
    return pairs.filter((pl.col("kind") != Kind.GENERATOR) | (was_drawn_from & pl.col("equal").is_not_null()))


def counted_rows(step: pl.DataFrame, pair: ProcessPair, *, is_whole: bool) -> pl.DataFrame:
    """Give those of one step's pairs whose difference counts. Unless it `is_whole`, a run may yet add to the step."""
    counts = ~pl.col("equal") & ~_OF_AN_OPERATION
    if is_whole:
        counts |= is_missing(step, pair)
    operations = step.filter(_OF_AN_OPERATION)
    if operations.height:
        # Each operation has a row for the generator that it draws from, and so tells whether the numbers were used.
        is_torchs = pair.a.described(step, "name")["name"].str.starts_with("torch")
        counts &= ~((pl.col("kind") == Kind.GENERATOR) & is_torchs)
        may_be_results = is_whole and not (pair.a.has_results and pair.b.has_results)
        for side, process in (("", pair.a), ("_b", pair.b)):
            phases = process.described(operations, "phase", by=f"site{side}")
            used = _used_calls(operations.hstack(phases), side, may_be_results=may_be_results)
            counts |= pl.col(f"call{side}").is_in(used) & ~pl.col("equal").fill_null(False)
    return step.filter(counts.fill_null(False))


def is_missing(pairs: pl.DataFrame, pair: ProcessPair) -> pl.Expr:
    """Whether a result is in one run only. A module or an evaluation that only one has is none."""
    is_outermost = pl.coalesce(
        pair.a.described(pairs, "is_outermost")["is_outermost"],
        pair.b.described(pairs, "is_outermost", by="site_b")["is_outermost"],
    )
    is_call = (pl.col("kind") == Kind.LOSS) | (is_outermost & (pl.col("kind") == Kind.OUTPUT))
    is_in_both = pl.col("equal").is_not_null().any().over("step", "key")
    is_result = (pl.col("kind") == Kind.ADDED) | (is_call & is_in_both)
    is_setup = pl.col("step") == (pair.resume.step if pair.resume else -1)
    return pl.col("equal").is_null() & is_result & ~is_setup


def extra_outputs(pairs: pl.DataFrame, pair: ProcessPair) -> pl.DataFrame:
    """Give the parts of a model's output that only one run has, where both have called that model."""
    outputs = pairs.filter(kind=Kind.OUTPUT)
    is_paired, is_extra = pl.col("equal").is_not_null(), pl.lit(False)
    for site, process in (("site", pair.a), ("site_b", pair.b)):
        module, phase, is_outermost = process.described(outputs, "module", "phase", "is_outermost", by=site)
        is_extra |= pl.lit(is_outermost) & is_paired.any().over("step", pl.lit(module), pl.lit(phase))
    return outputs.filter(is_extra & ~is_paired)


def extra_saves(pairs: pl.DataFrame, pair: ProcessPair) -> pl.DataFrame:
    """Give the values that one run's checkpoint lacks. If the other's lacks some too, they may have been renamed."""
    saved, is_paired, is_extra = pairs.filter(kind=Kind.SAVED), pl.col("equal").is_not_null(), pl.lit(False)
    for site, other, process in (("site", "site_b", pair.a), ("site_b", "site", pair.b)):
        phase, line = process.described(saved, "phase", "line", by=site)
        is_in_a_shared_checkpoint = pl.lit(phase == "saving") & is_paired.any().over("step", pl.lit(line))
        is_extra |= is_in_a_shared_checkpoint & pl.col(site).is_not_null().all().over("step") & pl.col(other).is_null()
    return saved.filter(is_extra & ~is_paired.any().over("step", "key"))


@dataclass
class _Call:
    """What one operation did, as far as it differs."""

    is_paired: bool = False
    initializes: bool = False
    """Whether it is part of `torch.nn.init`, which looks at what it has drawn only to draw again."""
    writes: int = 0
    other_writes: int = 0
    other_reads: list[tuple[int | None, bool]] = field(default_factory=list)
    """For each, the call that wrote it, and whether it was only allocated."""
    replaces: list[int] = field(default_factory=list)


def _used_calls(operations: pl.DataFrame, side: str, *, may_be_results: bool) -> list[int]:
    """Give the calls of one run whose difference is used.

    What is neither read nor overwritten may have left PyTorch through NumPy or a file, and so counts as used.
    Calls that the other run lacks count where nothing but operations could show what came of them.
    """
    calls: dict[int, _Call] = defaultdict(_Call)
    columns = [f"{name}{side}" for name in ("call", "source", "source_site")]
    for number, source, source_site, kind, equal, phase in operations.select(
        *columns, "kind", "equal", "phase"
    ).iter_rows():
        if number is None:
            continue
        call = calls[number]
        call.is_paired |= equal is not None
        call.initializes = phase == "start"
        if kind == Kind.WRITTEN:
            call.writes += 1
            call.other_writes += 0 if equal else 1
            call.replaces += [] if source is None else [source]
        elif kind == Kind.READ and not equal:
            call.other_reads.append((source, source is None and source_site is not None))
    replaced = Counter(source for call in calls.values() for source in call.replaces)
    was_read = set(operations.filter(kind=Kind.READ)[f"source{side}"])
    paired_differing = {number for number, call in calls.items() if call.is_paired and call.other_writes}
    used: list[int] = []
    needed: set[int | None] = set()
    for number in sorted(calls, reverse=True):
        call = calls[number]
        if call.other_writes:
            is_left = replaced[number] < call.writes and (number not in was_read or call.other_writes > 1)
            is_used = number in needed or (is_left and (call.is_paired or may_be_results))
        elif call.initializes:
            is_used = False
        else:  # it may have wiped out the difference, or have been given memory that it does not read
            reads = [(source, is_bare) for source, is_bare in call.other_reads if source not in call.replaces]
            is_used = any(not (is_bare and call.writes) for _, is_bare in reads) and (call.is_paired or may_be_results)
        if is_used:
            used.append(number)
            needed.update(source for source, _ in call.other_reads)
        elif not call.is_paired and not call.initializes:  # reading there hides no difference of a paired call
            needed.update(source for source, _ in call.other_reads if source in paired_differing)
    return used
