"""A linear layer on the GPU, whose rows follow the batch size, since cuBLAS picks its kernel by that."""

from __future__ import annotations

import dataclasses
import importlib.util

from workbench.cases.experiments import Experiments
from workbench.diagnosis.invariance.result import Invariance
from workbench.diagnosis.invariance.verb import invariance


def _invariance() -> Invariance:
    import torch

    with torch.random.fork_rng(devices=[]), torch.no_grad():
        torch.default_generator.manual_seed(0)
        model = torch.nn.Sequential()
        model.add_module("activation", torch.nn.ReLU())
        model.add_module("projection", torch.nn.Linear(4096, 1024))
        found = invariance(model.cuda(), (torch.randn(64, 4096).cuda(),), progress=False)
    return dataclasses.replace(found, title="a linear layer")


_EXPERIMENTS = Experiments(
    "torch_linear", {"invariance": _invariance}, can_run=lambda _: importlib.util.find_spec("torch") is not None
)
result, record = _EXPERIMENTS.result, _EXPERIMENTS.record
