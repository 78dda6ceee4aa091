"""Compares checkpoints a tensor at a time, so that memory follows the largest tensor and not the file."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

from rapidfuzz.distance import Prefix

from workbench.core.errors import brief
from workbench.core.leaf import Leaf
from workbench.core.phrases import listed
from workbench.core.provenance import Provenance
from workbench.measure.diff import Diff
from workbench.measure.gaps import Gaps
from workbench.measure.tally import require_same_structure
from workbench.targets.array_files import Tensors
from workbench.targets.array_files.roles import Role

_KEPT_BYTES = 32 << 20
_EXCERPT_ELEMENTS = 256
_TEXT_CHARACTERS = 200
_EXCERPTS = (
    f"Of the larger tensors, `elements()` has only {_EXCERPT_ELEMENTS} elements from the first difference. "
    "Counts, distances and tolerances cover them all."
)


def compare_tensors(a: Tensors, b: Tensors, labels: tuple[str, str]) -> Diff:
    """What only one side has, or has in another shape or dtype, goes into `structure_changes`."""
    provenance, gaps, room = Provenance.here(), Gaps(), _KEPT_BYTES
    parts: list[Diff] = []
    changes: list[str] = []
    for left, right in _paired(a, b, labels, changes):
        part = Diff.between([left], [right], provenance)
        if part.differing:
            gaps = gaps.plus([(left, right)])
        if left.text is None and (size := left.nbytes * (1 + bool(part.differing))) <= room:
            room -= size
        else:
            short_a, short_b = _shortened(left, right, part.first_index or 0)
            part = dataclasses.replace(part, a=[short_a], b=[short_b])
        parts.append(part)
        del left, right  # before the next are read
    first = next((part for part in parts if part.differing), None)
    unlike = [
        entry.key
        for path, entry in (a.entries | b.entries).items()
        if _is_setting(path, a, b)
        and (path not in a.entries or path not in b.entries or a.entries[path].text() != b.entries[path].text())
    ]
    return Diff(
        provenance=provenance,
        differing=sum(part.differing for part in parts),
        max_ulp=max((part.max_ulp for part in parts), default=0),
        nan_mismatches=sum(part.nan_mismatches for part in parts),
        first_path=first.first_path if first else None,
        first_index=first.first_index if first else None,
        outputs=[part.outputs[0] for part in parts],
        labels=labels,
        a=[part.a[0] for part in parts],
        b=[part.b[0] for part in parts],
        notes=[f"The settings differ in {listed([*map(brief, unlike)])}, and do not count."] * bool(unlike)
        + [_EXCERPTS] * any(part.differing and part.is_excerpt for part in parts),
        structure_changes=changes,
        gaps=gaps,
    )


def _is_setting(path: str, a: Tensors, b: Tensors) -> bool:
    return all(side.entries[path].role is Role.SETTING for side in (a, b) if path in side.entries)


def _paired(a: Tensors, b: Tensors, labels: tuple[str, str], changes: list[str]) -> Iterator[tuple[Leaf, Leaf]]:
    in_a, in_b = ({path: None for path in side.entries if not _is_setting(path, a, b)} for side in (a, b))
    for path in (path for path in in_a if path in in_b):
        left, right = ({leaf.path: leaf for leaf in side.leaves(side.entries[path])} for side in (a, b))
        if "" in left and "" in right:  # two bare arrays have nothing else to compare
            require_same_structure([left[""]], [right[""]], labels)
        for name in list(left | right):
            if name not in left or name not in right:
                changes.append(f"output{name} is only in {labels[name in right]}")
            elif left[name].layout != right[name].layout:
                was, now = left[name].describe(), right[name].describe()
                changes.append(f"output{name} is {was} in {labels[0]} and {now} in {labels[1]}")
            else:
                yield left.pop(name), right.pop(name)
    for side, label, other in ((in_a, labels[0], in_b), (in_b, labels[1], in_a)):
        changes += [f"output{path} is only in {label}" for path in side if path not in other]


def _shortened(a: Leaf, b: Leaf, start: int) -> list[Leaf]:
    """From where they first differ. A text keeps the hash of the whole."""
    if a.text is None or b.text is None:
        return [leaf.excerpt(start, _EXCERPT_ELEMENTS).on_host().copy() for leaf in (a, b)]
    start = max(Prefix.similarity(a.text, b.text) - _TEXT_CHARACTERS // 2, 0) if a.text != b.text else 0
    end = start + _TEXT_CHARACTERS
    texts = ("…" * bool(start) + text[start:end] + "…" * (end < len(text)) for text in (a.text, b.text))
    return [dataclasses.replace(leaf, text=text) for leaf, text in zip((a, b), texts, strict=True)]
