"""`torch.distributed.checkpoint`: `.metadata` says where each chunk of a tensor lies in the `.distcp` files."""

from __future__ import annotations

import io
import os
import struct
import zipfile
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import IO, Any

import numpy as np

from workbench.formats.checkpoints.file_format import FileFormat, Opening, Unnamed, Unread, read_now
from workbench.formats.checkpoints.packed import read_bytes
from workbench.formats.checkpoints.pickled_values import plain_values
from workbench.formats.checkpoints.torch_storage import read_archive
from workbench.formats.checkpoints.unpickling import Call

METADATA_CLASS = "torch.distributed.checkpoint.metadata.Metadata"

_ZIP_END = b"PK\5\6"
_ZIP_TAIL = struct.Struct("<4s4xQ4x12xII2x")  # the pointer to a zip64 directory, and the record that closes an archive
_ZIP64_END_BYTES, _ZIP_END_BYTES = 56, 22
_BLOCK_BYTES = 1 << 20


class _Stretch(io.RawIOBase):
    """Part of a file, as a file. It opens the file for each read, since a checkpoint may have thousands."""

    def __init__(self, path: os.PathLike[str], start: int, length: int) -> None:
        self._path, self._start, self._length, self._position = path, start, length, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = max(offset + (0, self._position, self._length)[whence], 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        with open(self._path, "rb") as file:
            file.seek(self._start + self._position)
            count = file.readinto(memoryview(buffer)[: max(self._length - self._position, 0)])
        self._position += count
        return count


def _read_item(path: os.PathLike[str], start: int, length: int, opening: Opening) -> Any:
    """Each item is a `torch.save` of its own."""
    stretch: Any = _Stretch(path, start, length)
    if not zipfile.is_zipfile(stretch):
        raise ValueError(f"{os.path.basename(path)} is cut short or damaged")
    return plain_values(read_archive(stretch, zipfile.ZipFile(stretch)), opening)


def open_metadata(metadata: Call, opening: Opening) -> dict[Any, Any]:
    """The state dict, with each tensor whole, however the ranks shared it."""
    chunks: dict[str, list[tuple[tuple[int, ...], Unread]]] = defaultdict(list)
    for index, recorded in metadata.state["storage_data"].items():
        place, name = recorded.state, index.state["fqn"]
        if place.get("transform_descriptors"):
            raise ValueError(f"{name} was saved through {place['transform_descriptors']}, which is not supported")
        path = opening.beside(place["relative_path"])
        read = partial(_read_item, path, place["offset"], place["length"], opening)
        chunks[name].append((plain_values(index.state.get("offset"), opening), Unread(read)))
    opening.check(tensors=len(chunks))
    nesting, state = metadata.state.get("planner_data"), dict[Any, Any]()
    for name, entry in metadata.state["state_dict_metadata"].items():
        shape = plain_values((entry.state or {}).get("size"), opening)
        value: Any
        if opening.is_alone:
            value = "a value" if shape is None else f"a tensor of shape {shape}"
        elif not chunks[name]:
            raise ValueError(f"it does not say where {name} is stored")
        elif shape is None:
            value = chunks[name][0][1].read()
        else:
            size = int(np.prod(shape, dtype=np.float64))
            opening.check(tensor_bytes=size)
            value = Unread(partial(_assemble, shape, chunks[name]), size)
        *parents, last = nesting.get(name, [name]) if isinstance(nesting, dict) else [name]
        level = state
        for key in parents:
            level = level.setdefault(key, {})
        level[last] = value
    return state


def _assemble(shape: tuple[int, ...], chunks: list[tuple[tuple[int, ...], Unread]]) -> np.ndarray:
    whole = None
    for offsets, unread in chunks:
        chunk = read_now(unread.read())
        if chunk.shape == shape and len(chunks) == 1:
            return chunk
        if whole is None:
            whole = np.zeros(shape, chunk.dtype)
        whole[tuple(slice(start, start + length) for start, length in zip(offsets, chunk.shape, strict=True))] = chunk
    return np.asarray(whole)


def _open_items(opening: Opening) -> Unnamed:
    """Only `.metadata` has their names."""
    items, start = Unnamed(), 0
    with opening.path.open("rb") as file:
        for end in _possible_ends(file):
            if _closes_archive(file, start, end):
                items.append(_read_item(opening.path, start, end - start, opening))
                opening.check(tensors=len(items))
                start = end
        if start != file.seek(0, os.SEEK_END):
            raise ValueError("it is cut short, or its items are compressed")
    return items


def _possible_ends(file: IO[bytes]) -> Iterator[int]:
    for start in range(0, file.seek(0, os.SEEK_END), _BLOCK_BYTES):
        file.seek(start)
        block, at = file.read(_BLOCK_BYTES + len(_ZIP_END) - 1), -1
        while (at := block.find(_ZIP_END, at + 1)) >= 0:
            yield start + at + _ZIP_END_BYTES


def _closes_archive(file: IO[bytes], start: int, end: int) -> bool:
    """A tensor may hold the same four bytes, but not the position of a directory that ends just there."""
    if end - start < _ZIP_TAIL.size or end > file.seek(0, os.SEEK_END):
        return False
    mark, zip64_end, size, offset = _ZIP_TAIL.unpack(read_bytes(file, end - _ZIP_TAIL.size, _ZIP_TAIL.size).tobytes())
    if mark == b"PK\6\7":
        return start + zip64_end + _ZIP64_END_BYTES + _ZIP_TAIL.size == end
    return start + offset + size + _ZIP_END_BYTES == end


FORMAT = FileFormat("part of a distributed checkpoint", (".distcp",), lambda head: False, _open_items)
