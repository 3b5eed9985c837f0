"""Ops that PyTorch refuses and we have no fallback for: an error or a warning that names the op and the user's line."""

import warnings
from functools import partial

from samebits.base import settings
from samebits.base.errors import NondeterministicError
from samebits.base.user_line import describe_user_line, user_line
from samebits.frameworks.torch.overrides import refusals
from samebits.frameworks.torch.overrides.override import Override, When

_ON_CPU = "Run it on the CPU, where it repeats"
_CTC = (
    "Compute the loss on the CPU, from log_probs.cpu(), or meet the conditions of cuDNN's kernel, which repeats "
    "(float32 log_probs, blank=0, concatenated int32 targets on the CPU, int32 lengths, every input of full length "
    "and every target shorter than 256 and no longer than its input)"
)
_ATTENTION = (
    "_scaled_dot_product_flash_attention_backward",
    "_scaled_dot_product_efficient_attention_backward",
    "_flash_attention_backward",
    "_efficient_attention_backward",
)
_warned: set[str] = set()


def alert(op: str, *names: str, advice: str = _ON_CPU, keys: tuple[str, ...] = ("CUDA",)) -> Override:
    """The alert for an overload. `names` are the op's public name, and any others that `allow` takes for it."""
    return Override(op, partial(_report, op, names, advice), When.REFUSED, keys, takes_backend=False)


def forget_warnings() -> None:
    """Warn again of each op, as new settings should."""
    _warned.clear()


def _report(op: str, names: tuple[str, ...], advice: str, /, *args: object, **kwargs: object) -> None:
    """Raise, or else decline the call, so that PyTorch's kernel runs."""
    now, name = settings.current, names[0]
    if now is None or now.allows(*names, op.partition(".")[0]):
        return
    what = f"The gradient of {name}" if "backward" in op else name
    message = (
        f"{what} at {describe_user_line()} has no deterministic implementation. {advice}, "
        f"or let it through with samebits.enable_determinism(allow=[{name!r}])."
    )
    if not refusals.is_warning_wanted():
        raise NondeterministicError(message)
    if name not in _warned:
        _warned.add(name)
        warnings.warn_explicit(message, UserWarning, *(user_line() or ("samebits", 0)))


ALERTS = (
    alert("resize_", "resize_", advice="Make a new quantized tensor instead", keys=("QuantizedCPU",)),
    alert("_ctc_loss_backward", "ctc_loss", advice=_CTC),
    # These race if PyTorch's switch only warns. Like every op here they are tried with it strict, and then they repeat.
    *(alert(op, "scaled_dot_product_attention", advice="Leave num_splits_key unset") for op in _ATTENTION),
    # Our exact kernels take these. They are refused only where the Triton kernels are not in use.
    alert("_embedding_bag_dense_backward", "embedding_bag"),
    alert("put_", "put"),
    alert("bincount", "bincount"),
    alert("median.dim", "median"),
    alert("nanmedian.dim", "nanmedian"),
    alert("kthvalue", "kthvalue"),
    alert("scatter_reduce.two", "scatter_reduce"),
    alert("index_reduce", "index_reduce"),
)
