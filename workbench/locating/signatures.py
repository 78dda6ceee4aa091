"""Reads a kernel's demangled name: its short form, and the type of the argument that varied."""

from __future__ import annotations

import re

import numpy as np

from workbench.injection.logs import Entry

_DTYPES = {
    **dict.fromkeys(("float", "float2", "float3", "float4"), "float32"),
    **dict.fromkeys(("double", "double2", "double4"), "float64"),
    **dict.fromkeys(("__half", "__half2", "c10::Half"), "float16"),
    **dict.fromkeys(("__nv_bfloat16", "__nv_bfloat162", "c10::BFloat16"), "bfloat16"),
    **dict.fromkeys(("long", "long long"), "int64"),
    **dict.fromkeys(("unsigned long", "unsigned long long"), "uint64"),
    "int": "int32",
    "unsigned int": "uint32",
}
_INNERMOST_BRACKETS = re.compile(r"<[^<>]*>|\{[^{}]*\}|\[abi:[^\]]*\]")
_QUALIFIERS = re.compile(r" ?\b(const|volatile|restrict)\b")


def short_name(name: str) -> str:
    """Without its return type, template arguments, ABI tags and parameters."""
    return _outline(name).partition("(")[0].removeprefix("void ").strip() or name


def varying_argument(name: str, replay: Entry, versions: tuple[bytes, bytes]) -> tuple[str | None, slice]:
    """The dtype, if the signature tells it, and the part of the logged bytes that belongs to that argument.

    The argument is the pointer that lies nearest below the first difference, within the same allocation.
    """
    a, b = (np.frombuffer(each, np.uint8) for each in versions)
    start, pointers = replay["address"], replay["pointers"]
    first = start + int((a != b).argmax())
    below = max((pointer for pointer in pointers if pointer <= first), default=0)
    end = min(pointer for pointer in [*pointers, replay["end"]] if pointer > first)
    types = _outline(name).partition("(")[2].removesuffix(")").split(", ")
    if not below or len(types) != len(pointers):
        return None, slice(None)
    pointees = (_QUALIFIERS.sub("", each) for each, pointer in zip(types, pointers, strict=True) if pointer == below)
    dtypes = {_DTYPES.get(each.removesuffix("*")) for each in pointees if each.endswith("*")}
    return dtypes.pop() if len(dtypes) == 1 else None, slice(max(below - start, 0), end - start)


def _outline(name: str) -> str:
    text, found = name.replace("(anonymous namespace)::", ""), 1
    while found:
        text, found = _INNERMOST_BRACKETS.subn("", text)
    return text
