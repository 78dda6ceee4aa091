import json
import random
import re

import pytest

import workbench as wb
from tests.measure.logs import fuzz, writers
from workbench.formats.logs import reading

formats = pytest.mark.parametrize("write", writers.FORMATS.values(), ids=writers.FORMATS)


@pytest.fixture
def compare(tmp_path):
    def of_contents(*contents, **options):
        paths = [tmp_path / f"{name}.log" for name, _ in zip("abcdef", contents, strict=False)]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        return wb.compare_logs(paths, **options)

    return of_contents


@formats
@pytest.mark.parametrize("resave", writers.RESAVED.values(), ids=writers.RESAVED)
def test_one_changed_digit_is_found_however_the_log_was_saved(compare, write, resave):
    rng = random.Random(write(writers.run(0)) + repr(resave("a\n")[:1]))
    row, place = rng.randrange(writers.STEPS), rng.choice([1, 2])
    first, again, other = (resave(write(run)) for run in (writers.run(1), writers.run(2), writers.run(3, (row, place))))
    same, drift = compare(first, again), compare(first, other)
    assert same.equal
    assert same.table["column"].str.contains("(?i)^(loss|acc)$").sum() == 2 * writers.STEPS
    assert same.ignored_columns
    assert (drift.equal, drift.first_step) == (False, 10 * row)
    assert [name.lower() for name in drift.first_columns] == [("loss", "acc")[place - 1]]
    assert (drift.within(atol=3e-5), drift.within(atol=1e-5)) == (True, False)


@pytest.mark.slow
@formats
def test_a_log_that_is_cut_short_is_not_equal(compare, write):
    text = write(writers.run(1))
    end_of_results = max(text.rindex(str(value)) + len(str(value)) for value in writers.run(1)[-1][1:3])
    for size in [*range(1, end_of_results, 67), end_of_results - 1]:
        assert not compare(text, text[:size]).equal, size
        assert not compare(text[:size], text).within(1, 1) or size == end_of_results - 1, size


def test_a_cut_is_named(compare):
    text = "step,loss,elapsed\n1,2.5,0.1\n2,2.4,0.2\n3,2.3,0.3\n"
    assert "b.log ends before step 3" in compare(text, text[:-10]).summary
    assert compare(text, text[:-5]).cut == ["b.log"]
    assert compare(f"{text}all done\n", f"{text}all do").cut == ["b.log"]
    assert compare(f"{text}all done\n", f"{text}all done").equal
    assert compare(text, writers.RESAVED["gzip"](text)[:-4]).cut == ["b.log"]


@pytest.mark.slow
@formats
def test_damaged_logs_give_an_answer_or_our_error(write, tmp_path):
    for seed in range(6):
        fuzz.compare_damaged(write(writers.run(1)).encode(), seed, tmp_path)


@pytest.mark.parametrize(
    "other",
    [
        "step;loss\r\n1;2,5\r\n;\r\n2;1234,25\r\n",
        'Run 7\n\n"STEP","Loss"\n"1","2.50"\n"2","1,234.25"\n',
        "loss\tstep\n2.5\t1\n1.23425e3\t2\n",
        "step 1 loss 2,5\nstep 2 loss 1234,25\n",
    ],
)
def test_another_spelling_of_the_same_table_is_equal(compare, other):
    drift = compare("step,loss\n1,2.5\n2,1234.25\n", other)
    assert (drift.equal, drift.table["b_value"].to_list()) == (True, [2.5, 1234.25])


@pytest.mark.parametrize(
    ("a", "b", "equal"), [("0e123456", "0e654321", False), ("1e000007", "10000000", False), ("1e3", "1000", True)]
)
def test_a_checksum_that_looks_like_a_number_is_compared_as_printed(compare, a, b, equal):
    assert compare(f"step 1 sum {a}\n", f"step 1 sum {b}\n").equal == equal


def test_a_comma_that_may_be_either_is_named(compare):
    assert "1,234 may have decimals or thousands" in compare(*["step;loss\n1;1,234\n2;1,500\n"] * 2).notes[0]


@pytest.mark.parametrize(
    ("form", "a", "b"),
    [
        ("step @ hash {}", "3fa9c2d1", "3fa9c2d2"),
        ("step @ checksum {}", 2**63 + 1, 2**63 + 2),
        ("step @ x {}", "0.0", "-0.0"),
        ("step @ x {}", "nan", "1"),
        ("step @ x {}", "0.10000000000000000001", "0.10000000000000000002"),
        ("step @ x 0,5 shape [1,{}]", 10, 100),
        ("step @ x 1 | 8 ms/it {}", 1, 2),
        ("step @ x 1 ppl {} samples/s 100", 1, 2),
        ("step @ x 1 runtime_penalty {}", 1, 2),
        ("step @ x 1 dt {} s", 1, 2),
        ("step @ x 1 simulated time {}", 1, 2),
        ("step @ x 1 runtime_checksum {}", 1, 2),
        ("step @ x 1 train_time_mse {}", 1, 2),
        ("step @ x 1 travel_time {}", 0.2500001, 0.2500002),
        ("step @ x 1 set to loss/total:{}", 1, 2),
        ('step @ x 1 | sample "{}"', "no, thanks", "no thanks"),
        ('{{"step": @, "x": 1, "elapsed": {{"perplexity": {}}}}}', 1, 2),
        ("step @ x tensor({}, device='cuda:0')", 1, 2),
        ('{{"step": @, "x": 1, "path": {}}}', 1, 2),
        ('{{"step": @, "x": {{"y": [1, {}]}}}}', 1, 2),
    ],
)
def test_what_may_be_a_result_is_compared(compare, form, a, b):
    logs = ("".join(form.format(value).replace("@", step) + "\n" for step in "123") for value in (a, b))
    assert compare(*logs).first_step == 1


def test_time_is_a_result_where_it_behaves_as_simulated_time(compare):
    def log(*times):
        return "step time x\n" + "".join(f"{step} {time} 1\n" for step, time in enumerate(times))

    assert compare(log(0, 1, 2, 3, 4, 5), log(0, 1, 2, 3, 4.5, 5)).first_columns == ["time"]
    assert compare(log(0, 1, 2, 3, 4, 5), log(0, 1.1, 2.1, 3.2, 4.5, 5.1)).ignored == ["time"]
    assert compare(log(2, 1, 2, 1, 1, 2), log(2, 1, 2, 1, 2, 2)).ignored == ["time"]
    assert compare(log(0, 0.125, 0.25, 0.375), log(0, 0.125, 0.26, 0.385)).first_columns == ["time"]
    assert compare(log(2, -1, 2, -1, 1, 2), log(2, -1, 2, -1, 2, 2)).first_columns == ["time"]


@pytest.mark.parametrize("separator", ["\r", "\n"])
def test_a_finished_bar_that_is_drawn_again_counts_once(compare, separator):
    def log(*states):
        bars = (f"Epoch {n}: 50%|█| {done}/2 [00:00<00:00, 9it/s, loss={loss}]" for n in "12" for done, loss in states)
        return separator.join(bars) + "\n"

    assert compare(log((0, 9), (2, 0.5)), log((0, 9), (1, 3), (2, 3), (2, 0.5))).equal
    assert compare(log((0, 9), (2, 0.5)), log((0, 9), (2, 0.5), (2, 0.6))).first_step == 1


def test_a_log_that_starts_late_is_not_said_to_end(compare):
    lines = [f"step {step} loss 0.5\n" for step in range(1, 5)]
    assert "b.log lacks values, first at step 1" in compare("".join(lines), "".join(lines[2:])).summary


def test_a_date_is_a_result_where_it_changes_in_one_row(compare):
    def log(name, *days):
        return f"step,x,{name}\n" + "".join(f"{step},1,2020-01-0{day}\n" for step, day in enumerate(days))

    assert compare(log("forecast", 1, 1, 1, 1), log("forecast", 1, 1, 1, 2)).first_step == 3
    assert compare(log("date", 1, 1, 1, 1), log("date", 1, 1, 1, 2)).ignored == ["date"]
    assert compare(log("when", 1, 1, 1, 1), log("when", 2, 2, 2, 2)).ignored == ["when"]


@pytest.mark.parametrize(
    "timing",
    [
        "dt: {0}ms | tok/sec: {0}",
        "wps={0}, ups={0}, wall={0}",
        "elapsed time per iteration (ms): {0} | throughput per GPU (TFLOP/s/GPU): {0}",
        "in {0} seconds",
        "done in {0}s, saved ckpt.pt",
        "time 170000000{0}",
        "saved to /tmp/run-{0}/model.pt",
    ],
)
def test_timings_of_common_training_scripts(compare, timing):
    logs = ("".join(f"step {step} | loss 1.5 | {timing.format(value)}\n" for step in "123") for value in (2.1, 3.4))
    assert compare(*logs).equal


def test_options_override_the_choice_of_columns(compare):
    a, b = "k,loss,m1,elapsed\n5,2,7,0.1\n6,3,8,0.2\n", "k,loss,m1,elapsed\n5,2,7,0.1\n6,3,9,0.3\n"
    assert (compare(a, b).first_step, compare(a, b).first_line) == (None, 3)
    assert compare(a, b, step="K").first_step == 6
    assert compare(a, b, ignore="m*").ignored == ["m1", "elapsed"]
    assert compare(a, b, ignore=["m1"], compare="elapsed").first_columns == ["elapsed"]
    for option in ("step", "ignore", "compare"):
        with pytest.raises(wb.WorkbenchError, match="Their columns are k, loss, m1 and elapsed"):
            compare(a, b, **{option: "los"})


def test_rows_are_paired_by_step(compare):
    drift = compare("step 1 x 5\nstep 2 x 6\nstep 3 x 7\n", "step 1 x 5\nstep 3 x 7\n")
    assert drift.table.select("step", "a", "b").rows() == [(1, "5", "5"), (2, "6", None), (3, "7", "7")]
    assert (drift.equal, drift.first_step) == (False, 2)
    ranks = [f"[rank{rank}] step {step} x {rank}.{step}\n" for step in (1, 2) for rank in (0, 1)]
    assert compare("".join(ranks), "".join(ranks[index] for index in (1, 0, 2, 3))).equal


def test_without_steps_the_order_of_lines_counts(compare):
    assert compare("n 0\nx 1\ny 2\n", "n 0\ny 2\nx 1\n").first_line == 2
    assert compare("[rank0] x 1\n[rank1] y 2\n", "[rank1] y 2\n[rank0] x 1\n").equal
    assert compare("x,y\n1,2\n", "y,x\n2,1\n").equal


def test_lines_without_a_step_count(compare):
    steps = "step 1 x 5\nstep 2 x 6\n"
    drift = compare(f"{steps}score 0.9\n", f"{steps}score 0.8\n")
    assert drift.summary.startswith("Different from line 3 (after step 2), in score: 0.9 against 0.8.")
    assert not compare("time step: 1\nscore 0.9\n", "time step: 1\nscore 0.8\n").equal
    crash = compare(f"{steps}score 0.9\n", f"{steps}Traceback (most recent call last):\nRuntimeError: bad\n")
    assert (crash.equal, crash.inconclusive, crash.within(1, 1)) == (False, None, False)
    assert "a.log lacks 'Traceback (most recent call last):' and has score" in crash.summary


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "no numbers"),
        ("step 1 took 3 s\nstep 2 took 4 s\n", "but took (s), which were set aside"),
        (bytes(range(8)) * 100, "is no text"),
    ],
    ids=["empty", "timings", "binary"],
)
def test_refusals(compare, content, words):
    with pytest.raises(wb.WorkbenchError, match=re.escape(words)):
        compare(content, content)


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_NUMBERS"])
def test_limits(compare, monkeypatch, limit):
    monkeypatch.setattr(reading, limit, 100)
    with pytest.raises(wb.WorkbenchError, match=r"more than 100 .* which is the limit"):
        compare(*["step 1 x 2\n" * 20] * 2)


@pytest.mark.parametrize("logs", ["a.log", ["a.log"], None])
def test_one_log_is_refused(logs):
    with pytest.raises(wb.WorkbenchError, match="from two to"):
        wb.compare_logs(logs)


def test_the_plot_has_a_line_for_each_column_or_run(compare, tmp_path):
    a, b, c = (f"step,<b>x,y\n1,1,1\n2,{x},1\n3,{x * x},{x}\n" for x in (1, 2, 4))
    pair, many = compare(a, b).plot(), compare(a, b, c).plot("y")
    assert pair.layout.yaxis.type == "log"
    assert [(line.name, [*line.x], [*line.y]) for line in pair.data] == [
        ("&lt;b&gt;x", [2, 3], [0.5, 0.75]),
        ("y", [3], [0.5]),
    ]
    assert [(line.name, [*line.y]) for line in many.data] == [("b.log", [0.5]), ("c.log", [0.75])]
    page = wb.load(compare(a, b, c).save(tmp_path / "d.wb")).to_html(tmp_path / "d.html").read_text(encoding="utf-8")
    assert "Different from step 2" in page
    assert "Equal to a.log as printed: c.log." in compare(a, b, a)._repr_html_()
    assert "<b>x" not in page
    assert str(tmp_path) not in page


def test_a_table_is_read_as_a_frame(tmp_path):
    (path := tmp_path / "t").write_text("Run 7\nstep;loss;phase\n1;2,5;a\n2;;b\n")
    with pytest.warns(UserWarning, match="Left out line 1"):
        assert wb.read_output(path).rows() == [(1, 2.5, "a"), (2, None, "b")]


def test_a_tolerance_does_not_excuse_what_float64_cannot_show(compare):
    assert not compare(f"sum {2**63 + 1}\n", f"sum {2**63 + 9}\n").within(atol=1)


def test_lines_after_json_are_still_read(compare):
    start = '[{"step": 1, "x": 1}, {"step": 2, "x": 1}]\n'
    drift = compare(f"{start}step 3 x 1\n", f"{start}step 3 x 2\n")
    assert (drift.first_step, drift.first_line) == (3, 2)


def test_brackets_give_a_list_its_shape(compare):
    text = "step 1 tokens [[1, 2], [3]]\nstep 2 tokens {}\n"
    assert compare(text.format("[[4, 5], [6]]"), text.format("[[4], [5, 6]]")).first_step == 2


def test_a_word_that_changes_its_case_before_a_number_is_named(compare):
    text = "step 1 | in the year 1999\nstep 2 | in {} year 1999\n"
    drift = compare(text.format("the"), text.format("The"))
    assert drift.inconclusive
    assert "in the year against in The year" in drift.summary
    assert compare(text.format("the"), text.format("the").upper()).equal


def steps_of(steps, changed_from=1000, form="step {} loss {}\n"):
    return "".join(form.format(step, 2 + step + (step >= changed_from) / 8) for step in steps)


def test_a_resumed_log_is_compared_on_the_steps_that_both_have(compare):
    drift = compare(steps_of(range(100)), "Resuming from ckpt-50.pt\n" + steps_of(range(50, 90), 60))
    assert drift.first_step == 60
    assert drift.summary.startswith("Different from step 60, in loss")
    assert "Missing from b.log: step 0 to 49 and 90 to 99." in drift.summary


def test_steps_that_a_preempted_job_runs_again_are_compared_twice(compare):
    whole = steps_of(range(100))
    assert compare(whole, steps_of(range(70)) + steps_of(range(50, 100))).equal
    assert compare(steps_of(range(70)) + steps_of(range(50, 100), 60), whole).first_step == 60


def test_a_rare_value_that_is_printed_again_is_compared_twice(compare):
    def log(steps, score=0.5):
        return "".join(f"step {step} loss 1.5\n" + (f"score {score}\n" if step == 6 else "") for step in steps)

    assert compare(log(range(10)), log(range(8)) + log(range(5, 10))).equal
    assert compare(log(range(10)), log(range(8)) + log(range(5, 10), 0.6)).first_step == 6


def test_a_log_that_resumes_at_an_epoch_is_paired_with_that_epoch(compare):
    def log(epochs):
        return "".join(f"epoch {epoch} batch {batch} loss {epoch}.{batch}\n" for epoch in epochs for batch in range(3))

    assert "the values that both have are equal" in compare(log([1, 2, 3]), log([2, 3])).summary


def test_the_loss_leads_and_each_column_has_its_first_step(compare):
    def log(*starts):
        rows = ([step, *(1 + (step >= start) for start in starts)] for step in range(30))
        return "step,noise,loss,acc\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)

    drift = compare(log(99, 99, 99), log(2, 10, 20))
    assert (drift.first_step, drift.first_columns) == (2, ["noise"])
    assert drift.summary.startswith(
        "Different in loss from step 10: 1 against 2. The first difference is at step 2, in noise. "
        "Also in acc from step 20."
    )


def test_a_doubtful_column_hides_no_result(compare):
    a, b = (steps_of(range(9), start, f"step {{}} loss {{}} wait time {start}\n") for start in (99, 5))
    assert (compare(a, b).first_step, compare(a, b).inconclusive) == (5, None)
    drift = compare(a, b, ignore="loss")
    assert (drift.equal, drift.inconclusive) == (False, "only wait time differs, which may be a timing or a result")
    assert compare(a, b, ignore="loss", compare="wait time").inconclusive is None


def test_a_run_that_turns_to_nan_is_said_to(compare):
    nans = "".join(f"step {step} loss nan\n" for step in range(15, 30))
    summary = compare(steps_of(range(30)), steps_of(range(15), 5) + nans).summary
    assert summary.startswith("Different from step 5")
    assert "In b.log, loss is NaN from step 15." in summary


def test_a_line_more_puts_no_other_out_of_step(compare):
    drift = compare("one\ntwo\nthree\nx 1\n", "warning\none\ntwo\nthree\nx 1\n")
    assert drift.table.filter(equal=False).select("a", "b").rows() == [(None, "warning")]


def test_json_reads_the_same_however_it_is_laid_out(compare):
    state = json.loads(writers.FORMATS["trainer"](writers.run(1)))
    assert compare(json.dumps(state, indent=2), json.dumps(state), json.dumps(state, separators=(",", ":"))).equal
    history = [json.dumps({"epoch": [1, 2, 3], "loss": [0.5, last, 0.2]}) for last in (0.3, 0.4)]
    assert compare(*history).first_step == 2


@pytest.mark.parametrize(
    "form",
    [
        "Namespace(out='run{run}', hub_token='hf_madeup', lr=0.1)\n",
        "step 1 x {run} password=madeup-8675309-madeup y 2\n",
        "step 1 x {run} api_key=8675309{run}\n",
        '{{"step": 1, "x": {run}, "api_key": "madeup 8675309 madeup"}}\n',
        "step,x,api_key\n1,{run},madeup8675309\n2,1,8675309{run}\n",
        "step 1 fetching https://me:madeup@example.org/{run} 5\n",
        "step 1 hf_madeupmadeupmadeupmadeupmadeup8675309 {run}\n",
    ],
)
def test_a_secret_is_neither_a_name_nor_a_value(compare, form):
    drift = compare(*(form.format(run=run) for run in (1, 2)))
    assert not drift.equal
    assert not re.search("madeup|8675309", f"{drift.table.rows()} {drift.summary} {drift.ignored} {drift.notes}")


def test_the_plot_marks_each_stretch_in_which_a_run_is_nan(compare):
    first, other = (
        "".join(f"step {step} loss {loss}\n" for step, loss in enumerate(losses))
        for losses in ([1, 2, 3, 4, 5], [1, "nan", 3.5, "nan", "nan"])
    )
    assert shaded(compare(first, other)) == [(1, 1), (3, 4)]


def shaded(drift):
    return [(round(band.x0), round(band.x1)) for band in drift.plot().layout.shapes]


@pytest.mark.parametrize(
    ("losses", "others", "gaps"),
    [
        ("1 2 3 4", "2 nan nan 8", "[0.5, nan, 0.5]"),
        ("1 nan nan 4", "2 nan nan 8", "[0.5, nan, 0.5]"),
        ("1 2 3 4", "2 inf inf 8", "[0.5, nan, 0.5]"),
        ("1 2 3 4", "1 nan nan 4", "[nan, nan]"),
    ],
    ids=["in one log", "in both", "infinite", "and nothing else differs"],
)
def test_a_passing_stretch_of_nans_is_shaded_and_no_line_crosses_it(compare, losses, others, gaps):
    drift = compare(*("".join(f"step {n} loss {x}\n" for n, x in enumerate(log.split())) for log in (losses, others)))
    assert shaded(drift) == [(1, 2)]
    assert str([float("nan" if gap is None else gap) for gap in drift.plot().data[0].y]) == gaps
    assert ("In b.log, loss is NaN 2 times, first at step 1." in drift.summary) == ("nan" in others and "2" in losses)


@pytest.mark.parametrize(("logs", "left_out"), [(2, "m7, m8 and m9"), (3, "m0, m1, m2")])
def test_the_plot_keeps_the_loss_and_names_what_it_leaves_out(compare, tmp_path, logs, left_out):
    head = ",".join(["step", *(f"m{n}" for n in range(10)), "loss"])
    drift = compare(*(f"{head}\n1{f',{x}' * 10},1\n2{f',{x}' * 11}\n" for x in range(1, logs + 1)))
    figure = drift.plot()
    if logs == 2:
        assert (figure.data[0].name, "8 of 11 columns" in figure.layout.title.text) == ("loss", True)
    else:
        assert figure.layout.title.text == "Relative gap in loss from a.log"
    assert f"Not plotted: {left_out}" in drift.to_html(tmp_path / "d.html").read_text(encoding="utf-8")
