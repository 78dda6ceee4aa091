"""Finds the files and links that a run wrote, by listing folders before and after it."""

from __future__ import annotations

import filecmp
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path


class WrittenFiles:
    def __init__(self, folders: Mapping[Path, Path]) -> None:
        """`folders` gives, for each folder as the program names it, the folder that receives its writes."""
        self._folders = folders
        self._before = {folder: dict(_stamps(folder)) for folder in folders.values()}

    def find(self) -> dict[Path, Path]:
        return {
            meant / Path(path).relative_to(folder): Path(path)
            for meant, folder in self._folders.items()
            for path, stamp in _stamps(folder)
            if self._before[folder].get(path) != stamp
        }


def is_unchanged_copy(copy: Path, original: Path) -> bool:
    """A file is copied as soon as it is opened for writing, even if nothing is then written."""
    with suppress(OSError):
        if copy != original and copy.stat().st_mtime_ns == original.stat().st_mtime_ns:
            return filecmp.cmp(copy, original, shallow=False)
    return False


def _stamps(top: Path) -> Iterator[tuple[str, tuple[int, ...]]]:
    if top.is_file():
        yield str(top), _stamp(top.stat())
    pending = [str(top)]
    while pending:
        with suppress(OSError), os.scandir(pending.pop()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
                elif entry.is_symlink() or entry.is_file():
                    with suppress(FileNotFoundError):
                        yield entry.path, _stamp(entry.stat(follow_symlinks=False))


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
