"""The rules of docs/contributing.md that import-linter cannot state."""

import re
from pathlib import Path

import pytest

import workbench

PACKAGE = Path(workbench.__file__).parent
SOURCES = {path.relative_to(PACKAGE): path.read_text() for path in PACKAGE.rglob("*.py")}


@pytest.mark.parametrize("library", ["torch", "jax", "scipy", "pandas"])
def test_only_files_named_for_a_library_use_it(library):
    use = re.compile(rf"^\s*(import|from) {library}\b|modules(\.get\(|\[)\"{library}\b", re.MULTILINE)
    assert [path for path, text in SOURCES.items() if use.search(text) and library not in str(path)] == []
