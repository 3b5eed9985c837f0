"""Two runs never agree merely because they shared a second, a date, or the order of a small set."""

import json
import os
import subprocess
import sys
import textwrap
from dataclasses import replace

import pytest
from command_line import quick_but

from samebits.check import hash_seeds
from samebits.check.clock_lines import lines_reaching_results
from samebits.check.string_hashes import hash_of
from samebits.launch.plans import Options, new_plan
from samebits.launch.runs import Launcher
from samebits.launch.target import Target

# A line that reads the clock ends in "# later" if it must be found, and else in "# true".
FLOWS = {
    "seeds": """
        import time
        started = time.time()  # true
        random.seed(int(time.time()))  # later
        stamp = time.strftime("%m%d")  # later
        config = {"seed": int(stamp), "name": f"run-{time.time()}"}
        parser.add_argument("--seed", default=int(time.time()) % 100)  # later
        split(data, random_state=datetime.now().second)  # later
        def fresh():
            return time.time_ns() // 10**9  # later
        def train(number, folder):
            return jax.random.PRNGKey(number)
        train(fresh(), "runs")
        train(0, f"runs/{datetime.now():%d}")  # true
        print(time.time() - started)  # true
        """,
    "a timer that seeds": """
        began = time.time()  # later
        rng = np.random.default_rng(int(began))
        while time.time() - began < 5:  # later
            os.mkdir(f"{date.today()}")  # true
        """,
    "ages": """
        frame["age"] = (pd.Timestamp.now() - frame.born).dt.days  # later
        now = datetime.now()  # true
        log = {"name": "%d-%d" % (now.month, now.day - 1), "when": now.year}
        print(f"{(deadline - now).days} days are left")
        year = date.today().year  # later
        frame["years"] = year - frame.built
        """,
    "names alike": """
        def timed():
            t = time.time()  # true
            seed_started = time.time()  # true
            args.name = f"{args.seed}-{int(time.time())}"  # true
            torch.manual_seed(args.seed)
        def keyed(t):
            return jax.random.fold_in(key, t)
        """,
    "clearing out old files": """
        for file in files:
            if (datetime.now() - datetime.fromtimestamp(os.path.getmtime(file))).days > 7:  # true
                os.remove(file)
        """,
}


@pytest.mark.parametrize("name", FLOWS)
def test_which_readings_are_shown_a_later_clock(tmp_path, name):
    script, text = tmp_path / "train.py", textwrap.dedent(FLOWS[name])
    script.write_text(text)
    marks = {(str(script), number): line.partition("# ")[2] for number, line in enumerate(text.splitlines(), 1)}
    readings = {line for line, mark in marks.items() if mark}
    assert lines_reaching_results([str(script)], readings, ()) == {line for line in readings if marks[line] == "later"}


def test_a_seed_from_the_year_diverges_and_other_readings_keep_the_true_time(project):
    line = project.write("""
        import datetime, os, time
        import numpy as np
        os.makedirs(f"runs/{time.time_ns()}")
        today = datetime.date.today()  # here
        started = time.time()
        w = np.random.RandomState(today.year).rand(3)
        assert 0 <= time.time() - started < 1000
        """)
    assert project.check().blame == ("clock-or-pid", line)
    assert all(int(run.name) < run.stat().st_mtime_ns + 10**12 for run in (project.folder / "runs").iterdir())


@pytest.mark.parametrize("seed", [1, 2**32 - 1])
def test_hashes_are_foretold(seed):
    items = ["", "a", "eight ch", "naïve", "λ" * 9, "🙂 \ud800", "x" * 300, ["a", 3, ["b", "c"]]]
    code = "import json, sys; t = lambda x: tuple(map(t, x)) if type(x) is list else x\n"
    code += "print([hash(t(x)) for x in json.loads(sys.argv[1])])"
    environment = {**os.environ, "PYTHONHASHSEED": str(seed)}
    printed = subprocess.check_output([sys.executable, "-c", code, json.dumps(items)], env=environment)
    assert [hash_of(item, seed, sys.hash_info.algorithm) for item in items] == json.loads(printed)


SETS = """
import collections, enum
Side = enum.Enum("Side", "LEFT RIGHT")
def main():
    for n in range(50):
        assert sorted({f"a{n}", f"b{n}"})
    names = "spam ham ham spam".split()
    print({name: n for n, name in enumerate(set(names))})
    print(list({word.upper() for word in names} - {"EGGS"}))
    print([*frozenset({("u", 1), ("v", 2)})])
    print(next(iter(set(Side))))
    print(list(collections.Counter({"red", "green", "blue"})))
    print({"yes", "no"}.pop())
    print(next(iter({f"user{n}" for n in range(5)})))
main()
"""


@pytest.mark.parametrize("first_seed", quick_but([1, 2, 3, 4], 2, 3, 4))
def test_the_next_hash_seed_reorders_every_small_set(project, monkeypatch, first_seed):
    project.write(SETS)
    monkeypatch.chdir(project.folder)
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    seeds = iter(range(100, 10**6))
    monkeypatch.setattr(hash_seeds, "new_hash_seed", lambda: next(seeds))
    with Launcher(Target.parse(["train.py"]), lambda _: None) as launcher:
        first = launcher.run("run 1", replace(new_plan(Options(), 0), notes_sets=True), None, first_seed)
        printed, seed = first.last_output().splitlines(), hash_seeds.reordering_seed(first)

    def untraced(seed):
        project.environment["PYTHONHASHSEED"] = str(seed)
        return project.call(sys.executable, "train.py").out.splitlines()

    assert len(printed) == 7 and printed == untraced(first_seed)
    assert [line for line, other in zip(printed, untraced(seed), strict=True) if line == other] == []


@pytest.mark.slow
def test_a_tie_that_a_set_breaks_late_in_a_loop_is_blamed_on_the_set(project):
    line = project.write("""
        def vote(labels):
            return max(set(labels), key=labels.count)  # here
        def main():
            rows = [["cat", "cat", "dog"]] * 30 + [["hen", "fox"]]
            print("accuracy", sum(vote(row) in ("cat", "hen") for row in rows) / len(rows))
        main()
        """)
    assert project.check().blame == ("hash-order", line)
