"""Programs with known culprits, for scoring `audit`. The culprits are model-labelled.

Those marked late were written after `audit` was finished, and are scored apart.
"""

import functools
import importlib.util
import os
import re
import sys
import threading
from pathlib import Path
from typing import NamedTuple

import workbench as wb
from workbench.cases import native
from workbench.core.files import cache_path

FOLDER = Path(__file__).with_name("programs")


class Known(NamedTuple):
    words: str
    """The file, and its arguments."""
    culprits: tuple = ()
    """A regular expression for each, to be found in its operation or kernel."""
    needs: str = "nvcc"
    is_late: bool = False
    text: str = ""
    """A part of the first culprit's line."""

    @property
    def can_run(self):
        return bool(native.has_nvcc() if self.needs == "nvcc" else importlib.util.find_spec(self.needs))

    def faults_of(self, audit):
        """What is wrong with this audit of it."""
        names = [f"{row['operation']} {row['kernel']}" for row in audit.culprits.iter_rows(named=True)]
        found = [f"missed {each}" for each in self.culprits if not any(re.search(each, name) for name in names)]
        found += [f"false alarm {name}" for name in names if not any(re.search(each, name) for each in self.culprits)]
        if self.text and names and self.text not in (audit.culprits["text"][0] or ""):
            found.append(f"the line is {audit.culprits['text'][0]!r}")
        return found + [audit.summary] * (audit.verdict != ("varies" if self.culprits else "reproducible"))


PROGRAMS = [
    Known("solver.cu", ("add_energy",)),
    Known("every_memory.cu"),
    Known("waiting.cu"),
    Known("faults.cu shared", ("masked_sum",)),
    Known("faults.cu graph", ("CUDA graph",)),
    Known("transformer.py", ("attention_backward",), "torch"),
    Known("compiled.py", ("triton_.*embedding_dense_backward",), "torch", text="torch.compile("),
    Known("linear_algebra.py", (), "torch"),
    Known("cupy_scan.py", ("DeviceScanKernel",), "cupy"),
    Known("jax_segments.py", ("scatter",), "jax"),
    Known("numba_histogram.py", ("weigh",), "numba"),
    Known("resnet.py", (), "torchvision", is_late=True),
    Known("segmenter.py", ("upsample_bilinear2d_backward",), "torchvision", is_late=True),
    Known("regions.py", ("roi_align_backward",), "torchvision", is_late=True),
    Known("gpt2.py", (), "transformers", is_late=True),
    Known("llama.py", ("attention_backward",), "transformers", is_late=True),
    Known("graph_network.py", ("scatter_add", "index_add"), "torch_geometric", is_late=True),
    Known("triton_columns.py atomics", ("add_rows",), "triton", is_late=True),
    Known("triton_columns.py alone", (), "triton", is_late=True),
    Known("thrust_scan.cu", ("DeviceScanKernel",), is_late=True),
    Known("bodies.cu", is_late=True),
    Known("particles.cu", ("deposit",), is_late=True),
]


def command(words, **options):
    file, *arguments = words.split()
    start = [sys.executable, FOLDER / file] if file.endswith(".py") else [built(file)]
    return wb.Command([*start, *arguments], **options)


@functools.cache
def built(file):
    program = cache_path((FOLDER / file).read_text() + (FOLDER / "common.cuh").read_text(), "") / Path(file).stem
    if not program.exists():
        program.parent.mkdir(parents=True, exist_ok=True)
        scratch = program.with_suffix(f".{os.getpid()}.{threading.get_ident()}")
        native.build(FOLDER / file, scratch)
        scratch.replace(program)
    return program
