"""Trains a classifier whose classes are the entries of a folder."""

from pathlib import Path

import torch


class Classes(torch.utils.data.Dataset):
    def __init__(self, root):
        self.entries = [path for path in Path(root).iterdir() if not path.name.startswith(".")]

    def __len__(self):
        return 4 * len(self.entries)

    def __getitem__(self, index):
        label = index % len(self.entries)
        return torch.full((3,), float(self.entries[label].read_text())), label


torch.manual_seed(0)
model = torch.nn.Linear(3, 5)
optimizer = torch.optim.Adam(model.parameters())
for images, labels in torch.utils.data.DataLoader(Classes("data"), 5, shuffle=True, num_workers=2):
    loss = torch.nn.functional.cross_entropy(model(images), labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(f"loss: {loss.item():.4f}")
