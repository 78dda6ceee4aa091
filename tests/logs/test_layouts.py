"""Logs laid out as various programs do. The result `v` parts at step 30, and `t` is a timing."""

import random

import pytest

import workbench as wb

LAYOUTS = {
    "a table for the step, and one for its energies": (
        "",
        "     Step     Time\n     {s}     0.{s}\n\n   Energies (kJ/mol)\n"
        "     Bond     Proper Dih.     LJ (SR)\n   1.00000e+03   {v:.5e}   2.00000e+00\n\n",
        "Proper Dih.",
    ),
    "a table below each epoch": ("", "Epoch {s}\nclass  score\n0  0.5\n1  0.25\n2  {v}\n", "score"),
    "Keras without a bar": ("", "Epoch {s}/50\n100/100 - {t}s - loss: {v} - {t}ms/step\n", "loss"),
    "a box": ("┏━━━━━━┳━━━━━━┓\n┃ step ┃ loss ┃ elapsed ┃\n┡━━━━━━╇━━━━━━┩\n", "│ {s} │ {v} │ {t} │\n", "loss"),
    "norms in the header": ("iter  cost  |gradient|  iter_time\n", "{s}  1.5  {v}  {t}\n", "|gradient|"),
    "simulated time per day": ('#"Step","Energy","Speed (ns/day)"\n', "{s},{v},{t}\n", "Energy"),
    "AMBER": ("", " NSTEP = {s}   TEMP(K) = 300.{s}\n Etot = {v}  EKtot = 5.5\n\n", "Etot"),
    "a setting beside the epoch": ("", "Epoch {s}/50, lr=0.01\nTrain Loss: {v} Acc: 0.5\n", "Train Loss"),
    "a batch in brackets": ("", "Epoch: [0][{s}/500]\tTime 0.{t}\tLoss {v}\n", "Loss"),
    "samples in brackets": ("", "Train Epoch: 1 [{s}/60000 (3%)]\tLoss: {v}\n", "Loss"),
    "two fractions": ("", "[0/5][{s}/500]\tLoss_D: {v}\n", "Loss_D"),
    "XGBoost": ("", "[{s}]\ttrain-rmse:{v}\n", "train-rmse"),
    "bars copied from the screen": ("", "Epoch {s}: 100%|███| 9/9 [00:00<00:00, {t}it/s, loss={v}]\n", "loss"),
    "tokens per second": ("", "step: {s}  loss: {v}  tps: {t}\n", "loss"),
}


@pytest.fixture
def compare(tmp_path):
    def of_layout(header, row, parts=True, **options):
        paths = [tmp_path / "a.log", tmp_path / "b.log"]
        for run, path in enumerate(paths):
            rng = random.Random(run)
            values = {step: 2.5 + step + (parts and run and step >= 30) for step in range(10, 60, 10)}
            rows = (row.format(s=step, v=value, t=rng.randrange(10, 99)) for step, value in values.items())
            path.write_text(header + "".join(rows), encoding="utf-8")
        return wb.compare_logs(paths, **options)

    return of_layout


@pytest.mark.parametrize(("header", "row", "column"), LAYOUTS.values(), ids=LAYOUTS)
def test_the_step_and_the_column_are_found(compare, header, row, column):
    assert compare(header, row, parts=False).equal
    drift = compare(header, row)
    assert (drift.first_step, drift.first_columns) == (30, [column])


def test_a_value_without_a_step_counts_once_it_is_named(compare):
    row = "step {s} loss 1.5\nstep {s}1 loss 1.5\nvalidation score {v}\n"
    listed = compare("", row)
    assert (listed.equal, listed.differing_lines) == (True, 3)
    named = compare("", row, compare="validation score")
    assert (named.first_step, named.first_columns, named.ignored) == (301, ["validation score"], [])
    assert compare("", row, parts=False, compare="validation score").equal


def test_the_step_that_closes_a_dict_does_not_head_the_next(compare):
    drift = compare("", "{{'acc': 0.5,\n 'loss': {v},\n 'step': {s}}}\n")
    assert (drift.first_step, drift.first_line) == (None, 8)


def test_a_step_that_comes_again_is_told_by_its_line(compare):
    assert "from epoch 1 (line 3), in Loss" in compare("", "Epoch: 1\tLoss: {v}\n").summary
    assert "from step 30, in loss" in compare("", "step {s} loss {v}\n").summary
