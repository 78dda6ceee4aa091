"""What one run gave."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from workbench.core.arrays import on_device, to_host
from workbench.core.digest import Layout, output_digest
from workbench.core.folds.tally import start_fold
from workbench.core.leaf import Leaf
from workbench.core.phrases import listed
from workbench.core.privacy import described
from workbench.core.values.outputs import flatten
from workbench.execution.controls.control import Control, Report

_SMALL_BYTES = 1 << 18
_MOST_LEAVES = 32
_SENT_LANES = 1 << 15
_INDEX = re.compile(r"\[\d+\]")


@dataclass(eq=False)
class Outcome:
    """A copy of the output. An exception is an outcome too, with its type as the only leaf."""

    leaves: dict[str, Leaf]
    digests: dict[str, tuple[Layout, int]]
    on_gpu: bool = False
    raised: Exception | None = None
    seconds: float = 0.0
    """Until the call returned. Its work on the GPU may have gone on."""
    other_threads_seconds: float = 0.0
    reports: dict[type, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    has_output: bool = True
    inconclusive: str | None = None
    """Why equal outputs would not show that the runs so far agreed."""
    failure: str | None = None
    """The last words of a program that has failed under these conditions."""

    @classmethod
    def of(cls, output: Any, may_merge: bool = True) -> Self:
        leaves = flatten(output)
        outcome = cls({}, {}, any(on_device(leaf.bits) for leaf in leaves))
        if placeholders := [leaf.path for leaf in leaves if leaf.is_placeholder]:
            outcome.notes = [f"Not compared: {output_names(placeholders)}."]
        for leaf in merged(leaves) if may_merge and len(leaves) > _MOST_LEAVES else leaves:
            fold = start_fold(leaf.on_host() if leaf.nbytes <= _SMALL_BYTES else leaf)
            outcome.leaves[leaf.path], outcome.digests[leaf.path] = fold.first, (leaf.layout, fold.digest)
        return outcome

    @classmethod
    def of_error(cls, error: Exception) -> Outcome:
        outcome = cls.of({"raised": type(error).__name__})
        outcome.raised = error
        return outcome

    def report(self, kind: type[Control[Report]]) -> Report:
        """What the control of this type saw; an empty report if there was none."""
        return self.reports[kind] if kind in self.reports else kind.new_report()

    @property
    def error(self) -> str | None:
        return None if self.raised is None else described(self.raised)

    @cached_property
    def digest(self) -> str:
        return output_digest(self.digests.values())

    @property
    def nbytes(self) -> int:
        return sum(leaf.nbytes for leaf in self.leaves.values())

    def share_values_of(self, equal: Outcome) -> None:
        """Drop our own, so that memory does not grow with the runs."""
        self.leaves = equal.leaves

    def leaves_to_measure(self) -> list[Leaf]:
        return [leaf.on_host() for leaf in self.leaves.values()]

    def sampled(self) -> Outcome:
        """Small enough to send to another process: the whole output's digests, and a sample of its values."""
        leaves = {}
        for path, leaf in self.leaves.items():
            rows = leaf.bits.reshape(-1, leaf.format.lanes)[:: leaf.bits.size // _SENT_LANES + 1]
            leaves[path] = Leaf(path, leaf.dtype, leaf.shape, to_host(rows.ravel()))
        return Outcome(leaves, self.digests, self.on_gpu)


def family_of(leaf: Leaf) -> str:
    """One name for the like items of a list."""
    return f"{_INDEX.sub('[:]', leaf.path)} ({leaf.dtype})"


def merged(leaves: Iterable[Leaf]) -> list[Leaf]:
    """The leaves of each family, end to end."""
    families = defaultdict(list)
    for leaf in leaves:
        families[family_of(leaf)].append(leaf)
    return [members[0] if len(members) == 1 else _joined(name, members) for name, members in families.items()]


def _joined(path: str, leaves: list[Leaf]) -> Leaf:
    bits = np.concatenate([to_host(leaf.bits) for leaf in leaves])
    return Leaf(path, leaves[0].dtype, (bits.size // leaves[0].format.lanes,), bits)


def varying_paths(outcomes: list[Outcome]) -> list[str]:
    paths = dict.fromkeys(path for outcome in outcomes for path in outcome.digests)
    return [path for path in paths if len({outcome.digests.get(path) for outcome in outcomes}) > 1]


def output_names(paths: Iterable[str]) -> str:
    return listed([f"`output{path}`" for path in paths])
