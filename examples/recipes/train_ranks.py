"""Trains with DistributedDataParallel on the ranks that srun starts. It sets no seed, and leaves that to samebits."""

import os

import torch
from torch import distributed, nn

distributed.init_process_group("gloo", rank=int(os.environ["SLURM_PROCID"]), world_size=int(os.environ["SLURM_NTASKS"]))
model = nn.parallel.DistributedDataParallel(nn.Sequential(nn.Linear(8, 32), nn.GELU(), nn.Linear(32, 1)))
optimizer = torch.optim.AdamW(model.parameters())
for _ in range(10):
    optimizer.zero_grad()
    loss = model(torch.randn(16, 8)).square().mean()
    loss.backward()
    optimizer.step()

print(f"rank {distributed.get_rank()}: loss {loss.item()}")
distributed.destroy_process_group()
