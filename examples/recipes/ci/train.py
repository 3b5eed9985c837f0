"""The project that workflow.yml tests."""

import torch
from torch import nn


def train(steps):
    model = nn.Sequential(nn.Linear(8, 16), nn.LayerNorm(16, eps=1e-5), nn.ReLU(), nn.Linear(16, 1))
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(steps):
        optimizer.zero_grad()
        loss = model(torch.randn(32, 8)).square().mean()
        loss.backward()
        optimizer.step()
    return loss.item()


if __name__ == "__main__":
    print(train(steps=1000))
