"""Investigate, the buttons for its single steps, and the report on all of them."""

import subprocess
import sys
from dataclasses import replace

import ipywidgets as w
import numpy as np
import pytest
from bs4 import BeautifulSoup

import workbench as wb
from tests.widgets.screen import Gated, line_of, parts, press, text_of
from workbench.widgets.task_thread import TaskThread

pytestmark = pytest.mark.slow


def outcome(bench, button):
    press(bench, button)
    return bench.wait()


def bump(x):
    return np.add(x, 1, out=x)


def bump_in_place(x):
    x += 1


def bump_by_chance(x):
    x += np.random.default_rng().random()
    return x


def bump_and_read_past_the_end(x):
    x += 1
    return np.lib.stride_tricks.as_strided(x, (x.size + 1,)).copy()


class Model:
    def __init__(self):
        self.weights = np.zeros(3)


def step(model):
    model.weights += 1
    return model


@pytest.mark.parametrize(
    ("fn", "causes"),
    [
        (bump, []),
        (bump_in_place, []),
        (bump_by_chance, ["unseeded-rng"]),
        (bump_and_read_past_the_end, ["out-of-bounds"]),
    ],
)
def test_diagnose_gives_fresh_copies_and_still_finds_other_causes(bench_for, fn, causes):
    x = np.zeros(8)
    bench = bench_for(fn, (x,), restore=True)
    assert outcome(bench, "Diagnose").causes == causes
    assert "Each call began from fresh copies of the arguments" in text_of(bench)
    assert not x.any()


@pytest.mark.parametrize(("restore", "verdict"), [(True, "varies"), ("all", "reproducible")])
def test_diagnose_restores_what_run_restores(bench_for, restore, verdict):
    model = Model()
    bench = bench_for(step, (model,), restore=restore, runs=3)
    assert outcome(bench, "Diagnose").verdict == verdict
    assert not model.weights.any()
    assert outcome(bench, "Run").reproducible == (verdict == "reproducible")


def test_restoring_everything_hides_no_variation(bench_for):
    def noisy_step(model):
        model.weights += np.random.default_rng().random()
        return model

    found = outcome(bench_for(noisy_step, (Model(),), restore="all"), "Diagnose")
    assert (found.verdict, found.causes) == ("varies", ["unseeded-rng"])


@pytest.mark.gpu
@pytest.mark.parametrize("restore", [True, "all"])
def test_diagnose_restores_device_arrays(bench_for, restore):
    import cupy

    x = cupy.zeros(1000)
    found = outcome(bench_for(bump_in_place, (x,), restore=restore), "Diagnose")
    assert (found.verdict, found.causes, bool(x.any())) == ("reproducible", [], False)


def test_audit_names_the_operation(bench_for):
    torch = pytest.importorskip("torch")
    bench = bench_for(lambda x: (x * 2).sum(), (torch.ones(4),))
    audit = outcome(bench, "Audit")
    assert audit.verdict == "reproducible"
    assert any("mul" in name for name in audit.table["operation"])
    assert audit.summary in text_of(bench)


@pytest.mark.parametrize(
    "target", [float, wb.Command(["true"]), wb.Kernel("__global__ void k() {}", "k", grid=1, block=1)], ids=type
)
def test_the_widget_leads_with_investigate(bench_for, target):
    bench = bench_for(target)
    buttons = [part for part in parts(bench) if isinstance(part, w.Button)]
    assert [each.description for each in buttons if each.button_style == "primary"] == ["Investigate"]
    assert buttons[0].description == "Investigate"
    assert "Press Investigate" in text_of(bench)


def test_investigate_gives_the_line_the_cause_and_the_whole_fix(bench_for):
    def noisy(x):
        return x + np.random.random()

    bench = bench_for(noisy, (np.zeros(8),))
    case = outcome(bench, "Investigate")
    (finding,) = case.findings
    assert finding.cause == "unseeded-rng"
    assert "return x + np.random.random()" in text_of(bench)
    assert finding.fix.code in text_of(bench)
    assert line_of(bench).startswith("wb.investigate(noisy")
    assert f"unmodified runs {case.diagnosis.runs:,}" in text_of(bench)
    assert f"total runs {case.runs:,}" in text_of(bench)
    assert "run as written" in case.diagnosis.evidence["experiment"]  # the stored name
    assert "run as written" not in text_of(bench)

    with_a_folder = replace(finding, fix=replace(finding.fix, code="/opt/env/bin/python train.py"))
    bench.result = replace(case, findings=[with_a_folder])
    assert "/opt/env/bin/python train.py" in text_of(bench)


@pytest.mark.parametrize(
    ("button", "verb", "limits"),
    [
        ("Investigate", "investigate", {"steps": 7, "budget": 80}),
        ("Diagnose", "diagnose", {"budget": 80}),
        ("Try fixes", "try_fixes", {"budget": 80}),
    ],
)
def test_the_budget_and_the_steps_reach_the_verb_and_its_line(bench_for, monkeypatch, button, verb, limits):
    calls = []
    monkeypatch.setattr(f"workbench.widgets.tasks.{verb}", lambda _, **given: calls.append(given) or wb.compare(1, 1))
    bench = bench_for(wb.Command(["true"]))
    bench.controls["runs"].value = "not for these buttons"
    outcome(bench, button)
    bench.controls["budget"].value, bench.controls["steps"].value = "80", "7"
    outcome(bench, button)
    assert [{name: call[name] for name in limits} for call in calls] == [dict.fromkeys(limits), limits]
    assert all(f"{name}={value}" in line_of(bench) for name, value in limits.items())


def test_try_fixes_is_given_the_diagnosis_of_its_own_setting_only(bench_for, monkeypatch):
    given = []
    monkeypatch.setattr(
        "workbench.widgets.tasks.try_fixes", lambda _, diagnosis, **more: given.append(diagnosis) or wb.compare(1, 1)
    )
    bench = bench_for(lambda x, by: np.add(x, by, out=x), (np.zeros(3),), over={"by": [1, 0]}, runs=2)
    diagnosis = outcome(bench, "Diagnose")
    outcome(bench, "Run")
    outcome(bench, "Try fixes")
    bench.controls["by"].label = "0"
    outcome(bench, "Try fixes")
    assert given == [diagnosis, None]


def test_the_line_to_paste_is_whole_while_live_and_names_no_folder_in_a_report(bench_for, tmp_path, monkeypatch):
    monkeypatch.setattr("workbench.diagnosis.fixes.trials._MOST_DIAGNOSIS_SECONDS", 0)
    monkeypatch.chdir(tmp_path)
    script = tmp_path / "train.py"
    script.write_text("import os, random; print(float(os.environ['LR']) * random.random())")
    bench = bench_for(wb.Command([sys.executable, script], env={"LR": "0.125"}))
    best = outcome(bench, "Try fixes").best
    assert best.name == "seeds"
    assert best.code in text_of(bench)
    assert subprocess.run(best.code, shell=True, capture_output=True).returncode == 0
    still = BeautifulSoup(bench._repr_mimebundle_()["text/html"], "html.parser").text
    for kept in (exported(bench, tmp_path, "result.html"), still):
        assert best.shareable_code in kept
        assert "LR=0.125" not in kept
        assert str(tmp_path) not in kept


def test_a_result_can_be_saved_after_another_button_was_pressed(bench_for, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bench = bench_for(np.sum, (np.ones(3),), runs=2)
    study, audit = outcome(bench, "Run"), outcome(bench, "Audit")
    press(bench, "Bring it back")
    press(bench, "Save")
    assert wb.load("result.wb").digest == study.digest
    press(bench, "Bring it back")
    assert bench.result is audit


def test_a_stopped_audit_gives_no_verdict(bench_for):
    gate = Gated(0)
    bench = bench_for(gate)
    press(bench, "Audit")
    press(bench, "Stop")
    gate.go_on.set()
    with pytest.raises(wb.WorkbenchError, match="stopped before"):
        bench.wait(60)
    assert bench.result is None


def test_a_program_can_be_audited(bench_for):
    bench = bench_for(wb.Command([sys.executable, "-c", "import os; print(os.getpid())"]))
    assert outcome(bench, "Audit").verdict == "varies"


@pytest.mark.parametrize(("batch_axis", "depends_on"), [(0, ["neighbours"]), (1, [])])
def test_invariance_takes_the_batch_axis(bench_for, batch_axis, depends_on):
    x = np.arange(1.0, 41.0).reshape(5, 8)
    bench = bench_for(lambda x: x / x.max(axis=0), (x,), batch_axis=batch_axis)
    assert outcome(bench, "Invariance").depends_on == depends_on
    assert bench.result.summary.replace("`", "") in text_of(bench)


def test_stop_ends_an_invariance_check_and_leaves_the_arguments(bench_for):
    x = np.ones((4, 2))

    def stopping(rows):
        rows += 1
        TaskThread.stop_all()
        return rows

    with pytest.raises(wb.WorkbenchError, match="stopped before"):
        outcome(bench_for(stopping, (x,)), "Invariance")
    assert (x == 1).all()


def exported(bench, folder, name):
    press(bench, "Export")
    return BeautifulSoup((folder / name).read_text(), "html.parser").text.replace("`", "")


def test_export_holds_all_that_was_found_at_one_setting_with_the_cause_first(bench_for, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    bench = bench_for(lambda x, by: np.add(x, by, out=x), (np.zeros(3),), over={"by": [1, 0]}, runs=3)
    cause = outcome(bench, "Diagnose").summary.replace("`", "")
    study = outcome(bench, "Run")
    report = exported(bench, tmp_path, "result.html")
    assert report.index(cause) < report.index(study.summary)

    press(bench, "Pin")
    bench.controls["by"].label = "0"
    steady = outcome(bench, "Run")
    report = exported(bench, tmp_path, "result-2.html")
    assert report.index("The pinned result varies") < report.index(steady.summary) < report.index(study.summary)
    assert cause not in report
