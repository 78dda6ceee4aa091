"""TensorBoard's files, as its own writer makes them."""

import numpy as np
import pytest

import workbench as wb
from workbench.execution.programs.program_text import TextReader
from workbench.formats.logs import event_files
from workbench.formats.logs.event_files import is_event_log

pytest.importorskip("tensorboard")

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import HistogramProto, Summary
from tensorboard.summary.writer.record_writer import RecordWriter
from tensorboard.util.tensor_util import make_tensor_proto

TEXT = {"plugin_data": {"plugin_name": "text"}}
KINDS = {
    "scalar": lambda x: {"simple_value": x},
    "scalar in a tensor": lambda x: {"tensor": make_tensor_proto(np.float32(x))},
    "tensor": lambda x: {"tensor": make_tensor_proto(np.float32([1, x]))},
    "histogram": lambda x: {"histo": HistogramProto(sum=x, bucket=[1, 2])},
    "image": lambda x: {"image": Summary.Image(encoded_image_string=np.float32(x).tobytes())},
}
NEXT = float(np.nextafter(np.float32(0.5), np.float32(1)))


def write(folder, started, values):
    """`values` has a step, a tag and the fields of each. The wall times and a timing follow from `started`."""
    folder.mkdir(parents=True, exist_ok=True)
    with (path := folder / f"events.out.tfevents.{started}.host.{started}.0").open("wb") as file:
        writer = RecordWriter(file)
        writer.write(Event(wall_time=started, file_version="brain.Event:2").SerializeToString())
        for step, tag, fields in values:
            both = [{"tag": tag, **fields}, {"tag": "perf/samples_per_second", "simple_value": started}]
            writer.write(Event(wall_time=started + step, step=step, summary={"value": both}).SerializeToString())
    return path


def losses(steps, changed_from=1000):
    return [(step, "train/loss", {"simple_value": 0.5 if step < changed_from else NEXT}) for step in steps]


@pytest.mark.parametrize("fields", KINDS.values(), ids=KINDS)
def test_one_ulp_of_any_kind_of_value_shows(tmp_path, fields):
    first, again, other = (
        write(tmp_path, started, [(step, "layer 1/w", fields(last if step == 3 else 0.5)) for step in (1, 2, 3)])
        for started, last in ((10, 0.5), (20, 0.5), (30, NEXT))
    )
    assert wb.compare_logs([first, again]).equal
    drift = wb.compare_logs([first, other])
    assert (drift.first_step, drift.first_columns, drift.ignored) == (3, ["layer 1/w"], ["perf/samples_per_second"])
    reader = TextReader("it", None, (), ())
    assert reader.read(first, 0) == reader.read(again, 1) != reader.read(other, 2)


def test_a_text_is_read_as_a_log(tmp_path):
    def sample(started, word):
        fields = {"tensor": make_tensor_proto(f"the {word} sat, took {started} s"), "metadata": TEXT}
        return write(tmp_path, started, [*losses([1, 2]), (2, "sample", fields)])

    assert wb.compare_logs([sample(1, "cat"), sample(2, "cat")]).equal
    assert wb.compare_logs([sample(1, "cat"), sample(2, "dog")]).first_step == 2


@pytest.mark.parametrize("second", [".", "../Jan02_11-00-00_host"])
def test_a_folder_with_a_restart(tmp_path, second):
    write(tmp_path / "whole", 5, losses(range(100)))
    for name, changed_from in (("same", 1000), ("other", 60)):
        write(first := tmp_path / name / "Jan02_10-00-00_host", 9, losses(range(70)))
        write(first / second, 10, losses(range(50, 100), changed_from))
    assert wb.compare_logs([tmp_path / "whole", tmp_path / "same"]).equal
    assert wb.compare_logs([tmp_path / "whole", tmp_path / "other"]).first_step == 60


def test_folders_within_a_folder_name_their_tags(tmp_path):
    for name, changed_from in (("a", 1000), ("b", 2)):
        write(tmp_path / name / "fit", 1, losses(range(4)))
        write(tmp_path / name / "check", 2, losses(range(4), changed_from))
    assert wb.compare_logs([tmp_path / "a", tmp_path / "b"]).first_columns == ["check/train/loss"]


@pytest.mark.slow
def test_a_cut_or_damaged_file_is_not_equal(tmp_path):
    content = (whole := write(tmp_path, 1, losses(range(9)))).read_bytes()
    for size in range(100, len(content), 37):
        (tmp_path / "cut").write_bytes(content[:size])
        assert not wb.compare_logs([whole, tmp_path / "cut"]).equal, size
    (tmp_path / "cut").write_bytes(content + b"\xff" * 30)
    assert wb.compare_logs([whole, tmp_path / "cut"]).cut == ["cut (file 2)"]


def test_other_files_are_no_event_logs(tmp_path):
    (tmp_path / "notes.tfevents.txt").write_text("not events, though named so")
    with (tmp_path / "data.tfrecord").open("wb") as file:
        RecordWriter(file).write(b"\n\x03abc")
    assert not any(map(is_event_log, [tmp_path, *tmp_path.iterdir(), tmp_path / "absent"]))


def test_without_the_library_there_is_no_verdict(tmp_path, monkeypatch):
    monkeypatch.setattr(event_files, "_event_class", lambda: None)
    path, reader = write(tmp_path, 1, losses([1])), TextReader("it", None, (), ())
    reader.read(path, 0)
    assert "pip install tensorboard" in reader.inconclusive
    with pytest.raises(wb.WorkbenchError, match="pip install tensorboard"):
        wb.compare_logs([path, path])
