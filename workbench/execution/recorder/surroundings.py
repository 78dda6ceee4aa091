"""What a recording says of its process: its role, and the versions and settings that can change bits."""

from __future__ import annotations

import os
import platform
import sys
from collections.abc import Iterable

from workbench.core.frameworks import loaded_frameworks
from workbench.core.privacy import scrub
from workbench.execution.injection.logs import LOCAL_RANK, RANK_VARIABLES

_SIZE_VARIABLES = ("WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE", "SLURM_NTASKS")
_LIBRARIES = (
    "numpy scipy cupy jax jaxlib numba torch torchvision triton transformers accelerate lightning pytorch_lightning "
    "deepspeed flash_attn xformers timm"
)
_NUMERIC_VARIABLES = (
    "CUBLAS_WORKSPACE_CONFIG NVIDIA_TF32_OVERRIDE CUPY_TF32 CUPY_ACCELERATORS OMP_NUM_THREADS MKL_NUM_THREADS "
    "OPENBLAS_NUM_THREADS MKL_CBWR PYTHONHASHSEED NCCL_ALGO NCCL_PROTO XLA_FLAGS JAX_ENABLE_X64"
)


def rank_and_ranks() -> tuple[int, int]:
    """Give this process's rank, or -1, and how many there are: by the process group, or else by the launcher."""
    for framework in loaded_frameworks(["torch"]):
        if (found := framework.process_group()) is not None:
            return found
    return _first_number([*RANK_VARIABLES, LOCAL_RANK], -1), max(_first_number(_SIZE_VARIABLES, 1), 1)


def settings() -> dict[str, object]:
    found: dict[str, object] = {"python": platform.python_version(), "machine": platform.machine()}
    for name in _LIBRARIES.split():
        if version := vars(sys.modules.get(name, os)).get("__version__"):  # a lazy module would load on `getattr`
            found[name] = str(version)
    return found | {name: scrub(os.environ[name]) for name in _NUMERIC_VARIABLES.split() if name in os.environ}


def _first_number(names: Iterable[str], default: int) -> int:
    return next((int(os.environ[name]) for name in names if os.environ.get(name, "").isdecimal()), default)
