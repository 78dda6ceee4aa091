import itertools
import json
from pathlib import Path

import numpy as np
import pytest

import workbench as wb


@pytest.fixture(autouse=True)
def files(workbench):
    one, near = np.float32([1, 2]), np.float32([1, 2 + 2**-22])
    for name, array in {"one": one, "same": one, "near": near, "long": np.zeros(3), "inf": one * np.inf}.items():
        np.save(name, array)
        array.tofile(f"{name}.raw")
    np.savez("timed", x=one, time=1.5)
    np.savez("slower", x=one, time=2.5)
    np.save("objects", np.array([{}]))
    np.savez("xy", x=one, y=near)
    np.savez_compressed("yx", y=near, x=one)
    wb.repeat(lambda: one, runs=3).save("steady.wb")
    wb.repeat(itertools.cycle([one, near]).__next__, runs=3).save("varying.wb")
    Path("cut.npy").write_bytes(Path("one.npy").read_bytes()[:-3])
    Path("notes.txt").write_text("hello")
    for order in ("abc", "acb"):
        events = [
            {"ph": "X", "cat": "kernel", "name": name, "ts": 10 * time, "dur": 5, "args": {"stream": 7}}
            for time, name in enumerate(order)
        ]
        text = json.dumps({"schemaVersion": 1, "traceEvents": events})
        Path(f"{order}.json").write_text(text)
    Path("cut.json").write_text(Path("abc.json").read_text()[:-30])


@pytest.mark.parametrize(
    ("names", "code", "words"),
    [
        ("one.npy same.npy", 0, "Equal: the same bits in 2 elements."),
        ("one.npy one.npy", 0, "one.npy (file 1) against one.npy (file 2)"),
        ("one.npy near.npy", 1, "0x40000001"),
        ("one.npy long.npy --html r.html", 1, "No file was written"),
        ("one.npy same.npy near.npy", 1, "Files that differ from one.npy: 1 of 2."),
        ("xy.npz yx.npz", 0, "4 elements"),
        ("steady.wb one.npy", 0, "identical in 3 runs"),
        ("steady.wb near.npy", 1, "by up to 1 ULP"),
        ("steady.wb varying.wb", 3, "varying.wb (recorded) varies from run to run"),
        ("abc.json abc.json", 0, "identical"),
        ("abc.json abc.json acb.json", 1, "Reordered from position 1"),
        ("abc.json cut.json", 3, "cut short"),
        ("one.npy", 2, "two or more"),
        ("one.npy absent.npy", 2, "Cannot read absent.npy"),
        ("one.npy .", 2, "is a folder"),
        ("one.raw near.raw", 2, "give their type with --dtype"),
        ("one.raw near.raw --log", 2, "give their type with --dtype"),
        ("one.raw near.raw --dtype float32", 1, "1 of 2 elements changed, by up to 1 ULP"),
        ("one.raw one.npy --dtype float32", 0, "Equal"),
        ("one.raw near.raw --dtype complex128", 2, "no whole number"),
        ("one.raw near.raw --dtype real", 2, "float32"),
        ("timed.npz slower.npz", 3, "Inconclusive: the only differences are in time"),
        ("timed.npz slower.npz --ignore TIME", 0, "Ignored: time."),
        ("timed.npz slower.npz --compare time", 1, "Different"),
        ("timed.npz slower.npz --ignore tim", 2, "Their keys are time and x"),
        ("timed.npz slower.npz --ignore *", 2, "Nothing is left"),
        ("one.npy cut.npy", 2, "Cannot read cut.npy as NumPy arrays"),
        ("objects.npy objects.npy", 0, "Equal"),
        ("one.npy abc.json", 2, "like with like"),
        ("notes.txt notes.txt", 2, "no trace"),
        ("one.npy same.npy --tolerance 0", 2, "does not apply"),
        ("steady.wb varying.wb --save steady.wb", 2, "would overwrite"),
    ],
)
def test_verdicts(workbench, names, code, words):
    done = workbench(f"compare {names}")
    assert done.code == code
    assert words in done.out + done.err


def test_json_and_files_hold_the_first_difference(workbench, tmp_path):
    done = workbench("compare --json --save d.wb --html d.html one.npy same.npy", tmp_path / "near.npy", "inf.npy")
    same, near, infinite = done.json["comparisons"]
    assert (same["equal"], near["first_differences"][0]["b_hex"]) == (True, "0x40000001")
    assert infinite["first_differences"][0]["absolute"] == "inf"
    assert wb.load("d.wb").labels == ("one.npy", "near.npy")
    verdicts = [(each.name, each.verdict) for each in wb.load("d.wb").comparisons]
    assert verdicts == [("same.npy", "equal"), ("near.npy", "different"), ("inf.npy", "different")]
    assert all(name in Path("d.html").read_text(encoding="utf-8") for name, _ in verdicts)
    assert str(tmp_path) not in Path("d.html").read_text(encoding="utf-8")


def test_a_saved_trace_beside_a_profilers_file(workbench):
    wb.read_trace("abc.json").save("trace.wb")
    assert workbench("compare --json trace.wb acb.json").json["verdict"] == "reordered"
