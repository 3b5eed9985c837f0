# `_native.factor`: portable mode's factorizations of float32 and float64 matrices. docs/arithmetic-linalg.md defines
# their results.
#
# A routine runs once for each matrix of its first operand, to whose batch the other operands broadcast. Matrices are
# stored by columns, and pivots are int32 that count from 1. A routine is not run on an empty first operand.
#
# Routine       Operands                     Options         What it does
# substitute    x, a (any strides)           upper, unit     x becomes the solution for a triangle of a.
# cholesky      a                                            a becomes L. The code is LAPACK's.
# lu            a, pivots                                    a becomes L and U. The code is LAPACK's.
# swap_rows     x, pivots                    backward        It exchanges rows. The code is 1 for a pivot out of range.
# determinant   lu, pivots, result           sign alone
# panel         a, taus, vectors, triangle                   As geqrf, where Q = I + vectors triangle vectors'.
# reflect       x, a, taus                   transposed,     x becomes Q x or Q' x, or with `alone` Q's first columns.
#                                            alone
# eigen         a, values, vectors                           It reads the lower triangle, and destroys it.
# singular      a, values, u, v                              It destroys a, which is square.
#
# For the last two, vectors that are not wanted have no rows. Their code is 1 if a is not finite, which gives NaNs, and
# 2 if the iteration did not end.

from collections.abc import Sequence

def run(
    routine: str,
    operands: Sequence[tuple[int, int, Sequence[int], Sequence[int]]],
    first_option: bool,
    second_option: bool,
    codes: int,
    threads: int,
    /,
) -> bool:
    """Run a routine, and return whether any matrix's code is not 0.

    An operand is an address, the bytes of an element, a shape and strides. `codes` is 0, or the address of an int32 for
    each matrix.
    """
