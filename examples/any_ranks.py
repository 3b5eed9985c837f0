"""Trains to the same weights on any number of ranks, and after being killed and resumed on another number.

    torchrun --standalone --nproc-per-node=3 examples/any_ranks.py
    torchrun --standalone --nproc-per-node=2 examples/any_ranks.py --checkpoint run.pt --kill-at 13
    torchrun --standalone --nproc-per-node=4 examples/any_ranks.py --checkpoint run.pt

With --stock it trains with DistributedDataParallel instead, and the weights depend on the number of ranks.
"""

import argparse
import os
import signal
from contextlib import nullcontext

import torch
import torch.distributed as dist
from torch import nn

import samebits
from samebits.distributed import GradientSum

SEED, STEPS, SAVE_EVERY = 0, 20, 5
SAMPLES, MICRO_BATCHES, MICRO_BATCH_SIZE = 672, 7, 16

parser = argparse.ArgumentParser()
parser.add_argument("--checkpoint", help="a file to resume from, and to save to")
parser.add_argument("--kill-at", type=int, help="the step at which the last rank is killed")
parser.add_argument("--stock", action="store_true")
args = parser.parse_args()

# Matrix products depend on the number of threads, which torchrun chooses by the number of ranks.
torch.set_num_threads(1)
if args.stock:
    torch.manual_seed(SEED)
else:
    samebits.enable_determinism(SEED)
if "RANK" in os.environ:
    dist.init_process_group("gloo")
rank, ranks = (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)

inputs = torch.randn(SAMPLES, 32)
labels = (inputs @ torch.randn(32, 4)).argmax(1)
model = nn.Sequential(nn.Linear(32, 64), nn.ReLU(), nn.Dropout(0.2), nn.Linear(64, 4))
optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
first_step = 0
if args.checkpoint and os.path.exists(args.checkpoint):
    saved = torch.load(args.checkpoint, weights_only=True)
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    samebits.set_rng_state(saved["generators"])
    first_step = saved["step"]
    if rank == 0:
        print(f"resumed at step {first_step}")

net = nn.parallel.DistributedDataParallel(model) if args.stock else model
total = GradientSum(model.parameters())
for step in range(first_step, STEPS):
    if step == args.kill_at and rank == ranks - 1:
        os.kill(os.getpid(), signal.SIGKILL)
    epoch, batch = divmod(step, SAMPLES // (MICRO_BATCHES * MICRO_BATCH_SIZE))
    shuffle = torch.Generator().manual_seed(samebits.derive_seed(SEED, "shuffle", epoch))
    micro_batches = torch.randperm(SAMPLES, generator=shuffle).view(-1, MICRO_BATCHES, MICRO_BATCH_SIZE)[batch]
    # The global generator is the same on all ranks, and is what a checkpoint must carry.
    noise = 0.1 * torch.randn(32)

    mine = range(rank, MICRO_BATCHES, ranks)
    for number in mine:
        rows = micro_batches[number]
        # Dropout's seed belongs to the micro-batch, whichever rank gets it.
        with torch.random.fork_rng(devices=[]), net.no_sync() if args.stock and number != mine[-1] else nullcontext():
            torch.manual_seed(samebits.derive_seed(SEED, "dropout", step, number))
            loss = nn.functional.cross_entropy(net(inputs[rows] + noise), labels[rows]) / MICRO_BATCHES
            # DistributedDataParallel divides by the number of ranks.
            (loss * ranks if args.stock else loss).backward()
        if not args.stock:
            total.add()
    if not args.stock:
        total.finish()
    optimizer.step()
    optimizer.zero_grad()

    if args.checkpoint and rank == 0 and (step + 1) % SAVE_EVERY == 0:
        state = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "step": step + 1}
        torch.save({**state, "generators": samebits.get_rng_state()}, f"{args.checkpoint}.new")
        os.replace(f"{args.checkpoint}.new", args.checkpoint)

if rank == 0:
    accuracy = (model.eval()(inputs).argmax(1) == labels).float().mean()
    print(f"accuracy {accuracy:.3f}, weights {samebits.fingerprint(model)}")
if dist.is_initialized():
    dist.destroy_process_group()
