"""Does a call leave something behind, in its arguments or elsewhere, that changes the next one?"""

from __future__ import annotations

from collections.abc import Iterator

from workbench.core.phrases import listed
from workbench.core.references import Origin
from workbench.core.values import snapshot
from workbench.core.values.snapshot import Choice
from workbench.diagnosis.causes.evidence import Evidence, Knowledge, evidence_of, not_needed
from workbench.diagnosis.known_causes import Cause
from workbench.execution.contrast import Contrast, contrast, responsible
from workbench.execution.controls.control import Conditions
from workbench.execution.controls.guard_bands import GuardBands
from workbench.execution.controls.restore import Restore
from workbench.execution.controls.seed import Seed, unseeded_sources
from workbench.execution.function_runner import FunctionRunner
from workbench.execution.targets.function import SelfRestoring

_HORIZON = 24


def arguments(runner: FunctionRunner, knowledge: Knowledge) -> Iterator[Evidence]:
    if isinstance(runner.target, SelfRestoring):
        yield not_needed("Each run starts from the arguments as they were given.")
        return
    found, changed = _carry(runner, snapshot.arguments, "arguments as earlier calls left them")
    if found is None:
        yield not_needed("The calls changed no argument.")
    elif found.treatment is None:
        yield evidence_of(found, f"The calls write to {_names(changed)}, but the next result does not depend on that.")
    else:
        subject = _responsible(runner, found, changed)
        conclusion = f"The output changes when {subject} is as earlier calls left it, and not when it is restored."
        yield evidence_of(found, conclusion, cause=Cause.INPUT_MUTATION, subject=subject)


def hidden_state(runner: FunctionRunner, knowledge: Knowledge) -> Iterator[Evidence]:
    held = runner.held()
    found, changed = _carry(runner, snapshot.hidden, "state as earlier calls left it")
    if found is not None and found.treatment is not None:
        subject = _responsible(runner, found, changed)
        conclusion = (
            f"The output follows {subject}, which each call leaves changed. Putting it back replays the result."
        )
        yield evidence_of(found, conclusion, cause=Cause.HIDDEN_STATE, subject=subject)
        return
    if held[Restore].state is not runner.cold:
        held[Restore].state.restore()
        changed = runner.cold.changes(snapshot.hidden)
        found = contrast(runner, [held.changed(Restore, "a cold start", overlay=(runner.cold, snapshot.hidden))])
        if found.treatment is not None:
            subject = _responsible(runner, found, changed)
            conclusion = f"Only the first call differs, and it does so again whenever {subject} is put back."
            yield evidence_of(found, conclusion, cause=Cause.FIRST_CALL, subject=subject)
            return
    if found is None:
        yield not_needed("The calls changed no closure variable, global or attribute.")
    else:
        yield evidence_of(found, f"The calls change {_names(changed)}, but the output does not follow that.")


def _carry(runner: FunctionRunner, part: Choice, treatment: str) -> tuple[Contrast | None, list[Origin]]:
    """Let one part of the state run on, and try the call on what it has become at several moments."""
    held, function, state = runner.held(), runner.target, runner.held()[Restore].state
    onward = held.plus(Restore(state, lambda origin: not part(origin)), GuardBands())
    noted = runner.as_written.last_new_result
    horizon = runner.affordable(2 * max(noted, _HORIZON), 2) // 2
    moments = {1, 2, 3, noted - 1, noted, horizon}
    seeded = unseeded_sources(state) if held.get(Seed) else {}

    runner.harness.stage(held.plus(GuardBands()))
    if part is snapshot.hidden:
        state.restore()  # the arguments are copied anew for each call
    before = function.snapshot()
    changed: dict[Origin, None] = {}
    treatments: list[Conditions] = []
    for calls in range(1, horizon + 1):
        runner.run(onward)
        if calls in moments:
            changed |= dict.fromkeys(origin for origin in before.changes(part) if origin.path not in seeded)
            if changed:
                treatments.append(held.changed(Restore, treatment, overlay=(function.snapshot(), part)))
            elif calls >= 3 and not runner.as_written.varies:
                break
    return contrast(runner, treatments) if treatments else None, list(changed)


def _responsible(runner: FunctionRunner, found: Contrast, changed: list[Origin]) -> str:
    treatment = found.treatment
    assert treatment is not None
    state, part = treatment[Restore].parts[-1]

    def alone(variable: str) -> Conditions:
        return treatment.changed(Restore, overlay=(state, lambda origin: part(origin) and origin.variable == variable))

    variables = responsible(runner, found, {origin.variable: alone(origin.variable) for origin in changed})
    return _names([origin for origin in changed if origin.variable in variables] or changed)


def _names(origins: list[Origin]) -> str:
    return listed([f"`{path}`" for path in dict.fromkeys(origin.path for origin in origins)])
