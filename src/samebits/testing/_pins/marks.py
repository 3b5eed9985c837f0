"""Short hashes that tell where a run changed. Stored pins depend on how they are made.

A mark for every parameter at every step would make a long run's pin large. So a line of a pin covers more steps as the
run goes on, and has the parameters' marks only for its last. Each step gets two sums over the parameters' hashes, of
which the second is weighted by position: if one parameter changed, their ratio is its position.
"""

from collections.abc import Iterable, Sequence

import xxhash

from samebits.testing._pins.format import DIGITS, PARAMETER_MARK, STEP_MARK, Steps

# How many steps have marks of their own.
MARKED_STEPS = 16_384
# The greatest prime that fits in half of a step's mark.
_PRIME = 262_139


class History:
    """Turns the parameters' digests after each step into the lines of a pin."""

    def __init__(self) -> None:
        self._lines: list[Steps] = []
        self._count = 0
        self._digest = xxhash.xxh3_64()
        # Each covers all the values that one parameter has had, so a change stays visible at later steps.
        self._hashes: list[int] = []
        self._sum = self._weighted_sum = 0
        self._step_marks: list[str] = []

    def add_step(self, digests: Iterable[tuple[int, str]]) -> None:
        """Add a step, from the position and the digest of each parameter that it updated."""
        self._count += 1
        for position, digest in sorted(digests):
            self._hashes += [0] * (position + 1 - len(self._hashes))
            before = self._hashes[position]
            self._hashes[position] = after = xxhash.xxh3_64_intdigest(f"{before} {digest}".encode())
            self._sum += after - before
            self._weighted_sum += (position + 1) * (after - before)
            self._digest.update(f"{self._count} {position} {digest}\n".encode())
        if self._count <= MARKED_STEPS:
            self._step_marks.append(_digits(self._sum % _PRIME * _PRIME + self._weighted_sum % _PRIME, STEP_MARK))
        # The first 16 steps have a line each, and every doubling after that has 8 lines.
        if self._count % (1 << max(self._count.bit_length() - 4, 0)) == 0:
            self._end_line()

    def finish(self) -> list[Steps]:
        self._end_line()
        return self._lines

    def _end_line(self) -> None:
        first = self._lines[-1].last + 1 if self._lines else 0
        if first <= (last := self._count - 1):
            marks = "".join(_digits(each, PARAMETER_MARK) for each in self._hashes)
            self._lines.append(Steps(first, last, self._digest.hexdigest(), marks, "".join(self._step_marks)))
            self._step_marks.clear()


def differing_parameters(pinned: Steps, run: Steps) -> list[int]:
    """The positions of the parameters that have differed at any time up to the last of these steps."""
    return _differing(_split(pinned.parameter_marks, PARAMETER_MARK), _split(run.parameter_marks, PARAMETER_MARK))


def first_differing_step(pinned: Steps, run: Steps) -> tuple[int, int] | None:
    """The first step whose marks differ, with the position that they point to if just one parameter changed in it.

    If several did, the position is as good as random, and nearly always past the last parameter.
    """
    ours, theirs = _split(pinned.step_marks, STEP_MARK), _split(run.step_marks, STEP_MARK)
    if not (found := _differing(ours, theirs)):
        return None
    (a, weighted_a), (b, weighted_b) = (divmod(_number(marks[found[0]]), _PRIME) for marks in (ours, theirs))
    # By Fermat's theorem this power is the inverse, and it is 0 where there is none.
    return pinned.first + found[0], ((weighted_a - weighted_b) * pow(a - b, _PRIME - 2, _PRIME) - 1) % _PRIME


def _differing(ours: Sequence[str], theirs: Sequence[str]) -> list[int]:
    return [at for at, (a, b) in enumerate(zip(ours, theirs, strict=False)) if a != b]


def _split(marks: str, width: int) -> list[str]:
    return [marks[at : at + width] for at in range(0, len(marks), width)]


def _digits(number: int, width: int) -> str:
    return "".join(DIGITS[number >> 6 * place & 63] for place in range(width))


def _number(digits: str) -> int:
    return sum(DIGITS.index(digit) << 6 * place for place, digit in enumerate(digits))
