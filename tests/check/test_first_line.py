"""The first line whose result differs, and its cause, where no op trace shows them."""

import pytest

# A package that is installed, as far as samebits can tell.
LIBRARY = """
import os, struct

def fit(values):
    with open("/dev/urandom", "rb") as source:
        return [value + source.read(7).hex() for value in values]

def train(values, workers):
    return fit(values) if workers > 1 else values

def unique(values):
    return sorted(set(values), key=lambda value: fit([""]))
"""


@pytest.fixture
def with_library(project):
    (project.folder / "site-packages").mkdir()
    project.write(LIBRARY, "site-packages/booster.py")
    project.environment["PYTHONPATH"] = str(project.folder / "site-packages")
    return project


@pytest.mark.parametrize(("call", "cause"), [("fit", "library-call"), ("unique", "native-order")])
def test_the_call_is_named_and_not_a_difference_that_heals(with_library, call, cause):
    with_library.write(f"""
        import booster

        def train(words):
            model = booster.{call}(
                words,
            )
            return model

        def main():
            words = booster.unique([str(n) for n in range(30)])
            words = sorted(words)
            results = {{"model": train(words)}}
            print(results)
        main()
    """)
    finished = with_library.check()
    assert (*finished.blame, finished.divergence["line"], finished.divergence["library"]) == (cause, 4, 4, "booster")


def test_a_call_that_repeats_on_one_worker_is_a_race(with_library):
    line = with_library.write("import booster\nmodel = booster.train(['a'], workers=3)  # here")
    assert with_library.check().blame == ("thread-race", line)


def test_unknown_comes_with_the_first_line(project):
    line = project.write("""
        def main():
            with open("/dev/urandom", "rb") as source:
                noise = source.read(8)  # here
            total = noise.hex()
            print(total)
        main()
    """)
    finished = project.check()
    assert (*finished.blame, finished.divergence["line"]) == ("unknown", line, line)


def test_threads_that_race_on_an_array_are_shown_at_the_racing_line(project):
    line = project.write("""
        import threading, time
        import numpy as np
        total = np.zeros(4)
        def work(n):
            for i in range(20):
                time.sleep(0.0005)
                total[:] = np.sin(total * 3 + n)  # here
        workers = [threading.Thread(target=work, args=(n,)) for n in range(4)]
        [worker.start() for worker in workers]
        [worker.join() for worker in workers]
    """)
    finished = project.check()
    assert (finished.blame[0], finished.divergence["line"]) == ("thread-race", line)


def test_a_pool_that_nearly_always_finishes_in_order_is_made_not_to(project):
    line = project.write("""
        import time
        from concurrent.futures import ThreadPoolExecutor, as_completed
        with ThreadPoolExecutor(2) as pool:
            jobs = [pool.submit(lambda n: time.sleep(n / 50) or n, n) for n in range(2)]
            order = [job.result() for job in as_completed(jobs)]  # here
    """)
    assert project.check().blame == ("completion-order", line)


def test_tasks_that_swap_their_outcomes_diverge(project):
    project.write("""
        import itertools, random, samebits, time
        from concurrent.futures import ThreadPoolExecutor
        tickets = itertools.count()
        def work(n):
            time.sleep(random.SystemRandom().random() / 50)
            samebits.watch("ticket", next(tickets))
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(work, range(16)))
    """)
    finished = project.check()
    assert (finished.blame[0], finished.divergence["line"]) == ("thread-race", 6)


def test_a_draw_that_agrees_in_the_first_passes_is_still_the_first_line(project):
    line = project.write("""
        import random
        def main(total=0):
            for step in range(60):
                coin = random.random() < 0.5 and step > 0  # here
                total += random.random() + coin
            print(total)
        main()
    """)
    assert project.check().divergence["line"] == line


def test_numpys_blas_is_shown_at_the_product(project):
    line = project.write("""
        import numpy as np
        def main():
            rng = np.random.default_rng(0)
            a, b = rng.normal(size=(2, 1_000_000))
            product = a @ b  # here
            print(product.hex())
        main()
    """)
    finished = project.check("--threads", 2, "--vary", "threads", "train.py")
    assert (*finished.blame, finished.divergence["line"]) == ("thread-count", line, line)
    assert finished.divergence["library"] == "numpy"
