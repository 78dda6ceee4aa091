"""SciPy's sparse matrices."""

from __future__ import annotations

import sys
from typing import Any

from workbench.frameworks.framework import Framework, Parts


class SciPy(Framework):
    def parts(self, value: Any) -> Parts | None:
        sparse = sys.modules.get("scipy.sparse")
        return [(f".{name}", item) for name, item in vars(value).items()] if sparse and sparse.issparse(value) else None


FRAMEWORK = SciPy()
