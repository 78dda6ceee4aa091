"""Checks, by resolving, that no extra changes a package that came with PyTorch or JAX. It installs nothing.

    python -m tests.project.resolve_extras

It asks the package index, whose newest releases can change the answer, so it is no part of CI.
"""

import itertools
import subprocess
import sys
import tempfile
from pathlib import Path

from uv import find_uv_bin

PROJECT = Path(__file__).parents[2] / "pyproject.toml"
TORCH = ("2.9.1", "2.10.0", "2.11.0", "2.12.0", "2.13.0", "2.14.1", "2.15.0", "2.16.0")
LIBRARIES = (*(f"torch=={version}" for version in TORCH), "torch", "jax[cuda12]", "jax[cuda13]")
EXTRAS = ("audit12,files", "audit13,files", "cuda12,cupti12", "cuda13,cupti13", "nvrtc")
MACHINES = list(itertools.product(("3.11", "3.12", "3.13", "3.14"), ("x86_64", "aarch64")))


class Unresolved(Exception):
    pass


def resolve(machine, library=None, extras=None, installed=None):
    """As an installer does, it keeps the `installed` versions where it can."""
    python, processor = machine
    with tempfile.TemporaryDirectory() as folder:
        pins = Path(folder, "pins.txt")
        pins.write_text("".join(f"{name}=={version}\n" for name, version in (installed or {}).items()))
        words = [find_uv_bin(), "pip", "compile", "--quiet", "--no-header", "--no-annotate", "--only-binary=:all:"]
        words += [f"--python-version={python}", f"--python-platform={processor}-manylinux_2_28", "-o", pins, "-"]
        if extras:
            words += [PROJECT, *(f"--extra={extra}" for extra in extras.split(","))]
        done = subprocess.run(words, input=library or "", capture_output=True, text=True)
        if done.returncode:
            raise Unresolved(" ".join(done.stderr.split())[:300])
        return dict(line.split("==") for line in pins.read_text().splitlines())


def changes(machine, library, extras, alone):
    ways = {
        "installed later": resolve(machine, None, extras, alone),  # pip does not heed an installed package's pins
        "installed together": alone | resolve(machine, library, extras),
    }
    for way, pins in ways.items():
        for name, version in alone.items():
            is_ours_to_keep = name.startswith(("nvidia-", "cuda-", "torch", "triton", "jax"))
            if is_ours_to_keep and pins.get(name, version) != version:
                yield f"{way}, {name} goes from {version} to {pins[name]}"


def main():
    cases = [(MACHINES[2], library, EXTRAS) for library in LIBRARIES]
    cases += [(machine, "torch", EXTRAS[:2]) for machine in MACHINES if machine != MACHINES[2]]
    has_failed = False
    for machine, library, all_extras in cases:
        alone = resolve(machine, library)
        for extras in all_extras:
            try:
                problems = list(changes(machine, library, extras, alone))
            except Unresolved as error:
                problems = [str(error)]
            print(*machine, library, f"[{extras}]:", "; ".join(problems) or "nothing changes", flush=True)
            has_failed |= bool(problems)
    return has_failed


if __name__ == "__main__":
    sys.exit(main())
