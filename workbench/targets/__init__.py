"""What can be run and studied: a Python function, or another program."""

from workbench.targets.command import Command
from workbench.targets.function import Function, as_function, as_target
from workbench.targets.target import Target

__all__ = ["Command", "Function", "Target", "as_function", "as_target"]
