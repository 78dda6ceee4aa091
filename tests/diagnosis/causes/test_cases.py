import ctypes
import inspect

import numpy as np
import pytest

import workbench as wb
from workbench.cases import checksum, pipeline
from workbench.core.installation import bundled


def recording(case, name):
    return wb.load(bundled("data") / "cases" / case / f"{name}.wb")


def device_of(xp):
    return "cpu" if xp is np else "gpu"


def test_the_logged_values_share_exactly_their_low_13_bits():
    assert len({value % 2**13 for value in checksum.LOGGED}) == 1 < len({value % 2**14 for value in checksum.LOGGED})
    assert (checksum.logged().distinct, checksum.fixed_low_bits(checksum.logged())) == (11, 13)


def test_iterating_the_host_predicts_every_launch_and_once_only_the_first(xp):
    study = wb.repeat(checksum.launch, checksum.arguments(device_of(xp)), runs=20, keep=1 << 10)
    table = checksum.against_the_host(study)
    assert table["device"].to_list() == table["host_iterated"].to_list()
    assert (table["device"] == table["host_once"]).to_list() == [True] + [False] * 19
    assert checksum.fixed_low_bits(study) == 13


def test_the_recorded_launches_agree_with_the_host_twin():
    faulty, fixed = (checksum.against_the_host(recording("checksum", name)) for name in ("launches", "fixed_launches"))
    assert faulty["device"].to_list() == faulty["host_iterated"].to_list()
    assert fixed["device"].to_list() == fixed["host_once"].to_list()


@pytest.mark.slow
def test_diagnose_names_the_checksums_state_and_clears_the_fix(diagnose_here):
    (finding,) = diagnose_here(checksum.launch, checksum.arguments("cpu")).findings
    assert (finding.cause, finding.subject) == ("input-mutation", "`state`")
    assert diagnose_here(checksum.launch_from_the_challenge, checksum.arguments("cpu")).verdict == "reproducible"


def test_the_mended_pipeline_agrees_with_a_dense_one():
    graph, features, weights = pipeline.arguments("cpu")
    adjacency = np.zeros((pipeline.NODES, pipeline.NODES))
    np.add.at(adjacency, (graph.target, graph.source), 1)
    expected = features.astype(float)
    for layer in weights:
        expected = np.tanh(expected + adjacency @ expected / np.maximum(adjacency.sum(axis=1), 1)[:, None] @ layer)
    np.testing.assert_allclose(pipeline.embed(graph, features, weights, **pipeline.BOTH_FIXES), expected, atol=1e-5)


@pytest.mark.parametrize("name", ["first_line", "second_line"])
def test_the_recorded_lines_are_still_those_of_the_source(name):
    where = recording("pipeline", name)
    assert inspect.getsource(pipeline).split("\n")[where.line - 1].strip() == where.text


def with_noise_before_the_read(x):
    noisy = x * (1 + ctypes.CDLL(None).rand() % 1000 * 1e-15)  # like atomics, no control fixes it
    out = np.empty_like(x)
    out[1:] = noisy[1:]
    return out.sum()


def with_noise_after_the_read(x):
    out = np.empty_like(x)
    out[1:] = x[1:]
    total = out.sum()
    return total * (1 + ctypes.CDLL(None).rand() % 1000 * 1e-15)


@pytest.mark.slow
@pytest.mark.parametrize(("fn", "variable"), [(with_noise_before_the_read, None), (with_noise_after_the_read, "total")])
def test_a_cause_is_not_given_the_line_of_another(diagnose_here, fn, variable):
    findings = {finding.cause: finding for finding in diagnose_here(fn, (np.arange(1.0, 9),)).findings}
    where = findings["uninitialized-memory"].where
    assert (where and where.variable) == variable
