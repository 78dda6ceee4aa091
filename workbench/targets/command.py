"""Another program as a target."""

from __future__ import annotations

import copy
import dataclasses
import os
import platform
import re
import shlex
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from workbench.core.bits import FORMATS
from workbench.core.errors import WorkbenchError, brief, require_choice, require_seconds
from workbench.core.files import PathLike, as_path
from workbench.core.privacy import scrub
from workbench.core.provenance import Provenance
from workbench.core.version import VERSION
from workbench.targets.program import run_program, terminating_as_interrupt
from workbench.targets.program_output import OutputReader
from workbench.targets.target import Target

STDOUT = "-"


class Command(Target):
    """A program to study in place of a function. It runs with no shell and no input.

    Parameters
    ----------
    words
        The program and its arguments.
    output
        The file to compare, or several, relative to `cwd`. "-" is what the program prints.
    dtype
        The outputs are raw values of this type, such as "float32".
    numbers
        Compare only the numbers in the outputs' text, as "float32" or "float64".
    ignore
        Leave out the lines that match this regular expression, or one of several.
    mask
        Leave out only what this regular expression, or one of several, matches within a line.
    timeout
        Seconds after which a run is an error.
    cwd, env
        The folder to run in, and variables to add to this process's environment.

    Examples
    --------
    >>> repeat(Command(["echo", "loss 0.25"], numbers="float32"), runs=3).output()
    array([0.25], dtype=float32)
    """

    noun = "a program"

    def __init__(
        self,
        words: Sequence[PathLike],
        *,
        output: PathLike | Sequence[PathLike] = STDOUT,
        dtype: str | None = None,
        numbers: str | None = None,
        ignore: str | re.Pattern[str] | Sequence[str | re.Pattern[str]] = (),
        mask: str | re.Pattern[str] | Sequence[str | re.Pattern[str]] = (),
        timeout: float | None = None,
        cwd: PathLike | None = None,
        env: Mapping[str, str] | None = None,
    ) -> None:
        if not isinstance(words, list | tuple) or not words:
            raise WorkbenchError(
                f"{brief(words)} is no command. Give a list of words, such as ['./solver', '-n', '8']."
            )
        if not isinstance(env, Mapping | None):
            raise WorkbenchError(f"env is a {type(env).__name__}. Give a dict of names and values.")
        self._words = self._as_given = [_word(word) for word in words]  # a wrapper may join the first
        self._outputs = list(dict.fromkeys(map(_word, _several(output)))) or [STDOUT]
        self._timeout = None if timeout is None else require_seconds("timeout", timeout)
        self._cwd = None if cwd is None else as_path(cwd)
        self._env = {_word(name): _word(value) for name, value in (env or {}).items()}
        self._reader = OutputReader(
            None if dtype is None else require_choice("dtype", dtype, [name for name in FORMATS if name != "text"]),
            None if numbers is None else require_choice("numbers", numbers, ("float32", "float64")),
            [_pattern(each) for each in _several(ignore)],
            [_pattern(each) for each in _several(mask)],
        )
        if dtype and (numbers or ignore or mask):
            raise WorkbenchError("dtype reads raw values, so numbers, ignore and mask do not apply. Give one kind.")

    @property
    def name(self) -> str:
        """Its program's, and for Python its script's too."""
        program = Path(self._words[0]).name
        scripts = [Path(word).name for word in self._words[1:] if program.startswith("python") and word.endswith(".py")]
        return " ".join([program, *scripts[:1]])

    @property
    def notes(self) -> list[str]:
        return self._reader.notes

    @property
    def inconclusive(self) -> str | None:
        return self._reader.inconclusive

    def __call__(self) -> Any:
        files = {name: Path(self._cwd or "", name) for name in self._outputs if name != STDOUT}
        with tempfile.TemporaryDirectory() as folder:
            printed = Path(folder, "stdout")
            with printed.open("wb") as stdout:
                env = self._environment
                wrote_to_stderr = run_program(self._words, stdout, files.values(), self._timeout, self._cwd, env)
            if STDOUT not in self._outputs and printed.stat().st_size:
                self._reader.note_unread("stdout", "To compare it, add the output -.")
            if wrote_to_stderr:
                merged = shlex.quote(f"{shlex.join(map(scrub, self._as_given))} 2>&1")
                self._reader.note_unread("stderr", f"To compare it, run sh -c {merged}.")
            return self._reader.read({label: files.get(name, printed) for name, label in self._labels().items()})

    def __repr__(self) -> str:
        options: dict[str, Any] = {name: each[0] if len(each) == 1 else each for name, each in self._options().items()}
        options |= {"timeout": self._timeout, "cwd": self._cwd and scrub(str(self._cwd))}
        parts = [repr([scrub(word) for word in self._words]), *(f"{n}={v!r}" for n, v in options.items() if v)]
        return f"wb.Command({', '.join(parts + ['env=env'] * bool(self._env))})"  # its values may be secrets

    def code(self, verb: str, **options: str) -> str:
        return f"wb.{verb}({', '.join([repr(self), *(f'{name}={text}' for name, text in options.items())])})"

    @property
    def _environment(self) -> dict[str, str]:
        return os.environ | self._env

    @property
    def _has_output(self) -> bool:
        return self._reader.has_read_something

    def _changed(
        self,
        variables: Mapping[str, str],
        *,
        wrapper: Sequence[str] = (),
        cwd: Path | None = None,
        timeout: float | None = None,
    ) -> Command:
        """The same program in other surroundings. It shares this one's reader."""
        new = copy.copy(self)
        new._words, new._env, new._cwd = [*wrapper, *self._words], {**self._env, **variables}, cwd or self._cwd
        new._timeout = timeout or self._timeout
        return new

    def _shell_code(self, *start: str) -> str:
        flags = [word for name, values in self._options().items() for value in values for word in (f"--{name}", value)]
        return shlex.join(["workbench", *start, *flags, "--", *map(scrub, self._words)])

    def bound(self, args: Any, kwargs: Any) -> Command:
        """With a reader of its own, since that remembers the first run."""
        super().bound(args, kwargs)
        new = copy.copy(self)
        new._reader = dataclasses.replace(self._reader)
        return new

    @contextmanager
    def repeated(self) -> Iterator[None]:
        with terminating_as_interrupt():
            yield
        if not self._reader.has_read_something:
            remedy = "Name the file that it writes with --output or output=."
            raise WorkbenchError(" ".join([f"{self._words[0]} wrote nothing to compare.", *self.notes, remedy]))

    def provenance(self, of_this_process: Provenance) -> Provenance:
        """Neither the program's GPU nor its libraries can be seen from here, and ours say nothing about it."""
        device = f"{platform.machine()}, by an external program"
        return dataclasses.replace(of_this_process, device=device, versions={"workbench": VERSION})

    def _options(self) -> dict[str, list[str]]:
        reader = self._reader
        options: dict[str, list[Any]] = {
            "output": [] if self._outputs == [STDOUT] else self._outputs,
            "dtype": [reader.dtype],
            "numbers": [reader.numbers],
            "ignore": [pattern.pattern for pattern in reader.ignore],
            "mask": [pattern.pattern for pattern in reader.mask],
        }
        return {name: [scrub(value) for value in values if value] for name, values in options.items()}

    def _labels(self) -> dict[str, str]:
        short = {name: "the printed text" if name == STDOUT else scrub(name) for name in self._outputs}
        alike = len(set(short.values())) < len(short)
        return {name: f"{label} ({number})" if alike else label for number, (name, label) in enumerate(short.items())}


def _several(given: Any) -> Sequence[Any]:
    return given if isinstance(given, list | tuple) else [] if given is None else [given]


def _word(given: Any) -> str:
    if not isinstance(given, str | os.PathLike | int | float) or "\0" in str(given):
        raise WorkbenchError(f"{brief(given)} cannot be part of a command. Give a string, a path or a number.")
    return os.fspath(given) if isinstance(given, os.PathLike) else str(given)


def _pattern(given: Any) -> re.Pattern[str]:
    try:
        (pattern := re.compile(given)).match("")
    except (re.error, TypeError) as error:
        raise WorkbenchError(f"{brief(given)} is no regular expression: {error}.") from error
    return pattern
