"""Compares studies and sweeps, such as those saved on two machines, by their first runs."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any

from workbench.core.arrays import on_device
from workbench.core.digest import output_digest
from workbench.core.errors import WorkbenchError
from workbench.core.folds.tally import leaf_digest, require_same_structure
from workbench.core.leaf import Leaf
from workbench.core.provenance import Provenance, least_direct
from workbench.core.result import Result
from workbench.core.values.outputs import flatten
from workbench.measure import wording
from workbench.measure.comparing.diff import Diff
from workbench.measure.study import Study
from workbench.measure.sweep import Sweep


@dataclass(frozen=True)
class _Side:
    provenance: Provenance
    leaves: list[Leaf]
    digests: dict[str, str]
    """Of whole outputs, by setting, also where `leaves` are excerpts."""
    studies: list[Study]


def compare_results(a: Any, b: Any, labels: tuple[str, str] | None = None) -> Diff:
    """Either side may also be a plain output."""
    left, right = _side(a), _side(b)
    left, right = _as_far_as_covered(left, right), _as_far_as_covered(right, left)
    devices = left.provenance.device, right.provenance.device
    labels = labels or (devices if devices[0] != devices[1] else ("a", "b"))
    if left.digests.keys() != right.digests.keys():
        lone = min(left.digests.keys() ^ right.digests.keys(), key=lambda setting: (not setting, setting))
        raise WorkbenchError(
            f"Only one of {labels[0]} and {labels[1]} has the setting {lone}. "
            "Compare sweeps over the same settings, or one of each sweep's .studies."
        )
    require_same_structure(left.leaves, right.leaves, labels)
    others = {leaf.path: leaf for leaf in right.leaves}
    shared = [_shared_stretch(leaf, others[leaf.path]) for leaf in left.leaves]
    source = least_direct([left.provenance, right.provenance]).source
    versions = {name: version for name, version in left.provenance.versions.items() if _has(right, name, version)}
    provenance = Provenance(source, " and ".join(dict.fromkeys(devices)), versions=versions)
    diff = Diff.between([pair[0] for pair in shared], [pair[1] for pair in shared], provenance, labels)
    return dataclasses.replace(diff, digests_equal=left.digests == right.digests, notes=_notes(left, right, labels))


def _as_far_as_covered(side: _Side, other: _Side) -> _Side:
    """A stored study of a program may cover only its named outputs, and is then matched by those."""
    if len(side.studies) != 1 or len(other.studies) != 1 or other.studies[0].verbatim_digest is not None:
        return side
    if side.studies[0].verbatim_digest != other.studies[0].digest:
        return side
    return dataclasses.replace(side, leaves=other.leaves, digests=other.digests)


def _has(side: _Side, name: str, version: str) -> bool:
    return side.provenance.versions.get(name) == version


def _side(value: Any) -> _Side:
    if isinstance(value, Study):
        return _Side(value.provenance, value._leaves(0), {"": value.digest}, [value])
    if isinstance(value, Sweep):
        names = (", ".join(f"{name}={item!r}" for name, item in sorted(row.items())) for row in value.settings)
        studies = dict(zip(names, value.studies, strict=False))
        leaves = [
            dataclasses.replace(leaf, path=f"[{name}]{leaf.path}")
            for name, study in studies.items()
            for leaf in study._leaves(0)
        ]
        return _Side(value.provenance, leaves, {name: study.digest for name, study in studies.items()}, value.studies)
    if isinstance(value, Result):
        raise WorkbenchError(
            f"A {type(value).__name__} cannot be compared bit by bit. Give outputs, studies or sweeps; "
            "for traces, use compare_traces."
        )
    leaves = flatten(value)
    digest = output_digest((leaf.layout, leaf_digest(leaf)) for leaf in leaves)
    return _Side(Provenance.here(gpu=any(on_device(leaf.bits) for leaf in leaves)), leaves, {"": digest}, [])


def _shared_stretch(a: Leaf, b: Leaf) -> tuple[Leaf, Leaf]:
    start = max(a.start, b.start)
    count = max(min(a.start + a.size, b.start + b.size) - start, 0)
    return a.excerpt(start, count), b.excerpt(start, count)


def _notes(left: _Side, right: _Side, labels: tuple[str, str]) -> list[str]:
    notes = [_stability(side, label) for side, label in zip((left, right), labels, strict=True) if side.studies]
    for side, label in zip((left, right), labels, strict=True):  # they name what a study left out of its output
        notes += dict.fromkeys(f"{label}: {note}" for study in side.studies for note in study.notes)
    if left.studies and right.studies:
        changes = wording.environment_changes(left.provenance, right.provenance)
        notes.append(f"What differs around them: {changes}." if changes else "Device and versions are the same.")
        one, other = left.studies[0], right.studies[0]
        if one.title != other.title:
            notes.append(f"They are studies of different things: {one.title} and {other.title}.")
        elif len(left.studies) == 1 and one.parameters != other.parameters:
            notes.append(f"Their parameters differ: {one.parameters} and {other.parameters}.")
    return notes


def _stability(side: _Side, label: str) -> str:
    lead = f"{label} ({side.provenance.source})"
    if all(study.reproducible for study in side.studies):
        return f"{lead}: {wording.identical_in(min(study.runs for study in side.studies))}."
    if all(study.reproducible or study.inconclusive for study in side.studies):
        return f"{lead} is inconclusive: {next(study.inconclusive for study in side.studies if study.inconclusive)}."
    return f"{lead} varies from run to run, so its run 0, compared here, is only one of its results."
