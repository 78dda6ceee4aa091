"""Compares two runs launch by launch, by the digests that the injected library logged."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from workbench.core.usercode import UserCode
from workbench.diagnosis.audit.rows import ProcessTally, Row, Symptom
from workbench.diagnosis.audit.signatures import short_name
from workbench.execution.injection.logs import ProcessLog, Role


class Parting(NamedTuple):
    row: Row
    """It has a symptom only if the launch itself is to blame."""
    note: str


class _Gap(NamedTuple):
    launch: int
    reason: Symptom | str | None
    """None if one of the two processes ends there."""


def first_parting(one: list[ProcessLog], other: list[ProcessLog], user: UserCode) -> Parting | None:
    """None if every launch that both runs have digests of left the same memory.

    Of several processes, it tells of the one that differs earliest, since the others may have the difference from it.
    """
    numbers = {log.process: number for number, log in enumerate(log for log in one if log.has_work)}
    left, right = _by_role(one), _by_role(other)
    if {role: len(logs) for role, logs in left.items()} != {role: len(logs) for role, logs in right.items()}:
        return Parting(Row(), "The second of two runs has other processes on the GPU than the first.")
    gaps = [gap for role in left for gap in _gaps(left[role], right[role])]
    if not gaps:
        return None
    log, (launch, reason) = min(gaps, key=lambda pair: (pair[1].launch, pair[1].reason is not Symptom.RUNS_PART))
    tally, where = ProcessTally(log, numbers[log.process], user), f" on {log.role}" if str(log.role) else ""
    if reason is None:
        note = f"Two runs agree for {launch:,} launches{where}, after which only one goes on."
        return Parting(tally.place(Row(), launch - 1), note)
    row = tally.place(Row(launches=1, checked=1), launch)
    if reason is Symptom.RUNS_PART:
        row.symptom, row.runs, row.distinct = Symptom.RUNS_PART, 2, 2
    text = reason.value if isinstance(reason, Symptom) else reason
    name = short_name(row.kernel or "")
    return Parting(row, f"Two runs first part{where} at launch {launch:,}, of `{name}`: {text}.")


def _by_role(logs: list[ProcessLog]) -> dict[Role, list[ProcessLog]]:
    found = defaultdict(list)
    for log in logs:
        if log.entries["launch"]:
            found[log.role].append(log)
    return found


def _gaps(left: list[ProcessLog], right: list[ProcessLog]) -> Iterator[tuple[ProcessLog, _Gap]]:
    """Among processes of one role, as in a pool, those that agree for longest are each other's counterparts."""
    pairs = [(_first_gap(a, b), a, b) for a in left for b in right]
    paired_left, paired_right = set(), set()
    for gap, a, b in sorted(pairs, key=lambda pair: -pair[0].launch if pair[0] else -math.inf):
        if a.process in paired_left or b.process in paired_right:
            continue
        paired_left.add(a.process)
        paired_right.add(b.process)
        if gap is not None:
            yield a, gap


def _first_gap(a: ProcessLog, b: ProcessLog) -> _Gap | None:
    digests, lengths = (a.by_launch("digests"), b.by_launch("digests")), {len(log.entries["launch"]) for log in (a, b)}
    for launch in range(min(lengths)):
        if (reason := _difference(a, b, launch, [each.get(launch) for each in digests])) is not None:
            return _Gap(launch, reason)
    return _Gap(min(lengths), None) if len(lengths) > 1 else None


def _difference(
    a: ProcessLog, b: ProcessLog, launch: int, digests: list[dict[str, int] | None]
) -> Symptom | str | None:
    if a.kernel_of(launch) != b.kernel_of(launch):
        return "the other run launches another kernel there, or another grid"
    left, right = digests
    if left is None or right is None or left["after"] == right["after"]:
        return None
    if left["before"] != right["before"]:
        return "memory differs before it already, so look at what the host copied to the GPU"
    if left["arguments"] != right["arguments"]:
        return "it is given other arguments or constants, so look at how the host computes those"
    if left.get("unseen"):
        return "it is given memory of a CUDA graph, or of another process or GPU, so look at what wrote that"
    return Symptom.RUNS_PART
