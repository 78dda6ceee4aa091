"""What `torch.save` writes. No code from the file is run, and comparing needs no PyTorch."""

from __future__ import annotations

import importlib
import importlib.util
import pickle
import warnings
import zipfile
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from workbench.formats.checkpoints.file_format import SAVED_TWICE, FileFormat, Opening, Unread
from workbench.formats.checkpoints.pickled_values import plain_values
from workbench.formats.checkpoints.torch_storage import OLD_MAGIC, read_archive, read_old_format


def _open(opening: Opening) -> Any:
    file = opening.stack.enter_context(opening.path.open("rb"))
    if OLD_MAGIC not in file.read(32) and zipfile.is_zipfile(file):
        archive = opening.stack.enter_context(zipfile.ZipFile(file))
        opening.require_one_archive(archive)
        recorded = read_archive(file, archive)
    else:
        file.seek(0)
        recorded = read_old_format(file)
        if file.read(1):
            raise ValueError(SAVED_TWICE)
    if opening.in_parts or importlib.util.find_spec("torch") is None:
        return plain_values(recorded, opening)
    torch = importlib.import_module("torch")
    if torch.__version__ >= "2.6":  # earlier ones can be made to run code, even with weights_only
        # It refuses classes that the user has not allowed, and TorchScript.
        with suppress(pickle.UnpicklingError, RuntimeError), warnings.catch_warnings(action="ignore"):
            content = torch.load(opening.path, map_location="cpu", weights_only=True)
            return _with_names(content, (torch.dtype, torch.device))
    return plain_values(recorded, opening, partial(_as_tensor, torch))


def _as_tensor(torch: Any, unread: Unread) -> Any:
    array = unread.read()
    if not hasattr(torch, array.dtype.name):
        return array
    data = torch.from_numpy(np.array(array, order="C").reshape(-1).view(np.uint8))
    dtype = getattr(torch, array.dtype.name)
    return data.view(dtype).reshape(array.shape) if array.size else torch.zeros(array.shape, dtype=dtype)


def _with_names(value: Any, named: tuple[type, ...]) -> Any:
    """A dtype or a device among the settings is compared by its name."""
    if isinstance(value, dict | list):
        for key, item in list(value.items() if isinstance(value, dict) else enumerate(value)):
            value[key] = _with_names(item, named)
    elif type(value) is tuple:
        return tuple(_with_names(item, named) for item in value)
    return str(value) if isinstance(value, named) else value


FORMAT = FileFormat(
    "a PyTorch checkpoint",
    (".pt", ".pth", ".ckpt"),
    lambda head: head.startswith(b"\x80") and OLD_MAGIC in head[:32],
    _open,
)
