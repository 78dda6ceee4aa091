"""Does the variation end when float atomics are summed exactly? Then their order is its cause."""

from __future__ import annotations

from workbench.core.phrases import listed
from workbench.diagnosis.causes.evidence import Evidence, not_run
from workbench.diagnosis.known_causes import Cause
from workbench.execution.contrast import TooFewRuns
from workbench.execution.controls.exact_atomics import AS_AN_EXPERIMENT, ExactAtomics
from workbench.execution.observation import Count
from workbench.execution.outcome import Outcome, output_names, varying_paths
from workbench.execution.runner import Runner

_TITLE = "exact atomics"
_LUCK = 0.01
_REMEDY = (
    "Sum them exactly: give a `wb.Kernel` `exact_atomics=True`, put other kernels under "
    "`wb.deterministic(kernels=True)`, or start a program with `workbench fix --with exact-atomics`. In the source, "
    "keep a partial sum for each block in place of the atomics, and add those up in order."
)


def evidence(runner: Runner, varying: list[Outcome], paths: list[str]) -> Evidence | None:
    """`varying` are runs with all else fixed, which differ at `paths`. None if no kernel has such atomics."""
    if not runner.as_written.gpu:
        return None
    exact = runner.held().plus(AS_AN_EXPERIMENT, treatment=_TITLE)
    if runner.is_fatal(exact):
        return not_run("With exact atomics, the child process did not survive.", _TITLE)
    if (first := runner.run(exact)).error:
        return not_run(f"With exact atomics it fails, with {first.error}", _TITLE)
    launches, before = first.report(ExactAtomics), Count.at(varying, paths)
    if not launches.exact:
        return Evidence(" ".join(launches.refusals), title=_TITLE) if launches.refusals else None

    kernels = listed([f"`{name}`" for name in launches.exact])
    needed = int(before.runs_against_luck(_LUCK))
    wanted = needed if runner.is_each_run_a_process else max(needed, runner.usual_runs)
    runs = runner.affordable(wanted, min(needed, runner.usual_runs))
    for run in range(2, runs + 1):
        if not set(paths).isdisjoint(varying_paths([first, runner.run(exact)])):
            conclusion = f"It still varies with exact atomics in {kernels}, so something else varies."
            return Evidence(" ".join([conclusion, *launches.refusals]), before, Count(run, 1), title=_TITLE)
    if runs < needed:
        return not_run(TooFewRuns(f"{runs} equal runs with exact atomics are too few to tell."), _TITLE)
    return Evidence(
        f"The variation ends with exact atomics in {kernels}.",
        before,
        Count(runs, 0),
        Cause.ROUNDING_ORDER,
        "the output" if runner.is_each_run_a_process else output_names(paths),
        _TITLE,
        outputs=tuple(paths),
        remedy=_REMEDY,
    )
