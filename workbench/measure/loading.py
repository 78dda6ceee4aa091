"""Opens a saved result of any kind."""

from __future__ import annotations

import pkgutil
from typing import Any

from workbench.core import records, storage
from workbench.core.errors import WorkbenchError, brief
from workbench.core.files import PathLike, as_path

_CLASSES = {
    "study": "workbench.measure.study:Study",
    "diff": "workbench.measure.comparing.diff:Diff",
    "drift": "workbench.measure.logs.drift:Drift",
    "sweep": "workbench.measure.sweep:Sweep",
    "trace": "workbench.formats.traces.trace:Trace",
    "trace_comparison": "workbench.measure.traces.comparison:TraceComparison",
    "atlas": "workbench.catalogue.atlas:Atlas",
    "diagnosis": "workbench.diagnosis.causes.result:Diagnosis",
    "fixes": "workbench.diagnosis.fixes.result:Fixes",
    "audit": "workbench.diagnosis.audit.result:Audit",
    "invariance": "workbench.diagnosis.invariance.result:Invariance",
    "run_comparison": "workbench.measure.runs.result:RunComparison",
    "case": "workbench.diagnosis.investigation.result:Investigation",
    "location": "workbench.measure.location:Location",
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
