"""The choice of remedies and the verdict, against targets that are only a rule for what makes them repeat."""

import itertools
import math
import threading

import numpy as np
import pytest

from workbench.core.provenance import Provenance
from workbench.core.values.outputs import flatten
from workbench.diagnosis.fixes.conclusion import conclude
from workbench.diagnosis.fixes.search import FixSearch
from workbench.diagnosis.fixes.trials import LUCK, Trial
from workbench.diagnosis.remedies import REMEDIES, Case
from workbench.execution.controls.control import Situation
from workbench.execution.function_runner import FunctionRunner
from workbench.execution.monitor import Monitor, OutOfTime
from workbench.execution.observation import Count, Observation
from workbench.execution.targets.function import Function

COSTS = {"torch-deterministic": 28.0, "math-attention": 5.0, "wb-deterministic-torch": 1.1, "zero-memory": 0.5}


class Scripted:
    """Stands in for the Trials. `differs` takes the names of the remedies and the number of a run."""

    def __init__(self, differs, libraries=("torch",), gpu=True, failing=(), returns_none=False, stop=None):
        self._differs, self._failing = differs, set(failing)
        function = Function(np.negative, [np.zeros(1)], {})
        self.runner, self.provenance = FunctionRunner(function, Monitor(stop=stop)), Provenance.here()
        self.runner.usual_runs = 20
        self.case = Case(Situation(frozenset({"random", "numpy", *libraries}), gpu, returns_none), {}, function)

    def diagnose(self):
        return None

    def run_as_written(self, limits, *, is_process_dependent):
        return self.run([], limits)

    def run(self, controls, limits):
        self.runner.monitor.check()
        names = {remedy.name for remedy in REMEDIES if remedy.control(self.case) in controls}
        seen = Observation(outputs={})
        if self._failing & names:
            return Trial(seen, error="RuntimeError: no deterministic implementation")
        while not limits.are_reached(seen, 0):
            seen.digests.append(str(seen.runs) if self._differs(names, seen.runs) else "same")
            if len(seen.outputs) < 2:
                seen.outputs[seen.digests[-1]] = flatten(np.float32(1 + len(names) * 2**-23))
        return Trial(seen, slowdown=math.prod(COSTS.get(name, 1.01) for name in names))


def unless(*enough):
    """Varies unless all the remedies of one of these texts are there."""
    return lambda names, _: not any(set(each.split()) <= names for each in enough)


def searched(runner, diagnosis, runs=None, restore=False):
    search = FixSearch(runner, runs, lambda: None)
    search.run(diagnosis, restore=restore)
    return conclude(search, "f", None)


def names(found):
    return found.table["fix"].to_list()


def test_the_cheapest_of_those_that_work_is_best(naming):
    found = searched(Scripted(unless("torch-deterministic", "wb-deterministic-torch")), naming("rounding-order"))
    assert (found.verdict, found.best.name, found.best.slowdown) == ("fixed", "wb-deterministic-torch", 1.1)
    assert found.table.columns == ["fix", "reproducible", "runs", "slowdown", "max_ulp", "note"]
    assert found.table.filter("reproducible").select("fix", "runs", "max_ulp").rows() == [
        ("torch-deterministic", 20, 1),
        ("wb-deterministic-torch", 20, 1),
    ]
    assert "1.10×" in found.summary
    assert "identical in 20 runs" in found.summary


@pytest.mark.parametrize(
    ("cause", "libraries", "gpu", "expected"),
    [
        ("unseeded-rng", ["torch"], True, {"seeds", "seed-new-generators"}),
        ("rounding-order", ["cupy"], True, {"wb-deterministic", "cublas-workspace", "exact-atomics"}),
        ("rounding-order", ["jax"], True, {"xla-deterministic", "cublas-workspace", "exact-atomics"}),
        ("rounding-order", ["torch", "jax"], False, {"torch-deterministic", "one-thread"}),
        ("process-dependent", [], False, {"hash-seed"}),
        ("missing-sync", ["torch"], True, {"serial-launches"}),
        ("missing-sync", [], False, set()),
    ],
)
def test_only_remedies_that_fit_are_tried(naming, cause, libraries, gpu, expected):
    found = searched(Scripted(unless(), libraries, gpu), naming(cause))
    assert {name for each in names(found) for name in each.split(" + ")} == expected
    assert (found.verdict, found.best) == ("unfixed", None)
    assert found.summary.startswith("No setting fixes it")
    assert cause in found.summary


def test_two_causes_get_the_cheapest_pair_and_nothing_more(naming):
    runner = Scripted(unless("seeds torch-deterministic", "seeds wb-deterministic-torch"))
    found = searched(runner, naming("unseeded-rng", "rounding-order"))
    assert found.best.name == "seeds + wb-deterministic-torch"
    sizes = [name.count("+") for name in names(found)]
    assert sizes[:7] == [0] * 7
    assert all(sizes[7:])


def test_a_cheap_pair_beats_a_dear_remedy_that_is_enough_alone(naming):
    runner = Scripted(unless("torch-deterministic", "cudnn-deterministic math-attention"))
    assert searched(runner, naming("rounding-order")).best.name == "cudnn-deterministic + math-attention"


def test_a_remedy_that_raises_is_reported_and_left_out_of_combinations(naming):
    runner = Scripted(unless("cudnn-deterministic math-attention"), failing=["torch-deterministic"])
    found = searched(runner, naming("rounding-order"))
    assert found.best.name == "cudnn-deterministic + math-attention"
    (row,) = found.table.filter(fix="torch-deterministic").to_dicts()
    assert (row["reproducible"], row["slowdown"]) == (False, None)
    assert "no deterministic implementation" in row["note"]


@pytest.mark.parametrize(
    ("causes", "enough", "label"),
    [
        (["uninitialized-memory"], "zero-memory", "Only hides the bug."),
        (["uninitialized-memory", "unseeded-rng"], "seeds zero-memory", "Only hides the bug."),
        (["race"], "one-thread", "Only hides the bug."),
        (["race", "rounding-order"], "one-thread", "Only hides the bug."),
        (["unknown"], "one-thread", "May only hide a bug."),
    ],
)
def test_what_hides_a_bug_is_labelled_and_never_best(naming, causes, enough, label):
    found = searched(Scripted(unless(enough), gpu=False), naming(*causes))
    assert (found.verdict, found.best) == ("hidden", None)
    (fix,) = (fix for fix in found.tried if fix.name == " + ".join(enough.split()))
    assert (fix.reproducible, fix.hides_bug, fix.code) == (True, True, None)
    assert fix.note.startswith(label)
    assert fix.name in found.summary


def test_exact_atomics_only_hide_a_missing_sync_beside_the_rounding(naming):
    found = searched(Scripted(unless("exact-atomics")), naming("rounding-order", "missing-sync"))
    assert (found.verdict, found.best) == ("hidden", None)
    assert found.table.filter(fix="exact-atomics")["note"].item().startswith("Only hides the bug.")


def test_one_thread_is_a_fix_for_rounding_only_if_the_diagnosis_is_whole(naming):
    runner = Scripted(unless("one-thread"), gpu=False)
    assert searched(runner, naming("rounding-order")).best.name == "one-thread"
    assert searched(runner, naming("rounding-order", stopped="out of time")).best is None


def test_a_bug_that_the_fix_leaves_is_named(naming):
    found = searched(Scripted(unless("seeds")), naming("unseeded-rng", "out-of-bounds"))
    assert (found.best.name, found.remaining) == ("seeds", ["out-of-bounds"])
    assert "does not cure `out-of-bounds`" in found.summary


def test_nothing_is_tried_on_what_does_not_vary(naming):
    found = searched(Scripted(unless("")), naming("uninitialized-memory", verdict="fragile"))
    assert (found.verdict, found.best, found.table.height) == ("unverified", None, 0)
    assert found.summary.startswith("No fix could be verified, since the unmodified code does not vary: identical")
    assert "uninitialized-memory" in found.summary


def test_state_is_restored_in_every_trial_but_is_no_fix_by_itself(naming):
    runner = Scripted(unless("restore-state math-attention"))
    found = searched(runner, naming("hidden-state", "rounding-order"))
    assert found.best.name == "restore-state + math-attention"
    assert all(name.startswith("restore-state") for name in names(found))
    found = searched(Scripted(unless("restore-state")), naming("hidden-state"))
    assert (found.verdict, found.best, names(found)) == ("stateful", None, ["restore-state"])


def test_arguments_are_not_copied_away_from_a_function_whose_result_is_in_them(naming):
    runner = Scripted(unless("copy-arguments", "restore-state"), returns_none=True)
    assert names(searched(runner, naming("input-mutation"))) == ["restore-state"]


def test_state_that_a_diagnosis_missed_is_restored_once_nothing_else_works(naming):
    found = searched(Scripted(unless("restore-state seeds")), naming("unknown"))
    assert found.best.name == "restore-state + seeds"
    assert (
        searched(Scripted(unless("restore-state", "copy-arguments")), naming("input-mutation")).best.name
        == "copy-arguments"
    )


def test_an_interrupt_that_ends_the_diagnosis_ends_the_search(naming):
    runner = Scripted(unless("seeds"))
    runner.diagnose = lambda: naming("unknown", stopped="interrupted")
    with pytest.raises(KeyboardInterrupt):
        searched(runner, None)


def test_a_rare_variation_gets_more_runs_than_usual(naming):
    found = searched(Scripted(lambda _, run: run % 40 == 39), naming("unseeded-rng"))
    assert found.best is None
    assert found.table["runs"].to_list() == [40, 40, 40]


def test_what_a_part_left_must_be_ruled_out_too(naming):
    def differs(chosen, run):
        return "seeds" not in chosen or run == (30 if "seed-new-generators" in chosen else 15)

    assert searched(Scripted(differs), naming("unseeded-rng")).best is None


def test_the_user_can_ask_for_more_runs(naming):
    assert searched(Scripted(unless("seeds")), naming("unseeded-rng"), runs=333).best.runs == 333


@pytest.mark.parametrize(("runs", "differing"), [(5, 4), (30, 12), (1000, 3)])
def test_enough_runs_leave_luck_under_one_in_a_hundred(runs, differing):
    digests = [str(number) for number in range(differing)] + ["same"] * (runs - differing)
    needed = Count.of_digests(digests).runs_against_luck(LUCK)
    all_equal = (1 - differing / runs) ** needed + differing * runs**-needed
    assert all_equal <= 0.01
    assert needed < 10 * runs / differing


def test_a_stopped_search_keeps_its_trials_and_names_the_rest(naming):
    stop, count = threading.Event(), itertools.count()
    search = FixSearch(Scripted(unless(), stop=stop), None, lambda: next(count) == 1 and stop.set())
    with pytest.raises(OutOfTime):
        search.run(naming("unseeded-rng"), restore=False)
    found = conclude(search, "f", "stopped")
    assert (names(found), found.notes) == (["seeds"], ["Not tried: `seed-new-generators`."])
    assert found.summary == "No fix has worked yet: 1 setting tried (stopped)."


@pytest.mark.parametrize(
    ("cures", "best"),
    [(["wb-deterministic", "exact-atomics"], "wb-deterministic"), (["exact-atomics"], "exact-atomics")],
)
def test_exact_atomics_take_no_credit_for_the_switch_that_they_include(naming, cures, best):
    found = searched(Scripted(unless(*cures), ["cupy"], True), naming("rounding-order"))
    assert (found.best.name, "exact-atomics" in names(found)) == (best, best == "exact-atomics")
