"""What clears a slow GPU program without PyTorch. Stand-ins give its runs, so that no GPU is needed."""

from collections import defaultdict
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

import workbench as wb
from workbench.core import listings
from workbench.core.errors import WorkbenchError
from workbench.core.leaf import Leaf
from workbench.diagnosis.audit import sanitizer
from workbench.diagnosis.audit.rows import Row, Symptom, Tallied
from workbench.diagnosis.investigation.conclusion import conclude
from workbench.diagnosis.investigation.unwritten_memory import with_the_reading_kernel
from workbench.diagnosis.recorded import runs
from workbench.diagnosis.recorded.search import NeedsTheWiderSearch, RecordedSearch
from workbench.execution.controls import exact_atomics
from workbench.execution.controls.control import Situation
from workbench.execution.controls.fill import Fill
from workbench.execution.controls.listing_order import ListingOrder
from workbench.execution.controls.watch import Tool
from workbench.execution.monitor import Monitor, OutOfTime
from workbench.execution.programs.history import RunHistory
from workbench.execution.runner_for import runner_for
from workbench.execution.targets.function import as_target
from workbench.execution.targets.target import CannotRun
from workbench.execution.tracers.place import Place

SOURCE = """__global__ void fingerprints(float* out) {
    atomicAdd(out, 1.0f);
}
"""
CLEAN = "========= ERROR SUMMARY: 0 errors\n"
RACE = "========= Error: Race reported between Write access at fingerprints(float *)+0x20\n"
OUT_OF_BOUNDS = "========= Invalid __global__ read of size 4 bytes\n=========     at fingerprints(float *)+0x20\n"
UNWRITTEN = OUT_OF_BOUNDS.replace("Invalid __global__", "Uninitialized __global__ memory")
LISTING = {"file": "solver", "line": 1, "frames": []}


def kernel(name="fingerprints", totals=(), checked=1):
    row = Row(Place(kernel=name, grid=(1,)), name, launches=1, checked=checked)
    if totals:
        row.symptom = Symptom.REPLAYS_DIFFER
        row.values = tuple(Leaf("", "uint8", (4,), np.float32([total]).view(np.uint8)) for total in totals)
    return row


def rounding(name="fingerprints"):
    return kernel(name, (1000.0, 1000.00006))


@pytest.fixture
def program(tmp_path, monkeypatch):
    """Its attributes say what the runs give, and `search()` gives the investigation."""
    (tmp_path / "solver.cu").write_text(SOURCE)
    given = SimpleNamespace(rows=[kernel()], errors=[], report=CLEAN, replayed="same", unwatched="same", seeds=list)
    given.output, given.sanitized = lambda treatment: "same", "same"
    given.listings, given.tools, given.made = [], [], []

    def run(recorded, treatment, _):
        given.made.append(treatment.controls)
        recorded.count, recorded._least_seconds = recorded.count + 1, 9.0
        digest, launches = given.output(treatment), exact_atomics.Launches
        outcome = SimpleNamespace(digest=digest, parts={}, seconds=0.0, has_output=True, inconclusive=None)
        outcome.report, outcome.timings = lambda _: launches.logged_in([]), {}
        return runs.Run(
            SimpleNamespace(processes=[]), outcome, given.seeds(), {}, defaultdict(list, listing=given.listings)
        )

    def watched(runner, _, *controls):
        assert runs.FILLED_MEMORY not in controls, "sums of NaN would be equal in every replay"
        runner.runs_made += 1
        given.made.append(controls)
        if isinstance(given.replayed, Exception):
            raise given.replayed
        return given.replayed, []

    def under_the_tool(conditions):
        words = conditions.get(Tool).words
        given.tools.append(words[words.index("--tool") + 1])
        with open(words[words.index("--log-file") + 1], "w") as log:
            log.write(given.report)
        return SimpleNamespace(error=None, digest=given.sanitized)

    monkeypatch.setattr(runs.RecordedRuns, "_run", run)
    monkeypatch.setattr(RunHistory, "wait_for_turn", lambda _: None)
    monkeypatch.setattr(runs, "watched", watched)
    monkeypatch.setattr(runs, "tally", lambda *_: Tallied(given.rows))
    monkeypatch.setattr(runs, "errors_in", lambda _: given.errors)
    monkeypatch.setattr(sanitizer, "find_program", lambda: "compute-sanitizer")
    with runner_for(as_target(wb.Command(["true"], cwd=tmp_path), (), None), Monitor()) as runner:
        runner.situation, runner.run = lambda: Situation(frozenset(), gpu=True), under_the_tool
        runner.observe = lambda _: SimpleNamespace(digests=[given.unwatched], runs=1, varies=False)
        given.searching = RecordedSearch(runner)
        given.search = lambda: given.searching.run() or conclude(given.searching, None)
        yield given


@pytest.mark.parametrize("lists_a_folder", [False, True])
@pytest.mark.parametrize(
    ("name", "launches_have_shared_memory", "tools"),
    [
        ("step", [True, False], ["racecheck"]),
        ("step", [None], ["racecheck"]),
        ("step", [False], ["memcheck"]),
        ("cupy_sum", [True], []),
    ],
)
def test_five_runs_clear_it_and_only_its_own_kernels_are_sanitized(
    name, launches_have_shared_memory, tools, lists_a_folder, program
):
    program.rows = [replace(kernel(name), has_shared_memory=each) for each in launches_have_shared_memory]
    program.listings = [LISTING] * lists_a_folder
    case = program.search()
    assert (case.verdict, program.tools) == ("reproducible", tools)
    assert (case.evidence["runs"].sum(), "identical in 5 runs" in case.summary) == (5, True)
    assert any(runs.MARGINS in controls for controls in program.made) == (tools == ["racecheck"])
    assert any("memcheck was not run" in note for note in case.notes) == (tools == ["racecheck"])
    orders = {each.order for controls in program.made for each in controls if isinstance(each, ListingOrder)}
    assert orders == ({listings.SORTED, listings.REVERSED} if lists_a_folder else set())


@pytest.mark.parametrize("order", [listings.SORTED, listings.REVERSED])
def test_a_listings_order_is_found_in_whichever_run_it_was_changed(order, program):
    program.listings = [LISTING]
    program.output = lambda treatment: "other" if ListingOrder(order, is_native=True) in treatment.controls else "same"
    program.replayed = "other" if order == listings.SORTED else "same"
    case = program.search()
    assert (case.verdict, case.causes) == ("fragile", ["file-order"])


def test_what_the_margins_change_is_confirmed_by_memcheck(program):
    program.report = OUT_OF_BOUNDS
    program.output = lambda treatment: "nan" if runs.MARGINS in treatment.controls else "same"
    case = program.search()
    assert (case.verdict, case.causes, program.tools) == ("fragile", ["out-of-bounds"], ["memcheck"])
    assert case.evidence["runs"].sum() <= 10


@pytest.mark.parametrize(
    ("report", "line", "is_named"),
    [
        (UNWRITTEN, 1, True),
        (UNWRITTEN.replace("fingerprints", "void cub::Scan"), None, False),
        (UNWRITTEN.replace("fingerprints", "elsewhere"), None, True),
        (UNWRITTEN.replace("fingerprints", "cupy_sum") + UNWRITTEN, None, True),
        (UNWRITTEN + UNWRITTEN.replace("fingerprints", "second"), None, True),
        (UNWRITTEN + "========= Host API memory access error at host access to 0x70 of size 4 bytes\n", None, True),
        (CLEAN, None, False),
        ("", None, False),
    ],
    ids=["its own", "a library's", "no source", "both", "two", "and a copy", "on the host", "the tool fails"],
)
def test_what_the_fill_changes_gets_the_kernel_that_initcheck_names(report, line, is_named, program):
    program.report = report
    program.output = lambda treatment: "nan" if treatment.conditions().get(Fill) == runs.FILLED_MEMORY else "same"
    case = with_the_reading_kernel(program.search(), program.searching.runner)
    assert (case.verdict, case.causes, program.tools) == ("fragile", ["uninitialized-memory"], ["initcheck"])
    (finding,) = case.findings
    assert (finding.where and finding.where.line, "sees such a read" in finding.explanation) == (line, is_named)
    assert case.evidence["runs"].sum() <= 10


@pytest.mark.parametrize(
    "change",
    [
        {"replayed": WorkbenchError("It fails while it is watched.")},
        {"replayed": "another"},
        {"unwatched": "another"},
        {"sanitized": "another"},
        {"rows": [kernel(checked=0)]},
        {"errors": ["CUPTI did not start"]},
    ],
    ids=[
        "a failed replay",
        "a changed output",
        "a change by watching",
        "or by the sanitizer",
        "a graph",
        "not watched",
    ],
)
def test_replays_that_show_nothing_for_sure_do_not_clear_it(change, program):
    vars(program).update(change)
    with pytest.raises(NeedsTheWiderSearch, match=r"\w"):
        program.search()


@pytest.mark.parametrize(
    ("change", "cause", "line"), [({"report": RACE}, "race", 1), ({"rows": [rounding()]}, "rounding-order", 2)]
)
def test_a_fault_behind_equal_outputs_is_found_and_nothing_is_called_verified(change, cause, line, program):
    vars(program).update(change)
    case = program.search()
    assert (case.verdict, case.causes, case.findings[0].where.line, case.verification) == ("fragile", [cause], line, "")


@pytest.mark.parametrize("varies", [False, True])
@pytest.mark.parametrize(
    "row",
    [kernel(), kernel(totals=(1.0, 900.0)), replace(kernel(totals=(0.0, np.nan)), symptom=Symptom.READS_SHARED)],
    ids=["equal replays", "replays differ", "it seems to read unwritten memory"],
)
def test_a_missing_barrier_is_named_in_few_runs_whatever_the_replays_show(row, varies, program):
    program.rows, program.report, program.replayed = [row], RACE, "another"
    program.output = until_treated(9) if varies else program.output
    case = program.search()
    assert (case.causes, case.findings[0].where.line, program.tools) == (["race"], 1, ["racecheck"])
    assert case.evidence["runs"].sum() <= 6


def test_a_check_that_failed_is_told_and_a_plain_run_takes_its_place(program):
    program.report = ""
    case = program.search()
    assert (sum("was not made" in note for note in case.notes), "identical in 5 runs" in case.summary) == (1, True)


@pytest.mark.parametrize("report", [CLEAN, ""])
def test_what_only_the_margins_change_is_not_blamed_on_unwritten_memory(report, program):
    program.report, program.output = report, lambda treatment: "nan" if runs.MARGINS in treatment.controls else "same"
    with pytest.raises(NeedsTheWiderSearch):
        program.search()


def test_a_program_that_fails_with_margins_gets_memcheck(program):
    def output(treatment):
        if runs.MARGINS in treatment.controls:
            raise CannotRun("exit code 1")
        return "same"

    program.output = output
    case = program.search()
    assert (program.tools, "margins filled" in case.evidence["experiment"]) == (["racecheck", "memcheck"], True)
    assert not any("memcheck was not run" in note for note in case.notes)


def test_a_kernel_that_cannot_be_replayed_gets_memcheck_too(program, monkeypatch):
    program.rows = [kernel(checked=0)]
    read = sanitizer.read_report
    monkeypatch.setattr(
        sanitizer, "read_report", lambda tool, *_: read(tool, OUT_OF_BOUNDS if tool == "memcheck" else CLEAN)
    )
    assert (program.search().causes, program.tools) == (["out-of-bounds"], ["racecheck", "memcheck"])


def test_a_kernel_that_varies_is_named_beside_a_cause_on_the_host(program):
    numbers = iter(range(99))
    program.rows, program.listings = [replace(rounding(), has_shared_memory=False)], [LISTING]
    program.output = lambda treatment: "same" if treatment.conditions().get(ListingOrder) else str(next(numbers))
    case = program.search()
    assert (set(case.causes), case.verification) == ({"file-order", "rounding-order"}, "")


def test_with_little_time_two_unmodified_runs_come_first(program):
    program.output, program.replayed = until_treated(9), OutOfTime()
    program.searching.runner.monitor.allows = lambda seconds=None: seconds is None
    with pytest.raises(OutOfTime):
        program.search()
    assert conclude(program.searching, "out of time").verdict == "varies"


def test_a_later_unmodified_run_that_differs_makes_it_vary(program):
    program.rows = [kernel("cupy_sum")]
    program.output = lambda treatment: str(len(program.made)) if len(program.made) > 4 else "same"
    with pytest.raises(NeedsTheWiderSearch):
        program.search()
    assert conclude(program.searching, None).verdict == "varies"


def until_treated(treatments):
    numbers = iter(range(99))
    return lambda treatment: "same" if len(treatment.controls) >= treatments else str(next(numbers))


def test_an_atomic_whose_exact_sum_cures_nothing_is_not_blamed_for_any_change(program):
    program.rows, program.output = [kernel(totals=(1.0, 900.0))], until_treated(9)
    with pytest.raises(NeedsTheWiderSearch):
        program.search()


def test_a_seed_does_not_hide_that_exact_atomics_work_and_each_kernel_is_named(program):
    seeds = iter(range(99))
    entry = {"event": runs.Event.SEEDED, "name": "srand", "file": "solver", "line": 1, "frames": []}
    program.seeds = lambda: [entry | {"seed": next(seeds)}]
    program.rows, program.output = [rounding(), rounding("second")], until_treated(2)
    program.searching.run()
    seed, atomic = program.searching.confirmed
    assert (seed.cause, atomic.remedy, "`second`" in atomic.explanation) == ("unseeded-rng", "exact-atomics", True)


def test_two_equal_outputs_verify_no_cure(program):
    outputs = ["a run that shows it to be a binary", "a", "b", "same", "same"]

    def output(_):
        if not outputs:
            raise OutOfTime
        return outputs.pop(0)

    program.rows, program.output = [rounding()], output
    with pytest.raises(OutOfTime):
        program.search()
    case = conclude(program.searching, "out of time")
    assert (case.causes, case.findings[0].fix, case.verification) == (["rounding-order"], None, "")
