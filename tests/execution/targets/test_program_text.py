"""Whatever a program prints differently is a difference, inconclusive, or named in a note."""

import math

import numpy as np
import pytest

import workbench as wb
from tests.programs import COUNT

INF, NAN = math.inf, math.nan


@pytest.fixture
def printing(tmp_path, numbered_runs):
    """A program that prints the next of the texts in each run."""

    def make(*texts, **options):
        numbered_runs.write_text("")
        for run, text in enumerate(texts, 1):
            (tmp_path / str(run)).write_text(text, encoding="utf-8")
        return wb.Command(["sh", "-c", f"{COUNT}cat $n"], cwd=tmp_path, **options)

    return make


@pytest.fixture
def study(printing):
    return lambda *texts, **options: wb.repeat(printing(*texts, **options), runs=len(texts))


def says(result, words):
    return any(words in note for note in result.notes)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("E= 1.23D+03 -.5d-2 1.d0 2D+1 1.5Q+01", [1230, -0.005, 1, 20, 15]),
        ("1.234-105 -0.500+100", [1.234e-105, -0.5e100]),
        ("2024-01-05 0.5-100 1.234-105.5", [2024, 1, 5, 0.5, 100, 1.234, 105.5]),
        ("1.23eV 2e-3s 10ms 1.5µs 3.2GB/s 0.5f 4% 1.5d", [1.23, 0.002, 10, 1.5, 3.2, 0.5, 4, 1.5]),
        ("0x1.8p+3 -0X1P-1 0x1p+99999", [12, -0.5, INF]),
        ("1.#INF00 -1.#INF 1.#QNAN0 -1.#IND", [INF, -INF, NAN, NAN]),
        ("-nan(ind) NaNQ +Infinity -inf −∞ information", [NAN, NAN, INF, -INF, -INF]),
        ("−1.5e-1 \x1b[1;32m0.25\x1b[0m", [-0.15, 0.25]),
        ("x1 v1.2.3 1.2.3 0xff 3fa9c2 7.", [7]),
    ],
)
def test_numbers_as_programs_print_them(study, text, values):
    np.testing.assert_array_equal(study(text, numbers="float64").output(), values)


@pytest.mark.slow
@pytest.mark.parametrize(("dtype", "count"), [("float32", 2**40 + 1), ("float64", 2**63 + 1), ("float64", 10**400)])
def test_an_integer_is_never_rounded(study, dtype, count):
    found = study(f"0.5 {count}", f"0.5 {count + 1}", numbers=dtype)
    assert (found.distinct, found.structure_changes, says(found, "compared exactly")) == (2, 0, True)
    assert study(f"{count}", f"{count}", numbers=dtype).reproducible


def test_a_long_integer_that_fits_stays_in_the_array(study):
    assert study(f"{2**40} -{2**30}", numbers="float32").output().tolist() == [2**40, -(2**30)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dtype", "old", "new", "words"),
    [
        ("float32", "0.1234567891", "0.1234567892", "Read them as float64"),
        ("float32", "1e39", "2e39", "Read them as float64"),
        ("float64", "0.12345678901234567890", "0.12345678901234567891", "all digits"),
        ("float64", "1,05", "1,5", "all digits"),
        ("float64", "sum 0x3f800000", "sum 0x3f800001", "--mask"),
        ("float64", "hash a3f9c2d1", "hash a3f9c2d2", "--mask"),
        ("float64", "loss0.5", "loss0.6", "--mask"),
        ("float64", "1.0+2.0j", "1.0-2.0j", "--mask"),
        ("float64", "1.2341.567", "1.2341.568", "--mask"),
    ],
)
def test_a_change_that_the_numbers_do_not_show_is_inconclusive(study, dtype, old, new, words):
    found = study(f"step 1\n{old}", f"step 1\n{new}", numbers=dtype)
    assert (found.distinct, found.reproducible, found.excluded_rate) == (1, False, None)
    assert found.summary.startswith("Inconclusive: ")
    assert says(found, f"Line 2 of the printed text is {old!r} in run 0 and {new!r} in run 1")
    assert says(found, words)


def test_words_that_change_between_the_numbers_are_named(study):
    found = study("1.5 converged", "1.5 diverged", numbers="float32")
    assert found.reproducible
    assert says(found, "The text between the numbers changed. Line 1 of the printed text is '1.5 converged'")


def test_a_decimal_comma_is_named(study):
    found = study("E = 1,25", "E = 1,26", numbers="float64")
    assert (found.output(1).tolist(), says(found, "1,25 is two")) == ([1, 26], True)


@pytest.mark.parametrize(
    ("ignore", "lines", "is_inconclusive"),
    [
        (r"time \S+", ["loss 0.1 time 1.1s", "loss 0.2 time 1.2s"], True),
        (r"time \S+", ["loss 0.1 time 1.1s", "loss 0.2 time 1.1s", "loss 0.1 time 1.2s"], True),
        (r"time \d", ["loss0.1 time 1.1s", "loss0.2 time 1.2s"], True),
        (r"time \S+", ["loss 0.1 time 1.1s", "loss 0.1 time 1.2s"], False),
        (r"time \S+", ["loss 0.1 time 1.1s", "loss 0.2 time 1.1s"], False),
        ("^elapsed", ["elapsed 1.1 cpu 3", "elapsed 1.2 cpu 4"], False),
        ("^elapsed.*", ["elapsed 1.1 cpu 3", "elapsed 1.2 cpu 4"], False),
    ],
)
def test_an_ignored_line_that_takes_another_number_with_it(study, ignore, lines, is_inconclusive):
    found = study(*(f"start\n{line}\n" for line in lines), ignore=ignore)
    assert (found.reproducible, says(found, "--mask")) == (not is_inconclusive, is_inconclusive)
    assert says(found, "Ignored 1 of 2 lines of the printed text.")
    assert says(found, "Ignored lines changed. Line 2")


def test_a_difference_outranks_a_doubt(study):
    found = study("a\n1 time 1", "b\n2 time 2", ignore=r"time \d")
    assert (found.inconclusive, found.summary[:6], says(found, "--mask")) == (None, "Varies", True)


@pytest.mark.slow
def test_an_inconclusive_study_passes_no_guard_and_stays_so_when_saved(printing, study, tmp_path):
    texts = "start\n1 time 1", "start\n2 time 2"
    for max_ulp in (None, 10):
        with pytest.raises(AssertionError, match=r"(?s)no clear answer.*--mask"):
            wb.testing.assert_deterministic(printing(*texts, ignore=r"time \d"), runs=2, max_ulp=max_ulp, report=False)
    saved = wb.load(study(*texts, ignore=r"time \d").save(tmp_path / "study.wb"))
    with pytest.raises(AssertionError, match="Inconclusive"):
        wb.testing.assert_golden(saved, "name", tmp_path / "digests", update=True)
    assert "Inconclusive" in saved.to_html(tmp_path / "study.html").read_text(encoding="utf-8")
    diff = wb.compare(saved, saved)
    assert says(diff, "is inconclusive")
    assert says(diff, "Ignored 1 of 2 lines")


@pytest.mark.slow
def test_mask_leaves_out_only_the_match(study):
    steady = study("loss 0.5 time 1.1s", "loss 0.5 time 12s", mask=r"time \S+")
    assert (steady.reproducible, steady.notes) == (True, ["Masked a part of 1 of 1 line of the printed text."])
    assert "mask='time" in steady.code
    varying = study("loss 0.5 time 1.1s", "loss 0.75 time 12s", mask=[r"time \S+", "z*"], numbers="float32")
    assert [varying.output(run).tolist() for run in (0, 1)] == [[0.5], [0.75]]


@pytest.mark.parametrize("options", [{"mask": ".+"}, {"ignore": r"\d"}])
def test_blank_lines_are_nothing_to_compare(study, options):
    with pytest.raises(wb.WorkbenchError, match=r"nothing to compare.* 1 of 2 lines"):
        study("1\n\n", "2\n\n", **options)


def test_a_stream_that_is_not_compared_is_named(tmp_path):
    program = wb.Command(["sh", "-c", "echo $$; echo $$ >&2; echo 1 > out"], output="out", cwd=tmp_path)
    found = wb.repeat(program, runs=2)
    assert (found.reproducible, says(found, "to stdout")) == (True, True)


def test_a_checkpoint_under_an_option_for_text_is_not_quoted(printing):
    found = wb.repeat(printing("PK\0\0\0\0a", "PK\0\0\0\0b", mask="time"), runs=2)
    assert (found.distinct, says(found, "is no text"), says(found, "PK")) == (2, True, False)
