"""Compares two runs launch by launch, by the digests that the injected library logged."""

from __future__ import annotations

from typing import NamedTuple

from workbench.injection.logs import ProcessLog
from workbench.locating.rows import ProcessTally, Row, Symptom
from workbench.locating.signatures import short_name
from workbench.usercode import UserCode


class Parting(NamedTuple):
    row: Row
    """It has a symptom only if the launch itself is to blame."""
    note: str


def first_parting(one: list[ProcessLog], other: list[ProcessLog], user: UserCode) -> Parting | None:
    """None if every launch that both runs have digests of left the same memory."""
    launching = ([log for log in logs if log.entries["launch"]] for logs in (one, other))
    for process, (a, b) in enumerate(zip(*launching, strict=False)):
        digests, lengths = (
            (a.by_launch("digests"), b.by_launch("digests")),
            [len(log.entries["launch"]) for log in (a, b)],
        )
        for launch in range(min(lengths)):
            if (reason := _difference(a, b, launch, [each.get(launch) for each in digests])) is None:
                continue
            row = ProcessTally(a, process, user).place(Row(launches=1, checked=1), launch)
            if reason is Symptom.RUNS_PART:
                row.symptom, row.runs, row.distinct = Symptom.RUNS_PART, 2, 2
            text = reason.value if isinstance(reason, Symptom) else reason
            return Parting(
                row, f"Two runs first part at launch {launch:,}, of `{short_name(row.kernel or '')}`: {text}."
            )
        if lengths[0] != lengths[1]:
            row = ProcessTally(a, process, user).place(Row(), min(lengths) - 1)
            return Parting(row, f"Two runs agree for {min(lengths):,} launches, after which only one goes on.")
    return None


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
    return Symptom.RUNS_PART
