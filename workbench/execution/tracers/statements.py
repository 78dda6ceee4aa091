"""The statements and loops of a source file, by line."""

from __future__ import annotations

import ast
import functools
import linecache
from dataclasses import dataclass
from types import CodeType

_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")
_LOOPS = (ast.For, ast.AsyncFor, ast.While)
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


@dataclass(frozen=True)
class Statement:
    """A simple statement, or the header of a compound one."""

    line: int
    text: str
    names: frozenset[str] | None = None
    """None where the source is not known."""
    loops: tuple[int, ...] = ()
    """The loops of its function that it is in, outermost first, each by the first line of its body."""
    opens: int | None = None
    """The loop that it is the header of."""

    @property
    def is_whole_loop(self) -> bool:
        """Whether it is a loop written on one line."""
        return self.loops[-1:] == (self.line,) and self.text.startswith(("for ", "while "))


def statement_at(code: CodeType, line: int) -> Statement:
    return _statements(code.co_filename, code).get(line) or Statement(line, "")


@functools.lru_cache(maxsize=256)
def _statements(filename: str, code: CodeType) -> dict[int, Statement]:
    """`code` is in the key only so that a file which was edited and loaded again is read again."""
    linecache.checkcache(filename)
    return _parsed("".join(linecache.getlines(filename)))


@functools.lru_cache(maxsize=32)
def _parsed(source: str) -> dict[int, Statement]:
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return {}
    found: dict[int, Statement] = {}
    lines = source.split("\n")

    def visit(node: ast.AST, loops: tuple[int, ...]) -> None:
        blocks = {name: block for name in _BLOCKS if (block := getattr(node, name, None))}
        inner = () if isinstance(node, _SCOPES) else loops
        repeated = (*loops, node.body[0].lineno) if isinstance(node, _LOOPS) else inner
        if isinstance(node, ast.stmt):
            header = [
                part for part in ast.iter_child_nodes(node) if not any(part in block for block in blocks.values())
            ]
            parts = [each for part in header for each in ast.walk(part)]
            ends = [getattr(each, "end_lineno", 0) for each in parts] if blocks else [node.end_lineno or 0]
            last = max([node.lineno, *ends])
            names = frozenset(each.id for each in parts if isinstance(each, ast.Name))
            text = "\n".join(
                line[node.col_offset :] if line[: node.col_offset].isspace() else line
                for line in lines[node.lineno - 1 : last]
            )
            opens = repeated[-1] if isinstance(node, _LOOPS) else None
            for line in range(node.lineno, last + 1):  # statements that share a line count as one
                shared = (found[line].names or frozenset()) if line in found else frozenset()
                found[line] = Statement(node.lineno, text.strip(), names | shared, loops, opens)
        for name, block in blocks.items():
            for child in block:
                visit(child, repeated if name == "body" else inner)

    visit(tree, ())
    return found
