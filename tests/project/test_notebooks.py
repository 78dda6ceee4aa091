import re

import nbformat
import pytest
from bs4 import BeautifulSoup

import workbench as wb
from tests.project import prose
from workbench.core.installation import bundled
from workbench.views import notebook, widget_stills

NUMBER_WORDS = r"two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|\w+teen|twenty"
every_notebook = pytest.mark.parametrize(
    "path", sorted(bundled("notebooks").glob("*.ipynb")), ids=lambda path: path.stem
)


@every_notebook
def test_runs_to_its_end_and_shows_what_its_prose_says(path, tmp_path):
    document = notebook.read(path)
    notebook.run(document, tmp_path)
    assert all(cell.execution_count for cell in document.cells if cell.cell_type == "code")
    outputs = (output for cell in document.cells for output in cell.get("outputs", []))
    assert not any('class="dataframe"' in output.get("data", {}).get("text/html", "") for output in outputs)
    assert prose.missing_controls(document) == []
    if not wb.gpu_available():  # the prose names the GPUs of the recordings
        assert prose.wrong_gpus(document) == []


@every_notebook
def test_names_the_gpus_of_its_stored_results(path):
    assert prose.wrong_gpus(notebook.read(path)) == []


@every_notebook
def test_leaves_the_count_of_experiments_to_the_results(path):
    """It changes with the machine and the release."""
    text = " ".join(cell.source for cell in notebook.read(path).cells)
    assert re.findall(rf"(?i)\b(?:\d+|{NUMBER_WORDS}) (?:other )?experiments", text) == []


@every_notebook
def test_is_committed_small_with_figures_that_github_shows(path):
    document = notebook.read(path)
    outputs = [output for cell in document.cells for output in cell.get("outputs", [])]
    formats = {name for output in outputs for name in output.get("data", {})}
    assert "image/png" in formats, "run `make notebooks`"
    assert not formats & {notebook.PLOTLY, widget_stills.WIDGET}, "run `make notebooks`"
    assert all(output.metadata == notebook.STORED_FIGURE for output in outputs if "image/png" in output.get("data", {}))
    assert "widgets" not in document.metadata
    assert path.stat().st_size < 400_000


@every_notebook
def test_stores_no_label_that_the_product_has_dropped(path):
    text = path.read_text(encoding="utf-8")
    assert re.findall(r"(?i)as written|held still|everything still|unwritten memory|baseline runs", text) == []


def test_the_training_notebook_gives_the_cost_of_both_fixes_as_measured():
    unmodified, *fixed = wb.load(bundled("data") / "cases" / "training" / "times.wb").table["median_seconds"]
    text = (bundled("notebooks") / "07_training_script.ipynb").read_text(encoding="utf-8")
    assert re.findall(r"A step takes ([\d.]+) times as long", text) == [f"{time / unmodified:.2f}" for time in fixed]


def template_with(folder, source):
    """Runs the template with `source` as its first cell, and gives what each code cell shows."""
    document = notebook.read(bundled("notebooks") / "template.ipynb")
    cells = [cell for cell in document.cells if cell.cell_type == "code"]
    cells[0].source = source
    cells.append(nbformat.v4.new_code_cell("print(args)"))
    document.cells = cells
    notebook.run(document, folder)
    return [" ".join(map(text_of, cell.outputs)) for cell in cells]


def text_of(output):
    return output.get("text") or BeautifulSoup(output.data.get("text/html", ""), "html.parser").text


def test_the_template_finds_a_changed_argument_and_its_line_and_keeps_each_report(tmp_path):
    source = """
import numpy as np

def fn(x):
    x /= 2
    return x.max()

args = (np.arange(3.0),)"""
    older = tmp_path / "investigation-1" / "report.html"
    older.parent.mkdir()
    older.write_text("the last one")
    _, case, study, *_, data = template_with(tmp_path, source)
    assert "input-mutation" in case
    assert "x /= 2" in case
    assert "began from the same state" in study
    assert data.strip() == "(array([0., 1., 2.]),)"
    assert older.read_text() == "the last one"
    report = BeautifulSoup((tmp_path / "investigation-2" / "report.html").read_text(encoding="utf-8"), "html.parser")
    assert "input-mutation" in report.select_one("[data-test=verdict]").text
    assert wb.load(tmp_path / "investigation-2" / "case.wb").causes == ["input-mutation"]


def test_the_template_takes_a_bare_function_and_does_not_contradict_its_finding(tmp_path):
    source = "def fn():\n    return sum(1 / int(key) for key in set(map(str, range(1, 2000)))), hash('a')"
    _, case, study, *_ = template_with(tmp_path, source)
    assert "process-dependent" in case
    assert "These runs do not provoke what the investigation found: process-dependent" in study
    assert {path.stem for path in (tmp_path / "investigation-1").iterdir()} == {"case", "study", "report"}
