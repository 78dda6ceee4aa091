"""Trains a classifier with Lightning. With --faulty, a buffer that no loss depends on is drawn without a seed."""

import sys

import lightning
import numpy as np
import torch
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger, TensorBoardLogger
from torch.utils.data import DataLoader, TensorDataset


class Classifier(lightning.LightningModule):
    def __init__(self, width=16, rate=0.05):
        super().__init__()
        self.save_hyperparameters()
        self.layers = torch.nn.Sequential(torch.nn.Linear(8, width), torch.nn.ReLU(), torch.nn.Linear(width, 2))
        seed = None if "--faulty" in sys.argv else 0
        self.register_buffer("prototypes", torch.from_numpy(np.random.default_rng(seed).normal(size=4)))

    def training_step(self, batch, _):
        loss = torch.nn.functional.cross_entropy(self.layers(batch[0]), batch[1])
        self.log("train_loss", loss, prog_bar=True)
        return loss

    def validation_step(self, batch, _):
        self.log("val_loss", torch.nn.functional.cross_entropy(self.layers(batch[0]), batch[1]), prog_bar=True)

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), self.hparams.rate)


lightning.seed_everything(0, workers=True)
x = torch.randn(128, 8)
data = TensorDataset(x, (x.sum(1) > 0).long())
trainer = lightning.Trainer(
    max_epochs=3,
    devices=1,
    deterministic=True,
    log_every_n_steps=2,
    logger=[TensorBoardLogger("."), CSVLogger("csv_logs")],
    callbacks=[ModelCheckpoint(monitor="val_loss", filename="{epoch}-{val_loss:.2f}", save_last=True)],
)
trainer.fit(model := Classifier(), DataLoader(data, 16, shuffle=True, num_workers=1), DataLoader(data, 64))
trainer.validate(model, DataLoader(data, 64))
