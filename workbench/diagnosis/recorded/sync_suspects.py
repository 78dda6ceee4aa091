"""The suspects for a missing synchronization. Their treatments only hide it, so the cure is always an edit."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterator

from workbench.core.phrases import listed
from workbench.diagnosis.known_causes import ADVICE, Advice, Cause
from workbench.diagnosis.recorded.clues import Clues, Suspect
from workbench.diagnosis.recorded.runs import Treatment
from workbench.execution.controls.gpu_work import awaiting
from workbench.execution.controls.listing_order import Line
from workbench.execution.controls.streams import StreamOrder
from workbench.execution.injection.hazards import Hazard
from workbench.execution.injection.logs import Entry
from workbench.execution.programs.native_lines import line_of_call
from workbench.measure.location import Location

_EXPERIMENTS = {
    Hazard.SIDE_STREAM: "side streams are waited for",
    Hazard.UPLOAD: "copies to the GPU are waited for",
    Hazard.DOWNLOAD: "copies to the host are waited for",
    Hazard.EARLY_COPY: "plain copies wait for all streams",
    Hazard.LATE_COPY: "plain copies are waited for",
}
_OF_PLAIN_COPIES = (Hazard.EARLY_COPY, Hazard.LATE_COPY)
_ON_THAT_STREAM = "Use `cudaMemcpyAsync` or `cudaMemsetAsync` on that stream"
_EARLY_AND_LATE = Advice(
    "A plain `cudaMemcpy` or `cudaMemset` does not wait for a non-blocking stream, nor does that stream wait for it",
    f"{_ON_THAT_STREAM}, or call `cudaDeviceSynchronize` before and after it.",
)
_ADVICE = {
    Hazard.SIDE_STREAM: Advice(
        "A side stream and the default stream use the same memory without waiting for each other",
        "Call `reader.wait_stream(writer)` before the read, and `record_stream` on a tensor that changes streams.",
    ),
    Hazard.UPLOAD: Advice(
        "A pinned buffer is refilled while a `non_blocking` copy still reads it",
        "Record an event after the copy and synchronize it before the refill, or drop `non_blocking`.",
    ),
    Hazard.DOWNLOAD: Advice(
        "The result of a `non_blocking` copy to the host is read before it has arrived",
        "Synchronize the stream before the host reads it, or drop `non_blocking`.",
    ),
    Hazard.EARLY_COPY: Advice(
        "A plain `cudaMemcpy` or `cudaMemset` does not wait for a non-blocking stream that is still at work",
        "Call `cudaStreamSynchronize` on that stream first.",
    ),
    Hazard.LATE_COPY: Advice(
        "A plain `cudaMemcpy` or `cudaMemset` is still under way when a non-blocking stream starts a kernel",
        f"{_ON_THAT_STREAM}, or call `cudaStreamSynchronize(0)` after it.",
    ),
}


class SyncSuspects(Clues):
    def at_the_difference(self) -> Iterator[Suspect]:
        """A copy that gave other values than it was given."""
        for hazard in (Hazard.UPLOAD, Hazard.DOWNLOAD):
            if any(map(self._is_first, self._logged(hazard))) and self._first and self._first.inputs_equal:
                yield self._suspect(hazard)

    def logged(self) -> Iterator[Suspect]:
        return (self._suspect(hazard) for hazard in _EXPERIMENTS if self._logged(hazard))

    def anywhere(self) -> Iterator[Suspect]:
        if self._case.uses.gpu:
            cause, explanation = Cause.MISSING_SYNC, "Some work does not wait for a kernel on another stream."
            treatment = Treatment((StreamOrder(),))
            yield Suspect(cause, explanation, ADVICE[cause].remedy, self._first, "launches block", treatment)

    def _suspect(self, hazard: Hazard) -> Suspect:
        entries, (explanation, edit) = self._logged(hazard), _ADVICE[hazard]
        lines, treatment = list(dict.fromkeys(filter(None, map(self._line, entries)))), Treatment((awaiting(hazard),))
        if hazard in _OF_PLAIN_COPIES and self._has_a_copy_with_both_hazards:  # one wait may hide the other's lack
            (explanation, edit), treatment = _EARLY_AND_LATE, Treatment(tuple(map(awaiting, _OF_PLAIN_COPIES)))
        where: Location | None
        if hazard is Hazard.SIDE_STREAM and self._first is not None and self._first.line:
            where = self._first  # the wait belongs before the read
            if lines and not any(map(self._is_first, entries)):
                explanation += f". The side stream's work begins at {listed(self._places(lines))}"
        elif any(map(self._is_first, entries)):
            where = self._first
        else:
            where, explanation = self._at(lines), explanation + self._among(lines)
        if where is not None:
            where = dataclasses.replace(where, finding=f"the cause is at {where.file}:{where.line}")
        if not lines and "frames" in entries[0]:
            edit += " To see its line, compile with `-g`."
        return Suspect(Cause.MISSING_SYNC, f"{explanation}.", edit, where, _EXPERIMENTS[hazard], treatment)

    @property
    def _has_a_copy_with_both_hazards(self) -> bool:
        early, late = ({tuple(each["frames"]) for each in self._logged(hazard)} for hazard in _OF_PLAIN_COPIES)
        return bool(early & late)

    def _logged(self, hazard: Hazard) -> list[Entry]:
        runs = self._pair.a, self._pair.b
        return [each for run in runs for each in run.logged["hazard"] if each["hazard"] == hazard]

    def _line(self, entry: Entry) -> Line | None:
        return line_of_call(entry, self._folder)

    def _is_first(self, entry: Entry) -> bool:
        if (first := self._first) is None or not (first.file and entry["file"]):
            return False
        is_at_its_line = (os.path.basename(first.file), first.line) == (os.path.basename(entry["file"]), entry["line"])
        return is_at_its_line and first.operation == entry["operation"]
