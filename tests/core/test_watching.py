import os
import pickle
import random

import pytest

import workbench as wb


@pytest.mark.parametrize(("module", "name"), [(os, "system"), (os, "listdir"), (random, "seed")])
def test_a_patched_function_can_be_sent_to_a_pool_and_held_by_a_class(module, name):
    original = getattr(module, name)
    with wb.seed(0), wb.sorted_listings():
        patched = getattr(module, name)
        assert patched is not original
        assert pickle.loads(pickle.dumps(patched)) is patched
        assert type("Holder", (), {"function": patched})().function is patched
    assert getattr(module, name) is original
