"""Wherever a user's text reaches a report, a saved result, JSON or an error. Every secret here is made up."""

import io
import json
import sys
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import workbench as wb
from workbench.cli import main

SECRET = "madeUp"
LINES = [
    "Namespace(out='run_{run}', hub_token='madeUp{run}', max_tokens=512)",
    '{{"step": 0, "loss": 0.5, "api_key": "madeUp{run}"}}',
    "step 0 loss 0.5 password=madeUp{run}",
    "step 0 loss 0.5 url https://me:madeUp{run}@example.org/data",
    "wandb_api_key: madeUp{run}",
    "python train.py --api-key madeUp{run} --lr 0.{number}",
    "loaded with hf_madeUp{run}Aa12Bb34Cc56Dd78Ee90Ff12Gg34",
]
STEPS = "step 1 loss 0.25\nstep 2 loss 0.125\n"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def stored_text(path):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    return " ".join(
        str(pl.read_parquet(io.BytesIO(data)).to_dicts() if name.endswith(".parquet") else data)
        for name, data in members.items()
    )


def leaks_in(texts):
    return {where: text[max(at - 80, 0) : at + 20] for where, text in texts.items() if (at := text.find(SECRET)) >= 0}


def leaks_of_command(capfd, verb, *words):
    status = main([verb, "--json", "--html", "r.html", "--save", "r.wb", *words])
    printed = capfd.readouterr().out
    assert status != 2, printed
    assert wb.load("r.wb").summary
    return leaks_in({"json": printed, "report": Path("r.html").read_text(), "saved": stored_text("r.wb")})


def leaks_of(result):
    texts = {"report": result.to_html("r.html").read_text(), "saved": stored_text(result.save("r.wb"))}
    return leaks_in(texts | {"card": result._repr_html_()})


@pytest.mark.parametrize("line", LINES)
def test_a_line_of_a_log(line, capfd):
    for number, run in enumerate("AB"):
        Path(f"{run}.log").write_text(f"{line.format(run=run, number=number)}\n{STEPS}")
    assert not leaks_of_command(capfd, "compare", "A.log", "B.log")


def test_a_column_of_a_table(capfd):
    for run in "AB":
        Path(f"{run}.csv").write_text(f"step,loss,api_key\n1,0.5,{SECRET}{run}\n2,0.25,{SECRET}{run}\n")
    assert not leaks_of_command(capfd, "compare", "A.csv", "B.csv")


@pytest.mark.parametrize("stream", ["sys.stdout", "sys.stderr", "open('settings.txt', 'w')"])
def test_what_a_program_writes(stream, capfd):
    Path("job.py").write_text(
        f"import random, sys\nfile = {stream}\nprint('loss', random.random())\n"
        f"for line in {LINES}: print(line.format(run=random.random(), number=1), file=file)"
    )
    assert not leaks_of_command(capfd, "run", "--runs", "2", "--", sys.executable, "job.py")


@pytest.mark.parametrize("verb", [["run", "--runs", "2"], ["diagnose", "--budget", "2"], ["audit"]], ids=lambda v: v[0])
def test_a_command_line(verb, capfd):
    job = ["env", f"HF_TOKEN={SECRET}", "sh", "-c", f"API_KEY={SECRET} echo loss 0.5", "--password", SECRET]
    assert not leaks_of_command(capfd, *verb, "--", *job)


@pytest.mark.slow
def test_an_error_that_quotes_a_program(capfd):
    assert main(["run", "--", "sh", "-c", f"echo 401 for https://example.org?token={SECRET} >&2; exit 1"]) == 2
    assert "401 for https://example.org?token=…" in capfd.readouterr().err


def test_an_error_that_quotes_a_long_argument():
    with pytest.raises(wb.WorkbenchError, match="is no command") as raised:
        wb.Command(f"python train.py {'--flag ' * 20} --api-key {SECRET * 9}")
    assert SECRET not in str(raised.value)


def test_an_exception_of_a_function(capfd):
    Path("failing.py").write_text(f"def step(): raise ValueError('refused password={SECRET}')")
    assert main(["run", "failing.py:step"]) == 2
    assert "refused password=…" in capfd.readouterr().err


def test_keywords_of_a_function():
    def step(api_key, scale=1.0):
        return scale

    assert not leaks_of(wb.repeat(step, kwargs={"api_key": SECRET}, runs=2))
    assert not leaks_of(wb.sweep(step, over={"api_key": [f"{SECRET}A", f"{SECRET}B"]}, runs=2))


def test_texts_among_outputs_are_hidden_and_still_differ():
    a, b = ({"hub_token": f"{SECRET}{run}", "note": f"password={SECRET}{run}", "w": np.ones(2)} for run in "AB")
    assert not leaks_of(wb.compare(a, b))
    assert wb.load("r.wb").differing == 2
    assert not leaks_of(wb.repeat(iter([a, b]).__next__, runs=2))
    assert wb.load("r.wb").distinct == 2


def test_names_that_only_resemble_those_of_secrets_are_saved(capfd):
    output = {"eos_token": "</s>", "tokenizer": "gpt2", "key": "value", "note": "max_tokens=512"}
    assert wb.load(wb.repeat(output.copy, runs=2).save("r.wb")).output() == wb.repeat(output.copy, runs=2).output()
    for run in "ab":
        Path(f"{run}.log").write_text(f"step 1 loss 0.5 next_token={run}nimal\n")
    main(["compare", "--json", "a.log", "b.log"])
    assert "bnimal" in json.dumps(json.loads(capfd.readouterr().out))
