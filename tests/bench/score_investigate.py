"""Scores `investigate` on the programs in tests/diagnosis/investigation/, and on their mended twins."""

import argparse
import itertools
import tempfile
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import workbench as wb
from tests.diagnosis.investigation.gallery import PROGRAMS
from tests.diagnosis.investigation.gpu_gallery import GPU_PROGRAMS
from workbench.diagnosis.recorded import runs


def score(known, is_mended):
    if known.needs_gpu:
        runs.SLOW_SECONDS = 0  # they stand for programs that take longer
    with tempfile.TemporaryDirectory() as folder:
        case = wb.investigate(known.written(Path(folder), is_mended=is_mended), progress=False)
        errors = known.errors_in(case, folder, is_mended=is_mended)
    name = f"{known.script}{', mended' if is_mended else ''}"
    findings = [f"{each.where and each.where.summary} {each.explanation}" for each in case.findings]
    details = [
        *errors,
        case.summary,
        *findings,
        *case.notes,
        *(case.evidence.rows() if errors or case.runs > 7 else ()),
    ]
    print(f"{name}: {'WRONG' if errors else 'right'}, {case.runs} runs, {case.seconds:.0f} s", flush=True)
    print(*(f"  {each}" for each in details), sep="\n", flush=True)
    return not errors


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="parts of the programs' names, or `late`")
    parser.add_argument("--gpu", action="store_true", help="score the programs that need a GPU")
    parser.add_argument("--only", choices=["faulty", "mended"])
    parser.add_argument("--workers", type=int, default=1)
    given = parser.parse_args()
    twins = [given.only == "mended"] if given.only else [False, True]
    names = given.names or [""]
    programs = GPU_PROGRAMS if given.gpu else PROGRAMS
    chosen = [each for each in programs if any(name in each.script + " late" * each.is_late for name in names)]
    groups = defaultdict(list)
    with ProcessPoolExecutor(given.workers, get_context("spawn")) as pool:
        for known, is_mended in itertools.product(filter(lambda each: each.can_run, chosen), twins):
            group = f"{'late' if known.is_late else 'early'}, {'mended' if is_mended else 'faulty'}"
            groups[group].append(pool.submit(score, known, is_mended))
    for group, futures in groups.items():
        print(f"{group}: {sum(future.result() for future in futures)} of {len(futures)} right")
