"""What a framework provides. A module of functions fills in a Protocol as well as an object does.

Two more are defined by the layers that use them: `arrays.adapter.Adapter` and `audit.callers.caller.Caller`.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar

from samebits.base.patches import Patches
from samebits.base.settings import Settings
from samebits.base.user_line import Line
from samebits.frameworks.minimums import Minimum

if TYPE_CHECKING:
    from samebits.arrays.adapter import Adapter
    from samebits.trace.flow import Facts, Wish, Writer
    from samebits.trace.loading import Workers
    from samebits.trace.pins import Pin
    from samebits.trace.stream import Stream

_Entry = TypeVar("_Entry")


class Determinism(Protocol):
    """A framework's settings: its own deterministic flags, and our kernels in place of its own."""

    def install(self, patches: Patches, environment: Mapping[str, str]) -> list[str]:
        """Turn determinism on until `patches` is undone, and return what this version cannot be given.

        `environment` is the user's own, from before we set any variable.
        """

    def apply(self, settings: Settings) -> None:
        """Take these settings in place of the last. It is called after `install`, and whenever they change."""

    def too_late(self, new_variables: set[str]) -> list[str]:
        """What had begun before determinism was on. `new_variables` are the ones that have only now been set."""


class Entropy(Protocol):
    """What stands in for the system's entropy and for the file system's order."""

    def fresh_seed(self, what: str) -> int | None:
        """A seed for a generator that was given none, or None if it is to ask the system."""

    def arranged(self, entries: list[_Entry], names: Sequence[str | bytes]) -> list[_Entry]:
        """A directory's entries, in the order that the script is to see them."""


class Generators(Protocol):
    """A framework's random generators."""

    def seed(self, number: int) -> None:
        """Seed the global ones as the user's own call would, unseen by the hooks of a traced run."""

    def current_seed(self) -> int | None:
        """The seed that they were last given, or None if the framework cannot tell."""

    def get_state(self) -> dict[str, Any]:
        """Their state as plain data. Users store it, so its form must not change."""

    def set_state(self, state: dict[str, Any]) -> None:
        """Put back what `get_state` gave, in any release."""

    def redirect_entropy(self, patches: Patches, entropy: Entropy) -> None:
        """Make generators that get no seed, and the framework's own directory listings, ask `entropy`."""


class SourceWatcher(Protocol):
    """What a traced process offers to a framework that notes its own sources of difference."""

    # How many workers its data loaders are to have, if that is varied, and whether their lines are to be followed.
    workers: "Workers | None"
    follows_loading: bool

    def note_seed(self, what: str, seed: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Call `seed`, a function that seeds the global generator `what`, and note the seed."""

    def is_pinned(self, pin: "Pin") -> bool:
        """Whether an experiment forces this source of difference to one behaviour."""

    def stop_watching_draws(self) -> None:
        """Put back the functions of Python's and NumPy's generators, for a compiler that knows them by identity."""


class Tracer(Protocol):
    """Records what a framework runs."""

    # Whether each thread needs `tracing_thread`. If not, `install` reaches them all.
    @property
    def is_per_thread(self) -> bool: ...

    def install(self, patches: Patches) -> list[str]:
        """Hook the whole process, and return what the trace will not see of this version.

        It raises ImportError, AttributeError or ValueError if this version's ops cannot be traced at all.
        """

    def install_for_ops(self, patches: Patches) -> None:
        """Add the hooks that only a trace of every op needs, after `install`."""

    def tracing_thread(self, stream: "Stream") -> AbstractContextManager[object]:
        """A block in which the calling thread's ops are added to `stream`, if its recorder keeps ops."""

    def is_in_use(self) -> bool:
        """Whether the framework has run anything, and so `sees_calls` is worth asking."""

    def sees_calls(self) -> bool:
        """Whether the hooks are really called, as shown by running a small op."""

    def settings(self) -> dict[str, object]:
        """The versions and flags that may change the bits, for the trace's environment."""

    def watch_sources(self, patches: Patches, watcher: SourceWatcher) -> None:
        """Note the framework's own seeds, and the parts of it whose results may depend on timing."""

    def observe(self, stream: "Stream", what: str, value: object, line: Line | None) -> bool:
        """Add a saved or leftover array to `stream`, or return False to have its fingerprint added."""


class FlowRecording(Protocol):
    """What a process that is recorded for `samebits compare` offers to a framework."""

    # The run's own folder, and one that all runs of the comparison share.
    folder: str
    shared_folder: str
    writer: "Writer"
    facts: "Facts"
    wish: "Wish | None"
    # If not, only the steps are logged, and the framework is left to compile.
    follows_ops: bool
    # What to do in a forked child, and as the process ends.
    on_new_process: list[Callable[[], object]]
    on_end: list[Callable[[], object]]

    def after_step(self, count: int) -> None:
        """End the process if it has taken enough steps."""


class StepLog(Protocol):
    """What a pinned test's run offers to a framework that finds its training steps."""

    # Each is called when the run has ended, and gives the trained models' other arrays with their names.
    on_end: list[Callable[[], Sequence[tuple[str, object]]]]

    def knows(self, parameter: object) -> bool:
        """Whether a parameter has been added."""

    def add_parameter(self, name: str, parameter: object, start: str) -> None:
        """Add an array that is being trained. `start` is its fingerprint from before its first step."""

    def end_step(self, parameters: Sequence[object]) -> None:
        """Record a step that has updated these parameters."""


class Arrays(NamedTuple):
    """How to know a framework's arrays without importing it, and how to load their adapter."""

    owns_type: Callable[[type], bool]
    load: "Callable[[], Adapter]"


class Switch(NamedTuple):
    """What `enable_determinism` says that it sets in a framework, and how to load the code that does."""

    summary: str
    load: Callable[[], Determinism]


class Seeding(NamedTuple):
    """The user's own call that seeds a framework, the bits of a seed that it takes, and how to load the generators."""

    call: str
    bits: int
    load: Callable[[], Generators]
    # Whether the global generator begins from the system's entropy. If not, it has no seed until it is given one.
    seeds_itself: bool = False


class Framework(NamedTuple):
    """A framework's parts, each loaded when first needed. Making this record must not import the framework."""

    # The module whose import brings the framework into a run.
    name: str
    arrays: Arrays | None = None
    switch: Switch | None = None
    seeding: Seeding | None = None
    tracer: Callable[[], Tracer] | None = None
    # Its function that pickles a value to a file, if it has one, beside one named `load`.
    save_function: str | None = None
    # The paths, in its module, of the classes whose objects hash by their address.
    hashed_by_address: tuple[str, ...] = ()
    # Gives the variables that make its compiler write code for an older x86 CPU, without importing it.
    older_cpu: Callable[[], dict[str, str]] | None = None
    # Loads the function that logs what flows into its weights, if `samebits compare` can follow its ops.
    flow: Callable[[], Callable[[FlowRecording, Patches], None]] | None = None
    # Loads the function that logs its training steps for a pin, if portable mode covers it.
    steps: Callable[[], Callable[[StepLog, Patches], None]] | None = None
    # The loader lets no part be loaded for an older version.
    minimum: Minimum | None = None
