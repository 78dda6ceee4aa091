import re
import subprocess
import sys
from pathlib import Path

import pytest

from workbench import gpu_available

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
EXAMPLE = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
FENCED = re.compile(r"^```.*?^```|`[^`\n]*`", re.MULTILINE | re.DOTALL)
LOCAL_LINK = re.compile(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)")
HEADING = re.compile(r"^#+ (.*)", re.MULTILINE)


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def anchors_of(page):
    """As GitHub makes them."""
    headings = HEADING.findall(page.read_text(encoding="utf-8"))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def runnable_examples(page):
    examples = EXAMPLE.findall(page.read_text(encoding="utf-8"))
    return [code for code in examples if gpu_available() or not code.startswith("# needs a GPU")]


@pytest.mark.parametrize("page", [page for page in PAGES if runnable_examples(page)], ids=name_of)
def test_examples_run_as_written(page, tmp_path):
    script = tmp_path / "examples.py"
    script.write_text("\n".join(runnable_examples(page)), encoding="utf-8")
    if "\nimport torch" in script.read_text(encoding="utf-8"):
        pytest.importorskip("torch")
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_somewhere(page):
    links = LOCAL_LINK.findall(FENCED.sub("", page.read_text(encoding="utf-8")))
    targets = [(page.parent / file if file else page, anchor) for file, anchor in links]
    assert [file for file, _ in targets if not file.exists()] == []
    assert [(file.name, anchor) for file, anchor in targets if anchor and anchor not in anchors_of(file)] == []
