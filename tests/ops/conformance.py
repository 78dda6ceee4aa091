"""One fixed call for each row of the guarantee table. Run on a GPU, this module records their digests:

python -m tests.ops.conformance [FOLDER]
"""

import functools
import hashlib
import json
import sys
from pathlib import Path

import numpy as np

import workbench as wb
from tests.measure.oracle import dtype_of
from workbench.catalogue.algorithms.entries.ops import AFFINE
from workbench.core.installation import bundled
from workbench.core.provenance import Provenance
from workbench.random.distributions import Integers, Normal, Uniform
from workbench.random.stretch import Stretch

DIGESTS = Path(__file__).parent / "digests"
SIZE = 1_200_007
SEED, OFFSET = 2**40 + 7, 2**33 - 1001
LOW, SPAN = 5, 2**31 - 9

STABLE = wb.ops.guarantees().filter(determinism="gpu_to_gpu").select("op", "dtype").rows()


@functools.cache
def values(dtype, size):
    if "int" in dtype:
        return wb.random.integers(1, size, -(2**63), 2**63, device="cpu").astype(dtype)
    scaled = np.ldexp(wb.random.normal(1, size, device="cpu", dtype="float64"), whole(2, size, -12, 2))
    return (scaled if dtype == "float64" else scaled.astype(np.float32)).astype(dtype_of(dtype))


def whole(seed, size, low, high):
    return wb.random.integers(seed, size, low, high, dtype="int32", device="cpu")


def arguments(op, dtype, size=SIZE):
    """The op's host arrays, and its other arguments."""
    x = values(dtype, size)
    offsets = np.sort(np.concatenate([[0, size], whole(3, 3000, 0, size // 50), whole(4, 5, 0, size)]))
    if op in ("scan", "reduce", "segmented_reduce"):
        slopes = x | 1 if "int" in dtype else 1 - (x > 1).astype(dtype) * 2**-20
        return [np.stack([slopes, x], axis=1), *[offsets] * (op == "segmented_reduce")], {"op": AFFINE}
    if op == "reduce_by_key":
        return [np.searchsorted(offsets, np.arange(size), "right").astype(np.int32), x], {}
    if op == "scatter_add":
        return [whole(5, size, 0, 500), x], {"size": 501}
    if op == "histogram_even":
        reach = 2 ** (8 * x.itemsize - 1) if "int" in dtype else 0.7
        return [x], {"bins": 77, "lower": -reach, "upper": reach}
    return [x, *[offsets] * (op == "segmented_sum")], {}


def generate(op, dtype, device, size=SIZE):
    bounds = {"low": LOW, "high": LOW + SPAN} if op == "random.integers" else {}
    generator = getattr(wb.random, op.removeprefix("random."))
    return generator(SEED, size, offset=OFFSET, dtype=dtype, device=device, **bounds)


def generate_with_shape(op, dtype, grid, block):
    kind = {"random.uniform": Uniform, "random.normal": Normal}.get(op, functools.partial(Integers, low=LOW, span=SPAN))
    return Stretch(kind(np.dtype(dtype)), SEED, SIZE, OFFSET).on_gpu(grid, block)


def digest(op, dtype, move=lambda array: array):
    def call():
        if op.startswith("random."):
            return generate(op, dtype, "cpu" if isinstance(move(np.zeros(1)), np.ndarray) else "gpu")
        arrays, options = arguments(op, dtype)
        return getattr(wb.ops, op)(*map(move, arrays), **options)

    return wb.repeat(call, runs=1, progress=False).digest


def kernel_hashes():
    kernels = bundled("kernels")
    files = [kernels / "common.cuh", *kernels.glob("ops/*.cu*"), *kernels.glob("random/*.cu*")]
    texts = {file.relative_to(kernels).as_posix(): file.read_text(encoding="utf-8") for file in sorted(files)}
    return {name: hashlib.sha256(text.encode()).hexdigest()[:16] for name, text in texts.items()}


def record(folder):
    import cupy

    from tests.ops.samples import move

    digests = {f"{op} {dtype}": digest(op, dtype, functools.partial(move, cupy)) for op, dtype in STABLE}
    here = Provenance.here(gpu=True)
    recording = {"gpu": here.device, "versions": here.versions, "kernels": kernel_hashes(), "digests": digests}
    folder.mkdir(exist_ok=True)
    (folder / f"{here.device.lower().replace(' ', '-')}.json").write_text(json.dumps(recording, indent=1) + "\n")


if __name__ == "__main__":
    record(Path(sys.argv[1]) if len(sys.argv) > 1 else DIGESTS)
