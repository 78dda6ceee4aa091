"""Writing a file so that a failure leaves the old one whole."""

from __future__ import annotations

import hashlib
import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from workbench.core.errors import WorkbenchError, brief

PathLike = str | os.PathLike[str]


def cache_path(key: str, suffix: str) -> Path:
    """Where to keep what is compiled from `key`."""
    root = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    return root / "determinism-workbench" / f"{hashlib.sha256(key.encode()).hexdigest()}{suffix}"


def as_path(path: PathLike) -> Path:
    if not isinstance(path, str | os.PathLike) or not os.fspath(path) or "\0" in os.fsdecode(path):
        raise WorkbenchError(f"{brief(path)} is not a path: give a file name as a str or a pathlib.Path.")
    return Path(os.path.expanduser(path))


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Open a temporary file that takes the place, and the permissions, of `path` once it is whole."""
    if os.path.exists(path) and not os.path.isfile(path):  # renaming would destroy a device or a pipe
        raise WorkbenchError(f"Cannot write {path}: it is not a regular file. Nothing was changed; name a file.")
    target = Path(os.path.realpath(path))
    temporary = target.parent / f".{target.name[:100]}.{secrets.token_hex(4)}.tmp"
    try:
        with temporary.open("xb") as file:
            with suppress(OSError):  # there may be no older file, or no permissions on this file system
                shutil.copymode(target, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        raise WorkbenchError(
            f"Cannot write {path}: {error.strerror or error}. Nothing was changed; "
            "name a file in an existing, writable folder with free space."
        ) from error
    finally:
        with suppress(OSError):
            temporary.unlink()


def file_labels(files: Sequence[Path]) -> list[str]:
    """Names without folders, which are private; numbered where those are alike or are no file names."""
    names = [path.name for path in files]
    clear = len(set(names)) == len(names) and all("." in name for name in names)
    return names if clear else [f"{name} (file {number})" for number, name in enumerate(names, 1)]
