"""Runs another program, and makes sure that what is compared is what this run wrote."""

from __future__ import annotations

import os
import signal
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO

from workbench.core.errors import WorkbenchError
from workbench.core.processes import end_with_its_children

_BACKDATE_NS = 10 * 10**9  # longer than any file system's tick
_SHOWN_ERROR_BYTES = 1000


def run_program(command: Sequence[str], stdout: IO[bytes], files: Sequence[Path], timeout: float | None) -> None:
    """No shell is involved, and the program gets no input."""
    with tempfile.TemporaryFile() as stderr, ExitStack() as stack:
        for path in files:
            stack.enter_context(_written_anew(path, command[0]))
        if code := _wait_for(command, stdout, stderr, timeout):
            stderr.seek(max(stderr.seek(0, os.SEEK_END) - _SHOWN_ERROR_BYTES, 0))
            said = stderr.read().decode(errors="replace").strip()
            ending = f"exited with {code}" if code > 0 else f"was ended by signal {-code} ({signal.strsignal(-code)})"
            raise WorkbenchError(f"{command[0]} {ending}" + (f", and said:\n{said}" if said else "."))


def _wait_for(command: Sequence[str], stdout: IO[bytes], stderr: IO[bytes], timeout: float | None) -> int:
    try:
        child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=stdout, stderr=stderr, process_group=0)
    except OSError as error:
        raise WorkbenchError(
            f"Cannot start {command[0]}: {error.strerror}. Check its path; for a pipeline, write -- sh -c '...'."
        ) from error
    try:
        return child.wait(timeout)
    except subprocess.TimeoutExpired:
        raise WorkbenchError(f"{command[0]} was still running after {timeout:g} s. Raise --timeout.") from None
    finally:
        end_with_its_children(child)


@contextmanager
def _written_anew(path: Path, program: str) -> Iterator[None]:
    """A file left by an earlier run would look steady. Backdating it shows that, without deleting anything."""
    before, stale = None, None
    if path.is_file():
        before = path.stat()
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns - _BACKDATE_NS))
        stale = path.stat().st_mtime_ns
    try:
        yield
    finally:
        written = path.is_file() and path.stat().st_mtime_ns != stale
        if before is not None and path.is_file() and not written:
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    if not written:
        raise WorkbenchError(f"{program} did not write the file {path}. Give --output a file that every run writes.")
