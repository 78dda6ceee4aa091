"""`.npy` and `.npz` files. Pickles are refused, since reading them runs code."""

from __future__ import annotations

import os
import zipfile
from functools import partial
from typing import IO, Any

import numpy as np

from workbench.targets.array_files.file_format import FileFormat, Opening, Unread


def _open(opening: Opening) -> Any:
    file = opening.stack.enter_context(opening.path.open("rb"))
    return _read_npy(file) if _is_at_array(file) else _open_npz(opening, file)


def _is_at_array(file: IO[bytes]) -> bool:
    start = file.read(len(np.lib.format.MAGIC_PREFIX))
    file.seek(-len(start), os.SEEK_CUR)
    return start == np.lib.format.MAGIC_PREFIX


def _read_npy(file: IO[bytes]) -> Any:
    """`numpy.save` appends to an open file, and `numpy.load` would stop after the first array."""
    found: dict[str, np.ndarray] = {}
    while _is_at_array(file):
        found[f"arr_{len(found)}"] = np.lib.format.read_array(file, allow_pickle=False)
    if rest := file.read():
        found["trailing bytes"] = np.frombuffer(rest, np.uint8)
    return found if len(found) > 1 else found["arr_0"]


def _open_npz(opening: Opening, file: IO[bytes]) -> dict[str, Any]:
    if not zipfile.is_zipfile(file):
        raise ValueError("it is neither an .npy file nor a whole .npz archive")
    archive = opening.stack.enter_context(zipfile.ZipFile(file))
    if not (members := archive.infolist()):
        raise ValueError("the archive is empty")
    opening.require_one_archive(archive)
    found: dict[str, Any] = {}
    for member in members:
        name = member.filename.removesuffix(".npy")
        while name in found:  # an archive that was appended to can hold a name twice
            name += " (again)"
        found[name] = Unread(partial(_read_member, archive, member))
    return dict(sorted(found.items()))


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Any:
    with archive.open(member) as content:
        return _read_npy(content) if _is_at_array(content) else content.read()


FORMAT = FileFormat(
    "NumPy arrays",
    (".npy", ".npz"),
    lambda head: head.startswith(np.lib.format.MAGIC_PREFIX),
    _open,
    "Save plain arrays with numpy.save or numpy.savez; pickled objects are refused.",
)
