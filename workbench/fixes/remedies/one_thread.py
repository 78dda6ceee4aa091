"""One thread for OpenMP, and for the libraries with pools of their own."""

from __future__ import annotations

from workbench.diagnosis.causes import Cause
from workbench.fixes.remedy import Change, Lines, Remedy, Situation

_ALWAYS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
_BY_LIBRARY = {"numba": "NUMBA_NUM_THREADS", "polars": "POLARS_MAX_THREADS"}


def change(situation: Situation) -> Change | None:
    is_function = situation.function is not None
    if is_function and situation.gpu:
        return None
    names = [*_ALWAYS, *(name for library, name in _BY_LIBRARY.items() if library in situation.libraries)]
    # A session may have chosen PyTorch's number since it started.
    lines = [Lines("torch", ("import torch",), ("torch.set_num_threads(1)",))] * ("torch" in situation.libraries)
    return Change(tuple(lines) if is_function else (), dict.fromkeys(names, "1"))


REMEDY = Remedy(
    "one-thread",
    "OpenMP and BLAS use one thread, unless the code asks for more.",
    change,
    cures=frozenset({Cause.ROUNDING_ORDER, Cause.OUTPUT_ORDER}),
    hides=frozenset({Cause.RACE}),
)
