"""The steps of a process's kernels, from the rows that the injected library appended to its log."""

from __future__ import annotations

from workbench.execution.injection.logs import ProcessLog
from workbench.execution.tracers.tracer import Recording, Step, Value

BEFORE, ARGUMENTS, AFTER = "before", "arguments", "after"
"""The digests of a launch: of the memory that it met, of what it was given, and of the memory that it left."""
_GIVEN = frozenset({BEFORE, ARGUMENTS})


def recording_of(log: ProcessLog) -> Recording:
    digests, optimizer_steps = log.by_launch("digests"), _optimizer_steps(log)
    recording, places, optimizer_step = Recording(role=log.role), {}, None
    for number, launch in enumerate(log.entries["launch"]):
        if launch["group"] not in places:
            places[launch["group"]] = log.place_of_kernel(number)
        logged = digests.get(number, {})
        values = {name: Value(logged[name], None) for name in (BEFORE, ARGUMENTS, AFTER) if name in logged}
        optimizer_step = optimizer_steps.get(launch["operation"], optimizer_step)
        recording.steps.append(Step(places[launch["group"]], values, number, _GIVEN, optimizer_step=optimizer_step))
    return recording


def _optimizer_steps(log: ProcessLog) -> dict[int, int]:
    """Number the operations by step. A hook on the optimizer would make `torch.compile` compile it anew."""
    steps, step, was_in_optimizer = {}, 0, False
    for call in log.entries["call"]:
        is_in_optimizer = log.entries["site"][call["site"]]["phase"] == "optimizer"
        if was_in_optimizer and not is_in_optimizer:
            step += 1
        steps[call["number"]], was_in_optimizer = step, is_in_optimizer
    return steps if step or was_in_optimizer else {}
