"""Runs an op once more, in float64. A few ops have no kernel for that type, or draw numbers, and are written out."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch import internals
from samebits.frameworks.torch.flow.shadows import WIDER

# Kernels want these in float32 whatever the weights' type. They hold counts, flags and powers of two.
KEPT_NARROW = {"state_steps", "found_inf", "grad_scale", "inv_scale"}
Arguments = dict[str, Any]


def run(op: internals.Operator, name: str, given: Arguments, real: Any) -> Any:
    """An op's results for widened tensors, by the arguments' names. `real` is what the op itself returned."""
    if name in _WRITTEN_OUT:
        return _WRITTEN_OUT[name](given, real)
    schema = internals.schema_of(op)
    assert schema is not None
    given = {key: WIDER.get(x, x) if isinstance(x, torch.dtype) else x for key, x in given.items()}
    if "half_to_float" in given:
        given["half_to_float"] = False
    if isinstance(real, Tensor) and real.dtype in WIDER and not any(map(_has_floats, given.values())):
        # The result has the default type.
        if any(argument.name == "dtype" for argument in schema.arguments):
            given["dtype"] = WIDER[real.dtype]
        else:
            given = {key: x.double() if isinstance(x, Tensor) else x for key, x in given.items()}
    ordered = [given.pop(x.name) for x in schema.arguments if not x.kwarg_only and x.name in given]
    return op(*ordered, **given)


def follows_draws(name: str) -> bool:
    """Whether `run` takes this op's random numbers from its real results."""
    return name == "aten.native_dropout"


def _has_floats(value: object) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_has_floats, value))
    return isinstance(value, Tensor) and (value.is_floating_point() or value.is_complex())


def _dropout(given: Arguments, real: Any) -> Any:
    scale = 1 if given["train"] is False else 1 / (1 - given["p"]) if given["p"] < 1 else 0
    return given["input"] * real[1] * scale, None


def _lstm_steps(x: Tensor, weights: list[Tensor], hidden: Tensor, cell: Tensor, given: Arguments) -> list[Any]:
    """For each step of one layer in one direction: its time, the old states, the gates, and the new states."""
    inputs, steps = x @ weights[0].T + (weights[2] + weights[3] if given["has_biases"] else 0), []
    for time in range(len(x))[:: -1 if given["reverse"] else 1]:
        i, f, g, o = (inputs[time] + hidden @ weights[1].T).chunk(4, -1)
        old, gates = (hidden, cell), (i.sigmoid(), f.sigmoid(), g.tanh(), o.sigmoid())
        cell = gates[1] * cell + gates[0] * gates[2]
        hidden = gates[3] * cell.tanh()
        steps.append((time, old, gates, hidden, cell))
    return steps


def _lstm(given: Arguments, real: Any) -> Any:
    weights = [given[f"weight{at}"] for at in range(4)]
    steps = _lstm_steps(given["input"], weights, given["hx_"], given["cx_"], given)
    outputs = torch.stack([step[3] for step in steps[:: -1 if given["reverse"] else 1]])
    return outputs, steps[-1][3], steps[-1][4], None


def _lstm_backward(given: Arguments, real: Any) -> Any:
    x, weights = given["input"], [given[f"weight{at}"] for at in range(1, 5)]
    steps = _lstm_steps(x, weights, given["hx_"], given["cx_tmp"], given)
    of_hidden, of_cell = (
        torch.zeros_like(given["hx_"]) if given[name] is None else given[name] for name in ("grad_hy", "grad_cy")
    )
    of_gates, earlier = x.new_empty(*x.shape[:2], len(weights[0])), x.new_empty(*x.shape[:2], weights[1].shape[1])
    for time, (hidden, old_cell), (i, f, g, o), _, cell in reversed(steps):
        grad, squashed = of_hidden + (0 if given["grad_output"] is None else given["grad_output"][time]), cell.tanh()
        total = of_cell + grad * o * (1 - squashed * squashed)
        parts = total * g * i * (1 - i), total * old_cell * f * (1 - f), total * i * (1 - g * g)
        of_gates[time], earlier[time] = torch.cat([*parts, grad * squashed * o * (1 - o)], -1), hidden
        of_hidden, of_cell = of_gates[time] @ weights[1], total * f
    flat = of_gates.flatten(0, 1)
    of_weights = flat.T @ x.flatten(0, 1), flat.T @ earlier.flatten(0, 1)
    return of_gates @ weights[0], *of_weights, flat.sum(0), flat.sum(0), of_hidden, of_cell


_WRITTEN_OUT: dict[str, Callable[[Arguments, Any], Any]] = {
    "aten.native_dropout": _dropout,
    "aten.mkldnn_rnn_layer": _lstm,
    "aten.mkldnn_rnn_layer_backward": _lstm_backward,
}
