"""Records the arrays that are saved, and the models as they are at the end. No later step would show those."""

from __future__ import annotations

import sys
import threading
from typing import Any

import numpy as np
import torch

from workbench.core.after_import import once_imported
from workbench.core.frameworks import is_array
from workbench.execution.recorder.recorder import Recorder, place_of
from workbench.execution.recorder.torch_hooks import Hooks
from workbench.execution.recorder.torch_modules import ModuleWatcher
from workbench.execution.recorder.torch_results import is_saved_generator, results_in, scores_in
from workbench.execution.recorder.torch_tensors import is_dense_tensor
from workbench.formats.runs.layout import Kind, Site

_SAFETENSORS = "safetensors.torch"


class SavingWatcher:
    def __init__(self, recorder: Recorder, hooks: Hooks, modules: ModuleWatcher) -> None:
        self._recorder, self._hooks, self._modules = recorder, hooks, modules
        self._thread = threading.get_ident()
        hooks.around(torch, "save", before=self._add_saved)
        recorder.callback(once_imported({_SAFETENSORS: self._watch_safetensors}))

    def add_final_state(self) -> None:
        tensors: dict[int, Any] = {}
        for model in self._modules.models():
            for site, holder, key in self._modules.tensors_of(model):
                tensor = (holder._parameters if key in holder._parameters else holder._buffers)[key]
                tensors.setdefault(id(tensor), (self._hooks.probe(site._replace(kind=Kind.SAVED, phase="end")), tensor))
        self._recorder.write(self._hooks.rows_of(list(tensors.values())))

    def _watch_safetensors(self, module: Any) -> None:
        self._hooks.around(module, "save_file", before=self._add_saved)

    def _add_saved(self, args: Any, kwargs: Any) -> None:
        if threading.get_ident() != self._thread:
            return  # chance decides in which step a background thread saves, so its rows could not be paired
        if self._recorder.worker >= 0:
            return
        saved = args[0] if args else kwargs.get("obj", kwargs.get("tensors"))
        site = Site(Kind.SAVED, "checkpoint", "saving", **place_of(self._recorder.own_frame(sys._getframe(1))))
        results = list(results_in(saved, site.name, is_saved_generator))
        tensors = [(name, value) for name, value in results if isinstance(value, torch.Tensor)]
        probes = [(self._hooks.probe(site._replace(name=name)), tensor) for name, tensor in tensors]
        self._recorder.write(self._hooks.rows_of(probes))
        for name, value in results:
            if not is_dense_tensor(value) and is_array(value) and value.ndim:
                self._recorder.add_at(site._replace(name=name), value)
        for key, number in scores_in(saved).items():
            self._recorder.add_at(site._replace(name=f"{site.name}[{key!r}]"), np.array(number))
