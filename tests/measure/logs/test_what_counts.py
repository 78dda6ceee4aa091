"""What is a result and what is none. `compare_logs` and the reader of a program's text must agree on each case.

Each `<a§b>` stands for what one run prints and what the other does.
"""

import re

import pytest

import workbench as wb
from workbench.execution.programs.program_text import TextReader

NO_RESULTS = [
    "===== 3 passed in <0.12s =====§65.10s (0:01:05) ===>",
    "1 failed, 2 passed, 1 warning in <0.12§0.2>s",
    "Ran 3 tests in <0.001§0.020>s",
    "2026-01-02 10:00:0<1,450 6804§2,007 71> root INFO loss 0.5",
    "2026-01-02T10:00:0<1.123456Z§2.5Z> vm app[<12§345>]: loss 0.5",
    "[2026-01-0<2§3> 10:00:00,366][__main__][INFO] - out /home/x/outputs/2026-01-0<2/12-18-15§3/01-00-09>",
    "I0102 10:00:0<1.123456 1404§2.000001 77> trainer.cc:41] loss 0.5",
    "[W102 10:00:0<1.123456789§2.000000001> socket.cpp:767] The client socket cannot connect",
    "W0102 10:00:0<1.123000 1404§2.001000 77> torch/distributed/run.py:793] Setting OMP_NUM_THREADS",
    "Started on <Thu Jan  1 10:00:00 UTC§Fri Jan  2 09:00:01 UTC> 2026",
    'Date   : Mar <11§12> 2025\nTime   : <10:00:01§11:00:02>\nHost   : "<node1§gpu-b>"\nPID    : <12§345>',
    "<gpu1:12:34§gpu2:567:89> [0] NCCL INFO Using network Socket",
    "(Worker pid=<12§345>) loss 0.5",
    "process <16004§987> is rank 0 of 2",
    "<process 101 is rank 0\nprocess 102 is rank 1§process 2008 is rank 1process 2007 is rank 0\n>",
    "worker pid <123§4567> is up",
    "[pid=<123§4567>] loss 0.5",
    "(<12345§2345>) loss 0.5",
    "(RayTrainWorker pid=<123§4567>, ip=10.0.0.1) loss 0.5",
    "[Process <1234§2345>] loss 0.5",
    "Started server process [<1234§2345>]",
    "child <1234§2345> exited with code 0",
    "Hello from process <1234§2345>!",
    "Logs will be saved at ./outputs/tb/<20260102-1935§20260103-0101>",
    "Case   : /tmp/cases/<a§b>",
    "saved checkpoint /data/<a§b>/checkpoint7.pt",
    ":::MLL <1558638254.123§1558648254.001> eval_accuracy: 0.7",
    "[INFO] [<1558638254.123§1558648254.001>] [planner]: ready",
    "time to initialize the framework (seconds): <12.3§10.1>",
    "time (ms):\n    train/valid-iterators ....: (<9.5, 11.5§9.1, 10.2>)",
    "Minor page faults: <406§588>\nVoluntary context switches: <72§207>",
    " Activity  Call count  Wall time  %\n-----\n Force  9  <1.5  4.8§1.4  4.7>\n"
    " Kinetic energy  9  <0.1  0.2§0.3  0.4>\n"
    "-----\n Breakdown of Force\n-----\n Bonds  9  <1.5  4.8§1.4  4.7>\n",
    "took 1 s\n\n<NOTE: 7 % of the run time was spent in the search,\n      so raise nstlist above 10\n\n§>b",
    "Iteration 7 (<14.1§15.2> iter/s, <0.69§0.71>s/20 iters), loss = 0.5",
    "Cost 9.5 : <8907.9§9978.1> words/s : rate 0.1",
    "lr: 0.1; <105/110§128/131> tok/s; x 1",
    "on 8 CPUs <0.002 s/step 0.02 days/ns 1024§0.003 s/step 0.03 days/ns 1030> MB memory",
    "TIMING: 500  CPU: <1.1, 0.002§1.4, 0.003>/step",
    "forces :  <10.30s CPU  11.46§9.10s CPU  9.52>s WALL",
    "stopped on <22Sep2026 at  0:13: 9§23Sep2026 at 10:01:11>",
    "loss=0.5, time=<1 minute and 43.19§1 hour, 2 minutes and 1.07> seconds",
    "Total CPU secs in the method (w/o function evaluations)  =  <3.2§3.5>",
    "perplexity: <0.94§1.12> seconds per pass",
    "==<12§345>== ERROR SUMMARY: 0 errors",
    "listening on <127.0.0.1:41234§127.0.0.1:5123>, port <41234§5123>",
    "<Net object at 0x<7f6d87e4a1f0§55d0c0ffee10>>",
    "wrote /tmp/<tmpab3_x9zq§tmp00000000>/model.pt",
    "in /scratch/workbench-<ab3_x9zq§00000000>/run/tmp/<part8fk2§partz>.npy",
    "Saving model checkpoint to <out_a§results/b>/checkpoint-6",
    "output_dir: <runs/a§runs/second>",
    "Namespace(lr=0.1, output_dir='<first§run-2>')",
    '{\n  "output_dir": "<first§run-2>",\n  "lr": 0.1\n}',
    '{"logging_dir": "out/runs/<Jan02_10-00-00_a§Jan03_11-00-01_b>", "loss": 0.5}',
    "wandb: wandb sync ./wandb/offline-run-<20260102_100000-9vss40wq§20260102_100003-tuzazlbb>",
    "run_id=<9vss40wq§abcdefgh> loss=0.5",
    "logs in lightning_logs/version_<0§12>/",
    "elapsed <59.1s§1m 2s>, loss 0.5",
    "real\t0m<1.234§0.9>s\nuser\t0m<1.1§0.8>s",
    "loss 0.5 | <1.25 it/s§1.10 s/it>",
    "loss 0.5 time=< 9.5§10.5>",
    "step 1 loss 0.5 (<0.123§0.4> sec)",
    "Training took <3.2§4.1> minutes",
    "Computing the loss took <3.2§4.1> s",
    "Epoch 1 finished in <12.5§9.1> seconds",
    "step 10 loss 0.6763 (<71§136> examples a second)",
    "finished 150 updates in <0.07§0.06>s => <2100.5§2400.1> updates/sec",
    "Performance: <595.121§329.134> Mpairs/s",
    "all done, that was <5.00§2.95> seconds",
    "\repoch 0:   0%| | 0/2 [00:00<?, ?it/s]\repoch 0:   0%| | 0/2 [00:00<?, ?it/s, loss=0.7]"
    "<\repoch 0:   0%| | 0/2 [00:00<00:00, ?it/s, loss=0.6]§>\repoch 0: 100%|#| 2/2 [00:00<00:00, 9it/s, loss=0.6]",
    "tuned in <1.2§1.4> s",
    "extracted 384 spectra in <0.52§0.61> s",
    "built an index of 1000 vectors in <1.2§1.4> s",
    "feature extraction time: <1.2§1.4> s",
    "trained for <12.5§9.1> s",
    "Time taken for 1 epoch <12.5§9.1> secs",
    "Kernel time: <0.52§0.61> ms, bandwidth <812.5§700.1> GB/s, <12.1§11.0> TFLOPS",
    "matmul: <0.52§0.61> ms",
    "ResNet inference time: <3.1§2.9> ms",
    "Speed: <0.5§0.6>ms preprocess, <3.1§2.9>ms inference, <1.1§1.2>ms postprocess per image",
    "Time <0.312 ( 0.400)§0.298 ( 0.381)>\tData <0.001 ( 0.020)§0.002 ( 0.018)>\tLoss 0.5",
    "Peak GPU memory: <1.2 GB§980 MB>",
    "loss 0.5 - ETA: <1:23§0:59>",
    '{"stats": {"time": <1.25§1.5>}, "host": "<alpha§beta>"}',
    "running on host <gpu-12§node7>",
    "max mem: <1234§1240>",
    "Maximum resident set size (kbytes): <12340§12500>",
    "GPU utilization: <97§88>%",
    "step_times: [<0.1, 0.2§0.3, 0.1>]",
    "timings:\n  forward: <0.1§0.2>\n  backward: <0.3§0.4>\nloss: 0.5",
    "step_time:\n- <0.1§0.2>\n- <0.3§0.4>",
    '{\n  "timings": {\n    "forward": [\n      <0.1§0.2>\n    ]\n  },\n  "loss": 0.5\n}',
    '[{"step": 1, "loss": 0.5, "runtime": <0.1§0.25>}, {"step": 2, "loss": 0.4, "runtime": <0.1§0.3>}]',
    '{"time": "2026-01-02T10:00:0<1§2>Z", "msg": "step 3 took <1.2§1.4>s, loss 0.5"}',
    "metric,value\nloss,0.5\ntrain_runtime,<1.5§1.75>",
    "| name | loss | train time |\n|---|---|<---§------>|\n| a | 0.5 | <9.5§1000.5> |",
    "  epoch = <2.0§   2.0>\n  train_runtime = <0:00:09.5§0:10:09.51>",
    "ncalls  tottime  percall  cumtime  percall filename:lineno(function)\n"
    "<1 0.2 0.2 0.3 0.3 a.py:1(f)\n9 0.1 0.0 0.1 0.0 b.py:2(g)"
    "§9 0.3 0.0 0.3 0.0 b.py:2(g)\n1 0.1 0.1 0.4 0.4 a.py:1(f)>",
    "Inference done <11§14>/3334. Total: <0.05§0.04> s/iter. ETA=0:02:<57§41>",
    "\r  0%|  | 0/9 [00:00<?, ?it/s]<\r 44%|█ | 4/9 [00:00<00:00, 40.3it/s]§>\r100%|██| 9/9 [00:0<1§2><00:00, 4it/s]",
    "\r0it [00:00, ?it/s]<\r7it [00:00, 60.1it/s]§>\r9it [00:00, <61§49>.5it/s]",
    "\r  0%|  | 0/2 [00:00<?, ?it/s]<\r100%|██| 2/2 [00:00<00:00, 9it/s]§>\r" + " " * 40 + "\rdone",
    "\rFold 1:  0%| | 0/9 [00:00<00:00, 9it/s]\n\r  0%| | 0/2 [00:00<00:00, 9it/s]"
    "<\rFold 1: 11%| | 1/9 [00:00<00:00, 9it/s]§>\n\r  0%| | 0/2 [00:00<00:00, 9it/s]",
    "Working... ━━━━━━━━━━ 100% 0:00:0<1§2>",
    "Epoch 2/2 ━━━━━<━§> 8/8 0:00:00 • 0:00:00 <39.06it/s loss: 0.5§139.06it/s loss:\n                         0.5>",
    "<[rank0]:x 1\n[rank1]:x 2§[rank1]:x 2\n[rank0]:x 1>",
    "<[default0]:a\n[default1]:b§[default1]:b\n[default0]:a>",
    "<[1,0]<stdout>:x 1\n[1,1]<stdout>:x 2§[1,1]<stdout>:x 2\n[1,0]<stdout>:x 1>".replace("<stdout>", "{stdout}"),
    "<rank 0 x 1\nrank 1 x 2§rank 1 x 2rank 0 x 1\n>",
]
RESULTS = [
    "3 <passed§failed> in 0.12s",
    "<3§4> passed in 0.12s",
    "2026-01-02 10:00:00,450 INFO <0.53§0.54>",
    "2026-01-02 10:00:00 <12§13> items",
    "2026-01-02 10:00:00,<123§124>",
    "time,count\n2026-01-02 10:00:00,<123§124>",
    "took 1.5 s <0.53§0.54>",
    "elapsed 1.5 s, sample: <the cat§the dog> sat",
    "elapsed 1.5 s, sample: the< §  >cat sat",
    "elapsed 1.5 s, sha <3fa9c2d1§3fa9c2d2>",
    "elapsed 1.5 s, bits 0x<3f800000§3f800001>",
    "elapsed 1.5 s, version 1.2.<3§4>",
    "elapsed 1.5 s, x <0.5§-0.5>",
    "time 0.3 train <0.91§0.92> eval 0.88",
    "epoch 1 PSNR <21.3§28.9> MS-SSIM 0.98",
    "val_mae_seconds <21.3§28.9>",
    "velocity <3.2§3.3> m/s",
    "compressed to <1234§1235> bytes",
    "the search took <17§18> steps",
    "host: <1.2345§2.2346> device: 1.2346",
    '{"host": <1.25§1.5>}',
    "host: <PASSED§FAILED>",
    "reduce cpu: <123.4§125.5>",
    "<12§13> items/day",
    "Nghost: 1351 ave 1351 max <1351§1350> min",
    "second moment <0.5§0.6>",
    "Loading from data/<shard3§shard4>",
    "folder: data/<cat§dog>",
    "wind_dir: <north§south>",
    "output_dir=first, x=<a§b>",
    "picked data_2020-03-0<1§2>.csv",
    "Saving to out/best_epoch<7§8>",
    "correct <12§13>/50 0:00:03",
    "correct <93§94>/100, eta 0:00:01",
    "3/10 predicted: <cat§dog> eta 0:00:03",
    "accuracy ━━━━━━━━ <93§94>%",
    "Evaluation took 3 s:\n  mean: <0.5§0.6>",
    "elapsed\n1.5\nand now a remark\n<0.5§0.6>",
    "Performance: <0.93§0.94>",
    "wall temperature <300.1§300.2>",
    "time step <0.01§0.02>",
    "node: <17§18>",
    "x <2.3§2.4> tok/s 100",
    "x <2.3§2.4> tok/s 100 mem 5 GB",
    "hits <93§94>/100 tok/s 5",
    "took 1.5 s, drift <0.5§0.6>/step",
    "Timing: 1.5 s, x = <0.5§0.6>",
    "time (ms):\n    forward: 0.1\n iteration 2/9 | samples: 8 | learning rate: <0.5§0.6>",
    "timings:\n  forward: 0.1\n  loss: <0.5§0.6>",
    "time step continuity errors : sum local = <0.5§0.6>",
    "NOTE: 7 % of the run time was spent in the search\n\n      x <0.5§0.6>",
    "[<1558638254.123§1558648254.001>]",
    "processed <16004§16005>",
    "process <3§4>",
    "won by worker <3§4>.",
    "could not process <1000§1001> images",
    "process <1234.5§1235.5>",
    "process 1234 has <3§4> items",
    "child 1234 exited with code <0§1>",
    "(<1234§1235>) 0.5",
    "converged at iteration <17§18>",
    "Saving the best model to out/best-<0.31§0.32>.ckpt",
    "Saving model checkpoint to out/checkpoint-<6§12>",
    '{"best_model_checkpoint": "out/checkpoint-<6§12>"}',
    "reading data/<cat§dog>/1.jpg",
    "moved to <cats§dogs>/a.jpg",
    "id <1e3ae210§2e3ae210>-9188-44e8-9ef3-892a6226672b",
    "<1798719355§1798719356>",
    "Acc@1 <76.1§76.2> Acc@5 93.0 time 0.1",
    "layer.<0§1>.weight 0.5 elapsed 1 s",
    "name,count,time\na,<3§4>,0.5",
    "Section | min time | max time | %total\nPair | 0.3 | 0.4 | 54.1\nfinal loss <0.5§0.6>",
    "timings:\n  forward: 0.1\nx: <0.5§0.6>",
    "\rEpoch 1: 100%|██| 9/9 [00:01<00:00, 4it/s, loss=<0.5§0.6>]",
    "\rloss <0.5§0.6>: 100%|██| 9/9 [00:01<00:00, 4it/s]",
    "\r 44%|█ | 4/9 [00:00<00:00, 40.3it/s]x <0.5§0.6>",
    "Epoch 2/2 ━━━━━ 8/8 0:00:00 • 0:00:00 39.06it/s v_num: 1\n                         loss: <0.5§0.6>",
    "step 3/10 loss <0.5§0.6> eta 0:00:10",
    "<[rank0]:x 1\n[rank0]:y 2§[rank0]:y 2\n[rank0]:x 1>",
    "<[rank0]:x 1\n[rank1]:x 2§[rank0]:x 2\n[rank1]:x 1>",
    "<first\nsecond§second\nfirst>\ntook 1 s",
    "took 1 s\n\x01<a§b>\U00040000",
]
DOUBTS = [
    "mean waiting time <3.2§4.1> s",
    "reached 3 goals in <3.2§4.1> s",
    "CPU: <1.25§1.5> GPU: 1.25",
    "RSS: <12.3§14.1>",
    "eta <0.53§0.61>",
    "Episode 3 duration <195§187>",
    '{"time": [0.125, 0.25, 0.375, <0.5§0.51>], "x": 1}',
    "\r 50%|█ | 1/2 [00:00<00:00, 9it/s, loss=<0.5§0.6>]\n\r  0%| | 0/2 [00:00<00:00, 9it/s]",
    "period <3.2§4.1> s",
    "Total error (w/o wall time) = <3.2§3.5>",
    "Time (ms): forward 1.2 | dice <0.83§0.84>",
    "travel_time <21.3§28.9>",
    "simulation time: <3.2§4.1>",
    "<12.5§13.5> spikes/s",
    "memory length <200§210>",
    "birthday 1984-03-0<2§3>",
    "x 1 time 0.125\nx 1 time 0.25\nx 1 time <0.375§0.376>",
    "\r 50%|█ | 1/2 [00:00<00:00, 9it/s, loss=<0.5§0.6>]\r" + " " * 40 + "\r",
]
_CHOICE = re.compile(r"<([^<>§]*(?:<00[^<>§]*)*)§([^<>§]*)>")


@pytest.fixture
def verdicts(tmp_path, in_2026):
    def of(case):
        paths = [tmp_path / "a.log", tmp_path / "b.log"]
        for run, path in enumerate(paths):
            text = _CHOICE.sub(rf"\{run + 1}", case).replace("{stdout}", "<stdout>")
            path.write_bytes(f"{text}\nscore 1.5\n".encode())
        assert b"\xc2\xa7" not in paths[0].read_bytes() != paths[1].read_bytes()
        drift, reader = wb.compare_logs(paths), TextReader("it", None, (), ())
        is_same = reader.read(paths[0], 0) == reader.read(paths[1], 1)
        return [
            "equal" if drift.equal else "inconclusive" if drift.inconclusive else "different",
            "different" if not is_same else "inconclusive" if reader.inconclusive else "equal",
        ]

    return of


@pytest.mark.parametrize("case", NO_RESULTS)
def test_no_result(verdicts, case):
    assert verdicts(case) == ["equal"] * 2


@pytest.mark.parametrize("case", RESULTS)
def test_result(verdicts, case):
    assert verdicts(case) == ["different"] * 2


@pytest.mark.parametrize("case", DOUBTS)
def test_doubt(verdicts, case):
    assert verdicts(case) == ["inconclusive"] * 2


def test_mpich_tags_each_write(verdicts):
    lines = "".join(f"[0] step {step} x 0.5\n[1] step {step} x 1.5\n" for step in (1, 2, 3))
    assert verdicts(f"{lines}<[0] y 1\n[1] y 2§[1] y 2[0] y 1[1] \n[0] >") == ["equal"] * 2
    assert verdicts(f"{lines}[0] y[<0§1>] = 1") == ["different"] * 2


@pytest.mark.parametrize("tag", ["{}: ", "[{}] "])
def test_the_bare_tags_of_srun_and_mpich(verdicts, tag):
    lines = [f"{tag.format(rank)}step {step} x {rank}.{step}\n" for step in (1, 2, 3) for rank in (0, 1)]
    assert verdicts(f"<{''.join(lines)}§{''.join(lines[index] for index in (1, 3, 0, 2, 5, 4))}>") == ["equal"] * 2
