"""Arrays as stretches of bytes: saved, put back, or moved to a new home between guard bands."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, Literal, NamedTuple

import numpy as np

from workbench.core import nvrtc
from workbench.core.arguments import ALIGNMENT, address, byte_span, overlapping_groups
from workbench.core.arrays import Array, adopt, is_cupy, is_torch, on_device, to_host
from workbench.core.devices import require_cupy, wait_for_gpu
from workbench.diagnosis.controls.holders import Origin, identity

GUARD_BYTES = 4096

_BLOCK = 256

Place = Literal["host", "pinned"] | int
"""An int is the number of a GPU."""


class Pattern(NamedTuple):
    """Eight bytes, repeated. An allocator cannot know what type they will be read as."""

    name: str
    word: int

    def bytes(self, count: int) -> np.ndarray:
        return np.full(-(-count // 8), self.word, np.uint64).view(np.uint8)[:count]


ZERO = Pattern("zero", 0)
NAN = Pattern("NaN", 0xFFFF_FFFF_FFFF_FFFF)
PATTERNS = (
    Pattern("small integers", 1),  # first, since it is harmless as an index
    NAN,
    Pattern("large numbers", 0x5A5A_5A5A_5A5A_5A5A),  # a maximum ignores NaN
)


class Band(NamedTuple):
    """The guard bytes on one side of a buffer."""

    buffer: str
    side: Literal["before", "after"]
    raw: Array
    pattern: Pattern


class Layout(NamedTuple):
    """Where an array lies in a stretch of bytes. It holds no memory, so it can be sent to another process."""

    offset: int
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    strides: tuple[int, ...]
    writeable: bool
    torch_dtype: Any

    @classmethod
    def of(cls, array: Any, view: Array, low: int) -> Layout:
        writeable = on_device(view) or view.flags.writeable
        torch_dtype = array.dtype if is_torch(array) else None
        return cls(address(view) - low, view.shape, view.dtype, view.strides, writeable, torch_dtype)

    def view(self, raw: Array) -> Array:
        if on_device(raw):
            return type(raw)(self.shape, self.dtype, raw.data + self.offset, self.strides)
        return np.ndarray(self.shape, self.dtype, raw, self.offset, self.strides)

    def array(self, raw: Array) -> Any:
        """An array of the original's library."""
        if self.torch_dtype is None:
            view = self.view(raw)
            if not self.writeable:
                view.flags.writeable = False
            return view
        size = self.dtype.itemsize
        tail = raw[self.offset : self.offset + (raw.size - self.offset) // size * size]
        flat = sys.modules["torch"].from_dlpack(tail).view(self.torch_dtype)
        return flat.as_strided(self.shape, [stride // size for stride in self.strides]).detach()


@dataclass(eq=False)
class Region:
    """Arrays that overlap, and the bytes that they span."""

    origin: Origin
    arrays: list[Any]
    layouts: list[Layout]
    raw: Array

    @property
    def movable(self) -> bool:
        """A subclass, such as a masked array, cannot be rebuilt around other memory."""
        return all(type(array) in (np.ndarray, np.memmap) for array in self.arrays if isinstance(array, np.ndarray))

    def move(self, guard: Pattern, shift: int = 0) -> tuple[Array, list[Band]]:
        """A copy of the bytes between guard bands, aligned as the original plus `shift`."""
        size = self.raw.size
        block = allocate(place_of(self.raw), size + 2 * GUARD_BYTES, address(self.raw) + shift)
        with on_device_of(block):
            paint(block, None, guard)
            block[GUARD_BYTES:-GUARD_BYTES] = self.raw
        return block[GUARD_BYTES:-GUARD_BYTES], bands_of(block, f"`{self.origin.path}`", guard)

    def arrays_on(self, raw: Array) -> Iterator[tuple[Any, Any]]:
        """Each array, and its like on a copy of the bytes."""
        return ((array, layout.array(raw)) for array, layout in zip(self.arrays, self.layouts, strict=True))


def view_of(array: Any) -> Array | None:
    """A NumPy or CuPy view of an array that is plain memory which a call could write."""
    if is_torch(array):
        is_dense = str(array.layout) == "torch.strided" and not (array.is_quantized or array.is_nested)
        if not is_dense or array.is_conj() or array.is_neg() or array.device.type not in ("cpu", "cuda"):
            return None
        if array.is_cuda:
            require_cupy("Diagnosing code with CUDA tensors", "Install it beside PyTorch.")
        array = adopt(array)
    elif not (isinstance(array, np.ndarray) or is_cupy(array)):
        return None
    return array if array.size and array.itemsize and not array.dtype.hasobject else None


def regions_of(arrays: Iterable[tuple[Origin, Any]]) -> list[Region]:
    distinct: dict[Any, tuple[Origin, Any]] = {}
    for origin, array in arrays:
        distinct.setdefault(identity(array), (origin, array))
    found = {id(view): (view, *pair) for pair in distinct.values() if (view := view_of(pair[1])) is not None}
    rank = {key: position for position, key in enumerate(found)}
    groups = overlapping_groups([view for view, _, _ in found.values()])
    regions = []
    for group in sorted(groups, key=lambda group: min(rank[id(view)] for view in group)):  # addresses vary
        group.sort(key=lambda view: rank[id(view)])
        raw = bytes_of(group)
        members = [found[id(view)][2] for view in group]
        layouts = [Layout.of(array, view, address(raw)) for array, view in zip(members, group, strict=True)]
        regions.append(Region(found[id(group[0])][1], members, layouts, raw))
    return regions


def bytes_of(views: list[Array]) -> Array:
    """The bytes that overlapping arrays span, as a view that keeps them alive."""
    spans = [byte_span(view) for view in views]
    low, high = min(span[0] for span in spans), max(span[1] for span in spans)
    if on_device(views[0]):
        cuda = sys.modules["cupy"].cuda
        memory = cuda.UnownedMemory(low, high - low, views, views[0].device.id)
        return sys.modules["cupy"].ndarray((high - low,), np.uint8, cuda.MemoryPointer(memory, 0))
    read_only = not any(view.flags.writeable for view in views)
    interface = {"version": 3, "shape": (high - low,), "typestr": "|u1", "data": (low, read_only)}
    return np.asarray(SimpleNamespace(__array_interface__=interface, owners=views))


def place_of(raw: Array) -> Place:
    if on_device(raw):
        return raw.device.id
    cupy = sys.modules.get("cupy")
    # Copies to and from pinned memory do not wait, so a copy in ordinary memory would hide a missing wait.
    is_pinned = cupy and wait_for_gpu() and cupy.cuda.runtime.pointerGetAttributes(address(raw)).type == 1
    return "pinned" if is_pinned else "host"


def allocate(place: Place, size: int, aligned_as: int) -> Array:
    if place == "host":
        block = np.empty(size + ALIGNMENT, np.uint8)
    elif place == "pinned":
        pinned = require_cupy("Pinned memory").cuda.alloc_pinned_memory(size + ALIGNMENT)
        block = np.frombuffer(pinned, np.uint8, size + ALIGNMENT)
    else:
        cupy = require_cupy("Device memory")
        with cupy.cuda.Device(place):
            block = cupy.empty(size + ALIGNMENT, np.uint8)
    skip = (aligned_as - address(block)) % ALIGNMENT
    return block[skip : skip + size]


def on_device_of(array: Array) -> AbstractContextManager[Any]:
    return array.device if on_device(array) else nullcontext()


def paint(block: Array, fill: Pattern | None, guard: Pattern | None, stream: Any = None) -> None:
    """Fill the two ends of a block of bytes with `guard`, and what lies between them with `fill`."""
    band = 0 if guard is None else GUARD_BYTES
    inside = block.size - 2 * band
    if not on_device(block):
        if guard is not None:
            block[:band] = block[-band:] = guard.bytes(band)
        if fill is not None:
            block[band : band + inside] = fill.bytes(inside)
        return
    sizes = (band, inside, 0 if fill is None else inside, (fill or ZERO).word, (guard or ZERO).word)
    grid = _grid(max(sizes[2], band))
    nvrtc.kernel("diagnosis/paint.cu", "paint")(grid, (_BLOCK,), (block, *map(np.uint64, sizes)), stream=stream)


def differs(a: Array, b: Array) -> bool:
    """For two stretches of bytes of one length, in one place."""
    if not on_device(a):
        word = np.uint8 if a.size % 8 else np.uint64
        return not np.array_equal(a.view(word), b.view(word))
    with a.device:
        answer = sys.modules["cupy"].zeros(1, np.uint32)
        nvrtc.kernel("diagnosis/differs.cu", "differs")(_grid(a.size), (_BLOCK,), (a, b, np.uint64(a.size), answer))
        return bool(answer.get()[0])


def _grid(size: int) -> tuple[int]:
    return (min(size // (16 * _BLOCK) + 1, 4096),)


def bands_of(block: Array, buffer: str, guard: Pattern) -> list[Band]:
    return [Band(buffer, "before", block[:GUARD_BYTES], guard), Band(buffer, "after", block[-GUARD_BYTES:], guard)]


def overwritten(bands: list[Band]) -> list[tuple[str, str]]:
    """The buffer and side of each band that no longer holds its pattern."""
    return [
        (band.buffer, band.side)
        for band in bands
        if band.pattern is not ZERO and not np.array_equal(to_host(band.raw), band.pattern.bytes(GUARD_BYTES))
    ]
