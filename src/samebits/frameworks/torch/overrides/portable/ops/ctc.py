"""Connectionist temporal classification, a frame at a time. A state is a label, or a blank before or after one."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from samebits.frameworks.torch.overrides.portable import core
from samebits.frameworks.torch.overrides.portable.core import REAL, Window
from samebits.frameworks.torch.overrides.portable.records import covers
from samebits.frameworks.torch.overrides.portable.recurrence import steps_of


class _States(NamedTuple):
    """`classes` and `scores` have the axes [frame, sample, state], and the others lack the first."""

    classes: Tensor
    scores: Tensor
    # 0 where a state may follow the one two before it, and otherwise -inf.
    skips: Tensor
    # Likewise, where a path may end.
    ends: Tensor


def _log_of(is_possible: Tensor) -> Any:
    return core.map("log", REAL, is_possible)


def _states(x: Tensor, targets: Tensor, lengths: Sequence[int], blank: int) -> _States:
    longest, counts = max(lengths), torch.tensor(lengths)[:, None]
    is_label = torch.arange(longest) < counts
    classes = torch.full((len(lengths), 2 * longest + 1), blank)
    classes[:, 1::2][is_label] = (targets if targets.dim() == 1 else targets[:, :longest][is_label]).long()
    past_end = torch.arange(2 * longest + 1) - 2 * counts
    skips, ends = _log_of(classes != classes.roll(2, 1)), _log_of((past_end == 0) | (past_end == -1))
    classes = classes.expand(len(x), -1, -1)
    return _States(classes, x.gather(2, classes).masked_fill_(past_end > 0, -math.inf), skips, ends)


def _shifted(series: Tensor, count: int) -> Callable[[int], list[Window]]:
    """For a frame of a contiguous series, the states from the first on, from the second, and from the third."""
    _, samples, width = series.shape
    return lambda time: [(series, time * samples * width + at, (samples, count), (width, 1)) for at in range(3)]


@covers("_ctc_loss")
def ctc(
    x: Tensor,
    targets: Tensor,
    frames: Sequence[int],
    lengths: Sequence[int],
    blank: int = 0,
    zeroes_infinity: bool = False,
) -> Any:
    states = _states(x, targets, lengths, blank)
    # One more frame and two more states come first, so that the first of each needs no rule of its own.
    alpha = x.new_full((len(x) + 1, len(lengths), states.ends.shape[1] + 2), -math.inf)
    alpha[0, :, 2] = 0
    alpha_at, score_at = _shifted(alpha, states.ends.shape[1]), steps_of(states.scores)
    for time in range(len(x)):
        core.map("ctc_step", alpha_at(time + 1)[2], *alpha_at(time)[::-1], states.skips, score_at(time))
    last = alpha[torch.tensor(frames), torch.arange(len(lengths))]
    closing = last.gather(1, 2 * torch.tensor(lengths)[:, None] + torch.tensor([1, 2]))
    return core.map("logaddexp", REAL, *closing.T).neg_(), alpha[1:, :, 2:].transpose(0, 1)


@covers("_ctc_loss_backward")
def ctc_backward(
    grad: Tensor,
    x: Tensor,
    targets: Tensor,
    frames: Sequence[int],
    lengths: Sequence[int],
    losses: Tensor,
    alpha: Tensor,
    blank: int,
    zeroes_infinity: bool = False,
) -> Any:
    states = _states(x, targets, lengths, blank)
    past_end = (torch.arange(1, len(x) + 1)[:, None] - torch.tensor(frames))[..., None]
    is_last, skips, beta = past_end == 0, pad(states.skips, (0, 2))[:, 2:], core.empty(states.scores.shape, x.dtype)
    after = x.new_full((2, len(lengths), states.ends.shape[1] + 2), -math.inf)
    after_at = _shifted(after, states.ends.shape[1])
    beta_at, score_at, is_last_at = map(steps_of, (beta, states.scores, is_last))
    for time in reversed(range(len(x))):
        known = *after_at(1 - time % 2), skips, score_at(time), is_last_at(time), states.ends
        core.map("ctc_step_back", [beta_at(time), after_at(time % 2)[0]], *known)
    shares = (alpha.transpose(0, 1) + beta + losses[:, None]).exp_()
    result = (x.exp() - torch.zeros_like(x).scatter_add_(2, states.classes, shares)) * grad[:, None]
    return result.masked_fill_((past_end > 0) | (losses.isposinf()[:, None] & zeroes_infinity), 0)
