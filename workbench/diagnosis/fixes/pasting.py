"""Gives a fix as text to paste, and starts an unchanged program with the remedies that such a line names."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from workbench.core.devices import driver_version
from workbench.core.errors import WorkbenchError, brief
from workbench.core.frameworks import PACKAGES
from workbench.core.privacy import scrub
from workbench.diagnosis.fixes.remedies import REMEDIES, Case
from workbench.execution.controls.code import assignments, code_by_library, code_to_paste, script_code
from workbench.execution.controls.control import Control, Setting, Situation
from workbench.execution.controls.restore import ColdStart
from workbench.execution.injection.session import running_code
from workbench.execution.programs.command import Command
from workbench.execution.targets.function import as_function
from workbench.execution.targets.target import Target

_RESTORING = '# Calls carry state over, so compare them with wb.repeat(..., restore="all").'


class Pasteable(NamedTuple):
    code: str
    shareable_code: str
    script_lines: str = ""


def pasteable(target: Target, controls: Mapping[str, Control[Any]]) -> Pasteable:
    """`controls` are by the names of their remedies."""
    setting = Setting.combined(controls.values())
    if isinstance(target, Command):
        names = list(_with_lines(controls))
        line = _command_line(target, names, target.variables | dict(setting.variables))
        shareable = _command_line(target, names, dict.fromkeys(target.variables, "...") | dict(setting.variables))
        return Pasteable(line, scrub(shareable), script_code(setting.lines))
    code = code_to_paste(setting, as_function(target, "try_fixes"))
    if any(isinstance(control, ColdStart) for control in controls.values()):
        code = f"{_RESTORING}\n{code}"
    return Pasteable(code, scrub(code))


def variables_for(names: Sequence[str], given: Mapping[str, str]) -> dict[str, str]:
    """Give what to add to the `given` environment, so that each Python in the program applies these remedies."""
    anything = Case(Situation(frozenset(PACKAGES.values()), driver_version() is not None), {})
    known = _with_lines({remedy.name: remedy.control(anything) for remedy in REMEDIES})
    if unknown := [name for name in names if name not in known]:
        raise WorkbenchError(f"{brief(unknown[0])} is no remedy for a script here. Choose from {', '.join(known)}.")
    setting = Setting.combined(known[name] for name in known if name in names)
    return running_code(code_by_library(setting.lines), given) if setting.lines else {}


def _with_lines(controls: Mapping[str, Control[Any] | None]) -> dict[str, Setting]:
    """Keep those that act inside a script."""
    return {name: each for name, each in controls.items() if isinstance(each, Setting) and each.lines}


def _command_line(command: Command, names: Sequence[str], variables: Mapping[str, str]) -> str:
    is_on_the_path = shutil.which("workbench") == os.path.join(sysconfig.get_path("scripts"), "workbench")
    launcher = ["workbench"] if is_on_the_path else [sys.executable, "-m", "workbench"]
    start = [*launcher, "fix", *(word for name in names for word in ("--with", name)), "--"] if names else []
    line = " ".join([*assignments(variables), shlex.join([*start, *command.words])])
    return line if command.cwd is None else f"(cd {shlex.quote(os.fspath(command.cwd))} && {line})"
