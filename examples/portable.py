"""Trains a small network, and prints a fingerprint of its weights that is the same on any CPU."""

import torch
from torch import nn

import samebits

samebits.enable_determinism(seed=0, portable=True)

model = nn.Sequential(nn.Conv2d(1, 8, 3), nn.BatchNorm2d(8), nn.GELU(), nn.Flatten(), nn.Dropout(), nn.Linear(288, 10))
optimizer = torch.optim.AdamW(model.parameters())
for _ in range(100):
    optimizer.zero_grad()
    nn.functional.cross_entropy(model(torch.randn(32, 1, 8, 8)), torch.randint(10, (32,))).backward()
    optimizer.step()

print(samebits.fingerprint(model.state_dict()))
