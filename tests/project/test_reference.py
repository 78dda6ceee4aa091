import doctest
import inspect
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from tests.project import reference


def docstrings_with_examples():
    for module, name, value in reference.public():
        members = {f"{name}.{member}": function for member, _, function in reference.members_of(value)}
        for title, owner in ({name: value} | members).items():
            text = inspect.cleandoc(owner.__doc__ or "")
            if examples := text[text.find(">>>") :] * (">>>" in text):
                marks = [pytest.mark.gpu] * ("cupy." in examples or "# needs a GPU" in examples)
                yield pytest.param(module, examples, id=f"{module.__name__}.{title}", marks=marks)


@pytest.mark.parametrize(("module", "examples"), [*docstrings_with_examples()])
def test_the_example_runs_as_shown(module, examples, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {name: getattr(owner, name) for owner in (wb, module) for name in owner.__all__} | {"np": np, "Path": Path}
    if "cupy." in examples:
        names["cupy"] = pytest.importorskip("cupy")
    test = doctest.DocTestParser().get_doctest(examples, names, module.__name__, None, 0)
    if all(example.options.get(doctest.SKIP) for example in test.examples):
        pytest.skip("the example is only a sketch")
    assert not doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS).run(test).failed


def test_the_reference_is_current():
    assert reference.PAGE.read_text(encoding="utf-8") == reference.markdown(), "Run: python -m tests.project.reference"
