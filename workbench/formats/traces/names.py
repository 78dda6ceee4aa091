"""Takes folders and NVTX ranges out of a kernel's name, and leaves what only looks like them."""

from __future__ import annotations

import re
from collections.abc import Collection

from workbench.core.privacy import scrub

_SIGN_OF_A_FILE = re.compile(
    r"(?<![\w.])/(?:home|Users|root|tmp|var|usr|opt|srv|mnt|media|scratch|work|workspace|lustre|gpfs|nfs)/|~/|\\"
    r"|\.(?:cuh?|[ch](?:pp|xx)?|cc|hip|cl|py|ipynb|jl|rs|[fF](?:90)?|ptx|cubin|so|onnx)(?![\w./])"
)


def without_folders(name: str) -> str:
    """A range such as "/encoder/layer.0/MatMul" is no path, and may be all that tells two launches apart."""
    return scrub(name) if _SIGN_OF_A_FILE.search(name) else name


def without_ranges(runs: Collection[frozenset[str]], prefixed: set[str]) -> dict[str, str]:
    """For each name "range/kernel" among `prefixed`, that kernel, if some run knows it only without the range."""
    found = {}
    for name in prefixed:
        lacking = [names for names in runs if name not in names]
        ends = (name[slash.end() :] for slash in re.finditer("/", name))
        if kernel := next((end for end in ends if any(end in names for names in lacking)), None):
            found[name] = kernel
    return found
