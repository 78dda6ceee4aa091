"""Does the output follow where its inputs lie, or how many there are? Sound code may; these are no causes.

These are a few of the trials of `invariance`, on a batch that must be guessed.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from workbench.diagnosis.causes.evidence import Evidence, Knowledge, evidence_of, not_needed
from workbench.diagnosis.invariance.batch import InputBatch
from workbench.diagnosis.invariance.result import Dependence
from workbench.diagnosis.invariance.runner import BatchRunner, CallFailed, RowComparison, Unsteady, succeeded
from workbench.execution.contrast import contrast
from workbench.execution.controls.arrangement import Arrangement, Strides
from workbench.execution.controls.guard_bands import GuardBands
from workbench.execution.function_runner import FunctionRunner
from workbench.execution.observation import Count
from workbench.execution.outcome import Outcome, varying_paths
from workbench.execution.samples import Samples
from workbench.execution.targets.target import CannotRun

_NO_BATCH = "No argument is a batch of rows that library calls map to rows of the output."
_LAYOUT = "transpose the batch in memory"


def alignment(runner: FunctionRunner, knowledge: Knowledge) -> Iterator[Evidence]:
    if reason := _reason_to_skip(runner):
        yield not_needed(reason)
        return
    if not any(region.origin.is_argument and region.movable for region in runner.cold.regions):
        yield not_needed("No array argument can be moved.")
        return
    found = contrast(runner, [runner.held().changed(GuardBands, "arguments moved by one element", shift=True)])
    if found.treatment is None:
        yield evidence_of(found, "The output is the same when the arguments move by one element.")
    else:
        conclusion = "Alignment: the output changes when the arguments move by one element in memory."
        yield evidence_of(found, conclusion, is_sensitivity=True, depends_on=Dependence.ALIGNMENT)


def batch_size_and_layout(runner: FunctionRunner, knowledge: Knowledge) -> Iterator[Evidence]:
    if reason := _reason_to_skip(runner):
        yield not_needed(reason)
        return
    if (batch := _likely_batch(runner)) is None:
        yield not_needed(_NO_BATCH)
        return

    def run(arrangement: Arrangement) -> Outcome:
        return runner.run(runner.held().plus(arrangement, treatment="another batch"))

    try:
        sizes = sorted({batch.size // 2, 1}, reverse=True)
        batches = BatchRunner(batch, run, succeeded(lambda: run(batch.given)), sizes)
        if not batches.outputs.paths:
            yield not_needed(_NO_BATCH)
            return
        smaller = [batches.against_given(batch.arranged(size)) for size in reversed(sizes)]
        if not all(_differs_by_rounding_at_most(batches, each) for each in smaller):
            yield not_needed("The rows of the first argument are not computed independently.")
            return
        yield _batch_size(batches, smaller)
        yield _layout(batches)
    except CallFailed as error:
        yield not_needed(f"The function does not take another batch. {error}")
    except Unsteady:
        yield not_needed("The output varies on another batch, which would hide this.")


def _batch_size(batches: BatchRunner, smaller: list[RowComparison]) -> Evidence:
    batch = batches.batch
    for found in (each for each in smaller if each.differs.any()):
        row, size = found.first[0], found.other.size
        # Among copies of itself, the row has no other neighbours in the one batch than in the other.
        if (alone := batches.compare(batch.copies(row, batch.size), row, batch.copies(row, size), row)).differs.any():
            batches.confirm(alone, 1)
            conclusion = (
                f"Batch size: row {row:,} of the output is rounded differently in a batch of {size:,} and in one of "
                f"{batch.size:,}. `invariance` finds where."
            )
            return _sensitivity(conclusion, Dependence.BATCH_SIZE)
    if any(each.differs.any() for each in smaller):
        return not_needed("The rows of the first argument are not computed independently.")
    sizes = " or ".join(f"{each.other.size:,}" for each in smaller)
    return Evidence(
        f"The first rows of the output are the same in a batch of {sizes}.", Count(1, 0), Count(len(smaller), 0)
    )


def _layout(batches: BatchRunner) -> Evidence:
    batch = batches.batch
    transposed = replace(batch.given, strides=Strides.TRANSPOSED)
    if not batch.can_be_placed or batch.strides(transposed) == batch.strides(batch.given):
        return replace(not_needed("The batch can have no other order in memory."), title=_LAYOUT)
    try:
        found = batches.against_given(transposed)
    except CallFailed as error:
        return replace(not_needed(f"The function does not take another layout. {error}"), title=_LAYOUT)
    if not found.differs.any():
        return Evidence(
            "The rows are the same with the axes in the opposite order.", Count(1, 0), Count(1, 0), title=_LAYOUT
        )
    batches.confirm(found, 1)
    conclusion = "Layout: the output changes when the batch has its axes in the opposite order in memory."
    return replace(_sensitivity(conclusion, Dependence.LAYOUT), title=_LAYOUT)


def _sensitivity(conclusion: str, dependence: Dependence) -> Evidence:
    return Evidence(conclusion, Count(2, 0), Count(2, 2), is_sensitivity=True, depends_on=dependence)


def _likely_batch(runner: FunctionRunner) -> InputBatch | None:
    """The first argument with rows, if some floats of the output are as long."""
    function, baseline = runner.target, runner.baseline()
    runner.harness.stage(runner.held())
    if runner.cold.reachable.has_raw_kernels or (batch := InputBatch.guessed(function)) is None:
        return None
    leaves = baseline[0].leaves.values()
    has_rows = any(leaf.shape[:1] == (batch.size,) and leaf.format.kind == "float" for leaf in leaves)
    return batch if has_rows and batch.size > 1 else None


def _differs_by_rounding_at_most(batches: BatchRunner, found: RowComparison) -> bool:
    pairs = batches.pairs(found.one, found.other, found.at) if found.differs.any() else ()
    tables = (Samples.of_leaves([a, b]) for a, b in pairs if a.format.kind == "float")
    return not any(table is None or table.beyond_rounding().any() for table in tables)


def _reason_to_skip(runner: FunctionRunner) -> str | None:
    if not any(origin.is_argument for origin, _ in runner.cold.reachable.arrays):
        return "The function has no array arguments."
    if varying_paths(runner.baseline()):
        return "The output varies even with seeds and other known influences fixed, which would hide this."
    if not runner.is_disposable:
        raise CannotRun("Compiled code may not survive it, so it is made only in a child process.")
    return None
