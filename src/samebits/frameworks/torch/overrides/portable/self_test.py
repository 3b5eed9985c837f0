"""A few thousand results whose bits are known, to catch a compiler, a library or a CPU that gives others."""

import itertools
from collections.abc import Iterator

import torch
import xxhash
from torch import Tensor

from samebits.frameworks.torch import internals
from samebits.frameworks.torch.backends.memory import values
from samebits.frameworks.torch.overrides.portable import core, roots
from samebits.frameworks.torch.overrides.portable.core import REAL

DIGESTS = {
    "random numbers": "2ef736c5fa22d5c2",
    "products": "6ecbed4af497df52",
    "sums": "a64849498eeb25a4",
    "elementary functions": "5269979099a437ca",
    "16-bit types": "d0a487c1051f531c",
    "float64": "04cef8c79b62e486",
    "Fourier transforms": "a75c8d96f9b1492e",
    "PyTorch's generator": "c766c51d9e1a07ad",
}
_passed = False


def _of_primitives() -> Iterator[tuple[str, list[Tensor]]]:
    """Those that every device has."""
    numbers = [core.uniform((37, 83), key=2**40 + 1, stream=stream) for stream in range(3)]
    yield "random numbers", numbers
    x = core.map("draw_normal", REAL, *numbers[:2], 0, 3)
    # These reach from the subnormals up to 1e12.
    wild = core.map("multiply", REAL, x, core.map("exp", REAL, core.map("multiply_add", REAL, numbers[2], 130, -103)))
    yield (
        "products",
        [core.matmul(2, x, x.T, x[0, :37]), core.matmul(2, wild.T, wild, x[0]), core.matmul(2, x[:1], x.T, x[0, :37])],
    )
    yield (
        "sums",
        [*(core.sum("copy", REAL, (axis,), False, wild) for axis in (0, 1)), core.scan(torch.float32, wild, 1)],
    )
    positive = core.map("magnitude", REAL, wild)
    functions = [core.map(name, REAL, x) for name in ("exp", "tanh", "sigmoid", "erf")]
    yield "elementary functions", functions + [core.map(name, REAL, positive) for name in ("log", "sin", "rsqrt")]
    halves = [core.map("copy", dtype, wild) for dtype in (torch.bfloat16, torch.float16)]
    yield "16-bit types", [*halves, *(core.map("copy", REAL, half) for half in halves), x.bfloat16(), x.half()]
    doubles = core.map("divide", torch.float64, wild, 3)
    yield (
        "float64",
        [core.matmul(2, doubles, doubles.T), *(core.sum("square", REAL, (axis,), False, doubles) for axis in (0, 1))],
    )


def _of_cpu() -> Iterator[tuple[str, list[Tensor]]]:
    spectra = core.empty((2, 841, 9), torch.float32)
    circle = roots.of_unity(1680, roots.FORWARD, torch.float32)
    core.fourier(spectra, core.uniform((2, 840, 9), key=1), circle, 0.1)
    yield "Fourier transforms", [spectra]
    generator = torch.Generator().manual_seed(1)
    yield (
        "PyTorch's generator",
        [
            core.empty((9,), torch.int64).random_(generator=generator),
            torch.randperm(9, generator=generator, device="cpu"),
        ],
    )


def bytes_of(x: Tensor) -> bytes:
    return values(x).tobytes()


def _digests_of(results: Iterator[tuple[str, list[Tensor]]]) -> dict[str, str]:
    with internals.without_dispatch_modes(), internals.without_torch_function(), internals.without_autocast():
        return {name: xxhash.xxh3_64_hexdigest(b"".join(map(bytes_of, tensors))) for name, tensors in results}


def digests() -> dict[str, str]:
    return _digests_of(itertools.chain(_of_primitives(), _of_cpu()))


def wrong_primitives() -> list[str]:
    """What gives other bits on the device that the primitives now compute on."""
    return [name for name, digest in _digests_of(_of_primitives()).items() if digest != DIGESTS[name]]


def run_once() -> None:
    global _passed
    if not _passed and (wrong := [name for name, digest in digests().items() if digest != DIGESTS[name]]):
        raise RuntimeError(
            f"portable mode failed its self-test: this build or machine gives other bits for {', '.join(wrong)}. "
            "Rebuild samebits without flags of your own, and if that does not help, report the CPU and the compiler."
        )
    _passed = True
