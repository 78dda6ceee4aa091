"""`.npy` and `.npz` files. Arrays of objects are pickles, of which no code is run."""

from __future__ import annotations

import os
import zipfile
from functools import partial
from typing import IO, Any

import numpy as np

from workbench.formats.checkpoints.file_format import FileFormat, Opening, Unread
from workbench.formats.checkpoints.pickled_values import plain_values
from workbench.formats.checkpoints.unpickling import record

_HEADER_BYTES = 128
_HEADERS = {(1, 0): np.lib.format.read_array_header_1_0, (2, 0): np.lib.format.read_array_header_2_0}


def _open(opening: Opening) -> Any:
    file = opening.stack.enter_context(opening.path.open("rb"))
    return _read_npy(opening, file) if _is_at_array(file) else _open_npz(opening, file)


def _is_at_array(file: IO[bytes]) -> bool:
    start = file.read(len(np.lib.format.MAGIC_PREFIX))
    file.seek(-len(start), os.SEEK_CUR)
    return start == np.lib.format.MAGIC_PREFIX


def _read_npy(opening: Opening, file: IO[bytes]) -> Any:
    """`numpy.save` appends to an open file, and `numpy.load` would stop after the first array."""
    found: dict[str, np.ndarray] = {}
    while _is_at_array(file):
        found[f"arr_{len(found)}"] = _read_array(opening, file)
    if rest := file.read():
        found["trailing bytes"] = np.frombuffer(rest, np.uint8)
    return found if len(found) > 1 else found["arr_0"]


def _read_array(opening: Opening, file: IO[bytes]) -> Any:
    start = file.tell()
    if _is_pickled(file):
        return plain_values(record(file), opening)
    file.seek(start)
    return np.lib.format.read_array(file, allow_pickle=False)


def _is_pickled(file: IO[bytes]) -> bool:
    read_header = _HEADERS.get(np.lib.format.read_magic(file))
    return read_header is not None and read_header(file)[2].hasobject


def _open_npz(opening: Opening, file: IO[bytes]) -> dict[str, Any]:
    if not zipfile.is_zipfile(file):
        raise ValueError("it is neither an .npy file nor a whole .npz archive")
    archive = opening.stack.enter_context(zipfile.ZipFile(file))
    if not (members := archive.infolist()):
        raise ValueError("the archive is empty")
    opening.require_one_archive(archive)
    opening.check(tensors=len(members))
    found: dict[str, Any] = {}
    for member in members:
        name = member.filename.removesuffix(".npy")
        while name in found:  # an archive that was appended to can hold a name twice
            name += " (again)"
        with archive.open(member) as content:
            is_pickled = _is_at_array(content) and _is_pickled(content)
        unread = Unread(partial(_read_member, opening, archive, member), member.file_size - _HEADER_BYTES)
        found[name] = unread.read() if is_pickled else unread
    return dict(sorted(found.items()))


def _read_member(opening: Opening, archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Any:
    with archive.open(member) as content:
        return _read_npy(opening, content) if _is_at_array(content) else content.read()


FORMAT = FileFormat(
    "NumPy arrays",
    (".npy", ".npz"),
    lambda head: head.startswith(np.lib.format.MAGIC_PREFIX),
    _open,
)
