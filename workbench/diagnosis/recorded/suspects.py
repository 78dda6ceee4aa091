"""Reads from the first difference between two runs what may have caused it, the likeliest first."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

from workbench.diagnosis.audit.rows import Row
from workbench.diagnosis.known_causes import ADVICE, Cause
from workbench.diagnosis.recorded.clock_lines import reads_the_clock
from workbench.diagnosis.recorded.clues import Clues, Suspect
from workbench.diagnosis.recorded.host_suspects import HostSuspects
from workbench.diagnosis.recorded.kernel_suspects import KernelSuspects
from workbench.diagnosis.recorded.runs import FILLED_MEMORY, Pair, Treatment
from workbench.diagnosis.recorded.sync_suspects import SyncSuspects
from workbench.execution.controls.fill import Fill
from workbench.execution.program_runner import ProgramRunner
from workbench.execution.programs.program_output import STREAM_LABELS


class Suspects(Clues):
    def __init__(
        self, runner: ProgramRunner, pair: Pair, replay: Callable[[], Sequence[Row]] = list, *, is_slow: bool = False
    ) -> None:
        """Only a slow program gets the suspects without a line, since a diagnosis says more about those."""
        super().__init__(runner, pair)
        self._kernels, self._syncs = KernelSuspects(runner, pair, replay), SyncSuspects(runner, pair)
        self.on_the_host, self._is_slow = HostSuspects(runner, pair), is_slow

    def __iter__(self) -> Iterator[Suspect]:
        """One may come twice."""
        first, kernels, syncs = self._first, self._kernels, self._syncs
        is_provoked = bool(self._pair.provocation.controls)
        is_from_empty = first is not None and "empty" in (first.operation or "")
        is_computed = first is not None and bool(first.inputs_equal)
        is_of_an_operation = is_computed and first is not None and first.operation is not None
        yield from syncs.at_the_difference()
        if is_provoked and (self._is_rounding or is_from_empty or first is None):
            yield from kernels.differing_choices()  # two runs have agreed, which atomics seldom let them
        if (is_provoked or is_computed) and not (self._is_rounding or is_from_empty):
            yield from syncs.logged()  # a read that races may find other values than its fingerprint did
        if self._is_rounding and not is_of_an_operation:
            yield from kernels.unrecorded()  # which also write into memory from `empty`
        if is_from_empty:
            yield self.uninitialized()
        if FILLED_MEMORY in self._pair.provocation.controls:
            yield self._fresh_memory()
        if first is not None and is_computed:
            yield from kernels.of_the_operation(first)
        else:
            yield from self.on_the_host
        yield from syncs.logged()
        yield from kernels.unrecorded()
        if not is_of_an_operation:
            yield from kernels.replayed()
        yield from kernels.unlogged_choices()
        if self._is_slow and self._case.uses.gpu and not is_of_an_operation:
            yield from syncs.anywhere()
            yield self._fresh_memory()
        if not is_computed:
            yield from self.on_the_host.hash_seed()

    @property
    def may_be_timings(self) -> bool:
        """Whether all that differs may be durations that the script measures. A thread's saves are likelier a race."""
        pair = self._pair
        if self._first is not None or pair.provocation.controls or not reads_the_clock(self._python_files):
            return False
        if self.on_the_host.has_unfixed_randomness:  # its draws could agree by chance in the next two runs
            return False
        if not pair.differs:
            return bool(pair.b.outcome.inconclusive)
        is_printed = not set(pair.differing_outputs).isdisjoint(STREAM_LABELS.values())
        return pair.is_recorded and not pair.differs_only_in_when_it_prints and (is_printed or not pair.a.thread_lines)

    def uninitialized(self) -> Suspect:
        cause, explanation = Cause.UNINITIALIZED_MEMORY, "Memory from `empty` is read before it is written."
        return Suspect(
            cause, explanation, ADVICE[cause].remedy, self._first, "`empty` gives zeros", Treatment(fill=0.0)
        )

    def _fresh_memory(self) -> Suspect:
        cause, explanation = Cause.UNINITIALIZED_MEMORY, "Fresh memory is read before it is written."
        return Suspect(cause, explanation, ADVICE[cause].remedy, None, "fresh memory is zeroed", Treatment((Fill(),)))
