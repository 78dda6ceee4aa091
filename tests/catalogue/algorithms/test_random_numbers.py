import pytest

import workbench as wb


@pytest.mark.parametrize("device", ["cpu", pytest.param("gpu", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(
    ("name", "option"), [("uniform", {"dtype": "float64"}), ("normal", {"dtype": "float32"}), ("integers", {"high": 7})]
)
def test_an_entry_draws_what_the_public_function_does(name, option, device):
    study = wb.algorithms.get(f"random_{name}").run(2, device, seed=5, size=1001, offset=3, grid=2, **option)
    assert wb.compare(study.output(), getattr(wb.random, name)(5, 1001, offset=3, device="cpu", **option)).equal
