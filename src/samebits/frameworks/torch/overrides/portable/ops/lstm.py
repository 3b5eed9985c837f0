"""`nn.LSTM`, which PyTorch would hand to oneDNN."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear

from samebits.frameworks.torch import internals
from samebits.frameworks.torch.overrides.portable import core, derivatives
from samebits.frameworks.torch.overrides.portable.core import FLOATS, REAL, Window
from samebits.frameworks.torch.overrides.portable.devices import host
from samebits.frameworks.torch.overrides.portable.own_ops import operator
from samebits.frameworks.torch.overrides.portable.records import Entry, covers
from samebits.frameworks.torch.overrides.portable.recurrence import gates_of, steps_of, through_layers


@operator("(Tensor inputs, Tensor hidden, Tensor cell, Tensor weight) -> (Tensor, Tensor, Tensor)")
def _lstm(inputs: Tensor, hidden: Tensor, cell: Tensor, weight: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The outputs, cells and gates at each step. `inputs` is what the layer's input and biases add to the gates."""
    shape, real = (len(inputs), *cell.shape), core.real_type(inputs)
    outputs, cells, gates = core.empty(shape, inputs.dtype), core.empty(shape, real), core.empty(inputs.shape, real)
    input_at, output_at, cell_at, all_gates_at, gates_at = (
        steps_of(inputs),
        steps_of(outputs),
        steps_of(cells),
        steps_of(gates),
        gates_of(gates, 4),
    )
    turned, state = weight.to(real).t(), list[Tensor | Window]((hidden, cell))
    for time in range(len(inputs)):
        core.contract(all_gates_at(time), state[0], turned, 0, 1, 1, input_at(time))
        four = gates_at(time)
        core.map("lstm_cell", [*four, cell_at(time), output_at(time)], *four, state[1])
        state = [output_at(time), cell_at(time)]
    return outputs, cells, gates


@operator(
    "(Tensor grad, Tensor of_last_cell, Tensor hidden, Tensor cell, Tensor weight, Tensor outputs, Tensor cells, "
    "Tensor gates) -> (Tensor, Tensor, Tensor, Tensor)"
)
def _lstm_backward(
    grad: Tensor,
    of_last_cell: Tensor,
    hidden: Tensor,
    cell: Tensor,
    weight: Tensor,
    outputs: Tensor,
    cells: Tensor,
    gates: Tensor,
) -> tuple[Tensor, ...]:
    of_gates, of_hidden = core.empty(gates.shape, gates.dtype), core.empty(cell.shape, gates.dtype).zero_()
    of_cell = core.map("copy", REAL, of_last_cell)
    grad_at, cell_at, gates_at, all_results_at, results_at = (
        steps_of(grad),
        steps_of(cells),
        gates_of(gates, 4),
        steps_of(of_gates),
        gates_of(of_gates, 4),
    )
    # In this layout the product reads the weight where it lies, at every step.
    turned = core.map("copy", core.empty(weight.shape, gates.dtype, (1, 0)), weight)
    for time in reversed(range(len(gates))):
        states = cell_at(time - 1) if time else cell, cell_at(time)
        core.map(
            "lstm_cell_backward",
            [*results_at(time), of_cell],
            grad_at(time),
            of_hidden,
            of_cell,
            *gates_at(time),
            *states,
        )
        core.contract(of_hidden, all_results_at(time), turned, 0, 1, 1)
    of_weight = core.contract(weight.dtype, of_gates.permute(2, 0, 1), torch.cat([hidden[None], outputs[:-1]]), 0, 1, 2)
    return of_gates, of_hidden, of_cell, of_weight


def _composed(
    hidden: Tensor, cell: Tensor, weight: Tensor, x: Tensor, input_weight: Tensor, bias: Tensor | None
) -> tuple[Tensor, Tensor]:
    """The same outputs and last cell from ordinary ops."""
    inputs, cell_type, outputs = linear(x, input_weight, bias), cell.dtype, []
    real = core.real_type(inputs)
    cell, turned = cell.to(real), weight.to(real).t()
    with internals.without_autocast():
        for step in inputs.to(real).unbind():
            i, f, g, o = (hidden.to(real) @ turned + step).chunk(4, 1)
            cell = f.sigmoid() * cell + i.sigmoid() * g.tanh()
            outputs.append(hidden := (o.sigmoid() * cell.tanh()).to(inputs.dtype))
    return torch.stack(outputs), cell.to(cell_type)


class _Recurrence(torch.autograd.Function):
    """`sources` are what `inputs` was computed from, and take less memory to keep for a higher derivative."""

    @staticmethod
    def forward(context: Any, inputs: Tensor, hidden: Tensor, cell: Tensor, weight: Tensor, *sources: Tensor) -> Any:
        outputs, cells, gates = _lstm(inputs, hidden, cell, weight)
        context.save_for_backward(hidden, cell, weight, outputs, cells, gates, *sources)
        return outputs, cells[-1].to(cell.dtype, copy=True)

    @staticmethod
    def backward(context: Any, grad: Tensor, of_last_cell: Tensor) -> Any:
        saved, grads = context.saved_tensors, (grad, of_last_cell)
        if not derivatives.needs_composed_gradient(*grads):
            return *_lstm_backward(*grads, *saved[:6]), None, None, None
        inputs = *saved[:3], *saved[6:]
        return None, *derivatives.composed_gradients(_composed, inputs, context.needs_input_grad[1:], grads)


_recur: Callable[..., tuple[Tensor, Tensor]] = _Recurrence.apply


def _one_direction(x: Tensor, states: Sequence[Tensor], parameters: Sequence[Tensor]) -> tuple[Tensor, ...]:
    (hidden, cell), sources = states, (x, parameters[0], parameters[2] + parameters[3] if parameters[2:] else None)
    if derivatives.needs_composed(x, hidden, cell, *parameters):
        outputs, cell = _composed(hidden, cell, parameters[1], *sources)
    else:
        outputs, cell = _recur(linear(*sources), hidden, cell, parameters[1], *sources)
    return outputs, outputs[-1], cell


def _autocast(x: Tensor) -> Tensor:
    kind = x.device.type
    is_cast = core.is_ordinary(x) and torch.is_autocast_enabled(kind) and x.dtype in FLOATS - {torch.float64}
    return x.to(torch.get_autocast_dtype(kind)) if is_cast else x


@covers("lstm.input", entry=Entry.COMPOSITE)
def lstm(stock: Callable[..., Any], x: Tensor, state: list[Tensor], parameters: list[Tensor], *options: Any) -> Any:
    cast = _autocast(x), list(map(_autocast, state)), list(map(_autocast, parameters))
    results = through_layers(_one_direction, *cast, *options) if len(state) == 2 else None
    return results or host.run_composite("lstm", stock, x, state, parameters, *options)
