"""`diagnose`, `locate` and `audit` on programs that need no GPU."""

import json
import subprocess
import sys

import pytest

import workbench as wb
from tests.programs import COUNT_IN_PYTHON

pytestmark = pytest.mark.slow

SCRIPTS = {
    "import random; print(random.random())": ("varies", ["unseeded-rng"]),
    "import os; print(os.urandom(8))": ("varies", ["unseeded-rng"]),
    "print({str(n) for n in range(30)})": ("varies", ["process-dependent"]),
    "import os; print(len(os.listdir())); open(f'{len(os.listdir())}.log', 'w')": ("fragile", ["hidden-state"]),
    "import os; print(os.path.exists('cache')); open('cache', 'w')": ("fragile", ["first-call"]),
    "import time; print('x', time.time_ns() % 999983 / 7)": ("varies", ["unknown"]),
    "open('log', 'a').write('ran'); print(0.1 + 0.2)": ("reproducible", []),
    "import os; os.mkdir('out'); open('out/loss', 'w').write('0.5')": ("reproducible", []),
    "import os; os.mkdir(d := f'version_{len(os.listdir())}'); print('to', f'logs/{d}', file=open(f'{d}/a', 'w'))": (
        "reproducible",
        [],
    ),
}
THREADED = """
print(1 if os.environ.get("OMP_NUM_THREADS") == "1" else 1 + n % 3 * 2**-52)
"""


def python(source, folder, **options):
    return wb.Command([sys.executable, "-c", source], cwd=folder, **options)


@pytest.fixture(autouse=True)
def _plain_environment(monkeypatch):
    for name in ("PYTHONHASHSEED", "OMP_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize("source", SCRIPTS)
def test_the_cause_is_named(source, tmp_path):
    found = wb.diagnose(python(source, tmp_path))
    assert (found.verdict, found.causes) == SCRIPTS[source]


@pytest.mark.parametrize(
    ("step", "advice"), [("2**-52", "Only the last digits differ"), ("0.25", "Look for seeds from the clock")]
)
def test_an_unknown_cause_gets_the_advice_that_fits_its_values(step, advice, tmp_path, numbered_runs):
    source = COUNT_IN_PYTHON + f"print('step 6000 loss', 1 + n % 2 * {step})"
    (finding,) = wb.diagnose(python(source, tmp_path)).findings
    assert (finding.cause, finding.remedy[: len(advice)]) == ("unknown", advice)


def test_rounding_that_ends_with_one_thread(tmp_path, numbered_runs):
    found = wb.diagnose(python(COUNT_IN_PYTHON + THREADED, tmp_path))
    assert [(each.cause, each.subject) for each in found.findings] == [("rounding-order", "the host's threads")]


def test_memory_from_malloc_that_nothing_wrote(tmp_path):
    source = (
        "import ctypes as c; m = c.CDLL(None).malloc; m.restype = c.c_void_p; print(c.string_at(m(1 << 26) + 99, 4))"
    )
    found = wb.diagnose(python(source, tmp_path))
    assert (found.verdict, found.causes) == ("fragile", ["uninitialized-memory"])


def test_the_experiment_on_leftover_files_leaves_none(tmp_path):
    (tmp_path / "data").write_text("kept")
    source = "print(open('data').read(), open('runs', 'a').tell()); open('runs', 'a').write('x')"
    found = wb.diagnose(python(source, tmp_path))
    assert (found.causes, found.findings[0].subject) == (["hidden-state"], "`runs`")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"data": "kept"}


def test_a_slow_program_is_not_called_reproducible(tmp_path):
    found = wb.diagnose(python("import time; time.sleep(0.5); print(1)", tmp_path), budget=3)
    assert found.verdict == "inconclusive"
    assert any("need a budget of" in note for note in found.notes)


def test_a_program_without_cuda_or_pytorch_is_told_so():
    audit = wb.audit(wb.Command(["echo", "1"]))
    assert audit.summary == "Inconclusive: no kernel and no PyTorch operation was seen."
    assert audit.notes


def test_a_failing_program_is_an_error():
    with pytest.raises(wb.WorkbenchError, match="exited with 3"):
        wb.audit(wb.Command(["sh", "-c", "exit 3"]))


def test_a_watched_python_keeps_its_own_sitecustomize_and_imports_no_library(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("MARK = 7")
    source = "import sys, sitecustomize as s; assert s.MARK == 7 and 'numpy' not in sys.modules; print(1)"
    assert wb.audit(python(source, tmp_path, env={"PYTHONPATH": str(tmp_path)}), runs=1).output_varies is False


@pytest.mark.parametrize(
    ("verb", "words", "code", "said"),
    [
        ("locate", ["echo", "1"], 0, "did not vary"),
        ("locate", ["od", "-An", "-N8", "-tf8", "/dev/urandom"], 1, "no line"),
        ("locate", ["true"], 2, "wrote nothing to compare"),
        ("audit", ["echo", "1"], 3, "no kernel"),
        ("diagnose", [sys.executable, "-c", "import random; print(random.random())"], 1, "unseeded-rng"),
        ("diagnose", [], 2, "Give one target"),
    ],
)
def test_the_command_line(verb, words, code, said, tmp_path):
    line = [sys.executable, "-m", "workbench", verb, "--json", "--", *words]
    done = subprocess.run(line, capture_output=True, text=True, cwd=tmp_path)
    assert (done.returncode, said in json.loads(done.stdout)["summary"]) == (code, True), done.stdout
