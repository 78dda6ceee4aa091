"""What can be run and studied: a Python function, a CUDA kernel, or another program."""

from workbench.targets.command import Command
from workbench.targets.function import Function, as_function, as_target
from workbench.targets.kernel import Kernel
from workbench.targets.target import Target

__all__ = ["Command", "Function", "Kernel", "Target", "as_function", "as_target"]
