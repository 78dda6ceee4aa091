"""A study of another program, by the files or the text that it writes."""

from __future__ import annotations

import dataclasses
import hashlib
import itertools
import os
import platform
import re
import shlex
import signal
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from rapidfuzz.distance import Prefix

from workbench.cli.array_files import read_arrays
from workbench.cli.program import run_program
from workbench.core.bits import FORMATS
from workbench.core.errors import WorkbenchError
from workbench.core.phrases import counted
from workbench.core.privacy import anonymous, scrub
from workbench.core.version import VERSION
from workbench.measure import Study
from workbench.measure.loop import Job, Plan, measure
from workbench.measure.partial import attach_partial

STDOUT = "-"

_NUMBER = re.compile(r"(?<![\w.])[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)(?!\w|\.\d)", re.I)
_SHOWN_CHARACTERS = 120


@dataclass
class Program:
    command: Sequence[str]
    outputs: Sequence[str]
    """Files, or STDOUT."""
    dtype: str | None = None
    """Read the outputs as raw values of this type."""
    numbers: str | None = None
    """Read the numbers in the outputs' text as this type."""
    ignore: Sequence[re.Pattern[str]] = ()
    timeout: float | None = None

    _first_lines: dict[str, list[str]] = field(default_factory=dict, init=False)
    _notes: dict[str, str] = field(default_factory=dict, init=False)
    _runs: int = field(default=0, init=False)
    _wrote_something: bool = field(default=False, init=False)

    def study(self, runs: int, *, progress: bool) -> Study:
        job = Job(title=Path(self.command[0]).name, code=self._code(runs), prepare=lambda: self._run)
        try:
            with _terminating_as_interrupt():
                study = measure(job, Plan(runs=runs, progress=progress))
        except Exception as error:
            if (partial := vars(error).get("partial_result")) is not None:
                attach_partial(error, self._described(partial))
            raise
        if not self._wrote_something:
            raise WorkbenchError(
                f"{self.command[0]} wrote nothing to compare. Name the file that it writes with --output FILE."
            )
        return self._described(study)

    def _code(self, runs: int) -> str:
        words = ["workbench", "run", "--runs", str(runs)]
        for option, values in (
            ("--output", [] if list(self.outputs) == [STDOUT] else self.outputs),
            ("--dtype", [self.dtype]),
            ("--numbers", [self.numbers]),
            ("--ignore", [pattern.pattern for pattern in self.ignore]),
        ):
            words += [word for value in values if value for word in (option, value)]
        return shlex.join(map(scrub, [*words, "--", *self.command]))

    def _described(self, study: Study) -> Study:
        # Neither the program's GPU nor its libraries can be seen from here, and ours say nothing about it.
        device = f"{platform.machine()}, by an external program"
        provenance = dataclasses.replace(study.provenance, device=device, versions={"workbench": VERSION})
        return dataclasses.replace(study, provenance=provenance, notes=[*study.notes, *self._notes.values()])

    def _run(self) -> Any:
        files = [Path(name) for name in self.outputs if name != STDOUT]
        with tempfile.TemporaryDirectory() as folder:
            printed = Path(folder, "stdout")
            with (printed if STDOUT in self.outputs else Path(os.devnull)).open("wb") as stdout:
                run_program(self.command, stdout, files, self.timeout)
            paths = {name: printed if name == STDOUT else Path(name) for name in self.outputs}
            values = {label: self._read(paths[name], label) for name, label in self._labels().items()}
        self._runs += 1
        return values if len(values) > 1 else next(iter(values.values()))

    def _labels(self) -> dict[str, str]:
        short = {name: "the printed text" if name == STDOUT else scrub(name) for name in self.outputs}
        alike = len(set(short.values())) < len(short)
        return {name: f"{label} ({number})" if alike else label for number, (name, label) in enumerate(short.items())}

    def _read(self, path: Path, label: str) -> Any:
        data = path.read_bytes()
        is_arrays = data.startswith(np.lib.format.MAGIC_PREFIX) or path.suffix == ".npz"
        # A log with a stray NUL is still text to a user who gave an option for text.
        is_binary = b"\0" in data and not (self.numbers or self.ignore)
        if not (self.dtype or is_arrays or is_binary):
            return self._from_text(data.decode(errors="surrogateescape"), label)
        self._wrote_something |= bool(data)
        if is_arrays:
            return read_arrays(path)
        if self.dtype is None:
            self._notes[label] = f"{label} is compared as bytes. For distances in ULPs, give its type with --dtype."
        dtype = FORMATS[self.dtype or "uint8"].dtype
        if len(data) % dtype.itemsize:
            raise WorkbenchError(f"{label} has {len(data):,} bytes, no whole number of {dtype}. Check --dtype.")
        return np.frombuffer(data, dtype)

    def _from_text(self, text: str, label: str) -> Any:
        """Ignored lines stay as blanks for the sake of line numbers, but are no part of what is compared."""
        lines = ["" if any(p.search(line) for p in self.ignore) else line for line in text.splitlines(keepends=True)]
        compared, first = "".join(lines), self._first_lines.setdefault(label, lines)
        if self.numbers is not None:
            numbers = _NUMBER.findall(compared)
            self._wrote_something |= bool(numbers)
            with np.errstate(over="ignore"):
                return np.array([float(number) for number in numbers]).astype(self.numbers)
        self._wrote_something |= bool(compared)
        if label not in self._notes and compared != "".join(first):
            self._notes[label] = _first_change(first, lines, label, self._runs)
        digest = hashlib.blake2b(compared.encode(errors="surrogateescape"), digest_size=8).hexdigest()
        return f"{counted(sum(map(bool, lines)), 'line')} with the hash {digest}"


def _first_change(first: list[str], now: list[str], label: str, run: int) -> str:
    numbered = ([(number, line) for number, line in enumerate(lines, 1) if line] for lines in (first, now))
    pairs = itertools.zip_longest(*numbered, fillvalue=(0, ""))
    (number, old), (other_number, new) = next(pair for pair in pairs if pair[0][1] != pair[1][1])
    place = f"Line {number or other_number:,} of {label}"
    old, new = anonymous(old), anonymous(new)
    if old == new:
        return f"{place} differs between runs 0 and {run:,} in a folder or a name, which is not shown."
    start = max(Prefix.similarity(old, new) - _SHOWN_CHARACTERS // 2, 0)
    was, became = (repr(line[start : start + _SHOWN_CHARACTERS]) if line else "absent" for line in (old, new))
    return f"{place} is {was} in run 0 and {became} in run {run:,}."


@contextmanager
def _terminating_as_interrupt() -> Iterator[None]:
    """The program has a process group of its own, so it would outlive us if a signal simply ended us."""
    signals = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    taken = [number for number in signals if signal.getsignal(number) is signal.SIG_DFL]
    for number in taken:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
