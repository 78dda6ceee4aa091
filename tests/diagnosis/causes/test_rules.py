"""The rules that turn evidence into causes and a verdict, on plain numbers."""

from dataclasses import dataclass, field

import numpy as np
import pytest

from workbench.core.values.outputs import flatten
from workbench.diagnosis.causes.evidence import Evidence, Experiment, Knowledge, ProcessExperiment, not_needed, not_run
from workbench.diagnosis.causes.reasoning.conclusion import conclude
from workbench.diagnosis.causes.reasoning.variation import FloatInputs, InputChange, InputTrial, explain
from workbench.diagnosis.known_causes import Cause
from workbench.execution.children.child import StillStarting
from workbench.execution.monitor import Ending
from workbench.execution.observation import Count, Observation
from workbench.execution.outcome import Outcome
from workbench.execution.targets.target import CannotRun

EXACT, PERTURBED, ZERO, WIDER = InputChange
F = np.float32
LAST_DIGITS = [F(100.1), np.nextafter(F(100.1), F(200))] * 4
FAR_APART = [F(100.1), F(57.3)] * 4
STEADY = [F(96)] * 8


@dataclass
class GivenTrials:
    """What the function gives on other inputs, written down."""

    results: dict = field(default_factory=dict)
    is_concurrent: bool = True
    has_own_parallel_code: bool = True
    copied: tuple = ()
    first: tuple = ()
    has_one_schedule = True
    inputs = FloatInputs(are_exact=False, addend=1.3, quantum=0.25, mantissa_bits=23)

    def are_inputs(self, values):
        return np.isin(values, self.copied)

    def on(self, change, path):
        return InputTrial(change, outcomes(self.results[change])) if change in self.results else None

    @property
    def first_difference(self):
        return ("`x` at a.py:3", [flatten(value)[0] for value in self.first]) if self.first else None


def outcomes(values):
    return [Outcome.of(np.asarray(value)) for value in values]


CASES = {
    "last digits, ended by exact sums": (LAST_DIGITS, GivenTrials({EXACT: STEADY}), ["rounding-order"]),
    "a whole addend lost from exact sums": (LAST_DIGITS, GivenTrials({EXACT: [F(96), F(95.75)] * 4}), ["race"]),
    "large, but far smaller in float64": (
        FAR_APART,
        GivenTrials({WIDER: [100.1, 100.1 + 1e-9] * 4}),
        ["rounding-order"],
    ),
    "large on every input": (FAR_APART, GivenTrials({PERTURBED: FAR_APART, WIDER: [100.1, 57.3] * 4}), ["race"]),
    "large, and grown from the last digits": (
        FAR_APART,
        GivenTrials({EXACT: STEADY, PERTURBED: FAR_APART}, first=tuple(LAST_DIGITS[:2])),
        ["rounding-order"],
    ),
    "large, ended by exact sums, of unseen origin": (
        FAR_APART,
        GivenTrials({EXACT: STEADY, PERTURBED: FAR_APART}),
        ["unknown"],
    ),
    "large within a library, with nothing else to go by": (
        FAR_APART,
        GivenTrials(has_own_parallel_code=False),
        ["unknown"],
    ),
    "large within a library, in a few elements, and grown from the last digits": (
        [np.array([value, 1, 2, 3], F) for value in FAR_APART],
        GivenTrials({PERTURBED: FAR_APART}, has_own_parallel_code=False, first=tuple(LAST_DIGITS[:2])),
        ["rounding-order"],
    ),
    "large within a library from its first value on": (
        FAR_APART,
        GivenTrials(has_own_parallel_code=False, first=tuple(FAR_APART[:2])),
        ["race"],
    ),
    "large within a library, in float64 too": (
        FAR_APART,
        GivenTrials({WIDER: [100.1, 57.3] * 4}, has_own_parallel_code=False),
        ["race"],
    ),
    "copies of nearly equal inputs": (LAST_DIGITS, GivenTrials({EXACT: STEADY}, copied=tuple(LAST_DIGITS)), ["race"]),
    "nothing runs in parallel": (FAR_APART, GivenTrials(is_concurrent=False), ["unknown"]),
    "a count that only grows": ([n * n for n in range(8)], GivenTrials(), ["unknown"]),
    "the same items elsewhere": ([[1, 2, 3], [3, 1, 2]], GivenTrials(), ["output-order"]),
    "the same items elsewhere, rounded otherwise": (
        [[LAST_DIGITS[0], F(2), F(7)], [F(7), LAST_DIGITS[1], F(2)]],
        GivenTrials(),
        ["output-order", "rounding-order"],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_variation_that_no_control_removes(case):
    values, trials, causes = CASES[case]
    assert [row.cause for row in explain(outcomes(values), [""], trials)] == causes


ESSENTIAL, OPTIONAL = Experiment("one", iter), Experiment("other", iter, is_essential=False)
CLEAN, RACE = Evidence("Nothing."), Evidence("Lost.", cause=Cause.RACE)
FIRST_CALL = Evidence("First.", cause=Cause.FIRST_CALL, yields_to=Cause.RACE)


@pytest.mark.parametrize(
    ("digests", "essential", "optional", "verdict", "causes"),
    [
        ("aaaa", [CLEAN], [CLEAN], "reproducible", []),
        ("aaaa", [not_needed("No GPU.")], [not_run("No time.")], "reproducible", []),
        ("aaaa", [not_run("No time.")], [CLEAN], "inconclusive", []),
        ("aaaa", [not_run("A fill crashed it."), CLEAN], [CLEAN], "inconclusive", []),
        ("aaaa", [RACE], [CLEAN], "fragile", ["race"]),
        ("abab", [RACE], [CLEAN], "varies", ["race"]),
        ("abab", [CLEAN], [CLEAN], "varies", ["unknown"]),
        ("b" + "a" * 40, [CLEAN], [CLEAN], "varies", ["first-call"]),
        ("baaa", [CLEAN], [CLEAN], "varies", ["unknown"]),
        ("baaa", [FIRST_CALL], [CLEAN], "varies", ["first-call"]),
        ("baaa", [FIRST_CALL], [RACE], "varies", ["race"]),
    ],
)
def test_the_verdict(digests, essential, optional, verdict, causes):
    knowledge = Knowledge(results={ESSENTIAL: essential, OPTIONAL: optional})
    found = conclude(Observation(list(digests)), knowledge, [ESSENTIAL, OPTIONAL], Ending.FINISHED, 25)
    assert (found["verdict"], [finding.cause for finding in found["findings"]]) == (verdict, causes)


@pytest.mark.parametrize(
    ("reason", "verdict"), [(CannotRun("No tool."), "reproducible"), (StillStarting(), "inconclusive")]
)
def test_fresh_processes_may_be_impossible_but_not_late(reason, verdict):
    fresh = ProcessExperiment("fresh", iter, start=print)
    found = conclude(
        Observation(["a"] * 99), Knowledge(results={fresh: [not_run(reason)]}), [fresh], Ending.FINISHED, 25
    )
    assert found["verdict"] == verdict
    assert any("budget of about 80 seconds" in note for note in found["notes"]) == (verdict == "inconclusive")


@pytest.mark.parametrize(("digests", "has_the_note"), [("a" * 11, True), ("ab" * 5 + "a", False)])
def test_only_equal_runs_are_said_to_be_too_few(digests, has_the_note):
    found = conclude(Observation(list(digests)), Knowledge(), [], Ending.FINISHED, 25)
    assert any("only 11 unmodified runs" in note for note in found["notes"]) == has_the_note


def test_an_unknown_cause_is_said_once():
    (finding,) = conclude(Observation(list("abab")), Knowledge(), [], Ending.FINISHED, 25)["findings"]
    assert finding.explanation == "The result varies, and no experiment explains it."


def test_few_equal_runs_do_not_show_that_a_rare_variation_has_gone():
    one_in_twenty = Count(200, 10)
    assert [one_in_twenty.would_show_in(runs) for runs in (5, 59, 60)] == [False, False, True]  # 0.95 ** 59 < 0.05


def test_a_rows_counts_are_those_of_the_outputs_that_it_speaks_of():
    given = [Outcome.of({"sum": value, "order": np.roll([1, 2, 3], run)}) for run, value in enumerate(LAST_DIGITS)]
    exact = [Outcome.of({"sum": F(96), "order": np.roll([1, 2, 3], run)}) for run in range(8)]
    trials = GivenTrials()
    trials.on = lambda change, path: InputTrial(change, exact) if change is EXACT else None
    (row,) = explain(given, ["['sum']"], trials)
    assert (row.cause, row.baseline, row.treated) == ("rounding-order", (8, 4), (8, 0))
