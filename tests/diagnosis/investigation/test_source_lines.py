"""What is read from a script's source, and what its agent logs of generators and names."""

import json
import subprocess
import sys

import pytest

from workbench.diagnosis.recorded.clock_lines import lines_that_decide_by_the_clock
from workbench.diagnosis.recorded.set_order import sorts_its_listings
from workbench.execution.injection.seeds import without_discarded_entropy

WATCHED = """from workbench.execution.injection import durations, random_names, seeds
import json, sys
log = lambda kind, **entry: print(json.dumps(entry))
random_names.NameWatcher(log, are_fixed=True), seeds.SeedWatcher(log, []), durations.hold_durations()
"""


@pytest.fixture
def script(tmp_path):
    def written(source):
        (tmp_path / "script.py").write_text(source)
        return str(tmp_path / "script.py")

    return written


@pytest.mark.parametrize(
    ("source", "lines"),
    [
        ("start = time.time()\nwhile time.time() - start < 5: pass", [2]),
        ("def age():\n    return monotonic() - born\nleft = 9 - age()\nif left < 1: stop()", [4]),
        ("took = time.time() - start\nrate = n / took if took > 0 else 0\nif loss < 1: stop()", []),
    ],
)
def test_the_lines_that_decide_by_the_clock(source, lines, script):
    assert [line for _, line in lines_that_decide_by_the_clock([script(source)])] == lines


@pytest.mark.parametrize(
    ("source", "is_sorted"),
    [
        ("sorted(path.name for path in root.rglob('*'))", True),
        ("sorted(os.listdir(), key=len)", False),
        ("zip(sorted(glob('a/*')), glob('b/*'))", False),
        ("ImageFolder(sorted(roots)[0])", False),
    ],
)
def test_a_line_that_sorts_its_listings_is_innocent(source, is_sorted, script):
    assert sorts_its_listings(script(source), 1) == is_sorted


def logged(file):
    done = subprocess.run([sys.executable, file], capture_output=True, check=True, text=True)
    return [json.loads(line) for line in done.stdout.splitlines()], done.stderr


def test_a_random_state_counts_as_seeded_if_it_is_given_a_seed(script):
    entries, _ = logged(script(WATCHED + "from numpy.random import RandomState\nRandomState(5)\nRandomState()"))
    generators = without_discarded_entropy([each for each in entries if "event" in each])
    assert [(each["line"], each["event"]) for each in generators] == [(6, "seeded"), (7, "unseeded")]
    assert [each for each in entries if "event" not in each] == []


def test_names_and_durations_repeat_and_the_time_of_day_stays_true(script):
    source = """import secrets, tempfile, time, uuid
began = time.time()
names = [uuid.uuid4().hex, uuid.uuid4().hex, secrets.token_hex(), tempfile.mktemp()]
assert len(set(names)) == 4 and abs(began - __import__("datetime").datetime.now().timestamp()) < 60
print(names, time.time() - began, file=sys.stderr)
"""
    (entries, first), (_, second) = (logged(script(WATCHED + source)) for _ in range(2))
    assert first == second
    assert {each["name"] for each in entries if "event" not in each} == {"uuid", "secrets", "tempfile"}
