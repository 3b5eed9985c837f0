"""Operators that PyTorch lacks, for a composite kernel to call. Tracers and autograd then see one op."""

from collections.abc import Callable
from typing import Any

import torch

from samebits.frameworks.torch import internals
from samebits.frameworks.torch.overrides.portable.devices import current, routes

_LIBRARY = torch.library.Library("samebits", "FRAGMENT")


def operator(schema: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Replace a function by an operator whose kernel it is. It may call `core`, and has no gradient of its own."""

    def define(function: Callable[..., Any]) -> Callable[..., Any]:
        @internals.never_compiled
        def kernel(*args: Any) -> Any:
            with internals.without_torch_function(), internals.without_autocast(), internals.below_autograd():
                return routes.run_own_op(op, function, *args) if current.MAY_BE_OTHER else function(*args)

        name = _LIBRARY.define(f"portable_{function.__name__.removeprefix('_')}{schema}")
        for key in ("CPU", "CUDA"):
            _LIBRARY.impl(name, kernel, key)
        op = internals.operator_named(f"samebits::{name}")
        return op

    return define
