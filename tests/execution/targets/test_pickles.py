"""Pickles and `torch.save` with any classes in them: what is read, and what counts."""

import argparse
import collections
import dataclasses
import datetime
import enum
import os
import pickle
import random
import subprocess
import sys
import types
from contextlib import suppress
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import workbench as wb
from tests.measure.traces.fuzz import damaged
from workbench.core.values.outputs import flatten
from workbench.formats.checkpoints import kind_of, read_checkpoint

X = np.arange(6, dtype=np.float32).reshape(2, 3)
Score = collections.namedtuple("Score", "loss step")


class Holder:
    def __init__(self, **attributes):
        vars(self).update(attributes)


class ModelConfig(Holder):
    pass


class Slotted:
    __slots__ = ("value",)

    def __init__(self, value):
        self.value = value


class OwnState(Holder):
    def __getstate__(self):
        return [self.value, 1]


class OwnDict(dict):
    pass


class OwnList(list):
    pass


class Quantity:
    """Pickled as subclasses of NumPy's array often are."""

    def __init__(self, unit):
        self.unit = unit

    def __reduce__(self):
        function, args, state = X.__reduce__()
        return function, args, (*state, self.unit)


class Phase(enum.Enum):
    SOLID = 0
    GAS = 1


@dataclasses.dataclass
class TrainState:
    step: int


class Calls:
    def __init__(self, function, *args):
        self.recipe = function, args

    def __reduce__(self):
        return self.recipe


def dump(value, path, protocol=4):
    path.write_bytes(pickle.dumps(value, protocol))


def torch_save(value, path, **options):
    pytest.importorskip("torch").save(value, path, **options)


def old_torch_save(value, path):
    torch_save(value, path, _use_new_zipfile_serialization=False)


@pytest.fixture(params=[dump, torch_save])
def compared(request, tmp_path):
    """Saves `make(0)` and `make(1)` beside equal weights. Both ways to read them must agree."""

    def compare(make):
        paths = [tmp_path / "a", tmp_path / "b"]
        for run, path in enumerate(paths):
            request.param({"w": X, **make(run)}, path)
        diff = wb.compare(*paths)
        a, b = (read_checkpoint(path, as_digests=True) for path in paths)
        assert (a.results == b.results) == diff.equal
        assert bool(a.doubtful) == bool(diff.inconclusive)
        assert wb.compare(paths[0], paths[0]).equal
        return diff

    return compare


def circle(value):
    parent = Holder(value=value)
    parent.children = [Holder(parent=parent), Holder(parent=parent)]
    parent.table = {"owner": parent}
    parent.table["itself"] = parent.table
    return parent


def shared(value):
    schedule = Holder(count=value)
    return {"args": argparse.Namespace(schedule=schedule), "schedule": schedule}


RESULTS = {
    "in a class": lambda n: {"ema": Holder(inner=[[Holder(shadow=X + n)]])},
    "array among arguments": lambda n: {"args": argparse.Namespace(class_weights=X + n)},
    "array in a config": lambda n: {"hyper_parameters": {"x": ModelConfig(scale=np.array(n))}},
    "long list in a config": lambda n: {"config": {"order": [n, *range(40)]}},
    "best loss": lambda n: {"best_loss": 0.5 + n},
    "best among arguments": lambda n: {"args": argparse.Namespace(best_acc1=0.5 + n)},
    "results in a namespace": lambda n: {"r": argparse.Namespace(val_loss=0.5 + n)},
    "metrics among arguments": lambda n: {"cfg": {"metrics": {"custom": 0.5 + n}}},
    "step among arguments": lambda n: {"args": argparse.Namespace(global_step=n)},
    "found by a search": lambda n: {"best_config": {"lr": 0.1 + n}},
    "spins": lambda n: {"config": [1, -1, n]},
    "an optimizer called opt": lambda n: {"opt": {"param_groups": [{"lr": 0.1 + n}]}},
    "scheduler": lambda n: {"scheduler": Holder(last_epoch=n)},
    "also among arguments": shared,
    "dataclass": lambda n: {"state": TrainState(n)},
    "simple namespace": lambda n: {"state": types.SimpleNamespace(value=n)},
    "named tuple": lambda n: {"score": Score(0.5 + n, 1)},
    "slots": lambda n: {"x": Slotted(X + n)},
    "own state": lambda n: {"x": OwnState(value=X + n)},
    "own dict": lambda n: {"x": OwnDict(value=X + n)},
    "own list": lambda n: {"x": OwnList([X + n])},
    "arguments of a call": lambda n: {"x": Calls(Holder, X + n)},
    "deque": lambda n: {"x": collections.deque([X + n], 3)},
    "counter": lambda n: {"x": collections.Counter(a=n)},
    "default dict": lambda n: {"x": collections.defaultdict(list, a=[X + n])},
    "keyed by objects": lambda n: {"x": {Holder(): X + n, Holder(): X}},
    "in a key": lambda n: {"x": {Holder(value=X + n): 1}},
    "in a set": lambda n: {"x": {Holder(value=X + n)}},
    "enum": lambda n: {"phase": Phase(n)},
    "bytes": lambda n: {"config": {"blob": bytes([200, n])}},
    "circle": lambda n: {"x": circle(X + n)},
    "text": lambda n: {"output": f"and/or {n}"},
    "order of files": lambda n: {"files": [Path(f"/data/{n}.jpg"), Path("/data/9.jpg")]},
    "records of files": lambda n: {"seen": [{"path": f"/data/{n}.jpg"}]},
    "predicted date": lambda n: {"predicted_date": f"2024-01-0{n + 1}"},
    "error in seconds": lambda n: {"val_mae_seconds": 1.5 + n},
    "a generator that is a model": lambda n: {"generator": {"weight": X + n}},
    "bytes as many as a generator's": lambda n: {"mask": np.full(5056, n, np.uint8)},
    "score of a kept checkpoint": lambda n: {"best_k_models": {"run/a.ckpt": 0.5 + n}},
    "long history": lambda n: {"history": [{"loss": 0.5 + n * (step == 7), "note": "x"} for step in range(1001)]},
    "configs that a search drew": lambda n: {"trials": [{"config": {"lr": 0.1 + n}}]},
    "shuffled choices": lambda n: {"options": ["ab"[n], "ba"[n]]},
    "confidences": lambda n: {"conf": {"cat": 0.5 + n}},
    "users": lambda n: {"user": n},
    "commands in records": lambda n: {"actions": [{"command": f"turn {n}"}]},
    "as large as a date": lambda n: {"current": 1.7e9 + n},
    "keyed by samples": lambda n: {"labels": {f"data/{n}.pt": 1}},
    "array with its own state": lambda n: {"x": Quantity(n)},
    "masked": lambda n: {"x": np.ma.masked_equal(X, n)},
}

SETTINGS = {
    "args.lr": lambda n: {"args": argparse.Namespace(lr=0.1 + n, loss="mse")},
    "opt.seed": lambda n: {"opt": argparse.Namespace(seed=n)},
    "args.loss_weight": lambda n: {"args": {"loss_weight": n}},
    "args.start_epoch": lambda n: {"args": {"start_epoch": n}},
    "model.c.layers": lambda n: {"model": Holder(c=ModelConfig(layers=[1, n]))},
    "config.extra": lambda n: {"config": {"a": 1, "extra": 2} if n else {"a": 1}},
    "output_dir": lambda n: {"output_dir": f"run_{n}"},
    "data": lambda n: {"data": Path(f"/scratch/{n}")},
    "resume": lambda n: {"resume": "runs/a/last.pt" if n else None},
    "date": lambda n: {"date": datetime.datetime(2025, 1, 1 + n, tzinfo=datetime.UTC)},
    "saved_at": lambda n: {"saved_at": 1.7e9 + n},
    "elapsed": lambda n: {"elapsed": np.float64(1.5 + n)},
    "history.0.train_runtime": lambda n: {"history": [{"loss": 1.0, "train_runtime": 1.5 + n}]},
    "log.elapsed": lambda n: {"log": [{"loss": 1.0, "elapsed": step + n} for step in range(1001)]},
    "wandb_id": lambda n: {"wandb_id": f"x{n}"},
    "best_k_models.keys()": lambda n: {"best_k_models": {f"run{n}/a.ckpt": 0.5}},
    "rng.0": lambda n: {"rng": [random.Random(n).getstate()]},
    "python": lambda n: {"python": random.Random(n)},
    "numpy": lambda n: {"numpy": np.random.RandomState(n).get_state()},
    "state": lambda n: {"state": np.random.default_rng(n).bit_generator.state},
    "sampler.g": lambda n: {"sampler": Holder(g=np.random.default_rng(n))},
    "legacy": lambda n: {"legacy": np.random.RandomState(n)},
}


@pytest.mark.parametrize("case", RESULTS)
def test_a_result_counts_wherever_it_is(case, compared):
    diff = compared(RESULTS[case])
    assert (diff.equal, diff.inconclusive) == (False, None)


@pytest.mark.parametrize("key", SETTINGS)
def test_a_setting_is_listed_and_does_not_count(key, compared):
    diff = compared(SETTINGS[key])
    assert diff.equal
    assert [change.key for change in diff.settings] == [key]


def test_what_may_be_a_timing_is_inconclusive_alone(compared, tmp_path):
    assert "time" in compared(lambda n: {"time": 1.5 + n}).inconclusive
    assert "out" in compared(lambda n: {"out": f"run_{n}"}).inconclusive
    for run in (0, 1):
        dump({"time": 1.5 + run, "loss": run}, tmp_path / f"{run}.pkl")
    assert wb.compare(tmp_path / "0.pkl", tmp_path / "1.pkl").inconclusive is None


def test_a_token_reaches_no_report_and_no_saved_result(compared, tmp_path):
    def make(n):
        return {
            "args": argparse.Namespace(hub_token=f"hf_madeup{n}"),
            "secret": f"madeup{n}",
            "cmd": "x --token madeup",
        }

    diff = compared(make)
    assert "madeup" not in diff.to_html(tmp_path / "r.html").read_text(encoding="utf-8")
    assert "madeup" not in repr([diff.settings, diff.a, diff.b, read_checkpoint(tmp_path / "a")])


ARRAYS = [
    X,
    X.T,
    np.arange(24.0).reshape(2, 3, 4).transpose(1, 0, 2),
    X.astype(">i2"),
    X.astype(ml_dtypes.bfloat16),
    np.zeros((0, 2)),
    np.float32(1.5),
    np.array(["ab", "c"]),
    np.array([5], "datetime64[ms]"),
    np.array([(1, [2, 3])], [("a", "i4"), ("b", "f8", 2)]),
    np.array([[None, "a"], [1, 2.5]], object),
]


@pytest.mark.parametrize("protocol", range(6))
def test_numpy_values_come_back_as_they_were(protocol, tmp_path):
    dump(ARRAYS, path := tmp_path / "a.pkl", protocol)
    for read, array in zip(wb.read_output(path), pickle.loads(path.read_bytes()), strict=True):
        assert (read.dtype.name, read.shape) == (array.dtype.name, array.shape)
        assert np.array_equal(read, array)


@pytest.mark.parametrize("save", [dump, torch_save, old_torch_save])
@pytest.mark.filterwarnings("ignore")
def test_tensors_are_read_as_pytorch_holds_them(save, tmp_path):
    torch = pytest.importorskip("torch")
    x = torch.linspace(-1, 1, 24).reshape(4, 6)
    tagged = x.clone()
    tagged.scale = torch.ones(1)
    tensors = {
        "views": [x, x.T, x[1:, ::2], x[0].expand(3, 6), x[2, 3], x[:0]],
        "types": [x.bfloat16(), x.double(), x > 0, x.to(torch.int8)],
        "lazy": [torch.complex(x, x).conj(), torch.complex(x, x).conj().imag],
        "sparse": [x.to_sparse(), x.to_sparse_csr(), x.to_sparse_csc()],
        "quantized": torch.quantize_per_tensor(x, 0.03, 2, torch.qint8),
        "by channel": torch.quantize_per_channel(x, torch.full((6,), 0.03), torch.arange(6), 1, torch.qint8),
        "tagged": tagged,
        "module": torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2)),
    }
    if save is not dump:
        tensors["newer types"] = [x.to(torch.float8_e5m2), x.abs().to(torch.uint16)]
    save(tensors, path := tmp_path / "a")
    diff = wb.compare(path, tensors)
    assert diff.equal, (diff.structure_changes, diff.table)
    assert wb.compare(path, wb.read_output(path)).equal
    results = read_checkpoint(path).results
    path.unlink()
    assert np.array_equal(results["module.0.weight"], tensors["module"][0].weight.detach())
    assert len(flatten(results)) == len(results)


def test_read_output_gives_tensors_beside_other_classes(tmp_path):
    torch = pytest.importorskip("torch")
    torch.save({"w": torch.ones(2).bfloat16(), "args": argparse.Namespace(lr=0.1)}, tmp_path / "a.pt")
    output = wb.read_output(tmp_path / "a.pt")
    assert torch.equal(output["w"], torch.ones(2).bfloat16())
    assert output["args"].lr == 0.1


@pytest.mark.filterwarnings("ignore")
def test_torchscript_with_its_constants(tmp_path):
    torch = pytest.importorskip("torch")
    paths = [tmp_path / "a.pt", tmp_path / "b.pt"]
    for run, path in enumerate(paths):
        constant = torch.full((2,), float(run))
        torch.jit.trace(lambda x, constant=constant: x + constant, torch.ones(2)).save(str(path))
    assert "['constants'][0]" in wb.compare(*paths).table["path"]


def test_pytorchs_generator_states_are_only_listed(tmp_path):
    torch = pytest.importorskip("torch")
    for run in (0, 1):
        generator = torch.Generator().manual_seed(run)
        states = {"cpu": generator.get_state(), "cuda": [torch.full((16,), run, dtype=torch.uint8)], "g": generator}
        torch.save(states, tmp_path / f"{run}.pth")
    diff = wb.compare(tmp_path / "0.pth", tmp_path / "1.pth")
    assert (diff.equal, [change.key for change in diff.settings]) == (True, ["cpu", "cuda.0", "g"])


def test_comparing_imports_neither_pytorch_nor_safetensors(tmp_path):
    torch = pytest.importorskip("torch")
    torch.save({"w": torch.ones(2)}, tmp_path / "a.pt")
    pytest.importorskip("safetensors.torch").save_file({"w": torch.ones(2)}, tmp_path / "b")
    code = "import sys, pathlib, workbench as wb; sys.modules['torch'] = sys.modules['safetensors'] = None\n"
    code += "print(wb.compare(*map(pathlib.Path, sys.argv[1:])).equal, wb.read_output(sys.argv[1])['w'])"
    printed = subprocess.check_output([sys.executable, "-c", code, tmp_path / "a.pt", tmp_path / "b"], text=True)
    assert printed == "True [1. 1.]\n"


@pytest.mark.parametrize("protocol", [0, 2, 5])
def test_no_code_is_run(protocol, tmp_path):
    content = np.array([Calls(os.mkdir, str(tmp_path / "made"))], object)
    dump(content, tmp_path / "a.pkl", protocol)
    np.save(tmp_path / "a.npy", content)
    np.savez(tmp_path / "a.npz", content)
    for path in list(tmp_path.iterdir()):
        assert "mkdir" in repr(wb.read_output(path))
    assert not (tmp_path / "made").exists()


def test_every_dump_in_a_file_counts(tmp_path):
    for run in (0, 1):
        (tmp_path / f"{run}").write_bytes(pickle.dumps({"x": X}) + pickle.dumps({"x": X + run}))
    assert wb.compare(tmp_path / "0", tmp_path / "1").first_path == "[1]['x']"


def test_a_dict_that_numpy_saved(tmp_path):
    for run in (0, 1):
        np.save(tmp_path / f"{run}.npy", {"x": X + run, "log_dir": f"run{run}"})
    diff = wb.compare(tmp_path / "0.npy", tmp_path / "1.npy")
    assert (diff.table["path"].to_list(), diff.settings[0].key) == (["['x']"], "log_dir")


def test_keys_that_read_alike_are_all_kept(tmp_path):
    dump({"a.b": 1, "a": {"b": 2}}, tmp_path / "a.pkl")
    assert sorted(read_checkpoint(tmp_path / "a.pkl").results.values()) == [1, 2]


def test_raw_numbers_are_no_pickle(tmp_path):
    (tmp_path / "a.bin").write_bytes(b"\x80\x02" + X.tobytes())
    assert kind_of(tmp_path / "a.bin") == "other"


def test_a_damaged_pickle_raises_only_our_error(tmp_path):
    content = pickle.dumps(
        {name: make(0) for name, make in RESULTS.items() if not name.startswith(("bytes", "long"))}, 2
    )
    (path := tmp_path / "a.pkl").write_bytes(content[:-1])
    with pytest.raises(wb.WorkbenchError, match="cut short"):
        read_checkpoint(path)
    for seed in range(100):
        path.write_bytes(damaged(content, random.Random(seed)))
        with suppress(wb.WorkbenchError):
            read_checkpoint(path)
