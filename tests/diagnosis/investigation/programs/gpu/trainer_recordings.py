"""Extracts spectra from recordings, and trains a classifier of their pitch with the transformers Trainer."""

import concurrent.futures
import logging
import time

import numpy as np
import torch
import transformers


def extract(recording):
    pitch = recording % 4
    noise = np.random.default_rng(recording).normal(size=1 << 19)
    windows = (np.sin(0.3 * (1 + pitch) * np.arange(noise.size)) + 3 * noise).reshape(8, -1, 128)
    spectra = np.log1p(np.abs(np.fft.rfft(windows)).mean(1)).astype(np.float32)
    return [{"spectrum": spectrum, "labels": pitch} for spectrum in spectra]


class Classifier(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Linear(65, 128), torch.nn.ReLU(), torch.nn.Linear(128, 4))

    def forward(self, spectrum, labels):
        logits = self.layers(spectrum - spectrum.mean(1, keepdim=True))
        return {"loss": torch.nn.functional.cross_entropy(logits, labels), "logits": logits}


logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
transformers.set_seed(42)
started, examples = time.perf_counter(), []
with concurrent.futures.ThreadPoolExecutor(6) as pool:
    jobs = [pool.submit(extract, recording) for recording in range(48)]
    for job in concurrent.futures.as_completed(jobs):
        examples.extend(job.result())
logging.info("extracted %d examples in %.2f s", len(examples), time.perf_counter() - started)

model = Classifier().to("cuda")
arguments = transformers.TrainingArguments(
    "out", num_train_epochs=2, per_device_train_batch_size=32, learning_rate=1e-2, save_strategy="no", report_to=[]
)
result = transformers.Trainer(model, arguments, train_dataset=examples).train()
print(f"mean loss {result.training_loss:.3f}")
torch.save(model.state_dict(), "out/classifier.pt")
