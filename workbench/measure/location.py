"""The first line at which a value differs between runs."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar

from workbench.core.cuda.cxx_names import short_name
from workbench.core.errors import WorkbenchError
from workbench.core.privacy import scrub
from workbench.core.provenance import Provenance
from workbench.core.result import Result
from workbench.execution.tracers.place import Place
from workbench.formats.traces.names import without_folders
from workbench.measure.comparing.diff import Diff

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Location(Result):
    """Where results first differ, as `locate` and `compare_runs` give it."""

    kind: ClassVar[str] = "location"

    title: str
    file: str | None = None
    """Relative to the working folder, or else the file's name alone; in a notebook, the cell."""
    line: int | None = None
    """The first line of the statement. None if no line can be named; `summary` then says why."""
    function: str | None = None
    text: str = ""
    variable: str | None = None
    """Such as "total" or "state['x']"; "<return>" for the value returned. None where the runs branch apart."""
    iterations: list[int] = field(default_factory=list)
    """The pass, from 0, of each loop around the line and around its callers, outermost first."""
    callers: list[str] = field(default_factory=list)
    """The user's lines that led here, outermost first."""
    diff: Diff | None = None
    """The variable in two runs. None if its shape or type differs."""
    vanished: bool = False
    """Whether the result varies, but stops varying when it is watched."""
    notes: list[str] = field(default_factory=list)
    kernel: str | None = None
    operation: str | None = None
    """PyTorch's, such as "aten.index_add_"."""
    module: str | None = None
    """The module's path within the model."""
    phase: str | None = None
    """"forward", "backward" or "optimizer". In a backward pass, the module and line are those of the forward call."""
    trial: str | None = None
    """From `invariance`: the trial in which one row was followed through two batches."""
    step: int | None = None
    """Counted from 0, by the optimizer's steps."""
    rank: int | None = None
    worker: int | None = None
    """The number of the data loader's worker."""
    library_line: str | None = None
    """The line within a library that `line` leads to, such as "timm/layers/mlp.py:44"."""
    inputs_equal: bool | None = None
    """From `compare_runs`: whether all that it was computed from was equal. None for what is not computed."""
    finding: str = ""
    """From `compare_runs`: what differs there, as a clause."""

    @classmethod
    def at(cls, place: Place, title: str, provenance: Provenance, finding: str = "") -> Location:
        return cls(
            provenance=provenance,
            title=title,
            file=place.file or None,
            line=place.line or None,
            function=place.function or None,
            text=scrub(place.text),
            iterations=list(place.iterations),
            callers=list(place.callers),
            kernel=place.kernel and without_folders(place.kernel),
            operation=place.operation,
            module=place.module,
            phase=place.phase,
            library_line=place.library_line,
            finding=finding,
        )

    @property
    def iteration(self) -> int | None:
        """The pass, from 0, of the innermost loop; None outside any."""
        return self.iterations[-1] if self.iterations else None

    @property
    def summary(self) -> str:
        if self.finding:
            sentence = f"{self.moment}: {self.finding}." if self.moment else f"{self.finding}."
            return sentence[0].upper() + sentence[1:]
        if self.trial and self.operation:
            return f"The row first differs after `{self.operation}`{self._place}."
        if self.operation or self.kernel:
            return f"`{self.operation or short_name(self.kernel or '')}` is nondeterministic{self._place}."
        if self.vanished:
            return "The result varies, but the variation vanishes when it is watched, so no line can be named."
        if self.line is None:
            return "The result varies, but no line of your own code was seen to make it so."
        place = f"{self.file}:{self.line}" + ("" if self.iteration is None else f", in iteration {self.iteration}")
        if self.variable is None:
            return f"The runs first take different branches at {place}."
        what = "The value returned" if self.variable.startswith("<") else f"`{self.variable}`"
        return f"{what} first differs at {place}."

    @property
    def moment(self) -> str:
        """Such as "step 7, rank 1"; empty where neither applies."""
        numbers = {"step": self.step, "rank": self.rank, "loader worker": self.worker}
        return ", ".join(f"{noun} {number:,}" for noun, number in numbers.items() if number is not None)

    @property
    def _place(self) -> str:
        return place_in_words(self.phase, f"`{self.module}`" if self.module else "", self.file, self.line)

    def plot_bits(self) -> Figure:
        """Flips per bit of the variable."""
        return self._diff().plot_bits()

    def plot_positions(self) -> Figure:
        """Where in the variable the differences lie."""
        return self._diff().plot_positions()

    def _diff(self) -> Diff:
        if self.diff is None:
            raise WorkbenchError("This location has no two values of one shape to draw. Read its .summary and .notes.")
        return self.diff


def place_in_words(phase: str | None, modules: str, file: str | None, line: int | None) -> str:
    """Such as ", in the backward pass of `up`, at train.py:12"."""
    step = {"backward": "the backward pass", "optimizer": "the optimizer"}.get(phase or "")
    within = " of ".join(filter(None, [step, modules]))
    words = f", in {within}" if within else ""
    return f"{words}, at {file}:{line}" if line else words
