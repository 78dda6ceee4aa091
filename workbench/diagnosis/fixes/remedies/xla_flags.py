"""XLA's deterministic GPU operations, for JAX."""

from __future__ import annotations

from workbench.diagnosis.causes.causes import Cause
from workbench.diagnosis.fixes.remedy import KERNEL_ORDER, Change, Remedy, Situation


def change(situation: Situation) -> Change | None:
    flags = f"{situation.environment.get('XLA_FLAGS', '')} --xla_gpu_deterministic_ops=true".strip()
    return Change(environment={"XLA_FLAGS": flags}) if situation.uses_on_gpu("jax") else None


REMEDY = Remedy(
    "xla-deterministic",
    "XLA uses no atomics, and does not choose kernels by timing.",
    change,
    KERNEL_ORDER | {Cause.PROCESS_DEPENDENT},
)
