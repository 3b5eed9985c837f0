"""Goes through the shared steps of two runs, and tells rounding from a real change.

Both runs were also computed in float64. There, the same mathematics gives gradients and updates that agree to about 15
digits, and drift apart only slowly. So a jump in their distance is a real change, once an op explains it.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from samebits.compare import explanations, optimizers, untrained
from samebits.compare.alignment import Pairing, Shared, gap, total
from samebits.compare.findings import Finding
from samebits.compare.graph import Search, Side
from samebits.compare.result import Cause, Parting
from samebits.compare.runs import Training
from samebits.trace.flow import SOURCE, Parameter, Phase, Sketch, Step

# Distances are relative to the norm of all gradients, or of all updates. Up to here they are float64's own rounding.
_NOISE = 1e-12
# A distance this many times the greatest so far is no drift. It is also the step from one tolerance to the next.
_JUMP = 30
# Once the wider runs have drifted this far apart, a small real change would no longer show.
_MOST_DRIFT = 1e-7
# What float32's rounding of a constant or of data can bring about.
_NARROW_NOISE = 1e-5
# Adam divides a gradient of pure rounding noise by its `eps`, so an update is noisier than its gradient.
_UPDATE_NOISE = 1e-8
_MOST_POINTS, _MOST_NAMED = 400, 5

Pair = tuple[Parameter, Parameter]


class Fault(NamedTuple):
    finding: Finding
    shared: Shared
    # The parameter that differs the most after that step.
    pair: Pair | None


@dataclass
class Judgement:
    steps: int = 0
    # The first step after which the real bits differ, the first real change, and the first that could be either.
    rounding: Fault | None = None
    real: Fault | None = None
    doubt: Fault | None = None
    lost: list[str] = field(default_factory=list)
    # The first step after which values differ that no optimizer updates, and their names.
    untrained: tuple[int, list[str]] | None = None
    is_finite: bool = True
    weights: list[Parting] = field(default_factory=list)


class _Comparison(NamedTuple):
    """One shared step."""

    shared: Shared
    a: Step
    b: Step
    pairs: list[Pair]

    def worst(self, sketch: Callable[[Parameter], Sketch | None]) -> tuple[float, Pair]:
        """The parameter that differs the most, and by what part of the norm of all."""
        whole = max(total([sketch(pair[run]) for pair in self.pairs]) for run in (0, 1)) or 1
        gaps = [gap(sketch(x), sketch(y)) / whole for x, y in self.pairs]
        at = max(range(len(gaps)), key=lambda i: math.inf if math.isnan(gaps[i]) else gaps[i])
        return gaps[at], self.pairs[at]

    def fault(self, finding: Finding) -> Fault:
        changed = [(x, y) for x, y in self.pairs if x.after != y.after]
        return Fault(finding, self.shared, max(changed or self.pairs, key=_real_distance, default=None))


def _real_distance(pair: Pair) -> float:
    return gap(pair[0].weights, pair[1].weights) / (pair[0].weights.norm or 1)


def _moves(x: Parameter | None) -> bool:
    return x is not None and x.before != x.after


class Judge:
    def __init__(self, first: Training, second: Training) -> None:
        self._runs, self._pairing, self.judgement = (first, second), Pairing(), Judgement()
        self._gradient_drift = self._update_drift = _NOISE / _JUMP
        self._is_resumed = False

    def go_through(self, steps: list[Shared]) -> Judgement:
        result, every = self.judgement, max(len(steps) // _MOST_POINTS, 1)
        for count, shared in enumerate(steps):
            a, b = self._runs[0].step(shared.first), self._runs[1].step(shared.second)
            matches = self._pairing.of(a, b)
            step = _Comparison(shared, a, b, [(x, y) for x, y in matches if x and y])
            strays = [(x, y) for x, y in matches if not (x and y) and (_moves(x) or _moves(y))]
            differs = bool(strays) or any(x.after != y.after for x, y in step.pairs)
            self._is_resumed |= shared.is_resumed
            result.steps += 1
            result.is_finite &= differs or all(math.isfinite(x.weights.norm) for x in a.parameters)
            if count % every == 0 or count == len(steps) - 1:
                result.weights.append(_parting(step, differs))
            if result.real is None:
                if strays or not step.pairs:
                    result.real = step.fault(_of_strays(step, strays)) if strays else None
                else:
                    self._judge(step, differs)
        _keep_those_that_part_most(result.weights)
        return result

    def _search(self, step: _Comparison) -> Search:
        return Search(Side(self._runs[0], step.shared.first), Side(self._runs[1], step.shared.second))

    def _judge(self, step: _Comparison, differs: bool) -> None:
        result = self.judgement
        found = self._of_start(step) or self._of_gradients(step) or self._of_updates(step)
        if found and not found.may_be_rounding and (differs or result.rounding or found.cause is Cause.ARGUMENT):
            result.real = step.fault(found)
            if self._is_resumed:
                others = optimizers.differences(step.a, step.b, *step.worst(lambda x: x.update)[1], _NARROW_NOISE)
                result.lost = list(dict.fromkeys(x.lost for x in (found, *others) if x.lost))
            return
        tolerance = max(_NARROW_NOISE / 50, _JUMP * self._update_drift)
        if result.untrained is None and (names := untrained.differing(step.a, step.b, tolerance)):
            result.untrained = step.shared.number, names
        if found and result.doubt is None:
            result.doubt = step.fault(found)
        if differs and result.rounding is None:
            result.rounding = step.fault(self._of_bits(step))
        if result.rounding and result.doubt is None and (why := self._why_undecided(step)):
            result.doubt = step.fault(Finding(None, why))

    def _why_undecided(self, step: _Comparison) -> str | None:
        if not (step.a.is_followed and step.b.is_followed):
            return "The training runs outside the main thread, where its ops are not followed."
        if not (self._gradient_drift <= _MOST_DRIFT and self._update_drift <= _NARROW_NOISE * 100):
            return "Even in float64 the runs have drifted so far apart that a small change would no longer show."
        return None

    def _of_start(self, step: _Comparison) -> Finding | None:
        """Weights that are new, or that were changed between two steps, may differ before this step does anything."""
        new = [(x, y) for x, y in step.pairs if x.start and y.start and x.before != y.before]
        if not new or (self.judgement.steps > 1 and not step.shared.is_resumed):
            return None
        x, y = max(new, key=lambda pair: gap(pair[0].start, pair[1].start) / (total([pair[0].start]) or 1))
        distance = gap(x.start, y.start) / (total([x.start]) or 1)
        if distance <= _JUMP * self._update_drift:
            return None
        found = optimizers.at_step(
            Cause.INITIAL_WEIGHTS, f"The runs start from other values of {y.name}.", step.a, step.b
        )
        made = explanations.explain(self._search(step), [x.start_nodes, y.start_nodes], None)
        if made and made.cause is not Cause.DATA:
            found.places, found.nodes, found.origin = made.places, made.nodes, made.origin
            found.arguments, found.evidence = made.arguments, f"{found.evidence} {made.evidence}"
        found.may_be_rounding = distance < _NARROW_NOISE / 10
        found.module = y.name.rpartition(".")[0] or None
        return found

    def _of_gradients(self, step: _Comparison) -> Finding | None:
        distance, (x, y) = step.worst(lambda parameter: parameter.gradient)
        drift, self._gradient_drift = self._gradient_drift, max(distance, self._gradient_drift)
        if distance <= _JUMP * drift:
            return None
        # Twice the loss with half the rate is the same training.
        if step.worst(lambda parameter: parameter.update)[0] <= _JUMP * self._update_drift and distance > _NARROW_NOISE:
            self._gradient_drift = drift
            return None
        if (x.gradient is None) != (y.gradient is None):
            evidence = f"{y.name} has no gradient in {'A' if x.gradient is None else 'B'}."
            return optimizers.at_step(Cause.FORMULA, evidence, step.a, step.b)
        found = self._locate(step, [x.gradient_nodes, y.gradient_nodes], drift, distance)
        if found:
            return found
        found = optimizers.at_step(None, f"The gradient of {y.name} differs, also in float64.", step.a, step.b)
        # The same values in another order, or a sum over ranks that is weighted wrongly, show in no node.
        found.may_be_rounding = not distance > max(_NARROW_NOISE, 1e4 * drift)
        return found

    def _of_updates(self, step: _Comparison) -> Finding | None:
        distance, (x, y) = step.worst(lambda parameter: parameter.update)
        drift, self._update_drift = self._update_drift, max(distance, self._update_drift)
        if distance <= _NOISE / _JUMP:
            return None
        # The parameter that differs the most may do so by noise alone, and a setting may concern another.
        pairs = sorted(step.pairs, key=lambda pair: -gap(pair[0].update, pair[1].update))
        for pair in pairs:
            if gap(pair[0].update, pair[1].update) > _NOISE * total([pair[0].update]):
                # State that follows from gradients which differ a little is no cause of its own.
                tolerance = (
                    max(_NARROW_NOISE, 1e3 * self._gradient_drift)
                    if pair is pairs[0] and distance > max(_JUMP * drift, _UPDATE_NOISE)
                    else math.inf
                )
                if found := optimizers.differences(step.a, step.b, *pair, tolerance):
                    return found[0]
        if distance <= _JUMP * drift:
            return None
        located = self._locate(step, [x.update_nodes, y.update_nodes], max(drift, self._gradient_drift), distance)
        if located and located.cause is Cause.ARGUMENT:
            return located
        is_in_update = located is None or any(node and node[0].context.phase is Phase.UPDATE for node in located.nodes)
        if distance <= _UPDATE_NOISE or (located and located.cause is None and is_in_update):
            return None
        if step.a.optimizer != step.b.optimizer:
            evidence = f"The optimizer is {step.a.optimizer} in A and {step.b.optimizer} in B."
            return optimizers.at_step(Cause.FORMULA, evidence, step.a, step.b)
        unknown = optimizers.at_step(None, f"The update of {y.name} differs, also in float64.", step.a, step.b)
        unknown.may_be_rounding = not distance > max(_NARROW_NOISE, 1e4 * drift)
        return located or unknown

    def _locate(self, step: _Comparison, ends: list[tuple[int, ...]], drift: float, distance: float) -> Finding | None:
        """A change has to show at two tolerances, since drift alone can carry a value past any one."""
        search, last, unsure = self._search(step), None, None
        # An op that was not widened leaves float32's rounding in all that follows it.
        nodes = (node for side in search.sides for node in side.own.values())
        is_narrow = distance < _NARROW_NOISE and any(x.is_narrow and x.op != SOURCE for x in nodes)
        for tolerance in _tolerances(drift):
            found = explanations.explain(search, ends, tolerance)
            if found and last and found.nodes == last.nodes:
                last.may_be_rounding = found.may_be_rounding = found.may_be_rounding or (
                    is_narrow and found.cause is Cause.FORMULA
                )
                # Rounding of a constant or of data cannot explain what is larger.
                if (
                    found.may_be_rounding
                    and found.cause not in (None, Cause.ARGUMENT)
                    and distance > _NARROW_NOISE * 10
                ):
                    unsure = unsure or found
                elif not found.may_be_rounding:
                    return last
            if found is None:
                break
            last, unsure = found, unsure or found
        if unsure:
            least = _NARROW_NOISE * (10 if unsure.cause else 100)
            is_large = distance > max(least, 1e4 * drift) and not _may_have_flipped(last)
            unsure = last if is_large and last else unsure
            if is_large and unsure.cause is None:
                unsure = explanations.see_through(search, ends, max(_JUMP * drift, _NOISE), unsure)
            unsure.may_be_rounding = not is_large
        return unsure

    def _of_bits(self, step: _Comparison) -> Finding:
        """The first op whose other rounding reaches the weights."""
        changed = [(x, y) for x, y in step.pairs if x.after != y.after]
        search = self._search(step)
        for ends in (lambda x: x.gradient_nodes), (lambda x: x.update_nodes):
            nodes = [[node for pair in changed for node in ends(pair[run])] for run in (0, 1)]  # type: ignore[no-untyped-call]
            if found := explanations.explain(search, nodes, None):
                found.cause = Cause.FORMULA if found.cause is Cause.DATA else found.cause
                return found
        return optimizers.at_step(None, "The weights differ in their last bits.", step.a, step.b)


def _may_have_flipped(found: Finding | None) -> bool:
    """Whether it is a sample drawn by real probabilities, which rounding alone can change."""
    return bool(found and found.cause is None and any(x and x[0].is_narrow for x in found.nodes))


def _tolerances(drift: float) -> Iterator[float]:
    tolerance = 3 * drift
    while tolerance < 1e-2:
        yield tolerance
        tolerance *= _JUMP


def _of_strays(step: _Comparison, strays: list[tuple[Parameter | None, Parameter | None]]) -> Finding:
    x, y = strays[0]
    stray = x or y
    assert stray is not None
    evidence = f"Only {'A' if x else 'B'} trains a parameter like {stray.name}, of shape {list(stray.shape)}."
    found = optimizers.at_step(Cause.INITIAL_WEIGHTS, evidence, step.a, step.b)
    found.module = stray.name.rpartition(".")[0] or None
    return found


def _parting(step: _Comparison, differs: bool) -> Parting:
    distance = math.hypot(*(gap(x.weights, y.weights) for x, y in step.pairs)) / (
        total([x.weights for x, _ in step.pairs]) or 1
    )
    each = {pair[1].name: _real_distance(pair) for pair in step.pairs}
    finite = {name: x for name, x in each.items() if math.isfinite(x)}
    return Parting(step.shared.number, differs, distance if math.isfinite(distance) else None, finite)


def _keep_those_that_part_most(weights: list[Parting]) -> None:
    greatest: dict[str, float] = {}
    for point in weights:
        for name, distance in point.parameters.items():
            greatest[name] = max(distance, greatest.get(name, 0))
    kept = [name for name in sorted(greatest, key=lambda name: -greatest[name])[:_MOST_NAMED] if greatest[name]]
    for at, point in enumerate(weights):
        chosen = {name: point.parameters[name] for name in kept if name in point.parameters}
        weights[at] = Parting(point.step, point.differs, point.distance, chosen)
