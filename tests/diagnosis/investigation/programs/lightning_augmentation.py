"""Trains a denoiser with Lightning. The data set has a generator of its own, which `seed_everything` cannot reach."""

import lightning
import numpy as np
import torch
from torch import nn


class NoisySignals(torch.utils.data.Dataset):
    def __init__(self):
        self.clean = np.sin(np.arange(24 * 8, dtype=np.float32)).reshape(24, 8)
        self.generator = np.random.RandomState()

    def __len__(self):
        return len(self.clean)

    def __getitem__(self, index):
        noise = self.generator.normal(scale=0.1, size=8).astype(np.float32)
        return self.clean[index] + noise, self.clean[index]


class Denoiser(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(8, 16), nn.Dropout(0.1), nn.Linear(16, 8))

    def training_step(self, batch, _):
        loss = nn.functional.mse_loss(self.layers(batch[0]), batch[1])
        self.log("loss", loss, prog_bar=True)
        return loss

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), 1e-2)


lightning.seed_everything(7, workers=True)
loader = torch.utils.data.DataLoader(NoisySignals(), batch_size=8, shuffle=True, num_workers=1)
lightning.Trainer(max_epochs=2, log_every_n_steps=1, deterministic=True).fit(Denoiser(), loader)
