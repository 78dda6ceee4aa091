"""`invariance`: the same row, computed alone, in other batches and at other addresses."""

from __future__ import annotations

import math
import numbers
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from workbench.core.errors import WorkbenchError
from workbench.core.frameworks import framework_of
from workbench.core.phrases import counted, listed
from workbench.core.privacy import scrub
from workbench.diagnosis.invariance.batch import BatchAxis, InputBatch, argument_name
from workbench.diagnosis.invariance.outputs import differences
from workbench.diagnosis.invariance.padding import PaddingTrials
from workbench.diagnosis.invariance.result import Dependence, Invariance, TrialRow, TrialStatus, table_of
from workbench.diagnosis.invariance.runner import BatchRunner, CallFailed, Unsteady, succeeded
from workbench.diagnosis.invariance.trials import BatchTrials, Witness, sizes_for
from workbench.diagnosis.locate.places import at_divergence, can_replay
from workbench.execution.controls.arrangement import Arrangement, Strides
from workbench.execution.controls.control import Conditions
from workbench.execution.controls.fill import Fill
from workbench.execution.controls.restore import Restore
from workbench.execution.function_runner import FunctionRunner
from workbench.execution.monitor import Monitor, OutOfTime, Progress
from workbench.execution.outcome import Outcome
from workbench.execution.targets.function import Function, as_target
from workbench.execution.targets.kernel_call import KernelCall
from workbench.execution.targets.target import CannotRun
from workbench.execution.tracers.row_search import TracedRow, row_divergence
from workbench.measure.location import Location

_REPEATS = 10
_OTHER_TRIALS = 20
_VECTOR_BYTES = 16


def invariance(
    fn: Callable[..., Any],
    args: Sequence[Any] = (),
    *,
    kwargs: Mapping[str, Any] | None = None,
    batch_axis: BatchAxis = 0,
    progress: Progress = True,
    stop: threading.Event | None = None,
) -> Invariance:
    """Find out whether a row's result depends on the batch size, its position, its neighbours, layout or padding.

    The rows of the batch are put into other batches, and their results compared bit by bit. Where they differ, the
    first line or PyTorch operation to differ is named. The arguments, and all else that `fn` reaches, are left as
    they were.

    Parameters
    ----------
    batch_axis
        That of the first argument and of every output. A tuple gives an axis, or None, for each positional argument,
        and may go on with the keyword arguments; the outputs then have the first axis in it. Keyword arrays that it
        does not cover, such as an attention mask, are batched if they are as long as the batch.
    progress
        Show a progress bar once the work has taken a second.
    stop
        Setting it ends the work after the current run, and the answer is then inconclusive.

    Examples
    --------
    >>> invariance(lambda x: x / x.max(), (np.arange(1.0, 13.0).reshape(4, 3),)).depends_on
    ['neighbours']
    """
    function = as_target(fn, args, kwargs)
    if not isinstance(function, Function) or isinstance(function, KernelCall):  # its grid is for one size
        raise WorkbenchError(
            f"invariance must run {function.name} on other batches, but it is {function.noun}, set up for one. "
            "Write a function that takes a batch of any size as an array, and returns a row for each row."
        )
    batch = InputBatch.of(function, batch_axis)
    covers_keywords = isinstance(batch_axis, tuple | list) and len(batch_axis) > len(function.args)
    total = _REPEATS + len(sizes_for(batch.size)) + _OTHER_TRIALS
    monitor = Monitor(progress=progress, stop=stop)
    with FunctionRunner(function, monitor) as runner, monitor.counting(function.name, total, "trial"):
        check = _InvarianceCheck(runner, batch)
        try:
            check.call_as_given()
            if not covers_keywords:
                check.add_keywords()
            found = check.run(doubts_positionals=not isinstance(batch_axis, tuple | list))
        except OutOfTime as reason:
            found = check.result(_none_run(str(reason)), [])
    return replace(found, notes=[scrub(note) for note in [*found.notes, *function.notes]])


class _InvarianceCheck:
    def __init__(self, runner: FunctionRunner, batch: InputBatch) -> None:
        self._runner, self._batch = runner, batch
        self._restored = Conditions().plus(Restore(runner.cold))
        self._notes: list[str] = []
        self._unbatched: list[str] = []
        """Arrays that may belong to the batch, though they were not said to."""

    def call_as_given(self) -> None:
        first = self._runner.run(self._restored.plus(self._batch.given))
        if first.raised is not None:
            raise first.raised

    def add_keywords(self) -> None:
        arrays = self._batch.as_long(self._runner.target.kwargs)
        if arrays and self._could_be(self._batch.plus(arrays)):
            self._batch = self._batch.plus(arrays)
            self._notes.append(f"Batched too: {listed([argument_name(*each[:2]) for each in arrays])}.")

    def run(self, *, doubts_positionals: bool) -> Invariance:
        batch, runner = self._batch, self._runner
        positionals = batch.as_long(range(len(runner.target.args))) if doubts_positionals else []
        if positionals and not self._runner.has_raw_kernels and self._could_be(batch.plus(positionals)):
            self._unbatched = [argument_name(*each[:2]) for each in positionals]
        self._unbatched += self._variables_as_long()
        first = runner.run(self._restored.plus(batch.given))
        near = [batch.size - 1, batch.size + 1, batch.size // 2, 2 * batch.size]
        other_sizes = [size for size in near if size > 1] + ([1] if batch.size > 1 else [])
        batches = BatchRunner(batch, self._run, first, other_sizes)
        if self._unbatched and batches.other_size in (None, 1):  # one row may have been broadcast
            return self.result(_none_run(self._advice_on_unbatched), [])
        left_out = [f"`output{path}`" for path in batches.outputs.left_out]
        if not batches.outputs.paths:
            reason = f"No output is an array that has a row of numbers for each row of the batch, on axis {batch.axis}."
            return self.result(_none_run(reason), left_out)
        trials = BatchTrials(batches, runner.monitor.advance)
        try:
            self._repeat(batches)
            trials.run()
        except Unsteady:
            self._notes.append("`diagnose` names the cause. A model in training mode may draw dropout masks.")
            return self.result(_none_run("The batch as given varies from run to run."), left_out, varies=True)
        self._add_caveats(trials)
        table = trials.table + self._padding_trials()
        witness = next((trials.witnesses[each] for each in Dependence if each in trials.witnesses), None)
        return self.result(table, left_out, where=witness and self._locate(witness, batches))

    def _run(self, arrangement: Arrangement) -> Outcome:
        """On a GPU an illegal access ends the context, and with it the user's data, so those batches are not run."""
        batch = self._batch
        if self._runner.has_raw_kernels and (batch.alignments(arrangement, 0) % _VECTOR_BYTES).any():
            raise CallFailed("A kernel of your own may load vectors, and a misaligned load ends the CUDA context.")
        if self._runner.as_written.gpu and self._unbatched and arrangement.size > batch.size:
            raise CallFailed(f"A larger batch could index past the end of {listed(self._unbatched)}.")
        if self._runner.has_raw_kernels and arrangement.size != batch.size and self._is_told_the_size:
            raise CallFailed("An argument seems to give the size to a kernel. Take it from the array's shape instead.")
        return self._runner.run(self._restored.plus(arrangement))

    def _padding_trials(self) -> list[TrialRow]:
        trials = PaddingTrials(self._batch, lambda values: self._runner.run(self._restored.plus(values)))
        if trials.mask is not None and self._runner.has_raw_kernels:
            return [TrialRow.not_run(Dependence.PADDING, "A kernel of your own may take the length for granted.")]
        return list(trials.run())

    def _repeat(self, batches: BatchRunner) -> None:
        """As a caller would: each call has a fresh batch, but meets all else as the last one left it."""
        given = self._batch.given
        for run in range(_REPEATS):
            batches.check(given, self._runner.run((Conditions() if run else self._restored).plus(given)))
            self._runner.monitor.advance()

    def _could_be(self, batch: InputBatch) -> bool:
        """Whether the function works with one more row in all these arrays, which weights of that length would not."""
        if self._runner.has_raw_kernels:
            return True
        try:
            succeeded(lambda: self._runner.run(self._restored.plus(batch.arranged(batch.size + 1))))
        except CallFailed:
            return False
        return True

    def _variables_as_long(self) -> list[str]:
        """Masks and labels among its variables; and for a raw kernel, any buffer that fits the batch."""
        batch, found = self._batch, []
        batched = {id(each.of(self._runner.target)) for each in batch.arrays}
        for origin, array in self._runner.cold.reachable.arrays:
            shape = () if framework_of(array).parts(array) else getattr(array, "shape", ())
            is_as_long = batch.size in shape[:1]
            if self._runner.has_raw_kernels:
                fits = is_as_long or math.prod(shape) == batch.elements
            else:
                is_a_variable = not origin.is_argument and origin.path.isidentifier()
                fits = is_as_long and is_a_variable and "float" not in str(array.dtype)
            if fits and id(array) not in batched:
                found.append(f"`{origin.path}`")
        return found

    @property
    def _is_told_the_size(self) -> bool:
        function, sizes = self._runner.target, (self._batch.size, self._batch.elements)
        given = (*function.args, *function.kwargs.values())
        return any(isinstance(each, numbers.Integral) and int(each) in sizes for each in given)

    @property
    def _advice_on_unbatched(self) -> str:
        return (
            f"Not batched, though of {counted(self._batch.size, 'row')} too: {listed(self._unbatched)}. What belongs "
            "to the batch must be an argument, with its axis in `batch_axis`, as in `batch_axis=(0, 0)`."
        )

    def _add_caveats(self, trials: BatchTrials) -> None:
        missing = [trial for trial in trials.table if trial.status is TrialStatus.NOT_RUN]
        if self._unbatched and (missing or Dependence.POSITION in trials.witnesses):
            self._notes.append(self._advice_on_unbatched)
        if self._batch.is_uniform:
            self._notes.append("The batch holds one value throughout, which may hide rounding. Give it real data.")

    def _locate(self, witness: Witness, batches: BatchRunner) -> Location | None:
        found, runner = witness.comparison, self._runner
        zeroed = self._restored.plus(Fill())  # or what is not yet written would differ

        def traced(arrangement: Arrangement, position: int) -> TracedRow:
            return TracedRow(zeroed.plus(arrangement), arrangement.size, position)

        one, other = map(traced, (found.one, found.other), found.first)
        sizes = [
            size for size in (found.other.size, batches.other_size, batches.batch.size) if size and size != one.size
        ]
        resized = traced(replace(found.one, size=sizes[0], strides=Strides.DENSE), 0) if sizes else None

        def still_differs(a: Outcome, b: Outcome) -> bool:
            at = [[position] for position in found.first]
            return bool(differences(batches.outputs.pairs((a, b), (one.size, other.size), at)).differs.any())

        try:
            divergence = row_divergence(runner.run, one, other, resized, still_differs, can_replay(runner.cold))
        except OutOfTime:
            raise
        except CannotRun as reason:
            self._notes.append(f"No line or operation is named. {reason}")
            return None
        labels = _labels(found.one, found.other, found.first)
        return replace(
            at_divergence(divergence, runner.target.name, self._runner.provenance, [], labels), trial=witness.trial
        )

    def result(
        self, trials: list[TrialRow], left_out: list[str], *, varies: bool = False, where: Location | None = None
    ) -> Invariance:
        return Invariance(
            provenance=self._runner.provenance,
            title=self._runner.target.name,
            batch_size=self._batch.size,
            table=table_of(trials),
            varies=varies or any(trial.status is TrialStatus.VARIES for trial in trials),
            where=where,
            not_compared=[scrub(name) for name in left_out],
            notes=self._notes,
        )


def _none_run(reason: str) -> list[TrialRow]:
    return [TrialRow.not_run(dependence, reason) for dependence in Dependence if dependence is not Dependence.PADDING]


def _labels(one: Arrangement, other: Arrangement, positions: tuple[int, int]) -> tuple[str, str]:
    if one.size != other.size:
        return f"batch of {one.size:,}", f"batch of {other.size:,}"
    if positions[0] != positions[1]:
        return f"position {positions[0]:,}", f"position {positions[1]:,}"
    if one.strides is not other.strides:
        return "dense", "other strides"
    return ("aligned", "moved") if other.offset or other.lead else ("one batch", "other neighbours")
