"""Seeds from the clock and unwritten memory in C++ programs, beside the timers and allocations that are innocent."""

import subprocess

import pytest

import workbench as wb

pytestmark = pytest.mark.slow

HEAD = """#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <future>
#include <random>
#include <string>
#include <sys/time.h>
#include <unistd.h>
#include <vector>
using namespace std::chrono;
"""
TIMED = """double now() { timespec t; clock_gettime(CLOCK_REALTIME, &t); return t.tv_sec + 1e-9 * t.tv_nsec; }
int main() {
  double started = now();
  %s
  double sum = 0;
  for (int i = 0; i < 1000; ++i) sum += std::uniform_real_distribution<double>()(engine);
  printf("mean %%.9f\\nelapsed %%.6f s\\n", sum / 1000, now() - started);
}"""


@pytest.fixture
def built(tmp_path):
    def of(source, options="-g -O2"):
        (tmp_path / "job.cpp").write_text(HEAD + source)
        subprocess.run(["g++", *options.split(), "job.cpp", "-o", "job"], cwd=tmp_path, check=True)
        return wb.Command(["./job"], cwd=tmp_path)

    return of


def found_in(program, **options):
    case = wb.investigate(program, progress=False, **options)
    return [(each.cause, each.where and each.where.text) for each in case.findings]


@pytest.mark.parametrize(
    ("seeding", "options"),
    [
        ("std::mt19937 engine(time(nullptr));", "-g -O2"),
        ("std::mt19937 engine(system_clock::now().time_since_epoch().count());", "-g -no-pie"),
        ("std::mt19937 engine(steady_clock::now().time_since_epoch().count());", "-g -O2 -static-libstdc++"),
        ("timeval t; gettimeofday(&t, nullptr); std::minstd_rand engine(t.tv_usec);", "-g -O2 -fno-plt"),
        ("std::mt19937_64 engine(now() * 1e6);", "-g"),
        ("std::knuth_b engine(now() * 1e6);", "-g -O2"),
    ],
)
def test_an_engine_that_is_seeded_from_the_clock(built, seeding, options):
    assert found_in(built(TIMED % seeding, options)) == [("unseeded-rng", seeding)]


def test_a_seed_from_the_clock_is_named_without_its_line(built):
    program = built(TIMED % "std::mt19937 engine(time(nullptr));", "-O2")
    (finding,) = wb.investigate(program, progress=False).findings
    assert (finding.cause, finding.where, "`-g`" in finding.remedy) == ("unseeded-rng", None, True)


def test_diagnose_names_a_seed_from_the_clock_too(built):
    found = wb.diagnose(built(TIMED % "std::mt19937 engine(now() * 1e6);"), progress=False)
    assert [(each.cause, each.where.line) for each in found.findings] == [("unseeded-rng", 15)]


def test_a_new_engine_for_each_draw(built):
    draw = "double draw() { return std::minstd_rand(steady_clock::now().time_since_epoch().count())(); }"
    main = '\nint main() { double sum = 0; for (int i = 0; i < 5000; ++i) sum += draw(); printf("sum %f\\n", sum); }'
    assert found_in(built(draw + main)) == [("unseeded-rng", draw)]


def test_a_timer_beside_a_constant_seed_is_cleared(built):
    assert wb.investigate(built(TIMED % "std::mt19937 engine(7);"), progress=False).verdict == "reproducible"


QUEUE = """int main() {
  auto started = steady_clock::now();
  %s
  printf("jobs 100\\nthroughput %%.6f\\n", 1 + engine() %% 1000000 / 1e6);
  printf("elapsed %%.9f s\\n", duration<double>(steady_clock::now() - started).count());
}"""


@pytest.mark.parametrize(
    "seeding",
    [
        "srand(time(nullptr)); auto engine = rand;",
        "std::mt19937 engine(std::random_device{}());",
        "std::mt19937 engine(time(nullptr));",
    ],
)
def test_a_result_that_is_named_like_a_timing(built, seeding):
    program = built(QUEUE % seeding)
    assert found_in(program) == [("unseeded-rng", seeding)]
    study = wb.repeat(wb.Command(["sh", "-c", "./job; true"], cwd=program.cwd), runs=2, progress=False)
    assert study.distinct == 2
    assert "Counted as results, since they follow the seeds: throughput in the printed text." in study.notes


@pytest.mark.parametrize(
    "seeding",
    ["time_t now = time(nullptr);\nstd::mt19937 engine(now);", "std::mt19937 engine(\ntime(nullptr));"],
    ids=["through a variable", "wrapped"],
)
def test_a_seed_whose_clock_is_read_on_another_line(built, seeding):
    assert wb.repeat(built(QUEUE % seeding), runs=2, progress=False).distinct == 2


@pytest.mark.parametrize("stamp", ['"Started: %s", ctime(&when)', '"start time %ld\\n", when'])
def test_a_stamp_that_is_read_beside_a_seed_is_no_result(built, stamp):
    program = built(f"""void report(unsigned seed, time_t when) {{ printf("draw %u\\n", seed), printf({stamp}); }}
int main() {{
  unsigned seed = 42;
  report(seed, time(nullptr));
}}""")
    study = wb.repeat(program, runs=2, progress=False)
    assert (study.distinct, "to look for timings" in study.notes[-1]) == (1, True)


@pytest.mark.parametrize("seed", ["std::random_device{}()", "time(nullptr)"])
def test_a_random_wait_is_no_result(built, seed):
    """It stands for one that is printed so coarsely that it repeats."""
    program = built(f"""int main() {{
  auto started = steady_clock::now();
  std::mt19937 engine({seed});
  printf("answer 42\\nelapsed %lu s\\n", (steady_clock::now() - started < seconds(1)) * (engine() | 1));
}}""")
    assert wb.repeat(program, runs=2, progress=False).reproducible


def test_a_real_timing_beside_a_constant_seed_is_no_result(built):
    assert wb.repeat(built(QUEUE % "srand(7); auto engine = rand;"), runs=2, progress=False).reproducible


def test_the_clock_of_a_linked_cuda_runtime_seeds_nothing(built, tmp_path):
    """The runtime has no lines, so its reading would get that of the call, which here names a generator."""
    (tmp_path / "runtime.cpp").write_text(
        '#include <ctime>\nextern "C" long libcudart_static_0b() { return time(0) > 0; }'
    )
    subprocess.run(["g++", "-c", "runtime.cpp"], cwd=tmp_path, check=True)
    call = "long rng_states = libcudart_static_0b(); std::mt19937 engine(rng_states);"
    program = built('extern "C" long libcudart_static_0b();\n' + QUEUE % call, "-g runtime.o")
    study = wb.repeat(program, runs=2, progress=False)
    assert study.reproducible
    assert "It was run 1 more time" in study.notes[-1]


def test_sources_under_usr_are_the_users_own(built, tmp_path):
    """As in a container's /usr/src/app."""
    program = built(TIMED % "std::mt19937 engine(time(nullptr));", f"-g -O2 -fdebug-prefix-map={tmp_path}=/usr/src/app")
    (finding,) = wb.investigate(program, progress=False).findings
    assert (finding.cause, finding.where.line) == ("unseeded-rng", 15)


def test_a_timer_is_not_blamed_for_a_seed_from_elsewhere(built):
    assert found_in(built(TIMED % "std::mt19937 engine(getpid());")) == [("unknown", None)]


def test_a_deadline_is_not_taken_for_a_seed(built):
    program = built("""int main() {
  auto rng_started = steady_clock::now();
  long turns = 0;
  while (steady_clock::now() - rng_started < milliseconds(20)) ++turns;
  printf("result %f\\n", 0.5 * turns);
}""")
    assert found_in(program) == [("unknown", None)]


def test_a_time_stamp_in_a_file_gets_its_line_and_is_called_no_seed(built):
    stamp = "long header[] = {7, system_clock::now().time_since_epoch().count()};"
    program = built(f"""int main() {{
  {stamp}
  fwrite(header, sizeof header, 1, fopen("field.bin", "wb"));
  printf("energy %f\\n", 0.25);
}}""")
    assert found_in(program) == [("unknown", stamp)]


@pytest.mark.parametrize(
    "body",
    [
        'printf("%f,sensor,42\\n", now());',
        'int seed = 7;\n printf("seed %d, job %lx\\n", seed, time(nullptr));',
        "double x = 1, last = now();\n"
        "for (int i = 0; i < 9; ++i) { double t = now(); x -= x * (t - last) / 3; last = t; }"
        '\n printf("x %.17g\\n", x);',
    ],
    ids=["stamp", "beside a constant seed", "wall-clock step"],
)
def test_a_result_of_the_clock_without_a_generator_is_called_no_seed(built, body):
    program = built(TIMED.partition("\n")[0] + f"\nint main() {{\n {body}\n}}")
    assert [cause for cause, _ in found_in(program)] == ["unknown"]


def test_a_timed_wait_keeps_its_real_clock(built):
    reading = "auto x = system_clock::now().time_since_epoch().count();"
    program = built(f"""int main() {{
  {reading}
  auto task = std::async(std::launch::async, [x] {{ usleep(9000); return std::knuth_b(x)() / 7.0; }});
  if (task.wait_for(seconds(60)) != std::future_status::ready) return 1;
  printf("mean %f\\n", task.get());
}}""")
    assert found_in(program) == [("unseeded-rng", reading)]


FIELDS = """struct Field {
  double* values;
  explicit Field(int size) : values(new double[size]) {}
};
int main() {
  std::vector<std::string> names(40, std::string(50, 'x'));
  Field written(600);
  %s
  Field unused(600);
  for (int i = 0; i < 600; ++i) written.values[i] = i;
  for (int i = 1; i < 600; ++i) halo[i] = written.values[i - 1];
  double sum = 0;
  for (int i = 0; i < 600; ++i) sum += ((volatile double*)halo)[i];
  printf("sum %%.17g of %%zu\\n", sum, names[7].size());
}"""


@pytest.mark.parametrize(
    ("allocation", "options"),
    [
        ("double* halo = (double*)malloc(4800);", "-g -O2"),
        ("double* halo = Field(600).values;", "-g"),
        ("double* halo = Field(600).values;", "-g -O2"),
        ("double* halo; posix_memalign((void**)&halo, 64, 4800);", "-g -no-pie"),
    ],
)
def test_unwritten_memory_gets_the_line_that_allocates_it(built, allocation, options):
    assert found_in(built(FIELDS % allocation, options)) == [("uninitialized-memory", allocation)]


@pytest.mark.parametrize(
    ("allocation", "options"),
    [("double* halo = (double*)malloc(4800);", "-O2"), ("double* halo = (double*)valloc(4800);", "-g -O2")],
)
def test_unwritten_memory_whose_allocation_is_not_seen_gets_no_other_line(built, allocation, options):
    assert found_in(built(FIELDS % allocation, options)) == [("uninitialized-memory", None)]


def test_a_line_is_shown_as_it_is_after_an_edit(built):
    for seeding in ("std::mt19937 engine(time(nullptr));", "std::mt19937 engine(now() * 1e6);"):
        assert found_in(built(TIMED % seeding)) == [("unseeded-rng", seeding)]
