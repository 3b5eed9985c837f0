"""What becomes of a call that no kernel of ours takes: it is safe, or it is invalid, or it is refused."""

import threading
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from samebits.base import let_through, settings
from samebits.base.errors import NondeterministicError
from samebits.base.user_line import describe_user_line, user_line
from samebits.frameworks.torch import internals
from samebits.frameworks.torch.nested_tensors import each_tensor, tensors_in
from samebits.frameworks.torch.overrides.portable import core, safe
from samebits.frameworks.torch.overrides.portable.devices import host

Arguments = tuple[Any, ...]
Keywords = dict[str, Any]


class _Thread(threading.local):
    # Inside a kernel that was let through, or a rehearsal, the ops that it calls are not refused.
    is_unguarded = False


# Whether these raise for a matrix near the limit depends on the machine, so our kernels judge the values.
_JUDGED_BY_LAPACK = "cholesky", "linalg_lstsq"
_thread = _Thread()
_warned: set[tuple[str, str]] = set()


def is_inside_stock() -> bool:
    return _thread.is_unguarded


class Stock:
    """PyTorch's own kernel for one overload, such as "aten::add.Tensor"."""

    def __init__(self, op: str) -> None:
        self.op, self.name = op, safe.name_of(op)
        self._is_safe = safe.condition_for(op)
        # We cover a few ops that are safe, for speed, and route others round a GPU's kernels.
        self.is_always_safe = op.startswith(("aten::", "torch_nn::")) and safe.is_always_safe(op, is_composite=False)
        self._takes_integers = self._is_safe in safe.TRUE_OF_INTEGERS
        # The kernel that ours is registered over, where it is not simply above the back end's.
        self.hidden: Callable[..., Any] | None = None
        # Our kernels for complex numbers, which return None to decline. The quick one skips the rehearsal.
        self.complex_kernel: Callable[[Arguments, Keywords], Any] | None = None
        self.quick_complex_kernel: Callable[[Arguments, Keywords], Any] | None = None
        # Runs a GPU's call on the CPU.
        self.on_host: Callable[[Arguments, Keywords], Any] | None = None
        self._operator: internals.Operator | None = None

    @property
    def operator(self) -> internals.Operator:
        if self._operator is None:
            self._operator = internals.operator_named(self.op)
        return self._operator

    def run(self, tensors: list[Tensor], args: Arguments, kwargs: Keywords) -> Any:
        if self.hidden:
            return self.hidden(*args, **kwargs)
        return internals.call_backend(self.operator, tensors, args, kwargs)

    def takes_as_integers(self, args: Arguments, kwargs: Keywords) -> bool:
        """A quick test for the commonest safe call, which has ordinary tensors of integers and nothing else."""
        return self._takes_integers and not kwargs and not self.hidden and core.kinds(args) == core.HAS_INTEGERS

    def run_on_cpu(self, args: Arguments, kwargs: Keywords) -> Any:
        with internals.without_torch_function():
            return internals.call_backend(self.operator, (), args, kwargs)

    def is_safe(self, tensors: list[Tensor], args: Arguments, kwargs: Keywords) -> bool:
        """Whether PyTorch's kernel gives this call the same bits everywhere, or computes none."""
        if self._is_safe and all(tensor.is_cpu for tensor in tensors) and self._is_safe(tensors, args, kwargs):
            return True
        return self.is_always_safe or (bool(tensors) and tensors[0].is_meta)

    def is_safe_on_cpu(self, tensors: list[Tensor], args: Arguments, kwargs: Keywords) -> bool:
        """Whether it would be safe if its tensors were there."""
        return self.is_always_safe or bool(self._is_safe and self._is_safe(tensors, args, kwargs))

    def rehearse(self, args: Arguments, kwargs: Keywords) -> Any:
        """Run the kernel for its errors and its results' layout. It writes copies, and puts its generator back."""
        schema = internals.schema_of(self.operator)
        assert schema is not None
        written = host.names_written_by(schema)
        # A GPU's kernel has other checks, and stops the device at a bad value.
        args, kwargs = each_tensor(lambda x: x.cpu() if x.is_cuda else x, (args, kwargs))
        args = tuple(_copied(x) if own.name in written else x for own, x in zip(schema.arguments, args, strict=False))
        # Some kernels write out of bounds if an `out=` tensor has gaps or is transposed.
        kwargs = {name: _copied(x, torch.contiguous_format) if name in written else x for name, x in kwargs.items()}
        if "grid_sampler" in self.name or self.name in _JUDGED_BY_LAPACK:
            # The sampler's gradient writes out of bounds for a grid that holds a NaN.
            args = tuple(map(_harmless, args))
        if "_polynomial_" in self.name:
            # The kernel loops up to the degree, however vast, and cannot be interrupted.
            x, degree = args
            args = x, _harmless(degree) if isinstance(degree, Tensor) else type(degree)(0)
        if torch.Tag.nondeterministic_seeded not in self.operator.tags:
            return self._run_unguarded(args, kwargs)
        generator = next((x for x in (*args, *kwargs.values()) if isinstance(x, torch.Generator)), None)
        generator = generator or torch.default_generator
        state = generator.get_state()
        try:
            return self._run_unguarded(args, kwargs)
        finally:
            generator.set_state(state)

    @internals.never_compiled
    def guard(self, /, *args: Any, **kwargs: Any) -> Any:
        """The kernel of an op that we do not cover, or cover only for complex numbers."""
        return self.decline(args, kwargs, is_covered=self.complex_kernel is not None)

    def decline(self, args: Arguments, kwargs: Keywords, is_covered: bool = True) -> Any:
        if self.on_host:
            with internals.without_torch_function():
                if any(x.is_cuda for x in tensors_in((*args, *kwargs.values()))):
                    return self.on_host(args, kwargs)
        if self.takes_as_integers(args, kwargs):
            return self.run_on_cpu(args, kwargs)
        with internals.without_torch_function():
            tensors, now = tensors_in((*args, *kwargs.values())), settings.current
            # Another thread may have turned the mode off.
            if _thread.is_unguarded or self.is_safe(tensors, args, kwargs) or now is None or not now.portable:
                return self.run(tensors, args, kwargs)
            complex_kernel = self.complex_kernel if all(map(core.is_ordinary, tensors)) else None
            if complex_kernel and (result := complex_kernel(args, kwargs)) is not None:
                return result
            if is_covered and all(tensor.is_cpu for tensor in tensors):
                self.rehearse(args, kwargs)
            refuse(self.op, _what_is_missing(tensors) if is_covered else "", now)
            return self._run_unguarded(args, kwargs)

    def _run_unguarded(self, args: Arguments, kwargs: Keywords) -> Any:
        before, _thread.is_unguarded = _thread.is_unguarded, True
        try:
            return self.run(tensors_in((*args, *kwargs.values())), args, kwargs)
        finally:
            _thread.is_unguarded = before


def refuse(op: str, detail: str, now: settings.Settings) -> None:
    """Raise, unless the user's settings let the op through."""
    names, line = safe.names_to_allow(op), describe_user_line()
    if not now.allows(*names):
        message = (
            f"{op.removeprefix('aten::').partition('.')[0]} at {line} has no portable implementation{detail}, so its "
            f"bits may differ on another machine. Let it through with allow=[{names[0]!r}]."
        )
        if now.on_nondeterministic != "warn":
            raise NondeterministicError(f"{message} {let_through.HOW_TO_LIST}")
        if (names[0], line) not in _warned:
            _warned.add((names[0], line))
            warnings.warn_explicit(message, UserWarning, *(user_line() or ("samebits", 0)))
    let_through.note(names[0], line)


def forget_warnings() -> None:
    _warned.clear()


def _copied(value: Any, layout: torch.memory_format = torch.preserve_format) -> Any:
    if isinstance(value, list):
        return [_copied(item, layout) for item in value]
    if not isinstance(value, Tensor):
        return value
    if not core.is_ordinary(value):
        return value.clone()
    # An expanded destination stays one, so that it gets its error.
    once = value[tuple(slice(None) if stride else slice(1) for stride in value.stride())]
    return once.clone(memory_format=layout).expand(value.shape)


def _harmless(value: Any) -> Any:
    """In place of a tensor, one like it that holds identity matrices."""
    if not isinstance(value, Tensor):
        return value
    plain = torch.zeros_like(value)
    if core.is_ordinary(plain) and plain.dim() >= 2:
        plain.diagonal(0, -2, -1).fill_(1)
    return plain


def _what_is_missing(tensors: list[Tensor]) -> str:
    for tensor in tensors:
        if not tensor.is_cpu:
            return f" on {tensor.device.type}"
        if not core.is_ordinary(tensor):
            return f" for {'nested tensors' if tensor.is_nested else tensor.layout}"
    rare = (tensor.dtype for tensor in tensors if tensor.dtype not in core.FLOATS | core.INTEGERS)
    return f" for {next(rare, 'these arguments')}"
