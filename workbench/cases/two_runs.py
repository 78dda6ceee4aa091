"""A resume that does not match, and a refactoring that is more than rounding, for notebook 08."""

from __future__ import annotations

import importlib.util
import sys
import tempfile
from pathlib import Path

from workbench.cases.experiments import Experiments
from workbench.core.installation import bundled
from workbench.execution.programs.command import Command
from workbench.formats.runs.layout import Level, Window
from workbench.measure.runs.result import RunComparison
from workbench.measure.runs.verb import compare_runs, record_target

EDITS = {
    "generator": {
        '        torch.save(checkpoint, "': '        torch.save(checkpoint | {"generator": torch.get_rng_state()}, "',
        "    for name, part in": '    torch.set_rng_state(checkpoint["generator"])\n    for name, part in',
    },
    "attention": {
        "(q @ k.mT / q.shape[-1] ** 0.5).masked_fill(future, -torch.inf).softmax(-1) @ v": (
            "functional.scaled_dot_product_attention(q, k, v, ~future)"
        )
    },
    "activation": {"nn.GELU()": 'nn.GELU(approximate="tanh")'},
}
"""What to replace in the script, by the name of the edit."""


def script(*edits: str) -> str:
    text = (bundled("notebooks") / "programs" / "language_model.py").read_text(encoding="utf-8")
    for old, new in (pair for name in edits for pair in EDITS[name].items()):
        text = text.replace(old, new)
    return text


def diff(*edits: str) -> str:
    """Give the lines that these edits change, as Markdown."""
    old, new = script().splitlines(), script(*edits).splitlines()
    lines = [f"-{line}" for line in old if line not in new] + [f"+{line}" for line in new if line not in old]
    return "\n".join(["```diff", *lines, "```"])


def _compared(runs: dict[str, tuple[str, list[str]]]) -> RunComparison:
    """Record each script with its arguments in one folder, so that a later one finds an earlier one's checkpoint."""
    with tempfile.TemporaryDirectory() as folder:
        for name, (text, arguments) in runs.items():
            Path(folder, "train.py").write_text(text, encoding="utf-8")
            command = Command([sys.executable, "train.py", *arguments], cwd=folder, in_place=True)
            record_target(command, Path(folder, name), Level.MODULE, Window())
        first, second = runs
        return compare_runs(Path(folder, first), Path(folder, second))


def _resumed(*edits: str) -> RunComparison:
    return _compared({"whole": (script(*edits), []), "resumed": (script(*edits), ["--resume"])})


def _refactored(*edits: str) -> RunComparison:
    return _compared({"before": (script(), []), "after": (script(*edits), [])})


_EXPERIMENTS = Experiments(
    "two_runs",
    {
        "resume": _resumed,
        "mended_resume": lambda: _resumed("generator"),
        "refactoring": lambda: _refactored("attention", "activation"),
        "mended_refactoring": lambda: _refactored("attention"),
    },
    can_run=lambda _: importlib.util.find_spec("torch") is not None,
    needs_gpu=False,
)
result, record = _EXPERIMENTS.result, _EXPERIMENTS.record
