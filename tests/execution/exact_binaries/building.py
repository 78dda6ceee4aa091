"""Compiles the programs, and runs them with and without exact atomics."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from workbench.core.files import cache_path
from workbench.execution.injection.session import with_exact_atomics

FOLDER = Path(__file__).with_name("programs")
needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")


def built(source, *flags):
    """By default as most people build: with code for this GPU, and its PTX."""
    source = FOLDER / source
    if not any(flag.startswith(("-arch", "-gencode")) for flag in flags):
        flags = (f"-arch=sm_{gpu_arch()}", *flags)
    program = cache_path(repr((source.read_text(), (FOLDER / "common.cuh").read_text(), flags)), "") / source.stem
    if not program.exists():
        program.parent.mkdir(parents=True, exist_ok=True)
        partial = f"{program}.{os.getpid()}"
        subprocess.run(["nvcc", "-std=c++17", "-O2", f"-I{FOLDER}", *flags, source, "-o", partial], check=True)
        os.replace(partial, program)
    return program


def gpu_arch():
    import cupy

    return cupy.cuda.Device().compute_capability


def run(*words, exact=True, **variables):
    environment = os.environ | (with_exact_atomics() if exact else {}) | variables
    return subprocess.run(list(map(str, words)), env=environment, capture_output=True, text=True, timeout=120)
