"""What `torch.save` writes, through PyTorch's loader for weights, which runs no code from the file."""

from __future__ import annotations

import pickle
import re
import warnings
import zipfile
from collections.abc import Callable
from functools import partial
from typing import Any

from workbench.core.errors import WorkbenchError
from workbench.targets.array_files.file_format import SAVED_TWICE, FileFormat, Opening

_OLD_MAGIC = b"\x8a\nl\xfc\x9cF\xf9 j\xa8P\x19"  # a pickled number, in the format before the zip archive


def _open(opening: Opening) -> Any:
    torch, path = opening.library("torch"), opening.path
    if torch.__version__ < "2.6":
        raise WorkbenchError(
            f"PyTorch {torch.__version__} can be made to run code from a file such as {path}, even with weights_only. "
            "Run: pip install 'torch>=2.6'"
        )
    try:
        with warnings.catch_warnings(action="ignore"):  # of pickle protocols and storage classes
            content = _load(opening, partial(torch.load, map_location="cpu", weights_only=True))
    except pickle.UnpicklingError as error:
        if named := re.search(r"GLOBAL (\S+)", str(error)):
            raise WorkbenchError(
                f"{path} holds a pickled {named[1]}, and loading that could run code from the file. Save tensors and "
                "plain values, such as a state_dict(), or allow the class with torch.serialization.add_safe_globals."
            ) from error
        raise ValueError("it is damaged, or holds more than tensors and plain values") from error
    return _with_names(content, (torch.dtype, torch.device))


def _load(opening: Opening, load: Callable[..., Any]) -> Any:
    if zipfile.is_zipfile(opening.path):
        with zipfile.ZipFile(opening.path) as archive:
            opening.require_one_archive(archive)
        return load(opening.path, mmap=opening.in_parts)
    with opening.path.open("rb", buffering=0) as file:
        content = load(file)
        if file.read(1):
            raise ValueError(SAVED_TWICE)
    return content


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
    lambda head: head.startswith(b"\x80") and _OLD_MAGIC in head[:32],
    _open,
    "Save tensors and plain values, such as a state_dict(), with torch.save.",
    is_mapped=True,
)
