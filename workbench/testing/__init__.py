"""Guards for a test suite; see docs/testing.md.

pytest imports this package for the plugin in every project, so its contents load on first use.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from workbench.testing.golden import assert_golden
    from workbench.testing.guard import assert_deterministic, assert_invariant, assert_reproducible

__all__ = ["assert_deterministic", "assert_golden", "assert_invariant", "assert_reproducible"]

_HOMES = dict.fromkeys(__all__, "guard") | {"assert_golden": "golden"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
