"""One training script, and edits for what gallery.py lacks. The causes and the lines are model-labelled."""

from typing import NamedTuple

SCRIPT = """import logging, os, random, sys, time
from pathlib import Path

import numpy as np
import torch
from torch import nn

logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
WORDS = "the quick brown fox jumps over a lazy dog again".split()


class Shards(torch.utils.data.Dataset):
    def __init__(self):
        self.files = sorted(os.listdir("data"))

    def __len__(self):
        return 4 * STEPS

    def __getitem__(self, index):
        level = float(Path("data", self.files[index % len(self.files)]).read_text())
        generator = np.random.default_rng(index)
        noise = generator.normal(size=4)
        return torch.tensor(vocabulary[WORDS[index % 10]]), torch.from_numpy(noise + level).float()


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.embedding, self.head = nn.Embedding(10, 4), nn.Linear(4, 4)
        self.register_buffer("offset", torch.zeros(4))

    def forward(self, words):
        return self.head(self.embedding(words)) + self.offset


STEPS, WORKERS = 6, 0
vocabulary = {word: number for number, word in enumerate(sorted(set(WORDS)))}
random.seed(0)
torch.manual_seed(0)
model = Model()
optimizer = torch.optim.Adam(model.parameters(), 1e-2)
for step, (words, targets) in enumerate(torch.utils.data.DataLoader(Shards(), 4, num_workers=WORKERS)):
    started = time.time()
    loss = (model(words) - targets * random.uniform(0.9, 1.1)).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if step % (STEPS // 3) == 0:
        logging.info("step %d loss %.1f (%.3f s/it)", step, loss.item(), time.time() - started)
Path("out").mkdir(exist_ok=True)
torch.save(model.state_dict(), "out/model.pt")
"""


class Known(NamedTuple):
    edits: dict
    verdict: str | None
    """None where chance decides between "varies" and "fragile"."""
    faults: list
    """Each is a cause, a part of its line, and the remedy or None."""


IN_WORKERS = {"6, 0": "6, 2"}
UNSEEDED = {"default_rng(index)": "default_rng()"}
UNSORTED_SET = {"sorted(set(WORDS))": "set(WORDS)"}
GALLERY = {
    "sound, with workers and a number that nothing uses": Known(
        IN_WORKERS | {"    started = ": "    jitter = np.random.rand(), random.Random().random()\n    started = "},
        "reproducible",
        [],
    ),
    "sound, loaded over unseeded weights": Known(
        {
            "torch.manual_seed(0)\nmodel = Model()": "model = Model()\n"
            "model.load_state_dict({k: torch.ones_like(v) for k, v in model.state_dict().items()})\n"
            "torch.manual_seed(0)"
        },
        "reproducible",
        [],
    ),
    "Python's generator": Known({"random.seed(0)\n": ""}, "varies", [("unseeded-rng", "random.uniform", "seeds")]),
    "memory from empty": Known(
        {"torch.zeros(4)": "torch.empty(4)", "+ self.offset": "+ self.offset.nan_to_num(1).clamp(-1, 1)"},
        None,
        [("uninitialized-memory", "torch.empty(4)", None)],
    ),
    "a fault at step 700": Known(
        {"6, 0": "720, 0", "default_rng(index)": "default_rng(index if index < 2800 else None)"},
        "varies",
        [("unseeded-rng", "default_rng(", "seed-new-generators")],
    ),
    "a random name": Known(
        {"import logging,": "import uuid, logging,", "random.uniform(0.9, 1.1)": "(uuid.uuid4().int % 1000)"},
        "varies",
        [("unseeded-rng", "uuid4", None)],
    ),
    "a deadline": Known(
        {
            "6, 0": "600, 0",
            "    started = ": "    began = began if step else time.time()\n"
            "    if time.time() - began > 5 or step == 4:\n        break\n"
            "    time.sleep(5.1 * (os.path.getsize(os.environ['RUNS']) == 1))\n    started = ",
            "model = Model()": "print(file=open(os.environ['RUNS'], 'a'), flush=True)\nmodel = Model()",
        },
        "varies",
        [("deadline", "began > 5", None)],
    ),
    "two faults": Known(
        UNSEEDED | UNSORTED_SET,
        "varies",
        [("process-dependent", "set(WORDS)", "hash-seed"), ("unseeded-rng", "default_rng()", "seed-new-generators")],
    ),
}


def write(folder, edits):
    text = SCRIPT
    for old, new in edits.items():
        assert old in text, old
        text = text.replace(old, new)
    (folder / "train.py").write_text(text)
    (folder / "data").mkdir()
    for number in (3, 1, 4, 5, 2):
        (folder / "data" / f"shard{number}").write_text(str(number))
