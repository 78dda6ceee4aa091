"""`investigate` on whole programs, with no flag."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest

import workbench as wb
from tests.diagnosis.investigation import gallery, variants
from workbench.diagnosis.recorded import runs
from workbench.diagnosis.recorded.set_order import lines_that_follow_the_hash_seed


@pytest.fixture
def script(tmp_path, monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)

    def written(edits):
        variants.write(tmp_path, edits)
        return wb.Command([sys.executable, "train.py"])

    return written


@pytest.mark.slow
@pytest.mark.parametrize("name", variants.GALLERY)
def test_the_verdict_and_each_cause_line_and_fix(name, script, numbered_runs):
    known = variants.GALLERY[name]
    case = wb.investigate(script(known.edits), progress=False)
    print(case.summary, case.runs, *case.evidence.rows(), sep="\n")
    assert case.verdict in ([known.verdict] if known.verdict else ["varies", "fragile"])
    findings = sorted(case.findings, key=lambda finding: finding.cause)
    assert [finding.cause for finding in findings] == [cause for cause, _, _ in known.faults]
    for finding, (_, text, remedy) in zip(findings, known.faults, strict=True):
        assert (finding.where.file, text in finding.where.text) == ("train.py", True), finding
        assert remedy in finding.fix.name if remedy else finding.fix is None
    assert "700" not in name or findings[0].where.step == 700
    assert case.diagnosis is None
    assert sorted(os.listdir()) == ["data", "train.py"]


@pytest.mark.slow
@pytest.mark.parametrize(("words", "verdict"), [("idle time %f s", "reproducible"), ("x is %f", "inconclusive")])
def test_a_number_from_the_clock_is_set_aside_only_if_it_is_named_like_a_timing(words, verdict, script):
    printed = f"print('{words}' % (time.time() - started))\nPath(\"out\").mkdir"
    case = wb.investigate(script({'Path("out").mkdir': printed}), progress=False)
    assert (case.verdict, case.findings, case.diagnosis) == (verdict, [], None), case.evidence.rows()
    assert not case.evidence["experiment"].str.contains("workers").any(), "the recorder's thread is not the script's"


@pytest.mark.slow
def test_the_command_prints_a_line_that_cures_it(script):
    script(variants.UNSEEDED)
    words = [sys.executable, "-m", "workbench", "investigate", "--json", "--save", "case.wb", "--"]
    answer = json.loads(subprocess.run([*words, sys.executable, "train.py"], capture_output=True).stdout)
    assert (answer["exit_code"], answer["causes"]) == (1, ["unseeded-rng"])
    for name in ("a.pt", "b.pt"):
        subprocess.run(answer["findings"][0]["fix"]["code"], shell=True, check=True, capture_output=True)
        os.rename("out/model.pt", name)
    assert wb.compare(wb.read_output("a.pt"), wb.read_output("b.pt")).equal
    assert sys.executable not in wb.load("case.wb").to_html("case.html").read_text()


@pytest.mark.slow
def test_a_job_without_end_is_ended_and_the_verdict_says_how_far_it_reaches(script, monkeypatch):
    monkeypatch.setattr(runs, "SECONDS_OF_STEPS", 0.2)
    case = wb.investigate(script({"6, 0": "10**9, 0"}), progress=False)
    assert (case.verdict, case.gap.steps) == ("reproducible", case.steps)
    assert f"first {case.steps} steps" in case.summary


@pytest.mark.slow
@pytest.mark.parametrize("form", ["function", "script"])
def test_anything_else_gets_the_wider_search(form):
    source = "import os; print('result', int.from_bytes(os.urandom(4)))"
    target = wb.Command([sys.executable, "-c", source]) if form == "script" else lambda: np.random.random(3)
    case = wb.investigate(target, progress=False)
    fix = case.findings[0].fix
    assert (case.verdict, case.causes) == ("varies", ["unseeded-rng"])
    assert (fix and fix.name) == (None if form == "script" else "seeds")
    assert case.runs > case.diagnosis.runs


def test_steps_are_refused_for_a_function():
    with pytest.raises(wb.WorkbenchError, match="ends a program early"):
        wb.investigate(int, steps=3)


@pytest.mark.parametrize(
    ("source", "lines"),
    [
        ("names = {w for w in text}\nfor name in names: pass", [2]),
        ("self.labels = list(set(a) | set(b))", [1]),
        ("x = 1\ny = [k for k in a.keys() - b]", [2]),
        ("def leaves(n):\n    return {x for c in n for x in leaves(c)} if n else {n}\nall = list(leaves(root))", [3]),
        ("bucket = hash(word) % 8", [1]),
        ("a = sorted(list(set(b)))\nc = len({1, 2})\nd = x in set(y)", []),
    ],
)
def test_the_lines_that_go_through_a_set(source, lines, tmp_path):
    (file := tmp_path / "script.py").write_text(source)
    assert [line for _, line in lines_that_follow_the_hash_seed([str(file)])] == lines


@pytest.mark.slow
def test_a_remedy_that_worked_by_chance_is_not_reported(script, numbered_runs):
    """The runs under the first suspect, and no others, happen to agree."""
    count = "with open(os.environ['RUNS'], 'a') as runs:\n    runs.write('.')\n    run = runs.tell()\n"
    edits = {
        "STEPS, WORKERS": f"{count}STEPS, WORKERS",
        "noise + level": "noise + level + (0 if run in (3, 4) else run)",
    }
    case = wb.investigate(script(edits | {"6, 0": "9, 0"}), steps=3, progress=False)
    assert (case.verdict, case.causes) == ("varies", ["unknown"]), case.evidence.rows()
    assert "from_numpy" in case.findings[0].where.text


@pytest.mark.slow
def test_fix_diagnoses_a_slow_script_in_a_few_runs(script, numbered_runs, monkeypatch):
    monkeypatch.setattr(runs, "SLOW_SECONDS_WITH_A_FRAMEWORK", 0)
    count = "print(end='.', file=open(os.environ['RUNS'], 'a'), flush=True)\n"
    found = wb.try_fixes(script(variants.UNSEEDED | {"STEPS, WORKERS": f"{count}STEPS, WORKERS"}), progress=False)
    assert (found.verdict, found.best.name) == ("fixed", "seed-new-generators")
    assert found.best.slowdown > 0
    (finding,) = found.diagnosis.findings
    assert (finding.cause, "default_rng()" in finding.where.text) == ("unseeded-rng", True)
    assert os.path.getsize(os.environ["RUNS"]) <= 6
    assert "default_rng()" in wb.load(found.diagnosis.save("why.wb")).to_html("why.html").read_text()


@pytest.mark.slow
def test_diagnose_and_locate_give_the_line_of_a_seed(tmp_path, monkeypatch):
    monkeypatch.setattr(runs, "SLOW_SECONDS_WITH_A_FRAMEWORK", 0)
    monkeypatch.setattr(runs, "SLOW_SECONDS", 0)
    (tmp_path / "draw.py").write_text("import os, random\nrandom.seed(os.urandom(8))\nprint('x', random.random())")
    program = wb.Command([sys.executable, "draw.py"], cwd=tmp_path)
    found = wb.diagnose(program, progress=False)
    assert (found.causes, found.findings[0].where.line) == (["unseeded-rng"], 2)
    assert wb.locate(program, progress=False).line == 2


@pytest.mark.slow
@pytest.mark.parametrize(("options", "line"), [(["-g"], 5), (["-g", "-O2", "-no-pie"], 5), (["-O2"], None)])
def test_a_binary_that_prints_its_seed_from_the_clock(options, line, tmp_path):
    (tmp_path / "dice.c").write_text(
        "#include <stdio.h>\n#include <stdlib.h>\n#include <time.h>\nint main(void) { unsigned seed = time(0);\n"
        'srand(seed);\nprintf("seed %u\\nroll %d\\n", seed, rand()); }'
    )
    subprocess.run(["g++", *options, "dice.c", "-o", 'a "dice"'], cwd=tmp_path, check=True)
    (finding,) = wb.investigate(wb.Command(['./a "dice"'], cwd=tmp_path), progress=False).findings
    assert (finding.cause, finding.where and finding.where.line) == ("unseeded-rng", line)
    assert ("`-g`" in finding.remedy) == (line is None)


@pytest.mark.slow
def test_fix_names_a_binarys_seed_as_investigate_does(tmp_path):
    known = next(each for each in gallery.PROGRAMS if each.script == "thermostat.cpp")
    found = wb.try_fixes(known.written(tmp_path), progress=False)
    assert (found.verdict, found.remaining) == ("unfixed", ["unseeded-rng"])
    assert "random_device" in found.diagnosis.findings[0].where.text


@pytest.mark.slow
@pytest.mark.parametrize("verb", [wb.diagnose, lambda *args, **options: wb.try_fixes(*args, **options).diagnosis])
def test_each_verb_names_a_quick_scripts_seed_from_the_clock(verb, tmp_path):
    (tmp_path / "job.py").write_text("import random, time\nrandom.seed(time.time())\nprint('mean', random.random())")
    found = verb(wb.Command([sys.executable, "job.py"], cwd=tmp_path), progress=False)
    assert [(each.cause, each.where.line) for each in found.findings] == [("unseeded-rng", 2)]


@pytest.mark.slow
def test_a_seed_that_decides_nothing_is_not_blamed(tmp_path, numbered_runs):
    """The output repeats three times, and then changes for another reason."""
    (tmp_path / "job.py").write_text(
        "import os, random\nrandom.seed(os.urandom(8))\nruns = open(os.environ['RUNS'], 'a')\nruns.write('.')\n"
        "print('result', 0 if runs.tell() in (3, 4, 5) else runs.tell())"
    )
    case = wb.investigate(wb.Command([sys.executable, "job.py"], cwd=tmp_path), progress=False)
    assert case.verdict == "varies"
    assert all(finding.where is None for finding in case.findings)
    assert "more runs" in case.evidence["experiment"]


@pytest.mark.slow
def test_a_function_that_follows_a_sets_order_gets_its_fix(monkeypatch):
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    case = wb.investigate(lambda: list(set("abcdefghijklmnop")), progress=False)
    assert (case.verdict, case.causes, case.findings[0].fix.name) == ("fragile", ["process-dependent"], "hash-seed")


def test_a_callable_object_is_titled_by_its_class():
    class Smoother:
        def __call__(self):
            return 1.0

    assert "Smoother" in wb.repeat(Smoother(), runs=2)._repr_html_()
