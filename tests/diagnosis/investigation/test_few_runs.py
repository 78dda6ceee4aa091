"""How often a slow program is run. Every program counts as slow here, whatever it takes."""

import sys

import pytest

import workbench as wb
from workbench.diagnosis.recorded import runs, shortcut
from workbench.diagnosis.recorded.search import NeedsTheWiderSearch, RecordedSearch
from workbench.diagnosis.recorded.suspects import Suspects
from workbench.execution.monitor import Monitor
from workbench.execution.runner_for import runner_for
from workbench.execution.targets.function import as_target

pytestmark = pytest.mark.slow

COUNT = "import os, random\nwith open(os.environ['RUNS'], 'a') as runs: runs.write('.')\n"


@pytest.fixture
def script(tmp_path, monkeypatch, numbered_runs):
    monkeypatch.setattr(runs, "SLOW_SECONDS", 0)
    monkeypatch.setattr(runs, "SLOW_SECONDS_WITH_A_FRAMEWORK", 0)

    def written(source):
        (tmp_path / "job.py").write_text(COUNT + source)
        return wb.Command([sys.executable, "job.py"], cwd=tmp_path)

    return written


@pytest.mark.parametrize(("verb", "verdict"), [(wb.investigate, "reproducible"), (wb.try_fixes, "unverified")])
def test_a_sound_one_takes_five_runs_and_is_told_the_limit(verb, verdict, script, numbered_runs):
    found = verb(script("print('x', random.Random(7).random())"), progress=False)
    assert (found.verdict, found.runs, len(numbered_runs.read_text())) == (verdict, 5, 5)
    assert any("what it prints and saves" in note for note in found.notes)


@pytest.mark.parametrize(
    ("value", "causes", "most_runs"),
    [
        ("len(names)", [], 4),
        ("float(names == sorted(names))", ["file-order"], 10),
        ("float(names == sorted(names)[::-1])", ["file-order"], 10),
        ("float(torch.rand(1))", ["unseeded-rng"], 10),
    ],
)
def test_a_second_provocation_stands_in_for_the_second_unmodified_run(value, causes, most_runs, script, tmp_path):
    pytest.importorskip("torch")
    for number in (5, 2, 9, 0, 7, 3, 8, 1, 6, 4):
        (tmp_path / "shards" / str(number)).mkdir(parents=True)
    source = f"import torch\nnames = os.listdir('shards')\nprint(torch.nn.ReLU()(torch.tensor([{value}])).item())\n"
    case = wb.investigate(script(source), progress=False)
    assert (case.causes, case.runs <= most_runs) == (causes, True), case.evidence.rows()
    assert causes or {"listings sorted"} < set(case.evidence["experiment"])


def test_fix_ends_with_the_search_where_only_an_edit_helps(script, numbered_runs):
    found = wb.try_fixes(script("random.seed(os.urandom(8))\nprint('x', random.random())"), progress=False)
    assert (found.verdict, found.remaining, len(numbered_runs.read_text())) == ("unfixed", ["unseeded-rng"], 7)


@pytest.mark.parametrize(
    "source",
    [
        "print('x', round(random.random() / 9))",
        "random.seed(os.urandom(8)); print('x', round(random.random() / 9))",
        "import ctypes as c; m = c.CDLL(None).malloc; m.restype = c.c_void_p; print(c.string_at(m(1 << 26) + 99, 4))",
    ],
    ids=["no seed", "another seed in each run", "uninitialized memory"],
)
def test_equal_outputs_do_not_clear_it(source, script):
    with runner_for(as_target(script(source), (), None), Monitor()) as runner:
        with pytest.raises(NeedsTheWiderSearch):
            (search := RecordedSearch(runner)).run()
        assert not search.as_written.differs


@pytest.mark.parametrize("start", ["", "import torch; torch.ones(2).sum()\n"], ids=["plain", "PyTorch"])
def test_a_difference_that_does_not_come_back_is_blamed_on_no_suspect(start, script):
    once = "print('x', 2.5 if os.path.getsize(os.environ['RUNS']) == 2 else 1.5)"
    with runner_for(as_target(script(start + once), (), None), Monitor()) as runner:
        with pytest.raises(NeedsTheWiderSearch, match="did not give the cause"):
            (search := RecordedSearch(runner)).run()
        assert (search.as_written.differs, search.confirmed) == (True, [])
        assert [trial.runs for trial in search.log.trials] == [2, 2, 8]


def test_a_race_that_showed_once_is_brought_back_by_a_late_thread(script):
    source = """import threading, time
state, run = [1.5], os.path.getsize(os.environ['RUNS'])
saver = threading.Thread(target=lambda: (time.sleep(run == 2), print('x', state[0])))
saver.start()
saver.join(0.7)
state[0] = 2.5
"""
    case = wb.investigate(script(source), progress=False)
    assert (case.verdict, case.causes, case.findings[0].where.text) == ("varies", ["race"], "saver.start()")
    assert "without that again" not in case.evidence["experiment"]


def test_a_doubtful_number_that_may_be_drawn_is_not_taken_for_a_timing(script):
    source = "import time; time.time(), random.random(); run = os.path.getsize(os.environ['RUNS'])\n"
    source += "print('waiting time', 2.5 if run == 2 else 1.5, 's')"
    with runner_for(as_target(script(source), (), None), Monitor()) as runner:
        search = RecordedSearch(runner)
        pair = search.compare_with_a_second(search.runs.first_run(may_end_early=False))
        assert pair.b.outcome.inconclusive
        assert not Suspects(runner, pair).may_be_timings


def test_a_binary_is_searched_for_seeds_once():
    with runner_for(as_target(wb.Command(["echo", "1"]), (), None), Monitor()) as runner:
        with pytest.raises(NeedsTheWiderSearch):
            RecordedSearch(runner).run()
        before = runner.runs_made
        assert (shortcut.explained_by_recorded_runs(runner), runner.runs_made) == (None, before)
