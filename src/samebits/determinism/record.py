"""The record that `enable_determinism` returns, and its wording."""

import itertools
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from samebits.base import let_through
from samebits.base.settings import Settings
from samebits.determinism import libraries, seeding, variables
from samebits.determinism.global_generators import describe
from samebits.frameworks.loader import FRAMEWORKS
from samebits.frameworks.protocols import Determinism
from samebits.kernels import portable

_WITH_A_SEED = (
    "a stream of its own for each generator made without a seed, and for `random` after a fork",
    "directory listings in sorted order",
    "the same for Python child processes, each with its own seed",
)
_HASH_ORDER = "the order of sets of strings, which Python fixes as it starts: use `samebits run`, or set PYTHONHASHSEED"
_ONLY_PYTORCH = "a refusal of TensorFlow's and JAX's ops, which portable mode does not cover"


@dataclass(frozen=True)
class Record:
    """What `enable_determinism` set, what it will set when a framework is imported, and what it could not."""

    applied: tuple[str, ...]
    on_import: tuple[str, ...]
    too_late: tuple[str, ...]
    unavailable: tuple[str, ...] = ()
    # The ops that have run with PyTorch's own kernels in portable mode. It grows as the process goes on.
    let_through: Sequence[str] = field(default=(), compare=False)
    # Likewise the ops on a GPU's tensors that portable mode has run on the CPU.
    ran_on_cpu: Sequence[str] = field(default=(), compare=False)

    def __str__(self) -> str:
        sections = (
            ("Set", self.applied),
            ("Will be set on import", self.on_import),
            ("Too late", self.too_late),
            ("Not available", self.unavailable),
            ("Let through, and so not portable", self.let_through),
            ("Run on the CPU, with the same bits", self.ran_on_cpu),
        )
        return "\n".join("\n  ".join((f"{title}:", *lines)) for title, lines in sections if lines)


def record_settings(new_variables: set[str], started: Mapping[Determinism, list[str]]) -> Record:
    """Describe the variables and frameworks. `started` holds those that are on, with what each cannot be given."""
    applied, on_import, unavailable = variables.describe(), list[str](), list(itertools.chain(*started.values()))
    for framework in FRAMEWORKS:
        if error := framework.minimum and framework.minimum.shortfall():
            unavailable.append(str(error))
        elif framework.switch:
            section = on_import if sys.modules.get(framework.name) is None else applied
            section.append(framework.switch.summary)
    too_late = [text for determinism in started for text in determinism.too_late(new_variables)]
    if "HOROVOD_FUSION_THRESHOLD" in new_variables and "horovod" in sys.modules:
        too_late.append("HOROVOD_FUSION_THRESHOLD=0, if hvd.init() has been called")
    return Record(tuple(applied), tuple(on_import), tuple(too_late), tuple(unavailable))


def with_portable_mode(record: Record, settings: Settings) -> Record:
    """Add portable mode to a record, with the ops that the settings exempt from it."""
    text = f"portable mode for PyTorch, with version {portable.VERSION} of its arithmetic"
    if settings.on_nondeterministic == "warn":
        text += ", except for ops that it does not cover"
    elif settings.allow:
        text += f", except for these ops if it does not cover them: {', '.join(sorted(settings.allow))}"
    return replace(
        record,
        applied=(*record.applied, text, _ONLY_PYTORCH),
        let_through=let_through.ops,
        ran_on_cpu=let_through.on_cpu,
    )


def with_seed(record: Record, seed: int, is_seeded: Mapping[str, bool]) -> Record:
    """Add what a seed did to a record. `is_seeded` is False for each global generator that waits for its import."""
    seeded = [describe(what, seed) for what in is_seeded if is_seeded[what] and seeding.is_reached(what)]
    absent = [what for what in is_seeded if not is_seeded[what]]
    waiting = [describe(what, seed) for what in absent if what not in libraries.BY_MODULE]
    if others := [what for what in absent if what in libraries.BY_MODULE]:
        waiting.append(f"the own generators of {', '.join(others)}")
    failed = [what for what in is_seeded if is_seeded[what] and not seeding.is_reached(what)]
    too_late = ["generators that were made, and children that were started, before this call"]
    if not variables.is_hash_seed_fixed():
        too_late.append(_HASH_ORDER)
    return replace(
        record,
        applied=(*record.applied, *seeded, *_WITH_A_SEED),
        on_import=(*record.on_import, *waiting),
        too_late=(*record.too_late, *too_late),
        unavailable=(*record.unavailable, *(f"a seed for this version of {what}" for what in failed)),
    )
