"""Passes a seed to each call of a library that would otherwise take one from the system, in compiled code."""

import fnmatch
import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import ModuleType
from typing import TypeVar

from samebits.base.patches import Patches
from samebits.determinism.libraries import SELF_SEEDING_CALLS, SelfSeedingCalls, is_namesake
from samebits.frameworks.protocols import Entropy

_Result = TypeVar("_Result")


def install(patches: Patches, entropy: Entropy) -> None:
    def hook(calls: SelfSeedingCalls, module: ModuleType) -> None:
        for name in () if is_namesake(module) else fnmatch.filter(list(vars(module)), calls.names):
            # What has no signature, or no such parameter, is no such function.
            with suppress(TypeError, ValueError):
                position = list(inspect.signature(vars(module)[name]).parameters).index(calls.parameter)
                patches.stand_in(module, name, partial(_with_seed, entropy, calls, position))

    for calls in SELF_SEEDING_CALLS:
        patches.on_import(calls.module, partial(hook, calls))


def _with_seed(
    entropy: Entropy,
    calls: SelfSeedingCalls,
    position: int,
    function: Callable[..., _Result],
    /,
    *args: object,
    **kwargs: object,
) -> _Result:
    given = args[position] if position < len(args) else kwargs.get(calls.parameter, calls.default)
    has_seed = not isinstance(given, str | None) or given != calls.default
    if has_seed or (seed := entropy.fresh_seed(f"{calls.module} generator")) is None:
        return function(*args, **kwargs)
    seed %= 2**63
    if position < len(args):
        return function(*args[:position], seed, *args[position + 1 :], **kwargs)
    return function(*args, **{**kwargs, calls.parameter: seed})
