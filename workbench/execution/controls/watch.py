"""Has the injected library and the agent watch one call."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workbench.core.frameworks import loaded_frameworks
from workbench.execution.controls.control import Control, Phase, Run
from workbench.execution.controls.restore import Restore
from workbench.execution.injection.agent import Agent, Mode


@dataclass(frozen=True)
class Watcher(Control[Any]):
    """Kernels are seen only in a process that was started with the variables of this folder's `Injection`."""

    phase = Phase.WATCHING

    folder: Path
    mode: Mode

    def apply(self, run: Run, report: Any) -> None:
        frameworks = loaded_frameworks(run.conditions[Restore].state.reachable.modules)
        operations = any(framework.has_operation_replay for framework in frameworks)
        run.during_call.enter_context(Agent(self.folder).watching(self.mode, run.function.user, operations=operations))
