"""Reads from a kernel's demangled name the type of the argument that varied."""

from __future__ import annotations

import numpy as np

from workbench.core.cuda.cxx_names import dtype_of, outline
from workbench.execution.injection.logs import Entry


def varying_argument(name: str, replay: Entry, versions: tuple[memoryview, memoryview]) -> tuple[str | None, slice]:
    """The dtype, if the signature tells it, and the part of the logged bytes that belongs to that argument.

    The argument is the pointer that lies nearest below the first difference, within the same allocation.
    """
    a, b = (np.frombuffer(each, np.uint8) for each in versions)
    start, pointers = replay["address"], replay["pointers"]
    first = start + int((a != b).argmax())
    below = max((pointer for pointer in pointers if pointer <= first), default=0)
    end = min(pointer for pointer in [*pointers, replay["end"]] if pointer > first)
    types = outline(name).partition("(")[2].removesuffix(")").split(", ")
    if not below or len(types) != len(pointers):
        return None, slice(None)
    pointees = (
        each.removesuffix(" restrict") for each, pointer in zip(types, pointers, strict=True) if pointer == below
    )
    dtypes = {dtype_of(each.removesuffix("*")) for each in pointees if each.endswith("*")}
    return dtypes.pop() if len(dtypes) == 1 else None, slice(max(below - start, 0), end - start)
