"""A released promise is a line in a text file. Today's code must still make every one of them."""

import inspect
from pathlib import Path

FOLDER = Path(__file__).parent


def broken(name, promises):
    return set((FOLDER / name).read_text(encoding="utf-8").splitlines()) - set(promises)


def extend(name, promises):
    """Adds today's promises, and removes none."""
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
