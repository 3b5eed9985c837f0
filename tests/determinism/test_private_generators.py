"""Generators that the seeds of Python and NumPy do not reach: those of libraries, and those of pools' workers."""

import json

import pytest

import samebits

NUMBA = """
    import json, os, random, sys, threading
    import numba, numpy as np

    @numba.njit(nogil=True)
    def draw():
        return np.random.random(), random.random()

    @numba.njit
    def seed(number):
        np.random.seed(number)

    def secret():
        return os.urandom(624 * 4)

    drawn = [*draw(), np.random.random(), random.random()]
    for _ in range(2):
        thread = threading.Thread(target=lambda: drawn.extend(draw()))
        thread.start()
        thread.join()
    if not os.fork():
        print(json.dumps(draw()), flush=True)
        os._exit(0)
    os.wait()
    print(json.dumps(drawn))
    seed(7)
    assert draw()[0] == np.random.RandomState(7).random()
    print(secret().hex(), file=sys.stderr)
"""


def numbers(finished):
    assert finished.code == 0, finished.err
    return [number for line in finished.out.splitlines() for number in json.loads(line)]


def test_numba_repeats_in_each_thread_and_fork_and_the_scripts_seed_wins(project):
    project.write(NUMBA)
    first, second = project.samebits("run", "train.py"), project.samebits("run", "train.py")
    assert numbers(first) == numbers(second)
    assert len(set(numbers(first))) == 10
    assert first.err != second.err


@pytest.mark.slow
@pytest.mark.parametrize("layer", ["omp", "workqueue"])
def test_numba_repeats_in_a_prange(project, layer):
    project.environment |= {"NUMBA_NUM_THREADS": "3", "NUMBA_THREADING_LAYER": layer}
    project.write("""
        import numba, numpy as np

        @numba.njit(parallel=True)
        def draw():
            out = np.empty(12)
            for i in numba.prange(12):
                out[i] = np.random.random()
            return out

        drawn = np.concatenate([draw(), draw()])
        print(drawn.tolist())
    """)
    first, second, other = (numbers(project.samebits("run", "--seed", seed, "train.py")) for seed in (1, 1, 2))
    assert first == second
    assert len({*first, *other}) == 48


def test_polars_is_seeded_before_or_after_its_import_and_the_scripts_seed_wins(project):
    project.write("""
        import samebits
        assert "polars" in str(samebits.enable_determinism(3).on_import)
        import polars as pl

        def shuffled():
            return pl.Series(range(30)).shuffle().to_list()

        first = shuffled()
        assert "polars.set_random_seed(3)" in samebits.enable_determinism(3).applied
        assert shuffled() == first != shuffled()
        pl.set_random_seed(4)
        assert shuffled() != first
        pl.set_random_seed(3)
        assert shuffled() == first
    """)
    finished = project.call("python", "train.py")
    assert (finished.code, finished.err) == (0, "")


def test_a_call_that_would_ask_the_system_gets_a_seed_unless_it_has_one():
    from pyarrow import compute

    def drawn():
        calls = [{}, {"initializer": "system"}, {"initializer": 7}]
        return [compute.random(2, **keywords).to_pylist() for keywords in calls]

    plain = drawn()
    with samebits.deterministic(0):
        first = drawn()
    with samebits.deterministic(0):
        assert drawn() == first
    assert first[0] != first[1]
    assert first[2:] == plain[2:]
    assert drawn()[0] != first[0]


def test_the_names_that_datasets_makes_up_for_its_cache_files_stay_random(project):
    (project.folder / "datasets").mkdir()
    project.write("import random\nprint(random.Random().getrandbits(64))", "datasets/fingerprint.py")
    project.write("", "datasets/__init__.py")
    project.write("import datasets.fingerprint")
    assert len({int(project.samebits("run", "train.py").out) for _ in range(2)}) == 2


def test_a_users_file_with_a_librarys_name_is_left_alone(project):
    project.write("def set_random_seed(number):\n    raise SystemExit(3)", "polars.py")
    project.write("", "numba.py")
    project.write("import numba, polars")
    finished = project.samebits("run", "train.py")
    assert (finished.code, finished.err) == (0, "")


def test_a_version_of_a_library_that_cannot_be_seeded_gives_a_warning(project):
    (project.folder / "polars").mkdir()
    project.write("", "polars/__init__.py")
    project.write("import polars, samebits\nprint(samebits.enable_determinism(0).unavailable)")
    finished = project.call("python", "train.py")
    assert "this version of polars" in finished.out
    assert "this version of polars is not seeded" in finished.err


def test_a_torch_generator_that_reseeds_itself_repeats():
    import torch

    def seeds():
        generator = torch.Generator()
        return [generator.seed(), generator.initial_seed(), torch.Generator().seed()]

    stock = torch.Generator.seed
    with samebits.deterministic(0):
        first = seeds()
    with samebits.deterministic(0):
        assert seeds() == first
    assert first[0] == first[1] != first[2]
    assert torch.Generator.seed is stock
    assert seeds() != first


# Each pool runs twice: the tasks are shared out otherwise when there are more workers, or larger batches.
POOLS = """
    import json, random, sys
    import joblib
    from joblib.externals import loky

    def draw(_):
        import numpy as np
        return [np.random.random(), random.random(), np.random.default_rng().random()]

    def own(_):
        import numpy as np
        return [np.random.default_rng().random()]

    def seeded(_):
        import numpy as np
        np.random.seed(5)
        return [np.random.random()]

    workers, calls = int(sys.argv[1]), range(8)
    for backend, task in (("loky", draw), ("loky", seeded), ("multiprocessing", draw), ("threading", own)):
        parallel = joblib.Parallel(workers, backend=backend, batch_size=workers - 1)
        print(json.dumps(sum(parallel(joblib.delayed(task)(i) for i in calls), [])))
        import numpy.random
    with loky.ProcessPoolExecutor(workers) as pool:
        print(json.dumps(sum(pool.map(draw, calls), [])))
"""


def test_joblib_and_loky_seed_by_task_and_not_by_worker(project):
    project.write(POOLS)
    two, three = (numbers(project.samebits("run", "train.py", workers)) for workers in (2, 3))
    assert two == three
    assert len(set(two)) == len(two) - 7
    assert two[24:32] == [0.22199317108973948] * 8


@pytest.mark.slow
def test_the_workers_that_joblib_keeps_follow_a_change_of_seed(project):
    project.write("""
        import joblib, random, samebits

        def drawn():
            return joblib.Parallel(2)(joblib.delayed(lambda: random.random())() for _ in range(3))

        def drawn_with(seed):
            with samebits.deterministic(seed):
                return drawn()

        before, first, other, again, after = drawn(), drawn_with(1), drawn_with(2), drawn_with(1), drawn()
        assert first == again
        assert len({*before, *first, *other, *after}) == 12
    """)
    finished = project.call("python", "train.py")
    assert (finished.code, finished.err) == (0, "")


@pytest.mark.slow
def test_numba_follows_the_task_unless_an_initializer_has_seeded_it(project):
    project.write("""
        import sys
        from concurrent.futures import ThreadPoolExecutor
        import joblib

        def draw(_):
            import jitted
            return jitted.draw()

        def seed():
            import jitted
            jitted.seed(5)

        workers = int(sys.argv[1])
        with ThreadPoolExecutor(workers) as pool:
            print(list(pool.map(draw, range(6))))
        print(joblib.Parallel(workers)(joblib.delayed(draw)(i) for i in range(6)))
        with ThreadPoolExecutor(workers, initializer=seed) as pool:
            print([pool.submit(draw, 0).result()])
    """)
    project.write(
        """
        import numba, numpy as np
        draw = numba.njit(lambda: np.random.random())
        seed = numba.njit(lambda number: np.random.seed(number))
        """,
        "jitted.py",
    )
    two, three = (numbers(project.samebits("run", "train.py", workers)) for workers in (2, 3))
    assert two == three
    assert len(set(two)) == 13
    assert two[-1] == 0.22199317108973948


def test_joblib_with_one_job_draws_as_a_plain_loop_does(project):
    script = "import joblib, numpy as np\ndraw = lambda: np.random.default_rng().random() + np.random.random()\n"
    project.write(script + "print([draw() for _ in range(3)])", "loop.py")
    project.write(script + "print(joblib.Parallel(1)(joblib.delayed(draw)() for _ in range(3)))")
    assert numbers(project.samebits("run", "train.py")) == numbers(project.samebits("run", "loop.py"))


def test_forked_workers_tasks_follow_the_parents_seed_whoever_gets_them(project):
    project.write("""
        import multiprocessing, sys
        import numpy as np

        def draw(_):
            return np.random.random()

        def hold_up_all_but_one():
            if not multiprocessing.current_process().name.endswith("-1"):
                done.wait()

        context = multiprocessing.get_context("fork")
        done = context.Event()
        np.random.seed(int(sys.argv[1]))
        with context.Pool(2, hold_up_all_but_one if sys.argv[2] == "one" else None) as pool:
            print(pool.map(draw, range(6), 1))
            done.set()
    """)
    one, both, other = (numbers(project.samebits("run", "train.py", *w)) for w in ((5, "one"), (5, "all"), (6, "all")))
    assert one == both
    # The first task of each worker is as in plain Python.
    assert one[:2] == [0.22199317108973948] * 2
    assert len({*one, *other}) == 10
