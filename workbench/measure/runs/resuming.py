"""Names what a resumed run has not restored."""

from __future__ import annotations

import polars as pl

from workbench.formats.runs.layout import Kind
from workbench.measure.runs.scanning import ProcessScan

_FAR = 0.05
"""Where the checkpoint is of a third run, the optimizer's state differs a little though it was restored."""


def lost_state(scan: ProcessScan) -> dict[str, str]:
    """Give each kind of state that was lost, with its words in a sentence."""
    resume = scan.pair.resume
    if resume is None or scan.first is None or not scan.differing:
        return {}
    rows = pl.concat(scan.differing, how="diagonal")
    rows = rows.hstack(scan.pair.a.described(rows, "name"))
    kinds, kinds_at_first = set(rows["kind"]), set(rows.filter(step=scan.first.row["step"])["kind"])
    lost = {}
    if Kind.BATCH in kinds_at_first:
        lost["data order"] = "the data order"
    if generators := rows.filter(kind=Kind.GENERATOR)["name"].unique().sort().to_list():
        lost["generator"] = f"the generator{'s' if len(generators) > 1 else ''} of {' and '.join(generators)}"
    has_other_settings = bool(kinds & {Kind.LEARNING_RATE, Kind.HYPERPARAMETERS})
    state = rows.filter(kind=Kind.OPTIMIZER_STATE, step=resume.step)
    has_other_state = state.height and (resume.is_exact or (state["distance"].fill_null(1) > _FAR).any())
    # The other run has its state only where it saved it. But nothing else makes equal gradients give another update.
    updates_differ = Kind.PARAMETER in kinds_at_first and not kinds_at_first & {
        Kind.GRADIENT,
        Kind.LEARNING_RATE,
        Kind.HYPERPARAMETERS,
    }
    if has_other_state or (updates_differ and resume.is_exact):
        lost["optimizer"] = "the optimizer's state"
    if has_other_settings:
        # The optimizer holds the learning rate, from which most schedulers go on.
        lost["scheduler"] = "with it the scheduler's learning rate" if "optimizer" in lost else "the scheduler"
    if Kind.SCALER in kinds_at_first:
        lost["scaler"] = "the scaler"
    if Kind.BUFFER in kinds_at_first and not kinds_at_first & {Kind.OUTPUT, Kind.BATCH}:
        lost["buffers"] = "the model's buffers"
    if not resume.is_exact:
        lost["parameters"] = "the exact parameters"
    return lost
