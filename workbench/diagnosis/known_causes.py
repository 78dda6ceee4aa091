"""The causes, in plain words, each with its usual remedy."""

from __future__ import annotations

import enum
from typing import NamedTuple


class Cause(enum.StrEnum):
    ROUNDING_ORDER = "rounding-order"
    OUTPUT_ORDER = "output-order"
    RACE = "race"
    MISSING_SYNC = "missing-sync"
    UNINITIALIZED_MEMORY = "uninitialized-memory"
    OUT_OF_BOUNDS = "out-of-bounds"
    INPUT_MUTATION = "input-mutation"
    HIDDEN_STATE = "hidden-state"
    FIRST_CALL = "first-call"
    UNSEEDED_RNG = "unseeded-rng"
    PROCESS_DEPENDENT = "process-dependent"
    FILE_ORDER = "file-order"
    DEADLINE = "deadline"
    UNKNOWN = "unknown"


class Advice(NamedTuple):
    meaning: str
    remedy: str


ADVICE = {
    Cause.ROUNDING_ORDER: Advice(
        "Floats are added in an order that timing decides, and each order rounds differently.",
        "Add in a fixed order, with `wb.ops.sum`, `cumsum`, `scatter_add`, `segmented_sum` or `reduce_by_key`. "
        "Under `wb.deterministic()`, CuPy's own calls go there; with `torch=True`, PyTorch's get a fixed order too. "
        "In a kernel of your own, or with threads, keep a partial sum for each block or piece of work in place of the "
        "atomics, and add those up in order.",
    ),
    Cause.OUTPUT_ORDER: Advice(
        "The same items come out in an order that timing decides.",
        "Sort them by a unique key, or give each item a place of its own: `wb.ops.scan` over the flags gives the "
        "places that an atomic counter would hand out. With a pool, use `map` and not `as_completed` or "
        "`imap_unordered`.",
    ),
    Cause.RACE: Advice(
        "Writes conflict, or a barrier is missing, so the result is wrong and not merely different.",
        "Give each location one writer, or make the update atomic: `wb.ops.scatter_add` sums duplicate indices that "
        "an assignment would drop. Put `__syncthreads()` between writing shared memory and reading it. On the host, "
        "use a lock.",
    ),
    Cause.MISSING_SYNC: Advice(
        "Work is read before it is finished.",
        "Make the reader wait: `reader.wait_event(writer.record())` in CuPy, `reader.wait_stream(writer)` in "
        "PyTorch, and `synchronize()` before the host reads. Keep each buffer alive until every stream is done with "
        "it.",
    ),
    Cause.UNINITIALIZED_MEMORY: Advice(
        "Uninitialized memory is read.",
        "Write every element before it is read, or allocate with `zeros`, `calloc` or `new T[n]()`. Multiplying by "
        "zero is no mask: NaN survives it.",
    ),
    Cause.OUT_OF_BOUNDS: Advice(
        "Memory beside a buffer is read or written.",
        "Check every index against both ends: the last block of a grid, the edges of a stencil, and -1 used for "
        '"none".',
    ),
    Cause.INPUT_MUTATION: Advice(
        "A call changes an argument that the next call reads.",
        "Work on a copy, or reset the argument before each call, warm-up calls too. If the change is meant, measure "
        'with `wb.repeat(..., restore="all")`.',
    ),
    Cause.HIDDEN_STATE: Advice(
        "State outside the arguments carries over from one call to the next.",
        "Reset it at the start of each call, or pass it in. For a generator, `wb.random` takes a seed and an "
        "offset, and has no state.",
    ),
    Cause.FIRST_CALL: Advice(
        "The first call takes another path than the later ones.",
        "Make what is set up, cached or tuned on first use give the same result as later; or call once to warm up, "
        "and discard that.",
    ),
    Cause.UNSEEDED_RNG: Advice(
        "Random numbers are drawn without a fixed seed.",
        "Put `wb.seed(0)` at the top of the script, or `with wb.seed(0):` around a call. It seeds the global "
        "generators and those made without a seed, and keeps ranks and workers apart. By hand, that is "
        "`random.seed(0)`, `np.random.seed(0)`, `torch.manual_seed(0)` and `cupy.random.seed(0)`, plus the rank, and a "
        "seed of its own for each `default_rng()` and `random.Random()`. No seed reaches `os.urandom`, `secrets`, "
        "`uuid4`, `SystemRandom` or the clock: draw from a seeded generator in their place, unless it is a secret.",
    ),
    Cause.PROCESS_DEPENDENT: Advice(
        "The result is stable within a process, and different in the next.",
        "Sort a set before going through it, use `hashlib` and not `hash()`, and keep addresses and process ids out "
        "of the result.",
    ),
    Cause.FILE_ORDER: Advice(
        "Files are taken in the order in which the file system lists them, which is another on the next disk or copy.",
        "Sort the listing. In Python, write `sorted(...)` around `os.listdir`, `glob` or `iterdir`, and sort both "
        "lists that `os.walk` gives. `wb.sorted_listings()` does so everywhere, inside libraries too.",
    ),
    Cause.DEADLINE: Advice(
        "The clock decides how much is computed.",
        "Decide by a count of steps, and not by the time that has passed.",
    ),
    Cause.UNKNOWN: Advice(
        "The result varies, and no experiment explains it.",
        "`wb.locate` finds the line where it starts. Look there for files, the network, clocks and generators "
        "inside a library.",
    ),
}
