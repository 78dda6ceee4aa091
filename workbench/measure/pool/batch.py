"""What a worker does: a few runs, folded against the common run 0. It keeps nothing between batches."""

from __future__ import annotations

import dataclasses
import secrets
import threading
import traceback
from collections.abc import Sequence
from dataclasses import dataclass, field
from time import perf_counter

from workbench.core.arrays import Array, on_device
from workbench.core.devices import context_is_alive
from workbench.core.digest import Layout
from workbench.core.folds.statistics import FoldTotals
from workbench.core.folds.tally import RunRow, Tally
from workbench.core.leaf import AnyLeaf, Leaf
from workbench.execution.monitor import Monitor
from workbench.execution.runner_for import runner_for
from workbench.execution.targets.function import Function, Restoring
from workbench.measure.loop import Job, Loop, Plan
from workbench.measure.pool.identity import WorkerIdentity
from workbench.measure.pool.serialized import Serialized

LEAST_RUNS = 2
"""Only a second call shows what the first did to its arguments."""


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class BatchReport:
    """What comes back from a batch. It holds no device memory."""

    identity: WorkerIdentity
    rows: list[RunRow]
    totals: dict[Layout, FoldTotals]
    """For the leaves that differed from run 0."""
    reshaped: set[Layout]
    outputs: dict[str, list[Leaf]]
    """By digest, the whole outputs that the study may want to keep."""
    lost_context: bool
    notes: list[str]
    error: Serialized[BaseException] | None
    """What ended the batch early."""
    traceback: str


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Batch:
    call: Serialized[Function]
    restore: Restoring
    runs: int
    seconds: float
    """After this long the batch ends early, so that progress shows and a stop is heard."""
    first: list[Leaf] | None
    """Run 0, or None to make it."""
    keep: int | None
    full: bool
    """Whether the study keeps no further outputs."""
    ticket: str = field(default_factory=secrets.token_hex)

    __name__ = "determinism_batch"  # what Dask calls the task in its logs

    def __call__(self) -> BatchReport:
        return _run(self)

    def __dask_tokenize__(self) -> str:
        """Dask runs equal tasks only once, which would count one batch many times."""
        return self.ticket


def _run(batch: Batch) -> BatchReport:
    call = batch.call.open()
    if not (batch.call.travelled or batch.restore):
        call = call.on_copies()  # threads must not write to one another's arguments
    call.writes.known |= {leaf.path for leaf in batch.first or ()}  # an earlier batch may have left the same values
    tally = _BatchTally(batch.first, 0 if batch.full else batch.keep)
    runner = runner_for(call, Monitor(stop=_Deadline(batch.seconds, tally)), batch.restore)
    loop = Loop(Job(title=call.name, code="", call=runner.call), Plan(runs=batch.runs, monitor=runner.monitor), tally)
    error = None
    try:
        with runner.target.repeated():
            loop.run()
    except BaseException as raised:
        error = raised
    lost_context = not context_is_alive()
    rows = tally.rows[tally.borrowed :]
    wanted = {} if batch.full or lost_context else tally.kept
    return BatchReport(
        identity=WorkerIdentity.here(loop.provenance),
        rows=rows,
        totals={
            layout: fold.totals(with_extremes=not lost_context) for layout, fold in tally.folds.items() if fold.varied
        },
        reshaped=tally.reshaped,
        outputs={
            tally.rows[run].digest: [leaf.on_host() for leaf in leaves]
            for run, leaves in wanted.items()
            if run >= tally.borrowed
        },
        lost_context=lost_context,
        notes=runner.target.notes,
        error=None if error is None else Serialized(error, f"the {type(error).__name__} that {call.name} raised"),
        traceback="" if error is None else "".join(traceback.format_exception(error)),
    )


class _BatchTally(Tally):
    """Takes the study's run 0 as its own, once the first output has shown where that belongs."""

    def __init__(self, first: list[Leaf] | None, keep: int | None) -> None:
        super().__init__(keep)
        self._first = first
        self.borrowed = int(first is not None)
        """How many of the rows are not this batch's."""

    def add(self, leaves: Sequence[AnyLeaf], seconds: float = 0.0) -> RunRow:
        if self._first is not None and not self.rows:
            places = {leaf.path: leaf.resolved().bits for leaf in leaves}
            super().add([_beside(leaf, places.get(leaf.path, leaf.bits)) for leaf in self._first])
        return super().add(leaves, seconds)


class _Deadline(threading.Event):
    def __init__(self, seconds: float, tally: _BatchTally) -> None:
        super().__init__()
        self._end, self._tally = perf_counter() + seconds, tally

    def is_set(self) -> bool:
        return perf_counter() >= self._end and len(self._tally.rows) - self._tally.borrowed >= LEAST_RUNS


def _beside(leaf: Leaf, other: Array) -> Leaf:
    if not on_device(other):
        return leaf
    import cupy

    with other.device:
        return dataclasses.replace(leaf, bits=cupy.asarray(leaf.bits))
