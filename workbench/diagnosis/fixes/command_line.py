"""Starts an unchanged program with remedies, and writes the command line that does so."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
import sysconfig
from collections.abc import Mapping, Sequence

from workbench.core.devices import driver_version
from workbench.core.errors import WorkbenchError, brief
from workbench.core.frameworks import PACKAGES
from workbench.diagnosis.fixes.python_code import assignments, script_code
from workbench.diagnosis.fixes.remedies import REMEDIES
from workbench.diagnosis.fixes.remedy import Change, Lines, Situation
from workbench.execution.injection.session import running_code
from workbench.execution.programs.command import Command


def script_remedies() -> dict[str, tuple[Lines, ...]]:
    """Those that act inside a script, with their lines for every library that it might import."""
    anything = Situation(frozenset(PACKAGES.values()), driver_version() is not None, {})
    changes = {remedy.name: remedy.change(anything) for remedy in REMEDIES}
    return {name: change.lines for name, change in changes.items() if change and change.lines}


def variables_for(names: Sequence[str], given: Mapping[str, str]) -> dict[str, str]:
    """To add to the `given` environment, so that each Python in the program applies these remedies."""
    known = script_remedies()
    if unknown := [name for name in names if name not in known]:
        raise WorkbenchError(f"{brief(unknown[0])} is no remedy for a script here. Choose from {', '.join(known)}.")
    lines = [each for name in known if name in names for each in known[name]]
    libraries = dict.fromkeys(each.library for each in lines)
    code = {library: script_code([each for each in lines if each.library == library]) for library in libraries}
    return running_code(code, given) if code else {}


def command_line(command: Command, names: Sequence[str], change: Change, *, with_own_variables: bool) -> str:
    """`names` are the remedies that act inside the script."""
    own = command._env if with_own_variables else dict.fromkeys(command._env, "...")
    is_on_the_path = shutil.which("workbench") == os.path.join(sysconfig.get_path("scripts"), "workbench")
    launcher = ["workbench"] if is_on_the_path else [sys.executable, "-m", "workbench"]
    start = [*launcher, "fix", *(word for name in names for word in ("--with", name)), "--"] if names else []
    line = " ".join([*assignments({**own, **change.environment}), shlex.join([*start, *command._words])])
    return line if command._cwd is None else f"(cd {shlex.quote(os.fspath(command._cwd))} && {line})"
