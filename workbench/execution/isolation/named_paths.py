"""The paths that a command names."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from workbench.execution.isolation.write_guard import is_of_the_system

_PATH = re.compile(r"(?<![\w./:-])(?:/|\.\./)[\w.@+%~/-]+")
_OUTPUT_VARIABLE = re.compile(r"(?:^|_)(?:OUT|OUTPUT|OUTDIR|RESULTS?|CKPT|CHECKPOINTS?|SAVE|LOG_?DIR|SCRATCH)(?:_|$)")


def named_paths(words: Sequence[str], environment: Mapping[str, str], working: Path) -> list[Path]:
    """The files and folders that the arguments, or a variable such as OUTPUT_DIR, name. Programs are left out."""
    texts = [*words[1:], *(text for name, text in environment.items() if names_an_output(name))]
    paths = {Path(os.path.realpath(working / name)) for text in texts for name in paths_in(text)}
    return sorted(path for path in paths if _may_hold_results(path))


def names_an_output(variable: str) -> bool:
    return _OUTPUT_VARIABLE.search(variable) is not None


def paths_in(word: str) -> Iterator[str]:
    """What may be a path: the word, the value of `--name=value`, and each path within a line for a shell."""
    for whole in (word, word.partition("=")[2]):
        if whole and "\n" not in whole and (os.path.lexists(whole) or " " not in whole or whole.startswith("/")):
            yield whole
    for path in _PATH.findall(word):
        if os.path.exists(Path(*Path(path).parts[:2])):  # or it is no path, as in `a /2`
            yield path


def _may_hold_results(path: Path) -> bool:
    is_program = os.path.isfile(path) and os.access(path, os.X_OK)
    return len(path.parts) > 1 and not is_program and not is_of_the_system(path)
