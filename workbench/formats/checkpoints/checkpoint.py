"""One file's results and settings, for judging a program by what it wrote."""

from __future__ import annotations

from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from workbench.core.digest import array_digest
from workbench.core.leaf import Leaf
from workbench.formats.checkpoints.entries import quoted
from workbench.formats.checkpoints.reading import TensorsInFile
from workbench.formats.checkpoints.roles import Role


@dataclass(frozen=True)
class Checkpoint:
    results: dict[str, Any] = field(default_factory=dict)
    """What decides the verdict, by keys such as "model.fc.weight": arrays, NumPy scalars and strings."""
    settings: dict[str, str] = field(default_factory=dict)
    """Settings, paths, dates, timings, metadata and generator states, without folders or secrets."""
    doubtful: set[str] = field(default_factory=set)
    """The keys of those results that may be timings or settings. If only they differ, the answer is inconclusive."""
    refers_to: list[Path] = field(default_factory=list)
    """The files that hold the rest of its values, such as an index's shards. They were not read."""


def read_checkpoint(path: Path, *, as_digests: bool = False) -> Checkpoint:
    """It depends on this file alone. With `as_digests`, each array is a text of its dtype, shape and digest."""
    with closing(TensorsInFile(path, is_alone=True)) as tensors:
        checkpoint = Checkpoint(refers_to=tensors.refers_to)
        for entry in tensors.entries.values():
            if entry.role is Role.SETTING:
                checkpoint.settings[_unused(entry.key, checkpoint.settings)] = quoted(entry.key, entry.text())
                continue
            for leaf in tensors.leaves(entry):
                key = _unused(entry.key + leaf.path.removeprefix(entry.path), checkpoint.results)
                checkpoint.results[key] = _value(key, leaf, as_digests)
                if entry.role is Role.DOUBTFUL:
                    checkpoint.doubtful.add(key)
    return checkpoint


def _unused(key: str, taken: dict[str, Any]) -> str:
    while key in taken:  # as "a.b" beside {"a": {"b": ...}}
        key += " (again)"
    return key


def _value(key: str, leaf: Leaf, as_digest: bool) -> Any:
    if leaf.text is not None:
        shown = quoted(key, leaf.text)
        return shown if shown == leaf.text else f"{shown} (digest {leaf.bits.tobytes().hex()})"
    if as_digest and leaf.shape:
        return f"{leaf.dtype} {leaf.shape} {array_digest(leaf.bits):016x}"
    return np.asarray(leaf.bits).view(leaf.format.dtype).reshape(leaf.shape)[()]
