"""Opens a saved result of any kind."""

from __future__ import annotations

import pkgutil
from typing import Any

from workbench.core import records, storage
from workbench.core.errors import WorkbenchError, brief
from workbench.core.files import PathLike, as_path

_CLASSES = {
    "study": "workbench.measure.study:Study",
    "diff": "workbench.measure.diff:Diff",
    "drift": "workbench.logs:Drift",
    "sweep": "workbench.measure.sweep:Sweep",
    "trace": "workbench.traces:Trace",
    "trace_comparison": "workbench.traces:TraceComparison",
    "atlas": "workbench.atlas:Atlas",
    "diagnosis": "workbench.diagnosis:Diagnosis",
    "fixes": "workbench.fixes:Fixes",
    "audit": "workbench.locating:Audit",
    "invariance": "workbench.batching:Invariance",
    "location": "workbench.locating:Location",
}


def load(path: PathLike) -> Any:
    """Open a `.wb` file written by a result's `save`. This runs no code from the file.

    What was measured comes back with the source "recorded".

    Examples
    --------
    >>> study = load(repeat(np.ones, (3,), runs=5).save("study.wb"))
    >>> study.runs, study.source
    (5, 'recorded')
    """
    file = as_path(path)
    kind, tree = storage.read(file)
    if kind not in _CLASSES:
        raise WorkbenchError(
            f"{file} holds a result of the kind {brief(kind)}, which this release does not know. "
            "Upgrade determinism-workbench to open it."
        )
    return records.restore(tree, pkgutil.resolve_name(_CLASSES[kind]), file)
