"""The caches that runs may share, and the autotuners' results in them, which they may not."""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

_IN_HOME = (".cache", ".nv", ".triton", ".cupy", ".ccache", ".keras/datasets", ".keras/models")
_CACHE_VARIABLE = re.compile(
    r"(?:HF_(?:HUB|DATASETS|MODULES|ASSETS|XET)|HUGGINGFACE_HUB|TRANSFORMERS)_CACHE|CUDA_CACHE_PATH|CCACHE_DIR"
    r"|(?:CUPY|NUMBA|TRITON|UV|PIP)_CACHE_DIR|TORCH_EXTENSIONS_DIR"
)
# These may be set to a folder that holds much else, such as all of a user's scratch space.
_WITHIN_VARIABLES = {
    "HF_HOME": ("hub", "datasets", "modules", "assets", "xet"),
    "TORCH_HOME": ("hub",),
    "TRITON_HOME": (".triton",),
    "XDG_CACHE_HOME": ("huggingface", "torch", "torch_extensions", "uv", "pip", "determinism-workbench"),
}
_INDUCTORS_CHOICES = ("*/*.best_config", "cache", "fxgraph", "aotautograd", "dynamo")  # graphs hold their choices


def cache_folders(environment: Mapping[str, str], working: Path) -> list[Path]:
    paths = [_home(environment) / name for name in _IN_HOME]
    for name, value in environment.items():
        if not value:
            continue
        if _CACHE_VARIABLE.fullmatch(name) or (name == "XDG_CACHE_HOME" and "cache" in Path(value).name.lower()):
            paths.append(Path(value))
        else:
            paths += [Path(value, part) for part in _WITHIN_VARIABLES.get(name, ())]
    folders = {Path(os.path.realpath(working / path)) for path in paths}
    return sorted(folders - {working, _home(environment).resolve(), Path("/tmp"), Path("/")})


@contextmanager
def without_tuning_results(environment: Mapping[str, str], inductor: Path) -> Iterator[dict[str, str]]:
    """Gives the variables for one run, and afterwards removes what autotuners chose in it.

    Inductor keeps its choices among its code, so it gets the folder `inductor`. Its kernels stay in Triton's cache.
    """
    default = Path(environment.get("TRITON_HOME") or _home(environment), ".triton", "cache")
    triton = Path(environment.get("TRITON_CACHE_DIR") or default)
    tuned_before = set(triton.glob("*/*.autotune.json"))
    try:
        yield {
            "TORCHINDUCTOR_CACHE_DIR": str(inductor),
            "TRITON_CACHE_DIR": str(triton),
            "TRITON_CACHE_AUTOTUNING": "0",
            "TORCHINDUCTOR_CPP_CACHE_PRECOMPILE_HEADERS": "0",  # they go to TMPDIR, so every run would make them anew
            "JAX_ENABLE_COMPILATION_CACHE": "false",  # its programs hold XLA's choices
        }
    finally:
        for path in set(triton.glob("*/*.autotune.json")) - tuned_before:
            path.unlink(missing_ok=True)
        for path in [path for pattern in _INDUCTORS_CHOICES for path in inductor.glob(pattern)]:
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def keep_in_cache(written: Path, meant: Path) -> None:
    """For what isolation caught of a cache: one that did not exist yet, or an installed library's bytecode."""
    is_bytecode = meant.parent.name == "__pycache__"
    if is_bytecode and not ({"site-packages", "dist-packages"} & {*meant.parts} and meant.parent.parent.is_dir()):
        return
    with suppress(OSError):
        if not os.path.lexists(meant):
            meant.parent.mkdir(parents=True, exist_ok=True)
            unfinished = meant.with_name(f"{meant.name}.{os.getpid()}")
            shutil.copy2(written, unfinished, follow_symlinks=False)
            unfinished.replace(meant)


def _home(environment: Mapping[str, str]) -> Path:
    return Path(environment.get("HOME") or os.path.expanduser("~"))
