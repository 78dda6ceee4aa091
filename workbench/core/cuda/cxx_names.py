"""Reads C++ names and types, as the compiler mangles and prints them."""

from __future__ import annotations

import ctypes
import functools
import re

_DTYPES = {
    **dict.fromkeys(("float", "float2", "float3", "float4"), "float32"),
    **dict.fromkeys(("double", "double2", "double4"), "float64"),
    **dict.fromkeys(("__half", "__half2", "c10::Half"), "float16"),
    **dict.fromkeys(("__nv_bfloat16", "__nv_bfloat162", "c10::BFloat16"), "bfloat16"),
    **dict.fromkeys(("long", "long long"), "int64"),
    **dict.fromkeys(("unsigned long", "unsigned long long"), "uint64"),
    "int": "int32",
    "unsigned int": "uint32",
    "short": "int16",
    "unsigned short": "uint16",
}
_QUALIFIERS = re.compile(r" ?\b(const|volatile|restrict)\b")
_INNERMOST_BRACKETS = re.compile(r"<[^<>]*>|\{[^{}]*\}|\[abi:[^\]]*\]")


def short_name(name: str) -> str:
    """Give a demangled name without its return type, template arguments, ABI tags and parameters."""
    return outline(name).partition("(")[0].removeprefix("void ").strip() or name


def outline(name: str) -> str:
    """Give a demangled name without its template arguments and ABI tags."""
    text, found = name.replace("(anonymous namespace)::", ""), 1
    while found:
        text, found = _INNERMOST_BRACKETS.subn("", text)
    return text


def dtype_of(cxx_type: str) -> str | None:
    """Of a number, or of the lanes of a vector type."""
    return _DTYPES.get(_QUALIFIERS.sub("", cxx_type))


def split_list(text: str) -> list[str]:
    """At the commas that lie outside all brackets."""
    items, depth, start = [], 0, 0
    for at, letter in enumerate(text):
        depth += "<([{".count(letter) - ">)]}".count(letter)
        if letter == "," and not depth:
            items.append(text[start:at])
            start = at + 1
    return [item.strip() for item in [*items, text[start:]] if item.strip()]


def demangled(name: str) -> str:
    if not name.startswith("_Z"):
        return name
    library = _runtime()
    if (text := library.__cxa_demangle(name.encode(), None, None, None)) is not None:
        name = ctypes.string_at(text).decode()
        library.free(ctypes.c_void_p(text))
    return name


@functools.cache
def _runtime() -> ctypes.CDLL:
    library = ctypes.CDLL("libstdc++.so.6")  # CuPy and CUPTI link to it
    library.__cxa_demangle.restype = ctypes.c_void_p
    return library
