"""Makes one run under the injected library and the agent."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

from workbench.core.errors import WorkbenchError
from workbench.core.provenance import Provenance
from workbench.diagnosis.audit.rows import Tallied
from workbench.execution.controls.control import Control
from workbench.execution.controls.watch import Watcher
from workbench.execution.injection.agent import Mode
from workbench.execution.injection.logs import ProcessLog, read_logs
from workbench.execution.runner import Runner

_MOST_RESTARTS = 8


class Watched(NamedTuple):
    digest: str | None
    """None without an output."""
    logs: list[ProcessLog]
    """Their files last until the next run."""


def watched(runner: Runner, mode: Mode, *controls: Control[object]) -> Watched:
    """A replay that hangs or faults ends the process, which then starts again and leaves that kernel alone."""
    injection = runner.injection
    for restarts_left in range(_MOST_RESTARTS, -1, -1):
        injection.clear()
        seen = runner.run_apart(*controls, Watcher(injection.folder, mode))
        logs = read_logs(injection.folder)
        fatal = [(log, entry) for log in logs for entry in log.entries["fatal"]]
        if not (fatal and restarts_left):
            break
        for log, entry in fatal:
            when = " after shared memory was filled" if entry["shared"] else ""
            injection.skip(log.kernel_of(entry["launch"])["symbol"], entry["reason"] + when)
    if seen.error:
        raise WorkbenchError(f"{runner.target.name} runs unmodified, but not while it is watched. {seen.error}")
    return Watched(seen.digests[0] if seen.has_output else None, logs)


def provenance_of(runner: Runner, found: Tallied) -> Provenance:
    here = runner.target.provenance(Provenance.here())
    return replace(here, device=" and ".join(found.devices)) if found.devices else here
