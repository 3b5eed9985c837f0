"""Seeds for the ranks that Ray starts.

Ray starts its workers before it knows what they will do, so all inherit one name. Ray Train, and the libraries that
follow it, tell a worker its rank later, by setting `RANK` inside it.
"""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from types import ModuleType

from samebits.base.patches import Patches
from samebits.determinism import entropy, seeding
from samebits.processes import lineage, ranks


def install(patches: Patches) -> None:
    script = sys.argv[0].split(os.sep) if sys.argv else []
    if script[-1:] == ["default_worker.py"] and "ray" in script:
        patches.stand_in(os, "putenv", partial(_set_variable, ranks.name_without_rank(lineage.process_name())))
    else:
        patches.on_import("ray._private.worker", partial(_hook_driver, patches))


def _hook_driver(patches: Patches, module: ModuleType) -> None:
    with suppress(AttributeError):
        patches.wrap(module, "connect", _warn_and_connect)


def _warn_and_connect(connect: Callable[..., object], /, *args: object, **kwargs: object) -> object:
    if lineage.process_name() == "main":
        print(
            "samebits: Ray's workers get seeds of their own once RANK is set in them, as Ray Train does. "
            "Other tasks and actors may draw the same numbers: seed each with samebits.derive_seed",
            file=sys.stderr,
        )
    return connect(*args, **kwargs)


def _set_variable(inherited: str, putenv: Callable[..., None], name: str | bytes, value: str | bytes, /) -> None:
    putenv(name, value)
    rank = os.fsdecode(value)
    is_worker = ranks.name_without_rank(lineage.process_name()) == inherited
    if is_worker and os.fsdecode(name) == "RANK" and rank.isdecimal():
        _take_name(f"{inherited}/rank={rank}")


def _take_name(name: str) -> None:
    """Go on under this name, with new seeds for the global generators that nothing has touched."""
    if name != lineage.process_name() and (source := entropy.source()):
        untouched = seeding.left_to_us(of_process=True)
        lineage.rename(name)
        seeding.forget_seeds()
        for what in untouched:
            seeding.seed_generator(what, source.fresh_seed(what, None))
