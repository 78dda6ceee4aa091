"""The remedies: for each, the causes that it fits and its control. They are tried, and written, in this order."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass
from typing import Any, NamedTuple

from workbench.diagnosis.known_causes import Cause
from workbench.execution.controls import exact_atomics, libraries
from workbench.execution.controls.control import Control, Situation
from workbench.execution.controls.fill import Fill
from workbench.execution.controls.listing_order import SORTING
from workbench.execution.controls.restore import ColdStart, copying_arguments
from workbench.execution.controls.seed import HashSeed, seeding_global_generators, seeding_new_generators
from workbench.execution.controls.streams import StreamOrder
from workbench.execution.controls.threads_at_start import OneThread
from workbench.execution.targets.function import Function

_OF_KERNELS = frozenset({Cause.ROUNDING_ORDER, Cause.OUTPUT_ORDER, Cause.RACE})
"""What a library's own kernels can cause. Their race is that of an assignment to duplicate indices."""


class Case(NamedTuple):
    """What decides whether a remedy applies."""

    uses: Situation
    environment: Mapping[str, str]
    function: Function | None = None
    """None for a program."""


@dataclass(frozen=True)
class Remedy:
    name: str
    meaning: str
    """What it does and what it costs besides time, in a sentence."""
    control: Callable[[Case], Control[Any] | None]
    """None where it does not apply. Only a `Setting` can be pasted."""
    cures: frozenset[Cause] = frozenset()
    hides: frozenset[Cause] = frozenset()
    """The bugs whose symptom it can remove while the bug stays."""
    hides_by_the_way: frozenset[Cause] = frozenset()
    """Further such bugs, which are no reason to try it, and count only where they were found."""
    is_worth_a_guess: bool = True
    """Whether to try it where the cause is unknown."""
    is_a_last_resort: bool = False
    """Whether to try it only if no other works."""

    def fits(self, causes: Set[Cause]) -> bool:
        return (Cause.UNKNOWN in causes and self.is_worth_a_guess) or bool(causes & (self.cures | self.hides))

    def may_hide(self, causes: Set[Cause]) -> bool:
        """An unknown cause may be any bug."""
        return self.hides_one_of(causes) or (bool(self.hides) and Cause.UNKNOWN in causes)

    def hides_one_of(self, causes: Set[Cause]) -> bool:
        return bool(causes & (self.hides | self.hides_by_the_way))


def _copy_arguments(case: Case) -> Control[Any] | None:
    """A function that returns None has its result in its arguments, and a copy would take that away."""
    return None if case.function is None or case.uses.returns_none else copying_arguments(case.function)


def _one_thread(case: Case) -> Control[Any] | None:
    if case.function is None:
        return OneThread()
    if case.uses.gpu:
        return None
    return OneThread.with_pytorchs_own() if "torch" in case.uses.libraries else OneThread()


def _on_gpu(library: str, control: Control[Any]) -> Callable[[Case], Control[Any] | None]:
    return lambda case: control if case.uses.uses_on_gpu(library) else None


RESTORE_STATE = Remedy(
    "restore-state",
    'Each run starts from the same state, as with `restore="all"`.',
    lambda case: None if case.function is None else ColdStart(),
    frozenset({Cause.HIDDEN_STATE, Cause.INPUT_MUTATION}),
)
"""It changes how a function is measured, and not the function."""

COPY_ARGUMENTS = Remedy(
    "copy-arguments",
    "The caller no longer sees what a call does to its arguments.",
    _copy_arguments,
    frozenset({Cause.INPUT_MUTATION}),
)

EXACT_ATOMICS = Remedy(
    "exact-atomics",
    "The float atomics of your own kernels are summed exactly, and rounded once.",
    lambda case: exact_atomics.AS_A_REMEDY if case.uses.gpu else None,
    frozenset({Cause.ROUNDING_ORDER}),
    hides_by_the_way=frozenset({Cause.MISSING_SYNC}),  # exact launches take turns across streams
    is_a_last_resort=True,  # it includes `wb-deterministic`, and would take the credit for that
)
"""The only one that reaches into a `Kernel`."""

REMEDIES = (
    RESTORE_STATE,
    Remedy(
        "seeds",
        "The global generators draw the same numbers in every run.",
        lambda case: seeding_global_generators(case.function) if case.uses.libraries else None,
        frozenset({Cause.UNSEEDED_RNG}),
    ),
    Remedy(
        "seed-new-generators",
        "Each `default_rng()` and `random.Random()` gets a seed of its own, the same in every run.",
        lambda case: seeding_new_generators() if case.uses.libraries else None,
        frozenset({Cause.UNSEEDED_RNG}),
    ),
    COPY_ARGUMENTS,
    Remedy(
        "hash-seed",
        "Sets of strings have one order in every process. Sorting them would need no setting.",
        lambda case: HashSeed.of(0) if case.uses.libraries and HashSeed.is_left_to_chance(case.environment) else None,
        frozenset({Cause.PROCESS_DEPENDENT}),
    ),
    Remedy(
        "sort-listings",
        "Folders are listed by name. Sorting the listing itself would need no setting.",
        lambda case: SORTING if case.uses.libraries else None,
        frozenset({Cause.FILE_ORDER}),
        is_worth_a_guess=False,
    ),
    Remedy(
        "wb-deterministic",
        "CuPy's order-dependent calls use a fixed order.",
        _on_gpu("cupy", libraries.SWITCH),
        _OF_KERNELS,
    ),
    Remedy(
        "pin-autotuning",
        "Triton, Inductor and XLA keep their choices and compiled code in `autotuning/`, and later runs reuse both.",
        lambda case: libraries.PINNED_AUTOTUNING if case.function is None and case.uses.gpu else None,
        is_worth_a_guess=False,  # it needs a folder that outlasts a run, which only recorded runs have
    ),
    Remedy(
        "pin-cudnn",
        "cuDNN's benchmark keeps its timings in `autotuning/`, and later runs choose by those.",
        lambda case: libraries.PINNED_CUDNN if case.function is None and case.uses.uses_on_gpu("torch") else None,
        is_worth_a_guess=False,
    ),
    Remedy(
        "cudnn-no-atomics",
        "cuDNN chooses only among deterministic convolutions.",
        _on_gpu("torch", libraries.CUDNN_WITHOUT_ATOMICS),
        is_worth_a_guess=False,  # it leaves the benchmark on, so it goes with `pin-cudnn`
    ),
    Remedy(
        "cudnn-first-choice",
        "cuDNN takes the algorithm that its heuristics put first, and does not choose by timing.",
        _on_gpu("torch", libraries.CUDNN_FIRST_CHOICE),
        frozenset({Cause.PROCESS_DEPENDENT}),
        is_worth_a_guess=False,
    ),
    Remedy(
        "cudnn-deterministic",
        "cuDNN uses deterministic convolutions, and does not choose them by timing.",
        _on_gpu("torch", libraries.CUDNN_FLAGS),
        _OF_KERNELS | {Cause.PROCESS_DEPENDENT},
    ),
    Remedy(
        "math-attention",
        "Attention is not fused, so its memory grows with the square of the length.",
        _on_gpu("torch", libraries.MATH_ATTENTION),
        _OF_KERNELS,
    ),
    Remedy(
        "cublas-workspace",
        "cuBLAS keeps a fixed workspace for each stream.",
        lambda case: libraries.cublas_workspace(case.environment) if case.uses.gpu else None,
        frozenset({Cause.ROUNDING_ORDER}),
    ),
    Remedy(
        "torch-deterministic",
        "PyTorch uses its deterministic algorithms, and an operation without one raises.",
        lambda case: libraries.pytorchs_flag(on_gpu=case.uses.gpu) if "torch" in case.uses.libraries else None,
        _OF_KERNELS,
    ),
    Remedy(
        "wb-deterministic-torch",
        "PyTorch uses its deterministic algorithms, and our kernels where it has none or a slow one.",
        _on_gpu("torch", libraries.SWITCH_FOR_PYTORCH),
        _OF_KERNELS,
    ),
    Remedy(
        "xla-deterministic",
        "XLA uses no atomics, and does not choose kernels by timing.",
        lambda case: libraries.xla_flags(case.environment) if case.uses.uses_on_gpu("jax") else None,
        _OF_KERNELS | {Cause.PROCESS_DEPENDENT},
    ),
    EXACT_ATOMICS,
    Remedy(
        "one-thread",
        "OpenMP and BLAS use one thread, unless the code asks for more.",
        _one_thread,
        cures=frozenset({Cause.ROUNDING_ORDER, Cause.OUTPUT_ORDER}),
        hides=frozenset({Cause.RACE}),
    ),
    Remedy(
        "zero-memory",
        "Memory that nothing wrote is still read, but holds zeros.",
        lambda case: Fill(),
        hides=frozenset({Cause.UNINITIALIZED_MEMORY, Cause.OUT_OF_BOUNDS}),
    ),
    Remedy(
        "serial-launches",
        "No kernels overlap, as with `CUDA_LAUNCH_BLOCKING=1`, so missing synchronization goes unseen.",
        lambda case: StreamOrder() if case.uses.gpu else None,
        hides=frozenset({Cause.MISSING_SYNC, Cause.RACE}),
    ),
)
