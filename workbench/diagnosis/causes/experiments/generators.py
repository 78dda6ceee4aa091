"""Does the output follow the seeds of generators that the function did not seed itself?"""

from __future__ import annotations

from collections.abc import Iterator

from workbench.core.phrases import listed
from workbench.diagnosis.causes.causes import Cause
from workbench.diagnosis.causes.evidence import Evidence
from workbench.diagnosis.causes.runner import ExperimentRunner
from workbench.execution.controls.restore import Restore
from workbench.execution.controls.seed import SYSTEM_ENTROPY, Seed, unseeded_sources

_SEEDS = 8
_MOST_SEEDS = 400


def run(runner: ExperimentRunner) -> Iterator[Evidence]:
    runner.needs(Seed)
    held, (runs, differing) = runner.held, runner.knowledge.observation.count
    wanted = min(max(_SEEDS, 8 * runs // differing), _MOST_SEEDS) if differing else _SEEDS  # a rare draw needs more
    seeds = range(1, 1 + runner.affordable(wanted))
    found = runner.contrast(held.plus(Seed(seed), treatment="other seeds") for seed in seeds)
    if found.treatment is None:
        yield found.evidence("The output is the same for other seeds of the global and the unseeded generators.")
        return
    lines = list(found.treated[0].report(Seed))
    names = {name: f"`{name}`" for name in unseeded_sources(held[Restore].state)}
    # A worker process cannot tell us its lines.
    names[SYSTEM_ENTROPY] = f"the entropy drawn at {listed(lines)}" if lines else "the system's entropy"
    subject = runner.blame(found, {text: found.treatment.changed(Seed, only=name) for name, text in names.items()})
    conclusion = f"When {subject} is seeded, the output follows the seed."
    yield found.evidence(conclusion, cause=Cause.UNSEEDED_RNG, subject=subject)
