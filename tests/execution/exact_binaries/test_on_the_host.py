"""What the injected library finds in an image, what Python answers it, and what it then launches on a mock driver."""

import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

import workbench as wb
from tests.execution.exact_binaries.building import built, needs_nvcc, run
from workbench.core.cuda import ptx
from workbench.core.cuda.cuda_source import CudaSource, compiled
from workbench.core.installation import bundled
from workbench.diagnosis.causes.result import Finding
from workbench.execution.injection import build, session
from workbench.execution.injection.agent import PREFIX
from workbench.execution.injection.exact_plan import plan

pytestmark = [pytest.mark.slow, pytest.mark.nvrtc]

HERE = Path(__file__).parent
SOURCE = """
struct Arrays { float *out, *x; size_t n; };
__constant__ float scale[2];
__device__ float total, large[1 << 20], *chosen = large;
__managed__ int offset;

extern "C" __global__ void deposit(Arrays a) { for (size_t i = 0; i < a.n; i++) atomicAdd(a.out + i, a.x[i]); }
extern "C" __global__ void tickets(Arrays a) { a.x[0] = atomicAdd(a.out, 1); }
extern "C" __global__ void integers(Arrays a) { atomicAdd((int*)a.out, 1); }
extern "C" __global__ void variables(int i) { atomicAdd(&total, scale[i] * sinf(chosen[i + offset])); }
"""


@pytest.fixture(scope="module")
def compiler():
    try:
        folders = (bundled("kernels"), bundled("kernels") / "injection/include", *build.find_toolkit().include_folders)
        return [*build.find_compiler(), "-std=c++17", *(f"-I{folder}" for folder in folders)]
    except wb.WorkbenchError as error:
        pytest.skip(str(error))


@pytest.fixture(scope="module")
def text():
    return compiled(CudaSource(SOURCE), "75").ptx


@pytest.fixture(scope="module")
def read_image(compiler, tmp_path_factory):
    program = tmp_path_factory.mktemp("image") / "read_image"
    subprocess.run([*compiler, HERE / "read_image.cpp", "-o", program, "-ldl"], check=True)
    return lambda *words: subprocess.check_output([program, *words], text=True)


@pytest.fixture(scope="module")
def on_the_mock(compiler, tmp_path_factory, text):
    folder = tmp_path_factory.mktemp("mock")
    driver, source = folder / "libcuda.so.1", HERE.parents[1] / "diagnosis/audit/mock_driver.cpp"
    subprocess.run([*compiler, "-shared", "-fPIC", f"-Wl,-soname,{driver.name}", source, "-o", driver], check=True)
    linked = [driver, "-rdynamic", f"-Wl,--disable-new-dtags,-rpath,{folder}", "-ldl"]
    subprocess.run([*compiler, HERE / "on_the_mock.cpp", *linked, "-o", folder / "program"], check=True)
    (folder / "module.ptx").write_text(text)
    toolkit = build.find_toolkit()
    library = build.build_library(toolkit)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(build, "require_recent_driver", lambda: None)
        patch.setattr(build, "find_toolkit", lambda: toolkit._replace(cupti=driver))
        patch.setattr(build, "build_library", lambda _: library)
        patch.setattr(session.Injection, "_prepare_library", lambda _: session._loading_the_library())
        patch.setenv("XDG_CACHE_HOME", str(folder / "cache"))
        yield [folder / "program", folder / "module.ptx"]


@pytest.fixture
def mock(on_the_mock):
    return lambda *kernels, **variables: run(*on_the_mock, *kernels, **variables)


@needs_nvcc
@pytest.mark.parametrize("packing", ["-Xfatbin=-compress=false", "--compress-mode=speed", "--compress-mode=size"])
def test_ptx_is_found_however_it_is_packed(read_image, packing):
    codes = ("-gencode=arch=compute_80,code=sm_80", "-gencode=arch=compute_90,code=[sm_90,compute_90]")
    image = built("particle_in_cell.cu", "-fatbin", packing, *codes)
    deposit, push = "_Z7deposit9ParticlesPf", "_Z4push9ParticlesPKf"
    assert ptx.kernels(read_image(image, deposit, "90")) == [deposit, push]
    assert read_image(image, push, "90") == "no float atomics"
    assert read_image(image, deposit, "80") == read_image(image, deposit[:-1], "90") == "no PTX"


@needs_nvcc
def test_ptx_for_any_gpu_does_not_stand_in_for_special_code(read_image):
    codes = ("-gencode=arch=compute_90a,code=sm_90a", "-gencode=arch=compute_90,code=compute_90")
    assert read_image(built("particle_in_cell.cu", "-fatbin", *codes), "_Z7deposit9ParticlesPf", "90") == "no PTX"


def test_a_kernel_that_calls_code_of_another_file_is_reviewed_and_refused(read_image, tmp_path):
    source = 'extern __device__ void add(float*); extern "C" __global__ void calls(float* out) { add(out); }'
    (file := tmp_path / "module.ptx").write_text(compiled(CudaSource(source, options=("-rdc=true",)), "75").ptx)
    ((key, reason),) = plan(read_image(file, "calls", "75"), "calls", "90", 32)
    assert (key, "calls a function whose code is not known" in reason) == ("refusal", True)


def test_a_copy_uses_the_programs_variables_and_assembles(text, tmp_path):
    items = list(plan(text, "variables", "90", 32))
    names = [value for key, value in items if key == "variable"]
    assert sorted(names) == ["chosen", "offset", "scale", "total"]
    assert [names[int(value)] for key, value in items if key == "target"] == ["total"]
    copy = dict(items)["copy"]
    assert ".target sm_90" in copy
    assert not {*names, "large"} & {variable.name for variable in ptx.variables(copy)}
    assert str(4 << 20) not in ptx.split(copy)[0]
    if shutil.which("ptxas"):
        (tmp_path / "copy.ptx").write_text(copy)
        subprocess.run(["ptxas", "-arch=sm_90", "copy.ptx"], cwd=tmp_path, check=True)


def test_a_plan_says_which_pointers_must_lie_apart_for_a_second_launch():
    source = 'extern "C" __global__ void k(float* out, float* to, float* from) { atomicAdd(out, *to = *from); }'
    items = list(plan(compiled(CudaSource(source), "75").ptx, "k", "90", 32))
    parameters = [int(value.split()[0]) for key, value in items if key == "pointer"]
    (pair,) = (value.split() for key, value in items if key == "in_place")
    assert ("can_run_twice", "") in items
    assert {parameters[int(at)] for at in pair} == {1, 2}


@pytest.mark.parametrize(("loop", "threads"), [("", 1021), ("for (int i = 0; i < n; ++i)", 0)])
def test_a_plan_says_for_how_many_threads_a_room_suffices(loop, threads):
    source = f'extern "C" __global__ void k(float* out, int n) {{ {loop} atomicAdd(out + threadIdx.x * n, 1); }}'
    rooms = [
        value.split() for key, value in plan(compiled(CudaSource(source), "75").ptx, "k", "90", 32) if key == "room"
    ]
    assert {int(room[3]) for room in rooms if room[0] == "2048"} == {threads}  # half of them, less three for carries


def test_each_launch_is_decided_by_its_pointers(mock):
    done = mock("deposit", "overlapping", "overlapping", "deposit")
    exact = ["copy", "fold", "clear"]
    assert (done.returncode, done.stdout.split()) == (0, [*exact, "deposit", "deposit", *exact, "result"])
    (line,) = done.stderr.splitlines()
    assert line.startswith("workbench: `deposit` runs without exact atomics: it may read or write an atomic's target")


def test_kernels_that_are_refused_or_lack_ptx_run_as_they_are_and_are_named(mock):
    done = mock("tickets", "elsewhere", "tickets")
    assert (done.returncode, done.stdout.split()) == (0, ["tickets", "elsewhere", "tickets", "result"])
    refused, without_ptx = done.stderr.splitlines()
    assert "`tickets` runs without exact atomics: it uses the value that a float atomic returns" in refused
    assert "`elsewhere` runs without exact atomics: it has no PTX" in without_ptx


def test_python_is_asked_once_and_only_about_float_atomics(mock, tmp_path):
    plans, no_python = {f"{PREFIX}EXACT": str(tmp_path)}, {f"{PREFIX}PYTHON": str(tmp_path / "missing")}
    unanswered = mock("integers", "deposit", **plans, **no_python)
    assert unanswered.stdout.split() == ["integers", "deposit", "result"]
    assert [line.split()[1] for line in unanswered.stderr.splitlines()] == ["`deposit`"]
    assert mock("deposit", **plans).stdout == mock("deposit", **plans, **no_python).stdout != "deposit\nresult\n"


def test_a_copy_that_did_not_run_ends_the_program_before_its_result(mock):
    done = mock("deposit", MOCK_IGNORES_CHANGES="1")
    assert (done.returncode, "result" in done.stdout) == (2, False)
    assert "`deposit` cannot be trusted: its exact copy did not run" in done.stderr


def test_investigate_verifies_the_remedy_and_names_the_kernel_that_it_leaves(on_the_mock):
    case = wb.investigate(wb.Command([*on_the_mock, "deposit", "tickets"], env={"SUM": "1"}), progress=False)
    (finding,) = case.findings
    assert (finding.cause, finding.fix.name, finding.fix.script_lines) == ("rounding-order", "exact-atomics", "")
    assert "fix --with exact-atomics --" in finding.fix.code
    assert finding.fix.slowdown > 0
    assert "`tickets` runs without exact atomics: it uses the value" in finding.fix.note


@pytest.fixture
def diagnosis():
    stored = wb.load(HERE.parents[1] / "released/v1/diagnosis.wb")
    return replace(stored, findings=[Finding("rounding-order", "the output", "It varies.", "Mend it.")])


def test_runs_that_agree_while_no_kernel_was_changed_verify_no_fix(on_the_mock, diagnosis):
    program = wb.Command([*on_the_mock, "overlapping"], env={"SUM": "1", "LUCKY": "1"})
    case = wb.investigate(program, progress=False)
    assert [finding.fix for finding in case.findings] == [None]
    assert any("`deposit` runs without exact atomics" in note for note in case.notes), case.notes
    found = wb.try_fixes(program, diagnosis=diagnosis, progress=False)
    assert found.best is None
    assert "no kernel got exact atomics" in found.table.filter(fix="exact-atomics")["note"].item()


def test_the_trial_of_a_fix_names_it_too(on_the_mock, diagnosis):
    program = wb.Command([*on_the_mock, "deposit", "tickets"], env={"SUM": "1"})
    best = wb.try_fixes(program, diagnosis=diagnosis, progress=False).best
    assert (best.name, best.slowdown > 0, best.script_lines) == ("exact-atomics", True, "")
    assert "`tickets` runs without exact atomics" in best.note
