"""Seeded numbers repeat from run to run, and no two workers, ranks, epochs or generators draw the same."""

import functools
import multiprocessing
import os
import random
import re
import sys
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from tests.diagnosis.fixes.pasting import printed
from workbench.diagnosis.fixes.applying import variables_for
from workbench.diagnosis.known_causes import ADVICE, Cause
from workbench.execution.controls.control import Conditions
from workbench.execution.controls.restore import Restore
from workbench.execution.controls.seed import Seed
from workbench.execution.harness import Harness
from workbench.execution.injection.agent import PREFIX, Mode
from workbench.execution.injection.session import Injection
from workbench.execution.targets.function import Function

PROGRAMS = str(Path(__file__).with_name("seeded_programs.py"))
BOTH = ["seeds", "seed-new-generators"]
SYSTEM = "os.urandom(8).hex(), secrets.token_hex(8), uuid.uuid4(), random.SystemRandom().random()"
IMPORTS = "import os, random, secrets, tempfile, uuid, numpy as np"


def with_remedies(words, names=BOTH, **variables):
    return printed(words, **variables_for(names, os.environ), **variables)


def in_the_experiment(words, seed="1"):
    with Injection(with_kernels=False) as injection:
        return printed(words, **injection.program_variables(Mode.PAUSED, os.environ), **{f"{PREFIX}SEED": seed})


def python(source):
    return [sys.executable, "-c", f"{IMPORTS}\n{source}"]


def assert_repeats_and_differs(run, lines):
    first, second = (sorted(run().splitlines()) for _ in range(2))
    numbers = " ".join(first).split()
    assert first == second
    assert len(first) == lines
    assert len(set(numbers)) == len(numbers)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("program", "lines"),
    [
        ("forks", 7),
        ("processes fork", 5),
        ("processes spawn", 5),
        ("processes forkserver", 5),
        ("pools fork", 26),
        ("pools spawn", 26),
        ("threads", 18),
        ("subprocesses", 6),
    ],
)
def test_workers_and_tasks(program, lines):
    assert_repeats_and_differs(lambda: with_remedies([sys.executable, PROGRAMS, *program.split()]), lines)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["fresh", "persistent"])
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_data_loaders_workers_and_epochs(method, kind):
    pytest.importorskip("torch")
    assert_repeats_and_differs(lambda: with_remedies([sys.executable, PROGRAMS, "loader", method, kind]), 8)


@pytest.mark.slow
def test_two_ranks_under_torchrun():
    pytest.importorskip("torch")
    local = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    words = [sys.executable, "-m", "torch.distributed.run", *local, "--nproc-per-node=2", PROGRAMS, "rank"]
    assert_repeats_and_differs(lambda: with_remedies(words, GLOO_SOCKET_IFNAME="lo"), 18)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID"])
def test_ranks_on_other_machines(name):
    words = [sys.executable, PROGRAMS, "one"]
    assert_repeats_and_differs(lambda: "".join(with_remedies(words, **{name: rank}) for rank in "01"), 2)


@pytest.mark.slow
def test_a_shells_loop_over_one_script(tmp_path):
    words = ["sh", "-c", f"for trial in 1 2 3; do ({sys.executable} {PROGRAMS} one; true); done"]
    assert_repeats_and_differs(lambda: with_remedies(words, TMPDIR=str(tmp_path)), 3)


@pytest.mark.slow
@pytest.mark.parametrize(("program", "lines"), [("forks", 7), ("processes spawn", 5)])
def test_the_line_pasted_into_a_script(program, lines, tmp_path):
    (script := tmp_path / "pasted.py").write_text(f"import workbench as wb\nwb.seed(0)\n{Path(PROGRAMS).read_text()}")
    assert_repeats_and_differs(lambda: printed([sys.executable, script, *program.split()]), lines)


@pytest.mark.parametrize("name", BOTH)
def test_each_remedy_alone_keeps_forked_workers_apart(name):
    draw = "np.random.random()" if name == "seeds" else "np.random.default_rng().random()"
    source = (
        f"for _ in range(3):\n  if not os.fork(): print({draw}, random.random(), flush=True); os._exit(0)\n  os.wait()"
    )
    assert_repeats_and_differs(lambda: with_remedies(python(source), [name]), 3)


def test_a_seed_that_the_program_gives_wins_in_its_workers_too():
    source = """
import multiprocessing
def draw(_): return random.random()
np.random.seed(0)
if not os.fork(): print(np.random.random(), flush=True); os._exit(0)
os.wait()
with multiprocessing.get_context("fork").Pool(1, random.seed, (5,)) as pool: print(pool.map(draw, range(3), 1))
print(np.random.default_rng(1).random(), random.Random(2).random())
"""
    assert with_remedies(python(source)) == printed(python(source))


@pytest.mark.slow
def test_what_a_library_draws_only_in_some_runs_shifts_no_other_seed():
    library = "exec('import random, subprocess; random.Random(); subprocess.run([\"true\"])', {'__name__': 'library'})"
    draw = (
        "import subprocess, sys; print(random.Random().random(), flush=True); subprocess.run(sys.orig_argv[:2] + [%r])"
    )
    draw %= "import random; print(random.random())"
    assert with_remedies(python(f"{library}\n{draw}")) == with_remedies(python(draw))


def test_a_remedy_leaves_the_systems_entropy_alone():
    source = f"print({SYSTEM}, os.path.basename(tempfile.mktemp()))"
    first, second = (with_remedies(python(source)).split() for _ in range(2))
    assert len({*first, *second}) == 10


@pytest.mark.slow
def test_the_experiment_fixes_every_source_and_each_follows_its_seed():
    source = f"""
print({SYSTEM}, os.getrandom(8).hex(), random.random(), np.random.random())
print(random.Random().random(), np.random.default_rng().random(), np.random.RandomState().random())
random.seed(); np.random.seed()
print(random.random(), np.random.random())
"""
    first, again, other = (in_the_experiment(python(source), seed).split() for seed in "112")
    assert first == again
    assert len({*first, *other}) == 24


@pytest.mark.slow
def test_names_do_not_collide_between_the_experiments_processes():
    source = """
import subprocess, sys
line = "import uuid; print(uuid.uuid4(), flush=True)"
for _ in range(2):
    subprocess.run([sys.executable, "-c", line])
    if not os.fork(): exec(line); os._exit(0)
    os.wait()
exec(line)
"""
    assert_repeats_and_differs(lambda: in_the_experiment(python(source)), 5)
    assert len({in_the_experiment(python("print(os.path.basename(tempfile.mktemp()))")) for _ in range(2)}) == 2


@pytest.mark.slow
def test_a_script_that_calls_seed_does_not_follow_the_experiments(tmp_path):
    (script := tmp_path / "pasted.py").write_text(f"import workbench as wb\nwb.seed(0)\n{Path(PROGRAMS).read_text()}")
    assert len({in_the_experiment([sys.executable, script, "pools", "fork"], seed) for seed in "12"}) == 1


def seeded_noise():
    with wb.seed(0):
        return random.random(), random.Random().random(), np.random.random(), np.random.default_rng().random()


def seeded_id():
    with wb.seed(0):
        return str(uuid.uuid4())


@pytest.mark.slow
@pytest.mark.parametrize(("function", "causes"), [(seeded_noise, []), (seeded_id, ["unseeded-rng"])])
def test_a_function_that_calls_seed_is_blamed_only_for_what_that_leaves(function, causes):
    assert wb.diagnose(function, progress=False).causes == causes


def new_id(_):
    return str(uuid.uuid4())


def ids_of_workers():
    with multiprocessing.get_context("fork").Pool(2) as pool:
        return pool.map(new_id, range(4), 1)


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
def test_ids_do_not_collide_between_a_functions_workers():
    with Harness.around(Function(ids_of_workers, [], {})) as harness:
        first, second = (harness.run(Conditions().plus(Restore(harness.cold), Seed(1))) for _ in range(2))
    assert first.digest == second.digest
    assert len({leaf.text for leaf in first.leaves.values()}) == 4


def test_the_block_leaves_the_process_as_it_was():
    def state():
        functions = random.seed, random.Random.seed, threading.Thread.start, np.random.bit_generator.randbits
        return random.getstate(), np.random.get_state()[1].tolist(), functions, list(sys.meta_path)

    before = state()
    with ThreadPoolExecutor(1) as older:
        older.submit(int).result()
        with wb.seed(0):
            inside = older.submit(lambda: random.Random().random()).result()
        with wb.seed(0):
            assert older.submit(lambda: random.Random().random()).result() == inside
    assert state() == before
    assert seeded_noise() == seeded_noise()


def test_the_block_puts_pytorchs_generator_back():
    torch = pytest.importorskip("torch")
    before = torch.get_rng_state()
    with wb.seed(3):
        assert torch.rand(2).equal(torch.rand(2, generator=torch.Generator().manual_seed(3)))
    assert torch.get_rng_state().equal(before)


@pytest.mark.gpu
def test_cupys_generators():
    import cupy

    def draw(seed):
        with wb.seed(seed):
            generators = cupy.random, cupy.random.RandomState(), cupy.random.RandomState(), cupy.random.default_rng()
            return [generator.standard_normal(1).item() for generator in generators]

    before = cupy.random.get_random_state()
    assert draw(0) == draw(0)
    assert len({*draw(0), *draw(1)}) == 8
    assert cupy.random.get_random_state() is before


@pytest.mark.parametrize("seed", [-1, 0.5, None, "0"])
def test_a_seed_is_a_whole_number(seed):
    with pytest.raises(wb.WorkbenchError, match="seed="):
        wb.seed(seed)


@pytest.mark.slow
def test_the_advice_on_seeds_works_when_pasted():
    pytest.importorskip("torch")
    lines = re.findall(r"`([\w.]+\(0\))`", ADVICE[Cause.UNSEEDED_RNG].remedy)
    by_hand = [line for line in lines if not line.startswith(("wb.", "cupy."))]
    source = "import torch\n{}\nprint(random.random(), np.random.random(), torch.rand(1).item())"
    assert printed(python(source.format("\n".join(by_hand)))) == printed(
        python(source.format(f"import workbench as wb\n{lines[0]}"))
    )


def test_every_name_of_ours_in_the_advice_exists():
    names = {name for advice in ADVICE.values() for name in re.findall(r"\bwb\.([\w.]*\w)", advice.remedy)}
    assert "seed" in names
    assert all(functools.reduce(getattr, name.split("."), wb) for name in names)
