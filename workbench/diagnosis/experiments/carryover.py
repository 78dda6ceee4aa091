"""Does a call leave something behind, in its arguments or elsewhere, that changes the next one?"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from workbench.core.phrases import listed
from workbench.diagnosis.bench import Bench, Contrast
from workbench.diagnosis.controls import snapshot
from workbench.diagnosis.controls.holders import Origin
from workbench.diagnosis.controls.snapshot import Choice
from workbench.diagnosis.evidence import Evidence, not_needed
from workbench.diagnosis.subject import Conditions

_HORIZON = 24


def arguments(bench: Bench) -> Iterator[Evidence]:
    found, changed = _carry(bench, snapshot.arguments, "arguments as earlier calls left them")
    if found is None:
        yield not_needed("The calls changed no argument.")
    elif found.treatment is None:
        yield found.evidence(f"The calls write to {_names(changed)}, but the next result does not depend on that.")
    else:
        subject = _responsible(bench, found, changed)
        conclusion = f"The output changes when {subject} is as earlier calls left it, and not when it is restored."
        yield found.evidence(conclusion, cause="input-mutation", subject=subject)


def hidden_state(bench: Bench) -> Iterator[Evidence]:
    held = bench.held
    found, changed = _carry(bench, snapshot.hidden, "state as earlier calls left it")
    if found is not None and found.treatment is not None:
        subject = _responsible(bench, found, changed)
        conclusion = (
            f"The output follows {subject}, which each call leaves changed. Putting it back replays the result."
        )
        yield found.evidence(conclusion, cause="hidden-state", subject=subject)
        return
    if held.start is not None and held.start is not bench.cold:
        held.start.restore()
        changed = bench.cold.changes(snapshot.hidden)
        found = bench.contrast([replace(held, label="a cold start", overlay=(bench.cold, snapshot.hidden))])
        if found.treatment is not None:
            subject = _responsible(bench, found, changed)
            conclusion = f"Only the first call differs, and it does so again whenever {subject} is put back."
            yield found.evidence(conclusion, cause="first-call", subject=subject)
            return
    if found is None:
        yield not_needed("The calls changed no closure variable, global or attribute.")
    else:
        yield found.evidence(f"The calls change {_names(changed)}, but the output does not follow that.")


def _carry(bench: Bench, part: Choice, label: str) -> tuple[Contrast | None, list[Origin]]:
    """Let one part of the state run on, and try the call on what it has become at several moments."""
    held, subject = bench.held, bench.subject
    onward = replace(held, restored=lambda origin: not part(origin), guard_all=False)
    noted = bench.knowledge.observation.last_new_result
    horizon = bench.affordable(2 * max(noted, _HORIZON), 2) // 2
    moments = {1, 2, 3, noted - 1, noted, horizon}
    pinned = subject.unseeded(held.start or bench.cold) if held.seed is not None else {}

    subject.stage(replace(held, guard_all=False))
    if part is snapshot.hidden and held.start is not None:
        held.start.restore()  # the arguments are copied anew for each call
    before = subject.capture()
    changed: dict[Origin, None] = {}
    treatments: list[Conditions] = []
    for calls in range(1, horizon + 1):
        bench.run(onward)
        if calls in moments:
            changed |= dict.fromkeys(origin for origin in before.changes(part) if origin.path not in pinned)
            if changed:
                treatments.append(replace(held, label=label, overlay=(subject.capture(), part)))
            elif calls >= 3 and not bench.knowledge.observation.varies:
                break
    return bench.contrast(treatments) if treatments else None, list(changed)


def _responsible(bench: Bench, found: Contrast, changed: list[Origin]) -> str:
    treatment = found.treatment
    assert treatment is not None
    assert treatment.overlay is not None
    state, part = treatment.overlay

    def alone(variable: str) -> Conditions:
        return replace(treatment, overlay=(state, lambda origin: part(origin) and origin.variable == variable))

    guilty = bench.culprits(found, {origin.variable: alone(origin.variable) for origin in changed})
    return _names([origin for origin in changed if origin.variable in guilty] or changed)


def _names(origins: list[Origin]) -> str:
    return listed([f"`{path}`" for path in dict.fromkeys(origin.path for origin in origins)])
