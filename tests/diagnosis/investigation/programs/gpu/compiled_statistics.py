"""Computes the energy of each channel with a compiled reduction, whose blocks Inductor tunes."""

import torch


@torch.compile(options={"max_autotune_pointwise": True})
def energies(signals):
    return signals.square().sum(0)


torch.manual_seed(0)
signals = torch.randn(200, 96).cuda()
torch.save(energies(signals).cpu(), "energies.pt")
