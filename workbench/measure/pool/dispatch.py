"""The caller's side: hands out batches, and merges each report exactly once."""

from __future__ import annotations

import dataclasses
import math
from concurrent import futures
from concurrent.futures import Executor, Future
from typing import Any

from workbench.core.errors import WorkbenchError, error_text
from workbench.execution.monitor import UPDATE_SECONDS, Ending
from workbench.execution.targets.function import Function, Restoring, as_function
from workbench.measure.loop import Job, Loop, Plan, conclude
from workbench.measure.partial import InterruptGate
from workbench.measure.pool.batch import LEAST_RUNS, Batch, BatchReport
from workbench.measure.pool.identity import Roster
from workbench.measure.pool.merging import MergedTally
from workbench.measure.pool.serialized import Serialized
from workbench.measure.study import Study
from workbench.measure.workers import Worker

GRACE_SECONDS = 5.0
"""How long an interrupt or an error waits for batches that cannot be cancelled."""
BATCH_SECONDS = 1.0

_BYTES_A_SECOND = 50 << 20  # a batch runs a second longer for each such amount that it takes along
_MOST_UNDER_WAY = 64
_BYTES_UNDER_WAY = 256 << 20

_LOST_CONTEXT = (
    "A worker lost its CUDA context. Its finished runs are in the table and in the flips per bit, "
    "but the last few are missing from each element's minimum and maximum. Restart that worker."
)
_ONE_WORKER = "One worker made all the runs, so they show nothing about differences between workers."


class Pool:
    """An executor whose workers keep their numbers from one study to the next, as in a sweep."""

    def __init__(self, executor: Any, restore: Restoring) -> None:
        if not isinstance(executor, Executor):
            example = "client.get_executor()" if hasattr(executor, "get_executor") else "ProcessPoolExecutor(4)"
            raise WorkbenchError(
                f"executor is a {type(executor).__name__}, not a concurrent.futures.Executor. Give, say, {example}."
            )
        self.executor, self.restore, self.roster = executor, restore, Roster()

    def measure(self, job: Job, plan: Plan) -> Study:
        assert job.target is not None
        return conclude(_PooledLoop(job, as_function(job.target, "executor="), plan, self))


class _PooledLoop(Loop):
    tally: MergedTally

    def __init__(self, job: Job, call: Function, plan: Plan, pool: Pool) -> None:
        super().__init__(job, plan, MergedTally(plan.keep))
        self._pool = pool
        self._call = Serialized(call, f"{call.name} with its arguments")
        self._gate = InterruptGate()
        self._under_way: dict[Future[BatchReport], int] = {}
        self._workers: dict[int, Worker] = {}
        self._lost_context = False
        self._notes: dict[str, None] = {}

    def run(self) -> Ending:
        plan, monitor = self.plan, self.plan.monitor
        with self._gate:
            try:
                while len(self.tally.rows) < plan.runs:
                    if self.tally.rows and monitor.is_stopped:
                        self._wind_down(None)
                        return Ending.STOPPED
                    self._hand_out()
                    done, _ = futures.wait(self._under_way, UPDATE_SECONDS, futures.FIRST_COMPLETED)
                    # `wait` never hears of what an executor cancels as it shuts down.
                    for future in done or [future for future in self._under_way if future.cancelled()]:
                        _raise_its_error(self._receive(future))
                    if done:
                        monitor.update_if_due(self._so_far)
            except BaseException:
                self._wind_down(GRACE_SECONDS)
                raise
        return Ending.FINISHED

    def _hand_out(self) -> None:
        # Run 0 goes alone, unless that would leave too few runs for a batch.
        alone = not self.tally.rows and self.plan.runs > LEAST_RUNS
        missing = 1 if alone else self.plan.runs - len(self.tally.rows)
        left = missing - sum(self._under_way.values())
        load = self._call.nbytes + self.tally.first_bytes + 1
        # An executor does not tell how many workers it has, so stay well ahead of those that have reported.
        window = max(min(_BYTES_UNDER_WAY // load, _MOST_UNDER_WAY), 2 * len(self._workers), 2)
        size = max(math.ceil(missing / window), LEAST_RUNS)
        while left and len(self._under_way) < window:
            runs = left if left < size + LEAST_RUNS else size
            self._submit(runs, BATCH_SECONDS + load / _BYTES_A_SECOND)
            left -= runs

    def _submit(self, runs: int, seconds: float) -> None:
        batch = Batch(
            call=self._call,
            restore=self._pool.restore,
            runs=runs,
            seconds=seconds,
            first=self.tally.kept.get(0),
            keep=self.plan.keep,
            full=self.tally.full,
        )
        try:
            self._under_way[self._pool.executor.submit(batch)] = runs
        except Exception as error:
            raise _executor_failed(error) from error

    def _receive(self, future: Future[BatchReport]) -> BatchReport:
        self._gate.closed = True
        try:
            del self._under_way[future]
            report = _result(future)
            self._lost_context |= report.lost_context
            self._notes |= dict.fromkeys(report.notes)
            if report.rows and (self.tally.rows or report.outputs):
                self._merge(report)
                self.plan.monitor.advance(len(report.rows))
        finally:
            self._gate.open()
        return report

    def _merge(self, report: BatchReport) -> None:
        worker = self._pool.roster.enter(report.identity)
        self._workers[worker.number] = dataclasses.replace(worker, provenance=report.identity.provenance)
        is_first = not self.tally.rows
        self.tally.merge(report, worker.number)
        devices = sorted({worker.provenance.device for worker in self._workers.values()})
        origin = report.identity.provenance if is_first else self.provenance
        self.provenance = dataclasses.replace(origin, device=" and ".join(devices))
        if is_first:
            self._match_reference()

    def _wind_down(self, patience: float | None) -> None:
        """Cancel what has not begun, and take in what has. The first error is already on its way."""
        begun = [future for future in self._under_way if not future.cancel()]
        for future in futures.wait(begun, patience).done:
            if future.exception() is None:
                self._receive(future)

    def _study(self, **fields: Any) -> Study:
        alone = len(self._workers) == 1 and len(self.tally.rows) > 1
        notes = [*fields.pop("notes", []), *self._notes]
        if self._lost_context:
            notes.append(_LOST_CONTEXT)
        if alone:
            notes.append(_ONE_WORKER)
        return super()._study(
            workers=[self._workers[number] for number in sorted(self._workers)], notes=notes, **fields
        )


def _result(future: Future[BatchReport]) -> BatchReport:
    try:
        return future.result()
    except WorkbenchError:
        raise
    except Exception as error:
        raise _executor_failed(error) from error


def _executor_failed(error: Exception) -> WorkbenchError:
    cause = error_text(error).rstrip(".: ")
    return WorkbenchError(
        f"The executor failed with {cause}. If a worker died, call the function without executor= to see why; "
        "then start a new executor."
    )


def _raise_its_error(report: BatchReport) -> None:
    if report.error is None:
        return
    try:
        error = report.error.open()
    except WorkbenchError:
        raise WorkbenchError(f"A worker raised an error that cannot be sent back:\n{report.traceback}") from None
    if report.error.travelled:
        vars(error).setdefault("__notes__", []).append(f"On the worker:\n{report.traceback.rstrip()}")
    raise error
