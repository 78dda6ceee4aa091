"""A graph network's forward pass with two faults, for the investigation in notebook 06."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from workbench import Location, ops
from workbench.cases.experiments import Experiments
from workbench.core.arrays import Array
from workbench.core.devices import Device, require_cupy, resolve_device
from workbench.diagnosis.causes.verb import diagnose
from workbench.diagnosis.locate.verb import locate
from workbench.measure.repeat import repeat

NODES, EDGES, WIDTH, LAYERS = 512, 1 << 16, 16, 3
ISOLATED = 3  # the last nodes have no incoming edge


class Graph(NamedTuple):
    source: Array
    target: Array
    degree: Array


def sum_messages(graph: Graph, features: Array) -> Array:
    total = np.zeros_like(features)
    np.add.at(total, graph.target, features[graph.source])
    return total


def average(graph: Graph, total: Array) -> Array:
    mean = np.empty_like(total)
    linked = graph.degree > 0
    mean[linked] = total[linked] / graph.degree[linked, None]
    return mean


def embed(
    graph: Graph,
    features: Array,
    weights: Array,
    sum_messages: Callable[[Graph, Array], Array] = sum_messages,
    average: Callable[[Graph, Array], Array] = average,
) -> Array:
    for layer in weights:
        mean = average(graph, sum_messages(graph, features))
        features = np.tanh(features + mean @ layer)
    return features


def sum_messages_exactly(graph: Graph, features: Array) -> Array:
    return ops.scatter_add(graph.target, features[graph.source], len(features))


def average_or_zero(graph: Graph, total: Array) -> Array:
    return total / np.maximum(graph.degree, 1)[:, None]


FIRST_FIX: dict[str, Any] = {"sum_messages": sum_messages_exactly}
BOTH_FIXES = {"sum_messages": sum_messages_exactly, "average": average_or_zero}


def arguments(device: Device = "auto") -> tuple[Graph, Array, Array]:
    """A random graph, its nodes' features and the layers' weights."""
    xp: Any = require_cupy("The pipeline") if resolve_device(device) == "gpu" else np
    random = np.random.default_rng(6)
    source, target = random.integers(NODES, size=EDGES), random.integers(NODES - ISOLATED, size=EDGES)
    degree = np.bincount(target, minlength=NODES).astype(np.float32)
    features = random.standard_normal((NODES, WIDTH), np.float32)
    weights = random.standard_normal((LAYERS, WIDTH, WIDTH), np.float32) / 4
    return Graph(*map(xp.asarray, (source, target, degree))), xp.asarray(features), xp.asarray(weights)


def _located(**fixes: Callable[[Graph, Array], Array]) -> Location:
    where = locate(embed, arguments("gpu"), kwargs=fixes)
    assert where is not None, "a fault is left in both cases"
    return where


_EXPERIMENTS = Experiments(
    "pipeline",
    {
        "symptom": lambda: repeat(embed, arguments("gpu"), runs=200, keep=0),
        "diagnosis": lambda: diagnose(embed, arguments("gpu"), budget=120),  # a busy GPU needs over the default
        "first_line": _located,
        "half_fixed": lambda: repeat(embed, arguments("gpu"), kwargs=FIRST_FIX, runs=200, keep=0),
        "second_line": lambda: _located(**FIRST_FIX),
        "fixed": lambda: repeat(embed, arguments("gpu"), kwargs=BOTH_FIXES, runs=200, keep=0),
        "fixed_diagnosis": lambda: diagnose(embed, arguments("gpu"), kwargs=BOTH_FIXES, budget=120),
    },
)
result, record = _EXPERIMENTS.result, _EXPERIMENTS.record
