"""Reads `.npy` and `.npz` files, and tells them from saved results by their content."""

from __future__ import annotations

import zipfile
from pathlib import Path
from typing import Any, Literal

import numpy as np

from workbench.core.errors import WorkbenchError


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
    """An array, or a dict of them by name. Pickled objects are refused, since reading them runs code."""
    try:
        with path.open("rb") as file:
            found = np.load(file, allow_pickle=False)
            return found if isinstance(found, np.ndarray) else {name: found[name] for name in sorted(found)}
    except Exception as error:  # NumPy, zipfile and zlib each have errors of their own for broken bytes
        cause = str(error).partition(". ")[0][:200]  # NumPy goes on to advise unpickling
        raise WorkbenchError(
            f"Cannot read {path} as NumPy arrays: {cause}. Save plain arrays with numpy.save or numpy.savez; "
            "pickled objects are refused."
        ) from error
