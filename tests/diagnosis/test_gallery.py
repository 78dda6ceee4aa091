import importlib.util

import pytest

import workbench as wb
from tests.diagnosis.gallery import programs
from workbench.diagnosis.causes import Cause

GALLERY = programs()
NEED_A_CHILD = ["cached_table_is_modified", "divide_where_without_out", "vocabulary_from_a_set"]
ON_HOST = [name for name, each in GALLERY.items() if each.module == "host" and name not in NEED_A_CHILD]
ON_GPU = ["consumer_stream_does_not_wait", "forces_added_to_a_half_cleared_buffer", "streams_joined_by_an_event"]


def check(program, diagnose):
    if program.needs and not importlib.util.find_spec(program.needs):
        pytest.skip(f"needs {program.needs}")
    found = diagnose(*program.build(), budget=120)
    assert set(found.causes) == program.causes, found.evidence.rows()
    assert found.verdict in (("varies", "fragile") if program.causes else ("reproducible",))


@pytest.mark.parametrize("name", [*ON_HOST, *(pytest.param(name, marks=pytest.mark.gpu) for name in ON_GPU)])
def test_in_this_process(name, diagnose_here):
    check(GALLERY[name], diagnose_here)


@pytest.mark.parametrize("name", NEED_A_CHILD)
def test_in_child_processes(name):
    check(GALLERY[name], wb.diagnose)


def test_the_gallery_has_every_cause():
    assert {cause for each in GALLERY.values() for cause in each.causes} == set(Cause)
