"""`nn.GRU`, with two calls for a step. Its outputs have the bits of the dozen ops that PyTorch composes it from."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear

from samebits.frameworks.torch.overrides.portable import core, derivatives
from samebits.frameworks.torch.overrides.portable.core import REAL, Window
from samebits.frameworks.torch.overrides.portable.devices import host
from samebits.frameworks.torch.overrides.portable.own_ops import operator
from samebits.frameworks.torch.overrides.portable.records import Entry, covers
from samebits.frameworks.torch.overrides.portable.recurrence import gates_of, steps_of, through_layers


@operator("(Tensor inputs, Tensor hidden, Tensor weight, Tensor? bias) -> (Tensor, Tensor, Tensor)")
def _gru(inputs: Tensor, hidden: Tensor, weight: Tensor, bias: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
    """At each step the outputs, the candidates, and the two gates with the state's share of the candidate."""
    inputs = inputs.contiguous()
    outputs, candidates = (core.empty((len(inputs), *hidden.shape), inputs.dtype) for _ in range(2))
    gates = core.empty(inputs.shape, inputs.dtype)
    output_at, candidate_at, all_gates_at = map(steps_of, (outputs, candidates, gates))
    inputs_at, gates_at, turned = gates_of(inputs, 3), gates_of(gates, 3), weight.t()
    state: Tensor | Window = hidden
    for time in range(len(inputs)):
        core.contract(all_gates_at(time), state, turned, 0, 1, 1, bias)
        three, output = gates_at(time), output_at(time)
        core.map("gru_cell", [*three[:2], candidate_at(time), output], *inputs_at(time), *three, state)
        state = output
    return outputs, candidates, gates


@operator(
    "(Tensor grad, Tensor hidden, Tensor weight, Tensor outputs, Tensor candidates, Tensor gates) "
    "-> (Tensor, Tensor, Tensor, Tensor)"
)
def _gru_backward(
    grad: Tensor, hidden: Tensor, weight: Tensor, outputs: Tensor, candidates: Tensor, gates: Tensor
) -> tuple[Tensor, ...]:
    of_inputs, of_gates = (core.empty(gates.shape, gates.dtype) for _ in range(2))
    of_hidden, direct = (core.empty(hidden.shape, gates.dtype).zero_() for _ in range(2))
    earlier = torch.cat([hidden[None], outputs[:-1]])
    grad_at, earlier_at, candidate_at, all_results_at = map(steps_of, (grad, earlier, candidates, of_gates))
    gates_at, inputs_at, results_at = (gates_of(series, 3) for series in (gates, of_inputs, of_gates))
    # In this layout the product reads the weight where it lies, at every step.
    turned = core.map("copy", core.empty(weight.shape, gates.dtype, (1, 0)), weight)
    for time in reversed(range(len(gates))):
        known = grad_at(time), of_hidden, *gates_at(time), candidate_at(time), earlier_at(time)
        core.map("gru_cell_backward", [*inputs_at(time), *results_at(time), direct], *known)
        core.contract(of_hidden, all_results_at(time), turned, 0, 1, 1, direct)
    of_weight = core.contract(REAL, of_gates.permute(2, 0, 1), earlier, 0, 1, 2)
    return of_inputs, of_hidden, of_weight, core.sum("copy", REAL, (0, 1), False, of_gates)


def _composed(hidden: Tensor, weight: Tensor, bias: Tensor | None, *sources: Any) -> Tensor:
    """The same outputs from ordinary ops."""
    outputs = []
    for step in linear(*sources).unbind():
        (r, z, n), shares = step.chunk(3, 1), linear(hidden, weight, bias).chunk(3, 1)
        candidate = (n + shares[2] * (shares[0] + r).sigmoid()).tanh()
        outputs.append(hidden := (hidden - candidate) * (shares[1] + z).sigmoid() + candidate)
    return torch.stack(outputs)


class _Recurrence(torch.autograd.Function):
    """`sources` are what `inputs` was computed from, and take less memory to keep for a higher derivative."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, hidden: Tensor, weight: Tensor, bias: Any, *sources: Any) -> Any:
        outputs, candidates, gates = _gru(inputs, hidden, weight, bias)
        context.save_for_backward(hidden, weight, outputs, candidates, gates, bias, *sources)
        # The caller may write to its result, as it may to PyTorch's.
        return outputs.clone()

    @staticmethod
    def backward(context: Any, grad: Tensor) -> Any:
        saved, wanted = context.saved_tensors, context.needs_input_grad
        if derivatives.needs_composed_gradient(grad):
            return None, *derivatives.composed_gradients(_composed, (*saved[:2], *saved[5:]), wanted[1:], [grad])
        *gradients, of_bias = _gru_backward(grad, *saved[:5])
        return *gradients, of_bias if wanted[3] else None, None, None, None


_recur: Callable[..., Tensor] = _Recurrence.apply


def _one_direction(x: Tensor, states: Sequence[Tensor], parameters: Sequence[Tensor]) -> tuple[Tensor, ...]:
    input_bias, bias = parameters[2:] or (None, None)
    outputs = _recur(linear(x, parameters[0], input_bias), states[0], parameters[1], bias, x, parameters[0], input_bias)
    return outputs, outputs[-1]


@covers("gru.input", entry=Entry.COMPOSITE)
def gru(stock: Callable[..., Any], x: Tensor, hidden: Tensor, parameters: list[Tensor], *options: Any) -> Any:
    # In 16 bits, PyTorch rounds after each of its ops.
    is_plain = core.is_wide(x) and all(tensor.dtype is x.dtype for tensor in (hidden, *parameters))
    is_plain &= core.is_ordinary(x) and not torch.is_autocast_enabled(x.device.type)
    results = None
    if is_plain and not derivatives.needs_composed(x, hidden, *parameters):
        results = through_layers(_one_direction, x, [hidden], parameters, *options)
    return results or host.run_composite("gru", stock, x, hidden, parameters, *options)
