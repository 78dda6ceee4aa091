"""Looks in a script's source for the lines that read the clock, and for those that decide by it."""

from __future__ import annotations

import ast
from collections.abc import Iterable

from workbench.diagnosis.recorded.set_order import called_name, parsed
from workbench.execution.controls.listing_order import Line
from workbench.execution.injection.durations import CLOCKS

_READINGS = {f"{name}{suffix}()" for name in CLOCKS for suffix in ("", "_ns")}


def reads_the_clock(files: Iterable[str]) -> bool:
    return any(_mentions(tree, _READINGS) for tree in parsed(files).values())


def lines_that_decide_by_the_clock(files: Iterable[str]) -> list[Line]:
    found = []
    for file, tree in parsed(files).items():
        times = _names_of_times(tree)
        comparisons = (node for node in ast.walk(tree) if isinstance(node, ast.Compare) and not _is_a_guard(node))
        found += [(file, line) for line in sorted({node.lineno for node in comparisons if _mentions(node, times)})]
    return found


def _names_of_times(tree: ast.AST) -> set[str]:
    """Give the variables that are computed from a reading, and with "()" the functions that return one."""
    names, known = set(_READINGS), 0
    while known < len(names):
        known = len(names)
        for node in ast.walk(tree):
            if isinstance(node, ast.Assign) and _mentions(node.value, names):
                names |= {ast.unparse(target) for target in node.targets}
            elif isinstance(node, ast.FunctionDef):
                returns = (inner for inner in ast.walk(node) if isinstance(inner, ast.Return))
                names |= {f"{node.name}()" for each in returns if _mentions(each, names)}
    return names


def _mentions(tree: ast.AST, names: set[str]) -> bool:
    return any(
        ast.unparse(node) in names if isinstance(node, ast.Name | ast.Attribute) else f"{called_name(node)}()" in names
        for node in ast.walk(tree)
    )


def _is_a_guard(comparison: ast.Compare) -> bool:
    """Such as `elapsed > 0` before a division, or `start is None`."""
    return any(isinstance(each, ast.Constant) and not each.value for each in comparison.comparators)
