"""`check`, `record` and `compare` on notebooks."""

import json

import pytest
from notebook_files import cell, write

slow = pytest.mark.slow


def check(project, *cells, options=()):
    write(project.folder / "a.ipynb", *cells)
    return project.check(*options, "a.ipynb")


def blame(done):
    origin = done.divergence["origin"]
    return done.divergence["cause"], origin["cell"], origin["line"]


def test_an_unseeded_generator_is_found_in_its_cell_and_fix_cures_it(project):
    path = write(
        project.folder / "a.ipynb",
        "import numpy as np",
        "%%time\n# The <noise>\nrng = np.random.default_rng()",
        "rng.normal(size=3)",
    )
    before = path.read_bytes()
    done = project.check("--html", "report.html", "a.ipynb")
    assert done.divergence["cause"] == "unseeded-rng"
    source = "rng = np.random.default_rng()"
    expected = {"file": "a.ipynb cell 2", "line": 3, "notebook": "a.ipynb", "cell": 2, "source": source}
    assert done.divergence["origin"] == expected
    assert f"a.ipynb cell 2, line 3  {source}" in done.out
    page = (project.folder / "report.html").read_text()
    assert "a.ipynb cell 2, line 3" in page and "# The &lt;noise&gt;" in page
    assert f'<mark><span class="faint">   3</span>  {source}</mark>' in page
    project.check("--fix", "a.ipynb").assert_identical()
    assert path.read_bytes() == before


@slow
@pytest.mark.parametrize(
    "shown",
    [
        "np.insert(np.zeros(5000), 2500, noise())",
        "display(np.insert(np.zeros(5000), 2500, noise()));",
        "import pandas as pd\npd.DataFrame({'x': np.insert(np.zeros(5000), 2500, noise())})",
        "import matplotlib.pyplot as plt\nplt.plot([0, noise(), 1]);",
        "%matplotlib qt\nimport matplotlib.pyplot as plt\nplt.plot([0, noise(), 1])\nplt.show()",
        "from IPython.display import HTML\nHTML(f'<b>{noise()}</b>')",
        "display({'application/json': {'x': noise()}}, raw=True)",
        "display(np.zeros(3), display_id=True).update(np.insert(np.zeros(5000), 2500, noise()))",
    ],
)
def test_a_display_differs_though_its_text_does_not(project, shown):
    done = check(project, "import numpy as np\nnoise = lambda: np.random.default_rng().random()", shown)
    assert done.divergence["op"] == "cell2.output1"
    assert blame(done) == ("unseeded-rng", 1, 2)


@slow
def test_a_cells_displays_can_be_ignored(project):
    cells = "import os\nfrom IPython.display import HTML\n1", "HTML(os.urandom(8).hex())"
    done = check(project, *cells, options=["--ignore", "cell2"])
    done.assert_identical()
    assert "cell2.output1, as --ignore asks" in done.report["set_aside"]


@slow
def test_what_notebooks_commonly_hold_is_no_difference(project):
    project.environment["HOME"] = str(project.folder)
    check(
        project,
        """
        %load_ext autoreload
        %autoreload 2
        %matplotlib inline
        import time, numpy as np, pandas as pd, matplotlib.pyplot as plt
        from tqdm.auto import tqdm
        """,
        "%%writefile made.py\nVALUE = 1",
        "import made\n%time x = np.arange(3.0)\n%timeit x.sum()\nresult = %timeit -o x.sum()\n%prun x.sum()",
        "%%capture caught\n%%time\nfor _ in tqdm(range(3)):\n    print(made.VALUE)",
        "%%timeit\nprint(x)",
        "%cd ..\n%cd -",
        "began = time.perf_counter()\ntime.sleep(0.01)\npd.DataFrame({'x': x, 'seconds': time.perf_counter() - began})",
        "pd.DataFrame({'x': x}).style.highlight_max()",
        "handle = display(0, display_id=True)\nfor _ in range(1 + time.time_ns() % 7):\n    handle.update(1)\ndel _",
        "plt.plot(x)",
        "%config InlineBackend.figure_formats = ['svg']\nplt.plot(x)",
    ).assert_identical()


@slow
def test_only_what_an_installer_prints_is_left_out(project):
    project.write("#!/bin/sh\nhead -c 30 /dev/urandom | base64", "pip")
    (project.folder / "pip").chmod(0o755)
    check(project, "!./pip -q install a && ./pip install b\nx = 1").assert_identical()
    assert check(project, "!./pip install a && ./pip list").divergence["op"] == "stdout"


@slow
def test_what_was_captured_is_compared(project):
    done = check(project, "import random", "%%capture caught\nprint(random.random())")
    assert (done.divergence["op"], *blame(done)) == ("__main__.caught", "unseeded-rng", 2, 2)


@slow
def test_timeit_may_not_change_a_result_by_its_number_of_loops(project):
    cells = "import random\nrandom.seed(0)", "x = 1\n%timeit random.random()", "random.random()"
    done = check(project, *cells)
    assert blame(done) == ("clock-or-pid", 2, 2)
    assert "-n" in done.divergence["advice"]
    project.check("--fix", "a.ipynb").assert_identical()
    check(project, cells[0], "%timeit -r 2 -n 5 random.random()", cells[2]).assert_identical()


_JOBLIB = "def draw():\n    return np.random.default_rng().random()"
_LOADER = """
    class Noisy(torch.utils.data.Dataset):
        def __len__(self):
            return 4

        def __getitem__(self, index):
            return torch.tensor(np.random.default_rng().random())
"""
_RACE = "%%time\nout = torch.zeros(4)\nout.index_put_((index,), values, accumulate=True)"
CAUSES = {
    "set": (
        ["names = {'cat', 'dog'}", "x = 1\n%time labels = list(names)", "labels"],
        ("hash-order", 2, 2),
    ),
    "profiled": (
        ["import random", "%%prun -l 1\n\nx = 1\ny = random.Random().random()"],
        ("unseeded-rng", 2, 4),
    ),
    "clock": (
        ["import random, time\ntoday = int(time.time() // 86400)", "random.seed(today)", "random.random()"],
        ("clock-or-pid", 1, 2),
    ),
    "estimator": (
        [
            "import numpy as np\nfrom sklearn.ensemble import RandomForestRegressor",
            "x = np.arange(40.0).reshape(20, 2)\nmodel = RandomForestRegressor(3)",
            "model.fit(x, x[:, 0] ** 2).predict(x)",
        ],
        ("unseeded-rng", 2, 2),
    ),
    "leftover": (
        ["import os", "n = len(open('log').read()) if os.path.exists('log') else 0", "open('log', 'a').write('x'); n"],
        ("leftover-file", 2, 1),
    ),
    "race": (
        ["import torch\ntorch.manual_seed(0)\nindex, values = torch.randint(4, (99999,)), torch.randn(99999)", _RACE],
        ("racy-kernel", 2, 3),
    ),
    "loader": (
        [
            "import numpy as np, torch\ntorch.manual_seed(0)",
            _LOADER,
            "list(torch.utils.data.DataLoader(Noisy(), num_workers=2))",
        ],
        ("unseeded-rng", 2, 6),
    ),
    "pool": (
        [
            "import multiprocessing, numpy as np",
            _JOBLIB,
            "with multiprocessing.get_context('fork').Pool(2) as pool:\n    print(pool.apply(draw))",
        ],
        ("unseeded-rng", 2, 2),
    ),
    "joblib": (
        ["import joblib, numpy as np", _JOBLIB, "joblib.Parallel(2)(joblib.delayed(draw)() for _ in range(2))"],
        ("unseeded-rng", 2, 2),
    ),
}


@slow
@pytest.mark.parametrize("name", CAUSES)
def test_a_cause_is_found_across_cells(project, name):
    cells, expected = CAUSES[name]
    done = check(project, *cells, options=["--threads", 2])
    assert blame(done) == expected, done.out
    assert done.divergence["origin"]["source"] == cell(cells[expected[1] - 1])["source"][expected[2] - 1].strip()


@slow
def test_a_listing_is_found_in_a_notebook_that_another_runs(project):
    for name in "abc":
        (project.folder / f"{name}.txt").touch()
    write(project.folder / "data.ipynb", cell("Data", "markdown"), "import glob\nfiles = glob.glob('*.txt')")
    done = check(project, "%run data.ipynb", "files", options=["--vary", "file-order"])
    assert blame(done) == ("file-order", 2, 2)
    assert done.divergence["origin"]["notebook"] == "data.ipynb"


@slow
def test_a_cell_that_fails_makes_the_check_inconclusive(project):
    done = check(project, "print(1)", "1 / 0")
    assert done.verdict == "inconclusive"
    assert "a.ipynb cell 2 failed" in done.out


@slow
def test_a_notebook_with_no_code_is_inconclusive(project):
    assert "nothing was observed" in check(project, cell("Words", "markdown"), "").report["reason"]


@slow
def test_steps_ends_a_notebook_whose_script_trains(project):
    project.write(
        """
        import torch
        optimizer = torch.optim.SGD([torch.ones(1, requires_grad=True)], 0.1)
        for _ in range(5):
            optimizer.step()
        """
    )
    check(project, "%run train.py", "open('model', 'w').close()", options=["--steps", 2]).assert_identical()
    assert not (project.folder / "model").exists()


@slow
def test_saved_traces_name_the_cell_when_the_notebook_is_gone(project):
    path = write(project.folder / "notes" / "a.ipynb", "import numpy as np", "np.random.default_rng().random()")
    for name, options in (("a", []), ("b", []), ("c", ["--fix"]), ("d", ["--fix"])):
        assert project.samebits("record", *options, "-o", name, "notes/a.ipynb").code == 0
    path.unlink()
    assert blame(project.reporting("diff", "a", "b")) == ("unseeded-rng", 2, 1)
    project.reporting("diff", "c", "d").assert_identical()


@slow
def test_compare_finds_the_cell_that_changed(project):
    model = "import torch\nmodel = torch.nn.Linear(4, 4)\noptimizer = torch.optim.SGD(model.parameters(), 0.1)"
    loop = """
        for step in range(3):
            optimizer.zero_grad()
            torch.nn.functional.layer_norm(model(torch.randn(8, 4)), [4], eps=1e-5).pow(3).mean().backward()
            optimizer.step()
    """
    write(project.folder / "a.ipynb", model, loop)
    write(project.folder / "b.ipynb", model, cell("Train", "markdown"), loop.replace("1e-5", "1e-2"))
    project.write(f"{model}\n{''.join(cell(loop)['source'])}")
    assert project.samebits("compare", "--fix", "a.ipynb", "train.py").code == 0
    done = project.samebits("compare", "--fix", "--json", "report.json", "a.ipynb", "b.ipynb")
    change = json.loads((project.folder / "report.json").read_text())["change"]
    assert (change["cause"], change["a"]["cell"], change["b"]["cell"], change["line"]) == ("argument", 2, 3, 3)
    assert "b.ipynb cell 3, line 3" in done.out
    project.check("--fix", "--steps", 2, "a.ipynb").assert_identical()
