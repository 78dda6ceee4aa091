"""Options that several commands share."""

from __future__ import annotations

import argparse
import ast
import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.core.errors import WorkbenchError

if TYPE_CHECKING:
    from workbench.core.result import Result
    from workbench.core.tolerance import Tolerance

FOR_PROGRAMS = ("output", "dtype", "numbers", "ignore", "mask", "timeout", "in_place")

_SUFFIXES = {"save": (".wb",), "html": (".html", ".htm")}


def add_destinations(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--html", type=destination, metavar="FILE", help="write a report that opens with the network off"
    )
    parser.add_argument("--save", type=destination, metavar="FILE", help="save the result as a .wb file")


def add_function_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--args", metavar="FUNCTION", help="a function in the same file that returns the arguments")
    parser.add_argument(
        "--set", type=_setting, action="append", default=[], metavar="NAME=VALUE", help="a keyword or parameter"
    )


def add_program_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("for a program")
    group.add_argument(
        "--output", action="append", metavar="PATH", help="compare only this file or folder; - is stdout"
    )
    reading = group.add_mutually_exclusive_group()
    reading.add_argument("--dtype", help="the output is raw values of this type, such as float32")
    reading.add_argument("--numbers", choices=("float32", "float64"), help="compare only the numbers in the text")
    group.add_argument("--ignore", action="append", metavar="REGEX", help="leave out matching lines")
    group.add_argument("--mask", action="append", metavar="REGEX", help="leave out only the match, within its line")
    group.add_argument("--timeout", type=float, metavar="SECONDS", help="end a run that takes longer")
    group.add_argument("--in-place", action="store_true", help="let each run change the real files")


def add_target(parser: argparse.ArgumentParser) -> None:
    """For a command that takes a function or a program, and gives a result."""
    parser.usage = f"{parser.prog} [options] (FILE.py:FUNCTION | -- COMMAND...)"
    parser.set_defaults(passes_on=True)
    parser.add_argument("target", nargs="?", help="FILE.py:FUNCTION or MODULE:FUNCTION")
    add_function_options(parser)
    add_destinations(parser)
    add_program_options(parser)


def add_tolerance(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--rtol", type=float, help="exit with 0 if values differ by at most ATOL + RTOL * the smaller")
    parser.add_argument("--atol", type=float, help="see --rtol; without either, any difference counts")


def tolerance_of(given: argparse.Namespace) -> Tolerance | None:
    from workbench.core.tolerance import Tolerance

    return Tolerance.given(given.rtol, given.atol)


def add_budget(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--budget", type=float, metavar="SECONDS", help="start no run after this long")


def destination(text: str) -> Path:
    """A shell leaves the ~ of --html=~/FILE alone."""
    return Path(os.path.expanduser(text))


def check_destinations(given: argparse.Namespace) -> None:
    """Before the work, so that a slip costs neither the runs nor a file of another kind."""
    taken = [*getattr(given, "files", ()), *map(Path, getattr(given, "output", None) or ())]
    for option, suffixes in _SUFFIXES.items():
        if (path := getattr(given, option, None)) is None:
            continue
        if path.is_dir() or not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
            raise WorkbenchError(f"--{option} {path} cannot be written. Name a file in an existing, writable folder.")
        if (path.exists() and path.suffix.lower() not in suffixes) or any(_same(path, other) for other in taken):
            raise WorkbenchError(f"--{option} would overwrite {path}. Name a new {suffixes[0]} file.")
        taken.append(path)


def _same(a: Path, b: Path) -> bool:
    """Neither need exist yet."""
    return a.samefile(b) if a.exists() and b.exists() else os.path.realpath(a) == os.path.realpath(b)


def write_destinations(given: argparse.Namespace, result: Result | None) -> dict[str, str]:
    """Returns the files written, by option."""
    if result is None:
        return {}
    writers = {"save": result.save, "html": result.to_html}
    return {name: str(write(path)) for name, write in writers.items() if (path := getattr(given, name, None))}


def refuse(given: argparse.Namespace, names: Iterable[str], subject: str) -> None:
    """An option that would do nothing is a mistake."""
    for name in names:
        if getattr(given, name) not in (None, []) and getattr(given, name) is not False:
            raise WorkbenchError(f"--{name.replace('_', '-')} does not apply to {subject}. Leave it out.")


def by_name(option: str, settings: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in settings:
        if name in found:
            raise WorkbenchError(f"--{option} gives {name} twice. Give it once; `run --over {name}=A,B` tries several.")
        found[name] = value
    return found


def swept_setting(text: str) -> tuple[str, list[Any]]:
    name, values = _split(text)
    together = _value(f"[{values}]")
    return name, together if isinstance(together, list) else [_value(value) for value in values.split(",")]


def _setting(text: str) -> tuple[str, Any]:
    name, value = _split(text)
    return name, _value(value)


def _split(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (equals and name.isidentifier()):
        raise argparse.ArgumentTypeError(f"{text!r} is not of the form NAME=VALUE")
    return name, value


def _value(text: str) -> Any:
    """A Python literal, or else the text itself."""
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
        return text
