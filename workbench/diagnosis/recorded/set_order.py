"""Looks in a script's source for the lines that go through a set, or take a `hash`."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

_KEEPING_THE_ORDER = {"list", "tuple", "enumerate", "zip", "iter", "map", "array", "join", "extend", "sum", "fromkeys"}
_OF_SETS = {"union", "intersection", "difference", "symmetric_difference"}


def lines_that_follow_the_hash_seed(files: Iterable[str]) -> list[tuple[str, int]]:
    found = []
    for file in dict.fromkeys(files):
        with suppress(OSError, SyntaxError, ValueError):
            found += [(file, line) for line in sorted(set(_lines(ast.parse(Path(file).read_bytes()))))]
    return found


def _lines(tree: ast.AST) -> Iterator[int]:
    nodes = list(ast.walk(tree))
    assignments = [node for node in nodes if isinstance(node, ast.Assign) and _is_set(node.value, set())]
    names = {ast.unparse(target) for node in assignments for target in node.targets}
    sorted_away = {id(inner) for node in nodes if _called(node) in ("sorted", "set", "len") for inner in ast.walk(node)}
    for node in nodes:
        if id(node) in sorted_away:
            continue
        if isinstance(node, ast.For | ast.comprehension) and _is_set(node.iter, names):
            yield node.iter.lineno
        elif isinstance(node, ast.Call):
            goes_through_a_set = _called(node) in _KEEPING_THE_ORDER and any(_is_set(arg, names) for arg in node.args)
            if goes_through_a_set or _called(node) == "hash":
                yield node.lineno


def _is_set(node: ast.AST, names: set[str]) -> bool:
    if isinstance(node, ast.BinOp):
        is_of_keys = isinstance(node.op, ast.BitAnd | ast.BitOr | ast.Sub) and _called(node.left) == "keys"
        return is_of_keys or _is_set(node.left, names) or _is_set(node.right, names)
    if isinstance(node, ast.Name | ast.Attribute):
        return ast.unparse(node) in names
    return isinstance(node, ast.Set | ast.SetComp) or _called(node) in {"set", "frozenset", *_OF_SETS}


def _called(node: ast.AST) -> str | None:
    if not isinstance(node, ast.Call):
        return None
    return getattr(node.func, "id", None) or getattr(node.func, "attr", None)
