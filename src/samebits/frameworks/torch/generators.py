"""PyTorch's global generators: seeding them, and their state as plain data."""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from samebits.base.patches import Patches, unpatched
from samebits.frameworks.protocols import Entropy


def seed(number: int) -> None:
    unpatched(torch.manual_seed)(number)


def current_seed() -> int:
    return torch.initial_seed()


def redirect_entropy(patches: Patches, entropy: Entropy) -> None:
    def reseed(original: Callable[[], int]) -> int:
        number = entropy.fresh_seed("torch.seed")
        return original() if number is None else torch.manual_seed(number % 2**64).initial_seed()

    def reseed_generator(original: Callable[[torch.Generator], int], generator: torch.Generator) -> int:
        number = entropy.fresh_seed("torch.Generator.seed")
        if number is None:
            return original(generator)
        # PyTorch keeps a device's seed to what a float holds.
        return generator.manual_seed(number % 2 ** (64 if generator.device.type == "cpu" else 53)).initial_seed()

    patches.wrap(torch.random, "seed", reseed)
    patches.attribute(torch, "seed", torch.random.seed)
    patches.wrap_compiled_method(torch.Generator, "seed", reseed_generator)


def get_state() -> dict[str, Any]:
    # Asking for the GPUs' would start CUDA.
    gpus = torch.cuda.get_rng_state_all() if torch.cuda.is_initialized() else []
    current = torch.cuda.current_device() if gpus else 0
    return {"cpu": _text(torch.get_rng_state()), "cuda": list(map(_text, gpus)), "current": current}


def set_state(state: dict[str, Any]) -> None:
    gpus = list(map(_tensor, state["cuda"]))
    torch.set_rng_state(_tensor(state["cpu"]))
    visible = torch.cuda.device_count() if gpus else 0
    if visible < len(gpus):
        warnings.warn(f"set_rng_state: the state is of {len(gpus)} GPUs, but {visible} are visible", stacklevel=2)
    if visible:
        # Otherwise the states would wait for CUDA to start, and a seed that is waiting too would be applied after them.
        torch.cuda.init()
        # One rank's state may be loaded by a rank that works on another GPU.
        here, there = torch.cuda.current_device(), state["current"]
        gpus += gpus[there : there + 1] * (here + 1 - len(gpus))
        gpus[here], gpus[there] = gpus[there], gpus[here]
    for device, gpu in enumerate(gpus[:visible]):
        torch.cuda.set_rng_state(gpu, device)


def _text(state: Tensor) -> str:
    return bytes(state.tolist()).hex()


def _tensor(text: str) -> Tensor:
    return torch.frombuffer(bytearray.fromhex(text), dtype=torch.uint8)
