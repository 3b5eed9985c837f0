"""Generated scripts, each with one planted difference or with none. The scripts follow from the seeds."""

import random
import re
import sys

import pytest
from command_line import quick_but

HEAD = """
import csv, ctypes, datetime, gzip, json, logging, multiprocessing, os, pickle, random, secrets, sqlite3, subprocess
import sys, tempfile, threading, time, types, uuid, zipfile, zlib
import numpy as np

def in_thread(function):
    thread = threading.Thread(target=function)
    thread.start()
    thread.join()

def in_child(function):
    child = multiprocessing.get_context("fork").Process(target=function)
    child.start()
    child.join()
"""
# Each gives a float that two runs share less than once in a million times.
SOURCES = [
    "random.random()",
    "random.Random().random()",
    "random.SystemRandom().random()",
    "float(np.random.rand())",
    "float(np.random.default_rng().normal())",
    "secrets.randbits(50) / 7",
    "int.from_bytes(open('/dev/urandom', 'rb').read(6), 'big') / 7",
    "uuid.uuid4().int % 10**12 / 7",
    "hash('word') % 10**12 / 7",
    "zlib.crc32(''.join(set('abcdefghijklmnop')).encode()) / 7",
    "random.Random(time.time_ns()).random()",
    "float(np.sin(os.getpid()))",
    "float(np.empty(1000)[500])",
    "float(subprocess.check_output('od -An -N4 -tu4 /dev/urandom', shell=True)) / 7",
]
# Each lets `x` out of the process. `N` becomes a number of its own.
EXITS = [
    "print('score', x)",
    "print(x, time.perf_counter() - began)",
    "print(f'{time.ctime()} took {time.perf_counter() - began:.3f}s, loss {x}')",
    "sys.stdout.buffer.write(np.float64(x).tobytes())",
    "os.write(1, b'%r\\n' % x)",
    "ctypes.CDLL(None).puts(repr(x).encode())",
    "subprocess.run(['echo', repr(x)])",
    "subprocess.run(f'echo {x} >> shellN.txt', shell=True)",
    "json.dump({'elapsed': time.perf_counter() - began, 'score': x}, open('mN.json', 'w'))",
    "csv.writer(open('mN.csv', 'w')).writerows([['seconds', 'score'], [time.perf_counter() - began, x]])",
    "logging.warning('score %r', x)",
    "np.array([x]).tofile('mN.bin')",
    "np.savez('mN.npz', score=[x])",
    "pickle.dump(obj=types.SimpleNamespace(score=x, at=time.time()), file=open('mN.pkl', 'wb'))",
    "with gzip.open('mN.gz', 'wt') as f: f.write(repr(x))",
    "with zipfile.ZipFile('mN.zip', 'w') as f: f.writestr('score', repr(x))",
    "sqlite3.connect('mN.db').executescript(f'DROP TABLE IF EXISTS t; CREATE TABLE t AS SELECT {x} AS score')",
    "np.memmap('mN.map', float, 'w+', shape=1)[0] = x",
    "open(os.path.join(tempfile.mkdtemp(dir='.'), 'score'), 'w').write(repr(x))",
    "open(f'nameN_{x}', 'w').close()",
    "globals()['scoreN'] = x",
    "globals()['scoreN'] = f'it is {x}'",
    "globals()['scoreN'] = {'runs': [types.SimpleNamespace(best={(1, x)})]}",
    "globals()['scoreN'] = np.full(5000, x)",
]
PLACES = ["partN()", "in_thread(partN)", "in_child(partN)"]
ENDINGS = ["", "sys.exit(0)", "sys.stdout.flush(); ctypes.CDLL(None).fflush(None); os._exit(0)"]


# The search for the cause comes after the verdict, and takes most of the time.
WITHOUT_EXPERIMENTS = """
from samebits.check import causes
from samebits.cli import main
causes.find_by_experiment, causes.at_first_line = causes.find_in_traces, lambda known, cause: (known.divergence, cause)
main()
"""


def generated(seed, is_planted):
    rng, lines = random.Random(seed), [HEAD, "began = time.perf_counter()"]
    lines.append("logging.basicConfig(filename='log', format='%(asctime)s %(process)d %(message)s')")
    exits = [EXITS[seed % len(EXITS)], *rng.sample(EXITS, 5)]
    for number, way_out in rng.sample(list(enumerate(exits)), len(exits)):
        source = SOURCES[seed % len(SOURCES)] if is_planted and number == 0 else f"random.Random({number}).random()"
        # A child's variables, and what C has yet to flush there, go with it.
        place = rng.choice(PLACES[:2] if "globals" in way_out or "puts" in way_out else PLACES)
        lines.append(
            re.sub(r"(?<=[a-z])N(?![a-z])", str(number), f"def partN():\n    x = {source}\n    {way_out}\n{place}")
        )
    return "\n".join([*lines, rng.choice(ENDINGS)]) + "\n"


@pytest.mark.parametrize("seed", quick_but(range(72), *(seed for seed in range(72) if seed % 19)))
def test_a_planted_difference_is_found_and_none_is_made_up(project, seed):
    project.write(script := generated(seed, is_planted=False))
    finished = project.check()
    assert finished.verdict == "identical", finished.out + script
    project.write(script := generated(seed, is_planted=True))
    finished = project.call(sys.executable, "-c", WITHOUT_EXPERIMENTS, "check", "train.py")
    assert (finished.code, finished.out.split(":")[0]) == (1, "diverged"), finished.out + finished.err + script
