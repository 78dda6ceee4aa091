"""Reads `.npy` and `.npz` files, and tells them from saved results by their content."""

from __future__ import annotations

import os
import zipfile
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np

from workbench.core.errors import WorkbenchError

_ZIP_END, _ZIP_END_BYTES = b"PK\5\6", 22  # the record that closes an archive, before its comment


def kind_of(path: Path) -> Literal["arrays", "result", "other"]:
    try:
        with path.open("rb") as file:
            start = file.read(6)
    except OSError as error:
        raise WorkbenchError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    if start == np.lib.format.MAGIC_PREFIX or path.suffix in (".npy", ".npz"):
        return "arrays"
    if path.suffix == ".wb":
        return "result"
    if not (start.startswith(b"PK") and zipfile.is_zipfile(path)):
        return "other"
    with zipfile.ZipFile(path) as archive:
        names = archive.namelist()
    return "result" if "manifest.json" in names else "arrays" if all(n.endswith(".npy") for n in names) else "other"


def read_arrays(path: Path) -> Any:
    """An array, or a dict by name of all that the file holds. Pickles are refused, since reading them runs code."""
    try:
        with path.open("rb") as file:
            return _read_npy(file) if _is_at_array(file) else _read_npz(file)
    except Exception as error:  # NumPy, zipfile and zlib each have errors of their own for broken bytes
        cause = str(error).partition(". ")[0][:200]  # NumPy goes on to advise unpickling
        raise WorkbenchError(
            f"Cannot read {path} as NumPy arrays: {cause}. Save plain arrays with numpy.save or numpy.savez; "
            "pickled objects are refused."
        ) from error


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


def _read_npz(file: IO[bytes]) -> dict[str, Any]:
    if not zipfile.is_zipfile(file):
        raise ValueError("it is neither an .npy file nor a whole .npz archive")
    found: dict[str, Any] = {}
    with zipfile.ZipFile(file) as archive:
        if not (members := archive.infolist()):
            raise ValueError("the archive is empty")
        file.seek(-_ZIP_END_BYTES - len(archive.comment), os.SEEK_END)
        if file.read(len(_ZIP_END)) != _ZIP_END or min(member.header_offset for member in members):
            raise ValueError("it has data outside its archive, as when an open file is saved to twice")
        for member in members:
            name = member.filename.removesuffix(".npy")
            while name in found:  # an archive that was appended to can hold a name twice
                name += " (again)"
            with archive.open(member) as content:
                found[name] = _read_npy(content) if _is_at_array(content) else content.read()
    return dict(sorted(found.items()))
