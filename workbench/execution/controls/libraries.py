"""The settings by which libraries choose kernels that add in a fixed order."""

from __future__ import annotations

from collections.abc import Mapping

from workbench.execution.controls.control import Lines, Setting

_CUBLAS_VARIABLE, _FIXED_WORKSPACE = "CUBLAS_WORKSPACE_CONFIG", ":4096:8"
TUNING_VARIABLE = "AUTOTUNING_DIR"


def _in_pytorch(*statements: str) -> Lines:
    return Lines("torch", ("import torch",), statements)


def _switch(library: str, call: str) -> Setting:
    return Setting(lines=(Lines(library, ("import workbench as wb",), around_the_call=(call,)),))


SWITCH = _switch("cupy", "wb.deterministic()")
SWITCH_FOR_PYTORCH = _switch("torch", "wb.deterministic(torch=True)")
# Unlike `benchmark = False`, it outlasts a script's own `benchmark = True`.
_NO_CUDNN_TIMING = "torch.backends.cudnn.benchmark_limit = 1"
CUDNN_FIRST_CHOICE = Setting(lines=(_in_pytorch(_NO_CUDNN_TIMING),))
CUDNN_FLAGS = Setting(
    lines=(
        _in_pytorch(
            "torch.backends.cudnn.deterministic = True", "torch.backends.cudnn.benchmark = False", _NO_CUDNN_TIMING
        ),
    )
)
PINNED_CUDNN = Setting(lines=(Lines("torch", ("import workbench as wb",), ("wb.pin_cudnn()",)),))
CUDNN_WITHOUT_ATOMICS = Setting(lines=(_in_pytorch("torch.backends.cudnn.deterministic = True"),))
_KEEPING_CHOICES = (
    f'tuning = os.environ["{TUNING_VARIABLE}"] = os.path.abspath(os.environ.get("{TUNING_VARIABLE}", "autotuning"))',
    'os.makedirs(f"{tuning}/xla", exist_ok=True)',
    'os.environ["TRITON_CACHE_AUTOTUNING"] = "1"',
    'os.environ["TRITON_CACHE_DIR"] = f"{tuning}/triton"',
    'os.environ["TORCHINDUCTOR_CACHE_DIR"] = f"{tuning}/inductor"',
    """xla_flag = f'--xla_gpu_per_fusion_autotune_cache_dir="{tuning}/xla"'""",
    """os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} {xla_flag}".strip()""",
)
PINNED_AUTOTUNING = Setting(lines=(Lines("random", ("import os",), _KEEPING_CHOICES),))
MATH_ATTENTION = Setting(
    lines=(
        _in_pytorch(
            "torch.backends.cuda.enable_flash_sdp(False)",
            "torch.backends.cuda.enable_mem_efficient_sdp(False)",
            "torch.backends.cuda.enable_cudnn_sdp(False)",
        ),
    )
)


def cublas_workspace(environment: Mapping[str, str]) -> Setting | None:
    return None if _CUBLAS_VARIABLE in environment else Setting(((_CUBLAS_VARIABLE, _FIXED_WORKSPACE),))


def pytorchs_flag(*, on_gpu: bool) -> Setting:
    """By default the flag also fills fresh memory, which costs time and would hide a read of it."""
    flag = _in_pytorch(
        "torch.use_deterministic_algorithms(True)", "torch.utils.deterministic.fill_uninitialized_memory = False"
    )
    if not on_gpu:
        return Setting(lines=(flag,))
    # Some releases refuse a matrix product without it.
    workspace = Lines("torch", ("import os",), (f'os.environ.setdefault("{_CUBLAS_VARIABLE}", "{_FIXED_WORKSPACE}")',))
    return Setting(lines=(workspace, flag))


def xla_flags(environment: Mapping[str, str]) -> Setting:
    return Setting((("XLA_FLAGS", f"{environment.get('XLA_FLAGS', '')} --xla_gpu_deterministic_ops=true".strip()),))
