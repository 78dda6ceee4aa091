"""Has the injected library and the agent watch one run, or runs a program under another tool."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workbench.core.frameworks import loaded_frameworks
from workbench.execution.controls.control import AtStart, InProcess, Launch, Phase, Run
from workbench.execution.injection.agent import Agent, Mode


@dataclass(frozen=True)
class Watcher(InProcess[Any], AtStart[Any]):
    """Kernels are seen only in a process that was started with the variables of this folder's `Injection`."""

    phase = Phase.WATCHING
    slowdown = 100.0

    folder: Path
    mode: Mode = Mode.PAUSED

    def at_start(self, launch: Launch, report: Any) -> None:
        launch.mode = self.mode

    def apply(self, run: Run, report: Any) -> None:
        frameworks = loaded_frameworks(run.cold.reachable.modules)
        operations = any(framework.has_operation_replay for framework in frameworks)
        run.during_call.enter_context(Agent(self.folder).watching(self.mode, run.function.user, operations=operations))


@dataclass(frozen=True)
class Tool(AtStart[Any]):
    """Runs a program under a tool that writes its report to `folder`."""

    words: tuple[str, ...]
    folder: Path
    seconds: float

    def at_start(self, launch: Launch, report: Any) -> None:
        launch.wrapper += self.words
        launch.shared.append(self.folder)
        launch.timeout = self.seconds
