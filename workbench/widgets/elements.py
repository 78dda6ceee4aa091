"""Two runs side by side, element by element."""

from __future__ import annotations

import ipywidgets as w
from plotly.graph_objects import Figure

from workbench.core.errors import WorkbenchError
from workbench.measure.comparing.diff import Diff
from workbench.measure.study import Study
from workbench.views.diff import side_by_side
from workbench.views.page import Text
from workbench.views.report import fragment
from workbench.widgets.base import button, row, set_options, set_visible
from workbench.widgets.panel import Panel

_PAGE_ROWS = 12


class ElementsPanel(Panel):
    """Any two kept runs of a study, or the two sides of a diff, in decimal and hex."""

    accepts = (Study, Diff)

    def __init__(self, result: Study | Diff | None = None) -> None:
        self.left, self.right = w.Dropdown(description="this run"), w.Dropdown(description="against")
        self.differing_only = w.Checkbox(True, description="differing elements only", indent=False)
        self.previous = button("Previous", "Earlier elements", lambda: self._turn(-1))
        self.next = button("Next", "Later elements", lambda: self._turn(1))
        self.table = w.HTML()
        self._diff: Diff | None = None
        self._compared: tuple[object, ...] = ()
        self._start = 0
        super().__init__(row(self.left, self.right, self.differing_only, self.previous, self.next), self.table)
        for control in (self.left, self.right, self.differing_only):
            control.observe(self._redraw, "value")
        if result is not None:
            self.show(result)

    def say(self, message: str) -> None:
        """Put a sentence in place of the result."""
        with self._lock:
            self.result = self._diff = None
            self._compared = ()
            self.table.value = fragment(Text(message))

    def _turn(self, pages: int) -> None:
        self._start = max(self._start + pages * _PAGE_ROWS, 0)
        self._redraw()

    def _draw(self) -> None:
        self._offer_runs()
        try:
            diff = self._chosen_diff()
        except WorkbenchError as error:
            self.table.value = fragment(Text(str(error)))
            self.previous.disabled = self.next.disabled = True
            return
        only = self.differing_only.value
        total = diff.differing if only else sum(leaf.size for leaf in diff.a)
        rows = diff.elements(self._start, _PAGE_ROWS, differing_only=only)
        caption = f"{self._start + 1:,} to {self._start + rows.height:,} of {total:,}; {diff.provenance.describe()}."
        self.table.value = fragment(Text(diff.summary), *([side_by_side(diff, rows, caption)] if total else []))
        self.previous.disabled = self._start == 0
        self.next.disabled = self._start + _PAGE_ROWS >= total

    def _offer_runs(self) -> None:
        kept = self.result.kept_runs if isinstance(self.result, Study) else []
        if self._compared[:1] != (self.result,):
            for dropdown, default in ((self.left, kept[:1]), (self.right, kept[:2][-1:])):
                set_options(dropdown, [(f"run {run:,}", run) for run in kept], None)
                set_visible(dropdown, bool(kept))
                dropdown.value = default[0] if default else None

    def _chosen_diff(self) -> Diff:
        """Comparing large outputs takes a while, so turning a page reuses the last comparison."""
        choice = (self.result, self.left.value, self.right.value, self.differing_only.value)
        if choice != self._compared:
            self._diff = self._diff if choice[:3] == self._compared[:3] else None
            self._compared, self._start = choice, 0
        if self._diff is None:
            if isinstance(self.result, Diff):
                return self.result
            right = self.right.value if len(self.result.kept) > 1 else None
            self._diff = self.result.diff(self.left.value or 0, right)
        return self._diff

    def _still(self) -> tuple[str, list[Figure]]:
        return self.table.value, []
