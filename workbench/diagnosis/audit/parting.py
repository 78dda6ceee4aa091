"""Says at which launch two watched runs diverge, and what that points to."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from workbench.core.cuda.cxx_names import short_name
from workbench.core.usercode import UserCode
from workbench.diagnosis.audit.rows import ProcessTally, Row, Symptom
from workbench.execution.injection.logs import ProcessLog
from workbench.execution.tracers.divergence import Divergence, counterparts
from workbench.execution.tracers.kernels import ARGUMENTS, BEFORE, recording_of
from workbench.execution.tracers.tracer import Recording

_OTHER_INPUTS = {
    BEFORE: "memory differs before it already, so look at what the host copied to the GPU",
    ARGUMENTS: "it is given other arguments or constants, so look at how the host computes those",
}
_OTHER_KERNEL = "the other run launches another kernel there, or another grid"
_UNSEEN = "it is given memory of a CUDA graph, or of another process or GPU, so look at what wrote that"


class Parting(NamedTuple):
    row: Row
    """It has a symptom only if the launch itself is to blame."""
    note: str


class _Gap(NamedTuple):
    log: ProcessLog
    launch: int
    reason: Symptom | str | None
    """None if one of the two processes ends there."""
    optimizer_step: int | None = None


def first_parting(one: list[ProcessLog], other: list[ProcessLog], user: UserCode) -> Parting | None:
    """None if every launch that both runs have digests of left the same memory.

    Of several processes, it tells of the one that differs earliest, since the others may have the difference from it.
    """
    launching = [log for log in one if log.entries["launch"]]
    left, right = list(map(recording_of, launching)), [recording_of(log) for log in other if log.entries["launch"]]
    if Counter(each.role for each in left) != Counter(each.role for each in right):
        return Parting(Row(), "The second of two runs has other processes on the GPU than the first.")
    logs = {id(recording): log for recording, log in zip(left, launching, strict=True)}
    gaps = [gap for a, b, found in counterparts(left, right) if (gap := _gap(logs[id(a)], a, b, found))]
    if not gaps:
        return None
    log, launch, reason, step = min(gaps, key=lambda gap: (gap.launch, gap.reason is not Symptom.RUNS_PART))
    tally = ProcessTally(log, [each.process for each in one if each.has_work].index(log.process), user)
    where = f" on {log.role}" if str(log.role) else ""
    if reason is None:
        note = f"Two runs agree for {launch:,} launches{where}, after which only one goes on."
        return Parting(tally.describe(Row(), launch - 1), note)
    row = tally.describe(Row(launches=1, checked=1), launch)
    if reason is Symptom.RUNS_PART:
        row.symptom, row.runs, row.distinct = Symptom.RUNS_PART, 2, 2
    where += "" if step is None else f" in step {step:,},"
    text = reason.value if isinstance(reason, Symptom) else reason
    name = short_name(row.place.kernel or "")
    return Parting(row, f"Two runs first diverge{where} at launch {launch:,}, of `{name}`: {text}.")


def _gap(log: ProcessLog, a: Recording, b: Recording, found: Divergence | None) -> _Gap | None:
    if found is None:
        return None if len(a.steps) == len(b.steps) else _Gap(log, min(len(a.steps), len(b.steps)), None)
    if found.variable is None:
        return _Gap(log, found.index + 1, _OTHER_KERNEL, a.steps[found.index + 1].optimizer_step)
    ours, theirs = (each.steps[found.index].changed or {} for each in (a, b))
    reasons: list[Symptom | str] = [text for name, text in _OTHER_INPUTS.items() if ours[name] != theirs[name]]
    reasons.append(_UNSEEN if log.by_launch("digests")[found.index].get("unseen") else Symptom.RUNS_PART)
    return _Gap(log, found.index, reasons[0], found.step.optimizer_step)
