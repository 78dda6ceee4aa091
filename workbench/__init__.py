"""The determinism workbench: find out whether, where and why results change from run to run.

Everything loads on first use, so importing the package is quick. docs/interface.md lists what is public.
"""

import importlib
from typing import TYPE_CHECKING, Any

from workbench.core.errors import WorkbenchError
from workbench.core.version import VERSION

if TYPE_CHECKING:
    from workbench import algorithms, atlas, ops, random, testing, widgets
    from workbench.batching import Invariance, invariance
    from workbench.comparing import compare, read_output
    from workbench.core.devices import gpu_available
    from workbench.core.seeding import seed
    from workbench.diagnosis import Diagnosis
    from workbench.diagnosis.diagnose import diagnose  # by its module, for which mypy would take the name
    from workbench.fixes import Fixes, try_fixes
    from workbench.loading import load
    from workbench.locating import Audit, Location
    from workbench.locating.audit import audit
    from workbench.locating.locate import locate
    from workbench.logs import Drift, compare_logs
    from workbench.measure import Diff, Study, Sweep, last_partial, repeat, sweep, ulp_distance
    from workbench.switch import DeterminismWarning, Switch, deterministic
    from workbench.targets import Command, Kernel
    from workbench.traces import Trace, TraceComparison, capture, compare_traces, read_trace
    from workbench.views.investigation import report
    from workbench.views.notebook import export_notebook
    from workbench.widgets import Workbench

__version__ = VERSION

_SUBMODULES = ("algorithms", "atlas", "ops", "random", "testing", "widgets")
_HOMES = {
    name: home
    for home, names in {
        "batching": ["Invariance", "invariance"],
        "comparing": ["compare", "read_output"],
        "core.devices": ["gpu_available"],
        "core.seeding": ["seed"],
        "diagnosis": ["Diagnosis", "diagnose"],
        "fixes": ["Fixes", "try_fixes"],
        "locating": ["Audit", "Location", "audit", "locate"],
        "targets": ["Command", "Kernel"],
        "loading": ["load"],
        "logs": ["Drift", "compare_logs"],
        "measure": ["Diff", "Study", "Sweep", "last_partial", "repeat", "sweep", "ulp_distance"],
        "switch": ["DeterminismWarning", "Switch", "deterministic"],
        "traces": ["Trace", "TraceComparison", "capture", "compare_traces", "read_trace"],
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
    "Kernel",
    "Location",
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
    "compare_traces",
    "deterministic",
    "diagnose",
    "export_notebook",
    "gpu_available",
    "invariance",
    "last_partial",
    "load",
    "locate",
    "ops",
    "random",
    "read_output",
    "read_trace",
    "repeat",
    "report",
    "seed",
    "sweep",
    "testing",
    "try_fixes",
    "ulp_distance",
    "widgets",
]


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return importlib.import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
