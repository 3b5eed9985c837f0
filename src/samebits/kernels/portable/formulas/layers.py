"""The elementwise steps of attention and of recurrent layers."""

import math

from samebits.kernels.portable.expressions import Value, fma, formula, where
from samebits.kernels.portable.formulas.exponentials import sigmoid, tanh


@formula
def biased_score(product: Value, scale: Value, bias: Value, query: Value, key: Value) -> Value:
    """`query` and `key` are positions, and a later key is hidden."""
    return where(key > query, -math.inf, product * scale + bias)


@formula
def score_backward(grad: Value, weight: Value, total: Value, scale: Value) -> Value:
    return weight * (grad - total) * scale


@formula
def drop(x: Value, u: Value, keep: Value, scale: Value) -> Value:
    return x * where(u < keep, scale, 0.0)


@formula
def lstm_cell(i: Value, f: Value, g: Value, o: Value, cell: Value) -> tuple[Value, Value, Value, Value, Value, Value]:
    """The gates after their activations, the new cell, and the new output."""
    i, f, g, o = sigmoid(i), sigmoid(f), tanh(g), sigmoid(o)
    cell = f * cell + i * g
    return i, f, g, o, cell, o * tanh(cell)


@formula
def lstm_cell_backward(
    above: Value, later: Value, carried: Value, i: Value, f: Value, g: Value, o: Value, old: Value, new: Value
) -> tuple[Value, Value, Value, Value, Value]:
    """The gradients of the gates before their activations, and of the old cell.

    The output's gradient comes from the layer above and from the next step, and the new cell's is `carried`.
    """
    grad, squashed = above + later, tanh(new)
    total = fma(grad * o, fma(-squashed, squashed, 1), carried)
    return (
        total * g * (i * (1 - i)),
        total * old * (f * (1 - f)),
        total * i * fma(-g, g, 1),
        grad * squashed * (o * (1 - o)),
        total * f,
    )


@formula
def gru_cell(
    r: Value, z: Value, n: Value, r_share: Value, z_share: Value, n_share: Value, old: Value
) -> tuple[Value, Value, Value, Value]:
    """The two gates, the candidate and the new state, from the input's and the old state's shares of each."""
    r, z = sigmoid(r_share + r), sigmoid(z_share + z)
    n = tanh(n + n_share * r)
    return r, z, n, (old - n) * z + n


@formula
def gru_cell_backward(
    above: Value, later: Value, r: Value, z: Value, n_share: Value, n: Value, old: Value
) -> tuple[Value, ...]:
    """The gradients of the input's three shares, of the old state's three, and of the old state itself."""
    grad = above + later
    of_n = grad * (1 - z) * fma(-n, n, 1)
    of_r, of_z = of_n * n_share * (r * (1 - r)), grad * (old - n) * (z * (1 - z))
    return of_r, of_z, of_n, of_r, of_z, of_n * r, grad * z
