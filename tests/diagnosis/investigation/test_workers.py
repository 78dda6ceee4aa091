"""Scripts that share their work among processes or threads."""

import sys

import pytest

import workbench as wb
from workbench.diagnosis.recorded import runs

pytestmark = pytest.mark.slow

SCRIPT = """import concurrent.futures, functools, multiprocessing, os, random, time
generator = random.Random(0)
def square(number):
    time.sleep(os.urandom(1)[0] / 25600)
    return number * number
def noisy(number):
    return square(number) + generator.random()
def send(queue, number):
    queue.put(square(number))
if __name__ == "__main__":
    context, numbers, results = multiprocessing.get_context({method!r}), range(24), []
    pool, queue = context.Pool(3), context.Queue()
    processes = concurrent.futures.ProcessPoolExecutor(3, context)
    threads = concurrent.futures.ThreadPoolExecutor(3)
    {work}
    processes.shutdown()  # left to the exit, Python 3.11 prints an error now and then
    print("checksum", functools.reduce(lambda total, each: total / 2 + each, results), len(results))
    open("results.txt", "w").write("{joint}".join(map(str, [*results, ""])))
"""
LINE_OF_THE_WORK = 15
COMPLETED = (
    "results = [each.result() for each in concurrent.futures.as_completed([{}.submit(square, n) for n in numbers])]"
)
FAULTY = {
    "imap_unordered": "results = list(pool.imap_unordered(square, iter(numbers)))",
    "callback": "[each.wait() for each in [pool.apply_async(square, [n], callback=results.append) for n in numbers]]",
    "a generator in each worker": "results = pool.map(noisy, numbers, chunksize=1)",
    "processes as completed": COMPLETED.format("processes"),
    "threads as completed": COMPLETED.format("threads"),
    "queue": "for n in range(8): context.Process(target=send, args=[queue, n]).start()\n"
    "    results = [queue.get() for _ in range(8)]",
}
SOUND = """results = pool.map(square, numbers) + pool.starmap(pow, zip(numbers, numbers), 5) + pool.map(square, [])
    results += [*pool.imap(square, iter(numbers), chunksize=2), *sorted(pool.imap_unordered(square, numbers))]
    results += [pool.apply_async(square, kwds={"number": 3}).get(), *processes.map(square, numbers, chunksize=4)]
    context.Process(target=send, args=[queue, 5]).start()
    results.append(queue.get())"""


@pytest.fixture
def job(tmp_path, monkeypatch):
    monkeypatch.setattr(runs, "SLOW_SECONDS", 0)

    def written(work, method="fork", joint=" "):
        (tmp_path / "job.py").write_text(SCRIPT.format(work=work, method=method, joint=joint))
        return wb.Command([sys.executable, "job.py"], cwd=tmp_path)

    return written


@pytest.mark.parametrize("fault", FAULTY)
def test_a_result_that_follows_the_workers_timing_gets_the_line_that_starts_them(fault, job):
    (finding,) = wb.investigate(job(FAULTY[fault]), progress=False).findings
    assert (finding.cause, finding.where.line) == ("race", LINE_OF_THE_WORK)
    assert f"when a {'thread' if 'threads' in fault else 'worker process'} runs" in finding.explanation


def test_rows_that_come_in_any_order_are_no_race(job, tmp_path):
    command = job(FAULTY["imap_unordered"], joint=r"\n")
    (tmp_path / "job.py").write_text((tmp_path / "job.py").read_text().replace("total / 2", "total"))
    (finding,) = wb.investigate(command, progress=False).findings
    assert (finding.cause, finding.where.line) == ("output-order", LINE_OF_THE_WORK)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_results_that_are_taken_in_order_stay_the_same_whenever_the_workers_run(method, job):
    case = wb.investigate(job(SOUND, method), progress=False)
    assert (case.verdict, case.findings, case.diagnosis) == ("reproducible", [], None)
    assert {"workers run early"} < set(case.evidence["experiment"])
