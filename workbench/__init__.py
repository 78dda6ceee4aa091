"""The determinism workbench: find out whether, where and why results change from run to run.

Everything loads on first use, so importing the package is quick. docs/interface.md lists what is public.
"""

import importlib
from typing import TYPE_CHECKING, Any

from workbench.core.errors import WorkbenchError
from workbench.core.version import VERSION

if TYPE_CHECKING:
    from workbench import ops, random, testing, widgets
    from workbench.catalogue import algorithms, atlas
    from workbench.core.devices import gpu_available
    from workbench.core.listings import sorted_listings
    from workbench.core.seeding import seed
    from workbench.diagnosis.audit.result import Audit
    from workbench.diagnosis.audit.verb import audit
    from workbench.diagnosis.causes.result import Diagnosis
    from workbench.diagnosis.causes.verb import diagnose
    from workbench.diagnosis.fixes.result import Fixes
    from workbench.diagnosis.fixes.verb import try_fixes
    from workbench.diagnosis.invariance.result import Invariance
    from workbench.diagnosis.invariance.verb import invariance
    from workbench.diagnosis.investigation.result import Investigation
    from workbench.diagnosis.investigation.verb import investigate
    from workbench.diagnosis.locate.verb import locate
    from workbench.execution.controls.torch_cudnn_timings import pin_cudnn
    from workbench.execution.programs.command import Command
    from workbench.execution.targets.kernel import Kernel
    from workbench.formats.traces.reading import read_trace
    from workbench.formats.traces.trace import Trace
    from workbench.measure.comparing.diff import Diff
    from workbench.measure.comparing.outputs import ulp_distance
    from workbench.measure.comparing.verb import compare, read_output
    from workbench.measure.loading import load
    from workbench.measure.location import Location
    from workbench.measure.logs.comparing import compare_logs
    from workbench.measure.logs.drift import Drift
    from workbench.measure.partial import last_partial
    from workbench.measure.repeat import repeat
    from workbench.measure.runs.record import record
    from workbench.measure.runs.result import RunComparison
    from workbench.measure.runs.verb import compare_runs
    from workbench.measure.study import Study
    from workbench.measure.sweep import Sweep, sweep
    from workbench.measure.traces.capturing import capture
    from workbench.measure.traces.comparing import compare_traces
    from workbench.measure.traces.comparison import TraceComparison
    from workbench.ops.switch.context import DeterminismWarning, Switch, deterministic
    from workbench.views.investigation import report
    from workbench.views.notebook import export_notebook
    from workbench.widgets import Workbench

__version__ = VERSION

_SUBMODULES = {
    "algorithms": "catalogue.algorithms",
    "atlas": "catalogue.atlas",
    "ops": "ops",
    "random": "random",
    "testing": "testing",
    "widgets": "widgets",
}
_HOMES = {
    name: home
    for home, names in {
        "core.devices": ["gpu_available"],
        "core.listings": ["sorted_listings"],
        "core.seeding": ["seed"],
        "diagnosis.audit.result": ["Audit"],
        "diagnosis.audit.verb": ["audit"],
        "diagnosis.causes.result": ["Diagnosis"],
        "diagnosis.causes.verb": ["diagnose"],
        "diagnosis.fixes.result": ["Fixes"],
        "diagnosis.fixes.verb": ["try_fixes"],
        "diagnosis.invariance.result": ["Invariance"],
        "diagnosis.invariance.verb": ["invariance"],
        "measure.location": ["Location"],
        "diagnosis.investigation.result": ["Investigation"],
        "diagnosis.investigation.verb": ["investigate"],
        "diagnosis.locate.verb": ["locate"],
        "execution.controls.torch_cudnn_timings": ["pin_cudnn"],
        "execution.programs.command": ["Command"],
        "execution.targets.kernel": ["Kernel"],
        "formats.traces.reading": ["read_trace"],
        "formats.traces.trace": ["Trace"],
        "measure.comparing.diff": ["Diff"],
        "measure.comparing.outputs": ["ulp_distance"],
        "measure.comparing.verb": ["compare", "read_output"],
        "measure.loading": ["load"],
        "measure.logs.comparing": ["compare_logs"],
        "measure.logs.drift": ["Drift"],
        "measure.partial": ["last_partial"],
        "measure.repeat": ["repeat"],
        "measure.runs.record": ["record"],
        "measure.runs.result": ["RunComparison"],
        "measure.runs.verb": ["compare_runs"],
        "measure.study": ["Study"],
        "measure.sweep": ["Sweep", "sweep"],
        "measure.traces.capturing": ["capture"],
        "measure.traces.comparing": ["compare_traces"],
        "measure.traces.comparison": ["TraceComparison"],
        "ops.switch.context": ["DeterminismWarning", "Switch", "deterministic"],
        "views.investigation": ["report"],
        "views.notebook": ["export_notebook"],
        "widgets": ["Workbench"],
    }.items()
    for name in names
}

__all__ = [
    "Audit",
    "Command",
    "DeterminismWarning",
    "Diagnosis",
    "Diff",
    "Drift",
    "Fixes",
    "Invariance",
    "Investigation",
    "Kernel",
    "Location",
    "RunComparison",
    "Study",
    "Sweep",
    "Switch",
    "Trace",
    "TraceComparison",
    "Workbench",
    "WorkbenchError",
    "algorithms",
    "atlas",
    "audit",
    "capture",
    "compare",
    "compare_logs",
    "compare_runs",
    "compare_traces",
    "deterministic",
    "diagnose",
    "export_notebook",
    "gpu_available",
    "invariance",
    "investigate",
    "last_partial",
    "load",
    "locate",
    "ops",
    "pin_cudnn",
    "random",
    "read_output",
    "read_trace",
    "record",
    "repeat",
    "report",
    "seed",
    "sorted_listings",
    "sweep",
    "testing",
    "try_fixes",
    "ulp_distance",
    "widgets",
]


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return importlib.import_module(f"{__name__}.{_SUBMODULES[name]}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
