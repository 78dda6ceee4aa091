"""Results that look like timings or dates, and real timings beside a generator that decides nothing."""

import os
import sys
import threading

import pytest

import workbench as wb

pytestmark = pytest.mark.slow

EVENTS = """import random, time
started, now = time.perf_counter(), 0.0
print("event,time")
for event in range(20):
    now += random.expovariate(1.0)
    print(event, now, sep=",")
print(f"elapsed {time.perf_counter() - started} s")
"""
SUMMARY = """import json, numpy as np
rng = np.random.default_rng()
json.dump({"jobs": 100, "throughput": 100 / rng.exponential(1, 100).sum()}, open("summary.json", "w"))
"""
PEAK = """import datetime, random
print("peak on", datetime.date.today() - datetime.timedelta(random.randrange(300)))
"""
FROM_THE_CLOCK = """import time, numpy as np
rng = np.random.default_rng(int(time.time()))
print("jobs 100\\nthroughput", 100 / rng.exponential(1, 100).sum())
"""
WITH_A_MODEL = "import torch\ntorch.manual_seed(0)\ntorch.nn.Linear(2, 2)(torch.ones(2))\n" + SUMMARY


@pytest.fixture
def script(tmp_path):
    def of(source):
        if "torch" in source:
            pytest.importorskip("torch")
        (tmp_path / "job.py").write_text(source)
        return wb.Command([sys.executable, "job.py"], cwd=tmp_path)

    return of


@pytest.mark.parametrize(
    ("source", "line", "counted"),
    [
        (EVENTS, 5, "time in the printed text"),
        (SUMMARY, 2, "throughput in summary.json"),
        ("import random\nprint('customer 0 arrival time', random.expovariate(1))", 2, "a value in the printed text"),
        (WITH_A_MODEL, 5, "throughput in summary.json"),
        (FROM_THE_CLOCK, 2, "throughput in the printed text"),
    ],
    ids=["events", "summary", "doubtful", "with a model", "seeded from the clock"],
)
def test_a_timing_that_follows_the_seed_is_a_result(script, source, line, counted):
    case = wb.investigate(script(source), progress=False)
    (finding,) = case.findings
    assert (case.verdict, finding.cause, finding.where.line) == ("varies", "unseeded-rng", line)
    assert finding.fix is not None or source == FROM_THE_CLOCK  # that takes an edit
    assert f"Counted as results, since they follow the seeds: {counted}." in case.notes


@pytest.mark.parametrize("source", [EVENTS, SUMMARY, FROM_THE_CLOCK], ids=["events", "summary", "from the clock"])
def test_plain_repeats_count_it_too(script, source):
    study = wb.repeat(script(source), runs=2, progress=False)
    assert (study.runs, study.distinct) == (2, 2)


@pytest.mark.parametrize(
    ("name", "in_place", "runs"),
    [("elapsed", False, 5), ("train_runtime", False, 3), ("elapsed", True, 3)],
)
def test_the_runs_that_repeat_adds_for_a_real_timing(script, numbered_runs, name, in_place, runs):
    source = f"""import os, time
open(os.environ["RUNS"], "a").write(".")
print("loss 0.5\\n{name}", time.perf_counter() % 1, "s")"""
    program = script(source)
    study = wb.repeat(wb.Command(program.words, cwd=program.cwd, in_place=in_place), runs=3, progress=False)
    assert (study.reproducible, study.runs, os.path.getsize(os.environ["RUNS"])) == (True, 3, runs)
    assert any("2 more times" in note for note in study.notes) == (runs == 5)


def test_a_rounded_result_that_the_first_two_seeds_share(script):
    """A seed that the script gives is replaced by 0, 1, 2 and so on."""
    source = """import random, time
seed = random.Random(time.time_ns()).random()
print("jobs 100\\nTotal time:", 11 if seed in (random.Random(0).random(), random.Random(1).random()) else seed, "s")"""
    assert wb.repeat(script(source), runs=2, progress=False).distinct == 2


def test_plain_repeats_settle_a_doubtful_name(script):
    source = "import random\nprint('mean waiting time', random.expovariate(1))"
    assert wb.repeat(script(source), runs=2, progress=False).distinct == 2


@pytest.mark.parametrize("now", ["datetime.now(UTC).timestamp()", "loop.time()", "time.monotonic()"])
def test_a_random_wait_is_no_result_by_any_clock(script, now):
    source = f"""import asyncio, random, time
from datetime import UTC, datetime
loop = asyncio.new_event_loop()
started = {now}
time.sleep(0.1)
print("loss 0.5\\nelapsed", ({now} - started >= 0.09) * random.random(), "s")"""
    study = wb.repeat(script(source), runs=2, progress=False)
    assert (study.reproducible, "9 more times" in study.notes[-1]) == (True, True)


def test_a_stop_before_the_seeded_runs_is_no_identical(script):
    stop = threading.Event()
    study = wb.repeat(script(EVENTS), runs=2, progress=lambda share, _: share == 1 and stop.set(), stop=stop)
    assert (study.runs, study.reproducible, "seeded runs" in study.inconclusive) == (2, False, True)


def test_a_recent_date_that_follows_the_seed_is_a_result(script):
    assert wb.diagnose(script(PEAK + "print('done')"), progress=False).causes == ["unseeded-rng"]


def test_a_fix_is_verified_on_the_simulated_time(script):
    found = wb.try_fixes(script(EVENTS), progress=False)
    assert (found.verdict, found.best.name) == ("fixed", "seeds")


def test_a_real_timing_is_none_though_it_goes_with_the_seed(script):
    source = "import random, time\nstarted = time.perf_counter()\ntime.sleep(random.random() / 20)\nprint('loss 0.5')\n"
    case = wb.investigate(script(source + "print('total_time', time.perf_counter() - started)"), progress=False)
    assert case.verdict == "reproducible"
    assert "Taken for timings, and not compared: total_time in the printed text." in case.notes


def test_a_timing_that_follows_both_the_seed_and_the_clock_is_no_result(script):
    """The length of a random wait, printed so coarsely that it repeats."""
    source = """import random, time
started, wait = time.perf_counter(), random.randrange(10, 99)
print("loss 0.5")
print("elapsed", round(time.perf_counter() - started < 0.03) * wait, "s")"""
    assert wb.investigate(script(source), progress=False).verdict == "reproducible"


@pytest.mark.parametrize("name", ["{} took", "{} time:"])
def test_a_password_does_not_become_the_name_of_a_timing(script, name):
    label = name.format("postgres://bob:hunterpw@dbhost/patients")
    study = wb.repeat(script(f"import time\nprint('loss 0.5\\n{label}', time.time() % 1)"), runs=2, progress=False)
    assert study.notes
    assert "hunterpw" not in f"{study.notes} {study.inconclusive}"


@pytest.mark.parametrize(
    ("start", "is_in_doubt"),
    [("datetime(2020, 1, 1)", True), ("datetime.now()", False), ("datetime(1970, 1, 1)", False)],
)
def test_a_date_that_no_clock_gives_today_is_in_doubt(script, numbered_runs, start, is_in_doubt):
    source = f"""import os
from datetime import datetime, timedelta
runs = open(os.environ["RUNS"], "a"); runs.write(".")
print("order 7 arrives at", {start} + timedelta(minutes=runs.tell()))"""
    study = wb.repeat(script(source), runs=2, progress=False)
    assert (study.reproducible, bool(study.inconclusive)) == (not is_in_doubt, is_in_doubt)
