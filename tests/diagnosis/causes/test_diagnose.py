import hashlib
import threading
import time
from datetime import datetime

import numpy as np
import polars as pl
import pytest

import workbench as wb
from tests.diagnosis.causes.gallery import host
from workbench.diagnosis.causes.evidence import Knowledge
from workbench.diagnosis.causes.experiments import layout
from workbench.execution.function_runner import FunctionRunner
from workbench.execution.monitor import Monitor
from workbench.execution.targets.function import Function

MARKUP = "<img src=x onerror=alert(1)>"


def test_names_the_argument_that_is_read_and_not_the_one_that_is_only_written(diagnose_here):
    def step(state, out):
        out[:] = state["c"]
        state["c"] += 1
        return out

    (finding,) = diagnose_here(step, ({"c": np.zeros(3)}, np.zeros(3))).findings
    assert (finding.cause, finding.subject) == ("input-mutation", "`state['c']`")


def test_names_the_allocation_that_is_read(diagnose_here):
    def fn():
        filled = np.empty(300)
        partly = np.empty(300)
        filled[:], partly[1:] = 1, 2
        return filled + partly

    (finding,) = diagnose_here(fn).findings
    assert finding.subject.endswith(f"test_diagnose.py:{fn.__code__.co_firstlineno + 2}")


def test_tells_a_seeded_generator_that_runs_on_from_an_unseeded_one(diagnose_here):
    seeded, unseeded = np.random.default_rng(1), np.random.default_rng()
    found = diagnose_here(lambda: (seeded.random(), unseeded.random()))
    assert {each.cause: each.subject for each in found.findings} == {
        "hidden-state": "`seeded`",
        "unseeded-rng": "`unseeded`",
    }


def test_state_that_matters_only_now_and_then_is_found(diagnose_here):
    calls = [0]

    def fn():
        calls[0] += 1
        return calls[0] % 40 == 0

    assert diagnose_here(fn).causes == ["hidden-state"]


@pytest.mark.slow
def test_alignment_and_batch_size_are_sensitivities_and_no_causes():
    def fn(x):
        return np.nextafter(x, np.inf) if len(x) > 1 else x, x.ctypes.data % 16

    found = wb.diagnose(fn, (host.normal(8, 4),), budget=120)
    assert (found.verdict, found.causes) == ("reproducible", [])
    assert [text.partition(":")[0] for text in found.sensitivities] == ["Alignment", "Batch size"]
    assert found.summary.startswith("Reproducible, but sensitive to batch size and alignment: identical in")


@pytest.mark.parametrize(
    ("fn", "expected"),
    [
        (lambda x: x + 0 if x.flags.c_contiguous else np.nextafter(x, np.inf), ["layout"]),
        (np.sum, []),
        (lambda x: x.sum(axis=0), []),
        (lambda x: x.cumsum(axis=0), []),
        (lambda x: x[::-1].cumsum(axis=0), []),
        (lambda x: x - x.mean(axis=0), []),
        (lambda x: x + 1e-6 * x.max(axis=0), []),
        (lambda x: x.reshape(64, 64) * 2, []),
    ],
)
def test_only_rows_that_are_computed_apart_are_called_sensitive(fn, expected):
    function = Function(fn, (host.normal(64, 64),), {})
    with FunctionRunner(function, Monitor(), announce=id) as runner:
        rows = list(layout.batch_size_and_layout(runner, Knowledge()))
    assert [row.depends_on for row in rows if row.is_sensitivity] == expected


@pytest.fixture
def busy_thread():
    """Unrelated work in native code, as a notebook may have going on."""
    is_over, data = threading.Event(), bytes(1 << 24)

    def work():
        while not is_over.is_set():
            hashlib.sha256(data)

    (thread := threading.Thread(target=work)).start()
    yield
    is_over.set()
    thread.join()


def test_a_variation_that_other_inputs_end_by_luck_is_not_called_rounding(diagnose_here, busy_thread):
    given = host.normal(50)
    fingerprint = given.tobytes()

    def fn(x):
        time.sleep(0.002)
        return x + np.float32(datetime.now().microsecond) * (x.tobytes() == fingerprint)

    assert diagnose_here(fn, (given,)).causes == ["unknown"]


def test_evidence_counts_control_and_treatment(diagnose_here):
    evidence = diagnose_here(*host.dropout_from_the_global_generator.build()).evidence
    row = evidence.row(by_predicate=pl.col("cause") == "unseeded-rng", named=True)
    assert row["control_differing"] == 0 < row["control_runs"]
    assert row["treatment_differing"] == row["treatment_runs"] > 1


def test_a_function_too_slow_for_its_budget_is_inconclusive_and_says_why(diagnose_here):
    found = diagnose_here(lambda: time.sleep(0.1) or 1, budget=0.5)
    assert (found.verdict, found.causes, found.stopped) == ("inconclusive", [], "out of time")
    assert found.runs <= 5
    assert any("budget" in note for note in found.notes)


def test_updates_come_after_each_experiment_and_stop_ends_the_work(diagnose_here):
    stop, updates = threading.Event(), []

    def on_update(so_far):
        updates.append(so_far)
        if len(updates) == 3:
            stop.set()

    found = diagnose_here(lambda: 1, stop=stop, on_update=on_update)
    assert [each.stopped for each in updates] == ["running"] * 3
    assert (found.verdict, found.stopped) == ("inconclusive", "stopped")
    assert found.evidence["conclusion"][-1] == "The diagnosis was stopped."


@pytest.mark.parametrize("verb", [wb.diagnose, wb.locate])
@pytest.mark.parametrize("budget", [0, -1, float("nan"), float("inf"), "10", True])
def test_a_bad_budget_is_refused(verb, budget):
    with pytest.raises(wb.WorkbenchError, match=r"budget=.* positive number of seconds"):
        verb(lambda: 1, budget=budget)


@pytest.mark.parametrize("verb", ["diagnose", "locate"])
def test_results_are_saved_and_reported_with_text_kept_as_text(verb, diagnose_here, tmp_path):
    def fn(table):
        table[MARKUP] += 1
        return table[MARKUP]

    found = (diagnose_here if verb == "diagnose" else wb.locate)(fn, ({MARKUP: np.zeros(3)},))
    loaded = wb.load(found.save(tmp_path / "found.wb"))
    assert (type(loaded), loaded.summary, loaded.source) == (type(found), found.summary, "recorded")
    for html in (loaded._repr_html_(), loaded.to_html(tmp_path / "found.html").read_text()):
        assert MARKUP not in html
        assert "&lt;img src=x" in html
        assert str(wb.core.installation.bundled("kernels").parent) not in html


@pytest.mark.slow
def test_a_ranking_that_rounding_upsets_is_not_blamed_on_order(diagnose_here):
    def rank(parts):
        totals, lock = np.zeros(parts.shape[1], np.float32), threading.Lock()

        def work(number):
            with lock:
                totals[:] += parts[number]

        host.in_threads(work, len(parts))
        return np.argsort(totals, kind="stable")

    parts = host.normal(6, 60)
    parts[:, 50:] = parts[::-1, :10]  # the same addends in the opposite order
    assert diagnose_here(rank, (parts,)).causes == ["rounding-order"]
