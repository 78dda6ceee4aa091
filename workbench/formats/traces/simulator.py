"""What a simulator's counters tell: the signs of a skipped reset, and where two runs' counters part."""

from __future__ import annotations

from collections.abc import Sequence

import polars as pl

from workbench.core.phrases import numbered
from workbench.formats.traces import tables
from workbench.formats.traces.trace import Trace

FORMAT = "gpgpusim"
SIGNS = pl.Schema({"position": pl.UInt32(), "sign": pl.String()})

_TOTALS = {"gpu_sim_cycle": "gpu_tot_sim_cycle", "gpu_sim_insn": "gpu_tot_sim_insn"}
_SENTENCES = {
    "accumulating-counters": "Per-kernel counters accumulate at {}: they were not reset after the kernel before.",
    "shared-block": "One block of statistics names several kernels at {}; its counters cannot be split.",
}


def _series(counters: pl.DataFrame, name: str) -> pl.DataFrame:
    """One whole-number counter, exactly: `position`, and a column of its name."""
    values = pl.col("text").cast(pl.Int64, strict=False).alias(name)
    return counters.filter(pl.col("counter") == name).select("position", values)


def signs(launches: pl.DataFrame, counters: pl.DataFrame) -> pl.DataFrame:
    """What one log shows by itself. A block's counters stand at the position of its first kernel."""
    blocks = counters.select("position").unique().sort("position")
    for name in (*_TOTALS, *_TOTALS.values()):
        blocks = blocks.join(_series(counters, name), on="position", how="left", maintain_order="left")
    # A counter that was reset equals the step of its total. One that was not has taken the same step itself.
    carried_on = pl.any_horizontal(
        (pl.col(own).diff() == pl.col(total).diff()) & (pl.col(own).shift() > 0) for own, total in _TOTALS.items()
    )
    kernels = pl.col("position").shift(-1, fill_value=launches.height) - pl.col("position")
    return pl.concat(
        [
            blocks.filter(carried_on).select("position", sign=pl.lit("accumulating-counters")),
            blocks.filter(kernels > 1).select("position", sign=pl.lit("shared-block")),
        ]
    ).sort("position", "sign")


def signs_of_runs(traces: Sequence[Trace]) -> pl.DataFrame:
    """The signs in every simulator log among `traces`: by itself, and beside the log that counts least."""
    logs = [trace for trace in traces if trace.format == FORMAT]
    least = min(
        logs, key=lambda log: (-log.launches["instructions"].count(), log.launches["instructions"].sum()), default=None
    )
    found = [
        pl.concat([signs(trace.launches, trace.counters), _accumulation(trace.launches, least.launches)])
        if least is not None and trace.format == FORMAT
        else SIGNS.to_frame()
        for trace in traces
    ]
    return tables.stack(found).unique().sort("run", "position", "sign")


def _accumulation(launches: pl.DataFrame, other: pl.DataFrame) -> pl.DataFrame:
    """Where a log's instruction count is its previous one plus the count that another run has for that launch.

    This needs no totals, and so also serves where a missed reset has spoilt them.
    """
    length = min(launches.height, other.height)
    own, theirs = launches["instructions"][:length], other["instructions"][:length]
    same_kernel = launches["name"][:length] == other["name"][:length]
    carried_on = same_kernel & (own == own.shift() + theirs) & (own.shift() > 0)
    return carried_on.arg_true().to_frame("position").with_columns(sign=pl.lit("accumulating-counters"))


def describe(found: pl.DataFrame) -> list[str]:
    return [
        sentence.format(numbered("position", positions))
        for sign, sentence in _SENTENCES.items()
        if (positions := found.filter(sign=sign)["position"].to_list())
    ]


def counter_variants(histories: pl.DataFrame, counters: pl.DataFrame) -> pl.Series:
    """For each row of `histories`, a number that differs between runs exactly where their counters do.

    Most counters carry over from kernel to kernel, so only launches with an equal `history` are compared,
    and only on the counters that both logs hold.
    """
    rows = counters.join(histories, on=["run", "position"]).with_columns(pl.col("text").replace("-nan", "nan"))
    disputed = rows.filter(pl.col("text").n_unique().over("position", "history", "counter") > 1)
    digests = disputed.group_by("run", "position").agg(digest=pl.struct("counter", "text").hash().bitwise_xor())
    marked = histories.join(digests, on=["run", "position"], how="left", maintain_order="left")
    return marked.select(pl.col("digest").rank("dense").over("position", "history").fill_null(1)).to_series()
