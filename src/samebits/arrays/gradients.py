"""The derivatives of the primitives, written once for every framework.

They use only primitives and elementwise ops, so they can be differentiated again, and do not depend on the order of
the rows or on the thread count.
"""

from samebits.arrays.adapter import Adapter, Array
from samebits.kernels.reductions import Reduce

SUM = Reduce("sum")


class ReduceDerivative:
    """The derivative of `out = reduce_rows(base, ids, src, segments, how)`.

    Each element of `base` and `src` acts on one element of `out`, with a slope of its own. Only a product, min or
    max needs `values`, which are `base`, `src` and `out`.
    """

    def __init__(
        self, adapter: Adapter, ids: Array, segments: int, how: Reduce, has_base: bool, *values: Array
    ) -> None:
        self._adapter = adapter
        self._xp = adapter.xp
        self._ids = ids.reshape(-1)
        self._segments = segments
        self._how = how
        self._has_base = has_base
        # Whether the old value of a row that is hit is one of the values that are reduced.
        self._base_counts = has_base and how.include_self and how.reduction != "overwrite"
        # How many values share each element of `out`, for a mean, min or max.
        self._shares: Array | None = None
        # For a product, the product of all the other factors.
        self._base_slope: Array | None = None
        self._src_slope: Array | None = None
        # For a min or max, whether the element is the result.
        self._base_wins: Array | None = None
        self._src_wins: Array | None = None
        if how.reduction in ("mean", "sqrt_n"):
            self._shares = self._hit_counts() + self._base_counts
        elif how.reduction == "prod":
            self._find_slopes(*values[:2])
        elif how.reduction in ("min", "max"):
            self._find_winners(*values)

    def pull_to_base(self, grad: Array) -> Array:
        """Return the gradient for `base`, given that for `out`."""
        return self._through_base(grad, conjugate=True)

    def pull_to_src(self, grad: Array) -> Array:
        """Return the gradient for `src`, given that for `out`."""
        return self._through_src(self._take(self._divided_by_shares(grad)), conjugate=True)

    def push(self, base_tangent: Array | None, src_tangent: Array) -> Array:
        """Return the tangent of `out`, given those of `base` and `src`."""
        if self._how.reduction == "overwrite":
            return self._adapter.reduce_rows(base_tangent, self._ids, src_tangent, self._segments, self._how)
        total = self._divided_by_shares(self._sum(self._through_src(src_tangent, conjugate=False)))
        return total if base_tangent is None else total + self._through_base(base_tangent, conjugate=False)

    def _find_slopes(self, base: Array, src: Array) -> None:
        if not self._base_counts:
            self._src_slope = self._adapter.product_of_others(self._ids, src, self._segments)
            return
        ids = self._xp.concatenate(
            [self._adapter.arange(self._segments, src), self._adapter.astype(self._ids, "int64")]
        )
        slopes = self._adapter.product_of_others(ids, self._xp.concatenate([base, src]), self._segments)
        self._base_slope, self._src_slope = slopes[: self._segments], slopes[self._segments :]

    def _find_winners(self, base: Array, src: Array, out: Array) -> None:
        """Find the elements that equal the min or max.

        Ties share the gradient equally. A NaN wins, since it is the result.
        """
        self._src_wins = ((src == self._take(out)) | (src != src)) & (self._ids >= 0)[:, None]
        self._shares = self._sum(self._adapter.astype(self._src_wins, "int32"))
        if self._base_counts:
            self._base_wins = (base == out) | (base != base)
            self._shares = self._shares + self._base_wins

    def _through_base(self, x: Array, conjugate: bool) -> Array:
        """Multiply `x` by the slope of `out` in `base`."""
        if not self._base_counts:
            return self._xp.where(self._hit_counts() > 0, 0, x)
        return self._scaled(self._divided_by_shares(x), self._base_slope, self._base_wins, conjugate)

    def _through_src(self, x: Array, conjugate: bool) -> Array:
        """Multiply `x` by the slope of `out` in `src`, but for the division by the shares."""
        alpha = self._how.alpha
        if alpha != 1:
            x = x * (alpha.conjugate() if conjugate and isinstance(alpha, complex) else alpha)
        return self._scaled(x, self._src_slope, self._src_wins, conjugate)

    def _scaled(self, x: Array, slope: Array | None, wins: Array | None, conjugate: bool) -> Array:
        if slope is not None:
            return x * (slope.conj() if conjugate else slope)
        return x if wins is None else self._xp.where(wins, x, 0)

    def _divided_by_shares(self, x: Array) -> Array:
        if self._shares is None:
            return x
        kind = self._adapter.type_name(x)
        wide = "float64" if kind in ("float64", "complex128") else "float32"
        divisor = self._adapter.astype(self._xp.where(self._shares > 0, self._shares, 1), wide)
        return self._adapter.astype(x / (self._xp.sqrt(divisor) if self._how.reduction == "sqrt_n" else divisor), kind)

    def _hit_counts(self) -> Array:
        """Return a column with the number of source rows in each segment."""
        return self._sum(self._adapter.astype(self._xp.ones_like(self._ids), "int64")[:, None])

    def _sum(self, rows: Array) -> Array:
        return self._adapter.reduce_rows(None, self._ids, rows, self._segments, SUM)

    def _take(self, rows: Array) -> Array:
        # Only ops with no base drop rows.
        return self._adapter.take_rows(rows, self._ids, some_negative=not self._has_base)


def push_product_of_others(adapter: Adapter, ids: Array, src: Array, segments: int, tangent: Array) -> Array:
    """Return the Jacobian of `product_of_others`, which is symmetric, times `tangent`.

    Entry (k, i) is the product without rows k and i. It is zero unless those two rows hold all the zeros.
    """
    xp = adapter.xp

    def others_sum(x: Array) -> Array:
        return adapter.take_rows(adapter.reduce_rows(None, ids, x, segments, SUM), ids, some_negative=True) - x

    zero = src == 0
    nonzero = xp.where(zero, 1, src)
    other_zeros = others_sum(adapter.astype(zero, "int32"))
    with_one_zero = xp.where(other_zeros == 1, others_sum(xp.where(zero, tangent, 0)), 0)
    return adapter.product_of_others(ids, nonzero, segments) * xp.where(
        other_zeros == 0, others_sum(tangent / nonzero), with_one_zero
    )
