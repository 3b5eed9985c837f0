"""The zeta function on NumPy's arrays, against SciPy's and against sums of many digits."""

import decimal
import math
import subprocess
import sys
from decimal import Decimal

import numpy as np
import pytest
from hard_inputs import assert_same_bytes
from scipy import special

from samebits import tfops
from samebits.kernels.codes import DTYPES

INF, NAN = math.inf, math.nan
EPSILON = np.finfo(np.float64).eps

# The powers of ten between which x - 1, and then q, are drawn. They keep out of where SciPy is far off.
RANGES = {
    "usual": ((-1, 1), (-2, 2)),
    "x near 1": ((-15, -1), (-12, 300)),
    "large x": ((1, 3), (-1, 3)),
    "huge x": ((3, 12), (-3, 3)),
    "tiny q": ((-1, 1), (-320, -2)),
    "large q": ((-1, 1.5), (3, 20)),
    "huge q": ((-1, 1), (20, 308)),
}


def drawn(name, count):
    rng = np.random.default_rng(0)
    above_one, q = (10 ** rng.uniform(*powers, count) for powers in RANGES[name])
    return 1 + above_one, q


def in_many_digits(x, q):
    """Add 1,000 terms, after which three corrections are enough."""
    with decimal.localcontext(decimal.Context(prec=25)):
        x, q = Decimal(x), Decimal(q)
        end = q + 1000
        first = x / end
        second = first * (x + 1) * (x + 2) / end**2
        third = second * (x + 3) * (x + 4) / end**2
        tail = end / (x - 1) + Decimal("0.5") + first / 12 - second / 720 + third / 30240
        return float(sum((q + k) ** -x for k in range(1000)) + tail * end**-x)


@pytest.mark.parametrize("name", RANGES)
def test_float64_agrees_with_scipy(name):
    x, q = drawn(name, 20_000)
    # SciPy's own error is larger just above q = 1e8, and where it stops adding after a huge first term.
    tolerance = (100 if name in ("large q", "tiny q") else 16) * EPSILON
    np.testing.assert_allclose(tfops.zeta(x, q), special.zeta(x, q), tolerance, 1e-300, equal_nan=False)


@pytest.mark.parametrize("type_name", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("name", RANGES)
def test_a_narrower_type_gets_scipys_value(name, type_name):
    with np.errstate(over="ignore"):
        x, q = (values.astype(DTYPES[type_name]).astype(np.float32) for values in drawn(name, 20_000))
        usable = (x < INF) & (q > 0) & (q < INF)
        x, q = x[usable], q[usable]
        right = special.zeta(x, q).astype(DTYPES[type_name])
    found = tfops.zeta(x.astype(right.dtype), q.astype(right.dtype))
    assert found.dtype == right.dtype
    # A sum that is almost a tie may round either way.
    apart = abs(found.view(f"i{found.itemsize}") - right.view(f"i{found.itemsize}"))
    assert apart.max(initial=0) <= 1
    assert apart.sum() <= 2


@pytest.mark.parametrize(
    ("x", "q"),
    [
        (2, 1),
        (1 + EPSILON, 1),
        (7.5, 3),
        (15, 5),
        (40, 20),
        (2, 1e200),
        # SciPy stops after the first term here, and misses most of the sum.
        (1 + EPSILON, 1e-16),
        (1.1, 1e-14),
        # Here it takes an expansion that is too short.
        (30, 1.01e8),
    ],
)
def test_it_is_within_a_few_units_of_the_true_sum(x, q):
    assert tfops.zeta(float(x), float(q)) == pytest.approx(in_many_digits(x, q), rel=4 * EPSILON, abs=0)


@pytest.mark.parametrize("type_name", ["float64", "float32", "bfloat16"])
def test_limits(type_name):
    cases = [
        *[(x, q, right) for x in (1e15, 1e38, INF) for q, right in [(0.5, INF), (1, 1), (2, 0), (1e38, 0)]],
        *[(2, INF, 0), (2, 1e-300, INF), (2, 0, INF), (1, 2, INF), (0.5, 2, NAN), (-INF, 2, NAN), (2, -INF, INF)],
        *[(NAN, 2, NAN), (2, NAN, NAN)],
    ]
    x, q, right = np.array(cases).T
    found = tfops.zeta(x.astype(DTYPES[type_name]), q.astype(DTYPES[type_name]))
    np.testing.assert_array_equal(found.astype(np.float64), right)


def test_the_largest_x_and_q():
    largest = np.finfo(np.float64).max
    assert tfops.zeta(largest, [0.5, 1.0, 2.0, largest]).tolist() == [INF, 1, 0, 0]
    assert tfops.zeta(2.0, largest) == pytest.approx(1 / largest, rel=1e-14, abs=0)


def test_an_elements_bits_do_not_depend_on_the_arrays_shape_or_layout():
    x, q = drawn("usual", 60)
    grid = tfops.zeta(x[:, None], q)
    assert_same_bytes(tfops.zeta(x, q[:, None]).T, grid)
    assert_same_bytes(tfops.zeta(x[::-1], q[::-1])[::-1], grid.diagonal())
    assert_same_bytes(np.array([tfops.zeta(*pair) for pair in zip(x, q, strict=True)]), grid.diagonal())
    assert tfops.zeta(x[:0, None], q).shape == (0, 60)


def test_it_needs_no_scipy():
    code = "import sys; sys.modules['scipy'] = None; from samebits import tfops; print(tfops.zeta(2.0, 1.0))"
    assert float(subprocess.check_output([sys.executable, "-c", code])) == pytest.approx(math.pi**2 / 6)
