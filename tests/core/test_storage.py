import errno
import io
import json
import os
import signal
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import workbench as wb
from tests.measure import oracle
from workbench.core import records, storage


@pytest.fixture
def study():
    runs = iter([{"$array": np.float32([1, run]), "note": f"<{run}>"} for run in (np.inf, 2, 3)])
    return wb.repeat(runs.__next__, runs=3, reference={"$array": [1.0, 2.0]})


@pytest.fixture
def saved(study, tmp_path):
    return study.save(tmp_path / "study.wb")


def rewrite(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members["manifest.json"])
    change(manifest, members)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {"manifest.json": json.dumps(manifest)}).items():
            archive.writestr(name, content)


def test_a_study_comes_back_whole_as_a_recording(study, saved):
    loaded = wb.load(saved)
    assert (study.source, loaded.source) == ("measured", "recorded")
    before, after = records.to_tree(study), records.to_tree(loaded)
    assert after.pop("table").equals(before.pop("table"))
    before["provenance"]["source"] = "recorded"
    np.testing.assert_equal(after, before)


@pytest.mark.parametrize("dtype", oracle.DTYPES)
def test_every_dtype_keeps_its_bits(xp, dtype, tmp_path):
    a, b = oracle.awkward_runs(dtype, 50, 2, seed=0)
    diff = wb.compare(oracle.to(xp, a), oracle.to(xp, b))
    loaded = wb.load(diff.save(tmp_path / "diff.wb"))
    assert loaded.b[0].value().tobytes() == b.tobytes()
    assert loaded.elements().equals(diff.elements())


def test_an_excerpt_keeps_the_statistics_and_the_first_change(tmp_path):
    second = np.zeros(100_000)
    second[[70_000, 90_000]] = 1
    study = wb.repeat(iter([np.zeros(100_000), second]).__next__, runs=2)
    loaded = wb.load(study.excerpt(16).save(tmp_path / "small.wb"))
    assert loaded.summary == study.summary
    assert loaded.diff().elements()["index"].to_list() == [70_000]
    assert "excerpt" in loaded.diff().summary


def test_a_full_disk_leaves_the_old_file_whole(study, saved, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = saved.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(wb.WorkbenchError, match="No space left"):
        study.excerpt(1).save(saved)
    assert saved.read_bytes() == before
    assert list(saved.parent.iterdir()) == [saved]


KILLED_WHILE_SAVING = """
import os, signal, sys, numpy, workbench as wb
numpy.lib.format.write_array = lambda *args, **options: os.kill(os.getpid(), signal.SIGKILL)
wb.repeat(float, runs=2).save(sys.argv[1])
"""


def test_a_kill_while_saving_leaves_the_old_file_whole(saved):
    before = saved.read_bytes()
    assert subprocess.run([sys.executable, "-c", KILLED_WHILE_SAVING, saved]).returncode == -signal.SIGKILL
    assert saved.read_bytes() == before


LEAVES = st.one_of(
    st.text(),
    st.integers(),
    st.floats(),
    st.none(),
    arrays(
        st.sampled_from(["f2", "f4", "f8", "c8", "i1", "u8", "?"]), array_shapes(min_dims=0, min_side=0, max_side=3)
    ),
)
OUTPUTS = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3)
)


@pytest.mark.slow
@settings(derandomize=True, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck))
@given(st.lists(OUTPUTS.map(lambda output: [output]), min_size=1, max_size=3))
def test_any_outputs_survive_the_round_trip(tmp_path, outputs):
    study = wb.repeat(iter(outputs).__next__, runs=len(outputs))
    loaded = wb.load(study.save(tmp_path / "any.wb"))
    assert (loaded.summary, loaded.table.rows()) == (study.summary, study.table.rows())
    for run in range(study.runs):
        assert wb.compare(loaded.output(run), study.output(run)).equal


@pytest.mark.slow
def test_damage_anywhere_is_refused_or_harmless(study, saved):
    whole, refused = saved.read_bytes(), 0
    for position in range(0, len(whole), 37):
        for content in (whole[:position], whole[:position] + bytes([whole[position] ^ 4]) + whole[position + 1 :]):
            saved.write_bytes(content)
            try:
                assert wb.load(saved).table.equals(study.table)
            except wb.WorkbenchError as error:
                refused += saved.name in str(error)
    assert refused > len(whole) // 37


def pickled_array(manifest, members):
    buffer = io.BytesIO()
    np.save(buffer, np.array([{}]), allow_pickle=True)
    members[manifest["result"]["outputs"][0]["flips"]["$array"]] = buffer.getvalue()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda manifest, _: manifest.update(version=99), "format version 99.*Upgrade"),
        (lambda manifest, _: manifest.update(kind="hologram"), "hologram"),
        (lambda manifest, _: manifest["result"].pop("table"), "damaged.*table"),
        (lambda manifest, _: manifest["result"].update(table=3), "damaged"),
        (lambda manifest, _: manifest["result"].update(notes=[manifest["result"]["table"]]), "named twice"),
        (lambda manifest, _: manifest["result"]["lowest"][0].update(dtype="float64"), "do not fit float64"),
        (pickled_array, "damaged.*pickle"),
    ],
)
def test_a_changed_manifest_is_refused(saved, change, message):
    rewrite(saved, change)
    with pytest.raises(wb.WorkbenchError, match=message):
        wb.load(saved)


@pytest.mark.parametrize("limit", ["MAX_UNPACKED_BYTES", "MAX_MANIFEST_BYTES", "MAX_TABLE_CELLS"])
def test_sizes_are_limited(saved, monkeypatch, limit):
    monkeypatch.setattr(storage, limit, 10)
    with pytest.raises(wb.WorkbenchError, match="the limit is 10"):
        wb.load(saved)


@pytest.mark.parametrize("limit", ["MAX_UNPACKED_BYTES", "MAX_MANIFEST_BYTES", "MAX_TABLE_CELLS"])
def test_what_could_not_be_opened_does_not_replace_a_file(study, saved, monkeypatch, limit):
    before = saved.read_bytes()
    monkeypatch.setattr(storage, limit, 10)
    with pytest.raises(wb.WorkbenchError, match=r"Nothing was written .* the limit is 10"):
        study.excerpt(1).save(saved)
    assert (saved.read_bytes(), list(saved.parent.iterdir())) == (before, [saved])


def test_a_lack_of_memory_is_not_called_damage(saved, monkeypatch):
    def no_room(*arguments, **options):
        raise MemoryError

    monkeypatch.setattr(np.lib.format, "read_array", no_room)
    with pytest.raises(wb.WorkbenchError, match="not enough memory"):
        wb.load(saved)


def test_a_header_that_claims_an_exabyte_is_damage(saved):
    def claim(manifest, members):
        header = io.BytesIO()
        np.lib.format.write_array_header_1_0(header, {"descr": "|u1", "fortran_order": False, "shape": (1 << 60,)})
        members[next(name for name in members if name.endswith(".npy"))] = header.getvalue()

    rewrite(saved, claim)
    with pytest.raises(wb.WorkbenchError, match=r"damaged.*shorter than its header"):
        wb.load(saved)


def test_missing_files_and_folders_are_named(study, tmp_path):
    with pytest.raises(wb.WorkbenchError, match=r"absent\.wb: No such file"):
        wb.load(tmp_path / "absent.wb")
    with pytest.raises(wb.WorkbenchError, match=r"Cannot write .*absent"):
        study.save(tmp_path / "absent" / "study.wb")
