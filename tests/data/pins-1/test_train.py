"""Its pin was written in format 1, and must hold in every release."""

import torch
from torch import nn


def train(steps):
    model = nn.Sequential(nn.Linear(8, 16), nn.LayerNorm(16, eps=1e-5), nn.GELU(), nn.Dropout(0.1), nn.Linear(16, 2))
    model.register_buffer("seen", torch.zeros(()))
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(steps):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(torch.randn(32, 8)), torch.randint(2, (32,)))
        loss.backward()
        optimizer.step()
        model.seen += 32
    return {"loss": loss.item(), "logits": model(torch.ones(1, 8))}


def test_training(samebits_pin):
    samebits_pin(train, steps=21)
