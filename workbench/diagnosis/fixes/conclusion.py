"""Turns the trials into a row for each fix, the best of them, and a verdict."""

from __future__ import annotations

from typing import NamedTuple

from workbench.core.folds.tally import Tally
from workbench.core.leaf import Leaf
from workbench.core.phrases import listed
from workbench.core.privacy import scrub
from workbench.diagnosis.causes.causes import Cause
from workbench.diagnosis.fixes.remedies import restore_state
from workbench.diagnosis.fixes.remedy import Change
from workbench.diagnosis.fixes.result import STILL_VARIES, Fix, Fixes, FixesVerdict
from workbench.diagnosis.fixes.search import Combination, FixSearch
from workbench.diagnosis.fixes.trials import Pasteable, TrialRuns

_STATE_ALONE = frozenset({restore_state.REMEDY})
_NO_DIAGNOSIS = (
    "The runs are too slow for a diagnosis within this search, so every remedy that applies was a candidate, and a "
    "bug that one of them hides could go unseen. `diagnose` rules that out."
)
_ENTROPY_IS_LEFT = (
    "No remedy fixes the system's entropy (`os.urandom`, `secrets`, `uuid4`, `SystemRandom`), since secrets come from "
    "it, nor a seed from the clock. If the result follows one, draw from a seeded generator in its place."
)


class Movement(NamedTuple):
    """How far one output is from another."""

    max_ulp: int | None
    remark: str = ""


def conclude(search: FixSearch, title: str, stopped: str | None) -> Fixes:
    tried = {chosen: _fix(search, chosen, runs) for chosen, runs in search.trials.items()}
    eligible = [chosen for chosen, fix in tried.items() if fix.code is not None and not _has_spare(search, chosen)]
    best = min(eligible, key=lambda chosen: tried[chosen].slowdown or 0.0, default=None)
    as_written = search.as_written or TrialRuns()
    outputs = list(as_written.outputs.values())
    cured = {cause for remedy in best or () for cause in remedy.cures} | {Cause.UNKNOWN}
    return Fixes(
        provenance=search.runner.provenance,
        title=title,
        verdict=_verdict(search, best),
        tried=list(tried.values()),
        best=None if best is None else tried[best],
        remaining=[cause.value for cause in Cause if cause in search.causes - cured],
        runs=len(as_written.digests),
        distinct=len(set(as_written.digests)),
        max_ulp=_movement(*outputs).max_ulp if len(outputs) == 2 else None,
        diagnosis=search.diagnosis,
        seconds=search.runner.budget.spent,
        stopped=stopped,
        notes=[scrub(note) for note in _notes(search, best, stopped)],
        inconclusive=None if as_written.varies else as_written.inconclusive,
    )


def _verdict(search: FixSearch, best: Combination | None) -> FixesVerdict:
    working = [chosen for chosen, runs in search.trials.items() if runs.repeats]
    if best is not None:
        return "fixed"
    if search.as_written is None or not search.as_written.varies:
        return "unverified"
    if _STATE_ALONE in working:
        return "stateful"
    return "hidden" if working else "unfixed"


def _fix(search: FixSearch, chosen: Combination, runs: TrialRuns) -> Fix:
    assert search.as_written is not None
    changes = search.changes(chosen)
    hides_bug = any(remedy.may_hide(search.causes) for remedy in chosen)
    firsts = [next(iter(each.outputs.values())) for each in (search.as_written, runs) if each.outputs]
    moved = _movement(*firsts) if len(firsts) == 2 else Movement(None)
    is_offered = runs.repeats and not hides_bug and chosen != _STATE_ALONE
    pasteable: Pasteable | None = search.runner.pasteable(changes) if is_offered else None
    return Fix(
        name=" + ".join(changes),
        reproducible=None if runs.inconclusive and not runs.varies else runs.repeats,
        runs=len(runs.digests),
        processes=runs.processes,
        slowdown=runs.slowdown,
        max_ulp=moved.max_ulp,
        note=" ".join(filter(None, [_note(search, chosen, runs), moved.remark * runs.repeats])),
        hides_bug=hides_bug,
        environment={name: scrub(value) for name, value in Change.combined(changes.values()).environment.items()},
        **(pasteable._asdict() if pasteable else {}),
    )


def _note(search: FixSearch, chosen: Combination, runs: TrialRuns) -> str:
    if runs.error:
        return f"Fails: {runs.error}"
    if runs.varies:
        return " ".join([STILL_VARIES, *(remedy.meaning for remedy in chosen if len(chosen) == 1)])
    if runs.inconclusive:
        return f"What was compared was equal, but {runs.inconclusive}."
    if _has_spare(search, chosen):
        return "A part of this is enough."
    remedies = [remedy for remedy in search.fitting if remedy in chosen]
    if hiding := [remedy for remedy in remedies if remedy.may_hide(search.causes)]:
        is_known = any(remedy.hides & search.causes for remedy in hiding)
        return " ".join(["Only hides the bug." if is_known else "May only hide a bug.", *(r.meaning for r in hiding)])
    return " ".join(remedy.meaning for remedy in remedies)


def _has_spare(search: FixSearch, chosen: Combination) -> bool:
    return any(part < chosen and runs.repeats for part, runs in search.trials.items())


def _movement(before: list[Leaf], after: list[Leaf]) -> Movement:
    tally = Tally()
    tally.add(before)
    row = tally.add(after)
    if row.structure_change:
        return Movement(None, f"The output's structure is not as written: {row.structure_change}.")
    if row.nan_mismatches:
        return Movement(row.max_ulp, "Its NaNs are not those of the result as written.")
    texts = ([leaf.text for leaf in leaves] for leaves in (before, after))
    return Movement(row.max_ulp if row.max_ulp or next(texts) == next(texts) else None)  # text has no distance


def _notes(search: FixSearch, best: Combination | None, stopped: str | None) -> list[str]:
    if search.as_written is None:
        return []
    varied = [chosen for chosen, runs in search.trials.items() if runs.varies and runs.notes and not best]
    # What still differs with most of the remedies says more than what differs as written.
    notes = list((search.trials[max(varied, key=len)] if varied else search.as_written).notes)
    if search.diagnosis is None and search.as_written.varies:
        notes.append(_NO_DIAGNOSIS)
    if Cause.UNSEEDED_RNG in search.causes and best is None and not stopped and search.trials:
        notes.append(_ENTROPY_IS_LEFT)
    untried = [f"`{remedy.name}`" for remedy in search.fitting if not any(remedy in each for each in search.trials)]
    if stopped and untried:
        notes.append(f"Not tried: {listed(untried, most=15)}.")
    return notes
