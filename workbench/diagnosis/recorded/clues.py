"""What two runs that differ tell of the cause, and how a suspect is made of that."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from workbench.core.phrases import listed
from workbench.diagnosis.known_causes import Cause
from workbench.diagnosis.recorded.runs import Pair, Treatment
from workbench.diagnosis.recorded.set_order import with_their_own_modules
from workbench.diagnosis.remedies import REMEDIES, Case
from workbench.execution.controls.listing_order import Line
from workbench.execution.program_runner import ProgramRunner
from workbench.execution.tracers.place import Place
from workbench.measure.location import Location

_OF_THE_HOST = ("seeds", "seed-new-generators", "hash-seed", "sort-listings")
_USUAL_EDITS = {
    "cudnn-deterministic": "Set `torch.backends.cudnn.deterministic = True`, and leave `benchmark` off.",
    "cudnn-no-atomics": "Set `torch.backends.cudnn.deterministic = True`.",
    "cudnn-first-choice": "Leave `benchmark` off.",
    "pin-cudnn": "Call `wb.pin_cudnn()` at the top of the script, or leave `benchmark` off.",
    "torch-deterministic": "Call `torch.use_deterministic_algorithms(True)` at the top of the script.",
    "wb-deterministic": "Run the script's work within `with wb.deterministic():`.",
    "wb-deterministic-torch": "Run the script's work within `with wb.deterministic(torch=True):`.",
}


@dataclass(frozen=True, eq=False)
class Suspect:
    cause: Cause
    explanation: str
    edit: str
    where: Location | None
    experiment: str
    treatment: Treatment
    remedy: str | None = None
    """The name of the remedy that the treatment is. None for one that only an experiment may use."""
    is_proven: bool = False
    """Whether a replay or the sanitizer has shown it, and nothing but an edit removes it."""

    @property
    def changes_kernels(self) -> bool:
        return self.remedy is not None and self.remedy not in _OF_THE_HOST

    @property
    def is_on_the_host(self) -> bool:
        return not (self.changes_kernels or self.is_proven or self.cause is Cause.MISSING_SYNC)


class Clues:
    def __init__(self, runner: ProgramRunner, pair: Pair) -> None:
        self._runner, self._pair, self._first = runner, pair, pair.gap.first
        self._case = Case(runner.situation(), runner.target.environment)
        self._folder = runner.target.cwd or Path()

    @property
    def _is_rounding(self) -> bool:
        """Whether a recorded difference begins that small."""
        beyond = self._pair.gap.beyond_rounding
        return self._first is not None and (beyond is None or beyond.step != self._first.step)

    @cached_property
    def _python_files(self) -> list[str]:
        recorded = [site.file for each in self._pair.a.recording.processes for site in each.sites.values() if site.file]
        words = [word for word in self._runner.target.words if word.endswith(".py")]
        files = [str((self._folder / name).absolute()) for name in dict.fromkeys([*words, *recorded])]
        return with_their_own_modules(files)

    def _with_remedy(
        self, name: str, cause: Cause, explanation: str, edit: str, where: Location | None
    ) -> Iterator[Suspect]:
        for remedy in REMEDIES:
            if remedy.name == name and (control := remedy.control(self._case)) is not None:
                treatment = Treatment((control,))
                edit = edit or _USUAL_EDITS.get(name, remedy.meaning)
                yield Suspect(cause, explanation, edit, where, f"`{name}`", treatment, name)

    def _places(self, lines: Sequence[Line]) -> list[Place]:
        """Of several, one in the function where the difference enters is taken for the cause."""
        places, first = [Place(*line).shown(self._runner.user) for line in lines], self._first
        near = [
            each
            for each in places
            if first and each.file == first.file and 0 <= (first.line or 0) - (each.line or 0) <= 3
        ]
        return near if len(near) == 1 else places

    def _at(self, lines: Sequence[Line], *, may_be_in_a_worker: bool = True) -> Location | None:
        """Give the line, with the step at which its effect shows; but none where several may be to blame."""
        if len(places := self._places(lines)) != 1:
            return None
        where = Location.at(
            places[0], self._runner.target.name, self._runner.provenance, f"the cause is at {places[0]}"
        )
        if (first := self._first) is None:
            return where
        worker = first.worker if may_be_in_a_worker else None
        return dataclasses.replace(where, step=first.step, rank=first.rank, worker=worker)

    def _among(self, lines: Sequence[Line]) -> str:
        places = self._places(lines)
        return f", at {listed(places, joint='or')}" if len(places) > 1 else ""
