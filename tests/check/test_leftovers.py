"""The cause `leftover-file`, which reruns confirm without touching the files."""

import textwrap

import pytest
from command_line import quick_but

# The folder, the log and the table are left by each run too, and change nothing.
PRELUDE = """
import glob, importlib.metadata, json, os, pathlib, pickle, random, sqlite3, time
import numpy as np
import samebits

random.seed(0)
importlib.metadata.version("numpy")
os.makedirs("out", exist_ok=True)
os.mkdir(f"out/{time.time_ns()}")
with open("out/log", "a") as log:
    print("started", file=log)
if not os.path.exists("out/table"):
    pathlib.Path("out/table").touch()
"""
SCRIPTS = {
    "a cache that skips a draw": """
        if os.path.exists("subset.json"):  # here
            subset = json.load(open("subset.json"))
        else:
            subset = random.sample(range(99), 9)
            with open("subset.tmp", "w") as file:
                json.dump(subset, file)
            os.replace("subset.tmp", "subset.json")
        random.shuffle(subset)
        samebits.watch("subset", subset)
        """,
    "the latest checkpoint": """
        saved = sorted(glob.glob("out/*.pkl"))  # here
        step = pickle.load(open(saved[-1], "rb")) if saved else 0
        for step in range(step + 1, step + 3):
            samebits.watch("step", step)
            with open(f"out/{step:03}.pkl", "wb") as file:
                pickle.dump(step, file)
        """,
    "rows that are appended and read": """
        with open("rows.csv", "a") as file:  # here
            file.write("1,2\\n3,4\\n")
        samebits.watch("rows", np.loadtxt("rows.csv", delimiter=","))
        """,
    "a file that is tried": """
        try:
            best = float(pathlib.Path("best").read_text())  # here
        except FileNotFoundError:
            best = 0
        samebits.watch("best", best)
        pathlib.Path("best").write_text(str(best + 1))
        """,
    "a file that only differs in itself": """
        state = json.load(open("state.json")) if os.path.exists("state.json") else ""  # here
        pathlib.Path("state.json").write_text(json.dumps(state + "step"))
        """,
    "a count of folders": """
        os.makedirs("runs", exist_ok=True)
        number = len(os.listdir("runs"))  # here
        os.mkdir(f"runs/{number}")
        samebits.watch("w", np.random.default_rng(number).random(3))
        """,
    "a folder that is built once": """
        if not os.path.isdir("shards"):  # here
            os.mkdir("shards")
            pathlib.Path("shards/0").write_text(str(random.random()))
        samebits.watch("w", [open("shards/0").read(), random.random()])
        """,
    "a folder that is given its name when it is whole": """
        if not os.path.exists("model"):  # here
            os.makedirs("model.part/weights")
            pathlib.Path("model.part/weights/0").write_text(str(random.random()))
            os.rename("model.part", "model")
        samebits.watch("w", [open("model/weights/0").read(), random.random()])
        """,
    "a database": """
        with sqlite3.connect("study.db") as study:  # here
            study.execute("CREATE TABLE IF NOT EXISTS trials (x)")
            study.execute("INSERT INTO trials VALUES (1)")
            samebits.watch("trials", study.execute("SELECT count(*) FROM trials").fetchone())
        """,
    "a library's cache": """
        cache = pathlib.Path(os.environ["HF_HOME"], "rows")
        if not cache.exists():  # here
            cache.write_text(str(random.random()))
        samebits.watch("w", [cache.read_text(), random.random()])
        """,
}


def write(project, body):
    (cache := project.folder / "cache").mkdir(exist_ok=True)
    project.environment["HF_HOME"] = str(cache)
    return project.write(PRELUDE + textwrap.dedent(body).lstrip("\n"))


@pytest.mark.parametrize("name", quick_but(SCRIPTS, *list(SCRIPTS)[1:]))
def test_the_line_that_met_the_leftover_is_blamed(project, name):
    line = write(project, SCRIPTS[name])
    finished = project.check()
    assert finished.blame == ("leftover-file", line), finished.out
    assert not any("cache/rows" in warning for warning in finished.report["warnings"])
    # Only the two runs and the plain rerun wrote to the true log.
    assert (project.folder / "out/log").read_text() == "started\n" * 3


@pytest.mark.slow
def test_a_file_that_was_there_before_and_is_changed_in_place(project):
    (project.folder / "scale").write_text("1")
    line = write(
        project,
        """
        scale = int(open("scale").read())  # here
        samebits.watch("scale", scale)
        pathlib.Path("scale").write_text(str(scale * 2))
        """,
    )
    finished = project.check()
    assert finished.blame == ("leftover-file", line), finished.out
    assert (project.folder / "scale").read_text() == "8"


@pytest.mark.slow
def test_a_leftover_that_changes_nothing_is_not_blamed(project):
    line = write(project, "open('out/log').read()\nsamebits.watch('w', os.urandom(8))  # here")
    assert project.check().blame == ("unseeded-rng", line)
