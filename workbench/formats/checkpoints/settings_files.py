"""Text files of settings beside a checkpoint, such as `config.json` and `hparams.yaml`."""

from __future__ import annotations

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from workbench.formats.checkpoints import roles
from workbench.formats.checkpoints.reading import Tensors
from workbench.formats.text_file import TextFile

_SUFFIXES = (".json", ".yaml", ".yml", ".toml")
_MAX_BYTES = 16 << 20
_ASSIGNMENT = re.compile(r"""[\s-]*["']?([^\s:="']+)["']?\s*[:=](?:\s+|$)(.*)""")


def settings_in(path: Path) -> Tensors | None:
    """None unless its name says that it holds settings. A result among them still counts."""
    if path.suffix.lower() not in _SUFFIXES or not roles.names_settings(path.stem):
        return None
    text = "".join(TextFile(path, _MAX_BYTES, "Compare it by itself.").text())
    try:
        content = json.loads(text)
    except (ValueError, RecursionError):
        content = _assignments(text)
    return Tensors(content, in_settings=True)


def _assignments(text: str) -> dict[str, Any]:
    """A line that assigns nothing, such as an item of a list, goes with the one before."""
    values: dict[str, list[Any]] = {}
    name = "text"
    for line in filter(str.strip, text.splitlines()):
        value: Any = line.strip().removeprefix("- ")
        if assignment := _ASSIGNMENT.fullmatch(line.rstrip()):
            name, value = assignment.groups()
        with suppress(ValueError):
            value = float(value)
        values.setdefault(name, []).append(value)
    return {name: items if len(items) > 1 else items[0] for name, items in values.items()}
