"""Reseeds NumPy in each loader worker, so that the workers do not all draw the same crops."""

import time

import numpy as np
import torch


class Crops(torch.utils.data.Dataset):
    signal = np.cos(np.arange(200, dtype=np.float32) / 7)

    def __len__(self):
        return 16

    def __getitem__(self, index):
        start = np.random.randint(190)
        return self.signal[start : start + 9]


def seed_worker(worker):
    np.random.seed(int(time.time()) + worker)


np.random.seed(0)
torch.manual_seed(0)
model = torch.nn.Linear(8, 1)
optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
loader = torch.utils.data.DataLoader(Crops(), 4, num_workers=2, worker_init_fn=seed_worker)
for epoch in range(2):
    for crops in loader:
        loss = torch.nn.functional.l1_loss(model(crops[:, :-1]), crops[:, -1:])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    print(f"Epoch [{epoch + 1}/2], Loss: {loss.item():.4f}")
