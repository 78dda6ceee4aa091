"""Scores `audit` on the programs in tests/diagnosis/audit/, several at a time."""

import argparse
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import workbench as wb
from tests.diagnosis.audit.gallery import FOLDER, PROGRAMS, command


def score(known, runs, folder):
    try:
        audit = wb.audit(command(known.words, timeout=200), runs=runs, progress=False)
    except Exception as error:
        faults, lines = [str(error)], []
    else:
        faults, lines = known.faults_of(audit), [f"{audit.seconds:.1f} s. {audit.summary}", *audit.notes]
        if folder:
            audit.save(folder / f"{known.words.replace(' ', '_')}.wb")
    print(
        f"{known.words}: {'WRONG' if faults else 'right'}",
        *(each[:200] + each[200:][-400:] for each in faults + lines),
        sep="\n  ",
        flush=True,
    )
    return not faults


def time_the_transformer(saved):
    """The whole command, beside the script as written, with nothing else on the GPU."""
    program = wb.Command(words := [sys.executable, FOLDER / "transformer.py"])
    program()  # fills the caches
    for _ in range(3):
        started = time.monotonic()
        program()
        written = time.monotonic() - started
        subprocess.run([sys.executable, "-m", "workbench", "audit", "--save", saved, "--", *words], capture_output=True)
        whole, audit = time.monotonic() - started - written, wb.load(saved)
        print(f"as written {written:.1f} s; audit {whole:.1f} s, {whole / written:.2f} times that. {audit.summary}")
    print(f"{audit.launches.height:,} launches, {audit.launches['checked'].sum():,} replayed")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="parts of the programs' names, or `late`")
    parser.add_argument("--workers", type=int, default=4)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--save", type=Path, help="a folder for the audits")
    parser.add_argument("--time", action="store_true", help="only time the transformer")
    given = parser.parse_args()
    if given.time:
        with tempfile.TemporaryDirectory() as folder:
            time_the_transformer(Path(folder, "audit.wb"))
        raise SystemExit
    chosen = [
        each for each in PROGRAMS if any(name in each.words + " late" * each.is_late for name in given.names or [""])
    ]
    with ProcessPoolExecutor(given.workers, get_context("spawn")) as pool:
        futures = {each: pool.submit(score, each, given.runs, given.save) for each in chosen if each.can_run}
    for is_late in (False, True):
        results = [future.result() for each, future in futures.items() if each.is_late == is_late]
        print(f"{'late' if is_late else 'early'} programs: {sum(results)} of {len(results)} right")
