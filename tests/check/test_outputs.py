"""Everything that leaves a run is compared, and its bookkeeping raises no alarm."""

import sys
import textwrap

import pytest
from command_line import quick_but

PRELUDE = """
import csv, ctypes, datetime, json, logging, os, pickle, random, subprocess, sys, tempfile, threading, time, uuid
from concurrent.futures import ThreadPoolExecutor, as_completed
"""
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs seccomp")


def write(project, body):
    return project.write(PRELUDE + textwrap.dedent(body).strip("\n") + "\n")


BOOKKEEPING = """
    began, run = time.perf_counter(), uuid.uuid4().hex[:8]
    folder = f"runs/{datetime.datetime.now():%Y%m%d-%H%M%S}-{run}"
    os.makedirs(folder)
    scratch = tempfile.mkdtemp(dir=".")
    logging.basicConfig(filename="all.log", level=logging.INFO, format="%(asctime)s %(process)d %(message)s")
    is_new, laps = not os.path.exists("history.csv"), []
    with open("history.csv", "a") as history:
        history.write("step,loss,seconds\\n" * is_new)
        for step in range(3):
            t = time.time()
            time.sleep(0.01)
            laps.append(time.time() - t)
            history.write(f"{step},{1 / (step + 1)},{laps[-1]}\\n")
            logging.info("step %d, %.3f steps/s", step, 1 / laps[-1])
    print(os.getpid(), folder, scratch, object(), time.perf_counter() - began, f"{3 / sum(laps):.4f}")
    pickle.dump({"loss": 0.5, "elapsed": laps}, open(f"{folder}/state.pkl", "wb"))
    open(f"{scratch}/note", "w").write(time.ctime())
    if not os.path.exists("cache"):
        open("cache", "w").write("data")
    for word in {"a", "b", "c", "d"}:
        size = len(word) + ord(word)
        assert size
"""


def test_bookkeeping_is_listed_and_nothing_of_the_users_is_touched(project):
    write(project, BOOKKEEPING)
    finished = project.check()
    finished.assert_identical()
    set_aside = "; ".join(finished.report["set_aside"])
    assert all(kind in set_aside for kind in ("elapsed times", "dates", "process ids", "temporary names", "run ids"))
    # The rerun whose clock was stretched has left no false times there.
    header, *rows = (project.folder / "history.csv").read_text().splitlines()
    assert header == "step,loss,seconds" and len(rows) == 3 * 3


def test_saved_traces_set_bookkeeping_aside_and_keep_no_text(project):
    write(project, BOOKKEEPING.replace(', f"{3 / sum(laps):.4f}"', "") + "    print(*sys.stdin)")
    (project.folder / "history.csv").write_text("step,loss,seconds\n")
    (project.folder / "cache").touch()
    for name, text in (("a", "hunter2"), ("b", "hunter2"), ("c", "other")):
        assert project.samebits("record", "-o", name, "train.py", stdin=text).out.endswith(text + "\n")
    project.reporting("diff", "a", "b").assert_identical()
    assert project.reporting("diff", "a", "c").divergence["op"] == "stdout"
    project.reporting("diff", "--ignore", "stdout", "a", "c").assert_identical()
    assert b"hunter2" not in (project.folder / "a").read_bytes()


DISGUISED = {
    "as a time": "print(f'mean waiting time {random.random():.9f} s')  # here",
    "as a coarse time": "print(f'took {random.randrange(10**4)} ms')  # here",
    "beside a time": "print(time.time() - began, random.randrange(10**6))  # here",
    "in a file's name": "open(f'model_{random.random()}.pt', 'w').close()  # here",
    "before os._exit": "print(random.random())  # here\nos._exit(0)",
    "left before os._exit": "score = random.random()  # here\nos._exit(0)",
    "in a loop": "labels = {1, 2}\nfor _ in range(len(labels)):\n    w = random.random()  # here\n    assert w",
    "by keyword": "with tempfile.TemporaryFile() as f:\n    import numpy\n"
    "    pickle.dump(obj=numpy.array([random.random()]), file=f)  # here",
}


@pytest.mark.parametrize("name", quick_but(DISGUISED, "as a coarse time", "by keyword", "in a loop"))
def test_a_result_does_not_pass_for_bookkeeping(project, name):
    line = write(project, "began = time.time()\n" + DISGUISED[name])
    assert project.check().blame == ("unseeded-rng", line)


def test_the_clock_is_no_excuse_for_what_is_computed_from_it(project):
    line = write(project, "now = time.perf_counter_ns()  # here\nprint(now * 7919 % 1000003 / 7)")
    assert project.check().blame == ("clock-or-pid", line)


@linux_only
def test_files_from_c_and_other_programs_are_seen_wherever_they_are(project, tmp_path_factory):
    elsewhere = tmp_path_factory.mktemp("else where")
    write(
        project,
        """
        subprocess.run(["sh", "-c", 'cd "$0"; head -c 9 /dev/urandom > part; mv part by-shell', sys.argv[1]])
        libc = ctypes.CDLL(None)
        libc.write(libc.creat(os.fsencode(sys.argv[1] + "/by-c"), 0o644), os.urandom(9), 9)
        """,
    )
    words = ["--ignore", "by-shell", "train.py", elsewhere]
    assert project.check(*words).divergence["op"] == f"file {elsewhere}/by-c"
    assert project.check("--ignore", "*-c", *words[2:]).divergence["op"] == f"file {elsewhere}/by-shell"


def test_a_recording_sees_what_other_programs_write_and_print(project):
    write(project, "os.system('head -c 9 /dev/urandom > noise; od -N9 /dev/urandom')")
    for name in "ab":
        project.samebits("record", "-o", name, "train.py")
    assert project.reporting("diff", "a", "b").divergence["op"] == "stdout"
    assert project.reporting("diff", "--ignore", "stdout", "a", "b").divergence["op"] == "file noise"


def test_ignore_takes_stdout_paths_variables_and_their_parts(project):
    write(
        project,
        """
        noise = random.random()
        stats = {"loss": 0.5, "sample": noise}
        print(noise, file=open("samples.txt", "w"))
        print(noise)
        """,
    )
    patterns = [word for pattern in ("stdout", "*.txt", "noise", "stats.sample") for word in ("--ignore", pattern)]
    finished = project.check(*patterns, "train.py")
    finished.assert_identical()
    assert "as --ignore asks" in finished.out
    assert project.check(*patterns[:-1], "stats.loss", "train.py").divergence["op"] == "__main__.stats"


WORKERS = """
    log = open("log", "w")
    def work(i):
        time.sleep(random.SystemRandom().random() / 50)
        print("task", i, "gives", i * i)
        log.write(f"{i}\\n")
        return i
    with ThreadPoolExecutor(8) as pool:
        jobs = [pool.submit(work, i) for i in range(16)]
"""


def test_the_order_of_concurrent_writers_lines_is_no_alarm(project):
    write(project, WORKERS + "    log.close()")
    finished = project.check()
    finished.assert_identical()
    assert "concurrent writers' lines in stdout, log" in finished.out


@pytest.mark.parametrize("file", ["sys.stdout", "open('words', 'a')"])
def test_the_order_of_one_writers_lines_is_a_result(project, file):
    line = write(project, WORKERS + f"    print(*set('abcdefghijkl'), sep='\\n', file={file})  # here")
    assert project.check().blame == ("hash-order", line)


def test_a_printed_line_is_not_taken_for_part_of_an_earlier_one(project):
    line = write(project, "print('labels: a, b')\nprint('done')\n\n\n\nprint(*{'a', 'b'}, sep='\\n')  # here")
    assert project.check().blame == ("hash-order", line)


def test_a_result_in_a_files_name_is_not_taken_for_a_backup(project):
    write(project, "open(f'best_{1 / 2 + 1 / os.getpid() ** 0.3}.txt', 'w').write('done')")
    assert project.check().verdict == "diverged"


def test_a_file_that_grows_from_run_to_run_is_a_leftover(project):
    line = write(
        project,
        """
        def main():
            runs = json.load(open("runs.json")) if os.path.exists("runs.json") else []  # here
            json.dump([*runs, 0.5], open("runs.json", "w"))
        main()
        """,
    )
    assert project.check().blame == ("leftover-file", line)


@pytest.mark.slow
def test_a_difference_at_the_end_of_a_large_output_is_seen(project):
    write(project, "with open('big', 'wb') as f:\n    f.seek(300_000_000)\n    f.write(random.randbytes(8))")
    assert project.check().divergence["op"] == "file big"
    write(project, "for _ in range(300):\n    print('x' * 10**6)\nprint(random.random())")
    assert project.check().divergence["op"] == "stdout"


def test_a_block_that_the_script_ignores_may_print_and_write_anything(project):
    write(
        project,
        """
        import samebits
        print("loss", 0.5)
        os.system("echo child")
        with samebits.ignore():
            print(random.random())
            print(random.random(), file=open("samples", "w"))
        """,
    )
    project.check().assert_identical()


def test_ignore_covers_its_own_parts_of_a_line_and_no_others(project):
    body = """
        import samebits
        def frame(end=""):
            with samebits.ignore():
                print(" at", random.random(), end=end)
        with ThreadPoolExecutor() as pool:
            for epoch in range(2):
                print("epoch", epoch, end="")
                pool.submit(frame).result()
                frame()
                print(" loss", {loss}, end="")
                frame("\\n")
        """
    write(project, body.format(loss=0.5))
    project.check().assert_identical()
    write(project, body.format(loss="os.urandom(8).hex()"))
    assert project.check().out.startswith("diverged: in stdout")
