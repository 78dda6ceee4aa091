"""Ends a child process that leads a process group of its own."""

from __future__ import annotations

import os
import signal
import subprocess
from contextlib import suppress


def end_with_its_children(child: subprocess.Popen[bytes]) -> None:
    if hasattr(os, "killpg"):
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)
    child.kill()
    child.wait()
