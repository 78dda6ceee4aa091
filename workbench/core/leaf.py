"""One array, scalar or string of an output, held as flat bit patterns."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from workbench.core.arrays import Array, on_device, to_host
from workbench.core.bits import FORMATS, Format
from workbench.core.digest import Layout, short_hash
from workbench.core.phrases import listed


@dataclass(slots=True, eq=False)
class Leaf:
    path: str
    """Where it sits in the output, such as "['grads'][0]"; empty for a bare array."""
    dtype: str
    shape: tuple[int, ...]
    bits: np.ndarray
    """Unsigned lanes in C order, contiguous; a CuPy array for an output on the device."""
    text: str | None = None
    start: int = 0
    """The flat index of the first element held. An excerpt holds only part of `shape`."""
    is_placeholder: bool = False
    """It stands for a value that cannot be compared, and its text is that value's type."""

    @classmethod
    def of_text(cls, path: str, text: str, *, is_string: bool) -> Leaf:
        """A string, or another value by its text. The hash tells None from "None"."""
        encoded = text.encode("utf-8", "surrogatepass")
        hashed = short_hash(encoded if is_string else b"\xff" + encoded)
        return cls(path, "text", (), np.frombuffer(hashed, np.uint64), text)

    @property
    def format(self) -> Format:
        return FORMATS[self.dtype]

    @property
    def size(self) -> int:
        """The number of elements held."""
        return self.bits.size // self.format.lanes

    @property
    def nbytes(self) -> int:
        return self.bits.nbytes + len(self.text or "")

    @property
    def layout(self) -> Layout:
        return self.path, self.dtype, self.shape

    @property
    def is_excerpt(self) -> bool:
        return self.size != math.prod(self.shape)

    def resolved(self) -> Leaf:
        return self

    def describe(self) -> str:
        return "text" if self.text is not None else f"{self.dtype} {self.shape}"

    def copy(self) -> Leaf:
        if not on_device(self.bits):
            return dataclasses.replace(self, bits=self.bits.copy())
        bits: Array = self.bits
        with bits.device:
            copy = bits.copy()
            bits.device.synchronize()  # the user's next call may overwrite the original from another stream
        return dataclasses.replace(self, bits=copy)

    def on_host(self) -> Leaf:
        return dataclasses.replace(self, bits=to_host(self.bits))

    def excerpt(self, start: int, count: int) -> Leaf:
        """Up to `count` elements from the flat index `start`, sharing memory with this leaf."""
        skip, lanes = max(start - self.start, 0), self.format.lanes
        bits = self.bits[skip * lanes : (skip + count) * lanes]
        return dataclasses.replace(self, bits=bits, start=self.start + skip)

    def value(self) -> Any:
        """A new NumPy array, flat for an excerpt, or the text."""
        if self.text is not None:
            return self.text
        values = np.array(to_host(self.bits)).view(self.format.dtype)
        return values if self.is_excerpt else values.reshape(self.shape)


@dataclass(slots=True, eq=False)
class LazyLeaf:
    """A contiguous array on a GPU, known by its address. A view of a small one takes longer than comparing it."""

    path: str
    layout: Layout
    address: int
    device: int
    owner: Any
    """Keeps the memory alive."""

    start: ClassVar[int] = 0

    @property
    def nbytes(self) -> int:
        fmt = FORMATS[self.layout[1]]
        return math.prod(self.layout[2]) * fmt.lanes * fmt.width // 8

    def resolved(self) -> Leaf:
        import cupy

        unsigned, nbytes = FORMATS[self.layout[1]].unsigned, self.nbytes
        memory = cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(self.address, nbytes, self.owner, self.device), 0)
        return Leaf(*self.layout, cupy.ndarray((nbytes // unsigned.itemsize,), unsigned, memory))


AnyLeaf = Leaf | LazyLeaf


def not_compared(leaves: Iterable[Leaf]) -> str:
    """The sentence that must follow a verdict on these leaves, with a space before it; empty if there is none."""
    names = list(dict.fromkeys(f"output{leaf.path} ({leaf.text})" for leaf in leaves if leaf.is_placeholder))
    return f" Not compared: {listed(names)}." if names else ""


def element_name(path: str, shape: tuple[int, ...], flat_index: int) -> str:
    """An element as Python would index it, such as "output['grads'][3, 17]"."""
    index = ", ".join(str(part) for part in np.unravel_index(flat_index, shape)) if shape else ""
    return f"output{path}[{index}]" if index else f"output{path}"
