"""Runs another program, and makes sure that what is compared is what this run wrote."""

from __future__ import annotations

import logging
import os
import signal
import subprocess
import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

from workbench.core.errors import WorkbenchError
from workbench.core.processes import end_with_its_children

_LOG = logging.getLogger(__name__)
_BACKDATE_NS = 10 * 10**9  # longer than any file system's tick
_SHOWN_ERROR_BYTES = 1000


def run_program(
    command: Sequence[str],
    stdout: IO[bytes],
    files: Iterable[Path],
    timeout: float | None,
    cwd: Path | None,
    env: Mapping[str, str],
) -> bool:
    """Returns whether it wrote to stderr."""
    with tempfile.TemporaryFile() as stderr, ExitStack() as stack:
        for path in files:
            stack.enter_context(_written_anew(path, command[0]))
        if code := _wait_for(command, timeout, stdout=stdout, stderr=stderr, cwd=cwd, env=env):
            stderr.seek(max(stderr.seek(0, os.SEEK_END) - _SHOWN_ERROR_BYTES, 0))
            said = stderr.read().decode(errors="replace").strip()
            ending = f"exited with {code}" if code > 0 else f"was ended by signal {-code} ({signal.strsignal(-code)})"
            raise WorkbenchError(f"{command[0]} {ending}" + (f", and said:\n{said}" if said else "."))
        return stderr.seek(0, os.SEEK_END) > 0


def _wait_for(command: Sequence[str], timeout: float | None, **options: Any) -> int:
    _LOG.debug("Starting %s", command[0])  # its arguments and environment may hold secrets
    try:
        child = subprocess.Popen(command, stdin=subprocess.DEVNULL, process_group=0, **options)
    except OSError as error:
        raise WorkbenchError(
            f"Cannot start {command[0]}: {error.strerror} ({error.filename}). Check the path; "
            "for a pipeline, run sh -c '...'."
        ) from error
    try:
        return child.wait(timeout)
    except subprocess.TimeoutExpired:
        raise WorkbenchError(f"{command[0]} was still running after {timeout:g} s. Raise the timeout.") from None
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
        raise WorkbenchError(
            f"{program} did not write the file {path}. Give as its output a file that every run writes."
        )


@contextmanager
def terminating_as_interrupt() -> Iterator[None]:
    """The program has a process group of its own, so it would outlive us if a signal simply ended us."""
    signals = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    may_set = threading.current_thread() is threading.main_thread()
    taken = [number for number in signals if may_set and signal.getsignal(number) is signal.SIG_DFL]
    for number in taken:
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    finally:
        for number in taken:
            signal.signal(number, signal.SIG_DFL)
