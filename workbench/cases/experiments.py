"""A case's GPU experiments, which are measured where there is a GPU and read from `data/` where there is none."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from workbench.core.devices import gpu_available
from workbench.core.errors import require_choice
from workbench.core.installation import bundled
from workbench.core.result import Result
from workbench.measure.loading import load
from workbench.measure.sweep import Sweep, for_recording


@dataclass(frozen=True)
class Experiments:
    case: str
    by_name: dict[str, Callable[[], Result]]
    can_run: Callable[[str], bool] = lambda _: True
    """Whether this machine has what the named experiment needs beside a GPU."""
    needs_gpu: bool = True

    def result(self, name: str) -> Any:
        """One of the notebook's experiments: measured now on a GPU, and otherwise its recording."""
        experiment = self.by_name[require_choice("name", name, self.by_name)]
        is_live = (gpu_available() or not self.needs_gpu) and self.can_run(name)
        return experiment() if is_live else load(bundled("data") / "cases" / self.case / f"{name}.wb")

    def record(self, folder: Path) -> None:
        """Measure every experiment, and save what `result` gives without a GPU."""
        for name, experiment in self.by_name.items():
            measured = experiment()
            (for_recording(measured) if isinstance(measured, Sweep) else measured).save(folder / f"{name}.wb")
