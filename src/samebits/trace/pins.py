"""What an experiment may force to one behaviour. `check` asks for it, and a traced process carries it out."""

from enum import Enum, IntFlag

# The arguments by which libraries are asked for threads. `Pin.SERIAL` sets each to 1.
THREAD_ARGUMENTS = ("n_jobs", "nthread", "nthreads", "n_threads", "num_threads", "thread_count", "workers")


class Pin(Enum):
    """What a rerun can force to one behaviour. The values are the keys of `Plan.pins`."""

    ADDRESS = "address"
    # The files that earlier runs wrote. The number holds the flags of `Leftovers`.
    FILES = "files"
    COMPLETION = "completion"
    PIPELINE = "pipeline"
    KERNELS = "kernels"
    SYSTEM = "system"
    # Every pool has one thread.
    SERIAL = "serial"
    # What the C library's fresh memory holds.
    MEMORY = "memory"


class Leftovers(IntFlag):
    """How `Pin.FILES` shows the files that earlier runs wrote. The rerun's writes to them always go elsewhere."""

    # They are shown as they are, but for those that are first met at a flipped line.
    FROZEN = 0
    # All are shown as absent.
    ABSENT = 1
    # The files in libraries' own caches count too.
    CACHES = 2


class LeftoverUse(Enum):
    """How a run met something that an earlier run wrote. The values are the `what` of its reading."""

    READ = "a file"
    FOUND = "a file that is looked for"
    CHANGED = "a file that is added to"
    FOLDER = "a folder"
    CACHE = "a library's cache"
