"""Estimates the ruin probability of a random walk, with a seed that it reports."""

import argparse
import json
import time
from pathlib import Path

import numpy as np

parser = argparse.ArgumentParser()
parser.add_argument("--seed", type=int, default=time.time_ns())
generator = np.random.default_rng(parser.parse_args().seed)
started = time.perf_counter()
walks = generator.normal(0.01, 1, (2000, 100)).cumsum(axis=1)
results = {"ruin": (walks.min(axis=1) < -10).mean(), "mean": walks[:, -1].mean()}
Path("results.json").write_text(json.dumps(results))
print(f"done in {time.perf_counter() - started:.3f} s")
