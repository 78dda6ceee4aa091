"""The value of one text, and what is said about it. test_what_counts.py has the rules for what counts."""

import gzip
import hashlib
import random
import re
import tracemalloc

import pytest

from tests.measure.logs import writers
from workbench.execution.programs import program_lines, program_text
from workbench.execution.programs.program_text import TextReader
from workbench.formats.logs import blocks, results


@pytest.fixture
def read(tmp_path):
    """The reader, and the value of each text."""

    def of(*texts, numbers=None, ignore=(), mask=(), exact=False):
        reader = TextReader("it", numbers, [*map(re.compile, ignore)], [*map(re.compile, mask)], exact)
        values = []
        for run, text in enumerate(texts):
            (path := tmp_path / "text").write_bytes(text.encode() if isinstance(text, str) else text)
            values.append(reader.read(path, run))
            path.unlink()
        return reader, values

    return of


def released_value(data, ignore=None, mask=None):
    lines = data.decode(errors="surrogateescape").splitlines(keepends=True)
    lines = [re.sub(mask, "…", line) if mask else line for line in lines if not (ignore and re.search(ignore, line))]
    digest = hashlib.blake2b("".join(lines).encode(errors="surrogateescape"), digest_size=8).hexdigest()
    return f"{len(lines):,} line{'' if len(lines) == 1 else 's'} with the hash {digest}"


@pytest.mark.parametrize("seed", range(20))
def test_the_released_value_is_kept_wherever_the_blocks_end(read, monkeypatch, seed):
    rng = random.Random(seed)
    monkeypatch.setattr(program_text, "_BLOCK_BYTES", rng.randrange(1, 9))
    pieces = [b"x", b" ", b"1.50", b"\n", b"\r", b"\r\n", b"\f", "é".encode(), b"\xff", b"y"]
    data = b"".join(rng.choices(pieces, k=60))
    assert read(data)[1] == [released_value(data)]
    assert read(data, ignore=["y"], mask=["x+"])[1] == [released_value(data, "y", "x+")]
    timed = data + b" took 1.5 s\n"
    assert read(timed, exact=True)[1] == [released_value(timed)] != read(timed)[1]


@pytest.mark.parametrize("write", writers.FORMATS.values(), ids=writers.FORMATS)
@pytest.mark.usefixtures("in_2026")
def test_a_last_digit_shows_and_a_timing_does_not(read, monkeypatch, write):
    rng = random.Random(write(writers.run(0)))
    row, place = rng.randrange(writers.STEPS), rng.choice([1, 2])
    texts = [write(run) for run in (writers.run(1), writers.run(2), writers.run(3, (row, place)))]
    reader, (first, again, other) = read(*texts)
    assert first == again != other
    assert (reader.inconclusive, reader.has_read_something) == (None, True)
    assert str(writers.run(3, (row, place))[row][place]) in reader.notes["text"]
    assert re.search(rf"\b{10 * row}\b", reader.notes["text"])
    assert str(writers.run(1)[row][3]) not in reader.notes["text"] + reader.latest
    monkeypatch.setattr(blocks, "BLOCK_CHARACTERS", rng.randrange(200, 400))
    assert read(texts[2], texts[0])[1] == [other, first]


@pytest.mark.parametrize("save", [lambda text: text.encode("utf-16"), lambda text: gzip.compress(text.encode())])
def test_any_encoding_is_read(read, save):
    assert read(save("loss 12.5 after 34 steps\n"), numbers="float64")[1][0].tolist() == [12.5, 34]
    first, again, other = read(*(save(f"loss {x} took {t} s\n") for x, t in ((1, 1), (1, 2), (2, 2))))[1]
    assert first == again != other


@pytest.mark.parametrize("text", ["elapsed 1.5 s\n", "2026-01-02 10:00:00\n", "\r100%|█| 9/9 [00:01<00:00, 4it/s]\n"])
def test_timings_alone_are_nothing_to_compare(read, text):
    reader, (value, empty) = read(text, "")
    assert (reader.has_read_something, value) == (False, empty)


@pytest.mark.parametrize(
    "notice",
    [
        "[transformers] mtime may not be reliable on this filesystem, falling back to numerical ordering",
        "WARNING:tensorflow:Callback method `on_train_batch_end` is slow compared to the batch time (batch time: "
        "0.0010s vs `on_train_batch_end` time: 0.0024s). Check your callbacks.",
        "2026-03-31 17:20:26.540595: E xla/service/slow_operation_alarm.cc:133] The operation took 1.3s",
        "2026-03-31 17:20:26.540595: I shuffle_dataset_op.cc:422] Filling up shuffle buffer (this may take a while): "
        "412 of 1000",
        "Matplotlib is building the font cache; this may take a moment.",
    ],
)
def test_a_notice_that_only_a_slow_or_a_quick_run_gets_is_no_difference(read, notice):
    bar = "\r100%|█| 8/8 [00:01<00:00, 4it/s]"
    plain, noticed, after_a_bar, other = read(
        "loss 0.5\n", f"{notice}\nloss 0.5\n", f"{bar}{notice}\nloss 0.5\n", "falling back to float32\nloss 0.5\n"
    )[1]
    assert plain == noticed == after_a_bar != other


def test_a_doubt_is_named_with_its_values(read):
    reader, values = read(*(f"x 1, waiting time {seconds} s\n" for seconds in (3.5, 3.5, 4.5)))
    assert len(set(values)) == 1
    assert "waiting time (s)" in reader.inconclusive
    assert "3.5 in run 0 and 4.5 in run 2" in reader.notes["doubt"]


@pytest.mark.slow
def test_what_lies_beyond_the_kept_part_still_counts(read, monkeypatch):
    for module, name in ((results, "KEPT_CHARACTERS"), (program_text, "MAX_CHARACTERS"), (blocks, "BLOCK_CHARACTERS")):
        monkeypatch.setattr(module, name, 2000)
    monkeypatch.setattr(program_text, "_BLOCK_BYTES", 500)
    monkeypatch.setattr(program_lines, "_WATCHED_CHARACTERS", 500)
    start = "".join(f"step {n} x 1 period {n} s\n" for n in range(1500))
    for timed in (start, start.replace("period", "y").replace(" s\n", "\n")):
        reader, values = read(f"{timed}x 1\n", f"{timed}x 2\n")
        assert values[0] != values[1]
        assert "beyond the part" in reader.notes["text"]
        assert reader.latest != read(f"{timed}x 1\n")[0].latest
        assert 2000 < len(reader.as_log) < 3000
    assert read(f"{start}period 1 s\n", f"{start}period 2 s\n")[0].inconclusive
    assert read(f"a\n{start}x 1 period 1 s\n", f"a\n{start}x 2 period 2 s\n", ignore=[r"period \d+"])[0].inconclusive


@pytest.mark.slow
def test_the_width_of_a_timing_does_not_move_the_cuts_in_a_long_line(read, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_CHARACTERS", 50_000)
    numbers = ", ".join(map(str, range(25_000)))
    first, again, other = read(*(f"took {t} s | {numbers}, {x}" for t, x in ((1, 1), (1.2345, 1), (1, 2))))[1]
    assert first == again != other


@pytest.mark.slow
def test_memory_does_not_follow_the_text(tmp_path, monkeypatch):
    for module, name in ((results, "KEPT_CHARACTERS"), (program_text, "MAX_CHARACTERS"), (blocks, "BLOCK_CHARACTERS")):
        monkeypatch.setattr(module, name, 1 << 16)
    monkeypatch.setattr(program_text, "_BLOCK_BYTES", 1 << 16)
    monkeypatch.setattr("workbench.formats.text_file.BLOCK_BYTES", 1 << 16)
    (path := tmp_path / "text").write_text(f"step 1 time 0.5 {'word ' * 200}\n" * 8000)
    tracemalloc.start()
    try:
        TextReader("it", None, (), ()).read(path, 0)
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 2
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    "form", ["x {} hub_token='made-1-up'\n", "took 1 s x {} password=made1up\n", "x,api_key\n{},made1up\n"]
)
def test_a_secret_is_not_quoted(read, form):
    notes = read(form.format(1), form.format(2))[0].notes
    assert "made" not in notes["text"]
