"""`with deterministic():` gives unchanged CuPy code the same bits on every run. See docs/switch.md."""

from workbench.ops.switch.context import DeterminismWarning, Switch, deterministic

__all__ = ["DeterminismWarning", "Switch", "deterministic"]
