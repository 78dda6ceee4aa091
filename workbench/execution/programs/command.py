"""Another program as a target."""

from __future__ import annotations

import copy
import dataclasses
import os
import platform
import re
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from workbench.core.bits import FORMATS
from workbench.core.errors import WorkbenchError, brief, require_choice, require_seconds
from workbench.core.files import PathLike, as_path
from workbench.core.privacy import scrub, scrub_command
from workbench.core.provenance import Provenance
from workbench.core.version import VERSION
from workbench.execution.isolation.workspace import FinishedRun, Invocation, Workspace
from workbench.execution.programs.first_lines import FirstLines
from workbench.execution.programs.history import Failure, RunHistory, backdated, terminating_as_interrupt
from workbench.execution.programs.program_output import STREAM_LABELS, OutputReader
from workbench.execution.programs.program_parts import ReadingOptions
from workbench.execution.targets.target import Target


class Command(Target):
    """A program to study in place of a function. It runs with no shell and no input.

    Each run starts from your files as they are, and changes none of them. It is judged by all that it produces: stdout,
    stderr, the files that it writes and its exit status, without timings, dates and ids.

    Parameters
    ----------
    words
        The program and its arguments.
    output
        Compare only this file or folder, or several, relative to `cwd`. "-" is stdout, and "/dev/stderr" stderr.
    dtype
        The named outputs, or else stdout, are raw values of this type, such as "float32".
    numbers
        Compare only the numbers in the named outputs, or else in stdout, as "float32" or "float64".
    ignore
        Leave out the lines that match this regular expression, or one of several.
    mask
        Leave out only what this regular expression, or one of several, matches within a line.
    timeout
        Seconds after which a run is an error.
    cwd, env
        The folder to run in, and variables to add to this process's environment.
    in_place
        Run in the real folder, so that each run changes your files and finds what the one before left.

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
        output: PathLike | Sequence[PathLike] | None = None,
        dtype: str | None = None,
        numbers: str | None = None,
        ignore: str | re.Pattern[str] | Sequence[str | re.Pattern[str]] = (),
        mask: str | re.Pattern[str] | Sequence[str | re.Pattern[str]] = (),
        timeout: float | None = None,
        cwd: PathLike | None = None,
        env: Mapping[str, str] | None = None,
        in_place: bool = False,
    ) -> None:
        if not isinstance(words, list | tuple) or not words:
            raise WorkbenchError(
                f"{brief(words)} is no command. Give a list of words, such as ['./solver', '-n', '8']."
            )
        if not isinstance(env, Mapping | None):
            raise WorkbenchError(f"env is a {type(env).__name__}. Give a dict of names and values.")
        self.words = [_word(word) for word in words]
        self._outputs = list(dict.fromkeys(map(_word, _several(output))))
        self._timeout = None if timeout is None else require_seconds("timeout", timeout)
        self.cwd = None if cwd is None else as_path(cwd)
        self.variables = {_word(name): _word(value) for name, value in (env or {}).items()}
        self._reading = ReadingOptions(
            None if dtype is None else require_choice("dtype", dtype, [name for name in FORMATS if name != "text"]),
            None if numbers is None else require_choice("numbers", numbers, ("float32", "float64")),
            [_pattern(each) for each in _several(ignore)],
            [_pattern(each) for each in _several(mask)],
        )
        if dtype and (numbers or ignore or mask):
            raise WorkbenchError("dtype reads raw values, so numbers, ignore and mask do not apply. Give one kind.")
        self.workspace = Workspace(in_place=require_choice("in_place", in_place, (False, True)))
        self._shared: Sequence[Path] = ()
        self._is_bound = self._must_succeed = False
        self.first_lines: FirstLines | None = None
        """If set, a long job is ended early, in every variant too."""
        self._forget_runs()

    @property
    def name(self) -> str:
        """Its program's, and for Python or a shell its script's too."""
        program = Path(self.words[0]).name
        if not (program.startswith("python") or program in ("sh", "bash")):
            return program
        scripts = [Path(word).name for word in self.words[1:] if word.endswith((".py", ".sh")) and " " not in word]
        module = self.words[1:3] if "-m" in self.words[1:2] else ()
        return " ".join([program, *(scripts[:1] or module)])

    @property
    def is_a_binary(self) -> bool:
        """A guess that it runs no Python, which saves a run where it is right."""
        program = Path(self.words[0])
        if os.sep not in self.words[0] or program.name.startswith("python") or program.name.endswith(("sh", "env")):
            return False
        with suppress(OSError), ((self.cwd or Path()) / program).open("rb") as file:
            return file.read(4) == b"\x7fELF"
        return False

    @property
    def notes(self) -> list[str]:
        return [*map(scrub, self.history.notes), *self.reader.notes]

    @property
    def inconclusive(self) -> str | None:
        return self.reader.inconclusive

    @property
    def differences(self) -> list[str]:
        return self.reader.differences

    @property
    def verbatim_digest(self) -> str | None:
        return self.reader.verbatim_digest

    @property
    def latest_seconds(self) -> float | None:
        return self.history.latest_seconds

    @property
    def can_be_ended_early(self) -> bool:
        """In place, that could leave a real file half written. And a named file is complete only at the end."""
        reads_streams = set(self._outputs) <= set(STREAM_LABELS) and self._reading.dtype is None
        return reads_streams and not self.workspace.in_place

    def __call__(self) -> Any:
        return self.run(lambda: None)

    def run(self, meanwhile: Callable[[], None]) -> Any:
        """Make one run, and call `meanwhile` several times a second."""
        cwd = (self.cwd or Path()).absolute()
        files = [Path(os.path.realpath(cwd / name)) for name in self._outputs if name not in STREAM_LABELS]
        invocation = Invocation(self.words, self.environment, cwd, self._timeout, files, self._shared)
        invocation = invocation._replace(meanwhile=meanwhile)
        if self.first_lines is not None:
            invocation = self.first_lines.limited(invocation)
        self.history.wait_for_turn()
        with ExitStack() as stack:
            for path in files if self.workspace.in_place else ():
                stack.enter_context(backdated(path))
            run = stack.enter_context(self.workspace.run(invocation))
            if (compared := self.first_lines.cut(run, self._reading.ignore) if self.first_lines else run) is not None:
                return self._read(compared)
        return self.run(meanwhile)

    def _read(self, run: FinishedRun) -> Any:
        self.history.add(run.report.seconds, failure := Failure.of(run))
        if failure is not None and (self._must_succeed or self.history.is_hopeless):
            raise failure.error(self.words[0])
        return self.reader.read(run, failure)

    def __repr__(self) -> str:
        options: dict[str, Any] = {name: each[0] if len(each) == 1 else each for name, each in self._options().items()}
        options |= {"timeout": self._timeout, "cwd": self.cwd and scrub(str(self.cwd))}
        options["in_place"] = self.workspace.in_place
        parts = [repr(scrub_command(self.words)), *(f"{name}={value!r}" for name, value in options.items() if value)]
        if self.variables:
            parts.append("env=env")  # its values may be secrets
        return f"wb.Command({', '.join(parts)})"

    def code(self, verb: str, **options: str) -> str:
        return f"wb.{verb}({', '.join([repr(self), *(f'{name}={text}' for name, text in options.items())])})"

    @property
    def environment(self) -> dict[str, str]:
        return os.environ | self.variables

    @property
    def has_output(self) -> bool:
        return self.reader.has_read_something or self.history.failures > 0

    def variant(
        self,
        variables: Mapping[str, str],
        *,
        wrapper: Sequence[str] = (),
        shared: Sequence[Path] = (),
        timeout: float | None = None,
    ) -> Command:
        """Give the same program in other surroundings, for an experiment. It really writes to the folders `shared`."""
        new = copy.copy(self)
        new.words, new.variables = [*wrapper, *self.words], {**self.variables, **variables}
        new._shared, new._timeout = [*self._shared, *shared], timeout or self._timeout
        new._must_succeed = not self.history.failures  # a program that fails as it is may do so here too
        new.reader, new.history = self.reader.for_an_experiment(), RunHistory()
        return new

    def shell_code(self, *start: str) -> str:
        flags = [word for name, values in self._options().items() for value in values for word in (f"--{name}", value)]
        if self.workspace.in_place:
            flags.append("--in-place")
        return shlex.join(["workbench", *start, *flags, "--", *scrub_command(self.words)])

    def bound(self, args: Any, kwargs: Any) -> Command:
        """It remembers no earlier run. One verb's studies share a workspace, which ends with them."""
        super().bound(args, kwargs)
        new = copy.copy(self)
        if not self._is_bound:
            new.workspace, new._is_bound = Workspace(in_place=self.workspace.in_place), True
        new._forget_runs()
        return new

    @contextmanager
    def repeated(self) -> Iterator[None]:
        with terminating_as_interrupt():
            yield
        self.require_results()

    def require_results(self) -> None:
        if self.history.has_only_failed and self.history.first_failure:
            raise self.history.first_failure.error(self.words[0])
        if not self.has_output:
            remedy = "Have it print or save its results."
            raise WorkbenchError(" ".join([f"{self.words[0]} wrote nothing to compare.", *self.notes, remedy]))

    def provenance(self, of_this_process: Provenance) -> Provenance:
        """Neither the program's GPU nor its libraries can be seen from here, and ours say nothing about it."""
        device = f"{platform.machine()}, by an external program"
        return dataclasses.replace(of_this_process, device=device, versions={"workbench": VERSION})

    def _forget_runs(self) -> None:
        self.reader, self.history = OutputReader(self.words[0], self._outputs, self._reading), RunHistory()

    def _options(self) -> dict[str, list[str]]:
        reading = self._reading
        options: dict[str, list[Any]] = {
            "dtype": [reading.dtype],
            "numbers": [reading.numbers],
            "ignore": [pattern.pattern for pattern in reading.ignore],
            "mask": [pattern.pattern for pattern in reading.mask],
        }
        outputs = [name if name in STREAM_LABELS else scrub(name) for name in self._outputs]
        return {"output": outputs} | {name: [scrub(v) for v in values if v] for name, values in options.items()}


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
