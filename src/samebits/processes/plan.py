"""What a Python process is to do as it starts. A plan reaches it, and its children, through the environment."""

import json
import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field

VARIABLE = "SAMEBITS_PLAN"
_SITE = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "startup", "site")


@dataclass(frozen=True)
class Plan:
    """Whether a process is made deterministic, whether it is recorded, and which experiment it is part of."""

    # With a seed, or in portable mode, the process is made deterministic with these arguments for `enable_determinism`.
    seed: int | None = None
    options: dict[str, object] = field(default_factory=dict)
    # The command line's `--on-nondeterministic` and `--allow`, which outlast the script's own settings.
    on_nondeterministic: str | None = None
    allow: tuple[str, ...] = ()
    # Where to report the ops that portable mode lets through: see base/let_through.py.
    let_through_file: str | None = None

    # With a trace file, the process is recorded.
    trace: str | None = None
    # The value of a `Detail`: see trace/format.py.
    detail: str = "ops"
    steps: int | None = None
    sketches: bool = False
    # Stands in for the system's entropy, so that a run can be repeated in part.
    key: int = 0
    # Picks what uninitialized memory is filled with, so that two runs that read it differ.
    poison: int = 0
    # Picks the order in which a racy kernel's threads write, so that two runs differ. 0 leaves that to the machine.
    schedule: int = 0
    reorder_listings: bool = False
    # Whether libraries are told to take the kernels of an older CPU.
    imitates_other_cpu: bool = False
    # For `--vary workers`, how many each DataLoader gets: see trace/loading.py. Its lines may be followed too.
    workers: str | None = None
    follows_loading: bool = False
    # Whether the first of several workers starts late, so that they finish in another order.
    delays_workers: bool = False
    # Whether to note the order of sets, from which the next run's hash seed is chosen.
    notes_sets: bool = False
    # The sources that are shown a later clock, each with the time that it is to give first.
    later_clocks: dict[str, float] = field(default_factory=dict)
    # The folder for notes on what leaves the process, and whether the trace is one that the user keeps.
    notes: str | None = None
    is_saved: bool = False
    # When the check's first run began and this one did, in nanoseconds, to tell files that earlier runs wrote.
    earlier_runs: tuple[int, int] | None = None

    # With a folder, the process is recorded for `samebits compare`: see trace/flow.py, which has the fields of a wish.
    flow: str | None = None
    follows_ops: bool = True
    wish: tuple[str, int, int, str, int, int] | None = None

    # An experiment reads entropy from the trace `replay`, but for the sources `flipped`, which come from `other`.
    replay: str | None = None
    other: str | None = None
    flipped: tuple[str, ...] = ()
    # What is forced to one behaviour, each with a number that picks which: see recording/experiments/pins.py.
    pins: dict[str, int] = field(default_factory=dict)
    # Lines whose effect on the script's variables is recorded, by file: see recording/experiments/probes.py.
    probes: dict[str, list[int]] = field(default_factory=dict)
    # Whether the effect of every line of the user's is noted: see recording/experiments/line_effects.py.
    follows_lines: bool = False
    # Whether workers are watched for the files that they write to.
    finds_writers: bool = False
    # The name of a stream, and the position in it of the op whose values are saved: see trace/dumps.py.
    dump_at: tuple[str, int] | None = None
    # The times between the clock readings that are replayed are multiplied by this.
    stretch: int = 1

    @property
    def is_portable(self) -> bool:
        return bool(self.options.get("portable"))

    def variables(self, environment: Mapping[str, str]) -> dict[str, str]:
        """What to add to `environment` so that a Python process started with it carries out this plan."""
        # Python runs the `sitecustomize` on its path before any script.
        paths = [path for path in environment.get("PYTHONPATH", "").split(os.pathsep) if path != _SITE]
        variables = {
            VARIABLE: json.dumps(asdict(self)),
            "PYTHONPATH": os.pathsep.join([_SITE, *(paths if any(paths) else [])]),
        }
        if self.seed is not None and environment.get("PYTHONHASHSEED", "random") in ("random", ""):
            variables["PYTHONHASHSEED"] = str(self.seed % 2**32)
        return variables


def inherited() -> Plan | None:
    """The plan that this process was started with, if any."""
    text = os.environ.get(VARIABLE)
    return Plan(**json.loads(text)) if text else None


# The plan that this process hands to the children that it starts.
for_children: Plan | None = None
