"""Does the output follow the seeds of generators that the function did not seed itself?"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from workbench.core.phrases import listed
from workbench.diagnosis.bench import Bench
from workbench.diagnosis.controls.entropy import SYSTEM_ENTROPY
from workbench.diagnosis.evidence import Evidence

_SEEDS = 8
_MOST_SEEDS = 400


def run(bench: Bench) -> Iterator[Evidence]:
    bench.needs("seed")
    held, (runs, differing) = bench.held, bench.knowledge.observation.count
    wanted = min(max(_SEEDS, 8 * runs // differing), _MOST_SEEDS) if differing else _SEEDS  # a rare draw needs more
    seeds = range(1, 1 + bench.affordable(wanted))
    found = bench.contrast(replace(held, label="other seeds", seed=seed) for seed in seeds)
    if found.treatment is None:
        yield found.evidence("The output is the same for other seeds of the global and the unseeded generators.")
        return
    lines = found.treated[0].effects.entropy_lines
    names = {name: f"`{name}`" for name in bench.subject.unseeded(held.start or bench.cold)}
    # A worker process cannot tell us its lines.
    names[SYSTEM_ENTROPY] = f"the entropy drawn at {listed(lines)}" if lines else "the system's entropy"
    subject = bench.blame(found, {text: replace(found.treatment, only=name) for name, text in names.items()})
    conclusion = f"With {subject} pinned, the output follows the seed that it is given."
    yield found.evidence(conclusion, cause="unseeded-rng", subject=subject)
