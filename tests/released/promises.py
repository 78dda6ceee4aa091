"""A released promise is a line in a text file, about names that the docs show. Today's code must keep each one."""

import inspect
import re
from pathlib import Path

FOLDER = Path(__file__).parent


def broken(name, promises):
    return set((FOLDER / name).read_text(encoding="utf-8").splitlines()) - set(promises)


OTHERWISE_MEANT = {"highest", "lowest", "here"}
"""Words in the docs' code that are also the names of internals."""


def documented_names():
    pages = [FOLDER.parents[1] / "README.md", *(FOLDER.parents[1] / "docs").glob("*.md")]
    text = "\n".join(page.read_text(encoding="utf-8") for page in pages if page.name != "contributing.md")
    code = " ".join(re.findall(r"```.*?```|`[^`]+`", text, re.DOTALL))
    return set(re.findall(r"\w+", code)) - OTHERWISE_MEANT


def is_documented(promise, names):
    """Whether the docs show each attribute, column and JSON key in it."""
    path = promise.rpartition(" => ")[2].partition("(")[0].partition(" ")[0]
    return names.issuperset(re.findall(r"(?:\.|\[')(\w+)", path))


def extend(name, promises):
    """Adds today's promises, and removes none."""
    names = documented_names()
    promises = [promise for promise in promises if is_documented(promise, names)]
    path = FOLDER / name
    lines = [*(path.read_text(encoding="utf-8").splitlines() if path.exists() else ()), *promises]
    path.write_text("".join(f"{line}\n" for line in dict.fromkeys(lines)), encoding="utf-8")


def signature_lines(name, function):
    """A line for the name, and one for each parameter with its position and default."""
    parameters = list(inspect.signature(function).parameters.values()) if function else []
    required = [p.name for p in parameters if p.default is p.empty and "VAR" not in p.kind.name]
    yield f"{name}({', '.join(required)})"
    for position, p in enumerate(parameters):
        if p.default is not p.empty:
            default = "…" if callable(p.default) or len(repr(p.default)) > 80 else repr(p.default)
            yield f"{name} {'keyword' if p.kind is p.KEYWORD_ONLY else position} {p.name}={default}"
