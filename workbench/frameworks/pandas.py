"""pandas."""

from __future__ import annotations

import gc
from typing import Any

from workbench.frameworks.framework import Framework, Parts


class Pandas(Framework):
    def parts(self, value: Any) -> Parts | None:
        return [("", item) for item in gc.get_referents(value)]  # its columns lie behind compiled classes


FRAMEWORK = Pandas()
