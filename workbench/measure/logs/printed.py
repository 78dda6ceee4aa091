"""Compares what the runs of a program printed, as logs."""

from __future__ import annotations

import dataclasses

from workbench.core.provenance import Provenance
from workbench.execution.programs.program_text import MAX_CHARACTERS
from workbench.formats.logs import reading
from workbench.measure.logs.comparing import drift_of
from workbench.measure.logs.drift import Drift

MAX_TEXTS = 100


class PrintedLogs:
    """Keeps the first distinct texts, and reads them only once the runs are over."""

    def __init__(self) -> None:
        self._runs: dict[str, int] = {}
        self._characters = 0
        self.first_left_out: int | None = None

    def add(self, text: str, run: int) -> None:
        if text in self._runs or self.first_left_out is not None:
            return
        self._characters += len(text)
        if len(self._runs) < MAX_TEXTS and self._characters <= MAX_CHARACTERS:
            self._runs[text] = run
        else:
            self.first_left_out = run

    def drift(self, provenance: Provenance, *, with_steps_only: bool) -> Drift | None:
        """None unless two texts differ."""
        if len(self._runs) < 2:
            return None
        texts = ((text.encode(errors="backslashreplace").decode(), run) for text, run in self._runs.items())
        known = reading.Columns()
        drift = drift_of([reading.parse(text, f"run {run}", known) for text, run in texts], known, provenance)
        if with_steps_only and drift.table["step"].drop_nulls().n_unique() < 2:
            return None
        if self.first_left_out is None:
            return drift
        note = f"Runs from {self.first_left_out:,} on were not read as logs. Use compare_logs on their files."
        return dataclasses.replace(drift, notes=[*drift.notes, note])
