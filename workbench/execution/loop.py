"""The loop that repeats a target, for every verb."""

from __future__ import annotations

from collections.abc import Callable

from workbench.core.pacing import Pacer
from workbench.core.progress import Progress


def run_loop(
    run: Callable[[int], object],
    runs: int,
    until: Callable[[], object] | None = None,
    progress: Progress | None = None,
    update: Callable[[], object] | None = None,
) -> bool:
    """Call `run(0)`, `run(1)` and so on. Returns whether `until`, asked before each but the first, ended it early.

    `update` refreshes a live view, and is called a few times a second at most.
    """
    pacer = Pacer()
    for number in range(runs):
        if number and until is not None and until():
            return True
        run(number)
        if progress is not None:
            progress.advance()
        if update is not None:
            pacer.if_due(update)
    return False
