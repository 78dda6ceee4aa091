"""Logs the lines at which a script takes a UUID, a token or a temporary name. An experiment has those repeat."""

from __future__ import annotations

import functools
import hashlib
import itertools
import linecache
import os
import random
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from workbench.core import lineage
from workbench.core.after_import import once_imported
from workbench.core.watching import watch
from workbench.execution.injection.script_lines import is_of_the_script, scripts_line

COMPILED_CODE = "compiled code"
"""It has no frame, so it seems to be the script that asks. Numba seeds its generators that way."""
_NAMING = {"uuid", "secrets", "tempfile", "random"}


class NameWatcher:
    def __init__(self, log: Callable[..., None], *, are_fixed: bool) -> None:
        self._are_fixed, self._draws = are_fixed, itertools.count()
        self._log_once = functools.cache(lambda name, file, line: log("random_name", name=name, file=file, line=line))
        watch(os, "urandom", self._bytes)
        watch(random, "_urandom", self._bytes)  # as `secrets` asks
        once_imported({"tempfile": self._watch_temporary_names})

    def _watch_temporary_names(self, tempfile: ModuleType) -> None:
        watch(tempfile._RandomNameSequence, "__next__", self._temporary_name)

    def _bytes(self, original: Any, size: int) -> Any:
        return self._fixed(size) if self._note_call() and self._are_fixed else original(size)

    def _temporary_name(self, original: Any, names: Any) -> Any:
        return self._fixed(4).hex() if self._note_call() and self._are_fixed else original(names)

    def _note_call(self) -> bool:
        """Give whether the script itself asks, and not a library."""
        *through, caller = lineage.callers()
        if through == ["random"]:  # a new generator asks, which `SeedWatcher` logs
            return False
        file = getattr(sys.modules.get(caller), "__file__", None)
        if not (_NAMING.issuperset(through) and file and is_of_the_script(file) and (line := scripts_line())):
            return False
        is_named = "urandom" in linecache.getline(*line)
        self._log_once(through[-1] if through else "os.urandom" if is_named else COMPILED_CODE, *line)
        return True

    def _fixed(self, size: int) -> bytes:
        """They still differ by rank and by worker."""
        processes = sys.modules.get("multiprocessing")
        worker = processes.current_process().name if processes else ""
        return hashlib.shake_128(f"{os.environ.get('RANK')} {worker} {next(self._draws)}".encode()).digest(size)
