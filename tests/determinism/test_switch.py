import os
import random
import sys
import threading
import unittest

import numpy as np
import pytest
import torch
import torch._inductor.config

import samebits
from samebits.base import settings
from samebits.frameworks.torch.overrides.exact import EXACT
from samebits.frameworks.torch.overrides.forms import forms_of


def everything():
    flags = (
        torch.are_deterministic_algorithms_enabled(),
        torch.is_deterministic_algorithms_warn_only_enabled(),
        torch.backends.cudnn.deterministic,
        torch.backends.cudnn.benchmark,
        getattr(torch._inductor.config, "deterministic", torch.are_deterministic_algorithms_enabled()),
    )
    hooks = (os.listdir, random.Random.seed, np.random.bit_generator.randbits, threading.Thread.start, torch.seed)
    variables = {name: value for name, value in os.environ.items() if name != "PYTEST_CURRENT_TEST"}
    kernels = [torch._C._dispatch_dump(f"aten::{form.overload}") for exact in EXACT for form in forms_of(exact.op)]
    return flags, list(map(id, hooks)), variables, kernels, list(sys.meta_path), settings.current


def test_disable_puts_everything_back(monkeypatch):
    monkeypatch.setenv("HOROVOD_FUSION_THRESHOLD", "64")
    monkeypatch.setenv("CUBLAS_WORKSPACE_CONFIG", ":16:8")
    before = everything()
    record = samebits.enable_determinism(1, on_nondeterministic="warn")
    assert samebits.is_enabled()
    assert everything()[0] == (True, True, True, False, True)
    assert (os.environ["HOROVOD_FUSION_THRESHOLD"], os.environ["CUBLAS_WORKSPACE_CONFIG"]) == ("0", ":16:8")
    assert "torch.manual_seed(1)" in str(record)
    samebits.enable_determinism()
    assert everything()[0] == (True, False, True, False, True)
    samebits.disable_determinism()
    samebits.disable_determinism()
    assert not samebits.is_enabled()
    assert everything() == before


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt, unittest.SkipTest, pytest.skip.Exception])
def test_a_block_restores_the_settings_however_it_ends(error):
    @samebits.deterministic(seed=0, duplicates="error")
    def fail():
        assert settings.current.duplicates == "error"
        samebits.disable_determinism()
        samebits.enable_determinism(allow=["put"])
        raise error("stop")

    for outer in (samebits.disable_determinism, lambda: samebits.enable_determinism(on_nondeterministic="warn")):
        outer()
        before = everything()
        with pytest.raises(error):
            fail()
        assert everything() == before


def test_overlapping_blocks_may_end_in_any_order():
    first, second = samebits.deterministic(), samebits.deterministic(duplicates="error")
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    assert settings.current.duplicates == "error"
    second.__exit__(None, None, None)
    assert not samebits.is_enabled()


def draws():
    unseeded = (random.Random(), np.random.default_rng(), np.random.default_rng(), np.random.RandomState())
    return [random.random(), np.random.rand(), torch.rand(1).item(), *(generator.random() for generator in unseeded)]


def test_a_seed_reaches_every_generator_and_the_users_own_seeds_win():
    with samebits.deterministic(5):
        first, own = draws(), np.random.default_rng(9).random()
    with samebits.deterministic(np.int64(5)):
        assert draws() == first
    with samebits.deterministic(2**40):
        assert not set(draws()) & set(first)
    assert len(set(first)) == len(first)
    assert own == np.random.default_rng(9).random()
    assert first[:2] == [random.Random(5).random(), np.random.RandomState(5).rand()]


def test_without_a_seed_no_generator_is_touched():
    def states():
        return samebits.fingerprint([random.getstate(), np.random.get_state(), torch.get_rng_state()])

    before = states()
    samebits.enable_determinism()
    assert states() == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"seed": -1}, "seed must be from 0"),
        ({"seed": 1.5}, "seed must be an integer"),
        ({"on_nondeterministic": "ignore"}, "'ignore'"),
        ({"duplicates": "first"}, "'first'"),
        ({"allow": [torch.put]}, "allow must hold the names"),
    ],
)
def test_bad_arguments_change_nothing(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        samebits.enable_determinism(**arguments)
    assert not samebits.is_enabled()


def test_patch_is_the_deprecated_name():
    with pytest.warns(DeprecationWarning, match="enable_determinism"):
        samebits.patch()
    assert samebits.is_enabled()


def test_before_any_framework_is_imported(project):
    project.write("""
        import sys, samebits
        record = samebits.enable_determinism(3)
        assert not {"numpy", "torch", "tensorflow", "jax"} & set(sys.modules)
        assert "torch.manual_seed(3)" in record.on_import and "PYTHONHASHSEED" in str(record)
        import numpy, torch
        assert torch.initial_seed() == 3 and numpy.random.rand() == numpy.random.RandomState(3).rand()
        assert torch.zeros(1).index_add(0, torch.tensor([0, 0, 0]), torch.tensor([1e30, 1, -1e30])) == 1
        assert torch.empty(1).isnan()
    """)
    finished = project.call("python", "train.py")
    assert (finished.code, finished.err) == (0, "")


CHILDREN = """
    import multiprocessing, os, random, secrets, subprocess, sys, tempfile, uuid
    import numpy as np
    import samebits

    def draw():
        print(random.random(), np.random.default_rng().random(), flush=True)

    if __name__ == "__main__":
        if sys.argv[1] == "enable":
            samebits.enable_determinism(0)
        draw()
        if sys.argv[1] != "child":
            for method in ("fork", "fork", "spawn", "spawn", "forkserver", "forkserver"):
                worker = multiprocessing.get_context(method).Process(target=draw)
                worker.start()
                worker.join()
            subprocess.run([sys.executable, __file__, "child"])
            subprocess.run([sys.executable, __file__, "child"], env={})
            os.system(f"{sys.executable} {__file__} child")
            print(os.urandom(8).hex(), secrets.token_hex(), uuid.uuid4(), tempfile.mktemp(), file=sys.stderr)
"""


@pytest.mark.parametrize("command", [["samebits", "run", "train.py", "run"], ["python", "train.py", "enable"]])
def test_children_repeat_with_streams_of_their_own_and_secrets_stay_random(project, command):
    project.write(CHILDREN)
    first, second = project.call(*command), project.call(*command)
    assert first.out == second.out
    assert len(set(first.out.split())) == 20
    assert len({*first.err.split(), *second.err.split()}) == 8


def test_derived_streams_are_the_same_in_every_release(project):
    project.write(
        "import numpy, random\nprint(random.Random().getrandbits(32), numpy.random.default_rng().bytes(4).hex())"
    )
    assert project.samebits("run", "--seed", 1, "train.py").out == "373660626 c9ebc1ef\n"


def test_turning_it_off_while_another_thread_is_in_a_kernel(project):
    project.write("""
        import threading, time, torch, samebits
        x, index, done = torch.zeros(3), torch.tensor([0, 0]), False
        def work():
            while not done:
                x.index_add_(0, index, x.new_ones(2))
        worker = threading.Thread(target=work)
        worker.start()
        for _ in range(300):
            with samebits.deterministic():
                time.sleep(0.001)
        print(worker.is_alive())
        done = True
    """)
    finished = project.call("python", "train.py")
    assert (finished.code, finished.out, finished.err) == (0, "True\n", "")


def test_a_decorator_that_could_not_work_is_refused():
    def steps():
        yield

    with pytest.raises(TypeError, match="would end before the code of steps runs"):
        samebits.deterministic()(steps)


def test_forked_children_that_first_import_numpy_get_streams_of_their_own(project):
    project.write("""
        import os
        for _ in range(2):
            if not os.fork():
                import numpy
                print(numpy.random.rand(), flush=True)
                os._exit(0)
            os.wait()
    """)
    draws = project.samebits("run", "train.py").out.split()
    assert len(set(draws)) == 2
    assert project.samebits("run", "train.py").out.split() == draws


def test_a_seed_that_a_pool_s_worker_was_given_wins(project):
    project.write("""
        import multiprocessing, random
        def draw(_):
            return random.random()
        with multiprocessing.get_context("fork").Pool(1, random.seed, [5]) as pool:
            print(pool.map(draw, range(3), 1))
    """)
    assert project.samebits("run", "train.py").out == project.call("python", "train.py").out
