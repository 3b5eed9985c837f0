"""`nn.LSTM`, which PyTorch would hand to oneDNN. It composes its other recurrent layers from ops that are ours."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear

from samebits.frameworks.torch import internals
from samebits.frameworks.torch.overrides.portable import core, derivatives
from samebits.frameworks.torch.overrides.portable.core import FLOATS, REAL, Window
from samebits.frameworks.torch.overrides.portable.own_ops import operator
from samebits.frameworks.torch.overrides.portable.records import Entry, covers


def _at(series: Tensor) -> Callable[[int], Window]:
    """Each step of a series."""
    shape, (step, *strides) = series.shape[1:], series.stride()
    return lambda time: (series, time * step, shape, tuple(strides))


def _gates_at(series: Tensor) -> Callable[[int], list[Window]]:
    """The four gates at each step of a contiguous series."""
    _, batch, width = series.shape
    return lambda time: [
        (series, time * batch * width + at, (batch, width // 4), (width, 1)) for at in range(0, width, width // 4)
    ]


@operator("(Tensor inputs, Tensor hidden, Tensor cell, Tensor weight) -> (Tensor, Tensor, Tensor)")
def _lstm(inputs: Tensor, hidden: Tensor, cell: Tensor, weight: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """The outputs, cells and gates at each step. `inputs` is what the layer's input and biases add to the gates."""
    shape, real = (len(inputs), *cell.shape), core.real_type(inputs)
    outputs, cells, gates = core.empty(shape, inputs.dtype), core.empty(shape, real), core.empty(inputs.shape, real)
    input_at, output_at, cell_at, all_gates_at, gates_at = (
        _at(inputs),
        _at(outputs),
        _at(cells),
        _at(gates),
        _gates_at(gates),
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
        _at(grad),
        _at(cells),
        _gates_at(gates),
        _at(of_gates),
        _gates_at(of_gates),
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


def _one_direction(
    x: Tensor, hidden: Tensor, cell: Tensor, parameters: Sequence[Tensor], is_reversed: bool
) -> tuple[Tensor, ...]:
    sources = x.flip(0) if is_reversed else x, parameters[0], parameters[2] + parameters[3] if parameters[2:] else None
    if derivatives.needs_composed(x, hidden, cell, *parameters):
        outputs, cell = _composed(hidden, cell, parameters[1], *sources)
    else:
        outputs, cell = _recur(linear(*sources), hidden, cell, parameters[1], *sources)
    return outputs.flip(0) if is_reversed else outputs, outputs[-1], cell


@covers("lstm.input", entry=Entry.COMPOSITE)
def lstm(stock: Callable[..., Any], x: Tensor, state: list[Tensor], parameters: list[Tensor], *options: Any) -> Any:
    has_biases, layers, dropout, is_training, is_bidirectional, is_batch_first = options
    directions, each = 1 + is_bidirectional, 4 if has_biases else 2
    tensors = [x, *state, *parameters]
    # A layer with projections has more parameters, and never goes to oneDNN.
    is_plain = len(state) == 2 and len(parameters) == layers * directions * each and x.dim() == 3 and x.numel()
    if not is_plain or not all(core.is_on_cpu(tensor) and tensor.dtype in FLOATS for tensor in tensors):
        return stock(x, state, parameters, *options)
    if torch.is_autocast_enabled("cpu"):
        tensors = [x if x.dtype is torch.float64 else x.to(torch.get_autocast_dtype("cpu")) for x in tensors]
    x, hidden, cell, *parameters = tensors
    x, states = x.transpose(0, 1) if is_batch_first else x, list[tuple[Tensor, ...]]()
    if not hidden.shape == cell.shape == (layers * directions, x.shape[1], parameters[1].shape[-1]):
        return stock(tensors[0], state, parameters, *options)
    for layer in range(layers):
        if layer and dropout:
            x = torch.dropout(x, dropout, is_training)
        for at in range(layer * directions, (layer + 1) * directions):
            states.append(
                _one_direction(x, hidden[at], cell[at], parameters[at * each : (at + 1) * each], bool(at % directions))
            )
        x = torch.cat([states[-2][0], states[-1][0]], -1) if is_bidirectional else states[-1][0]
    _, hiddens, cells = zip(*states, strict=True)
    return x.transpose(0, 1) if is_batch_first else x, torch.stack(hiddens), torch.stack(cells)
