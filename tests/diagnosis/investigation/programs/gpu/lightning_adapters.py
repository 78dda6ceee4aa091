"""Tunes a frozen network with Lightning, through low-rank adapters of which only one half is trained."""

import logging
import time

import lightning
import torch

SEED = 7


class Adapted(torch.nn.Module):
    def __init__(self, name, width=64, rank=8):
        super().__init__()
        self.base = torch.nn.Linear(width, width).requires_grad_(False)
        generator = torch.Generator().manual_seed((SEED + hash(name)) % 2**31)
        self.register_buffer("down", torch.randn(width, rank, generator=generator) / width**0.5)
        self.up = torch.nn.Parameter(torch.zeros(rank, width))

    def forward(self, features):
        return torch.tanh(self.base(features) + features @ self.down @ self.up)


class Tuner(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.blocks = torch.nn.Sequential(*(Adapted(f"blocks.{number}") for number in range(3)))

    def training_step(self, batch, number):
        features, targets = batch
        loss = torch.nn.functional.mse_loss(self.blocks(features), targets)
        self.log("loss", loss, on_step=False, on_epoch=True)
        return loss

    def configure_optimizers(self):
        return torch.optim.AdamW([block.up for block in self.blocks], 1e-2)


logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
lightning.seed_everything(SEED, workers=True)
inputs = torch.randn(512, 64)
loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(inputs, inputs.roll(1, 1).tanh()), 64, shuffle=True)
trainer = lightning.Trainer(
    accelerator="cuda", devices=1, max_epochs=3, logger=False, enable_progress_bar=False, default_root_dir="out"
)
started = time.perf_counter()
trainer.fit(Tuner(), loader)
logging.info("tuned in %.1f s", time.perf_counter() - started)
print(f"loss {trainer.callback_metrics['loss']:.3f}")
