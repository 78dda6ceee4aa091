"""One fault gets one answer, whether it comes as a function or as a script. The causes are model-labelled."""

import importlib
import sys
from typing import NamedTuple

import pytest

import workbench as wb

pytestmark = pytest.mark.slow


class Fault(NamedTuple):
    imports: str
    result: str
    verdict: str
    causes: list
    fix: str
    """The best fix's name, or else the verdict of `try_fixes`."""


LETTERS = "''.join(set('abcdefghijklmnop'))"
SCATTERED = "cupy.bincount(cupy.arange(1 << 20) % 7, cupy.sin(cupy.arange(1 << 20) * 0.1)).tolist()"
GALLERY = {
    "sound": Fault("random", "random.Random(7).random()", "reproducible", [], "unverified"),
    "global generator": Fault("random", "random.random()", "varies", ["unseeded-rng"], "seeds"),
    "new generator": Fault("random", "random.Random().random()", "varies", ["unseeded-rng"], "seed-new-generators"),
    "both generators": Fault(
        "numpy",
        "numpy.random.rand() + numpy.random.default_rng().random()",
        "varies",
        ["unseeded-rng"],
        "seeds + seed-new-generators",
    ),
    "the system's entropy": Fault("os", "int.from_bytes(os.urandom(6)) / 7", "varies", ["unseeded-rng"], "unfixed"),
    "a set beside a draw": Fault(
        "random", f"random.random(), {LETTERS}", "varies", ["unseeded-rng", "process-dependent"], "seeds + hash-seed"
    ),
    "unwritten memory": Fault(
        "numpy", "float(numpy.empty(5 << 20)[99])", "fragile", ["uninitialized-memory"], "unverified"
    ),
    "atomics": Fault("cupy", SCATTERED, "varies", ["rounding-order"], "wb-deterministic"),
}
CASES = [
    pytest.param(name, marks=[pytest.mark.gpu] if fault.imports == "cupy" else []) for name, fault in GALLERY.items()
]


@pytest.mark.parametrize("form", ["function", "script"])
@pytest.mark.parametrize("name", CASES)
def test_the_verdict_causes_and_fix(name, form, tmp_path, monkeypatch, request):
    fault = GALLERY[name]
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    monkeypatch.syspath_prepend(tmp_path)
    request.addfinalizer(lambda: sys.modules.pop("faulty", None))
    source = f"import {fault.imports}\ndef compute():\n    return {fault.result}\n"
    (tmp_path / "faulty.py").write_text(f"{source}if __name__ == '__main__':\n    print('result', compute())\n")
    if form == "script":
        target = wb.Command([sys.executable, "faulty.py"], cwd=tmp_path)
    else:
        target = importlib.import_module("faulty").compute

    found = wb.diagnose(target, progress=False)
    assert (found.verdict, found.causes) == (fault.verdict, fault.causes), found.evidence.rows()
    fixes = wb.try_fixes(target, diagnosis=found, progress=False)
    assert (fixes.best.name if fixes.best else fixes.verdict) == fault.fix, fixes.table.rows()
