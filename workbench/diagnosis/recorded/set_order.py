"""Looks in a script's source for the lines that go through a set, take a `hash`, or sort a listing."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

_KEEPING_THE_ORDER = {"list", "tuple", "enumerate", "zip", "iter", "map", "array", "join", "extend", "sum", "fromkeys"}
_OF_SETS = {"union", "intersection", "difference", "symmetric_difference"}
_LISTERS = {"listdir", "scandir", "iterdir", "glob", "iglob", "rglob"}


def lines_that_follow_the_hash_seed(files: Iterable[str]) -> list[tuple[str, int]]:
    return [(file, line) for file, tree in parsed(files).items() for line in sorted(set(_lines(tree)))]


def sorts_its_listings(file: str, line: int) -> bool:
    """A sort by a key may leave ties in the order of the disk."""
    nodes = [node for tree in parsed([file]).values() for node in ast.walk(tree) if isinstance(node, ast.Call)]
    listings = {node for node in nodes if called_name(node) in _LISTERS and node.lineno == line}
    sorts = [node for node in nodes if called_name(node) == "sorted" and not node.keywords]
    return bool(listings) and listings <= {inner for node in sorts for inner in ast.walk(node)}


def parsed(files: Iterable[str]) -> dict[str, ast.AST]:
    """Leave out those that cannot be read."""
    trees: dict[str, ast.AST] = {}
    for file in files:
        with suppress(OSError, SyntaxError, ValueError):
            trees[file] = ast.parse(Path(file).read_bytes())
    return trees


def with_their_own_modules(files: Iterable[str]) -> list[str]:
    """Add the modules that they import from beside the first, and those that these do."""
    found = list(dict.fromkeys(files))
    for file in found:
        with suppress(OSError, SyntaxError, ValueError):
            for module in _imported(Path(file), Path(found[0]).parent):
                paths = (module.with_name(f"{module.name}.py"), module / "__init__.py")
                found += [str(path) for path in paths if path.is_file() and str(path) not in found]
    return found


def _imported(file: Path, root: Path) -> Iterator[Path]:
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (root.joinpath(*alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= len(file.parents):
            package = (file.parents[node.level - 1] if node.level else root).joinpath(*(node.module or "").split("."))
            yield from (package, *(package / alias.name for alias in node.names))


def _lines(tree: ast.AST) -> Iterator[int]:
    nodes = list(ast.walk(tree))
    assignments = [node for node in nodes if isinstance(node, ast.Assign) and _is_set(node.value, set())]
    names = {ast.unparse(target) for node in assignments for target in node.targets}
    names |= {f"{node.name}()" for node in nodes if isinstance(node, ast.FunctionDef) and _returns_a_set(node, names)}
    sorted_away = {id(inner) for node in nodes if _drops_the_order(node) for inner in ast.walk(node)}
    for node in nodes:
        if id(node) in sorted_away:
            continue
        if isinstance(node, ast.For | ast.comprehension) and _is_set(node.iter, names):
            yield node.iter.lineno
        elif isinstance(node, ast.Call):
            goes_through_a_set = called_name(node) in _KEEPING_THE_ORDER and any(
                _is_set(arg, names) for arg in node.args
            )
            if goes_through_a_set or called_name(node) == "hash":
                yield node.lineno


def _drops_the_order(node: ast.AST) -> bool:
    return isinstance(node, ast.SetComp) or called_name(node) in ("sorted", "set", "len")


def _returns_a_set(function: ast.FunctionDef, names: set[str]) -> bool:
    returned = (node.value for node in ast.walk(function) if isinstance(node, ast.Return) and node.value)
    return any(_is_set(value, names) for value in returned)


def _is_set(node: ast.AST, names: set[str]) -> bool:
    """`names` are those of variables that hold one, and with "()" those of functions that return one."""
    if isinstance(node, ast.IfExp):
        return _is_set(node.body, names) or _is_set(node.orelse, names)
    if isinstance(node, ast.BinOp):
        is_of_keys = isinstance(node.op, ast.BitAnd | ast.BitOr | ast.Sub) and called_name(node.left) == "keys"
        return is_of_keys or _is_set(node.left, names) or _is_set(node.right, names)
    if isinstance(node, ast.Name | ast.Attribute):
        return ast.unparse(node) in names
    if isinstance(node, ast.Set):  # numbers hash alike in every process
        return not all(isinstance(item, ast.Constant) and isinstance(item.value, int | float) for item in node.elts)
    if isinstance(node, ast.Call) and node.args and called_name(node) == "set" and called_name(node.args[0]) == "range":
        return False
    is_returned = f"{called_name(node)}()" in names
    return is_returned or isinstance(node, ast.SetComp) or called_name(node) in {"set", "frozenset", *_OF_SETS}


def called_name(node: ast.AST) -> str | None:
    if not isinstance(node, ast.Call):
        return None
    return getattr(node.func, "id", None) or getattr(node.func, "attr", None)
