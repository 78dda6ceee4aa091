"""Starts an unchanged program with remedies. It imports little, since the program waits for it."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from workbench.core.devices import driver_version
from workbench.core.errors import WorkbenchError, brief
from workbench.core.frameworks import PACKAGES
from workbench.diagnosis.remedies import REMEDIES, Case
from workbench.execution.controls import exact_atomics
from workbench.execution.controls.code import code_by_library
from workbench.execution.controls.control import Control, Setting, Situation
from workbench.execution.injection.session import running_code, with_exact_atomics


def variables_for(names: Sequence[str], given: Mapping[str, str]) -> dict[str, str]:
    """Give what to add to the `given` environment, so that a program and each Python in it apply these remedies."""
    anything = Case(Situation(frozenset(PACKAGES.values()), driver_version() is not None), {})
    known = with_lines({remedy.name: remedy.control(anything) for remedy in REMEDIES})
    if unknown := [name for name in names if name not in known]:
        raise WorkbenchError(f"{brief(unknown[0])} is no remedy for a script here. Choose from {', '.join(known)}.")
    setting = Setting.combined(known[name] for name in known if name in names)
    variables = running_code(code_by_library(setting.lines), given) if setting.lines else {}
    if exact_atomics.is_among([setting]):
        try:
            variables |= with_exact_atomics()
        except WorkbenchError as error:  # CuPy's and Triton's kernels need no compiler
            print(f"workbench: {exact_atomics.NOT_IN_BINARIES} {error}", file=sys.stderr)
    return variables


def with_lines(controls: Mapping[str, Control[Any] | None]) -> dict[str, Setting]:
    """Keep those that act inside a script."""
    return {name: each for name, each in controls.items() if isinstance(each, Setting) and each.lines}
