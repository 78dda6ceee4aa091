"""Compares checkpoints a tensor at a time, so that memory follows the largest tensor and not the file."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

from rapidfuzz.distance import Prefix

from workbench.core.errors import WorkbenchError, brief
from workbench.core.folds.statistics import LeafStatistics
from workbench.core.folds.tally import require_same_structure
from workbench.core.leaf import Leaf
from workbench.core.phrases import listed
from workbench.core.provenance import Provenance
from workbench.formats.checkpoints import Entry, Role, Tensors, quoted
from workbench.measure.comparing.diff import CutTensor, Diff, SettingChange
from workbench.measure.comparing.gaps import GapSearch, widest_places
from workbench.measure.comparing.pair_fold import PairFold
from workbench.measure.comparing.selection import Selection

_KEPT_BYTES = 32 << 20
_EXCERPT_ELEMENTS = 256
_TEXT_CHARACTERS = 200
_EXCERPTS = (
    f"Of the larger tensors, `elements()` has only {_EXCERPT_ELEMENTS} elements from the first difference. "
    "Counts, distances and tolerances cover them all."
)


def compare_tensors(a: Tensors, b: Tensors, labels: tuple[str, str], selection: Selection) -> Diff:
    comparison = Comparison(labels, selection)
    comparison.add(a, b)
    if unused := selection.unused():
        keys = listed([entry.key for entry in a.entries.values()], 12)
        raise WorkbenchError(f"{brief(unused[0])} names no key in {labels[0]} or {labels[1]}. Their keys are {keys}.")
    diff = comparison.diff()
    if diff.ignored and not (diff.outputs or diff.structure_changes):
        raise WorkbenchError(f"Nothing is left to compare without {listed(diff.ignored)}. Ignore less.")
    return diff


class Comparison:
    """Gathers one `Diff`, of two files or of the files in two folders."""

    def __init__(self, labels: tuple[str, str], selection: Selection) -> None:
        self.labels, self.selection = labels, selection
        self.changes: list[str] = []
        """What only one side has, or has in another shape or dtype."""
        self.differing: list[str] = []
        self.doubtful: list[str] = []
        """The keys that differ, of results and of what may be none."""
        self.settings: list[SettingChange] = []
        self.ignored: list[str] = []
        self._provenance, self._gaps, self._room = Provenance.here(), GapSearch(), _KEPT_BYTES
        self._outputs: list[LeafStatistics] = []
        self._kept: list[tuple[Leaf, Leaf]] = []
        self._cut: dict[str, CutTensor] = {}
        self._first: tuple[str, int] | None = None

    def add(self, a: Tensors, b: Tensors, file: str = "") -> None:
        """`file` is the name that both have within their folders."""
        prefix = f"[{file!r}]" if file else ""
        for path, entry in _in_order(a, b):
            sides = a.entries.get(path), b.entries.get(path)
            key = f"{file}:{entry.key}" if file else entry.key
            role = self.selection.role(key, path, {side.role for side in sides if side})
            if role is None:
                self.ignored.append(key)
            elif role is Role.SETTING:
                self._add_setting(key, *sides)
            elif sides[0] is None or sides[1] is None:
                self.changes.append(f"output{prefix}{path} is only in {self.labels[sides[0] is None]}")
            else:
                pairs = self._paired(a.leaves(sides[0]), b.leaves(sides[1]), prefix)
                if sum(self._add_leaves(key, left, right) for left, right in pairs):
                    (self.doubtful if role is Role.DOUBTFUL else self.differing).append(key)

    def diff(self) -> Diff:
        spreads = [leaf.spread for leaf in self._outputs]
        has_excerpts = any(spread.changed and a.is_excerpt for spread, (a, _) in zip(spreads, self._kept, strict=True))
        first_path, first_index = self._first or (None, None)
        return Diff(
            provenance=self._provenance,
            differing=sum(spread.changed for spread in spreads),
            max_ulp=max((spread.max_ulp for spread in spreads), default=0),
            nan_mismatches=sum(spread.nan_elements for spread in spreads),
            first_path=first_path,
            first_index=first_index,
            outputs=self._outputs,
            labels=self.labels,
            a=[a for a, _ in self._kept],
            b=[b for _, b in self._kept],
            notes=[_EXCERPTS] if has_excerpts else [],
            structure_changes=self.changes,
            gaps=self._gaps.gaps(),
            cut_tensors=self._cut,
            settings=self.settings,
            ignored=self.ignored,
            doubtful=[] if self.differing else self.doubtful,
        )

    def _add_setting(self, key: str, a: Entry | None, b: Entry | None) -> None:
        texts = [side.text() if side else None for side in (a, b)]
        if texts[0] != texts[1]:
            self.settings.append(SettingChange(key, *(text and quoted(key, text) for text in texts)))

    def _paired(self, a: list[Leaf], b: list[Leaf], prefix: str) -> Iterator[tuple[Leaf, Leaf]]:
        left, right = (
            {prefix + leaf.path: dataclasses.replace(leaf, path=prefix + leaf.path) for leaf in side} for side in (a, b)
        )
        if "" in left and "" in right:  # two bare arrays have nothing else to compare
            require_same_structure([left[""]], [right[""]], self.labels)
        for name in left | right:
            if name not in left or name not in right:
                self.changes.append(f"output{name} is only in {self.labels[name in right]}")
            elif left[name].layout != right[name].layout:
                was, now = left[name].describe(), right[name].describe()
                self.changes.append(f"output{name} is {was} in {self.labels[0]} and {now} in {self.labels[1]}")
            else:
                yield left[name], right[name]

    def _add_leaves(self, key: str, a: Leaf, b: Leaf) -> int:
        """Returns the number of elements that differ."""
        a, b = a.on_host(), b.on_host()
        is_cut = a.text is None and 2 * a.nbytes > self._room  # if it differs
        search, widest = GapSearch() if is_cut else self._gaps, (a, b)
        if (a.format.lanes == 1 and a.text is None) or (a.text is not None and a.bits[0] == b.bits[0]):
            fold = PairFold(a, b, search)
            statistics, first_index, widest = fold.statistics(), fold.first_index, fold.widest_chunk()
        else:
            part = Diff.between([a], [b], self._provenance)
            statistics, first_index = part.outputs[0], part.first_index
            search.add(a, b)
        if is_cut and first_index is not None:
            (place,) = widest_places(*widest, 1)
            self._cut[a.path] = CutTensor(search.gaps(), a.excerpt(place, 1).copy(), b.excerpt(place, 1).copy())
            self._gaps.add_gaps(search.gaps())
        self._outputs.append(statistics)
        if first_index is not None and self._first is None:
            self._first = a.path, first_index
        size = a.nbytes if first_index is None else 2 * a.nbytes
        if a.text is None and size <= self._room:
            self._room -= size
            kept = a.copy()
            self._kept.append((kept, kept if first_index is None else b.copy()))
        else:
            self._kept.append(_shortened(key, a, b, first_index or 0))
        return statistics.spread.changed


def _in_order(a: Tensors, b: Tensors) -> list[tuple[str, Entry]]:
    """What both have comes first."""
    return sorted(
        (a.entries | b.entries).items(), key=lambda item: item[0] not in a.entries or item[0] not in b.entries
    )


def _shortened(key: str, a: Leaf, b: Leaf, start: int) -> tuple[Leaf, Leaf]:
    """From where they first differ. A text keeps the hash of the whole."""
    if a.text is None or b.text is None:
        return a.excerpt(start, _EXCERPT_ELEMENTS).copy(), b.excerpt(start, _EXCERPT_ELEMENTS).copy()
    start = max(Prefix.similarity(a.text, b.text) - _TEXT_CHARACTERS // 2, 0) if a.text != b.text else 0
    left, right = (quoted(key, text, start, _TEXT_CHARACTERS) for text in (a.text, b.text))
    return dataclasses.replace(a, text=left), dataclasses.replace(b, text=right)
