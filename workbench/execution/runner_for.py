"""Chooses a target's runner."""

from __future__ import annotations

from workbench.execution.function_runner import FunctionRunner
from workbench.execution.monitor import Monitor
from workbench.execution.program_runner import ProgramRunner
from workbench.execution.programs.command import Command
from workbench.execution.runner import Runner
from workbench.execution.targets.function import Restoring, as_function, with_restoring
from workbench.execution.targets.target import Target


def runner_for(target: Target, monitor: Monitor, restore: Restoring = False) -> Runner:
    """`restore` is that of `repeat`, and acts on `Runner.call`."""
    if isinstance(target, Command) and not restore:
        return ProgramRunner(target, monitor)
    function, prepare = with_restoring(as_function(target, "restore="), restore)
    return FunctionRunner(function, monitor, prepare=prepare)
