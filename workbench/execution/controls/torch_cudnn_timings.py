"""Pins the algorithms that cuDNN's benchmark chooses, which PyTorch cannot store."""

from __future__ import annotations

import ctypes
import os
from pathlib import Path

from workbench.core.errors import WorkbenchError
from workbench.execution.controls.libraries import TUNING_VARIABLE
from workbench.execution.injection.build import build_for_the_host

_CALLER_OF_CUDNN = b"libtorch_cuda.so"


def pin_cudnn() -> None:
    """Have `torch.backends.cudnn.benchmark` choose the same algorithms in every run.

    Call it at the top of a script. It keeps each algorithm's first timing in `autotuning/cudnn.txt`, or in the folder
    that `AUTOTUNING_DIR` names. It needs a C compiler once, and does nothing in a PyTorch without CUDA.
    """
    import torch

    if torch.version.cuda is None or not torch.backends.cudnn.is_available():
        return
    folder = Path(os.environ.get(TUNING_VARIABLE) or "autotuning").absolute()
    os.environ[TUNING_VARIABLE] = str(folder)  # a child process may start in another
    timings = folder / "cudnn.txt"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        timings.open("r" if timings.exists() else "a").close()
    except OSError as error:
        raise WorkbenchError(
            f"Cannot keep cuDNN's timings in {timings}: {error.strerror}. Name another folder in {TUNING_VARIABLE}."
        ) from error
    if not ctypes.CDLL(str(pinning_library())).pin_timings(_CALLER_OF_CUDNN, os.fsencode(timings)):
        raise WorkbenchError("cuDNN's timings cannot be reached in this build of PyTorch. Leave `benchmark` off.")


def pinning_library() -> Path:
    return build_for_the_host("cudnn_timings.c", "The library that pins cuDNN's choices")
