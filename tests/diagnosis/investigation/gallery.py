"""Whole programs with one fault each, and the edit that mends it. The causes and the lines are model-labelled."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import workbench as wb
from workbench.core.devices import gpu_available

FOLDER = Path(__file__).with_name("programs")
COMPILERS = {".cpp": ["g++", "-fopenmp"], ".cu": ["nvcc"]}
SHARING_THE_GPU = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"} if gpu_available() else {}
TORCHRUN = ("-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", "2")


class Known(NamedTuple):
    script: str
    libraries: tuple
    cause: str
    lines: tuple
    """A part of each line that would lead a user to the fault. Empty if no line is to blame."""
    remedy: str | None
    mending: dict
    verdicts: tuple = ("varies",)
    launcher: tuple = ()
    needs_idle_cores: bool = False
    """Whether a busy machine may hide the fault, so that no test can rely on it."""
    is_late: bool = False
    """Whether it was written after the code that it tests."""
    needs_gpu: bool = False

    @property
    def can_run(self):
        if self.needs_gpu and not (gpu_available() and (shutil.which("nvcc") or self.script.endswith(".py"))):
            return False
        return all(map(importlib.util.find_spec, self.libraries))

    def written(self, folder, *, is_mended=False):
        text = (FOLDER / "gpu" / self.script if self.needs_gpu else FOLDER / self.script).read_text()
        for old, new in self.mending.items() if is_mended else ():
            assert old in text, old
            text = text.replace(old, new)
        (folder / self.script).write_text(text)
        (folder / "data").mkdir()
        for number in (3, 1, 4, 5, 2):
            (folder / "data" / f"shard{number}").write_text(str(number))
        if compiler := COMPILERS.get(Path(self.script).suffix):
            subprocess.run([*compiler, "-O2", "-g", self.script, "-o", "data/solver"], cwd=folder, check=True)
            return wb.Command(["data/solver"], cwd=folder)
        return wb.Command([sys.executable, *self.launcher, self.script], cwd=folder, env=SHARING_THE_GPU)

    def errors_in(self, case, folder, *, is_mended=False):
        errors = [] if sorted(os.listdir(folder)) == sorted(["data", self.script]) else ["the folder has changed"]
        if case.verdict not in (("reproducible",) if is_mended else self.verdicts):
            errors.append(f"the verdict is {case.verdict}")
        if [finding.cause for finding in case.findings] != ([] if is_mended else [self.cause]):
            return [*errors, f"the causes are {case.causes}"]
        for finding in case.findings:
            where, fix = finding.where, finding.fix and finding.fix.name
            is_there = where and where.file.endswith(self.script) and any(part in where.text for part in self.lines)
            if not (is_there if self.lines else where is None):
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
LATE_PROGRAMS = [
    Known(
        "trainer_label_ids.py",
        ("torch", "transformers", "accelerate"),
        "process-dependent",
        ("set(topics)",),
        "hash-seed",
        {"set(topics)": "sorted(set(topics))"},
    ),
    Known(
        "lightning_split.py",
        ("lightning",),
        "unseeded-rng",
        ("random_split(",),
        "seeds",
        {"points = ": "lightning.seed_everything(0)\npoints = "},
    ),
    Known(
        "class_folders.py",
        ("torch",),
        "file-order",
        ("iterdir",),
        "sort-listings",
        {"Path(root).iterdir()": "sorted(Path(root).iterdir())"},
        verdicts=("fragile",),
    ),
    Known(
        "attention_pooling.py",
        ("torch",),
        "uninitialized-memory",
        ("torch.Tensor(width)",),
        None,
        {"torch.Tensor(width)": "torch.zeros(width)"},
        verdicts=("varies", "fragile"),
    ),
    Known(
        "worker_clock_seed.py",
        ("torch",),
        "unseeded-rng",
        ("time.time()",),
        None,
        {"int(time.time()) + worker": "torch.initial_seed() % 2**32"},
    ),
    Known(
        "table_sample.py",
        ("torch", "pandas"),
        "unseeded-rng",
        (".sample(",),
        "seeds",
        {"frac=1": "frac=1, random_state=0"},
    ),
    Known(
        "pooled_checkpoint.py",
        ("torch", "accelerate"),
        "race",
        ("pool.submit",),
        None,
        {"import logging": "import copy\nimport logging", "write, state,": "write, copy.deepcopy(state),"},
        verdicts=("varies", "fragile"),
    ),
    Known(
        "jax_reported_seed.py",
        ("jax",),
        "unseeded-rng",
        ("PRNGKey(seed)", "time.time()"),
        None,
        {"int(time.time())": "0"},
    ),
    Known(
        "hashed_features.py",
        (),
        "process-dependent",
        ("hash(word)",),
        "hash-seed",
        {"hash(word)": "sum(word.encode())"},
    ),
    Known("thermostat.cpp", (), "unseeded-rng", ("random_device",), None, {"std::random_device{}()": "2024"}),
    Known(
        "pair_energy.cpp",
        (),
        "rounding-order",
        ("omp parallel", "energy +="),
        "one-thread",
        {"reduction(+ : energy)": "ordered", "++i) energy": "++i)\n#pragma omp ordered\n    energy"},
        needs_idle_cores=True,
    ),
]
PROGRAMS += [each._replace(is_late=True) for each in LATE_PROGRAMS]
