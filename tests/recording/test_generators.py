"""A traced run watches generators without changing how they behave, and names the one that had no seed."""

from contextlib import closing
from importlib.util import find_spec

import pytest
from command_line import quick_but

from samebits.trace.format import ReadingKind
from samebits.trace.reader import Trace

WRAPPED = """
    import concurrent.futures, copy, datetime, inspect, os, pickle, random, threading, time
    import cloudpickle, dill, numpy as np

    def drawn(function):
        return function(), function()

    random.seed(0), np.random.seed(0)
    for function in (np.random.normal, random.random, random.Random(1).random):
        for module in (pickle, cloudpickle, dill):
            print(drawn(module.loads(module.dumps(function))), drawn(function))
        print(drawn(copy.deepcopy(function)), drawn(copy.copy(function)), drawn(function))
        print(inspect.ismethod(function), inspect.isbuiltin(function), pickle.dumps(function), dill.dumps(function))
    functions = [np.empty, np.random.seed, np.random.default_rng, np.load, os.listdir, time.time, pickle.dump]
    for function in (*functions, datetime.datetime.now, concurrent.futures.wait, threading.Thread.start):
        print([module.loads(module.dumps(function)) == function for module in (pickle, cloudpickle, dill)])
        print(copy.deepcopy(function) is function)
    print(dill.dumps([np.empty, os.listdir, random.randint]), cloudpickle.loads(cloudpickle.dumps(np.random.mtrand)))
    print(np.random.normal == np.random.mtrand._rand.normal, {np.random.mtrand._rand.normal: 1}[np.random.normal])
"""
UNSEEDED_STATES = """
    import random
    import numpy as np
    _, key, position, *rest = np.random.get_state()
    print(key[0], position, rest, type(np.random.mtrand._rand._bit_generator._seed_seq), random.getstate()[1][::624])
"""
JITTED = """
    import random
    import numba, numpy as np
    from numpy.random import normal

    @numba.njit(parallel=True)
    def draw():
        out = np.empty_like(np.empty(2))
        for i in numba.prange(2):
            np.random.seed(i), random.seed(i)
            out[i] = np.random.normal() + normal() + random.random()
        return out

    print(draw())
"""


@pytest.mark.parametrize(
    "script",
    [WRAPPED, UNSEEDED_STATES, pytest.param(JITTED, marks=pytest.mark.slow)],
    ids=["wrapped", "unseeded states", "jitted"],
)
def test_a_script_sees_what_it_does_in_plain_python(project, script):
    project.write(script)
    plain, traced = project.call("python", "train.py"), project.samebits("record", "-o", "a.trace", "train.py")
    assert plain.code == 0, plain.err
    assert traced.out == plain.out, traced.err


def test_asking_the_system_is_still_noted_once_numba_is_imported(project):
    if not find_spec("numba"):
        pytest.skip("needs Numba")
    line = project.write("""
        import os
        import numba, numpy as np
        result = np.frombuffer(os.urandom(8), np.uint8)  # here
    """)
    assert project.samebits("record", "-o", "a.trace", "train.py").code == 0
    with closing(Trace(str(project.folder / "a.trace"))) as trace:
        assert [reading.site.line for reading in trace.readings(ReadingKind.SYSTEM)] == [line]


UNSEEDED = {
    "polars": (
        """
        import numpy as np, polars as pl
        np.random.seed(0)
        frame = pl.DataFrame({"x": range(50)}).sample(40, seed=1, shuffle=True)
        result = frame.sample(20, shuffle=True).to_numpy()  # here
        """,
        "pl.set_random_seed",
    ),
    "numba": (
        """
        import threading
        import numba, numpy as np

        @numba.njit
        def noise():
            return np.random.normal()  # here

        @numba.njit
        def shifted(x):
            return x + noise()

        @numba.njit
        def seeded():
            np.random.seed(1)
            return np.random.normal()

        thread = threading.Thread(target=seeded)
        thread.start()
        thread.join()
        np.random.seed(0)
        result = np.array([shifted(1.0)])
        """,
        "inside a jitted function",
    ),
    "joblib": (
        """
        import joblib, numpy as np

        def draw():
            return np.random.random()  # here

        np.random.seed(0)
        result = np.array(joblib.Parallel(2)(joblib.delayed(draw)() for _ in range(6)))
        """,
        "A seed in the parent does not reach",
    ),
    "estimator": (
        """
        import numpy as np
        from sklearn.cluster import KMeans
        points = np.random.default_rng(0).normal(size=(60, 2))
        seeded = KMeans(9, random_state=0).fit(points)
        model = KMeans(9)  # here
        result = model.fit(points).cluster_centers_
        """,
        "random_state= to KMeans",
    ),
    "idle draw": (
        """
        import numpy as np
        np.random.random()
        result = np.random.permutation(20)  # here
        """,
        "a fixed seed before its first use",
    ),
    "torch.Generator": (
        """
        import torch
        generator = torch.Generator()
        generator.seed()  # here
        result = torch.rand(3, generator=generator)
        """,
        "torch.Generator.manual_seed",
    ),
}


@pytest.mark.parametrize("name", quick_but(UNSEEDED, *(name for name in UNSEEDED if name != "polars")))
def test_an_unseeded_generator_is_named_with_advice_that_is_true_for_it(project, name):
    script, advice = UNSEEDED[name]
    line = project.write(script)
    finished = project.check()
    assert finished.blame == ("unseeded-rng", line), finished.out
    assert advice in " ".join(finished.out.split())
    project.check("--fix", "train.py").assert_identical()


@pytest.mark.slow
def test_forked_workers_that_go_on_with_their_parents_generator_are_noted(project):
    line = project.write("""
        import multiprocessing
        import numpy as np

        def draw(_):
            return np.random.random()  # here

        np.random.seed(0)
        np.random.random()
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(pool.map(draw, range(4), 1))
    """)
    assert project.samebits("record", "-o", "a.trace", "train.py").code == 0
    with closing(Trace(str(project.folder / "a.trace"))) as trace:
        assert {reading.site.line for reading in trace.readings(ReadingKind.FORKED)} == {line}
    project.check("--fix", "train.py").assert_identical()
