"""Folders of checkpoints, as their libraries write them."""

import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from workbench.core.files import file_labels
from workbench.formats.checkpoints import is_binary, kind_of, read_checkpoint
from workbench.measure.comparing import folders

X = np.arange(1, 9, dtype=np.float32)
LOG = "step 1 loss 2.5 elapsed {}\nstep 2 loss {} elapsed 9\n"


def results(folder):
    files = [path for path in folder.rglob("*") if path.is_file() and kind_of(path) == "arrays"]
    return {path.relative_to(folder): read_checkpoint(path, as_digests=True).results for path in files}


def write(folder, files):
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def verdicts(diff):
    return {file.name: file.verdict for file in diff.files}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("library", "settings", "weight", "log"),
    [
        (
            "transformers",
            {"checkpoint-4/training_args.bin:output_dir", "checkpoint-4/rng_state.pth:python"},
            "['final/model.safetensors']['transformer.wte.weight']",
            "checkpoint-4/trainer_state.json",
        ),
        (
            "lightning",
            {"lightning_logs/version_0/hparams.yaml:out"},
            "['lightning_logs/version_0/checkpoints/last.ckpt']['state_dict']['layer.bias']",
            "lightning_logs/version_0/metrics.csv",
        ),
    ],
    ids=["transformers", "lightning"],
)
def test_real_training_runs(library, settings, weight, log, tmp_path):
    if not all(map(importlib.util.find_spec, [library, "accelerate" if library == "transformers" else "torch"])):
        pytest.skip(f"needs {library}")
    command = [sys.executable, "-m", "tests.execution.targets.training_runs", library, tmp_path]
    subprocess.run(command, check=True, cwd=Path(__file__).parents[3], env=os.environ | {"HF_HUB_OFFLINE": "1"})
    a, b, c = (tmp_path / run for run in "abc")
    sound, faulty = wb.compare(a, b), wb.load(wb.compare(a, c).save(tmp_path / "d.wb"))
    assert sound.equal, [file for file in sound.files if file.verdict != "equal"]
    assert settings <= {change.key for change in sound.settings}
    assert weight in faulty.table["path"]
    assert faulty.logs[log].first_step in (0, 1)
    assert (faulty.within(atol=1e-9), faulty.inconclusive) == (False, None)
    report = faulty.to_html(tmp_path / "r.html").read_text(encoding="utf-8")
    assert "hf_madeup" not in report
    assert str(tmp_path) not in report
    first, second = results(a), results(b)
    assert all(first[name] == second[name] for name in first.keys() & second.keys())
    assert second != results(c)


def shards(folder, tensors, per_shard):
    save_file = pytest.importorskip("safetensors.numpy").save_file
    folder.mkdir()
    shard_of = {name: f"model-{place // per_shard}.safetensors" for place, name in enumerate(tensors)}
    for shard in set(shard_of.values()):
        save_file({name: tensors[name] for name in tensors if shard_of[name] == shard}, folder / shard)
    (index := folder / "model.safetensors.index.json").write_text(json.dumps({"metadata": {}, "weight_map": shard_of}))
    return index


def test_an_index_stands_for_its_shards(tmp_path):
    a = shards(tmp_path / "a", {"v": X, "w": X}, 1)
    b = shards(tmp_path / "b", {"v": X, "w": X}, 2)
    c = shards(tmp_path / "c", {"v": X, "w": X + 1}, 1)
    assert wb.compare(a, b).equal
    assert wb.compare(a.parent, b.parent).equal
    assert wb.compare(a, c).table["path"].to_list() == ["['w']"]
    assert np.array_equal(wb.read_output(c)["w"], X + 1)
    assert read_checkpoint(c).refers_to == sorted(c.parent.glob("*.safetensors"))
    (c.parent / "model-1.safetensors").unlink()
    with pytest.raises(wb.WorkbenchError, match=r"model-1\.safetensors, which is missing"):
        wb.compare(c, c)
    assert "which is missing" in wb.compare(a.parent, c.parent).files[0].detail
    assert wb.compare(c.parent, c.parent).inconclusive


@pytest.mark.filterwarnings("ignore")
def test_a_distributed_checkpoint(tmp_path):
    torch, checkpoint = pytest.importorskip("torch"), pytest.importorskip("torch.distributed.checkpoint")
    like_an_end = torch.tensor([*bytes(40), *b"PK\5\6", *bytes(40)], dtype=torch.uint8)
    for run, (value, step) in {"a": (0, 4), "b": (0, 4), "c": (1, 4), "d": (0, 5)}.items():
        state = {"model": {"w": torch.tensor(X + value).bfloat16(), "e": like_an_end}, "step": step}
        state |= {"args": {"out": f"/scratch/{run * ord(run)}"}, "rng": torch.manual_seed(ord(run)).get_state()}
        checkpoint.save(state, checkpoint_id=tmp_path / run, no_dist=True)
    a, b, c, d = (tmp_path / run for run in "abcd")
    assert wb.compare(a, b).equal
    assert wb.compare(d / ".metadata", state).equal
    assert [wb.compare(a, other).first_path for other in (c, d)] == [
        "['.metadata']['model']['w']",
        "['.metadata']['step']",
    ]
    assert [results(a) == results(other) for other in (b, c, d)] == [True, False, False]
    os.truncate(part := next(b.glob("*.distcp")), part.stat().st_size - 9)
    with pytest.raises(wb.WorkbenchError, match="cut short"):
        read_checkpoint(part)
    assert "cut short" in wb.compare(a, b).files[0].detail


TWO_RANKS = """
import sys, torch, torch.distributed as dist, torch.distributed.checkpoint as checkpoint
from torch.distributed.tensor import Shard, distribute_tensor
rank, folder = int(sys.argv[1]), sys.argv[2]
dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
mesh, whole = dist.init_device_mesh("cpu", (2,)), torch.arange(15.0).reshape(3, 5)
for axis in (0, 1):
    state = {"w": distribute_tensor(whole, mesh, [Shard(axis)])}
    checkpoint.save(state, checkpoint_id=f"{folder}/{axis}")
torch.save(distribute_tensor(whole, mesh, [Shard(0)])[:], f"{folder}/rank{rank}.pt")
dist.destroy_process_group()
"""


@pytest.mark.slow
def test_chunks_of_two_ranks_are_put_together(tmp_path):
    pytest.importorskip("torch.distributed.tensor")
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    ranks = [subprocess.Popen([sys.executable, "-c", TWO_RANKS, rank, tmp_path], env=environment) for rank in "01"]
    try:
        assert [rank.wait(120) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    assert len(list((tmp_path / "1").glob("*.distcp"))) == 2
    assert np.array_equal(wb.read_output(tmp_path / "1/.metadata")["w"], np.arange(15).reshape(3, 5))
    assert wb.compare(tmp_path / "0", tmp_path / "1").equal
    assert not wb.compare(tmp_path / "rank0.pt", tmp_path / "rank1.pt").equal


@pytest.mark.parametrize(
    ("name", "a", "b", "read_as", "verdict"),
    [
        ("train.log", LOG.format(3, 2.1), LOG.format(4, 2.1), "log", "equal"),
        ("train.log", LOG.format(3, 2.1), LOG.format(3, 2.2), "log", "different"),
        ("words.txt", "cat\n", "dog\n", "log", "different"),
        ("words.txt", "", "dog\n", "log", "different"),
        ("image.png", b"\x89PNG\0\1\2\3", b"\x89PNG\0\1\2\4", "bytes", "different"),
        ("cut.safetensors", b"\0\1", b"\0\2", "bytes", "different"),
        ("cut.safetensors", b"\0\1", b"\0\1", "bytes", "equal"),
        ("config.json", '{"_name_or_path": "a"}', '{"_name_or_path": "b"}', "settings", "equal"),
        ("config.json", '{"best_loss": 1.5}', '{"best_loss": 2.5}', "settings", "different"),
        ("hparams.yaml", "tags:\n- a\nlr: 1\n", "tags:\r\n- b\r\nlr: 2\r\n", "settings", "equal"),
        ("args.yaml", "val_loss: 1.5\n", "val_loss: 2.5\n", "settings", "different"),
        ("best_config.json", '{"lr": 1.5}\n', '{"lr": 2.5}\n', "log", "different"),
    ],
)
def test_every_file_is_compared(name, a, b, read_as, verdict, tmp_path):
    diff = wb.compare(write(tmp_path / "a", {name: a, "same": "1"}), write(tmp_path / "b", {name: b, "same": "1"}))
    assert (name, read_as, verdict) in [(file.name, file.read_as, file.verdict) for file in diff.files]
    assert diff.equal == diff.within() == (verdict == "equal")
    assert diff.equal or name in diff.summary


def test_lone_files_dated_names_and_links(tmp_path):
    a = write(tmp_path / "a", {"2025-01-02_10-00-00/out.txt": "1", "best_0.91.txt": "x", "only/deep/x.csv": "1"})
    b = write(tmp_path / "b", {"2025-01-03_11-30-00/out.txt": "1", "best_0.85.txt": "x", "extra.dat": "1"})
    for folder in (a, b):
        (folder / "up").symlink_to(folder)
        (folder / "broken").symlink_to("absent")
    assert verdicts(wb.compare(a, b)) == {
        "2025-01-02_10-00-00/out.txt": "equal",
        "best_0.91.txt": "inconclusive",
        "broken": "inconclusive",
        "only/deep/x.csv": "different",
        "extra.dat": "different",
    }


def test_ignore_takes_files_keys_and_columns(tmp_path):
    for run, folder in enumerate([a := tmp_path / "a", b := tmp_path / "b"]):
        write(folder, {"train.log": LOG.format(3, 2.1 + run / 100) + "step 3 lr 1\n", "state.raw": (X + run).tobytes()})
        np.savez(folder / "model.npz", w=X, **{"ema.w": X + run, "schema": X})
    assert wb.compare(a, b, ignore=["*.raw", "ema", "loss"]).equal
    assert wb.compare(a, b, ignore=["*.raw", "ema", "loss"]).ignored == ["state.raw", "model.npz:ema.w"]
    assert wb.compare(a, b, ignore="nothing").notes == ["Nothing that was read matches 'nothing'."]
    assert [wb.compare(a, b, dtype=dtype).within(atol=1) for dtype in (None, "float32")] == [False, True]
    with pytest.raises(wb.WorkbenchError, match="nothing is left"):
        wb.compare(a, b, ignore="*")


def test_folders_that_are_refused(tmp_path, monkeypatch):
    with pytest.raises(wb.WorkbenchError, match="hold no files"):
        wb.compare(tmp_path, tmp_path)
    monkeypatch.setattr(folders, "MAX_FILES", 1)
    with pytest.raises(wb.WorkbenchError, match="the limit"):
        wb.compare(write(tmp_path, {"a": "", "b": ""}), tmp_path)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i2", "i4", "i8", "u1"])
@pytest.mark.parametrize("values", [np.arange(999), np.linspace(0.5, 1, 999), np.sin(np.arange(999)) * 100])
def test_raw_values_are_binary(dtype, values, tmp_path):
    values.astype(dtype).tofile(tmp_path / "a")
    assert is_binary(tmp_path / "a")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "cp1252"])
def test_text_is_not_binary(encoding, tmp_path):
    (tmp_path / "a").write_text("step 1 | température 2.5 | 3 µs\n" * 9, encoding=encoding)
    assert not is_binary(tmp_path / "a")


@pytest.mark.parametrize(
    ("paths", "labels"),
    [
        ("/x/a.log /y/b.log", "a.log b.log"),
        ("/x/a/t.log /x/b/t.log /x/b/u.log", "a/t.log b/t.log u.log"),
        ("/x/a/ckpt/500/m.pt /x/b/ckpt/500/m.pt", "a/…/m.pt b/…/m.pt"),
        ("/x/a/1/m.pt /x/a/2/m.pt /x/b/2/m.pt", "1/m.pt a/2/m.pt b/2/m.pt"),
        ("/home/one/t.log /home/two/t.log", "t.log (file 1) t.log (file 2)"),
    ],
)
def test_files_of_one_name_are_named_by_their_folders(paths, labels):
    assert " ".join(file_labels([*map(Path, paths.split())])) == labels
