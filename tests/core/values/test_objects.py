"""Outputs that are more than containers of arrays: each part of them counts, or is named as left out."""

import collections
import dataclasses
import datetime
import functools
import io
import threading
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from scipy import sparse

import workbench as wb
from workbench.testing import verdict

X = np.arange(6.0)


class Node:
    def __init__(self, **attributes):
        vars(self).update(attributes)

    def method(self):
        pass


class Slotted:
    __slots__ = ("__extra__",)

    def __init__(self, value):
        self.__extra__ = value


class Counting:
    def __init__(self, calls):
        functools.update_wrapper(self, abs)
        self.calls = calls

    def __call__(self):
        pass


@dataclasses.dataclass
class Fields:
    kept: object


def with_attribute(value, extra):
    value.extra = extra
    return value


def neighbours(n):
    nodes = [Node(value=n + at) for at in range(12)]
    for node in nodes:
        node.others = set(nodes) - {node}
    return set(nodes)


def assert_counts(make):
    """Equal values that are made anew compare equal, and unequal ones do not."""
    steady = wb.repeat(make, (0,), runs=3)
    assert steady.reproducible
    assert "Not compared" not in steady.summary
    assert not wb.repeat(lambda numbers: make(next(numbers)), (iter((0, 1)),), runs=2).reproducible


OBJECTS = {
    "set": lambda n: {"a", (2, n), frozenset({1.5, None}), None},
    "objects that hold each other in sets": neighbours,
    "date": lambda n: datetime.date(2020, 1, 1 + n),
    "duration": lambda n: datetime.timedelta(microseconds=n),
    "namespace": lambda n: SimpleNamespace(a=X + n),
    "slots": Slotted,
    "class": lambda n: (Node, SimpleNamespace)[n](a=1),
    "beside a dataclass's fields": lambda n: with_attribute(Fields(X), n),
    "beside a dict's items": lambda n: with_attribute(collections.OrderedDict(a=1), n),
    "object as a key": lambda n: Node(table={Node(a=n): 1}),
    "bound method": lambda n: Node(callback=Node(a=n).method),
    "partial": lambda n: Node(callback=functools.partial(np.add, n)),
    "decorator with state": lambda n: Node(callback=Counting(n)),
    "compiled class": lambda n: io.StringIO(str(n)),
    "polars values": lambda n: pl.DataFrame({"a": [None, (0.0, -0.0)[n]], "b": ["x", None]}),
    "polars names": lambda n: pl.DataFrame(schema={f"a{n}": pl.Int8}),
    "polars nulls": lambda n: pl.Series([[None, 1], [1, None]][n]),
    "polars strings": lambda n: pl.Series([["a\nb", "c"], ["a", "b\nc"]][n]),
    "polars categories": lambda n: pl.Series([f"a{n}", None], dtype=pl.Categorical),
    "polars dates": lambda n: pl.Series([datetime.date(2020, 1, 1 + n)]),
    "polars lists": lambda n: pl.Series([[[1.0], [], [2.0]], [[1.0], [2.0], []]][n]),
    "polars structs": lambda n: pl.Series([{"a": 1.0, "b": [n]}, None]),
}


@pytest.mark.parametrize("name", OBJECTS)
def test_each_part_counts(name):
    assert_counts(OBJECTS[name])


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "dia", "lil", "dok"])
def test_sparse_values_and_places_count(layout):
    assert_counts(lambda n: sparse.csr_array(np.eye(2) * (1 + n)).asformat(layout))
    assert_counts(lambda n: sparse.csr_array(np.roll(np.eye(2), n, 0)).asformat(layout))


PANDAS = {
    "values": lambda pd, n: pd.DataFrame({"a": [(0.0, -0.0)[n]], "b": ["x"]}),
    "index": lambda pd, n: pd.Series([1], index=[n]),
    "levels": lambda pd, n: pd.Series([1], index=pd.MultiIndex.from_tuples([("a", n)])),
    "name of the index": lambda pd, n: pd.Series([1]).rename_axis(f"a{n}"),
    "unit of the index": lambda pd, n: pd.DatetimeIndex(np.array([1], ("M8[s]", "M8[ms]")[n])),
    "order of columns": lambda pd, n: pd.DataFrame([[1, 1]], columns=list(("ab", "ba")[n])),
    "repeated names": lambda pd, n: pd.DataFrame([[n, 1]], columns=["a", "a"]),
    "categories": lambda pd, n: pd.Series([f"a{n}"], dtype="category"),
    "ordered": lambda pd, n: pd.Categorical(["a"], ordered=bool(n)),
    "nullable": lambda pd, n: pd.Series([(0, None)[n]], dtype="Int64"),
    "strings": lambda pd, n: pd.Series(["a", ("<NA>", None)[n]], dtype="string"),
    "dates": lambda pd, n: pd.Series(pd.to_datetime([n, None], utc=True)),
    "arrays in cells": lambda pd, n: pd.Series([n * (np.arange(2000) == 1000)]),
}


@pytest.mark.parametrize("name", PANDAS)
def test_each_part_of_a_pandas_frame_counts(name):
    assert_counts(functools.partial(PANDAS[name], pytest.importorskip("pandas")))


def test_a_frames_floats_have_distances():
    diff = wb.compare(pl.DataFrame({"a": [0.1, 0.1]}), pl.DataFrame({"a": [0.1, np.nextafter(0.1, 1)]}))
    assert (diff.first_path, diff.first_index, diff.max_ulp) == ("['a']", 1, 1)


def test_an_optimizers_state_counts():
    torch = pytest.importorskip("torch")

    def make(n):
        weights = [torch.nn.Parameter(torch.zeros(2)) for _ in range(2)]  # as keys, they print alike
        optimizer = torch.optim.SGD(weights, lr=0.1)
        optimizer.state[weights[0]]["momentum_buffer"] = torch.full((2,), n)
        optimizer.state[weights[1]]["momentum_buffer"] = torch.zeros(2)
        return optimizer

    assert_counts(make)
    assert_counts(lambda n: with_attribute(torch.ones(1), n))


def test_a_jitted_function_counts_as_code():
    jax = pytest.importorskip("jax")
    assert_counts(lambda n: Node(key=jax.random.key(n), apply=jax.jit(lambda x: x)))


def test_what_cannot_be_compared_is_named_beside_each_verdict(tmp_path):
    def make(scale=1):
        return Node(value=1.0, lock=threading.Lock(), scaled=lambda x: scale * x)

    study = wb.repeat(make, runs=2)
    study.save(tmp_path / "study.wb")
    for sentence in (
        study.summary,
        wb.load(tmp_path / "study.wb").summary,
        wb.compare(make(), make()).summary,
        wb.sweep(make, over={"scale": [1, 2]}, runs=2).summary,
        verdict.passed(study, None),
    ):
        assert sentence.endswith(". Not compared: output.lock (lock) and output.scaled (function).")


@pytest.mark.parametrize(
    ("output", "message"),
    [
        (Node(lock=threading.Lock()), "output is a Node"),
        (Node(), "output is a Node"),
        ([1, {object()}], r"output\[1\]\[0\] is a object"),
        ({"a": iter(X)}, r"output\['a'\] is a iterator"),
        (pl.LazyFrame({"a": X}), "collect"),
    ],
    ids=range(5),
)
def test_an_output_with_nothing_to_compare_is_refused(output, message):
    with pytest.raises(wb.WorkbenchError, match=message):
        wb.repeat(lambda: output)


@pytest.mark.parametrize(
    ("make", "items"),
    [
        (collections.UserDict, {}),
        (collections.UserDict, {"a": X}),
        (collections.ChainMap, {"a": X}),
        (collections.Counter, {"a": 2}),
    ],
)
def test_how_a_mapping_keeps_its_items_is_no_part_of_the_digest(make, items):
    assert wb.repeat(make, (items,), runs=1).digest == wb.repeat(dict, (items,), runs=1).digest
