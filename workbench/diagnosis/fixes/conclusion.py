"""Turns the trials into a row for each fix, the best of them, and a verdict."""

from __future__ import annotations

from typing import NamedTuple

from workbench.core.folds.tally import Tally
from workbench.core.leaf import Leaf
from workbench.core.phrases import listed
from workbench.core.privacy import scrub
from workbench.diagnosis.fixes.pasting import pasteable
from workbench.diagnosis.fixes.result import STILL_VARIES, Fix, Fixes, FixesVerdict
from workbench.diagnosis.fixes.search import Combination, FixSearch
from workbench.diagnosis.fixes.trials import Trial
from workbench.diagnosis.known_causes import Cause
from workbench.diagnosis.remedies import RESTORE_STATE
from workbench.execution.controls.control import Setting
from workbench.execution.observation import Observation

_STATE_ALONE = frozenset({RESTORE_STATE})
_ENTROPY_IS_LEFT = (
    "No remedy fixes the system's entropy (`os.urandom`, `secrets`, `uuid4`, `SystemRandom`), since secrets come from "
    "it, nor a seed from the clock. If the result follows one, draw from a seeded generator in its place."
)


class Movement(NamedTuple):
    """How far one output is from another."""

    max_ulp: int | None
    remark: str = ""


def conclude(search: FixSearch, title: str, stopped: str | None) -> Fixes:
    tried = {chosen: _fix(search, chosen, trial) for chosen, trial in search.tried.items()}
    eligible = [chosen for chosen, fix in tried.items() if fix.code is not None and not _has_spare(search, chosen)]
    best = min(eligible, key=lambda chosen: tried[chosen].slowdown or 0.0, default=None)
    as_written = search.as_written.seen if search.as_written else Observation()
    outputs = list((as_written.outputs or {}).values())
    cured = {cause for remedy in best or () for cause in remedy.cures} | {Cause.UNKNOWN}
    return Fixes(
        provenance=search.trials.provenance,
        title=title,
        verdict=_verdict(search, best),
        tried=list(tried.values()),
        best=None if best is None else tried[best],
        remaining=[cause.value for cause in Cause if cause in search.causes - cured],
        runs=as_written.runs,
        distinct=len(set(as_written.digests)),
        max_ulp=_movement(*outputs).max_ulp if len(outputs) == 2 else None,
        diagnosis=search.diagnosis,
        seconds=search.trials.runner.monitor.spent,
        stopped=stopped,
        notes=[scrub(note) for note in _notes(search, best, stopped)],
        inconclusive=None if as_written.varies else as_written.inconclusive,
    )


def _verdict(search: FixSearch, best: Combination | None) -> FixesVerdict:
    working = [chosen for chosen, trial in search.tried.items() if trial.repeats]
    if best is not None:
        return "fixed"
    if search.as_written is None or not search.as_written.varies:
        return "unverified"
    if _STATE_ALONE in working:
        return "stateful"
    return "hidden" if working else "unfixed"


def _fix(search: FixSearch, chosen: Combination, trial: Trial) -> Fix:
    assert search.as_written is not None
    controls = search.controls(chosen)
    hides_bug = any(remedy.may_hide(search.causes) for remedy in chosen)
    firsts = [next(iter(each.seen.outputs.values())) for each in (search.as_written, trial) if each.seen.outputs]
    moved = _movement(*firsts) if len(firsts) == 2 else Movement(None)
    is_offered = trial.repeats and not hides_bug and chosen != _STATE_ALONE
    remarks = [moved.remark if trial.repeats else "", *map(scrub, trial.seen.launches.refusals)]
    return Fix(
        name=" + ".join(controls),
        reproducible=None if trial.seen.inconclusive and not (trial.varies or trial.error) else trial.repeats,
        runs=trial.seen.runs,
        processes=trial.processes,
        slowdown=trial.slowdown,
        max_ulp=moved.max_ulp,
        note=" ".join(filter(None, [_note(search, chosen, trial), *remarks])),
        hides_bug=hides_bug,
        environment={name: scrub(value) for name, value in Setting.combined(controls.values()).variables},
        **(pasteable(search.trials.runner.target, controls, trial.seen.launches)._asdict() if is_offered else {}),
    )


def _note(search: FixSearch, chosen: Combination, trial: Trial) -> str:
    if trial.error:
        return f"Fails: {trial.error}"
    if trial.varies:
        return " ".join([STILL_VARIES, *(f"What was tried: {each.meaning}" for each in chosen if len(chosen) == 1)])
    if trial.seen.inconclusive:
        return f"What was compared was equal, but {trial.seen.inconclusive}."
    if _has_spare(search, chosen):
        return "A part of this is enough."
    remedies = [remedy for remedy in search.fitting if remedy in chosen]
    if hiding := [remedy for remedy in remedies if remedy.may_hide(search.causes)]:
        is_known = any(remedy.hides_one_of(search.causes) for remedy in hiding)
        return " ".join(["Only hides the bug." if is_known else "May only hide a bug.", *(r.meaning for r in hiding)])
    return " ".join(remedy.meaning for remedy in remedies)


def _has_spare(search: FixSearch, chosen: Combination) -> bool:
    return any(part < chosen and trial.repeats for part, trial in search.tried.items())


def _movement(before: list[Leaf], after: list[Leaf]) -> Movement:
    tally = Tally()
    tally.add(before)
    row = tally.add(after)
    if row.structure_change:
        return Movement(None, f"The output's structure is not the baseline's: {row.structure_change}.")
    if row.nan_mismatches:
        return Movement(row.max_ulp, "Its NaNs are not those of the baseline.")
    texts = ([leaf.text for leaf in leaves] for leaves in (before, after))
    return Movement(row.max_ulp if row.max_ulp or next(texts) == next(texts) else None)  # text has no distance


def _notes(search: FixSearch, best: Combination | None, stopped: str | None) -> list[str]:
    if search.as_written is None:
        return []
    varied = [chosen for chosen, trial in search.tried.items() if trial.varies and trial.seen.notes and not best]
    # What still differs with most of the remedies says more than what differs in the baseline.
    notes = list((search.tried[max(varied, key=len)] if varied else search.as_written).seen.notes)
    if Cause.UNSEEDED_RNG in search.causes and best is None and not stopped and search.tried:
        notes.append(_ENTROPY_IS_LEFT)
    untried = [f"`{remedy.name}`" for remedy in search.fitting if not any(remedy in each for each in search.tried)]
    if stopped and untried:
        notes.append(f"Not tried: {listed(untried, most=15)}.")
    return notes
