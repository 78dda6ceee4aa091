"""Builds and audits the native programs that notebooks show."""

from __future__ import annotations

import shutil
import subprocess
import tempfile
from pathlib import Path

from workbench.core.installation import bundled
from workbench.diagnosis.audit.result import Audit
from workbench.diagnosis.audit.verb import audit
from workbench.execution.programs.command import Command


def has_nvcc() -> bool:
    return shutil.which("nvcc") is not None


def build(source: Path, program: Path) -> None:
    options = ["-std=c++17", "-O2", "-arch=native", f"-I{bundled('kernels')}"]
    subprocess.run(["nvcc", *options, str(source), "-o", str(program)], check=True)


def audited(name: str) -> Audit:
    """Of that program in kernels/programs/."""
    with tempfile.TemporaryDirectory() as folder:
        build(bundled("kernels") / "programs" / f"{name}.cu", program := Path(folder, name))
        return audit(Command([program]), progress=False)
