"""Starts and stops the parts that record PyTorch, and tells of its generators and settings."""

from __future__ import annotations

import inspect
import threading
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import torch
from torch.utils._python_dispatch import _get_current_dispatch_mode
from torch.utils.data._utils import worker

from workbench.core.fingerprints.fingerprint import Memory
from workbench.core.frameworks.torch import FRAMEWORK
from workbench.execution.recorder.generators import State
from workbench.execution.recorder.recorder import Recorder
from workbench.execution.recorder.torch_hooks import Hooks
from workbench.execution.recorder.torch_modules import ModuleWatcher
from workbench.execution.recorder.torch_operations import OperationRecorder
from workbench.execution.recorder.torch_optimizers import OptimizerWatcher
from workbench.execution.recorder.torch_saving import SavingWatcher
from workbench.execution.recorder.torch_streams import with_streams_watched
from workbench.execution.recorder.torch_tensors import is_dense_tensor, memory_of
from workbench.execution.tracers.torch_mode import OperationMode, is_capturing
from workbench.execution.tracers.torch_names import ModuleNames
from workbench.execution.tracers.torch_places import Places
from workbench.formats.runs.layout import Level

_SETTING_NAMES = {
    "benchmark": "cudnn.benchmark",
    "deterministic": "cudnn.deterministic",
    "are_deterministic_algorithms_enabled": "deterministic algorithms",
    "get_default_dtype": "default dtype",
    "get_num_threads": "threads",
}
_ATTENTION = ("flash", "mem_efficient", "cudnn", "math")
_WORKER_ID = list(inspect.signature(worker._worker_loop).parameters).index("worker_id")


class TorchWatcher:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder, self._thread = recorder, threading.get_ident()
        hooks, names = Hooks(recorder), ModuleNames()
        modules = ModuleWatcher(recorder, hooks, names)
        OptimizerWatcher(recorder, hooks, modules)
        self.add_final_state = hooks.unseen(SavingWatcher(recorder, hooks, modules).add_final_state)
        hooks.around(worker, "_worker_loop", before=self._become_worker)
        recorder.generators.add(_generators)
        self._mode, self._is_in_mode = (
            OperationMode(with_streams_watched(OperationRecorder(recorder, hooks)), Places(recorder.user, names)),
            False,
        )
        recorder.callback(self._set_mode, False)
        self.follow_level()

    def follow_level(self) -> None:
        """Outside the window the dispatch mode is left, since even an idle one doubles the time of an operation."""
        self._set_mode(self._recorder.level_now is Level.OPERATION)

    def memory_if_tensor(self, value: Any) -> Memory | None:
        with torch._C.DisableTorchFunction():
            return memory_of(value) if is_dense_tensor(value) and not is_capturing() else None

    def settings(self) -> dict[str, object]:
        given = FRAMEWORK.settings()
        found: dict[str, object] = {name: str(given[key]) for key, name in _SETTING_NAMES.items() if key in given}
        found["CPU instructions"] = torch.backends.cpu.get_cpu_capability()
        if torch.cuda.is_initialized():
            backends = torch.backends
            found |= {"device": torch.cuda.get_device_name(), "CUDA": torch.version.cuda}
            found["attention"] = " ".join(
                name for name in _ATTENTION if getattr(backends.cuda, f"{name}_sdp_enabled")()
            )
            found["TF32 in matmul"] = _allows_tf32(backends.cuda.matmul, backends.cuda.matmul)
            if self._recorder.facts.get("uses cuDNN"):
                found["cuDNN"] = backends.cudnn.version()
                found["TF32 in cuDNN"] = _allows_tf32(backends.cudnn, getattr(backends.cudnn, "conv", None))
        return found

    def _become_worker(self, args: Any, kwargs: Any) -> None:
        """A loader's worker runs ahead of the steps, so it is recorded throughout, unless the window has passed."""
        recorder = self._recorder
        recorder.worker, self._thread = args[_WORKER_ID], threading.get_ident()
        self._set_mode(recorder.level is Level.OPERATION and not recorder.began_after_window)

    def _set_mode(self, is_wanted: bool) -> None:
        if is_wanted == self._is_in_mode or threading.get_ident() != self._thread:
            return
        if is_wanted:
            self._mode.__enter__()
        elif _get_current_dispatch_mode() is self._mode:
            self._mode.__exit__(None, None, None)
        else:
            return
        self._is_in_mode = is_wanted


def _generators() -> Iterator[State]:
    with torch._C._DisableTorchDispatch():
        on_cpu = torch.default_generator.get_state().numpy().tobytes()
        on_gpu = b""
        if torch.cuda.is_initialized() and not is_capturing():
            on_gpu = torch.cuda.default_generators[torch.cuda.current_device()].get_state().numpy().tobytes()
    yield State.of("torch", on_cpu, is_newly_seeded=not any(on_cpu[16:24]))  # its position in the state's words
    if on_gpu:
        yield State.of("torch.cuda", on_gpu, is_newly_seeded=not any(on_gpu[8:16]))  # Philox's offset


def _allows_tf32(old: Any, new: Any) -> bool:
    """The older switch refuses to answer once the newer has been set."""
    with suppress(RuntimeError):
        return bool(old.allow_tf32)
    return bool(new.fp32_precision == "tf32")
