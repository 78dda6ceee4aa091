"""Finds where the distance between two runs first jumps beyond what rounding explains."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import polars as pl

from workbench.formats.runs.layout import Kind
from workbench.measure.runs.processes import ProcessPair

JUMP = 10
"""Between two values, rounding was seen to widen the distance by up to four times."""
ROUNDING = {"float64": 1e-13, "complex128": 1e-13, "float32": 2e-6, "complex64": 2e-6, "float16": 5e-4}
ROUNDING |= {"bfloat16": 4e-3, "float8_e4m3fn": 6e-2, "float8_e5m2": 1e-1}
"""The distance that another order of a long sum leaves, or one rounding to a narrow type."""

_TF32 = 5e-4
_KINKS = 4
"""A distance d flips about a share d of the ReLUs and maxima, which moves gradients by a few times the root of d."""
_SETTINGS = (Kind.LEARNING_RATE, Kind.HYPERPARAMETERS, Kind.SCALER)
_STATE = (Kind.PARAMETER, Kind.SAVED, Kind.BUFFER, Kind.OPTIMIZER_STATE)
_BACKWARD = (Kind.OUTPUT_GRADIENT, Kind.GRADIENT)


class Jump(NamedTuple):
    row: dict[str, Any]
    before: float
    """The widest distance until then."""


class RoundingScan:
    """Is given the steps in order, from the first difference on."""

    def __init__(self, pair: ProcessPair) -> None:
        self._pair = pair
        self.jump: Jump | None = None
        self.widest = self._widest_forward = 0.0
        self.gave_up_at: int | None = None
        """The step from which the runs were too far apart for a jump to show."""
        self._rounding = max(_rounding_of_settings(pair.a.settings), _rounding_of_settings(pair.b.settings))

    @property
    def is_done(self) -> bool:
        return self.jump is not None or self.gave_up_at is not None

    def add(self, pairs: pl.DataFrame) -> None:
        """`pairs` have their distances."""
        rows = self._judged(pairs)
        if rows.is_empty():
            return
        spikes = np.zeros(rows.height, bool)
        for _ in range(64):
            index, before = self._first_jump(rows, spikes)
            if index is None or self._persists(rows, index, before):
                break
            spikes[index] = True
        if index is not None:
            row = rows.row(index, named=True)
            if row["is_discrete"] and before and not row["is_given"]:  # as where rounding tips an argmax
                self.gave_up_at = row["step"]
            else:
                self.jump = Jump(self._finer(pairs, row, JUMP * max(before, row["rounding"])), before)
            return
        scaled = np.where(spikes, 0, rows["scaled"].to_numpy())
        self._rounding = rows["rounding"][-1]
        self._widest_forward = max(self._widest_forward, scaled[rows["is_forward"].to_numpy()].max(initial=0))
        self.widest = max(self.widest, scaled.max())
        if JUMP * self.widest >= 1:
            self.gave_up_at = rows["step"][int((JUMP * scaled >= 1).argmax())]

    def _judged(self, pairs: pl.DataFrame) -> pl.DataFrame:
        """Operations cancel and rescale too freely, so they are judged only where there is nothing else."""
        pair, kind = self._pair, pl.col("kind")
        has_results = pair.a.has_results and pair.b.has_results
        rows = pairs.filter(pl.col("equal").is_not_null(), kind != Kind.GENERATOR)
        if self.widest or (rows["kind"] != Kind.SAVED).filter(~rows["equal"]).head(1).any():
            rows = rows.filter(kind != Kind.SAVED)  # it repeats the parameters, without their total to measure by
        rows = rows.filter(pl.col("call").is_null() if has_results else kind.is_in([Kind.READ, Kind.WRITTEN]))
        rows = rows.hstack(pair.a.described(rows, "phase", "dtype", "inner_shape", "is_total", "is_outermost"))
        rows = rows.hstack(
            pair.b.described(rows, "dtype", "inner_shape", by="site_b").select(pl.all().name.suffix("_b"))
        )
        roundings = [pl.col(name).replace_strict(ROUNDING, default=0.0) for name in ("dtype", "dtype_b")]
        # A gradient that is zero but for rounding is as far from its counterpart as can be. So each is measured
        # against a typical one of its size, if that is larger.
        typical = (pl.col("norm") / pl.col("size").sqrt()).filter("is_total").max().over("step", "kind")
        scale = pl.max_horizontal("norm", "norm_b", typical * pl.col("size").sqrt())
        scaled = pl.when(pl.col("distance").is_infinite()).then(np.inf).otherwise(pl.col("gap") / scale)
        is_given = kind.is_in([Kind.BATCH, Kind.INITIAL, Kind.ADDED])
        has_other_size = (pl.col("size") != pl.col("size_b")) | (pl.col("inner_shape") != pl.col("inner_shape_b"))
        lacks_a_norm = pl.col("norm").is_null() | pl.col("norm_b").is_null()
        is_discrete = ~pl.col("equal") & pl.when(has_other_size).then(is_given).otherwise(lacks_a_norm)
        is_first_difference = (~pl.col("equal")).cum_sum().over("step") == 1
        is_backward = kind.is_in(_BACKWARD) | (pl.col("phase") == "backward")
        is_alone = (pl.col("kind") == Kind.OUTPUT) & ~pl.col("is_outermost")
        return rows.with_columns(
            rounding=pl.max_horizontal(*roundings, self._rounding).cum_max(),
            scaled=scaled.fill_nan(0.0).fill_null(0.0),
            is_discrete=is_discrete,
            is_given=(kind == Kind.BATCH) & is_first_difference,
            is_backward=is_backward,
            is_forward=~is_backward & ~kind.is_in(_STATE),
            # Where no inner module is recorded, as in a compiled model, one hop crosses all of its layers.
            is_far=pl.col("is_outermost") & (kind == Kind.OUTPUT) & ~is_alone.any().over("step"),
        )

    def _first_jump(self, rows: pl.DataFrame, spikes: np.ndarray) -> tuple[int | None, float]:
        def column(name: str) -> np.ndarray:
            return rows[name].to_numpy()

        def running_maximum(values: np.ndarray, start: float) -> np.ndarray:
            return np.maximum.accumulate(np.r_[start, values[:-1]])

        scaled = np.where(spikes, 0, column("scaled"))
        before = running_maximum(scaled, self.widest)
        forward = running_maximum(np.where(column("is_forward"), scaled, 0), self._widest_forward)
        allowed = JUMP * np.maximum(before, column("rounding") * np.where(column("is_far"), 3, 1))
        allowed = np.where(column("is_backward"), np.maximum(allowed, _KINKS * np.sqrt(forward)), allowed)
        # Adam scales noise up to the size of a step, so parameters tell only while the gradients are equal.
        allowed[rows["kind"].is_in(_STATE).to_numpy() & (before > 0)] = np.inf
        allowed[rows["kind"].is_in(_SETTINGS).to_numpy()] = ROUNDING["float32"]
        is_jump = ((scaled > allowed) | column("is_discrete")) & ~spikes & (JUMP * before < 1)
        index = int(is_jump.argmax())
        return (index, float(before[index])) if is_jump[index] else (None, 0.0)

    @staticmethod
    def _persists(rows: pl.DataFrame, index: int, before: float) -> bool:
        """A jump within the model must reach its output. Another layout of an inner value, for one, does not."""
        row = rows.row(index, named=True)
        if row["kind"] not in (Kind.INPUT, Kind.OUTPUT) or row["is_outermost"]:
            return True
        outputs = rows[index:].filter("is_outermost", step=row["step"], kind=Kind.OUTPUT)
        return outputs.is_empty() or outputs.select(pl.max("scaled")).item() > 2 * max(before, row["rounding"] / 2)

    @staticmethod
    def _finer(pairs: pl.DataFrame, row: dict[str, Any], allowed: float) -> dict[str, Any]:
        """Give the operation that made the jump, if operations were recorded: the earliest on the way to this value."""
        earlier = pairs.filter(pl.col("order") < row["order"], step=row["step"]).drop_nulls(["call", "equal"])
        maker = earlier.filter(kind=Kind.WRITTEN, digest=row["digest"], equal=False).tail(1)
        while maker.height:
            row = maker.row(0, named=True)
            is_far = (pl.col("distance") > allowed) | (~pl.col("equal") & pl.col("norm").is_null())
            sources = earlier.filter(is_far, kind=Kind.READ, call=row["call"])["source"].drop_nulls()
            maker = earlier.filter(is_far, pl.col("call").is_in(sources.implode()), kind=Kind.WRITTEN).head(1)
        return row


def _rounding_of_settings(settings: dict[str, Any]) -> float:
    uses_tf32 = settings.get("TF32 in matmul") or settings.get("TF32 in cuDNN")
    return max(ROUNDING.get(settings.get("autocast", ""), 0.0), _TF32 if uses_tf32 else 0.0)
