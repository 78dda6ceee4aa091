"""A small trainer with all kinds of state, which can save, resume, and forget some of it."""

import copy

import torch
from torch import nn


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm, self.up, self.down = nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.Linear(2 * width, width)
        self.drop = nn.Dropout(0.1)

    def forward(self, x):
        return x + self.drop(self.down(torch.relu(self.up(self.norm(x)))))


class Net(nn.Module):
    def __init__(self, width=16):
        super().__init__()
        self.blocks, self.head = nn.ModuleList(Block(width) for _ in range(3)), nn.Linear(width, 1)

    def forward(self, x):
        for block in self.blocks:
            x = block(x)
        return self.head(x)


class Trainer:
    def __init__(self, device, wrap=lambda model: model, *, autocast=False, accumulation=1):
        torch.manual_seed(0)
        self.model = Net().to(device)
        self.call, self.device, self.autocast, self.accumulation = wrap(self.model), device, autocast, accumulation
        self.optimizer = torch.optim.AdamW(self.model.parameters(), 1e-2)
        self.scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(self.optimizer, 20)
        self.scaler = torch.amp.GradScaler(device, init_scale=4.0, growth_interval=3)
        self.data, self.step = torch.Generator().manual_seed(1), 0

    def train(self, until, before_step=lambda trainer: None):
        while self.step < until:
            before_step(self)
            for _ in range(self.accumulation):
                x = torch.randn(32, 16, generator=self.data).to(self.device)
                with torch.autocast(self.device, torch.bfloat16, self.autocast):
                    loss = (self.call(x) - x[:, :1]).square().mean()
                self.scaler.scale(loss).backward()
            self.scaler.step(self.optimizer)
            self.scaler.update()
            self.optimizer.zero_grad()
            self.scheduler.step()
            self.step += 1
        return self

    def save(self):
        state = {name: getattr(self, name).state_dict() for name in ("model", "optimizer", "scheduler", "scaler")}
        generators = self._generators().get_rng_state()
        return copy.deepcopy(state | {"step": self.step, "data order": self.data.get_state(), "generator": generators})

    def load(self, state, forget=()):
        self.step = state["step"]
        for name in {"model", "optimizer", "scheduler", "scaler"} - set(forget):
            getattr(self, name).load_state_dict(state[name])
        if "optimizer" in forget:
            self.optimizer.param_groups[0]["lr"] = state["optimizer"]["param_groups"][0]["lr"]
        if "data order" not in forget:
            self.data.set_state(state["data order"])
        if "generator" not in forget:
            self._generators().set_rng_state(state["generator"])
        return self

    def _generators(self):
        return torch.cuda if self.device == "cuda" else torch
