"""Each cause, in NumPy scripts, which start quickly. Every script also holds entropy that nothing depends on."""

import textwrap

import pytest
from command_line import quick_but

PRELUDE = """
import glob, multiprocessing, os, pathlib, random, subprocess, sys, tempfile, threading, time, uuid
from concurrent.futures import ThreadPoolExecutor, as_completed
from datetime import datetime
import numpy as np
import samebits

started = time.time()
random.Random().random(), np.random.default_rng().random(), tempfile.mktemp()
labels = sorted({"a", "b", "c"})
"""
FILES = """
for i in range(12):
    pathlib.Path("data").mkdir(exist_ok=True)
    pathlib.Path(f"data/{i}").touch()
count = len(os.listdir("data"))
"""

FIXABLE = {
    "default_rng": ("unseeded-rng", "rng = np.random.default_rng()  # here\nw = rng.random(3)"),
    "RandomState": ("unseeded-rng", "np.random.RandomState(0)\nw = np.random.RandomState().rand(3)  # here"),
    "numpy reseeded": ("unseeded-rng", "np.random.seed(0)\nnp.random.seed(None)  # here\nw = np.random.rand(3)"),
    "global random": ("unseeded-rng", "from random import gauss\nw = np.array([gauss(0, 1)])  # here"),
    "fork": (
        "unseeded-rng",
        """
        random.seed(0)
        if not os.fork():
            samebits.watch("x", random.random())  # here
            os._exit(0)
        os.wait()
        """,
    ),
    "set": (
        "hash-order",
        """
        words = {f"w{i}" for i in range(40)}
        size = len(words)
        index = {word: i for i, word in enumerate(words)}  # here
        w = np.array([index[word] for word in sorted(words)])
        """,
    ),
    "scikit-learn": (
        "unseeded-rng",
        "from sklearn.utils import shuffle\nw = shuffle(np.arange(50))  # here",
    ),
    "SciPy": ("unseeded-rng", "from scipy.stats import norm\nw = norm.rvs(size=3)  # here"),
    "thread pool": (
        "unseeded-rng",
        """
        def draw(i):
            time.sleep(0.001)
            return np.random.default_rng().random()  # here
        with ThreadPoolExecutor(4) as pool:
            w = np.array(list(pool.map(draw, range(60))))
        """,
    ),
    "process pool": (
        "unseeded-rng",
        """
        def draw(i):
            time.sleep(0.001)
            return random.random()  # here
        random.seed(0)
        with multiprocessing.get_context("fork").Pool(4) as pool:
            w = np.array(pool.map(draw, range(60), 1))
        """,
    ),
    "beside a log": (
        "unseeded-rng",
        "with open('log', 'a') as f: f.write('x')\nopen('log').read()\nw = np.random.rand(3)  # here",
    ),
    "jobs in turn": (
        "hash-order",
        """
        for word in {f"w{i}" for i in range(30)}:  # here
            job = threading.Thread(target=samebits.watch, args=("word", word))
            job.start()
            job.join()
        """,
    ),
    "hash": ("hash-order", "seed = hash('run') % 2**32  # here\nw = np.random.default_rng(seed).random(3)"),
}
OTHERS = {
    "clock seed": ("clock-or-pid", "seed = time.time_ns() % 2**32  # here\nw = np.random.default_rng(seed).random(3)"),
    "date seed": ("clock-or-pid", "np.random.seed(datetime.now().microsecond)  # here\nw = np.random.rand(3)"),
    "pid seed": ("clock-or-pid", "pid = os.getpid()  # here\nrandom.seed(pid)\nw = np.array([random.random()])"),
    "time budget": (
        "clock-or-pid",
        """
        w = np.zeros(1)
        # The second run is slower, so that it surely takes fewer steps.
        pause = 1 if os.path.exists("ran") and not os.path.exists("ran/again") else 0.001
        os.makedirs("ran/again" if pause == 1 else "ran", exist_ok=True)
        samebits.watch("w", w)
        began = time.time()
        while time.time() - began < 0.9:  # here
            w += time.sleep(pause) or np.sin(w + 1)
            samebits.watch("w", w)
        """,
    ),
    "uuid": ("unseeded-rng", "print(os.getpid(), uuid.uuid1())\nw = np.array(list(uuid.uuid4().bytes))  # here"),
    "urandom seed": (
        "unseeded-rng",
        "print(os.getpid())\nnp.random.seed(uuid.uuid4().int % 2**32)  # here\nw = np.random.rand(3)",
    ),
    "set of objects": (
        "address-order",
        """
        class Layer:
            def __init__(self, size):
                self.size, self.padding = size, bytes(os.urandom(1)[0])
        spare = [Layer(0) for _ in range(int.from_bytes(os.urandom(1), "big"))]
        layers = [Layer(size) for size in range(300)]
        w = np.array([layer.size for layer in set(layers)])  # here
        del spare, layers
        """,
    ),
    "as_completed": (
        "completion-order",
        """
        def load(i, delay=lambda: random.SystemRandom().random() / 50):
            time.sleep(delay())
            return i
        with ThreadPoolExecutor(12) as pool:
            jobs = [pool.submit(load, i) for i in range(12)]
            w = np.array([job.result() for job in as_completed(jobs)])  # here
        """,
    ),
    "threads": (
        "thread-race",
        """
        seen = []
        def work(i):
            for _ in range(200):
                time.sleep(0.0001)
                seen.append(i)
        workers = [threading.Thread(target=work, args=(i,)) for i in range(4)]
        for worker in workers:
            worker.start()  # here
        for worker in workers:
            worker.join()
        w = np.array(seen)
        """,
    ),
    "empty": (
        "uninitialized-memory",
        """
        unused = np.empty(8)
        w = np.empty(8, np.int64)  # here
        w = w + 1
        """,
    ),
    "unwritten": (
        "uninitialized-memory",
        """
        np.zeros(2000) + 0
        w = np.negative(np.ones(2000), where=np.arange(2000) < 1500)  # here
        """,
    ),
}


SLOW = ("SciPy", "scikit-learn", "jobs in turn", "RandomState", "numpy reseeded", "beside a log", "hash", "date seed")
SLOW += ("process pool", "urandom seed", "time budget", "pid seed", "default_rng", "thread pool", "uuid", "set")


def write(project, body):
    return project.write(PRELUDE + textwrap.dedent(body).strip("\n") + "\nprint(time.time() - started)\n")


@pytest.mark.parametrize("name", quick_but([*FIXABLE, *OTHERS], *SLOW))
def test_cause_and_origin(project, name):
    cause, body = (FIXABLE | OTHERS)[name]
    line, finished = write(project, body), project.check()
    assert finished.blame[0] == cause, finished.out
    assert finished.blame[1] == line, finished.out
    if name in FIXABLE:
        project.check("--fix", "train.py").assert_identical()


SCANS = ["os.listdir('data')", "glob.glob('data/*')", "pathlib.Path('data').iterdir()", "next(os.walk('data'))[2]"]


@pytest.mark.parametrize("listing", quick_but(SCANS, *SCANS[1:]))
def test_file_order_shows_only_when_varied(project, listing):
    line = write(project, FILES + f"w = np.array([int(os.path.basename(p)) for p in {listing}])  # here")
    finished = project.check("--vary", "threads,file-order", "train.py")
    assert finished.blame == ("file-order", line)
    assert (finished.report["varied"], finished.divergence["varied"]) == (["threads", "file-order"], "file-order")
    project.check("--fix", "--vary", "file-order", "train.py").assert_identical()


def test_entropy_that_nothing_depends_on_is_no_alarm(project):
    write(project, FILES + "w = np.arange(count)\nwith samebits.ignore():\n    samebits.watch('t', time.time())")
    project.check("--runs", 3, "--vary", "threads,file-order", "train.py").assert_identical()


def test_what_nothing_explains_is_unknown_and_different_lengths_diverge(project):
    bystanders = "uuid.uuid4(), threading.Thread(target=time.sleep, args=(60,), daemon=True).start()\n"
    write(project, bystanders + "with open('/dev/urandom', 'rb') as f:\n    samebits.watch('x', f.read(8))")
    assert project.check().blame == ("unknown", None)
    write(
        project,
        "for _ in range(1 + os.path.exists('seen')):\n    samebits.watch('x', 1)\nos.makedirs('seen', exist_ok=True)",
    )
    finished = project.check()
    assert (finished.divergence["op"], finished.report["ops_compared"]) == ("watch(x)", 1)


def test_a_file_that_the_first_run_wrote_and_the_second_read_is_named(project):
    line = write(
        project,
        "w = np.load('last.npy') + 1 if os.path.exists('last.npy') else np.zeros(2)  # here\nnp.save('last.npy', w)",
    )
    finished = project.check()
    assert finished.blame == ("leftover-file", line)
    assert "the first run wrote" in finished.report["warnings"][0]
    assert "last.npy" in finished.out
