"""Does the output follow where its inputs lie, or how many there are? Sound code may; these are no causes."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from workbench.core.arrays import to_host
from workbench.core.leaf import Leaf
from workbench.diagnosis.evidence import Evidence, not_needed
from workbench.diagnosis.reasoning.samples import Samples
from workbench.diagnosis.runner import ExperimentRunner
from workbench.frameworks import is_array
from workbench.harness.controls.guard_bands import GuardBands
from workbench.harness.controls.restore import Restore
from workbench.harness.observation import Count
from workbench.harness.outcome import varying_paths
from workbench.targets.target import CannotRun
from workbench.values.nested import identity, rebind


def alignment(runner: ExperimentRunner) -> Iterator[Evidence]:
    if reason := _reason_to_skip(runner):
        yield not_needed(reason)
        return
    found = runner.contrast([runner.held.changed(GuardBands, "arguments moved by one element", shift=True)])
    if found.treatment is None:
        yield found.evidence("The output is the same when the arguments move by one element.")
    else:
        conclusion = "Alignment: the output changes when the arguments move by one element in memory."
        yield found.evidence(conclusion, is_sensitivity=True)


def batch_size(runner: ExperimentRunner) -> Iterator[Evidence]:
    if reason := _reason_to_skip(runner):
        yield not_needed(reason)
        return
    held, baseline = runner.held, runner.baseline()
    runner.harness.stage(held)
    batch = next((each for each in runner.function.args if is_array(each) and len(each.shape) > 1), None)
    rows = 0 if batch is None else batch.shape[0]
    whole = [leaf for leaf in baseline[0].leaves.values() if leaf.shape[:1] == (rows,) and leaf.format.kind == "float"]
    if batch is None or rows < 2 or not whole or runner.cold.reachable.has_raw_kernels:
        yield not_needed("No argument is a batch of rows that library calls map to rows of the output.")
        return
    rebind(runner.function.reachable().array_references, {identity(batch): batch[:1]})
    single = runner.run(held.plus(Restore(runner.function.snapshot()), treatment="a batch of one row"))
    pairs = [(leaf, single.leaves.get(leaf.path)) for leaf in whole]
    tables = [_first_rows(leaf, row) for leaf, row in pairs if row and row.shape == (1, *leaf.shape[1:])]
    if not tables or any(table.beyond_rounding().any() for table in tables):
        yield not_needed("The rows of the first argument are not computed independently.")
    elif any(table.varies.any() for table in tables):
        conclusion = f"Batch size: row 0 of the output is rounded differently in a batch of 1 and in one of {rows:,}."
        yield Evidence(conclusion, Count.of(baseline), Count(1, 1), is_sensitivity=True)
    else:
        yield Evidence("Row 0 of the output is the same in a batch of 1.", Count.of(baseline), Count(1, 0))


def _first_rows(whole: Leaf, row: Leaf) -> Samples:
    return Samples(whole.format, np.stack([to_host(whole.bits[: row.bits.size]), to_host(row.bits)]), 0.0)


def _reason_to_skip(runner: ExperimentRunner) -> str | None:
    if not any(region.origin.is_argument for region in runner.cold.regions):
        return "The function has no array arguments."
    if varying_paths(runner.baseline()):
        return "The output varies even with everything held, which would hide this."
    if not runner.harness.is_disposable:
        raise CannotRun("Compiled code may not survive it, so it is made only in a child process.")
    return None
