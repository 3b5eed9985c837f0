"""`torch.fft`, `stft` and `istft` in portable mode."""

import fourier_reference as reference
import numpy as np
import pytest
import torch
from portable_calls import Inputs, check_calls, check_errors, portable
from portable_digests import digest
from portable_reference import same, scrambled, values
from torch import fft

from samebits.frameworks.torch.overrides.portable import core, roots

# Each kind of stage, Bluestein's method, and lines that are cut in two, also as halves of real ones.
LENGTHS = [1, 2, 3, 4, 8, 30, 64, 77, 131, 254, 262, 400]
LONG = [2053, 4096, 4100, 8192, 8200, 10125, 16384]
slow = pytest.mark.slow


def parts_of(x):
    """[part, place, line] for a tensor of [line, place]."""
    return torch.view_as_real(x).permute(2, 1, 0).numpy()


@pytest.mark.parametrize(
    ("lengths", "dtype"),
    [
        ([*LENGTHS, 8200], torch.float32),
        ([12, 35, 131], torch.float64),
        pytest.param([*range(1, 140), *LONG], torch.float32, marks=slow),
        pytest.param(LENGTHS + LONG, torch.float64, marks=slow),
    ],
    ids=["float32", "float64", "many float32", "many float64"],
)
def test_transforms_give_the_bytes_of_their_definition(lengths, dtype, instruction_sets):
    rng = np.random.default_rng(0)
    with portable(), np.errstate(all="ignore"):
        for n in lengths:
            # The last lines are zeros of either sign, and special values.
            kinds = [0] * (19 if n < 100 else 1) + [2, 3]
            lines = [values(rng, (n, 2), kind) for kind in kinds] + [values(rng, (n, 2), 0) * 0]
            z = torch.view_as_complex(torch.stack(lines).to(dtype))
            x, half = z.real, z[:, : n // 2 + 1]
            expected = [
                reference.transform(parts_of(z), -1),
                reference.transform(parts_of(z), 1, 1 / n),
                reference.from_real(x.T.numpy(), 1 / n),
                reference.to_real(parts_of(half), n, 1 / n),
            ]
            for name in instruction_sets():
                spectra = fft.fft(scrambled(rng, z)), fft.ifft(z), fft.rfft(scrambled(rng, x), norm="forward")
                found = [*map(parts_of, spectra), fft.irfft(scrambled(rng, half), n).T.numpy()]
                assert list(map(same, found, expected)) == [True] * 4, (n, name)


def test_transforms_keep_their_digest():
    with portable():
        integers = [torch.arange(2 * n).view(2, n) ** 2 % 1009 for n in (6, 400, 524, 9000)]
        signals = [x.to(dtype) for x in integers for dtype in (torch.float32, torch.float64)]
        spectra = [transform(x, norm="ortho") for x in signals for transform in (fft.rfft2, fft.fft)]
        assert digest([*map(torch.view_as_real, spectra), *map(fft.irfftn, spectra)]) == "abd72f50b0797a7a"


def test_roots_of_unity_are_accurate_and_exact_on_the_axes():
    for n in (1, 12, 1000, 4099):
        table = roots.of_unity(n, roots.INVERSE, torch.float64).numpy()
        angles = 8 * np.arctan(np.longdouble(1)) * np.arange(n) / n
        assert abs(table - np.stack([np.cos(angles), np.sin(angles)], 1)).max() < 2e-16 + 8 * np.finfo(angles.dtype).eps
    assert roots.of_unity(12, roots.FORWARD, torch.float32)[::3].tolist() == [[1, 0], [0, -1], [-1, 0], [0, 1]]


def through(transform, **options):
    """The transform of a real tensor, whose last axis holds the parts if it takes complex numbers."""

    def call(x):
        takes_reals = transform in (fft.rfft, fft.rfftn, fft.ihfft, fft.ihfftn)
        y = transform(x[..., 0] if takes_reals else torch.complex(x[..., 0], x[..., 1]), **options)
        return torch.view_as_real(y.resolve_conj()) if y.is_complex() else y

    return call


def cases(seed):
    inputs = Inputs(seed)
    for transform in (fft.fft, fft.ifft, fft.rfft, fft.irfft, fft.hfft, fft.ihfft):
        n, norm = inputs.choice(*LENGTHS, 4100), inputs.choice(None, "ortho", "forward")
        call = through(transform, n=n, dim=inputs.choice(0, 1), norm=norm)
        yield f"{transform.__name__} of {n}", call, [inputs.normal(inputs.size(), inputs.size(), 2)]
    for transform in (fft.fftn, fft.ifftn, fft.rfftn, fft.irfftn, fft.hfftn, fft.ihfftn):
        call = through(transform, dim=inputs.choice(None, (0, 2), (2, 1)), norm=inputs.choice(None, "ortho"))
        yield transform.__name__, call, [inputs.normal(inputs.size() + 1, inputs.choice(6, 7), inputs.choice(4, 9), 2)]
    yield "fft of reals", lambda x: torch.view_as_real(fft.fft(x)), [inputs.normal(3, inputs.choice(*LENGTHS))]

    def filtered(wave, window, gains):
        spectrum = torch.stft(wave, 40, 10, window=window, return_complex=True, normalized=seed % 2 == 1)
        return spectrum.abs(), torch.istft(spectrum * gains, 40, 10, window=window, length=200)

    yield "stft and istft", filtered, [inputs.normal(2, 200), inputs.fractions(40), inputs.normal(21, 1)]


@pytest.mark.parametrize("seeds", [range(1), pytest.param(range(1, 20), marks=slow)], ids=str)
def test_transforms_and_their_gradients_are_accurate(seeds):
    check_calls([case for seed in seeds for case in cases(seed)], torch.float32)


@pytest.mark.parametrize("n", [96, 262, pytest.param(20000, marks=slow)])
def test_a_line_does_not_depend_on_its_batch_or_the_threads(n, eager_threads):
    x = values(np.random.default_rng(n), (300 if n < 1000 else 20, n), 0)
    with portable():
        alone = [fft.rfft(x[row]) for row in (0, 17, -1)]
        for threads in (1, 3):
            torch.set_num_threads(threads)
            for batch in (fft.rfft(x), fft.rfft(x.T.contiguous(), dim=0).T):
                assert same(torch.view_as_real(batch[[0, 17, -1]]), torch.view_as_real(torch.stack(alone)))


def test_results_have_pytorchs_layout_and_may_go_to_out():
    x = values(np.random.default_rng(0), (3, 8, 5), 0)
    calls = [lambda: fft.rfft(x, dim=1), lambda: fft.fft2(x), lambda: fft.irfft2(x, dim=(1, 0))]
    strides = [call().stride() for call in calls]
    with portable():
        assert [call().stride() for call in calls] == strides
        for transform, dtype in ((fft.rfft, torch.cfloat), (fft.fftn, torch.cfloat), (fft.irfft, torch.float)):
            assert torch.equal(transform(x, out=torch.empty(0, dtype=dtype)), transform(x))


def test_invalid_transforms_get_pytorchs_errors():
    check_errors([lambda: fft.rfft(torch.ones(4, dtype=torch.half)), lambda: fft.irfft(torch.ones(1))])


@pytest.mark.parametrize(
    ("source", "target", "count", "message"),
    [
        ((2, 131), (2, 131), 131, "small primes"),
        ((2, 8), (2, 8), 4, "wrong roots"),
        ((2, 8), (2, 9), 8, "wrong roots"),
        ((2, 8), (2, 10), 16, "wrong shape"),
        ((2, 8, 3), (2, 8, 2), 8, "wrong shape"),
        ((1, 8), (1, 8), 8, "lines of pairs"),
    ],
)
def test_the_primitive_checks_its_operands(source, target, count, message):
    with pytest.raises(ValueError, match=message):
        core.fourier(torch.zeros(target), torch.zeros(source), torch.zeros(count, 2), 1)
