import itertools
import sys
import threading
import time

import ipywidgets as w
import numpy as np
import pytest
from bs4 import BeautifulSoup

import workbench as wb
from tests.widgets.screen import Gated, labelled, parts, press, text_of
from workbench.views.notebook import WIDGET_FIGURES
from workbench.widgets.panels import OverviewPanel
from workbench.widgets.result_view import ResultView

X = np.random.default_rng(0).normal(size=4096).astype(np.float32)


def blocked_sum(x, block=64):
    if block == 7:
        raise ValueError("<no> such block")
    return x.reshape(-1, block).sum(axis=1).cumsum()[-1]


def start_and_hold(bench_for, at=3):
    fn = Gated(at)
    bench = bench_for(fn, runs=1000)
    press(bench, "Run")
    assert fn.reached.wait(60)
    return bench, fn


def test_opens_on_the_recording_and_says_so(bench_for):
    bench = bench_for()
    assert bench.result.source == "recorded"
    assert "recorded on NVIDIA H100" in text_of(bench)


@pytest.mark.slow
def test_choosing_a_recording_sets_the_parameters(bench_for):
    bench = bench_for("atomic_sum")
    recordings = bench.controls["recording"]
    recordings.label = next(label for label, _ in recordings.options if label.startswith("grid=1, block=32"))
    assert (bench.controls["grid"].value, bench.controls["block"].value) == (1, 32)
    assert bench.result.digest == wb.algorithms.get("atomic_sum").recorded(grid=1, block=32).digest


@pytest.mark.slow
@pytest.mark.parametrize("name", wb.algorithms.names())
def test_every_algorithm_can_be_picked_and_run(bench_for, name):
    bench = bench_for(runs=2)
    bench.controls["algorithm"].value = name
    algorithm = wb.algorithms.get(name)
    assert bench.result is None or bench.result.title == algorithm.title
    press(bench, "Run")
    study = bench.wait()
    assert study.parameters == algorithm.checked()
    assert study.source == ("measured" if wb.gpu_available() else "simulated")
    assert study.provenance.describe() in text_of(bench)


def test_the_line_of_code_repeats_an_algorithm(bench_for):
    bench = bench_for("tree_sum", size=5000, block=64, runs=3)
    bench.controls["grid"].value = 7
    press(bench, "Run")
    study = bench.wait()
    assert study.code in text_of(bench)
    assert eval(study.code, {"wb": wb}).digest == study.digest
    assert (study.parameters["block"], study.parameters["grid"]) == (64, 7)


@pytest.mark.slow
def test_the_line_of_code_repeats_a_function_at_its_setting(bench_for):
    def reference(x):
        return x.sum(dtype=np.float64)

    bench = bench_for(blocked_sum, (X,), over={"block": [2, 1024]}, runs=3, reference=reference)
    bench.controls["block"].label = "1024"
    press(bench, "Run")
    study = bench.wait()
    again = eval(study.code, {"wb": wb, "blocked_sum": blocked_sum, "args": (X,), "reference": reference})
    assert study.output() == again.output() == blocked_sum(X, 1024) != blocked_sum(X, 2)
    assert study.accuracy[0].max_absolute == again.accuracy[0].max_absolute > 0


def test_sweep_runs_every_setting(bench_for):
    bench = bench_for(blocked_sum, (X,), over={"block": [2, 1024]}, runs=3)
    press(bench, "Sweep")
    assert bench.wait().table["block"].to_list() == [2, 1024]
    assert "Depends on the setting" in text_of(bench)


@pytest.mark.slow
@pytest.mark.parametrize(("control", "index"), [("algorithm", 0), ("recording", 2)])
def test_a_result_that_gives_way_to_a_recording_can_be_brought_back(bench_for, control, index):
    bench = bench_for("tree_sum", size=100, runs=2)
    press(bench, "Run")
    study = bench.wait()
    bench.controls[control].index = index
    algorithm = wb.algorithms.get(bench.controls["algorithm"].value)
    assert (bench.result.title, bench.result.source) == (algorithm.title, "recorded")
    bench.controls["recording"].index = 3
    assert "set aside" in text_of(bench)
    press(bench, "Bring it back")
    assert bench.result is study
    assert {name: bench.controls[name].value for name in study.parameters} == study.parameters
    assert (bench.controls["algorithm"].value, bench.controls["recording"].index) == ("tree_sum", 0)
    assert "set aside" not in text_of(bench)


@pytest.mark.slow
def test_a_result_is_marked_while_the_controls_are_not_its_own(bench_for):
    def is_marked():
        is_faded = any("wb-outdated" in part._dom_classes for part in parts(bench))
        assert is_faded == ("Edited since this result" in text_of(bench))
        return is_faded

    bench = bench_for("ops_sum", device="cpu", runs=2)
    assert not is_marked()
    for level, expected in (("not_guaranteed", True), ("gpu_to_gpu", False)):
        bench.controls["determinism"].value = level
        assert is_marked() == expected
    bench.controls["size"].value = 100
    press(bench, "Run")
    bench.wait()
    assert not is_marked()
    bench.controls["algorithm"].value = "atomic_sum"
    assert not is_marked()
    bench.controls["recording"].index = 2
    assert not is_marked()
    press(bench, "Bring it back")
    assert not is_marked()
    bench.controls["size"].value = 101
    assert is_marked()


def test_the_guarantee_is_that_of_the_chosen_level(bench_for):
    bench = bench_for("ops_sum", determinism="run_to_run")
    assert "Guarantee: the same bits in every run of one launch shape" in text_of(bench)
    bench.controls["determinism"].value = "not_guaranteed"
    assert "Guarantee: none." in text_of(bench)
    bench.controls["recording"].index = 1
    assert "Guarantee: the same bits for every launch shape and GPU" in text_of(bench)


def test_a_catalogue_sweep_takes_the_reference(bench_for):
    bench = bench_for("tree_sum", size=1000, over={"block": [32, 64]}, runs=2, reference=True)
    press(bench, "Sweep")
    assert [len(study.accuracy) for study in bench.wait().studies] == [1, 1]
    assert "error, ULP" in text_of(bench)


def test_a_sweep_names_the_setting_that_raised(bench_for):
    bench = bench_for(blocked_sum, (X,), over={"block": [2, 4, 7]}, runs=2)
    press(bench, "Sweep")
    with pytest.raises(ValueError, match="such block"):
        bench.wait()
    assert "setting 3 of 3 (block=7)" in text_of(bench)


def test_a_failed_sweep_names_its_setting_also_above_an_earlier_result(bench_for):
    bench = bench_for(blocked_sum, (X,), over={"block": [2, 4, 7]}, runs=2)
    press(bench, "Run")
    bench.wait()
    press(bench, "Sweep")
    with pytest.raises(ValueError, match="such block"):
        bench.wait()
    assert "setting 3 of 3 (block=7)" in text_of(bench)


@pytest.mark.slow
def test_stop_ends_the_preparation_of_an_algorithm(bench_for, monkeypatch):
    preparing = threading.Event()

    def endless(*args, **options):
        preparing.set()
        while True:
            time.sleep(0.01)

    bench = bench_for("atomic_sum")
    before = bench.result
    monkeypatch.setattr(wb.random, "normal", endless)
    press(bench, "Run")
    assert preparing.wait(60)
    press(bench, "Stop")
    with pytest.raises(wb.WorkbenchError, match="stopped before it had a result"):
        bench.wait(60)
    assert "Stopped, with no result" in text_of(bench)
    assert bench.result is before
    monkeypatch.undo()
    press(bench, "Run")
    assert bench.wait().runs == 100


def test_stop_during_the_reference_starts_no_run(bench_for):
    reference, calls = Gated(0), []
    bench = bench_for(lambda: calls.append(1) or 1.0, reference=reference)
    press(bench, "Run")
    assert reference.reached.wait(60)
    assert "Computing the reference" in text_of(bench)
    press(bench, "Stop")
    reference.go_on.set()
    with pytest.raises(wb.WorkbenchError, match="stopped before"):
        bench.wait(60)
    assert calls == []


@pytest.mark.slow
def test_what_a_function_prints_is_shown_as_text_and_bounded(bench_for):
    def chatty(counter=itertools.count()):  # noqa: B008
        print(f"<b>call {next(counter)}</b>")
        print("half\rwhole", file=sys.stderr)
        return 1.0

    streams = sys.stdout, sys.stderr
    bench = bench_for(chatty, runs=3000)
    press(bench, "Run")
    bench.wait()
    assert "<b>call 2999</b>\nwhole" in text_of(bench)
    assert "the end of what it printed" in text_of(bench)
    assert text_of(bench).count("call") == 100
    assert (sys.stdout, sys.stderr) == streams


@pytest.mark.slow
def test_the_order_tab_names_no_button_that_is_missing(bench_for):
    def remark(bench):
        return " ".join(part.value for part in parts(bench) if "holds no order" in str(getattr(part, "value", "")))

    own, program = bench_for(float, runs=2), bench_for(wb.Command([sys.executable, "-c", "print(1)"]), runs=1)
    for bench in (own, program):
        press(bench, "Run")
        bench.wait()
    assert "Capture" in remark(own)
    for bench in (bench_for("cupy_cumsum"), program):
        assert remark(bench)
        assert "Capture" not in remark(bench)


def test_stop_is_acknowledged_during_a_run_and_keeps_the_finished_ones(bench_for):
    bench, fn = start_and_hold(bench_for)
    assert "One run" in text_of(bench)
    press(bench, "Stop")
    assert "Stopping" in text_of(bench)
    fn.go_on.set()
    assert bench.wait().runs == 4
    assert "stopped after 4 of 1,000 runs" in text_of(bench)


@pytest.mark.slow
def test_a_double_click_starts_one_task(bench_for):
    bench, fn = start_and_hold(bench_for)
    bench.run()
    fn.go_on.set()
    assert bench.wait().runs == fn.calls == 1000


@pytest.mark.parametrize(("control", "value"), [("grid", 0), ("runs", -5)])
def test_an_illegal_value_is_a_message_and_the_result_stays(bench_for, control, value):
    bench = bench_for("atomic_sum")
    before = bench.result
    bench.controls[control].value = value
    press(bench, "Run")
    assert f"{control}={value} is not allowed" in text_of(bench)
    assert bench.result is before


@pytest.mark.parametrize(
    ("target", "control", "button"),
    [("tree_sum", "grid", "Run"), (float, "runs", "Run"), (float, "budget", "Diagnose")],
)
def test_an_error_goes_when_its_field_is_corrected(bench_for, target, control, button):
    bench = bench_for(target)
    bench.controls[control].value = 0
    press(bench, button)
    assert "is not allowed" in text_of(bench)
    bench.controls[control].value = 2
    assert "is not allowed" not in text_of(bench)


def test_an_error_about_the_file_name_goes_when_that_is_corrected(bench_for):
    bench = bench_for()
    (name,) = (part for part in parts(bench) if getattr(part, "placeholder", "") == "file name")
    name.value = ""
    press(bench, "Save")
    assert "is not a file name" in text_of(bench)
    name.value = "kept"
    assert "is not a file name" not in text_of(bench)


def test_an_error_in_the_function_is_a_message_and_the_result_stays(bench_for):
    bench = bench_for(blocked_sum, (X,), over={"block": [2, 7]}, runs=3)
    press(bench, "Run")
    before = bench.wait()
    bench.controls["block"].label = "7"
    press(bench, "Run")
    with pytest.raises(ValueError, match="such block"):
        bench.wait()
    assert "ValueError: <no> such block" in text_of(bench)
    assert "in blocked_sum" in text_of(bench)
    assert bench.result is before
    assert before.summary in text_of(bench)
    bench.controls["block"].label = "2"
    assert "ValueError" not in text_of(bench)
    assert "Failed" not in text_of(bench)


def test_an_error_that_cannot_be_printed_is_still_a_message(bench_for):
    class UnprintableError(Exception):
        def __str__(self):
            return self.missing

    def failing():
        raise UnprintableError

    bench = bench_for(failing)
    press(bench, "Run")
    with pytest.raises(UnprintableError):
        bench.wait()
    assert "in failing" in text_of(bench)


def test_a_first_task_that_fails_shows_its_finished_runs(bench_for):
    outputs = [1.0, 2.0]
    bench = bench_for(lambda: outputs.pop() if outputs else exit(3))
    press(bench, "Run")
    with pytest.raises(SystemExit):
        bench.wait()
    assert bench.result.runs == 2
    press(bench, "Run")


@pytest.mark.slow
def test_a_pinned_result_stays_beside_the_next(bench_for):
    bench = bench_for("tree_sum", size=100, runs=2)
    press(bench, "Run")
    first = bench.wait()
    press(bench, "Pin")
    bench.controls["runs"].value = 3
    press(bench, "Run")
    second = bench.wait()
    assert bench.pinned is first
    assert text_of(bench).index(first.summary) < text_of(bench).index(second.summary)
    press(bench, "Unpin")
    assert first.summary not in text_of(bench)


@pytest.mark.slow
@pytest.mark.parametrize("runs_again", [False, True])
def test_an_unpinned_result_can_be_brought_back(bench_for, runs_again):
    bench = bench_for("tree_sum", size=100, runs=2)
    press(bench, "Run")
    study = bench.wait()
    press(bench, "Pin")
    bench.controls["algorithm"].value = "atomic_sum"
    if runs_again:
        press(bench, "Run")
        bench.wait()
    press(bench, "Unpin")
    press(bench, "Bring it back")
    assert bench.result is study
    assert (bench.controls["algorithm"].value, bench.controls["size"].value) == ("tree_sum", 100)


@pytest.mark.slow
def test_save_and_export_never_replace_a_file(bench_for, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "result.wb").write_text("precious")
    bench = bench_for()
    press(bench, "Save")
    assert wb.load("result-2.wb").digest == bench.result.digest
    assert (tmp_path / "result.wb").read_text() == "precious"
    press(bench, "Export")
    assert bench.result.summary in BeautifulSoup((tmp_path / "result.html").read_text(), "html.parser").text


@pytest.mark.slow
def test_two_algorithms_run_at_once_and_say_so(bench_for):
    endless, other = bench_for("tree_sum", size=100, runs=10_000_000), bench_for("tree_sum", size=100, runs=2)
    press(endless, "Run")
    press(other, "Run")
    assert other.wait().runs == 2
    assert endless.running
    assert "Another widget ran at the same time" in text_of(other)


def test_a_function_shares_the_process_with_no_other_widget(bench_for):
    gate = Gated(1)

    def seeded():
        np.random.seed(0)
        gate()
        return np.random.random()

    bench, drawing = bench_for(seeded, runs=3), bench_for(np.random.random, runs=2)
    press(bench, "Run")
    assert gate.reached.wait(60)
    press(drawing, "Run")
    assert "Another widget is running" in text_of(drawing)
    gate.go_on.set()
    assert bench.wait().reproducible
    press(drawing, "Run")
    assert drawing.wait().distinct == 2


@pytest.mark.slow
def test_closing_while_running_leaves_no_thread_and_no_widget(bench_for):
    bench_for().close()
    threads, widgets = set(threading.enumerate()), set(w.widget._instances)
    bench = bench_for(blocked_sum, (X,), runs=10_000_000)
    press(bench, "Run")
    bench.close()
    assert bench.wait(60).stopped
    assert set(threading.enumerate()) <= threads
    assert set(w.widget._instances) <= widgets


@pytest.mark.slow
def test_closing_while_a_result_is_drawn_leaves_no_widget(bench_for, monkeypatch):
    bench_for().close()
    widgets, is_drawing, is_closed = set(w.widget._instances), threading.Event(), threading.Event()
    bench, show = bench_for(blocked_sum, (X,), runs=2), ResultView.show

    def show_slowly(*args, **kwargs):
        is_drawing.set()
        is_closed.wait(0.5)
        show(*args, **kwargs)

    monkeypatch.setattr("workbench.widgets.bench._CLOSE_SECONDS", 0)
    monkeypatch.setattr(ResultView, "show", show_slowly)
    press(bench, "Run")
    assert is_drawing.wait(60)
    bench.close()
    is_closed.set()
    bench.wait(60)
    assert set(w.widget._instances) <= widgets


@pytest.mark.slow
def test_readers_without_a_kernel_get_the_verdict_and_figures(bench_for):
    bench = bench_for()
    bundle = bench._repr_mimebundle_()
    assert bench.result.summary in BeautifulSoup(bundle["text/html"], "html.parser").text
    assert bundle[WIDGET_FIGURES][0]["layout"]["title"]["text"] == "Flips per bit"


def test_results_can_be_observed(bench_for):
    bench, seen = bench_for(blocked_sum, (X,), runs=2), []
    bench.observe(lambda change: seen.append(change.new.runs), "result")
    labelled(bench, "runs").value = 5
    press(bench, "Run")
    bench.wait()
    assert seen == [5]


@pytest.mark.parametrize(
    ("args", "options", "words"),
    [
        (("nope",), {}, "'nope'"),
        (("atomic_sum",), {"block": 33}, "block=33"),
        (("atomic_sum",), {"over": {"block": [33]}}, "block=33"),
        (("atomic_sum", (1,)), {}, "your own function"),
        ((X,), {}, "not a function"),
        ((blocked_sum, X), {}, "not a tuple"),
        ((blocked_sum,), {"block": 2}, "'block'"),
        ((blocked_sum,), {"over": {"block": []}}, "give a list"),
        ((), {"runs": 0}, "runs=0"),
        pytest.param((), {"device": "gpu"}, "needs a GPU", marks=pytest.mark.no_gpu),
    ],
)
def test_bad_arguments_are_named(args, options, words):
    with pytest.raises(wb.WorkbenchError, match=words):
        wb.Workbench(*args, **options)


@pytest.mark.gpu
def test_a_device_function_is_measured_on_the_worker(bench_for):
    import cupy

    counter = cupy.zeros(1000, np.float32)
    bench = bench_for(lambda: cupy.add(counter, 1, out=counter), runs=5)
    press(bench, "Run")
    assert (bench.wait().distinct, bench.result.source) == (5, "measured")
    assert "0x3f800000" in text_of(bench)


@pytest.mark.no_gpu
def test_capture_without_a_gpu_is_a_message(bench_for):
    bench = bench_for(blocked_sum, (X,))
    press(bench, "Capture order")
    with pytest.raises(wb.WorkbenchError):
        bench.wait()
    assert "needs a GPU" in text_of(bench)


@pytest.mark.gpu
@pytest.mark.cupti
def test_capture_finds_a_forced_change_of_order(bench_for):
    import cupy

    x, steps = cupy.ones(8), [cupy.sin, cupy.exp]

    def swapping():
        steps.reverse()
        return [step(x) for step in steps]

    bench = bench_for(swapping, runs=6)
    press(bench, "Capture order")
    assert (bench.wait().verdict, bench.result.distinct_orders) == ("reordered", 2)
    assert bench.result.summary in text_of(bench)
    assert len(wb.widgets.OrderPanel(bench.result).figures) == 2


@pytest.mark.gpu
@pytest.mark.cupti
def test_capture_keeps_the_runs_before_an_error(bench_for):
    import cupy

    left = [cupy.ones(8)] * 3
    bench = bench_for(lambda: cupy.sin(left.pop()), runs=6)
    press(bench, "Capture order")
    with pytest.raises(IndexError):
        bench.wait()
    assert (bench.result.runs, bench.result.verdict, wb.last_partial()) == (3, "identical", bench.result)


@pytest.mark.slow
def test_an_investigation_offers_to_stop_the_widget_that_blocks_it(bench_for):
    held, fn = start_and_hold(bench_for)
    other = bench_for(blocked_sum, (X,))
    press(other, "Capture order")
    assert "Another widget is running" in text_of(other)
    press(other, "Stop the other widget")
    fn.go_on.set()
    assert held.wait().runs == 4


@pytest.mark.slow
def test_diagnose_shows_the_cause(bench_for):
    bench = bench_for(lambda x: np.add(x, 1, out=x), (np.zeros(3),))
    press(bench, "Diagnose")
    assert bench.wait().causes == ["input-mutation"]
    assert "input-mutation" in text_of(bench)
    assert "wb.diagnose(fn, args)" in text_of(bench)


def test_a_stopped_diagnosis_says_so(bench_for):
    bench = bench_for(blocked_sum, (X,))
    press(bench, "Diagnose")
    press(bench, "Stop")
    assert (bench.wait().stopped, bench.result.verdict) == ("stopped", "inconclusive")


@pytest.mark.slow
def test_a_program_shows_its_arguments_and_no_empty_charts_for_text(bench_for):
    bench = bench_for(wb.Command([sys.executable, "-c", "print('<b>')"]), runs=2)
    assert "print('<b>')" in text_of(bench)
    press(bench, "Run")
    assert [len(figure.data) > 0 for figure in OverviewPanel(bench.wait()).figures] == [True, True]
