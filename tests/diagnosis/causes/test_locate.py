import inspect
import threading
import time
from concurrent.futures import ThreadPoolExecutor, as_completed

import numpy as np
import pytest

import workbench as wb
from tests.diagnosis.causes.gallery import host


def entropy(size):
    return np.random.default_rng().random(size)  # drawn


def marked(function, mark="# here"):
    lines, first = inspect.getsourcelines(function)
    return next(first + number for number, line in enumerate(lines) if mark in line)


def locate(fn, *args):
    return wb.locate(fn, args, progress=False)


def test_names_file_line_variable_and_diff(xp):
    def program(x):
        steady = x * 2
        noisy = steady + xp.asarray(np.random.random(4))  # here
        return noisy.sum()

    where = locate(program, xp.arange(4.0))
    assert (where.line, where.variable, where.function) == (marked(program), "noisy", "program")
    assert where.file.endswith("test_locate.py")
    assert not where.file.startswith("/")
    assert where.text.startswith("noisy = steady +")
    assert (where.diff.differing, where.iteration) == (4, None)


def test_follows_helpers_and_counts_nested_loops():
    def program():
        total = np.zeros(3)
        for epoch in range(3):
            step = 0
            while step < 4:
                if (epoch, step) == (1, 2):
                    total += entropy(3)  # here
                step += 1
        return total

    where = locate(program)
    assert (where.line, where.variable) == (marked(entropy, "# drawn"), "<return>")
    assert (where.iterations, where.iteration) == ([1, 2], 2)
    assert [caller.rpartition(":")[2] for caller in where.callers] == [str(marked(program))]


def test_sees_a_write_in_place_late_in_a_loop(xp):
    def program(x):
        state = {"field": x.copy()}
        for step in range(20):
            state["field"] *= 0.5
            state["field"][3] += np.random.random() * (step == 17)  # here
        return state["field"]

    where = locate(program, xp.ones(8))
    assert (where.line, where.variable, where.iteration) == (marked(program), "state['field']", 17)
    assert (where.diff.differing, where.diff.first_index) == (1, 3)


def test_a_statement_of_several_lines_goes_by_its_first():
    def program():
        for _ in range(3):
            value = np.add(  # here
                np.zeros(2),
                np.random.random(2) * _,
            )
        return value

    where = locate(program)
    assert (where.line, where.iteration) == (marked(program), 1)


def test_counts_the_passes_of_a_generator_and_of_a_loop_on_one_line():
    unseeded = np.random.default_rng()

    def batches():
        for number in range(4):
            yield unseeded.random() * (number == 2)

    def in_one_line():
        total = 0
        for number in range(5): total += unseeded.random() * (number == 3)  # fmt: skip  # noqa: E701
        return total

    assert locate(lambda: sum(batches())).iteration == 2
    assert locate(in_one_line).iteration == 3


def test_a_library_function_has_no_line():
    where = locate(np.random.rand, 3)
    assert (where.line, where.vanished) == (None, False)


def test_an_argument_computed_in_the_call_belongs_to_the_calling_line():
    def double(value):
        return 2 * value

    def program():
        return double(np.random.random(2))  # here

    assert locate(program).line == marked(program)


def test_unwritten_buffers_and_timers_are_no_divergence(xp):
    def program(x):
        started = time.perf_counter()
        out = xp.empty_like(x)
        out[:100] = x[:100]
        out[100:] = 0
        elapsed = time.perf_counter() - started
        out += np.random.random()  # here
        return out if elapsed >= 0 else None

    assert locate(program, xp.arange(300.0)).line == marked(program)


def test_unwritten_memory_diverges_where_it_is_read(xp):
    def program(x):
        out = xp.empty_like(x)
        out[1:] = x[1:]
        total = out.sum()  # here
        return total

    where = locate(program, xp.arange(300.0))
    assert (where.line, where.variable) == (marked(program), "total")
    assert "uninitialized memory" in where.notes[0]


def test_a_changed_argument_diverges_where_it_is_written_and_is_left_alone(xp):
    def program(x):
        scale = 2
        x += scale  # here
        return x.sum()

    x = xp.zeros(5)
    where = locate(program, x)
    assert (where.line, where.variable) == (marked(program), "x")
    assert not x.any()


@pytest.mark.parametrize("verb", ["locate", "diagnose"])
def test_the_line_that_changes_an_argument_is_named_and_not_one_that_reads_it(verb, diagnose_here):
    def halve(values):
        values *= 0.5  # here

    def program(x, out):
        out[:] = 0
        out += x
        halve(x)
        return out

    args = np.full(4, 8.0), np.ones(4)
    where = locate(program, *args) if verb == "locate" else diagnose_here(program, args).findings[0].where
    assert (where.line, where.variable, where.diff.max_ulp) == (marked(halve), "values", 1 << 52)


def test_runs_that_branch_apart_are_located_at_the_branch():
    def program():
        if np.random.random() < 0.5:  # here
            return 1
        return 2

    where = locate(program)
    assert (where.line, where.variable, where.diff) == (marked(program), None, None)


def test_a_write_in_a_thread_is_traced_to_its_line():
    def program(parts):
        total, lock = np.zeros(50, np.float32), threading.Lock()

        def work(part):
            with lock:
                total[:] += part  # here

        host.in_threads(lambda number: work(parts[number]), len(parts))
        return total

    where = locate(program, host.normal(6, 50))
    assert (where.line, where.variable, where.function) == (marked(program), "total", "work")


def test_results_taken_as_completed_diverge_where_they_are_taken():
    def program(parts):
        total = 0
        with ThreadPoolExecutor(3) as pool:
            for future in as_completed([pool.submit(np.negative, part) for part in parts]):
                total = total + future.result()  # here
        return total

    where = locate(program, host.normal(6, 50))
    assert (where.line, where.iteration) == (marked(program), 0)


@pytest.mark.parametrize(
    "program",
    [
        host.nan_and_infinite_outputs,
        host.writes_only_its_output_argument,
        host.partial_sums_joined_in_order,
        host.two_phases_with_a_barrier,
        host.lazy_table_and_a_call_counter,
    ],
    ids=lambda program: program.name,
)
def test_sound_programs_have_no_location(program):
    fn, args = program.build()
    assert locate(fn, *args) is None


def test_says_so_when_watching_makes_it_vanish():
    def program():
        return np.random.random() * (inspect.currentframe().f_trace is None)

    where = locate(program)
    assert (where.vanished, where.line) == (True, None)
    assert "vanishes when it is watched" in where.summary


@pytest.mark.gpu
def test_a_missing_wait_between_streams_vanishes_and_float_atomics_do_not():
    import cupy

    from workbench.core.cuda import nvrtc

    slow, fast = cupy.cuda.Stream(non_blocking=True), cupy.cuda.Stream(non_blocking=True)
    delay = nvrtc.kernel("diagnosis/delay.cu", "delay")

    def overtaken(x):
        with slow:
            delay((1,), (1,), (np.uint64(5e6 * (np.random.random() < 0.5)),))
            x += 1
        time.sleep(1e-3)
        with fast:
            return x * 2

    def scattered(index, values):
        total = cupy.zeros(64, np.float32)
        cupy.add.at(total, index, values)  # here
        return total

    assert locate(lambda x: overtaken(x.copy()), cupy.zeros(4)).vanished
    where = locate(scattered, cupy.arange(1 << 20) % 64, cupy.asarray(host.normal(1 << 20)))
    assert (where.line, where.variable) == (marked(scattered), "total")


@pytest.mark.slow
def test_works_in_a_notebook_cell(tmp_path):
    import nbformat

    from workbench.views import notebook

    cells = [
        "import numpy as np, workbench as wb",
        "def noisy(x):\n    y = x + 1\n    z = np.empty_like(y)\n    z[1:] = y[1:]\n    w = z * 2\n    return w",
        "where = wb.locate(noisy, (np.zeros(400),), progress=False)\nprint(where.file, where.line, where.text)",
        "print(wb.diagnose(noisy, (np.zeros(400),), progress=False).findings[0].subject)",
    ]
    document = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    notebook.run(document, tmp_path)
    printed = [cell.outputs[0].text.strip() for cell in document.cells[2:]]
    assert printed == ["Cell In[2] 5 w = z * 2", "the buffer allocated at Cell In[2]:3"]
