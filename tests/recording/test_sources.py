"""Each source of difference is noted at the user's own line. Some hooks find that line by counting frames."""

from contextlib import closing

from samebits.trace.format import ReadingKind
from samebits.trace.reader import Trace

LINES = {
    "random.random()": (ReadingKind.DRAW, "random"),
    "random.seed(1)": (ReadingKind.SEED, "random"),
    "np.random.RandomState()": (ReadingKind.RNG, "numpy generator"),
    "time.monotonic()": (ReadingKind.CLOCK, "time.monotonic"),
    "os.listdir()": (ReadingKind.LISTING, "a directory listing"),
    "np.empty(2)": (ReadingKind.MEMORY, "numpy.empty"),
    "pickle.load(io.BytesIO(pickle.dumps(1)))": (ReadingKind.LOAD, "a file"),
    "os.getpid()": (ReadingKind.SYSTEM, "os.getpid"),
    "uuid.uuid4()": (ReadingKind.SYSTEM, "os.urandom"),
    "threading.Thread(target=int).start()": (ReadingKind.WORKER, "thread"),
    "box = queue.Queue(); box.put(1); box.get()": (ReadingKind.QUEUE, "Queue.get"),
    "futures.wait([], return_when='FIRST_COMPLETED')": (ReadingKind.ORDER, "wait"),
}
PRELUDE = """\
import io, os, pickle, queue, random, threading, time, uuid
from concurrent import futures
import numpy as np
"""


def test_each_source_is_noted_at_its_line(project):
    project.write(PRELUDE + "\n".join(LINES))
    assert project.samebits("record", "-o", "a.trace", "train.py").code == 0
    with closing(Trace(str(project.folder / "a.trace"))) as trace:
        noted = {r.site.text: (r.kind, r.what) for r in trace.readings(*ReadingKind) if r.site}
    assert noted == LINES
