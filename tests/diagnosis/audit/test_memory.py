"""Replays and fills leave the program's memory as it would be unwatched: with a mock of the driver, and on a GPU."""

import ctypes
import os
import re
import resource
import shutil
import subprocess
from pathlib import Path

import pytest

import workbench as wb
from workbench.core.installation import bundled
from workbench.core.usercode import UserCode
from workbench.diagnosis.audit.parting import first_parting
from workbench.diagnosis.audit.rows import tally
from workbench.execution.injection import build
from workbench.execution.injection.agent import LIBRARY, PREFIX, Mode
from workbench.execution.injection.logs import errors_in, read_logs
from workbench.execution.injection.session import Injection

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
SOURCE = HERE / "programs/reach.cu"
CHECKED, GRAPH, SHARED, HOST = None, "a CUDA graph allocated", "shared with another process", "ordinary host memory"
CASES = {
    "ordinary": {
        "own": (1, CHECKED),
        "own_by_pointers": (1, CHECKED),
        "own_with_an_owner": (1, CHECKED),
        "pinned_by_a_constant": (1, CHECKED),
        "other_module": (1, "a variable of another module"),
    },
    "graphs": {
        "captured": (1, GRAPH),
        "graph_by_pointers": (1, GRAPH),
        "graph_by_a_constant": (1, GRAPH),
        "graph_by_a_variable": (1, GRAPH),
        "node": (1, GRAPH),
        "own": (1, CHECKED),
    },
    "mappings": {"mapping": (1, CHECKED), "mapped_again": (2, CHECKED), "mapped_twice": (3, "at two addresses")},
    "imports": {"mapping_exported": (1, SHARED), "mapping_imported": (2, SHARED)},
    "ipc": {"ipc_imported": (1, SHARED), "ipc_exported": (2, SHARED)},
    "shared": {"shared_pages": (1, SHARED)},
    "pageable": {"on_the_heap": (1, HOST), "on_the_stack": (1, HOST), "heap_by_pointers": (1, HOST)},
}
"""For each kernel, the number that it leaves, and why it is not replayed."""
NOT_ON_EVERY_MACHINE = ("imports", "ipc", "shared", "pageable")


@pytest.fixture(scope="module")
def compiler():
    try:
        folders = (bundled("kernels"), bundled("kernels") / "injection/include", *build.find_toolkit().include_folders)
        return [*build.find_compiler(), "-std=c++17", *(f"-I{folder}" for folder in folders)]
    except wb.WorkbenchError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="module", params=["mock", pytest.param("gpu", marks=pytest.mark.gpu)])
def program(request, compiler, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reach")
    if request.param == "gpu":
        if not shutil.which("nvcc"):
            pytest.skip("needs nvcc")
        ctypes.CDLL("libcuda.so.1")  # the linker may not know the folder that the loader does
        driver = re.search(r"/\S*/libcuda\.so\S*", Path("/proc/self/maps").read_text())[0]
        subprocess.run(["nvcc", "-arch=native", SOURCE, "-o", folder / "reach", "-Xlinker", driver], check=True)
        yield folder / "reach"
        return
    driver = folder / "libcuda.so.1"
    as_the_driver = ["-O1", "-shared", "-fPIC", f"-Wl,-soname,{driver.name}"]
    subprocess.run([*compiler, *as_the_driver, HERE / "mock_driver.cpp", "-o", driver], check=True)
    linked = ["-x", "none", driver, "-rdynamic", f"-Wl,--disable-new-dtags,-rpath,{folder}"]
    subprocess.run([*compiler, "-x", "c++", SOURCE, *linked, "-o", folder / "reach"], check=True)
    variables = {LIBRARY: str(build.build_library(build.find_toolkit())), f"{PREFIX}CUPTI": str(driver)}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Injection, "_prepare_library", lambda _: variables)
        yield folder / "reach"


def watched(words, mode, variables=(), **options):
    """How it ended, and its logs."""
    with Injection() as injection:
        assert injection.why_no_kernels is None
        environment = os.environ | injection.variables(mode) | dict(variables)
        done = subprocess.run(words, env=environment, capture_output=True, text=True, timeout=60, **options)
        logs = read_logs(injection.folder)
    assert errors_in(logs) == []
    return done, logs


@pytest.mark.parametrize("case", CASES)
def test_a_replay_and_a_fill_change_no_number(program, case):
    done, logs = watched([program, case], Mode.REPLAY, {f"{PREFIX}FILL": "77"})
    if done.returncode and case in NOT_ON_EVERY_MACHINE:
        plain = subprocess.run([program, case], capture_output=True, text=True, timeout=60)
        if plain.returncode == 3 and logs[0].entries["gpu"] != [{"kind": "gpu", "name": "mock"}]:
            pytest.skip(f"this machine does not allow it: {plain.stderr}")
    story = f"{done}\n{[dict(log.entries) for log in logs]}"
    numbers = {name: int(number) for name, number in map(str.split, done.stdout.splitlines())}
    fresh = {"fresh": 77} if case == "mappings" else {}
    assert numbers == fresh | {name: number for name, (number, _) in CASES[case].items()}, story
    rows = {row.place.kernel: row for row in tally(logs, UserCode()).rows}
    for name, (_, reason) in CASES[case].items():
        assert (rows[name].checked, rows[name].symptom) == (int(reason is CHECKED), None), story
        assert reason is CHECKED or reason in rows[name].why_skipped, story


def ranks(program, variable, order, data=None):
    line = "; ".join(f'{variable}={rank} "$0" rank {(data or {}).get(rank, rank)}' for rank in order)
    done, logs = watched(["sh", "-ec", line, program], Mode.DIGESTS)
    assert [len(log.entries["digests"]) for log in logs] == [1] * len(order), done
    return logs


def test_ranks_that_start_in_another_order_agree_though_their_pointers_do_not(program):
    assert first_parting(ranks(program, "RANK", "01"), ranks(program, "RANK", "10"), UserCode()) is None


@pytest.mark.parametrize("program", ["mock"], indirect=True)
@pytest.mark.parametrize("variable", ["RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID", "LOCAL_RANK"])
def test_ranks_that_exchange_their_data_differ(program, variable):
    one, other = ranks(program, variable, [2, 10]), ranks(program, variable, [10, 2], data={2: 10, 10: 2})
    assert "on rank 2" in first_parting(one, other, UserCode()).note


@pytest.mark.parametrize("program", ["mock"], indirect=True)
def test_processes_without_a_rank_are_paired_by_what_they_do(program):
    one = ranks(program, "UNKNOWN", "012")
    assert first_parting(one, ranks(program, "UNKNOWN", "201"), UserCode()) is None
    assert first_parting(one, ranks(program, "UNKNOWN", "231"), UserCode()).row.process == 0
    assert "other processes" in first_parting(one, ranks(program, "UNKNOWN", "01"), UserCode()).note


@pytest.mark.parametrize("program", ["mock"], indirect=True)
def test_pointers_are_known_where_the_stack_has_no_limit(program):
    """Linux then maps memory far lower."""
    if resource.getrlimit(resource.RLIMIT_STACK)[1] != resource.RLIM_INFINITY:
        pytest.skip("the stack's limit cannot be lifted here")
    words = ["sh", "-ec", 'ulimit -s unlimited; "$0" rank 1', program]
    (_, one), (_, other) = (watched(words, Mode.DIGESTS) for _ in range(2))
    assert one[0].entries["digests"] == other[0].entries["digests"] != []


LAYOUTS = {
    "x86-64": (0x7FFC_1234_5678, 0x7F3A_0000_1000, 0x55D0_0000_2000),
    "x86-64, with a stack without limit": (0x7FFC_1234_5678, 0x14C2_0000_1000, 0x55D0_0000_2000),
    "aarch64": (0xFFFF_E123_4567, 0xFFFD_8000_1000, 0xAAAA_C000_2000),
    "aarch64, with a stack without limit": (0xFFFF_E123_4567, 0x4000_2000_1000, 0xAAAA_C000_2000),
    "aarch64, with 39 bits": (0x7F_E123_4567, 0x7F_8000_1000, 0x55_6000_2000),
}
"""An address in the stack, in a mapping and in the heap."""


def test_pointers_are_known_in_each_layout_of_addresses(compiler, tmp_path):
    calls = "".join(f"show(pointer_range({stack}, {mapping}));" for stack, mapping, _ in LAYOUTS.values())
    (tmp_path / "ranges.cpp").write_text(
        '#include "injection/host_memory.h"\n'
        f'void show(Range r) {{ printf("%llu %llu\\n", r.begin, r.end); }}\nint main() {{ {calls} }}'
    )
    subprocess.run([*compiler, tmp_path / "ranges.cpp", "-o", tmp_path / "ranges", "-ldl"], check=True)
    lines = subprocess.run([tmp_path / "ranges"], capture_output=True, text=True, check=True).stdout.splitlines()
    numbers = [12345, (1 << 32) + 7, 0x3FF0 << 48, (1 << 64) - 1]  # an integer, two small ones, 1.0 and -1
    for line, (name, pointers) in zip(lines, LAYOUTS.items(), strict=True):
        known = range(*map(int, line.split()))
        assert [word for word in (*pointers, *numbers) if word in known] == list(pointers), name
