"""The command line's flags, exit codes and JSON keys. To note additions: python -m tests.released.test_command_line"""

import argparse
import contextlib
import hashlib
import io
import json
import shlex
import sys
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import workbench as wb
from tests.measure.traces import writers
from tests.released.promises import broken, extend
from workbench.cli import main
from workbench.cli.commands import COMMANDS

MODEL = """
import os
def steady(scale=1): return 1.5 * scale
def noisy(): return os.urandom(8).hex()
def failing(): raise ValueError("no")
"""
LINES = """
run --list
run atomic_sum --device cpu --runs 20 --set size=65536
run released_model.py:steady --runs 2 --save study.wb --html study.html
run released_model.py:steady --runs 1
run released_model.py:steady --runs 2 --over scale=1,2
run released_model.py:noisy --runs 2
run released_model.py:failing
run --runs 2 -- echo same
run --runs 2 -- sh -c 'echo $$'
run --runs 2 --ignore ^elapsed -- sh -c 'echo loss 1; echo elapsed $$'
run --runs 2 -- false
run --no-such-flag
diagnose released_model.py:noisy --budget 120
investigate released_model.py:noisy
locate released_model.py:noisy
locate -- echo same
audit -- echo same
audit -- sh -c 'echo $$'
fix -- echo same
fix -- sh -c 'echo $$'
compare a.npy a.npy
compare a.npy b.npy
compare a.npy longer.npy
compare study.wb study.wb
compare run.log run.log
compare steps.csv steps.csv --rtol 0.1
compare recording_a recording_a
compare recording_a recording_b
report study.wb -o again.html
atlas --recorded cumsum
lab copies --copy-only
doctor
"""


def run(line):
    command, *words = shlex.split(line)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        code = main([command, "--json", *words])
    return code, json.loads(printed.getvalue())


def flags():
    for module in COMMANDS:
        module.add_arguments(parser := argparse.ArgumentParser())
        for action in parser._actions:
            for flag in action.option_strings or ["positional"]:
                name = module.__name__.rpartition(".")[2]
                yield f"{name} {flag} takes {1 if action.nargs is None else action.nargs}"
                yield from [f"{name} {flag} takes 1"] * (action.nargs == "?")
                yield from (f"{name} {flag} {choice}" for choice in action.choices or ())


def keys(value, path=""):
    if isinstance(value, list) and value:
        yield from keys(value[0], f"{path}[0]")
    for key, item in value.items() if isinstance(value, dict) else ():
        yield f"{path}.{key}"
        yield from keys(item, f"{path}.{key}") if key != "versions" else ()


def promises(folder):
    yield from flags()
    with contextlib.chdir(folder), mock.patch.multiple(sys, path=list(sys.path), argv=list(sys.argv)):
        Path("released_model.py").write_text(MODEL)
        Path("run.log").write_text(writers.nvbit(writers.launches_for(writers.nvbit)), encoding="utf-8")
        Path("steps.csv").write_text("step,loss\n1,2.5\n2,2.4\n")
        for name, values in {"a": [1.0], "b": [2.0], "longer": [1.0, 2.0]}.items():
            np.save(name, values)
            with wb.record(f"recording_{name}") as recorder:
                recorder.add("values", values)
        for line in LINES.strip().splitlines():
            code, found = run(line)
            yield f"{line} => {code} {found['status']}"
            yield from (f"{line} => {key}" for key in keys(found))


@pytest.mark.slow
def test_no_released_flag_exit_code_or_json_key_has_changed(tmp_path):
    assert broken("command_line.txt", promises(tmp_path)) == set()


@pytest.mark.parametrize(
    ("options", "script", "digest"),
    [
        ("", r"printf 'loss 1.5\nend'", "72d7ed9fcdc2c45a"),
        ("", r"printf 'caf\351\r\n'", "eebce3b3fee2b937"),
        ("--ignore ^took", r"printf 'took %s\nloss 1.5\n' $$", "6038e0310a9f666b"),
        ("--numbers float32", "echo step 1 loss=0.1, -2e-3 nan", "17eb8d736fc1df9b"),
        ("--numbers float64", "echo step 1 loss=0.1, -2e-3 nan", "62d65440dc48ff8b"),
        ("--dtype float32", "printf abcd", "e16d307e12e94ca4"),
        ("", r"printf 'a\0b'", "6b9c86e7da4a30fd"),
        ("--output out.txt --output -", "echo file > out.txt; echo printed", "ab3abc6d43d27178"),
    ],
)
def test_a_programs_output_keeps_its_digest(options, script, digest, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    code, found = run(f"run --runs 2 {options} -- sh -c {shlex.quote(script)}")
    assert (code, found["digest"]) == (0, digest)


def test_a_programs_text_is_stored_by_its_blake2b_hash(tmp_path):

    run(f"run --runs 2 --save {shlex.quote(str(tmp_path / 'text.wb'))} -- echo loss")
    hashed = hashlib.blake2b(b"loss\n", digest_size=8).hexdigest()
    assert wb.load(tmp_path / "text.wb").output() == f"1 line with the hash {hashed}"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        extend("command_line.txt", promises(Path(temporary)))
