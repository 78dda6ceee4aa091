"""Gives a fix as text to paste."""

from __future__ import annotations

import os
import re
import shlex
import shutil
import sys
import sysconfig
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from workbench.core.credentials import HIDDEN, without_secrets
from workbench.core.privacy import scrub, scrub_command
from workbench.diagnosis.fixes.applying import with_lines
from workbench.execution.controls.code import assignments, code_to_paste, script_code
from workbench.execution.controls.control import Control, Setting
from workbench.execution.controls.exact_atomics import Launches
from workbench.execution.controls.restore import ColdStart
from workbench.execution.programs.command import Command
from workbench.execution.targets.function import as_function
from workbench.execution.targets.target import Target

_RESTORING = '# Calls carry state over, so compare them with wb.repeat(..., restore="all").'
_ABSOLUTE_PATH = re.compile(r"(?P<option>[\w.+-]+=|-[ILo])?(?P<path>/[^:,;'\"\n]*)")


class Pasteable(NamedTuple):
    code: str
    shareable_code: str
    script_lines: str = ""


def pasteable(target: Target, controls: Mapping[str, Control[Any]], launches: Launches | None = None) -> Pasteable:
    """`controls` are by the names of their remedies. `launches` are those of a run under them."""
    setting = Setting.combined(controls.values())
    if isinstance(target, Command):
        names = list(with_lines(controls))
        variables = dict(setting.variables)
        whole, shareable = _whole_line(target, names, variables), _shareable_line(target, names, variables)
        rewrites_a_binary = launches is not None and bool(launches.exact)  # which no line of Python can do
        return Pasteable(whole, shareable, "" if rewrites_a_binary else script_code(setting.lines))
    code = code_to_paste(setting, as_function(target, "try_fixes"))
    if any(isinstance(control, ColdStart) for control in controls.values()):
        code = f"{_RESTORING}\n{code}"
    return Pasteable(code, scrub(code))


def _whole_line(command: Command, names: Sequence[str], variables: Mapping[str, str]) -> str:
    words = [*_launcher(names, sys.executable), *command.words]
    line = " ".join([*assignments({**command.variables, **variables}), shlex.join(words)])
    return line if command.cwd is None else f"(cd {shlex.quote(os.fspath(command.cwd))} && {line})"


def _shareable_line(command: Command, names: Sequence[str], variables: Mapping[str, str]) -> str:
    """It runs in the current folder, in a shell that has this Python and the command's own variables."""
    paths = _PortablePaths(Path(os.path.abspath(command.cwd or "")))
    own = [f'{name}="${name}"' for name in command.variables if name not in variables]
    start = f"cd {paths.working_folder()} && " if command.cwd is not None else ""
    program, *arguments = command.words
    words = [*_launcher(names, "python"), _by_name(program), *arguments]
    shown = [paths.quoted(word, scrubbed) for word, scrubbed in zip(words, scrub_command(words), strict=True)]
    line = " ".join([*own, *map(scrub, assignments(variables)), *shown])
    return f"({start}{line})" if start else line


def _launcher(names: Sequence[str], python: str) -> list[str]:
    if not names:
        return []
    is_on_the_path = shutil.which("workbench") == os.path.join(sysconfig.get_path("scripts"), "workbench")
    start = ["workbench"] if is_on_the_path else [python, "-m", "workbench"]
    return [*start, "fix", *(word for name in names for word in ("--with", name)), "--"]


def _by_name(program: str) -> str:
    """Drop the folder of a program that a shell finds without it, once this Python's environment is active."""
    if program == sys.executable:
        return "python"
    folder, name = os.path.split(program)
    return name if folder == sysconfig.get_path("scripts") or shutil.which(name) == program else program


class _PortablePaths:
    """Writes a path within the project as a relative one, and any other folder as a variable: $DIR1, $DIR2."""

    def __init__(self, cwd: Path) -> None:
        self._cwd, self._variables = cwd, dict[Path, str]()
        is_inside = cwd.is_relative_to(Path.cwd()) and _is_a_project(Path.cwd())
        self._project = Path.cwd() if is_inside else cwd

    def working_folder(self) -> str:
        is_inside = self._project == Path.cwd()
        return shlex.quote(os.path.relpath(self._cwd)) if is_inside else f'"{self._variable(self._cwd)}"'

    def quoted(self, word: str, scrubbed: str) -> str:
        """Give the word for a shell. One that is no path, or holds a secret, stays `scrubbed`."""
        match = _ABSOLUTE_PATH.fullmatch(word)
        has_a_secret = scrubbed.endswith(HIDDEN) or without_secrets(word) != word
        if match is None or scrubbed == word or has_a_secret:
            return shlex.quote(scrubbed)
        option, path = match["option"] or "", Path(os.path.normpath(match["path"]))
        if path.is_relative_to(self._project) and _is_a_project(self._project):
            relative = os.path.relpath(path, self._cwd)
            is_bare_program = "/" not in relative and path.is_file() and os.access(path, os.X_OK)
            return shlex.quote(option + (f"./{relative}" if is_bare_program else relative))
        if os.path.isdir(path):
            return f'{option}"{self._variable(path)}"'
        name = re.sub(r"[$`\\]", r"\\\g<0>", path.name)
        return f'{option}"{self._variable(path.parent)}/{name}"'

    def _variable(self, folder: Path) -> str:
        return self._variables.setdefault(folder, f"$DIR{len(self._variables) + 1}")


def _is_a_project(folder: Path) -> bool:
    """A path that is relative to / or /home would still name the user."""
    return len(folder.parts) > 2 or (len(folder.parts) == 2 and folder.name not in ("home", "Users"))
