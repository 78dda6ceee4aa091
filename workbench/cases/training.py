"""A PyTorch training script whose runs disagree, for notebook 07."""

from __future__ import annotations

import contextlib
import importlib.util
import io
import sys
import tempfile
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from workbench.cases.experiments import Experiments
from workbench.core.installation import bundled
from workbench.core.result import Result
from workbench.diagnosis.audit.verb import audit
from workbench.execution.programs.command import Command
from workbench.measure.comparing.outputs import ulp_distance
from workbench.measure.repeat import repeat
from workbench.measure.study import Study
from workbench.measure.sweep import Sweep, sweep
from workbench.views import theme

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

CHANGES = {
    'mode="bilinear"': 'mode="nearest"',
    "blobs[:, 0].long())": 'blobs[:, 0].long(), reduction="none").mean()',
}
"""What to replace in the script, so that it does without its culprits."""


def script(*, changed: bool = False, switched: bool = False) -> str:
    text = (bundled("notebooks") / "programs" / "train.py").read_text(encoding="utf-8")
    for old, new in CHANGES.items() if changed else ():
        text = text.replace(old, new)
    if switched:
        text = text.replace("import torch\n", "import torch\nimport workbench as wb\n")
        setup, start, loop = text.partition("for step")
        text = f"{setup}with wb.deterministic(torch=True):\n{textwrap.indent(start + loop, '    ')}"
    return text


def plot_losses(symptom: Study) -> Figure:
    """The experiment "symptom", step by step. The script prints each step's number and then its loss."""
    title = "How far each step's loss lies from that of run 0"
    figure = theme.figure(title, symptom.provenance, height=300, xaxis_title="step", yaxis_title="ULPs")
    steps, losses = symptom.output(0).reshape(-1, 2).T
    for run in symptom.kept_runs[1:]:
        distances = ulp_distance(losses, symptom.output(run)[1::2])
        figure.add_scatter(x=steps, y=distances, mode="lines", name=f"run {run}", showlegend=True)
    return figure


def train(version: str) -> Any:
    """Run a version of the script in this process, so that its time has no start-up in it. Give its last loss."""
    variables: dict[str, Any] = {}
    with contextlib.redirect_stdout(io.StringIO()):
        exec(script(changed=version == "changed", switched=version == "switched"), variables)
    return variables["loss"].detach()


def _times() -> Sweep:
    return sweep(train, over={"version": ["unmodified", "changed", "switched"]}, runs=7, progress=False)


def _on_the_script(verb: Callable[..., Result], runs: int, **edits: bool) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "train.py").write_text(script(**edits), encoding="utf-8")
        return verb(Command([sys.executable, "train.py"], numbers="float32", cwd=folder), runs=runs, progress=False)


_EXPERIMENTS = Experiments(
    "training",
    {
        "symptom": lambda: _on_the_script(repeat, 3),
        "audit": lambda: _on_the_script(audit, 3),
        "changed_audit": lambda: _on_the_script(audit, 3, changed=True),
        "switched": lambda: _on_the_script(repeat, 3, switched=True),
        "switched_audit": lambda: _on_the_script(audit, 3, switched=True),
        "times": _times,
    },
    can_run=lambda _: importlib.util.find_spec("torch") is not None,
)
result, record = _EXPERIMENTS.result, _EXPERIMENTS.record
