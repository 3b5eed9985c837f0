"""The ops of `samebits.tfops` that compute or select values."""

from types import SimpleNamespace

import numpy as np

from samebits.audit.cases import Case, Inputs, floats
from samebits.audit.op import EXACT, Op
from samebits.kernels.codes import Buffer


def _zeta(a: SimpleNamespace) -> Buffer:
    """Add thirty terms, and take the Euler-Maclaurin formula for the rest. It shares no code with our op."""
    x, end = a.x, a.q + 30
    rest = end / (x - 1) + 0.5 + x / (12 * end) - x * (x + 1) * (x + 2) / (720 * end**3)
    return np.where(x < 1, np.nan, sum((a.q + k) ** -x for k in range(30)) + rest * end**-x)


def _zeta_cases(make: Inputs) -> list[Case]:
    return [
        Case("many values", x=make.between(1.5, 4, 4096), q=make.between(0.5, 5, 4096)),
        Case("the pole", x=floats(1, 0.5, 2), q=floats(2), smooth=False, stock=("torch", "tensorflow")),
        # TensorFlow and JAX sum too few terms for the last of these.
        Case("a negative q", x=floats(2, 3, 2), q=floats(-0.5, -1.25, -12.75), stock=("torch",)),
    ]


def _determinant_cases(make: Inputs) -> list[Case]:
    return [
        Case("many matrices", input=make.normal(64, 16, 16) + 12 * np.eye(16, dtype=np.float32)),
        Case("a negative determinant", input=floats([1, 2], [3, 4])),
        Case("a singular matrix", input=floats([1, 2], [0, 0]), smooth=False),
    ]


def _nth_element_cases(make: Inputs) -> list[Case]:
    return [
        Case("many rows", input=make.distinct(256, 256), n=100),
        Case("a tie, from the top", input=floats(4, 1, 4, 0), n=1, reverse=True, stock=("tensorflow",)),
    ]


def _drawn(a: SimpleNamespace) -> Buffer:
    """Return the draws of `choice`, by NumPy's own uniform generator."""
    uniform = np.random.Generator(np.random.PCG64(a.seed)).random(a.n)
    return np.asarray(a.source[(uniform[:, None] * a.probabilities.sum() >= a.probabilities.cumsum()).sum(1)])


OPS = [
    Op(
        "zeta",
        cases=_zeta_cases,
        reference=_zeta,
        gradients=("q",),
        torch=("special.zeta", lambda torch, a: torch.special.zeta(a.x, a.q)),
        tensorflow=("math.zeta", lambda tf, a: tf.math.zeta(a.x, a.q)),
        jax=("scipy.special.zeta", lambda jax, a: jax.scipy.special.zeta(a.x, a.q)),
    ),
    Op(
        "linspace",
        cases=lambda make: [
            Case("many values", start=make.normal(64), stop=make.normal(64), num=1024),
            Case("one value", start=make.normal(2), stop=make.normal(), num=1),
        ],
        reference=lambda a: np.linspace(a.start, a.stop, a.num),
        gradients=("start", "stop"),
        tensorflow=("linspace", lambda tf, a: tf.linspace(**vars(a))),
        jax=("numpy.linspace", lambda jax, a: jax.numpy.linspace(**vars(a))),
        numpy=("linspace", lambda np, a: np.linspace(**vars(a))),
    ),
    Op(
        "log_matrix_determinant",
        cases=_determinant_cases,
        reference=lambda a: np.linalg.slogdet(a.input),
        gradients=("input",),
        rows=("input", "result"),
        torch=("linalg.slogdet", lambda torch, a: torch.linalg.slogdet(a.input)),
        tensorflow=("linalg.slogdet", lambda tf, a: tf.linalg.slogdet(a.input)),
        jax=("numpy.linalg.slogdet", lambda jax, a: jax.numpy.linalg.slogdet(a.input)),
        numpy=("linalg.slogdet", lambda np, a: np.linalg.slogdet(a.input)),
    ),
    Op(
        "nth_element",
        cases=_nth_element_cases,
        reference=lambda a: np.sort(a.input)[..., -1 - a.n if hasattr(a, "reverse") else a.n],
        gradients=("input",),
        tolerance=EXACT,
        rows=("input", "result"),
        tensorflow=("raw_ops.NthElement", lambda tf, a: tf.raw_ops.NthElement(**vars(a))),
        numpy=("partition", lambda np, a: np.partition(a.input, a.n)[..., a.n]),
    ),
    Op(
        "choice",
        cases=lambda make: [
            Case("many draws", source=make.normal(16, 8), probabilities=make.between(0, 1, 16), n=8192, seed=1),
            Case("zero probabilities", source=make.normal(4), probabilities=floats(0, 1, 3, 0), n=9, seed=2),
        ],
        reference=_drawn,
        gradients=("source",),
        tolerance=EXACT,
        constants=("probabilities",),
    ),
]
