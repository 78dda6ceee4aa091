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
    "names that fill their cells": (
        "niter = 20\n",
        "Step {s}\n   Total Energy    Temperature Pressure (bar)\n   -6.64315e+04    3.01935e+02    {v:.5e}\n",
        "Pressure (bar)",
    ),
    "rows with a label": ("", "Step {s}\n    N    E    dE    ncg    rms\nDAV:  1  0.38  {v}  96\n", "dE"),
    "a name before brackets": (
        "",
        "Epoch {s}\n Average Recall  (AR) @[ IoU=0.50 | maxDets=100 ] = {v}\n",
        "Average Recall",
    ),
    "a cell of several words": (
        "  Step     Update method    Time    Total energy\n",
        "  {s} OT DIIS   0.15E+00    0.{t}    -{v}\n",
        "Total energy",
    ),
    "short forms with a point": ("", "Ep. 1 : Up. {s} : Cost {v} : {t}.5 words/s : L.r. 0.1\n", "Cost"),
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
    "torchtitan": (
        "",
        "[rank0]:[titan] 2026-01-02 10:00:{t},508 - root - INFO - \x1b[31mstep: {s:2}  \x1b[32mloss: {v:8.5f}  "
        "memory: {t}.91GiB({t}.51%)  tps: {t},050  tflops: {t}.71  mfu: {t}.99%\x1b[39m\n",
        "loss",
    ),
    "Megatron": (
        "",
        " [2026-01-02 10:00:{t}] iteration {s:8}/    5000 | consumed samples: {s}0 | elapsed time per iteration (ms): "
        "{t}.6 | throughput per GPU (TFLOP/s/GPU): {t}.8 | lm loss: {v:E} | number of nan iterations:   0 |\n"
        "(min, max) time across ranks (ms):\n    forward-backward ......: ({t}.10, {t}.90)\n"
        "[Rank 0] (after {s} iterations) memory (MB) | allocated: {t}.25 | max allocated: {t}.5 | reserved: {t}.0\n",
        "lm loss",
    ),
    "mmengine": (
        "",
        "01/02 10:00:{t} - mmengine - INFO - Epoch(train)  [1][{s:4}/7330]  lr: 2.0000e-03  eta: 8:{t}:07  "
        "time: 0.{t}12  data_time: 0.00{t}  memory: 40{t}  loss: {v}\n",
        "loss",
    ),
    "fairseq": (
        "",
        "2026-01-02 10:00:{t} | INFO | train_inner | epoch 001:   {s} / 487 loss={v}, wps={t}.1, ups=0.{t}, wpb=3000, "
        "num_updates={s}, train_wall={t}, gb_free={t}.2, wall={t}\n",
        "loss",
    ),
    "fairseq in JSON": (
        "",
        '2026-01-02 10:00:{t} | INFO | train | {{"epoch": {s}, "train_loss": "{v}", "train_wps": "{t}"}}\n',
        "train_loss",
    ),
    "Keras 3": ("", "Epoch {s}/50\n9/9 ━━━━━━━━━━━━━━━━━━━━ {t}s {t}ms/step - loss: {v}\n", "loss"),
    "llm.c's file": ("", "s:{s} trl:{v} lr:0.000001\n", "trl"),
    "llm.c": (
        "",
        "step {s:4}/20000 | loss {v} (+nanz)| norm 1.5 (+nanz)| lr 6.00e-04 | {t}.32 ms | "
        "{t}.5% bf16 MFU | {t}0 tok/s\n",
        "loss",
    ),
    "MLPerf": (
        "",
        ':::MLLOG {{"time_ms": 15926704113{t}, "key": "eval_accuracy", "value": {v}, '
        '"metadata": {{"epoch_num": {s}}}}}\n'
        ':::MLLOG {{"time_ms": 15926704114{t}, "key": "tracked_stats", "value": {{"throughput": {t}}}}}\n',
        "eval_accuracy",
    ),
    "GROMACS with its timings": (
        "",
        "DD  step {s} load imb.: force {t}.1%\n     Step     Time\n     {s}     0.{s}\n\n"
        "     Potential    Pressure (bar)\n   {v:.5e}   2.00000e+00\n\n"
        "               Core t (s)   Wall t (s)        (%)\n       Time:     {t}.803      {t}.401      200.0\n"
        "                 (ns/day)    (hour/ns)\nPerformance:       {t}.609        1.0{t}\n\n",
        "Potential",
    ),
    "OpenFOAM": (
        "Exec   : simpleFoam\n",
        "Time = {s}\n\nGAMG:  Solving for p, Initial residual = {v}, Final residual = 0.01, No Iterations 4\n"
        "ExecutionTime = 0.{t} s  ClockTime = {t} s\n\n",
        "Initial residual",
    ),
    "VASP's OSZICAR": (
        "",
        "       N       E                     dE             ncg\nDAV:   1     0.38E+03    0.38E+03    96\n"
        "DAV:   2     0.11E+02   -0.37E+03   120\n  {s} F= -.{v:.0f}E+02 E0= -.10E+02  d E =-.1E+02\n",
        "F",
    ),
    "VASP's OUTCAR": (
        "",
        "--------- Iteration   {s}(   1)  --------\n    POTLOK:  cpu time   {t}.7222: real time   {t}.7926\n"
        "  free energy    TOTEN  =       -{v} eV\n",
        "TOTEN",
    ),
    "a bare step": ("", "{s} | loss {v} | {t} ms\n", "loss"),
    "a box for each step": (
        "",
        "| time/ |  |\n|  fps | {t}  |\n|  step | {s} |\n|  ep_rew_mean | {v} |\n",
        "ep_rew_mean",
    ),
    "tokens per second": ("", "step: {s}  loss: {v}  tps: {t}\n", "loss"),
}


@pytest.fixture
def compare(tmp_path):
    def of_layout(header, row, parts=True, **options):
        paths = [tmp_path / "a.log", tmp_path / "b.log"]
        for run, path in enumerate(paths):
            rng = random.Random(run)
            values = {step: 2.5 + step + (parts and run and step >= 30) for step in range(10, 60, 10)}
            rows = (row.format(s=step, v=value, t=rng.randrange(10, 59)) for step, value in values.items())
            path.write_text(header + "".join(rows), encoding="utf-8")
        return wb.compare_logs(paths, **options)

    return of_layout


@pytest.mark.parametrize(("header", "row", "column"), LAYOUTS.values(), ids=LAYOUTS)
def test_the_step_and_the_column_are_found(compare, header, row, column):
    assert compare(header, row, parts=False).equal
    drift = compare(header, row)
    assert (drift.first_step, drift.first_columns) == (30, [column])


def test_a_value_without_a_step_counts_with_the_step_before_it(compare):
    row = "step {s} loss 1.5\nstep {s}1 loss 1.5\nvalidation score {v}\n"
    drift = compare("", row)
    assert (drift.first_step, drift.first_columns, drift.differing_lines) == (301, ["validation score"], 3)
    assert compare("", row, parts=False).equal


def test_the_step_that_closes_a_dict_is_that_of_the_dict(compare):
    drift = compare("", "{{'acc': 0.5,\n 'loss': {v},\n 'step': {s}}}\n")
    assert (drift.first_step, drift.first_line) == (30, 8)


def test_a_step_that_starts_again_is_told_by_its_epoch(compare):
    drift = compare("", "Epoch(train) [{s}][1/2]  loss: 0.5\nEpoch(train) [{s}][2/2]  loss: {v}\n")
    assert "from batch 2 of epoch 30, in loss" in drift.summary


def test_a_step_that_comes_again_is_told_by_its_line(compare):
    assert "from epoch 1 (line 3), in Loss" in compare("", "Epoch: 1\tLoss: {v}\n").summary
    assert "from step 30, in loss" in compare("", "step {s} loss {v}\n").summary
