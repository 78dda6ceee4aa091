"""Files that each format's own library wrote."""

import os
import random
import re
import shutil
import sys
import tracemalloc
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import workbench as wb
from tests.measure.traces.fuzz import damaged
from workbench.formats.checkpoints import file_format, read_checkpoint
from workbench.measure.comparing import checkpoints

X = np.arange(1, 1001, dtype=np.float32)


def save_npz(tensors, path):
    with path.open("wb") as file:
        np.savez(file, **tensors)


def save_safetensors(tensors, path, **options):
    pytest.importorskip("safetensors.numpy").save_file(tensors, path, **options)


def save_torch(tensors, path, **options):
    torch = pytest.importorskip("torch", minversion="2.6")
    torch.save({name: torch.from_numpy(array) for name, array in tensors.items()}, path, **options)


def save_old_torch(tensors, path):
    save_torch(tensors, path, _use_new_zipfile_serialization=False)


def save_hdf5(tensors, path, **options):
    with pytest.importorskip("h5py").File(path, "w", **options) as file:
        file.update(tensors)


def save_parquet(tensors, path):
    pl.DataFrame(tensors).write_parquet(path)


formats = pytest.mark.parametrize(
    "save", [save_npz, save_safetensors, save_torch, save_old_torch, save_hdf5, save_parquet]
)


@pytest.fixture
def files(tmp_path):
    """Their names give nothing away."""
    return tmp_path / "a.bin", tmp_path / "b[1].bin"


def changed(index, by):
    return X + np.float32(by) * (np.arange(X.size) == index)


@formats
@pytest.mark.parametrize("room", [0, 1 << 20])
def test_tensors_are_ranked_and_a_lone_key_is_a_finding(save, room, files, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "_KEPT_BYTES", room)
    late = changed(0, 2**-10)
    late[900] += 100
    save({"^a$": X, "same": X, "wide": X, "old": X, "cast": X}, files[0])
    save({"^a$": changed(500, 1), "same": X, "wide": late, "cast": X.astype(np.float64)}, files[1])
    diff = wb.load(wb.compare(*files).save(tmp_path / "d.wb"))
    assert diff.table.select("path", "differing", "max_absolute").rows()[:2] == [
        ("['wide']", 2, 100),
        ("['^a$']", 1, 1),
    ]
    assert set(diff.structure_changes) == {
        "output['cast'] is float32 (1000,) in a.bin and float64 (1000,) in b[1].bin",
        "output['old'] is only in a.bin",
    }
    assert diff.elements().row(0)[:4] == ("output['^a$'][500]", 500, "501.0", "502.0")
    assert (diff.equal, diff.is_excerpt, diff.within(1e9, 1e9)) == (False, False, False)
    assert wb.compare(files[0], files[0]).equal
    assert wb.compare(files[1], wb.read_output(files[1])).equal
    assert np.array_equal(wb.read_output(files[1])["wide"], late)


def test_a_tolerance_covers_what_was_not_kept(files, monkeypatch):
    monkeypatch.setattr(checkpoints, "_KEPT_BYTES", 0)
    save_npz({"x": X}, files[0])
    save_npz({"x": changed(0, 2**-10) + changed(999, 100) - X}, files[1])
    diff = wb.compare(*files)
    assert (diff.differing, diff.elements().height, diff.within(0.1), diff.within(0.09)) == (2, 1, True, False)


def test_a_second_is_no_millisecond(files):
    for unit, path in zip(("s", "ms"), files, strict=True):
        save_npz({"t": np.array([1], f"timedelta64[{unit}]")}, path)
    assert wb.compare(*files).first_path == "['t'].dtype"


def test_files_with_nothing_in_common(files, tmp_path):
    save_npz({"x": X}, files[0])
    save_npz({"y": X}, files[1])
    diff = wb.compare(*files)
    assert not diff.equal
    assert "is only in b[1].bin" in diff.to_html(tmp_path / "r.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("save", [save_npz, save_safetensors, save_hdf5])
def test_memory_follows_the_largest_tensor(save, files, monkeypatch):
    monkeypatch.setattr(checkpoints, "_KEPT_BYTES", 0)
    for value, path in enumerate(files):
        save({f"t{n}": np.r_[value, np.zeros(1 << 16)] for n in range(48)}, path)
    wb.compare(*files)  # imports
    tracemalloc.start()
    try:
        assert wb.compare(*files).differing == 48
        assert tracemalloc.get_traced_memory()[1] < files[0].stat().st_size / 2
    finally:
        tracemalloc.stop()


@formats
def test_a_cut_file_is_refused_and_a_damaged_one_raises_only_our_error(save, files):
    save({"x": X[:8], "y": X[:8]}, files[0])
    content = files[0].read_bytes()
    files[1].write_bytes(content[:-20])
    with pytest.raises(wb.WorkbenchError, match=re.escape(files[1].name)):
        wb.compare(*files)
    for seed in range(10):
        files[1].write_bytes(damaged(content, random.Random(seed)))
        with suppress(wb.WorkbenchError):
            wb.compare(*files)


class MakesAFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


@pytest.mark.parametrize("zipped", [True, False])
def test_no_code_from_a_checkpoint_is_run(zipped, files, tmp_path, monkeypatch):
    torch = pytest.importorskip("torch", minversion="2.6")
    monkeypatch.setenv("TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD", "1")
    torch.save({"x": MakesAFolder(tmp_path / "made")}, files[0], _use_new_zipfile_serialization=zipped)
    assert wb.read_output(files[0])["x"] == f"mkdir({str(tmp_path / 'made')!r})"
    assert wb.compare(files[0], files[0]).equal
    assert not (tmp_path / "made").exists()


def test_a_training_checkpoint(files):
    torch = pytest.importorskip("torch", minversion="2.6")
    model = torch.nn.Linear(2, 2).bfloat16()
    state = {"model": model.state_dict(), "optimizer": torch.optim.Adam(model.parameters()).state_dict()}
    for path, dtype in zip(files, (torch.float16, torch.bfloat16), strict=True):
        torch.save(state | {"dtypes": [dtype, None], "steps": [torch.tensor(1), torch.tensor(2)]}, path)
    assert wb.compare(*files).table["path"].to_list() == ["['dtypes'][0]"]
    weight = wb.read_output(files[0])["model"]["weight"]
    files[0].write_bytes(bytes(files[0].stat().st_size))
    assert torch.equal(weight, model.weight)


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn"])
def test_narrow_floats_in_safetensors_against_torch(dtype, files):
    torch = pytest.importorskip("torch", minversion="2.6")
    x = torch.tensor([1.0, 2.0]).to(getattr(torch, dtype))
    pytest.importorskip("safetensors.torch").save_file({"x": x}, files[0])
    torch.save({"x": x}, files[1])
    assert wb.compare(*files).equal
    assert wb.read_output(files[0])["x"].dtype.name == dtype


def test_metadata_that_differ_are_named(files):
    for step, path in enumerate(files):
        save_safetensors({"x": X}, path, metadata={"format": "np", "step": str(step)})
    diff = wb.compare(*files)
    assert diff.equal
    assert [(change.key, change.a, change.b) for change in diff.settings] == [("metadata.step", "0", "1")]


def test_all_that_hdf5_holds_is_compared(files):
    h5py = pytest.importorskip("h5py")
    for n, path in enumerate(files):
        with h5py.File(path, "w", userblock_size=512) as file:
            file["g/big_endian"] = np.array([1, n], ">f8")
            file["g/names"] = ["a", f"b{n}"]
            file["g/records"] = np.array([(1, n)], "i4,f4")
            file["g/loop"], file["empty"] = file["g"], h5py.Empty("f4")
            file.attrs["energy"], file["g/names"].attrs["of"] = n, [file, file["g"]][n].ref
    assert set(wb.compare(*files).table["path"]) == {
        "['g']['big_endian']",
        "['g']['names'][1]",
        "['g']['records']['f1']",
        "['g']['names@of']",
        "['@energy']",
    }


@pytest.mark.parametrize("case", ["link", "virtual", "huge"])
def test_hdf5_data_that_cannot_be_read_is_not_called_equal(case, files):
    h5py = pytest.importorskip("h5py")
    with h5py.File(files[0], "w") as file:
        if case == "link":
            file["x"] = h5py.ExternalLink("absent.h5", "x")
        elif case == "virtual":
            (layout := h5py.VirtualLayout((4,), "f4"))[:] = h5py.VirtualSource("absent.h5", "x", (4,))
            file.create_virtual_dataset("x", layout)
        else:
            file.create_dataset("x", (2**40,), "f4", chunks=(1024,))
    with pytest.raises(wb.WorkbenchError, match="the limit is" if case == "huge" else "is missing"):
        wb.compare(files[0], files[0])


def external(h5py, value):
    with h5py.File("out.h5", "w") as file:
        file.create_dataset("x", data=np.full(4, value), external=[("other", 8, 16), ("more", 0, h5py.h5f.UNLIMITED)])


def linked(h5py, value):
    save_hdf5({"x": np.full(4, value)}, "other")
    save_hdf5({"x": h5py.ExternalLink("other", "x")}, "out.h5")


def virtual(h5py, value, source="x"):
    save_hdf5({"x": np.full(4, value)}, "other")
    (layout := h5py.VirtualLayout((4,), "f8"))[:] = h5py.VirtualSource("other", source, (4,))
    with h5py.File("out.h5", "w") as file:
        file.create_virtual_dataset("x", layout)


@pytest.mark.parametrize("write", [external, linked, virtual])
def test_hdf5_takes_values_from_beside_its_own_file(write, tmp_path, monkeypatch):
    for run in (2, 1):
        (tmp_path / f"run{run}").mkdir()
        monkeypatch.chdir(tmp_path / f"run{run}")
        write(pytest.importorskip("h5py"), float(run))
    files = Path("out.h5"), Path("../run2/out.h5")
    diff = wb.compare(*files)
    assert diff.labels == ("run1/out.h5", "run2/out.h5")
    assert diff.elements().select("a", "b").rows() == [("1.0", "2.0")] * 4
    Path("../run2/other").unlink()
    with pytest.raises(wb.WorkbenchError, match="other, which is missing"):
        wb.compare(*files)
    alone = read_checkpoint(files[1])
    assert (list(alone.results), alone.refers_to[0].name) == (["x"], "other")
    assert wb.compare(files[1].parent, files[1].parent).inconclusive


@pytest.mark.parametrize(
    ("write", "words"),
    [
        (lambda h5py: virtual(h5py, 1.0, "renamed"), "renamed in other, which is missing"),
        (lambda h5py: (external(h5py, 1.0), os.truncate("more", 9)), "cut short"),
    ],
)
def test_hdf5_does_not_fill_in_for_missing_values(write, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(pytest.importorskip("h5py"))
    with pytest.raises(wb.WorkbenchError, match=words):
        wb.compare(Path("out.h5"), Path("out.h5"))


def test_a_copied_hdf5_file_that_still_names_its_first_folder(tmp_path):
    h5py = pytest.importorskip("h5py")
    (tmp_path / "out").mkdir()
    for run in (1, 2):
        with h5py.File(tmp_path / "out/x.h5", "w") as file:
            file.create_dataset("x", data=np.full(4, float(run)), external=[(str(tmp_path / "out/raw"), 0, 32)])
        shutil.copytree(tmp_path / "out", tmp_path / f"run{run}")
    with pytest.raises(wb.WorkbenchError, match="in another folder"):
        wb.compare(tmp_path / "run1/x.h5", tmp_path / "run2/x.h5")


@pytest.mark.parametrize("library", ["safetensors.torch", "torch"])
def test_four_bit_floats(library, files):
    torch = pytest.importorskip("torch", minversion="2.8")
    save = torch.save if library == "torch" else pytest.importorskip(library).save_file
    for path, byte in zip(files, (0x92, 0x93), strict=True):
        save({"w": torch.tensor([[0x71, byte]], dtype=torch.uint8).view(torch.float4_e2m1fn_x2)}, path)
    assert read_checkpoint(files[0]).results["w"].astype(float).tolist() == [[0.5, 6.0, 1.0, -0.5]]
    assert wb.compare(*files).elements().select("element", "a", "b").rows() == [("output['w'][0, 2]", "1.0", "1.5")]


def test_parquet_tells_nulls_units_and_strings_apart(files):
    for n, path in enumerate(files):
        text = ["x" * 500, "ab"[n]]
        times = pl.Series([1, 2]).cast(pl.Datetime(("ms", "us")[n]))
        pl.DataFrame({"x": [[1.0, None], [None, 1.0]][n], "text": text, "t": times}).write_parquet(path)
    diff = wb.compare(*files)
    assert set(diff.table["path"]) == {"['x']", "['x'].is_null()", "['text']", "['t'].dtype"}
    assert diff.elements().filter(element="output['text']")["b"][0].endswith("'b'")


def test_a_mask_for_what_is_printed_leaves_a_checkpoint_alone(tmp_path):
    for name in "ab":
        save_torch({"x": np.frombuffer(f"time {name * 3}".encode(), np.uint8).copy()}, tmp_path / "state.pt")
        (tmp_path / "state.pt").rename(tmp_path / name)
    swap = "cp a state.pt; mv b a; cp state.pt b; echo time $$"
    program = wb.Command(["sh", "-c", swap], output=["-", "state.pt"], mask=r"time \w+", cwd=tmp_path, in_place=True)
    study = wb.repeat(program, runs=2)
    assert study.table["first_path"].to_list() == [None, "['state.pt']['x']"]


def test_a_parquet_column_with_a_null_is_compared_with_one_without(files):
    frames = [pl.DataFrame({"x": x, "y": [0, 0, y]}) for x, y in (([0, 1, 2], 0), ([0, 99, None], None))]
    for frame, path in zip(frames, files, strict=True):
        frame.write_parquet(path)
    diff = wb.compare(*files)
    assert diff.elements()["element"].to_list() == ["output['x'][1]", "output['x'][2]"]
    assert [change.split()[0] for change in diff.structure_changes] == [
        "output['x'].is_null()",
        "output['y'].is_null()",
    ]
    assert wb.compare(files[1], frames[1]).equal


def test_a_missing_library_is_named_with_its_command(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "h5py", None)
    (path := tmp_path / "a.h5").write_bytes(b"\0")
    with pytest.raises(wb.WorkbenchError, match="pip install h5py"):
        wb.read_output(path)


def test_too_many_tensors(files, monkeypatch):
    monkeypatch.setattr(file_format, "MAX_TENSORS", 1)
    save_npz({"x": X, "y": X}, files[0])
    with pytest.raises(wb.WorkbenchError, match="more than 1 tensors"):
        wb.compare(files[0], files[0])


def test_the_segmenter(shared_files):
    pytest.importorskip("safetensors")
    diff = wb.compare(shared_files / "segmenter/a.safetensors", shared_files / "segmenter/b.safetensors")
    assert (diff.differing, diff.table.height, len(diff.outputs)) == (2887, 10, 11)
    pytest.importorskip("torch", minversion="2.6")
    table = wb.compare(shared_files / "segmenter/a.pt", shared_files / "segmenter/b.pt").table
    assert table.filter(pl.col("path").str.starts_with("['model']"))["differing"].sum() == 2887


@pytest.mark.parametrize("save", [save_npz, save_torch, save_old_torch, save_safetensors, save_parquet])
def test_a_second_save_in_a_file_is_not_passed_over(save, files):
    saves = []
    for value in (1.0, 2.0, 3.0):
        save({"x": np.array([value])}, files[0])
        saves.append(files[0].read_bytes())
    for path, second in zip(files, saves[1:], strict=True):
        path.write_bytes(saves[0] + second)
    with pytest.raises(wb.WorkbenchError, match="Cannot read"):
        wb.compare(*files)


def test_opaque_bytes_and_the_names_of_an_enum_in_hdf5(files):
    h5py = pytest.importorskip("h5py")
    for n, path in enumerate(files):
        with h5py.File(path, "w") as file:
            file["blob"] = np.void(bytes([7, n]))
            file.create_dataset("phase", data=[0], dtype=h5py.enum_dtype({("solid", "gas")[n]: 0}))
    assert set(wb.compare(*files).table["path"]) == {"['blob']", "['phase/enum']"}
