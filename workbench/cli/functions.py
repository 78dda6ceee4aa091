"""Finds the function that `FILE.py:FUNCTION` or `MODULE:FUNCTION` names, and its arguments."""

from __future__ import annotations

import argparse
import functools
import importlib
import importlib.util
import inspect
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from workbench.cli import options
from workbench.cli.options import by_name
from workbench.core.errors import WorkbenchError, brief
from workbench.execution.programs.command import Command
from workbench.execution.targets.function import Function


def find_target(given: argparse.Namespace) -> dict[str, Any]:
    """A verb's first three arguments."""
    if bool(given.target) == bool(given.passed_on):
        raise WorkbenchError("Give one target: FILE.py:FUNCTION, or -- COMMAND.")
    if given.passed_on:
        options.refuse(given, ("args", "set"), "a program")
        return {"fn": find_command(given)}
    options.refuse(given, options.FOR_PROGRAMS, "a function")
    call = find_call(given)
    return {"fn": call.fn, "args": call.args, "kwargs": call.kwargs}


def find_command(given: argparse.Namespace) -> Command:
    if given.dtype is not None:
        options.refuse(given, ("ignore", "mask"), "raw values")
    return Command(given.passed_on, **{name: getattr(given, name) for name in options.FOR_PROGRAMS})


def find_call(given: argparse.Namespace) -> Function:
    place, _, name = given.target.rpartition(":")
    if not place or not all(part.isidentifier() for part in name.split(".")):
        program = f"python {given.target}" if given.target.endswith(".py") else given.target
        raise WorkbenchError(
            f"{given.target} names no function. To run it as a program, end the command with `-- {program}`. "
            "For a function, write FILE.py:FUNCTION, such as model.py:step."
        )
    sys.argv = [place]  # a script that parses its command line must not take our options for its own
    module = _from_file(Path(place)) if place.endswith(".py") or os.sep in place else _from_name(place)
    fn = _function(module, name, place)
    args = () if given.args is None else _function(module, given.args, place)()
    call = Function(fn, args if isinstance(args, tuple) else (args,), by_name("set", given.set))
    _check_signature(call, dict.fromkeys(name for name, _ in getattr(given, "over", ())))
    return call


def _from_file(path: Path) -> ModuleType:
    """Imported under its real name, so that relative imports work and a child process finds it too."""
    if not path.is_file() or path.suffix != ".py":
        raise WorkbenchError(f"There is no Python file {path}. Check the path.")
    path = path.resolve()
    root, parts = path.parent, [path.stem]
    while (root / "__init__.py").is_file():
        root, parts = root.parent, [root.name, *parts]
    sys.path.insert(0, str(root))
    if parts[0] not in sys.modules and all(part.isidentifier() for part in parts):
        return importlib.import_module(".".join(parts))
    # Its name is taken, as that of random.py is, or is not one that can be imported.
    spec = importlib.util.spec_from_file_location(f"_target_{path.stem.replace('.', '_')}", path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _from_name(name: str) -> ModuleType:
    if name.startswith("."):
        raise WorkbenchError(f"{name} is a relative name. Give the module's full name, or write FILE.py:FUNCTION.")
    sys.path.insert(0, os.getcwd())
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise WorkbenchError(f"There is no module {name}. Write FILE.py:FUNCTION for a file.") from error


def _function(module: ModuleType, name: str, place: str) -> Callable[..., Any]:
    with suppress(AttributeError):
        found: Any = functools.reduce(getattr, name.split("."), module)
        if callable(found):
            return found
    own = [key for key, value in vars(module).items() if getattr(value, "__module__", None) == module.__name__]
    raise WorkbenchError(f"{place} has no function {brief(name)}. It defines: {', '.join(own[:20]) or 'none'}.")


def _check_signature(call: Function, swept: dict[str, Any]) -> None:
    try:
        signature = inspect.signature(call.fn, follow_wrapped=False)
    except ValueError:  # a compiled function may not tell
        return
    try:
        signature.bind(*call.args, **call.kwargs | swept)
    except TypeError as error:
        raise WorkbenchError(
            f"Cannot call {call.name}{signature}: {error}. Give keywords with --set NAME=VALUE, "
            "or name a function that returns the arguments with --args FUNCTION."
        ) from error
