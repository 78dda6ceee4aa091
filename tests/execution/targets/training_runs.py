"""Trains with a real library three times: `python -m tests.execution.targets.training_runs LIBRARY FOLDER`.

The runs `a` and `b` differ only in their folder and their unused generators. `c` starts from other weights.
"""

import importlib.util
import os
import random
import sys
from pathlib import Path

import numpy as np
import torch


def transformers(folder, offset):
    import transformers

    config = transformers.GPT2Config(n_layer=1, n_head=1, n_embd=8, vocab_size=20, bos_token_id=0, eos_token_id=0)
    model = transformers.GPT2LMHeadModel(config)
    model.transformer.wte.weight.data[0, 0] += offset
    data = [{"input_ids": tokens, "labels": tokens} for tokens in torch.randint(20, (16, 8))]
    arguments = transformers.TrainingArguments(
        str(folder),
        **{"max_steps": 4, "save_steps": 2, "logging_steps": 1, "eval_strategy": "steps", "eval_steps": 2},
        **{"load_best_model_at_end": True, "hub_token": f"hf_madeup{folder.name}", "use_cpu": True},
        report_to=["tensorboard"] if importlib.util.find_spec("tensorboard") else [],
    )
    trainer = transformers.Trainer(model, arguments, train_dataset=data, eval_dataset=data)
    random.seed(folder.name)
    np.random.seed(ord(folder.name))
    trainer.train()
    trainer.save_metrics("eval", trainer.evaluate())
    model.save_pretrained(folder / "final", max_shard_size="20KB" if folder.name == "a" else "1GB")
    torch.save(model, folder / "whole.pt")


def lightning(folder, offset):
    import lightning
    from lightning.pytorch import callbacks, loggers

    class Model(lightning.LightningModule):
        def __init__(self, out):
            super().__init__()
            self.save_hyperparameters()
            self.layer = torch.nn.Linear(4, 1)
            self.layer.bias.data += offset

        def training_step(self, batch, _):
            self.log("loss", loss := self.layer(batch).square().mean())
            return loss

        def configure_optimizers(self):
            optimizer = torch.optim.Adam(self.parameters())
            return [optimizer], [torch.optim.lr_scheduler.StepLR(optimizer, 1)]

    trainer = lightning.Trainer(
        **{"max_epochs": 2, "accelerator": "cpu", "log_every_n_steps": 1, "logger": loggers.CSVLogger(folder)},
        callbacks=[callbacks.ModelCheckpoint(monitor="loss", save_top_k=2, save_last=True), callbacks.Timer()],
    )
    trainer.fit(Model(str(folder)), torch.utils.data.DataLoader(torch.randn(8, 4), batch_size=4))


if __name__ == "__main__":
    os.chdir(sys.argv[2])  # so that a run's folder is a bare name, which does not look like a path
    for run, offset in {"a": 0, "b": 0, "c": 0.01}.items():
        torch.manual_seed(0)
        {"transformers": transformers, "lightning": lightning}[sys.argv[1]](Path(run), offset)
