"""Repeats a function and reports what changed."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

from workbench.core.leaf import Leaf
from workbench.core.privacy import plain_parameters
from workbench.core.values.outputs import flatten
from workbench.execution.monitor import Monitor, Progress
from workbench.execution.runner_for import runner_for
from workbench.execution.targets.expressions import expression
from workbench.execution.targets.function import Function, Restoring, as_target
from workbench.execution.targets.kernel_call import KernelCall
from workbench.execution.targets.target import Target
from workbench.measure.loop import Job, Measurer, Plan, measure
from workbench.measure.orders import OrderTally
from workbench.measure.study import Study


def repeat(
    fn: Callable[..., Any],
    args: Sequence[Any] = (),
    *,
    kwargs: Mapping[str, Any] | None = None,
    runs: int = 100,
    restore: Restoring = False,
    reference: Any = None,
    executor: Executor | None = None,
    keep: int | None = None,
    progress: Progress = True,
    stop: threading.Event | None = None,
    on_update: Callable[[Study], None] | None = None,
) -> Study:
    """Call `fn(*args, **kwargs)` `runs` times, unmodified, and compare each output with the first by its bits.

    Parameters
    ----------
    fn
        Returns arrays of NumPy, CuPy, PyTorch or JAX, frames, sparse matrices, scalars or strings, or containers and
        objects that hold them. If it returns None, its array arguments and whatever else it changes are compared.
        Or a `Kernel` or a `Command`.
    restore
        True gives each run fresh copies of the arrays and containers in the arguments; objects are shared.
        "all" puts back everything that the function can reach, such as a model's weights, before each run and
        after the last.
    reference
        The right answer, or a function of the same arguments that computes it. It may be more precise.
    executor
        Spread the runs over the workers of any `concurrent.futures.Executor`; see docs/measuring.md.
    keep
        Bytes of distinct outputs to keep whole; by default up to 8 outputs within 64 MiB.
        The first output and the first that differs from it are always kept.
    progress
        Show a progress bar once the work has taken a second.
    stop, on_update
        For live views: setting `stop` ends the study after the current run, and `on_update` gets the study
        so far, at most four times a second.

    An interrupt returns the finished runs, with `.stopped` set. An exception from `fn` is raised as it is,
    and the finished runs are in its `.partial_result` and in `last_partial()`.

    Examples
    --------
    >>> repeat(sum, ([0.1, 0.2],), runs=200).summary
    'Identical in 200 runs (a rate above 1.5% is excluded at 95%).'
    """
    plan = Plan(runs=runs, keep=keep, monitor=Monitor(progress=progress, stop=stop, on_update=on_update))
    run = measurer(executor, restore)
    return run(job_for(as_target(fn, args, kwargs), plan, restore, reference, executor), plan)


def measurer(executor: Executor | None, restore: Restoring) -> Measurer:
    if executor is None:
        return measure
    from workbench.measure.pool.dispatch import Pool

    return Pool(executor, restore).measure


def job_for(target: Target, plan: Plan, restore: Restoring, reference: Any, executor: Executor | None = None) -> Job:
    right = None if reference is None else _reference_leaves(reference, target)
    runner = runner_for(target, plan.monitor, restore)
    target = runner.target
    blocks = target.block_order() if executor is None else None
    return Job(
        orders=blocks and OrderTally("block", range(blocks[0])),
        read_order=blocks and blocks[1],
        title=target.name,
        code=target.code("repeat", **shown_options(plan, restore, reference, executor)),
        call=runner.call,
        runner=runner,
        target=target,
        parameters=plain_parameters(target.parameters),
        reference=right,
    )


def shown_options(plan: Plan, restore: Restoring, reference: Any, executor: Executor | None = None) -> dict[str, str]:
    """The options that a line of code needs to repeat a study."""
    options = {"runs": str(plan.runs)}
    if restore:
        options["restore"] = '"all"' if restore == "all" else "True"
    if reference is not None:
        options["reference"] = expression(reference, "reference")
    if executor is not None:
        options["executor"] = expression(executor, "executor")
    return options


def _arguments(target: Target) -> tuple[list[Any], dict[str, Any]]:
    return (target.args, target.kwargs) if isinstance(target, Function) else ([], {})


def _reference_leaves(reference: Any, target: Target) -> list[Leaf]:
    """Computed before the runs and on copies, so that neither side sees the other's writes."""
    if not callable(reference):
        return _on_host(reference)
    args, kwargs = _arguments(target)
    function = as_target(reference, args, {} if isinstance(target, KernelCall) else kwargs)
    if not (isinstance(target, Function) and isinstance(function, Function)):
        return _on_host(function())
    function = function.on_copies()
    with function.restored_afterwards(shared_with=target):  # objects, which are not copied
        leaves = _on_host(function())
    target.reference_notes = function.unprotected
    return leaves


def _on_host(output: Any) -> list[Leaf]:
    return [leaf.on_host().copy() for leaf in flatten(output)]
