"""Trains a decoder with Lightning, which upsamples a coarse map to the size of its target."""

import lightning
import torch


class Decoder(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.project = torch.nn.Linear(16, 64)

    def training_step(self, batch, number):
        codes, targets = batch
        coarse = self.project(codes).view(-1, 1, 8, 8)
        fine = torch.nn.functional.interpolate(coarse, size=(100, 100), mode="bilinear")
        return (fine - targets).square().mean()

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), 1e-2)


lightning.seed_everything(0)
data = torch.utils.data.TensorDataset(torch.randn(16, 16), torch.randn(16, 1, 100, 100))
trainer = lightning.Trainer(accelerator="gpu", devices=1, max_epochs=1, logger=False)
trainer.fit(Decoder(), torch.utils.data.DataLoader(data, 8, pin_memory=True))
