"""Under --rtol or --atol, the terminal, the report and the exit code give one verdict."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from bs4 import BeautifulSoup

from tests.programs import COUNT_IN_PYTHON
from workbench.views.palette import TONES

MODEL = """import itertools, numpy
losses = itertools.cycle([2.0, 2.2])
def step():
    loss = next(losses)
    return {"weight": numpy.full(20, 100 + loss), "loss": loss}
"""


@pytest.fixture(autouse=True)
def files(workbench, monkeypatch):
    monkeypatch.setattr("workbench.views.report.figure_scripts", str)  # 5 MB that nothing here reads
    Path("model.py").write_text(MODEL)
    for name, (weight, loss) in {"a": (100, 2), "b": (100.5, 2.2), "nan": (100, np.nan)}.items():
        np.save(name, [weight, loss * 1.0])
        np.savez(name, weight=[weight, 1.0], loss=[loss, 1000.0])
        Path(f"{name}.log").write_text(f"step 1 weight 1 loss 1\nstep 2 weight {weight} loss {loss}\n")
        Path(name).mkdir()
        for suffix in ("npz", "log"):
            shutil.copy(f"{name}.{suffix}", f"{name}/run.{suffix}")
    np.savez("short", weight=[100, 1.0])


def card():
    """Its tone, its verdict and what it lists as beyond the tolerance."""
    card = BeautifulSoup(Path("r.html").read_text(encoding="utf-8"), "html.parser").select_one(".wb-card")
    tone = next(tone for tone, colour in TONES.items() if colour in card["style"])
    tables = [table for table in card.select("table") if table.th.text == "beyond the tolerance"]
    rows = [[cell.text for cell in row.select("td")] for table in tables for row in table.select("tbody tr")]
    return tone, card.select_one("[data-test=verdict]").text, dict(rows)


GAP = "a gap of 0.2, where 0.02 is allowed"


@pytest.mark.parametrize(
    ("line", "beyond"),
    [
        ("compare a.npy b.npy", {"output": GAP}),
        ("compare a.npz b.npz", {"output['loss']": GAP}),
        ("compare a.npz a.npz b.npz", {"output['loss']": GAP}),
        ("compare a.log b.log", {"loss": f"at step 2: {GAP}"}),
        ("compare a b", {"run.npz: loss": GAP, "run.log: loss": f"at step 2: {GAP}"}),
        ("run model.py:step --runs 4", {"output['loss']": GAP}),
    ],
)
def test_the_report_gives_the_verdict_and_what_breaks_it(workbench, line, beyond):
    done = workbench(f"{line} --rtol 0.2 --html r.html")
    assert (done.code, *card()) == (0, "same", "Within rtol=0.2, atol=0.", {})
    assert done.out.splitlines()[1] == "Within rtol=0.2, atol=0."

    assert workbench(f"{line} --rtol 0.01 --html r.html --save r.wb").code == 1
    tone, verdict, listed = card()
    assert (tone, listed) == ("differs", beyond)
    assert verdict.startswith("Not within rtol=0.01, atol=0.")

    workbench("report r.wb --rtol 0.01")
    assert card() == (tone, verdict, listed)
    workbench("report r.wb --rtol 0.2")
    assert card()[0] == "same"


@pytest.mark.parametrize(
    ("pair", "beyond"),
    [
        ("a.npz nan.npz", {"output['loss']": "1 NaN mismatch"}),
        ("a.npz short.npz", {"output['loss']": "it is only in a.npz"}),
        ("a.log nan.log", {"loss": "at step 2: a NaN mismatch"}),
    ],
)
def test_what_no_tolerance_excuses_is_named(workbench, pair, beyond):
    found = workbench(f"compare {pair} --atol 9 --html r.html --json").json
    assert card()[2] == beyond
    (details,) = found.get("comparisons", [found])
    assert {each["name"]: each["reason"] for each in details["beyond_tolerance"]} == beyond


def test_a_tensor_too_large_to_keep_is_judged_whole_and_leads_the_figures(workbench, monkeypatch):
    monkeypatch.setattr("workbench.measure.comparing.checkpoints._KEPT_BYTES", 0)
    np.savez("a", wide=np.full(999, 100.0), late=[*np.full(998, 1000.0), 2])
    np.savez("b", wide=np.full(999, 100.5), late=[*np.full(998, 1000.1), 2.2])
    workbench("compare a.npz b.npz --rtol 0.01 --html r.html")
    assert card()[2] == {"output['late']": GAP}
    page = BeautifulSoup(Path("r.html").read_text(encoding="utf-8"), "html.parser")
    assert "output['late'][998]" in page.select_one(".wb-card").text
    assert "output['late']" in page.select_one("[data-figure]")["data-figure"]


def test_a_studys_figures_begin_with_what_breaks_the_tolerance(workbench):
    workbench("run model.py:step --runs 4 --rtol 0.01 --html r.html")
    page = BeautifulSoup(Path("r.html").read_text(encoding="utf-8"), "html.parser")
    assert "output['loss']" in page.select_one("[data-figure]")["data-figure"]
    assert page.select_one("section td").text == "output['loss']"


def test_a_file_within_the_tolerance_is_not_called_equal(workbench):
    done = workbench("compare a.npz a/run.npz b.npz --rtol 0.2 --html r.html")
    assert "Files that differ from a.npz by more than rtol=0.2, atol=0: 0 of 2." in done.out
    assert ">within tolerance<" in Path("r.html").read_text(encoding="utf-8")


def test_too_few_runs_are_no_pass(workbench):
    assert workbench("run model.py:step --runs 1 --rtol 1 --html r.html").code == 3
    assert card() == ("caution", "Not shown to be within rtol=1, atol=0.", {})


@pytest.mark.slow
def test_a_programs_log_is_judged_too(workbench, numbered_runs):
    script = COUNT_IN_PYTHON + "import sys; print(open(sys.argv[n]).read(), end='')"
    workbench("run --runs 2 --log --rtol 0.01 --html r.html --", sys.executable, "-c", script, "a.log", "b.log")
    assert card()[2] == {"loss": f"at step 2: {GAP}"}
