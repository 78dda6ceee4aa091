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

_HOMES = ("home", "Users")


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
    """Names without folders, which are private, but for those that tell two files of one name apart.

    They are numbered where that is not enough, and where they are no file names, as a pipe's are not.
    """
    paths = [Path(os.path.abspath(path)) for path in files]
    labels = [_label(path, [other for other in paths if other.name == path.name]) for path in paths]
    is_named = all(
        "." in path.name or label != path.name or path.is_dir() for path, label in zip(paths, labels, strict=True)
    )
    if is_named and len(set(labels)) == len(labels):
        return labels
    return [f"{label} (file {number})" for number, label in enumerate(labels, 1)]


def _label(path: Path, namesakes: list[Path]) -> str:
    """Such as "run_a/…/last.ckpt". A user's name is left out."""
    if path.parent.name in _HOMES:
        return "…"
    parts, alike = [path.name], set(namesakes)
    for depth, folder in enumerate(path.parents):
        if len(alike) == 1 or folder.parent.name in _HOMES:
            break
        still = {other for other in alike if depth < len(other.parents) and other.parents[depth].name == folder.name}
        if still != alike:
            parts.append(folder.name)
        elif parts[-1] != "…":
            parts.append("…")
        alike = still
    return "/".join(reversed(parts)).removeprefix("…/")
