"""The rules of docs/contributing.md that import-linter cannot state."""

import ast
import re
from collections import defaultdict
from pathlib import Path

import pytest

import workbench

PACKAGE = Path(workbench.__file__).parent
SOURCES = {path.relative_to(PACKAGE): path.read_text() for path in PACKAGE.rglob("*.py")}


def test_no_two_classes_share_a_name():
    homes = defaultdict(list)
    for path, text in SOURCES.items():
        for node in ast.parse(text).body:
            if isinstance(node, ast.ClassDef):
                homes[node.name].append(str(path))
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}


@pytest.mark.parametrize("library", ["torch", "jax", "scipy", "pandas"])
def test_only_files_named_for_a_library_use_it(library):
    use = re.compile(rf"^\s*(import|from) {library}\b|modules(\.get\(|\[)\"{library}\b", re.MULTILINE)
    assert [path for path, text in SOURCES.items() if use.search(text) and library not in str(path)] == []
