"""Trains with Lightning, on a split that is made before the seed is set."""

import lightning
import torch
from torch.utils.data import DataLoader, TensorDataset, random_split


class Regression(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(2, 1)

    def loss(self, batch):
        return (self.layer(batch[0])[:, 0] - batch[1]).square().mean()

    def training_step(self, batch, _):
        return self.loss(batch)

    def validation_step(self, batch, _):
        self.log("val_loss", self.loss(batch), prog_bar=True)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.1)


points = torch.linspace(-1, 1, 80).reshape(40, 2)
training, validation = random_split(TensorDataset(points, points.prod(1)), [32, 8])
lightning.seed_everything(0)
trainer = lightning.Trainer(max_epochs=1, default_root_dir="runs", log_every_n_steps=1)
trainer.fit(Regression(), DataLoader(training, 8), DataLoader(validation, 8))
