"""safetensors, as NumPy arrays. Its library gives the narrowest floats only as PyTorch's tensors, so it is not used."""

from __future__ import annotations

import json
from functools import partial
from typing import Any

import numpy as np

from workbench.formats.checkpoints.file_format import SAVED_TWICE, FileFormat, Opening, Unread
from workbench.formats.checkpoints.packed import dtype_named, read_bytes, unpack_float4

_MAX_HEADER_BYTES = 100_000_000  # the format's own limit
_DTYPES = {
    **{f"I{width}": f"int{width}" for width in (8, 16, 32, 64)},
    **{f"U{width}": f"uint{width}" for width in (8, 16, 32, 64)},
    **{"BOOL": "bool", "F16": "float16", "BF16": "bfloat16", "F32": "float32", "F64": "float64", "C64": "complex64"},
    **{"F8_E4M3": "float8_e4m3fn", "F8_E5M2": "float8_e5m2", "F8_E8M0": "float8_e8m0fnu"},
    **{"F8_E4M3FNUZ": "float8_e4m3fnuz", "F8_E5M2FNUZ": "float8_e5m2fnuz"},
}


def _open(opening: Opening) -> dict[str, Any]:
    with opening.path.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        if length > _MAX_HEADER_BYTES:
            raise ValueError("it does not start with a header")
        header = json.loads(read_bytes(file, 8, length).tobytes())
    opening.metadata = header.pop("__metadata__", None) or {}
    opening.check(tensors=len(header))
    base, end, tensors = 8 + length, 0, {}
    for name, entry in sorted(header.items(), key=lambda item: item[1]["data_offsets"]):
        start, stop = entry["data_offsets"]
        if start != end or stop < start:
            raise ValueError(f"the bytes of {name} do not follow those of the tensor before")
        tensors[name], end = Unread(partial(_read, opening, entry, base + start, stop - start), stop - start), stop
    if (extra := opening.path.stat().st_size - base - end) != 0:
        raise ValueError(SAVED_TWICE if extra > 0 else "it is cut short")
    return dict(sorted(tensors.items()))


def _read(opening: Opening, entry: dict[str, Any], start: int, count: int) -> np.ndarray:
    with opening.path.open("rb") as file:
        data = read_bytes(file, start, count)
    code = entry["dtype"]
    return (unpack_float4(data) if code == "F4" else data.view(dtype_named(_DTYPES.get(code, code)))).reshape(
        entry["shape"]
    )


FORMAT = FileFormat("safetensors", (".safetensors",), lambda head: head[4:9] == b"\0\0\0\0{" and any(head[:4]), _open)
