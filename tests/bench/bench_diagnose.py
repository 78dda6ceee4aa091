"""How long `diagnose` takes on three Adam steps of small PyTorch models, each in a new process, at the default budget.

`python -m tests.bench.bench_diagnose MODEL` runs one model, and prints when each experiment ended.
"""

import subprocess
import sys
import time

import workbench as wb
from tests.bench.timing import optional_torch


def perceptron(torch):
    layers = torch.nn.Linear(64, 256), torch.nn.ReLU(), torch.nn.Linear(256, 10)
    return torch.nn.Sequential(*layers), torch.randn(128, 64), torch.randint(10, (128,))


def segmenter(torch):
    """The gradient of bilinear upsampling is summed with atomics."""
    upsample = torch.nn.Upsample(scale_factor=4, mode="bilinear")
    layers = torch.nn.Conv2d(3, 16, 3, 4, 1), torch.nn.ReLU(), upsample, torch.nn.Conv2d(16, 5, 1)
    return torch.nn.Sequential(*layers), torch.randn(8, 3, 64, 64), torch.randint(5, (8, 64, 64))


def transformer(torch):
    from transformers import BertConfig, BertForSequenceClassification

    sizes = {"hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 128}
    model = BertForSequenceClassification(BertConfig(vocab_size=500, **sizes)).eval()
    return model, torch.randint(500, (8, 32)), torch.randint(2, (8,))


MODELS = {make.__name__: make for make in (perceptron, segmenter, transformer)}


def diagnose_one(name):
    import copy

    import torch

    torch.manual_seed(0)
    initial, inputs, labels = (each.cuda() for each in MODELS[name](torch))

    def three_steps(inputs, labels):
        model = copy.deepcopy(initial)
        optimizer = torch.optim.Adam(model.parameters())
        for _ in range(3):
            optimizer.zero_grad()
            output = model(inputs)
            torch.nn.functional.cross_entropy(getattr(output, "logits", output), labels).backward()
            optimizer.step()
        return model.state_dict()

    def tell(so_far):
        print(f"  {so_far.seconds:5.1f} s  {so_far.evidence['experiment'][-1]}", flush=True)

    started = time.monotonic()
    found = wb.diagnose(three_steps, (inputs, labels), progress=False, on_update=tell)
    print(f"{name}: {time.monotonic() - started:.1f} s. {found.summary}", *found.notes, sep="\n  ")


if __name__ == "__main__":
    if len(sys.argv) > 1:
        diagnose_one(sys.argv[1])
    elif optional_torch() is None:
        print("bench_diagnose: not run, because it needs PyTorch with a GPU")
    else:
        for name in MODELS:
            subprocess.run([sys.executable, "-m", __spec__.name, name], check=False)
