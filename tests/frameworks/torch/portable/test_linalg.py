"""Linear algebra in portable mode: its bits against the slow reference, and the rest against PyTorch's own kernels."""

import itertools
import math
import warnings
from functools import partial

import linalg_reference as reference
import numpy as np
import pytest
import torch
from portable_calls import Inputs, bytes_of, check_calls, check_errors, portable, spread_out
from torch import linalg, nn

aten = torch.ops.aten
each_type = pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)


def slowly(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


@pytest.fixture(autouse=True)
def _without_deprecations():
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", r"torch\.\w+ is deprecated")
        yield


@pytest.fixture
def three_threads(eager_threads):
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(before)


def as_tuple(results):
    return tuple(results) if isinstance(results, tuple) else (results,)


def _solve_triangular(upper, unit, a, b):
    return linalg.solve_triangular(a, b, upper=upper, unitriangular=unit)


def definitions(size, spectral_size, dtype):
    """Each call, the reference for it, and its inputs."""
    rng = np.random.default_rng(size)

    def normal(*shape):
        return rng.standard_normal(shape).astype(str(dtype).removeprefix("torch."))

    square, small = normal(size, size), normal(spectral_size, spectral_size)
    heavy = square + np.diag(abs(normal(size)) + 2 * size)
    for flags, columns in zip(itertools.product([False, True], repeat=2), (1, 7, 9, size), strict=True):
        definition = partial(reference.solve_triangular, upper=flags[0], unit=flags[1])
        yield partial(_solve_triangular, *flags), definition, heavy / size, normal(size, columns)
    yield linalg.cholesky, reference.cholesky, heavy
    # Small whole numbers tie for the pivot, and make it zero.
    for a in (square, normal(size + 9, size), normal(size // 2, size + 20), np.trunc(square / 2)):
        yield lambda a: linalg.lu_factor_ex(a)[:2], reference.lu_factor, a
    yield linalg.solve, reference.solve, square, normal(size, 3)
    yield linalg.det, reference.det, small
    yield linalg.householder_product, reference.householder_product, normal(size + 30, 11) / 8, normal(9)
    for a in (normal(spectral_size + 30, spectral_size), normal(3, size), np.trunc(small / 2)):
        yield linalg.qr, reference.qr, a
    with_zeros = np.triu(np.tril(small, 1)) * (np.arange(spectral_size) % 3 > 0)[:, None]
    with_zeros[::3] = np.triu(np.tril(small, 1), 1)[::3]
    for a in (small * 2.0**40, with_zeros, np.ones_like(small)):
        yield linalg.eigh, reference.eigh, a
    for a in (small * 2.0**-40, with_zeros, normal(4, size)):
        yield partial(linalg.svd, full_matrices=False), reference.svd, a


@pytest.mark.parametrize(
    ("size", "spectral_size", "dtype"),
    [
        (35, 5, torch.float32),
        (17, 3, torch.float64),
        slowly(3, 2, torch.float32),
        slowly(210, 43, torch.float32),
        slowly(40, 12, torch.float64),
    ],
    ids=str,
)
@pytest.mark.usefixtures("three_threads")
def test_the_bits_are_the_references(size, spectral_size, dtype, instruction_sets):
    cases = [(call, as_tuple(slow(*inputs)), inputs) for call, slow, *inputs in definitions(size, spectral_size, dtype)]
    with portable():
        for name in instruction_sets():
            for at, (call, results, inputs) in enumerate(cases):
                expected = [bytes_of(torch.from_numpy(np.array(x))) for x in results]
                # The threads share one matrix, and share out a batch.
                alone = as_tuple(call(*map(torch.from_numpy, inputs)))
                batch = as_tuple(call(*(spread_out(torch.from_numpy(x).expand(3, *x.shape)) for x in inputs)))
                assert [bytes_of(x) for x in alone] == expected, (name, at)
                assert [bytes_of(x[2]) for x in batch] == expected, (name, at)


@pytest.mark.slow
def test_the_longest_chains():
    """QR's are cut after 8,192 terms, and substitution's are left and taken up again after 256."""
    tall, square = (Inputs(0).normal(*shape).detach().numpy() for shape in ((17_000, 3), (530, 530)))
    triangle, sides = square / 100 + np.eye(530, dtype=np.float32), tall[:530]
    expected = [*reference.qr(tall), reference.solve_triangular(triangle, sides, upper=True, unit=False)]
    with portable():
        found = [*linalg.qr(torch.tensor(tall)), _solve_triangular(True, False, *map(torch.tensor, (triangle, sides)))]
    assert list(map(bytes_of, found)) == [bytes_of(torch.tensor(x.copy())) for x in expected]


def _from_eigh(a, triangle):
    values, vectors = linalg.eigh(a, triangle)
    return values, vectors * values.sin().unsqueeze(-2) @ vectors.mT


def _from_svd(a):
    u, values, vt = linalg.svd(a, full_matrices=False)
    return values, u @ vt


def _from_lu(a, b, **options):
    return linalg.lu_solve(*linalg.lu_factor(a), b, **options)


def cases(seed):
    new = Inputs(seed)
    n, extra, batch = new.choice(2, 3, 5, 9, 20), new.choice(1, 3, 8), new.choice((), (2,), (2, 1))
    upper, left, other = (new.choice(False, True) for _ in range(3))

    def graded(rows, columns):
        """Its eigenvalues and singular values are well apart, and far from zero."""
        return new.normal(*batch, rows, columns) / (20 * n) + torch.eye(rows, columns) * torch.linspace(1, 3, columns)

    a, b, tall = graded(n, n), new.normal(3, *batch, n, n), graded(n + extra, n)
    shuffled, taus, sides = a.roll(1, -2), new.fractions(*batch, n), new.normal(*batch, n + extra, n + extra)
    positive = (a @ a.mT).detach().requires_grad_()
    calls = {
        "solve_triangular": (partial(linalg.solve_triangular, upper=upper, left=left, unitriangular=other), a, b),
        "triangular_solve": (partial(torch.triangular_solve, upper=upper, transpose=left, unitriangular=other), b, a),
        "cholesky": (partial(linalg.cholesky, upper=upper), positive),
        "the older cholesky": (partial(torch.cholesky, upper=not upper), positive),
        "cholesky_solve": (partial(torch.cholesky_solve, upper=upper), b, a),
        "cholesky_inverse": (partial(torch.cholesky_inverse, upper=upper), a),
        "lu": (linalg.lu, (tall if other else tall.mT).roll(1, -2)),
        "lu_solve": (partial(_from_lu, left=left, adjoint=other), shuffled, b),
        "solve": (partial(linalg.solve, left=left), shuffled, b),
        "solve for vectors": (linalg.solve, shuffled, new.normal(*batch, n)),
        "inv": (linalg.inv, shuffled),
        "det": (linalg.det, shuffled),
        "slogdet": (linalg.slogdet, shuffled),
        "logdet": (torch.logdet, a),
        "matrix_power": (partial(linalg.matrix_power, n=-3), a),
        "tensorinv": (partial(linalg.tensorinv, ind=1), a.reshape(-1, n, n, 1)[0]),
        "matrix_exp": (linalg.matrix_exp, b / n * torch.tensor([0.01, 1, 5]).view(3, *[1] * a.dim())),
        "qr": (linalg.qr, tall if other else tall.mT),
        "complete qr": (partial(linalg.qr, mode="complete"), tall.detach()),
        "geqrf": (torch.geqrf, tall.detach()),
        "householder_product": (linalg.householder_product, tall, taus[..., 1:] / 2),
        "ormqr": (partial(torch.ormqr, left=left, transpose=other), tall, taus / 2, sides),
        "eigh": (partial(_from_eigh, triangle="LU"[upper]), a),
        "eigvalsh": (linalg.eigvalsh, a),
        "svd": (_from_svd, tall if other else tall.mT),
        "pinv": (linalg.pinv, tall.mT if other else tall),
        "hermitian pinv": (partial(linalg.pinv, hermitian=True), positive),
        "matrix_rank": (linalg.matrix_rank, torch.cat([a, a], -1).detach().repeat_interleave(2, -2)),
        "norms": (lambda a: (linalg.matrix_norm(a, 2), linalg.matrix_norm(a, "nuc"), linalg.cond(a)), tall),
        "lstsq": (lambda a, b: linalg.lstsq(a, b, driver="gelsd").solution, tall.mT, new.normal(*batch, n, 2)),
        "lstsq in full": (partial(linalg.lstsq, driver="gelsd"), tall.detach(), sides.detach()),
        "lstsq of low rank": (partial(linalg.lstsq, driver="gelss"), torch.ones(4, 3), new.normal(4).detach()),
    }
    return [(name, call, inputs) for name, (call, *inputs) in calls.items()]


@pytest.mark.parametrize(
    ("seeds", "dtype"),
    [
        (range(1), torch.float32),
        (range(1, 2), torch.float64),
        slowly(range(2, 20), torch.float32),
        slowly(range(2, 20), torch.float64),
    ],
    ids=str,
)
def test_results_and_gradients(seeds, dtype):
    check_calls([case for seed in seeds for case in cases(seed)], dtype)


def every_op(batch, n, extra):
    """Calls of each of our kernels. Every matrix is a multiple of the identity, but for one that is singular."""
    a, tall = (2 * torch.eye(rows, n).repeat(*batch, 1, 1) for rows in (n, n + extra))
    singular, taus, square = a * (torch.arange(n) != 1), torch.ones(*batch, n), tall @ tall.mT
    pivots = torch.full((*batch, n), n, dtype=torch.int32)
    for flag in (False, True):
        b, matrix = (tall.mT, tall) if flag else (tall, tall.mT)
        yield aten.linalg_solve_triangular, (a, b), {"upper": flag, "left": flag}
        yield aten.triangular_solve, (tall.mT, a, flag, flag), {}
        yield aten.linalg_cholesky_ex, (a,), {"upper": flag}
        yield aten.cholesky, (a, flag), {}
        yield aten.cholesky_solve, (tall.mT, a, flag), {}
        yield aten.cholesky_inverse, (a, flag), {}
        yield aten.linalg_lu_factor_ex, (matrix,), {}
        yield aten.linalg_lu, (matrix,), {}
        yield aten.lu_unpack, (matrix, pivots, flag, not flag), {}
        yield aten.linalg_lu_solve, (a, pivots, b), {"left": flag}
        yield aten._linalg_solve_ex, (a, b), {"left": flag}
        yield aten.geqrf, (matrix,), {}
        yield aten.ormqr, (tall, taus, square, flag), {}
        yield aten._linalg_eigh, (a, "L", flag), {}
        yield from ((aten.linalg_qr, (matrix, mode), {}) for mode in ("reduced", "complete", "r"))
        yield from ((aten._linalg_svd, (matrix, *each), {}) for each in ((True, True), (False, True), (True, False)))
        # PyTorch's `gelsy` varies from call to call, and may then miss the rank of a matrix with columns of zeros.
        for driver in ("gels", "gelsd", "gelsy" if flag else "gelss"):
            yield aten.linalg_lstsq, (matrix, matrix), {"driver": driver}
    yield aten.linalg_householder_product, (tall, taus), {}
    yield aten.linalg_solve_triangular, (a, a.double()), {"upper": True}
    yield aten.linalg_inv_ex, (a,), {}
    yield aten.linalg_matrix_exp, (a,), {}
    yield from ((op, (singular,), {}) for op in (aten._linalg_det, aten._linalg_slogdet, aten.linalg_lu_factor_ex))


def _into_empty_tensors(op, args, kwargs, like):
    schema = next(x for name in op.overloads() if (x := getattr(op, name)._schema).arguments[-1].is_out)
    outs = dict(zip((x.name for x in schema.arguments if x.is_out), (x.new_empty(0) for x in like), strict=True))
    getattr(op, schema.overload_name)(*args, **kwargs, **outs)
    return tuple(outs.values())


def _layout(x):
    return x.dtype, x.shape, [step for size, step in zip(x.shape, x.stride(), strict=True) if size > 1 and x.numel()]


@pytest.mark.parametrize(("batch", "n", "extra"), [((2,), 3, 2), ((), 0, 2), ((0,), 2, 1), slowly((), 1, 0)], ids=str)
def test_every_form_gives_pytorchs_values_and_layouts(batch, n, extra):
    calls = list(every_op(batch, n, extra))
    expected = [as_tuple(op(*args, **kwargs)) for op, args, kwargs in calls]
    with portable():
        found = [as_tuple(op(*args, **kwargs)) for op, args, kwargs in calls]
        delivered = [_into_empty_tensors(*call, results) for call, results in zip(calls, found, strict=True)]
    for call, theirs, ours, outs in zip(calls, expected, found, delivered, strict=True):
        assert list(map(_layout, ours)) == list(map(_layout, theirs)), call
        assert list(map(bytes_of, outs)) == list(map(bytes_of, ours)), call
        # PyTorch resizes the first two's destinations by rows, and leaves gaps in the third's solution.
        if call[0] not in (aten.cholesky_solve, aten.linalg_matrix_exp, aten.linalg_lstsq):
            assert list(map(_layout, outs)) == list(map(_layout, ours)), call
        if call[0] is not aten._linalg_svd:
            torch.testing.assert_close(ours, theirs, msg=str(call))


def test_info_names_the_first_failure_of_each_matrix():
    a = torch.eye(20).repeat(4, 1, 1)
    a[1, 17, 17], a[2, 2, 2], a[2, 5, 5], a[3, 0, 0] = 0, 0, 0, -1
    with portable():
        assert linalg.cholesky_ex(a).info.tolist() == [0, 18, 3, 1]
        assert linalg.cholesky_ex(a * math.nan).info.tolist() == [1] * 4
        for found in (linalg.lu_factor_ex(a), linalg.inv_ex(a), linalg.solve_ex(a, a)):
            assert found.info.tolist() == [0, 18, 3, 0]


def test_bad_arguments_get_pytorchs_errors():
    good, wide, pivots = torch.eye(3), torch.ones(2, 3), torch.tensor([1, 2, 3], dtype=torch.int32)
    square_only = [linalg.cholesky_ex, linalg.inv_ex, linalg.det, linalg.slogdet, linalg.eigh, torch.cholesky_inverse]
    any_shape = [linalg.lu_factor_ex, linalg.lu, linalg.qr, torch.geqrf, linalg.svd]
    systems = [partial(linalg.solve_triangular, upper=True), linalg.solve_ex]
    systems += [partial(call, left=False) for call in systems]
    # The first call of each pair is valid, so that PyTorch's kernel does not see the second.
    by_value = [
        linalg.inv,
        linalg.cholesky,
        torch.cholesky,
        torch.cholesky_inverse,
        linalg.lu_factor,
        *(partial(call, check_errors=True) for call in (linalg.inv_ex, linalg.cholesky_ex, linalg.lu_factor_ex)),
        lambda a: linalg.solve_ex(a, good, check_errors=True),
    ]
    check_errors(
        [
            *(partial(call, wide) for call in (*square_only, linalg.matrix_exp)),
            *(partial(call, x) for call in square_only + any_shape for x in (good[0], good.half(), good.long())),
            *(partial(call, good, b) for call in systems for b in (torch.ones(2, 2), good[0, 0])),
            *(partial(call, good.expand(2, 3, 3), good.expand(4, 3, 3)) for call in systems),
            *(lambda call=call: [call(x) for x in (good, good * 0)] for call in by_value),
            lambda: linalg.solve(good, good[0], left=False),
            lambda: linalg.solve(good, good.double()),
            lambda: linalg.lu(good, pivot=False),
            lambda: linalg.eigh(good, "X"),
            lambda: linalg.eigh(good * math.nan),
            lambda: linalg.svd(good, driver="gesvd"),
            lambda: linalg.svdvals(torch.stack([good, good * math.nan])),
            lambda: linalg.inv(good, out=good.double()),
            lambda: linalg.householder_product(wide, wide[0]),
            lambda: linalg.lstsq(wide, good),
            lambda: [linalg.lu_solve(good, each, good) for each in (pivots, pivots + 1)],
            lambda: [linalg.lu_solve(good, each, good) for each in (pivots, pivots - 1)],
        ]
    )


def awkward_matrices(n, dtype, rng):
    """Of low rank, with repeated or graded values, and with rows and columns of very different sizes."""
    x, y = (torch.tensor(rng.standard_normal((n, n)), dtype=dtype) for _ in range(2))
    q, grades = linalg.qr(x).Q, torch.logspace(0, -30 if dtype is torch.float32 else -150, n, dtype=dtype)
    band = x.triu().tril(1) * grades[rng.permutation(n)]
    steps = (torch.arange(n) - n // 2).abs().diag() + torch.ones(n - 1, dtype=dtype).diag(1)
    found = [x * 0, x * 0 + 1, x[:, :2] @ y[:2], q, q @ q.T, q * grades @ q.T, (x / 2).trunc(), steps, band, band.T]
    found += [x * each for each in (grades, grades.flip(0), grades[:, None], grades * grades[:, None])]
    return torch.stack([*found, found[-1].flip(0, 1), torch.eye(n, dtype=dtype).roll(1, 0), steps.triu(1)])


@each_type
@pytest.mark.parametrize("sizes", [(2, 12), slowly((*range(2, 20), 33, 64, 150) * 3)], ids=["few", "many"])
def test_decompositions_of_awkward_matrices_at_any_scale(sizes, dtype):
    rng, limits = np.random.default_rng(0), torch.finfo(dtype)
    for n, scale in itertools.product(sizes, (1, limits.max / 2**16, limits.tiny / limits.eps)):
        a = awkward_matrices(n, dtype, rng)
        a = a / a.abs().amax((1, 2), keepdim=True).clamp(min=limits.tiny)
        symmetric, tall = a + a.mT, torch.cat([a, a], 1)
        with portable():
            values, vectors = linalg.eigh(symmetric * scale)
            (u, singular, vt), only_values = linalg.svd(a * scale), linalg.svdvals(a * scale)
            q, r = linalg.qr(tall * scale)
        assert bytes_of(only_values) == bytes_of(singular)
        assert (values.diff() >= 0).all() and (singular.diff() <= 0).all() and (singular >= 0).all()
        assert (vectors.amax(1) >= -vectors.amin(1)).all() and (vt.amax(2) >= -vt.amin(2)).all()
        factors = [(vectors, values.diag_embed(), vectors.mT, symmetric), (u, singular.diag_embed(), vt, a)]
        for left, middle, right, whole in [*factors, (q, r, torch.eye(n, dtype=dtype), tall)]:
            errors = linalg.matrix_norm(left @ (middle / scale) @ right - whole)
            assert (errors <= (8 + 2 * n) * limits.eps * linalg.matrix_norm(whole)).all()
            for gram in (left.mT @ left, right @ right.mT):
                assert (gram - torch.eye(n)).abs().max() <= (8 + 2 * n) * limits.eps


def test_values_that_are_not_finite_stay_in_their_own_matrix():
    a = Inputs(0).normal(3, 4, 4).detach() * torch.tensor([1, 0.1, 30]).view(3, 1, 1)
    spoiled = torch.cat([a, torch.full((1, 4, 4), math.inf)])
    with portable():
        for call in (linalg.matrix_exp, linalg.svdvals, linalg.det, lambda x: linalg.inv_ex(x).inverse):
            found = call(spoiled)
            assert found[3].isnan().all()
            assert [bytes_of(x) for x in found[:3]] == [bytes_of(call(x)) for x in a]


def test_a_lazily_negated_triangle_is_negated():
    negated = torch._neg_view(torch.eye(2) * 2)
    with portable():
        assert linalg.solve_triangular(negated, torch.ones(2, 1), upper=True).tolist() == [[-0.5], [-0.5]]
        assert linalg.solve_triangular(torch.eye(2), negated, upper=True).diagonal().tolist() == [-2, -2]


@pytest.mark.parametrize(
    "op", [aten._linalg_det, lambda a: aten._linalg_solve_ex(a, a.detach().sin())], ids=["det", "solve"]
)
def test_gradients_are_right_for_any_layout_below_the_public_ops(op):
    a = Inputs(0).normal(4, 4).double()
    expected = torch.autograd.grad(op(a)[0].sum(), a)
    with portable():
        found = [torch.autograd.grad(op(x)[0].sum(), a) for x in (a, spread_out(a))]
    torch.testing.assert_close(found, [expected] * 2)


@pytest.mark.slow
def test_transforms_give_the_same_bits_for_any_layout():
    def loss(a):
        return linalg.slogdet(a)[1] + linalg.det(a) + linalg.solve(a, a[0].sin()).sum() + linalg.eigvalsh(a)[0]

    def derivatives(a):
        a = a.requires_grad_()
        backward = torch.autograd.grad(torch.vmap(loss)(a).sum(), a)[0]
        return backward, torch.vmap(torch.func.grad(loss))(a), torch.func.jacfwd(loss)(a[0])

    a = Inputs(0).normal(3, 5, 5).detach().double()
    expected = derivatives(a.clone())
    with portable():
        plain, strided = derivatives(a.clone()), derivatives(spread_out(a))
    torch.testing.assert_close(plain, expected)
    assert list(map(bytes_of, plain)) == list(map(bytes_of, strided))


@pytest.mark.parametrize("kind", ["matrix_exp", "cayley", "householder"])
def test_an_orthogonal_layer_trains(kind):
    with portable():
        torch.manual_seed(0)
        layer = nn.utils.parametrizations.orthogonal(nn.Linear(3, 5), orthogonal_map=kind)
        optimizer, before = torch.optim.SGD(layer.parameters(), 0.05), layer.weight.sum()
        layer.weight.sum().backward()
        optimizer.step()
        weight = layer.weight
    assert weight.sum() < before
    torch.testing.assert_close(weight.T @ weight, torch.eye(3))


def test_lapack_has_no_say_in_whether_a_first_call_raises():
    """Rounding decides whether these singular matrices have a factor."""
    new = Inputs(0)

    def has_factor(a):
        try:
            return torch.cholesky(a) is not None
        except linalg.LinAlgError:
            return False

    with portable(), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for n in range(5, 45):
            columns = new.normal(n, n - 1).detach()
            a = columns @ columns.T
            assert has_factor(a) == (linalg.cholesky_ex(a).info == 0)
        # PyTorch's `gels` raises for this matrix.
        assert linalg.lstsq(torch.ones(7, 1) * torch.eye(3)[0], torch.ones(7), driver="gels").solution.isfinite().all()
