"""Does the output follow the seeds of generators that the target did not seed itself?"""

from __future__ import annotations

from collections.abc import Iterator

from workbench.diagnosis.causes.evidence import Evidence, Knowledge, evidence_of, not_needed
from workbench.diagnosis.known_causes import Cause
from workbench.execution.contrast import blame, contrast
from workbench.execution.controls.seed import Seed
from workbench.execution.runner import Runner

NO_PYTHON = "The program runs no Python."

_SEEDS = 8
_MOST_SEEDS = 400


def run(runner: Runner, knowledge: Knowledge) -> Iterator[Evidence]:
    runner.require(Seed)
    if not runner.situation().libraries:
        yield not_needed(NO_PYTHON)
        return
    held, (runs, differing) = runner.held(), runner.as_written.count
    wanted = min(max(_SEEDS, 8 * runs // differing), _MOST_SEEDS) if differing else _SEEDS  # a rare draw needs more
    seeds = range(1, 1 + runner.affordable(wanted))
    found = contrast(runner, (held.plus(Seed(seed), treatment="other seeds") for seed in seeds))
    if found.treatment is None:
        yield evidence_of(found, "The output is the same for other seeds of the global and the unseeded generators.")
        return
    names = found.treated[0].report(Seed).in_words
    subject = blame(runner, found, {text: found.treatment.changed(Seed, only=name) for name, text in names.items()})
    conclusion = f"When {subject} is seeded, the output follows the seed."
    yield evidence_of(found, conclusion, cause=Cause.UNSEEDED_RNG, subject=subject)
