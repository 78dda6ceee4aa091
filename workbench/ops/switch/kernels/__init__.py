"""`wb.deterministic(kernels=True)`: the user's own kernels are launched with exact atomics."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import ModuleType

from workbench.core.after_import import when_imported
from workbench.core.privacy import described
from workbench.ops.switch.kernels import raw, triton
from workbench.ops.switch.kernels.launches import RefusedLaunch
from workbench.ops.switch.route import AnyCallable


@contextmanager
def patched(handler: AnyCallable) -> Iterator[dict[str, str]]:
    """Give the kinds of kernel that cannot be intercepted, each with the reason. Triton is not imported for this."""
    broken: dict[str, str] = {}

    def intercept(name: str, library: ModuleType) -> None:
        try:
            patches.enter_context(library.intercepted(handler))
        except Exception as error:
            broken[name] = described(error)

    def intercept_late(_triton: ModuleType) -> None:
        intercept("Triton", triton)
        if reason := broken.get("Triton"):
            handler(RefusedLaunch("Triton", f"it cannot be intercepted ({reason})."), lambda: None, (), {})

    with ExitStack() as patches:
        intercept("RawKernel", raw)
        if "triton" in sys.modules:
            intercept("Triton", triton)
        else:
            patches.callback(when_imported({"triton": intercept_late}))
        yield broken
