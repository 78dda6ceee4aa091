import importlib.util
import os

import numpy as np
import pytest

import workbench as wb
from tests.diagnosis.causes.gallery import programs
from workbench.diagnosis.known_causes import Cause

pytestmark = pytest.mark.slow

GALLERY = programs()
NEED_A_CHILD = ["cached_table_is_modified", "divide_where_without_out", "vocabulary_from_a_set"]
ALSO_IN_A_CHILD = [
    "gradient_shards_added_under_a_lock",
    "histogram_without_a_lock",
    "windows_run_past_the_end",
    "scale_is_calibrated_on_first_use",
    "langevin_step_in_place",
    "partial_sums_joined_in_order",
    "torch_gradients_are_never_cleared",
    "torch_step_with_cleared_gradients",
]
ON_HOST = [name for name, each in GALLERY.items() if each.module == "host" and name not in NEED_A_CHILD]
ON_GPU = ["consumer_stream_does_not_wait", "forces_added_to_a_half_cleared_buffer", "streams_joined_by_an_event"]


def check(program, diagnose):
    if program.needs and not importlib.util.find_spec(program.needs):
        pytest.skip(f"needs {program.needs}")
    found = diagnose(*program.build(), budget=120)
    assert set(found.causes) == program.causes, found.evidence.rows()
    assert found.verdict in (("varies", "fragile") if program.causes else ("reproducible",))
    return found


@pytest.mark.parametrize("name", [*ON_HOST, *(pytest.param(name, marks=pytest.mark.gpu) for name in ON_GPU)])
def test_in_this_process(name, diagnose_here):
    check(GALLERY[name], diagnose_here)


@pytest.mark.parametrize("name", [*NEED_A_CHILD, *ALSO_IN_A_CHILD])
def test_in_child_processes(name):
    evidence = check(GALLERY[name], wb.diagnose).evidence
    assert evidence.filter(experiment="move to a child process")["status"].to_list() == ["ran"]


def test_the_gallery_has_every_cause_that_a_function_can_get():
    assert {cause for each in GALLERY.values() for cause in each.causes} == set(Cause) - {Cause.DEADLINE}


def test_unwritten_memory_that_varies_only_in_the_child_is_named():
    parent = os.getpid()

    def reads_what_was_freed():
        np.frombuffer(bytes(64) if os.getpid() == parent else os.urandom(64), np.uint8).copy()
        return np.ndarray(64, np.uint8).tobytes()

    found = wb.diagnose(reads_what_was_freed, budget=120)
    assert (found.verdict, found.causes) == ("fragile", ["uninitialized-memory"])
