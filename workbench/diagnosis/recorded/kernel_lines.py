"""Looks in a program's source for a kernel and its atomics, and for the lines that turn on an autotuner."""

from __future__ import annotations

import ast
import itertools
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from workbench.execution.controls.listing_order import Line

ATOMIC_ADD = re.compile(r"\b(?:atomicAdd(?:_\w+)?|atomic_add|atomic\.add)\s*\(")
CUDNN_BENCHMARK = re.compile(r"\bbenchmark\s*=\s*(?!False|\s)")
COMPILE = re.compile(r"\btorch\.compile\b|\btorch_compile\s*=\s*True")

_CUDA_SUFFIXES = (".cu", ".cuh")
_MOST_FOLDERS, _MOST_BYTES = 500, 4 << 20
_COMMENT_LINE = re.compile(r"^[ \t]*(?:#|//).*|[ \t](?:# |//).*", re.MULTILINE)


class KernelSource(NamedTuple):
    definition: Line
    atomics: list[Line]


def cuda_files(folder: Path) -> list[str]:
    return [str(each) for each in itertools.chain(*itertools.islice(_by_folder(folder), _MOST_FOLDERS))]


def lines_matching(pattern: re.Pattern[str], files: Iterable[str]) -> list[Line]:
    found = [(file, _line_at(text, each.start())) for file, text in _texts(files) for each in pattern.finditer(text)]
    return list(dict.fromkeys(found))


def kernel_source(name: str, files: Iterable[str]) -> KernelSource | None:
    """Find a kernel in CUDA C++, also within a Python string, or in Triton. None unless just one has this name."""
    name, found = name.rpartition("::")[2], []
    for file, text in _texts(files):
        atomics = [_line_at(text, each.start()) for each in ATOMIC_ADD.finditer(text)]
        for first, last in (*_in_cuda(name, text), *(_in_python(name, file) if file.endswith(".py") else ())):
            found.append(KernelSource((file, first), [(file, line) for line in atomics if first <= line <= last]))
    return found[0] if len(found) == 1 else None


def _by_folder(folder: Path) -> Iterator[list[Path]]:
    for parent, folders, files in os.walk(folder.absolute()):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and not name.endswith("-packages"))
        yield [Path(parent, name) for name in sorted(files) if name.endswith(_CUDA_SUFFIXES)]


def _texts(files: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Without their comments."""
    for file in dict.fromkeys(files):
        with suppress(OSError):
            if os.path.isfile(file) and os.path.getsize(file) <= _MOST_BYTES:
                yield file, _COMMENT_LINE.sub("", Path(file).read_text(encoding="utf-8", errors="replace"))


def _in_cuda(name: str, text: str) -> Iterator[tuple[int, int]]:
    for header in re.finditer(rf"__global__[^;{{}}]*?\b({re.escape(name)})\s*\([^;{{]*\{{", text):
        depth = 1
        for brace in re.compile("[{}]").finditer(text, header.end()):
            depth += 1 if brace[0] == "{" else -1
            if not depth:
                yield _line_at(text, header.start(1)), _line_at(text, brace.start())
                break


def _in_python(name: str, file: str) -> Iterator[tuple[int, int]]:
    with suppress(OSError, SyntaxError, ValueError):
        for node in ast.walk(ast.parse(Path(file).read_bytes())):
            if isinstance(node, ast.FunctionDef) and node.name == name and node.decorator_list:
                yield node.lineno, node.end_lineno or node.lineno


def _line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1
