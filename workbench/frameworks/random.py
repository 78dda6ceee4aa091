"""Python's own random generators."""

from __future__ import annotations

import random
from typing import Any

from workbench.frameworks.framework import Framework, RandomSource


class PythonRandom(Framework):
    seeders = ((random, "seed"), (random.Random, "seed"))

    def random_source(self, value: Any) -> RandomSource | None:
        if not isinstance(value, random.Random) or isinstance(value, random.SystemRandom):  # which has no state
            return None
        return RandomSource(value, value.getstate, value.setstate, value.seed)

    def global_sources(self) -> dict[str, RandomSource]:
        return {"random": RandomSource(random._inst, random.getstate, random.setstate, random._inst.seed)}


FRAMEWORK = PythonRandom()
