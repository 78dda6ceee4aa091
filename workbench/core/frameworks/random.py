"""Python's own random generators."""

from __future__ import annotations

import random
from typing import Any

from workbench.core.frameworks.framework import Framework, OpaqueState


class PythonRandom(Framework):
    seeders = ((random, "seed"), (random.Random, "seed"))

    def state_of(self, value: Any) -> OpaqueState | None:
        if not isinstance(value, random.Random) or isinstance(value, random.SystemRandom):  # which has no state
            return None
        return OpaqueState(value, value.getstate, value.setstate, value.seed)

    def global_sources(self) -> dict[str, OpaqueState]:
        return {"random": OpaqueState(random._inst, random.getstate, random.setstate, random._inst.seed)}


FRAMEWORK = PythonRandom()
