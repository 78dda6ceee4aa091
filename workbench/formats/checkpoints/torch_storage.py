"""How `torch.save` lays out its pickle and the bytes of its tensors. PyTorch is not needed."""

from __future__ import annotations

import struct
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import IO, Any

import numpy as np

from workbench.formats.checkpoints.packed import FLOAT4, dtype_named, read_bytes, unpack_float4
from workbench.formats.checkpoints.unpickling import name_of, record

OLD_MAGIC = b"\x8a\nl\xfc\x9cF\xf9 j\xa8P\x19"  # a pickled number, in the format before the zip archive

_STORAGE_DTYPES = {
    **{"Double": "float64", "Float": "float32", "Half": "float16", "BFloat16": "bfloat16", "Bool": "bool"},
    **{"Long": "int64", "Int": "int32", "Short": "int16", "Char": "int8", "Byte": "uint8", "Untyped": "uint8"},
    **{"ComplexDouble": "complex128", "ComplexFloat": "complex64"},
    **{"QInt8": "int8", "QUInt8": "uint8", "QInt32": "int32"},
}
_PAIRS = {f"{FLOAT4}_x2": "uint8", "complex32": "uint32"}
_BOOKKEEPING = ("version", "byteorder", ".format_version", ".storage_alignment", ".data/")
_LOCAL_HEADER = struct.Struct("<26xHH")


@dataclass(eq=False)
class Storage:
    dtype: str
    elements: int
    read: Callable[[int, int], np.ndarray] | None = None
    """Takes the first byte and a count. The old format says where the bytes are only after its pickle."""

    def tensor(self, dtype: str, offset: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> np.ndarray:
        """Only the stretch that it covers is read, since many tensors may be views of one storage."""
        stored = dtype_named(_PAIRS.get(dtype, dtype))
        size = stored.itemsize
        span = 1 + sum((length - 1) * stride for length, stride in zip(shape, strides, strict=True))
        if 0 in shape:
            array = np.zeros(shape, stored)
        elif self.read is None or offset < 0 or (offset + span) * size > self.nbytes:
            raise ValueError("a tensor lies outside its storage")
        else:
            data = self.read(offset * size, span * size)
            array = np.ndarray(shape, stored, data, strides=[stride * size for stride in strides])
        if dtype == "complex32":
            return array[..., None].view(np.float16).astype(np.float32).view(np.complex64)[..., 0]
        return unpack_float4(array) if dtype in _PAIRS else array

    @property
    def nbytes(self) -> int:
        return self.elements * dtype_named(self.dtype).itemsize


def read_archive(file: IO[bytes], archive: zipfile.ZipFile) -> Any:
    """The recorded pickle. TorchScript adds its constants and its code, and the result is then a dict of them all."""
    members = {member.filename.partition("/")[2]: member for member in archive.infolist() if not member.is_dir()}
    if "data.pkl" not in members:
        raise ValueError("the archive has no data.pkl")
    if "byteorder" in members and archive.read(members["byteorder"]) != b"little":
        raise ValueError("it was saved on a big-endian machine")

    def storage(folder: str, reference: tuple[Any, ...]) -> Storage:
        _, kind, key, _, elements = reference
        if (member := members.get(f"{folder}/{key}")) is None:
            raise ValueError("the bytes of a tensor are missing")
        return Storage(_dtype_of(kind), elements, partial(_read_member, file, archive, member))

    content = {}
    for name, member in members.items():
        if name in ("data.pkl", "constants.pkl"):
            with archive.open(member) as pickled:
                content[name[:-4]] = record(pickled, partial(storage, name[:-4]))
        elif not (name.startswith(("data/", "constants/", *_BOOKKEEPING)) or name.endswith(".debug_pkl")):
            content[name] = archive.read(member)
    return content if len(content) > 1 else content["data"]


def read_old_format(file: IO[bytes]) -> Any:
    """The recorded pickle. The file is left at the end of this save."""
    storages: dict[str, Storage] = {}

    def outside(reference: tuple[Any, ...]) -> Any:
        if reference[0] == "module":  # a class, and its source
            return reference[1]
        _, kind, key, _, elements, view = reference
        if view is not None:
            raise ValueError("it holds a view of a storage, as PyTorch saved them before 0.4")
        return storages.setdefault(key, Storage(_dtype_of(kind), elements))

    if OLD_MAGIC not in file.read(32):
        raise ValueError("it is neither a whole zip archive nor in the older format")
    file.seek(0)
    _magic, _version, _system = record(file), record(file), record(file)
    content = record(file, outside)
    keys = record(file)
    end = file.tell()
    for key in keys:
        start = end + 8  # after the number of elements
        storages[key].read = partial(_read_from, file, start)
        end = start + storages[key].nbytes
    read_bytes(file, end, 0)
    return content


def _dtype_of(kind: Any) -> str:
    name = name_of(kind).rpartition(".")[2].removesuffix("Storage")
    return _STORAGE_DTYPES.get(name, name)


def _read_from(file: IO[bytes], base: int, start: int, count: int) -> np.ndarray:
    return read_bytes(file, base + start, count)


def _read_member(
    file: IO[bytes], archive: zipfile.ZipFile, member: zipfile.ZipInfo, start: int, count: int
) -> np.ndarray:
    if start + count > member.file_size:
        raise ValueError("the bytes of a tensor are cut short")
    if member.compress_type != zipfile.ZIP_STORED:
        return np.frombuffer(archive.read(member), np.uint8, count, start).copy()
    name_and_extra = _LOCAL_HEADER.unpack(read_bytes(file, member.header_offset, _LOCAL_HEADER.size).tobytes())
    return read_bytes(file, member.header_offset + _LOCAL_HEADER.size + sum(name_and_extra) + start, count)
