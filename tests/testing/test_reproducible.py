import sys

import pytest

import workbench as wb
from workbench.diagnosis.recorded import runs

pytestmark = pytest.mark.slow


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.setattr(runs, "SLOW_SECONDS", 0)

    def written(source):
        (tmp_path / "draw.py").write_text(source)
        return wb.Command([sys.executable, "draw.py"], cwd=tmp_path)

    return written


def test_a_failure_gives_the_line_the_cause_the_fix_and_a_report(script, tmp_path):
    with pytest.raises(AssertionError) as failure:
        wb.testing.assert_reproducible(script("import random\nprint(random.random())"), report=tmp_path / "case.html")
    for part in ("draw.py:2  print(random.random())", "1. unseeded-rng", "workbench fix --with seeds", "case.html"):
        assert part in str(failure.value)
    assert "unseeded-rng" in (tmp_path / "case.html").read_text()


def test_a_sound_script_passes(script):
    case = wb.testing.assert_reproducible(script("import random\nprint(random.Random(1).random())"))
    assert (case.verdict, case.runs) == ("reproducible", 5)


def test_an_investigation_that_ran_out_of_time_fails(script):
    with pytest.raises(AssertionError, match="out of time"):
        wb.testing.assert_reproducible(script("import time\ntime.sleep(0.2)\nprint(0.5)"), budget=0.1, report=False)
