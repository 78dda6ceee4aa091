import importlib

import pytest


@pytest.fixture
def cupy():
    return importlib.import_module("cupy")
