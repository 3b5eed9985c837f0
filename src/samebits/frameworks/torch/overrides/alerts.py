"""Ops that PyTorch has no deterministic kernel for: our program, or an alert that names the op and the user's line.

PyTorch decides when an op is at fault, by raising its own alert before it writes anything. That alert names a
kernel, knows nothing of `allow`, and in its warning form comes too late to tell which op it was.

A program runs whatever `allow` and `on_nondeterministic` say: they decide what is refused, and change no bits.
"""

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, NamedTuple

import torch

from samebits.base import settings
from samebits.base.errors import NondeterministicError
from samebits.base.patches import Patches
from samebits.base.user_line import describe_user_line, user_line
from samebits.frameworks.torch import internals

_ON_CPU = "Run it on the CPU, where it repeats"
_warned: set[str] = set()
_lock = threading.RLock()
_ALERT = "does not have a deterministic implementation"


class Alert(NamedTuple):
    # The op's public name, and others that `allow` takes for it.
    names: tuple[str, ...]
    kernels: tuple[str, ...]
    advice: str = _ON_CPU
    keys: tuple[str, ...] = ("CUDA",)
    # The overload that a program stands in for, if there is one.
    program: str | None = None
    # The kernel races, yet PyTorch raises no alert for it.
    silent: bool = False

    def guard(self, stock: Callable[..., Any]) -> Callable[..., Any]:
        def run(keys: torch.DispatchKeySet, /, *args: Any, **kwargs: Any) -> Any:
            if self.program and self.silent and torch.are_deterministic_algorithms_enabled():
                return _run_program(self.program, args, kwargs)
            try:
                with (
                    _alerts_only_warn(False) if torch.is_deterministic_algorithms_warn_only_enabled() else nullcontext()
                ):
                    return stock(keys, *args, **kwargs)
            except RuntimeError as error:
                if _ALERT not in str(error):
                    raise
            if self.program:
                return _run_program(self.program, args, kwargs)
            with _lock:
                self._report()
                with _alerts_only_warn(True):
                    return internals.without_warning(f".*{_ALERT}", lambda: stock(keys, *args, **kwargs))

        return run

    def _report(self) -> None:
        now, name = settings.current, self.names[0]
        if now is None or now.allows(*self.names, *(kernel.partition(".")[0] for kernel in self.kernels)):
            return
        what = f"The gradient of {name}" if "backward" in self.kernels[0] else name
        message = (
            f"{what} at {describe_user_line()} has no deterministic implementation. {self.advice}, "
            f"or let it through with samebits.enable_determinism(allow=[{name!r}])."
        )
        # A script that asks PyTorch itself for warnings gets them.
        if not torch.is_deterministic_algorithms_warn_only_enabled():
            raise NondeterministicError(message)
        if name not in _warned:
            _warned.add(name)
            warnings.warn_explicit(message, UserWarning, *(user_line() or ("samebits", 0)))


def _run_program(kernel: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    # Most runs need no program, and should not wait for their import.
    from samebits.frameworks.torch.overrides import fallbacks as programs

    return programs.run(kernel, *args, **kwargs)


@contextmanager
def _alerts_only_warn(warn: bool) -> Iterator[None]:
    """PyTorch's switch is one for the whole process. It stays on, and one thread at a time changes its strictness."""
    with _lock:
        chosen, before = settings.current, torch.is_deterministic_algorithms_warn_only_enabled()
        internals.set_deterministic_switch(torch.are_deterministic_algorithms_enabled(), warn_only=warn)
        try:
            yield
        finally:
            # Settings made meanwhile stand.
            if settings.current is chosen:
                internals.set_deterministic_switch(torch.are_deterministic_algorithms_enabled(), warn_only=before)


def _programs(*kernels: str, keys: tuple[str, ...] = ("CUDA",), silent: bool = False) -> list[Alert]:
    return [Alert((kernel,), (kernel,), keys=keys, program=kernel, silent=silent) for kernel in kernels]


def _gradients(*ops: str) -> list[str]:
    return [f"{op}_backward{overload}" for op in ops for overload in ("", ".grad_input")]


_CTC = (
    "Compute the loss on the CPU, from log_probs.cpu(), or meet the conditions of cuDNN's kernel, which repeats "
    "(float32 log_probs, blank=0, concatenated int32 targets on the CPU, int32 lengths, every input of full length "
    "and every target shorter than 256 and no longer than its input)"
)

ALERTS = (
    *_programs("max_unpool2d", "max_unpool2d.out", "max_unpool3d", "max_unpool3d.out", keys=("CPU", "CUDA")),
    *_programs(
        *("_adaptive_avg_pool2d_backward", "_adaptive_avg_pool3d_backward", "adaptive_avg_pool3d_backward.grad_input"),
        *_gradients("avg_pool3d", "adaptive_max_pool2d", "max_pool3d_with_indices"),
        *_gradients("fractional_max_pool2d", "fractional_max_pool3d"),
        *_gradients(*(f"{kind}_pad{rank}d" for kind in ("reflection", "replication") for rank in (1, 2, 3))),
        *_gradients("upsample_linear1d", "upsample_bilinear2d", "upsample_bicubic2d", "upsample_trilinear3d"),
        *_gradients("_upsample_bilinear2d_aa", "_upsample_bicubic2d_aa"),
        *("grid_sampler_2d_backward", "grid_sampler_3d_backward", "nll_loss2d_forward", "nll_loss2d_forward.output"),
        *("histc", "histc.out", "cumsum", "cumsum_", "cumsum.out"),
    ),
    # `grid_sample` goes to cuDNN when it is bilinear, padded with zeros, and aligns corners.
    *_programs("cudnn_grid_sampler_backward", *_gradients("adaptive_max_pool3d"), silent=True),
    Alert(("resize_",), ("resize_",), "Make a new quantized tensor instead", ("QuantizedCPU",)),
    Alert(("ctc_loss",), ("_ctc_loss_backward",), _CTC),
    # Our exact kernels take these. They are refused only where the Triton kernels are not in use.
    Alert(("embedding_bag",), ("_embedding_bag_dense_backward",)),
    Alert(("put",), ("put_",)),
    Alert(("bincount",), ("bincount",)),
    Alert(("median",), ("median.dim_values",)),
    Alert(("nanmedian",), ("nanmedian.dim_values",)),
    Alert(("kthvalue",), ("kthvalue.values",)),
    Alert(("scatter_reduce",), ("scatter_reduce.two", "scatter_reduce_.two", "scatter_reduce.two_out")),
    Alert(("index_reduce",), ("index_reduce", "index_reduce_", "index_reduce.out")),
)


def watched_kernels() -> Iterator[tuple[str, str, Alert]]:
    """The kernels above that this build of PyTorch has."""
    known = set(internals.all_op_names())
    for alert in ALERTS:
        for name in alert.kernels:
            for key in alert.keys:
                op = f"aten::{name}"
                if op in known and internals.has_kernel(op, key):
                    yield name, key, alert


def leave_alerts_to_kernels(patches: Patches) -> None:
    """A few of the rules that `torch.compile` traces with raise an alert of their own, before any kernel can run."""

    def alert(original: Callable[[str], None], caller: str) -> None:
        if not caller.startswith(("max_unpooling", "_histc_cuda", "median CUDA")):
            original(caller)

    internals.wrap_compiler_alerts(patches, alert)


def forget_warnings() -> None:
    _warned.clear()
