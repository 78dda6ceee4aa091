"""Chooses the form for what a widget was given."""

from __future__ import annotations

from typing import Any

from workbench.core.errors import WorkbenchError, brief
from workbench.execution.programs.command import Command
from workbench.execution.targets.function import Restoring, as_function, as_target
from workbench.execution.targets.kernel_call import KernelCall
from workbench.widgets.catalogue_form import CatalogueForm
from workbench.widgets.command_form import CommandForm
from workbench.widgets.form import Form
from workbench.widgets.function_form import FunctionForm
from workbench.widgets.kernel_form import KernelForm


def form_for(
    fn: Any, args: Any, kwargs: Any, over: Any, restore: Restoring, reference: Any, params: dict[str, Any]
) -> Form:
    if fn is not None and not isinstance(fn, str):
        target = as_target(fn, args, kwargs)
        batch_axis = 0 if isinstance(target, Command | KernelCall) else params.pop("batch_axis", 0)
        if params:
            raise WorkbenchError(
                f"Workbench has no option {brief(min(params))}. Pass your function's keywords in kwargs= or over=."
            )
        if isinstance(target, KernelCall):
            return KernelForm(target, over, reference)
        if isinstance(target, Command) and over is None and not restore:
            return CommandForm(target, reference)
        return FunctionForm(as_function(target, "over= or restore="), over, restore, reference, batch_axis)
    if not (isinstance(args, tuple | list) and not args) or kwargs or restore or not isinstance(reference, bool | None):
        raise WorkbenchError(
            "args, kwargs, restore and a reference other than True are for your own function. "
            "Give an algorithm's parameters as keywords, as in Workbench('atomic_sum', block=64)."
        )
    return CatalogueForm(fn, over, bool(reference), params)
