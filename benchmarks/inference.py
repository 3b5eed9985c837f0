"""Published models in portable mode, beside stock PyTorch with determinism off. The first run downloads them."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any

import torch
import transformers

from benchmarks.portable import side_by_side
from benchmarks.timing import heading, row

_PROMPT, _NEW_TOKENS = 128, 16


def _tokens(*shape: int) -> torch.Tensor:
    return torch.randint(1000, 20000, shape, generator=torch.Generator().manual_seed(0))


def _decoder(name: str) -> Iterator[tuple[str, Callable[[], object]]]:
    model: Any = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    title = name.partition("/")[2]

    def decoding(batch: int) -> Callable[[], object]:
        cache, tokens = model(_tokens(batch, _PROMPT)).past_key_values, _tokens(_NEW_TOKENS, batch, 1)

        def decode() -> None:
            for token in tokens:
                model(token, past_key_values=cache)
            cache.crop(-_NEW_TOKENS)

        return decode

    prompt = _tokens(1, _PROMPT)
    yield f"{title}, prefill of {_PROMPT} tokens", lambda: model(prompt)
    yield f"{title}, decoding {_NEW_TOKENS} more", decoding(1)
    yield f"{title}, the same for 8 texts", decoding(8)


def _encoder(name: str) -> Iterator[tuple[str, Callable[[], object]]]:
    model, tokens = transformers.AutoModel.from_pretrained(name), _tokens(32, 48)
    mask = (torch.arange(48) < torch.arange(17, 49)[:, None]).long()
    yield "MiniLM, 32 padded texts of up to 48 tokens", lambda: model(tokens, mask)
    yield "MiniLM, one text of 16 tokens", lambda: model(tokens[:1, :16])


def _classifier(name: str) -> Iterator[tuple[str, Callable[[], object]]]:
    model, image = transformers.AutoModelForImageClassification.from_pretrained(name), torch.randn(1, 3, 224, 224)
    yield f"{name.partition('/')[2]}, one image", lambda: model(image)


def workloads() -> Iterator[tuple[str, Callable[[], object]]]:
    # Releases of `transformers` name the cache differently, and the older name is the one that all take.
    warnings.filterwarnings("ignore", ".*past_key_values")
    transformers.logging.disable_progress_bar()
    yield from _decoder("distilbert/distilgpt2")
    yield from _encoder("sentence-transformers/all-MiniLM-L6-v2")
    yield from _decoder("HuggingFaceTB/SmolLM2-135M")
    yield from _classifier("microsoft/resnet-50")
    yield from _classifier("google/vit-base-patch16-224")


def main() -> None:
    heading("Inference with published models", ["Workload", "Stock, ms", "Portable, ms", "Ratio"])
    with torch.inference_mode():
        for name, call in workloads():
            stock, ours = side_by_side(call, call, 5, 0.3)
            row(name, stock, ours, ours / stock)
