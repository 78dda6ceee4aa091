"""Every byte of an array file is compared, or the file is refused."""

import io
import zipfile

import numpy as np
import pytest

import workbench as wb
from tests.measure.traces import writers

X = np.arange(4.0)


def saved(*arrays, save=np.save):
    file = io.BytesIO()
    for array in arrays:
        save(file, array)
    return file.getvalue()


def zipped(*members):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        for name, content in members:
            archive.writestr(name, content)
    return file.getvalue()


@pytest.mark.filterwarnings("ignore:Duplicate name")
@pytest.mark.parametrize(
    ("name", "content", "path"),
    [
        ("npy", lambda n: saved(X, X + n), "['arr_1']"),
        ("npy", lambda n: saved(X) + bytes([7, n]), "['trailing bytes']"),
        ("npz", lambda n: zipped(("x.npy", saved(X + n)), ("x.npy", saved(X))), "['x']"),
        ("npz", lambda n: zipped(("x", saved(X)), ("x.npy", saved(X + n))), "['x (again)']"),
        ("npz", lambda n: zipped(("x.npy", saved(X, X + n))), "['x']['arr_1']"),
        ("npz", lambda n: zipped(("x.npy", saved(X)), ("seed.txt", str(n))), "['seed.txt']"),
    ],
)
def test_a_difference_beyond_the_first_array(tmp_path, name, content, path):
    a, b = tmp_path / f"a.{name}", tmp_path / f"b.{name}"
    a.write_bytes(content(0))
    b.write_bytes(content(1))
    assert (wb.compare(a, a).equal, wb.compare(a, b).first_path) == (True, path)
    program = wb.Command(
        ["sh", "-c", f"cp {a} out.{name}; cp {b} {a}"], output=f"out.{name}", cwd=tmp_path, in_place=True
    )
    assert wb.repeat(program, runs=2).table["first_path"][1] == path


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (saved(X, X)[:-3], "as NumPy arrays"),
        (saved(X, X, save=np.savez), "saved to twice"),
        (saved(X, save=np.savez) * 2, "saved to twice"),
        (saved(X, save=np.savez) + saved(X), "saved to twice"),
        (zipped(), "empty"),
        (b"", "neither"),
    ],
    ids=["cut", "saved twice", "joined", "array after it", "no members", "no bytes"],
)
def test_a_file_that_cannot_be_read_whole_is_refused(tmp_path, content, words):
    (path := tmp_path / "a.npz").write_bytes(content)
    with pytest.raises(wb.WorkbenchError, match=words):
        wb.compare(path, path)


def test_compare_reads_a_path_and_not_a_string(tmp_path):
    a, b = tmp_path / "a.npy", tmp_path / "b.npy"
    np.save(a, X)
    np.save(b, X)
    study = wb.repeat(lambda: X, runs=2).save(tmp_path / "study.wb")
    assert wb.compare(a, b).labels == ("a.npy", "b.npy")
    assert [wb.compare(a, other).equal for other in (b, X, study, X + 1)] == [True, True, True, False]
    with pytest.warns(UserWarning, match="pathlib.Path"):
        assert not wb.compare(str(a), str(b)).equal
    with pytest.raises(wb.WorkbenchError, match=r"Cannot read .*absent"):
        wb.compare(a, tmp_path / "absent.npy")


def test_compare_reads_traces(tmp_path):
    a, b = (
        writers.nsys_sqlite(tmp_path / "a", writers.LAUNCHES),
        writers.nsys_sqlite(tmp_path / "b", writers.LAUNCHES[::-1]),
    )
    assert wb.compare(a, b).verdict == "reordered"
    with pytest.raises(wb.WorkbenchError, match=r"Only one of a .* and the value is a trace"):
        wb.compare(a, X)
