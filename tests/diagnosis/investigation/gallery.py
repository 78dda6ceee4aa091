"""Whole programs with one fault each, and the edit that mends it. The causes and the lines are model-labelled."""

import importlib.util
import os
import sys
from pathlib import Path
from typing import NamedTuple

import workbench as wb

FOLDER = Path(__file__).with_name("programs")
TORCHRUN = ("-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", "2")


class Known(NamedTuple):
    script: str
    libraries: tuple
    cause: str
    lines: tuple
    """A part of each line that would lead a user to the fault."""
    remedy: str | None
    mending: dict
    verdicts: tuple = ("varies",)
    launcher: tuple = ()
    needs_idle_cores: bool = False
    """Whether a busy machine may hide the fault, so that no test can rely on it."""
    is_late: bool = False
    """Whether it was written after the code that it tests."""

    @property
    def can_run(self):
        return all(map(importlib.util.find_spec, self.libraries))

    def written(self, folder, *, is_mended=False):
        text = (FOLDER / self.script).read_text()
        for old, new in self.mending.items() if is_mended else ():
            assert old in text, old
            text = text.replace(old, new)
        (folder / self.script).write_text(text)
        (folder / "data").mkdir()
        for number in (3, 1, 4, 5, 2):
            (folder / "data" / f"shard{number}").write_text(str(number))
        return wb.Command([sys.executable, *self.launcher, self.script], cwd=folder)

    def errors_in(self, case, folder, *, is_mended=False):
        errors = [] if sorted(os.listdir(folder)) == sorted(["data", self.script]) else ["the folder has changed"]
        if case.verdict not in (("reproducible",) if is_mended else self.verdicts):
            errors.append(f"the verdict is {case.verdict}")
        if [finding.cause for finding in case.findings] != ([] if is_mended else [self.cause]):
            return [*errors, f"the causes are {case.causes}"]
        for finding in case.findings:
            where, fix = finding.where, finding.fix and finding.fix.name
            if not (where and where.file.endswith(self.script) and any(part in where.text for part in self.lines)):
                errors.append(f"the line is {where and (where.file, where.text)}")
            if fix != self.remedy:
                errors.append(f"the fix is {fix}")
        return errors


PROGRAMS = [
    Known(
        "trainer_new_head.py",
        ("torch", "transformers", "accelerate"),
        "unseeded-rng",
        ("ForSequenceClassification(",),
        "seeds",
        {"config = ": "transformers.set_seed(42)\nconfig = "},
    ),
    Known(
        "lightning_augmentation.py",
        ("lightning",),
        "unseeded-rng",
        ("RandomState()",),
        "seed-new-generators",
        {"RandomState()": "RandomState(7)"},
    ),
    Known(
        "accelerate_shards.py",
        ("torch", "accelerate"),
        "file-order",
        ('glob("data',),
        "sort-listings",
        {'glob("data/shard*")': 'sorted(glob("data/shard*"))'},
        verdicts=("fragile",),
    ),
    Known(
        "torchrun_process_seed.py",
        ("torch",),
        "unseeded-rng",
        ("getpid",),
        None,
        {"os.getpid()": "rank"},
        launcher=TORCHRUN,
    ),
    Known("compiled_features.py", ("torch",), "process-dependent", ("keys() -",), "hash-seed", {"list(": "sorted("}),
    Known(
        "background_checkpoint.py",
        ("torch",),
        "race",
        ("threading.Thread(", ".start()"),
        None,
        {"= model.state_dict()": "= {name: value.clone() for name, value in model.state_dict().items()}"},
        verdicts=("varies", "fragile"),
    ),
    Known(
        "jax_shuffle.py",
        ("jax",),
        "unseeded-rng",
        ("permutation",),
        "seeds",
        {"np.random.permutation": "np.random.default_rng(epoch).permutation"},
    ),
    Known("numpy_clock_seed.py", (), "unseeded-rng", ("default_rng(", "time_ns"), None, {"time.time_ns()": "0"}),
    Known(
        "graph_scatter.py",
        ("torch",),
        "rounding-order",
        ("index_put_",),
        "torch-deterministic",
        {"torch.manual_seed(0)": "torch.manual_seed(0)\ntorch.use_deterministic_algorithms(True)"},
        needs_idle_cores=True,
    ),
]
