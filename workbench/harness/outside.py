"""The controls that can be applied to a program from outside, by its environment and its working folder."""

from __future__ import annotations

import os
import shutil
import stat
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from workbench.injection.agent import PREFIX

_THREAD_COUNTS = ("OMP", "MKL", "OPENBLAS", "NUMEXPR", "NUMBA", "RAYON")
_MOST_ENTRIES, _MOST_BYTES = 2000, 64 << 20
_NOT_DATA = (".git", ".venv", "venv", "__pycache__", "workbench-")


@dataclass(frozen=True)
class OutsideControl:
    """No `Control`, which acts inside this process."""

    names: tuple[str, ...]
    """Environment variables, which all get one value."""
    held: str
    """The value that holds it still."""

    def variables(self, value: str | None) -> Mapping[str, str]:
        """None leaves the program as it is written."""
        return {} if value is None else dict.fromkeys(self.names, value)


SEED = OutsideControl((f"{PREFIX}SEED",), "1")
HASH_SEED = OutsideControl(("PYTHONHASHSEED",), "1")
ONE_THREAD = OutsideControl((*(f"{name}_NUM_THREADS" for name in _THREAD_COUNTS), "POLARS_MAX_THREADS"), "1")
SERIAL_LAUNCHES = OutsideControl(("CUDA_LAUNCH_BLOCKING",), "1")
DEVICE_FILL = OutsideControl((f"{PREFIX}FILL",), "0")
SHARED_FILL = OutsideControl((f"{PREFIX}SHARED_FILL",), "0")
HOST_FILL = OutsideControl(("MALLOC_PERTURB_",), "255")  # glibc fills with the complement of this byte
FRESH_FOLDER = OutsideControl((), "each run")


class FolderCopy:
    """The working folder as it was before the first run. The user's own files are never put back or removed.

    What lies beyond the limits is linked and not copied, so changes there are neither seen nor undone.
    """

    def __init__(self, folder: Path, scratch: Path) -> None:
        self._folder, self._saved, self.copy = folder.absolute(), scratch / "saved", scratch / "folder"
        self._followed: list[Path] = []
        self._save()
        self._before = dict(self._stamps())

    def changed_files(self) -> list[str]:
        now = dict(self._stamps())
        return sorted(name for name in now.keys() | self._before.keys() if now.get(name) != self._before.get(name))

    def refresh(self) -> None:
        shutil.rmtree(self.copy, ignore_errors=True)
        shutil.copytree(self._saved, self.copy, symlinks=True)

    def _save(self) -> None:
        pending, entries, size = deque([Path()]), 0, 0
        while pending:
            relative = pending.popleft()
            paths = _listed(self._folder / relative)
            if relative != Path() and entries + len(paths) > _MOST_ENTRIES:
                (self._saved / relative).symlink_to(self._folder / relative)
                continue
            (self._saved / relative).mkdir()
            self._followed.append(relative)
            entries += len(paths)
            for path, status in paths:
                target = self._saved / relative / path.name
                if stat.S_ISDIR(status.st_mode) and not path.name.startswith(_NOT_DATA):
                    pending.append(relative / path.name)
                elif stat.S_ISREG(status.st_mode) and size + status.st_size <= _MOST_BYTES and os.access(path, os.R_OK):
                    size += status.st_size
                    shutil.copy2(path, target)
                else:
                    target.symlink_to(path)

    def _stamps(self) -> Iterator[tuple[str, tuple[int, int]]]:
        for relative in self._followed:
            for path, status in _listed(self._folder / relative):
                if not path.name.startswith(_NOT_DATA):
                    stamp = (0, 0) if stat.S_ISDIR(status.st_mode) else (status.st_mtime_ns, status.st_size)
                    yield (relative / path.name).as_posix(), stamp


def _listed(folder: Path) -> list[tuple[Path, os.stat_result]]:
    found = []
    with suppress(OSError):
        for path in sorted(folder.iterdir()):
            with suppress(OSError):  # it has gone meanwhile
                found.append((path, path.lstat()))
    return found
