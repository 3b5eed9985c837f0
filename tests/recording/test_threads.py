"""Threads that `threading` knows nothing of are traced like any other."""

SCRIPT = """
    import _thread, random, sys, threading
    import numpy as np
    import samebits

    def work(lock, scale):
        samebits.watch("draw", np.float64(random.random() * scale))  # here
        lock.release()

    for start in (_thread.start_new_thread, _thread.start_new):
        lock = _thread.allocate_lock()
        lock.acquire()
        start(work, (lock,), {"scale": int(sys.argv[1])})
        lock.acquire()
    assert threading.active_count() == 1
    samebits.watch("end", 0)
"""


def test_a_thread_from_the_low_level_module_is_traced_and_seeded(project):
    line = project.write(SCRIPT)
    assert project.check("train.py", 1).blame == ("unseeded-rng", line)
    finished = project.check("--fix", "train.py", 1)
    finished.assert_identical()
    assert finished.report["ops_compared"] >= 3
