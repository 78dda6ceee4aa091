"""safetensors, as NumPy arrays."""

from __future__ import annotations

import importlib
from functools import cache, partial
from typing import Any

from workbench.frameworks import view_of
from workbench.targets.array_files.file_format import FileFormat, Opening, Unread


def _open(opening: Opening) -> dict[str, Any]:
    @cache
    def opened(framework: str) -> Any:
        return opening.stack.enter_context(opening.library("safetensors").safe_open(opening.path, framework))

    def read(name: str) -> Any:
        dtype = opened("numpy").get_slice(name).get_dtype()
        if dtype.startswith("F8"):  # the library gives these only as PyTorch's tensors
            opening.library("torch")
            return view_of(opened("pt").get_tensor(name)).copy()
        if dtype == "BF16":
            importlib.import_module("ml_dtypes")  # teaches NumPy the name
        return opened("numpy").get_tensor(name)

    opening.metadata = opened("numpy").metadata() or {}
    return {name: Unread(partial(read, name)) for name in opened("numpy").keys()}  # noqa: SIM118


FORMAT = FileFormat(
    "safetensors", (".safetensors",), lambda head: head[4:9] == b"\0\0\0\0{" and any(head[:4]), _open, is_mapped=True
)
