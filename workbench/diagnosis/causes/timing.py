"""What the experiments that change a function's timing share."""

from __future__ import annotations

from workbench.diagnosis.causes.other_inputs import OtherInputs
from workbench.diagnosis.causes.reasoning.comparing import standing_out
from workbench.diagnosis.causes.reasoning.variation import InputChange
from workbench.diagnosis.causes.runner import Contrast, ExperimentRunner
from workbench.execution.controls.control import Conditions
from workbench.execution.outcome import Outcome

_MOST_PAIRS = 60
_CONVINCING = 7  # odd runs, against none in as many serial ones: chance gives that less than once in a hundred


def unsettles(
    runner: ExperimentRunner,
    serial: Conditions,
    treatment: Conditions,
    tries: int,
    before_each: Conditions | None = None,
) -> Contrast:
    """Unlike a fill or a seed, timing need not work every time. It must work often, and serial runs never."""

    def run(conditions: Conditions) -> Outcome:
        if before_each is not None:
            runner.run(before_each)
        return runner.run(conditions)

    baseline = runner.baseline(serial)
    if runner.is_fatal(treatment):
        return Contrast(baseline, [])
    tries = runner.affordable(tries)
    treated = [run(treatment) for _ in range(tries)] if before_each else runner.series([treatment], tries)
    paths = [found for outcome in treated if (found := standing_out(baseline, outcome))]
    if not paths:
        return Contrast(baseline, treated)
    untreated = list(baseline)
    for _ in range(runner.affordable(2 * _MOST_PAIRS, 8) // 2):
        untreated.append(run(serial))
        if standing_out(baseline, untreated[-1]):
            return Contrast(untreated, treated)
        treated.append(run(treatment))
        paths += filter(None, [standing_out(baseline, treated[-1])])
        if len(paths) >= _CONVINCING and len(untreated) >= len(treated):
            break
    if len(paths) < min(_CONVINCING, len(treated)):
        return Contrast(untreated, treated)
    return Contrast(untreated, treated, treatment, tuple(dict.fromkeys(path for each in paths for path in each)))


def with_other_inputs(runner: ExperimentRunner) -> Conditions | None:
    other = OtherInputs(runner).changed(InputChange.PERTURBED)
    return None if other is None or runner.is_fatal(other) or runner.run(other).error else other
