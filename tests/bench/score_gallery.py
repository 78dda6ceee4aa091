"""Scores `diagnose` on the gallery: python -m tests.bench.score_gallery [--repeats 5] [--workers 4] [NAME ...]

A name is that of a program or of a gallery module. Programs whose GPU or library is missing are left out, and counted.
"""

import argparse
import importlib.util
import multiprocessing
import statistics
import traceback
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool

import workbench as wb
from tests.diagnosis.causes.gallery import programs
from workbench.diagnosis.known_causes import Cause


def attempt(name, budget):
    try:
        found = wb.diagnose(*programs()[name].build(), budget=budget, progress=False)
    except Exception:
        return "error", (), 0.0, traceback.format_exc()
    rows = "\n".join("    " + " | ".join(str(cell) for cell in row) for row in found.evidence.rows())
    return found.verdict, tuple(found.causes), found.seconds, rows


def is_right(program, verdict, causes):
    return set(causes) == program.causes and (bool(causes) or verdict == "reproducible")


def run(chosen, options):
    answers = defaultdict(list)
    with ProcessPoolExecutor(options.workers, multiprocessing.get_context("spawn")) as pool:
        queue = [program for _ in range(options.repeats) for program in chosen]
        futures = {pool.submit(attempt, program.name, options.budget): program for program in queue}
        for future in as_completed(futures):
            program = futures[future]
            try:
                verdict, causes, seconds, evidence = future.result()
            except BrokenProcessPool:
                verdict, causes, seconds, evidence = "error", (), 0.0, "A worker died."
            answers[program].append((verdict, causes, seconds))
            right = is_right(program, verdict, causes)
            print(
                f"{'ok   ' if right else 'WRONG'} {seconds:5.1f} s  {program.name}: {verdict} {list(causes)}",
                flush=True,
            )
            if options.verbose or not right:
                print(evidence, flush=True)
    return answers


def report(answers):
    groups = defaultdict(list)
    for program, results in answers.items():
        groups[program.module, "faulty" if program.causes else "sound"].append(is_right(program, *results[0][:2]))
    print("\nRight at the first attempt:")
    for (module, kind), marks in sorted(groups.items()):
        print(f"  {module:10} {kind:7} {sum(marks)} of {len(marks)}")
    repeated = [results for results in answers.values() if len(results) > 1]
    if repeated:
        steady = sum(len({causes for _, causes, _ in results}) == 1 for results in repeated)
        verdicts = sum(len({result[:2] for result in results}) == 1 for results in repeated)
        print(f"Of {len(repeated)} programs repeated, {steady} kept their causes and {verdicts} their verdict too.")
    seconds = [result[2] for results in answers.values() for result in results]
    print(f"Seconds per diagnosis: median {statistics.median(seconds):.1f}, longest {max(seconds):.1f}.")
    print(
        "\n| Labelled | Programs | Named | Missed | Named in its place, or beside it |\n| --- | --- | --- | --- | --- |"
    )
    for cause in [*Cause, "none"]:
        rows = [(p.causes, set(results[0][1])) for p, results in answers.items() if cause in (p.causes or {"none"})]
        named = sum(cause in (found or {"none"}) for _, found in rows)
        others = Counter(other for labelled, found in rows for other in found - labelled)
        wrong = ", ".join(f"`{other}` {count}" for other, count in others.items())
        print(f"| `{cause}` | {len(rows)} | {named} | {len(rows) - named} | {wrong} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--workers", type=int, default=1, help="programs at a time; they share the cores and the GPU")
    parser.add_argument("--budget", type=float, default=25.0)
    parser.add_argument("--verbose", action="store_true", help="print the evidence of right answers too")
    options = parser.parse_args()
    wanted = [p for p in programs().values() if not options.names or {p.name, p.module} & set(options.names)]
    able = [p for p in wanted if (not p.on_gpu or wb.gpu_available()) and importlib.util.find_spec(p.needs or "numpy")]
    print(f"{len(able)} programs; {len(wanted) - len(able)} left out for want of a GPU or a library.")
    if able:
        report(run(sorted(able, key=lambda program: program.needs is None), options))
