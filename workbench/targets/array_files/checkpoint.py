"""One file's results and settings, for judging a program by what it wrote."""

from __future__ import annotations

from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from workbench.core.digest import array_digest
from workbench.core.leaf import Leaf
from workbench.core.privacy import scrub
from workbench.targets.array_files.reading import TensorsInFile
from workbench.targets.array_files.roles import Role

_SHOWN_CHARACTERS = 120


@dataclass(frozen=True)
class Checkpoint:
    results: dict[str, Any] = field(default_factory=dict)
    """What decides the verdict, by keys such as "model.fc.weight": arrays, NumPy scalars and strings."""
    settings: dict[str, str] = field(default_factory=dict)
    """Settings, paths, dates, timings, metadata and generator states, without folders or secrets."""
    doubtful: set[str] = field(default_factory=set)
    """The keys of those results that may be timings. If only they differ, the answer is inconclusive."""
    refers_to: list[Path] = field(default_factory=list)
    """The files that hold the rest of its values, such as an index's shards. They were not read."""


def read_checkpoint(path: Path, *, as_digests: bool = False) -> Checkpoint:
    """It depends on this file alone. With `as_digests`, each array is a text of its dtype, shape and digest."""
    with closing(TensorsInFile(path, is_alone=True)) as tensors:
        checkpoint = Checkpoint(refers_to=tensors.refers_to)
        for entry in tensors.entries.values():
            if entry.role is Role.SETTING:
                checkpoint.settings[entry.key] = quoted_setting(entry.key, entry.text())
                continue
            for leaf in tensors.leaves(entry):
                key = entry.key + leaf.path.removeprefix(entry.path)
                while key in checkpoint.results:  # as "a.b" beside {"a": {"b": ...}}
                    key += " (again)"
                checkpoint.results[key] = _value(leaf, as_digests)
                if entry.role is Role.DOUBTFUL:
                    checkpoint.doubtful.add(key)
    return checkpoint


def quoted_setting(key: str, text: str) -> str:
    """`scrub` knows a secret by the name before it."""
    name = key.rpartition(".")[2].rpartition("@")[2]
    shown = " ".join(scrub(f"{name}={text}").partition("=")[2].split())
    return shown if len(shown) <= _SHOWN_CHARACTERS else f"{shown[: _SHOWN_CHARACTERS - 1]}…"


def _value(leaf: Leaf, as_digest: bool) -> Any:
    if leaf.text is not None:
        return leaf.text
    if as_digest and leaf.shape:
        return f"{leaf.dtype} {leaf.shape} {array_digest(leaf.bits):016x}"
    return np.asarray(leaf.bits).view(leaf.format.dtype).reshape(leaf.shape)[()]
