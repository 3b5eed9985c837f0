"""`check --dump` saves the values that the op at fault had in each run, or says what it saved instead."""

import numpy as np
import pytest

from samebits.check.dump import _largest_between


def dumped(project, script, *flags):
    """The report's account of the dump, and what the files hold."""
    project.write(script)
    finished = project.check("--dump", "out/dump", *flags, "train.py")
    dump = finished.report["dump"]
    assert all(file in finished.out for file in dump["files"])
    paths = [project.folder / file for file in dump["files"]]
    assert sorted(project.folder.glob("out/dump/*")) == paths
    return dump, *map(load, paths)


def load(path):
    if path.suffix == ".npz":
        return dict(np.load(path))
    import torch

    return torch.load(path, weights_only=True)


@pytest.mark.slow
def test_the_files_hold_what_the_two_runs_computed(project):
    # Only the check's own two runs come as far as the log's first two lines.
    dump, a, b = dumped(
        project,
        """
        import os, sys, numpy as np, torch
        total = torch.ones(3, dtype=torch.float64)
        total.add_(torch.from_numpy(np.random.rand(3)), alpha=2)
        os.write(os.open("log", os.O_WRONLY | os.O_APPEND | os.O_CREAT), total.numpy().tobytes())
        """,
        "--full",
    )
    logged = np.fromfile(project.folder / "log").reshape(-1, 3)
    assert dump["files"] == ["out/dump/a.pt", "out/dump/b.pt"]
    for saved, values in zip((a, b), logged, strict=False):
        assert (list(saved), saved["op"]) == (["op", "inputs", "outputs"], "aten.add_")
        assert (saved["inputs"]["self"].tolist(), saved["inputs"]["alpha"]) == ([1, 1, 1], 2)
        assert saved["outputs"][0].tolist() == (1 + 2 * saved["inputs"]["other"]).tolist() == values.tolist()
    assert (dump["exact"], dump["note"], dump["max_abs"]) == (True, None, abs(logged[0] - logged[1]).max())


@pytest.mark.slow
def test_a_racy_kernel_in_the_backward_pass(project):
    dump, a, b = dumped(
        project,
        """
        import torch
        torch.manual_seed(0)
        table = torch.randn(10, 8, requires_grad=True)
        table[torch.randint(10, (20000,))].sin().mul(torch.randn(20000, 8)).sum().backward()
        """,
        *("--threads", 2),
    )
    assert a["op"] == b["op"] == "aten.index_put"
    assert list(a["inputs"]) == ["self", "indices", "values", "accumulate"]
    assert a["inputs"]["values"].equal(b["inputs"]["values"])
    assert dump["exact"]
    assert dump["max_abs"] == (a["outputs"][0].double() - b["outputs"][0].double()).abs().max() > 0


@pytest.mark.slow
def test_an_op_that_no_replay_repeats_is_said_to_be_from_other_runs(project):
    dump, a, b = dumped(
        project,
        """
        import os, torch
        @torch.library.custom_op("mine::racy", mutates_args=())
        def racy(x: torch.Tensor) -> torch.Tensor:
            return x + torch.tensor(list(os.urandom(8)))
        print(racy(torch.zeros(8, dtype=torch.bfloat16)))
        """,
    )
    assert not dump["exact"]
    assert "a.pt holds the op from a further run, with equal inputs and another result" in dump["note"]
    assert dump["max_abs"] == (a["outputs"][0] - b["outputs"][0]).abs().max() > 0


@pytest.mark.slow
def test_an_op_in_a_worker_with_arguments_that_are_no_tensors(project):
    dump, a, _ = dumped(
        project,
        """
        import torch
        class Data(torch.utils.data.Dataset):
            def __getitem__(self, i):
                generator = torch.Generator()
                generator.seed()
                return torch.rand(2, generator=generator, dtype=torch.float16, layout=torch.strided)
        torch.manual_seed(0)
        print(list(torch.utils.data.DataLoader(Data(), sampler=range(2), num_workers=1)))
        """,
    )
    assert (dump["exact"], a["op"], a["inputs"]["size"]) == (True, "aten.rand", [2])


@pytest.mark.slow
def test_the_first_run_is_replayed_without_the_files_that_it_left(project):
    dump, a, b = dumped(
        project,
        """
        import os, torch
        x = torch.tensor([float(os.path.exists("done"))])
        open("done", "w").close()
        print(x * 2)
        """,
    )
    assert (dump["exact"], a["outputs"][0].item(), b["outputs"][0].item()) == (True, 0, 2)


@pytest.mark.slow
def test_runs_with_other_workers(project):
    script = """
        import torch
        torch.manual_seed(0)
        for batch in torch.utils.data.DataLoader(range(4), 2, collate_fn=lambda rows: torch.rand(len(rows))):
            print(batch.neg())
        """
    dump, a, b = dumped(project, script, "--vary", "workers")
    assert (dump["exact"], a["op"]) == (True, "aten.neg")
    assert not a["inputs"]["self"].equal(b["inputs"]["self"])


@pytest.mark.slow
@pytest.mark.parametrize(
    "script",
    [
        "import jax, numpy as np\nprint(jax.jit(lambda x: -x)(np.random.rand(3).astype('f')))",
        "import tensorflow as tf, numpy as np\nprint(tf.negative(tf.constant(np.random.rand(3))))",
    ],
    ids=["jax", "tensorflow"],
)
def test_other_frameworks_get_files_for_numpy(project, script):
    dump, a, b = dumped(project, script)
    assert (dump["files"], dump["exact"]) == (["out/dump/a.npz", "out/dump/b.npz"], True)
    assert list(a) == ["op", "inputs.0", "outputs.0"]
    assert (a["outputs.0"] == -a["inputs.0"]).all()
    assert dump["max_abs"] == abs(a["outputs.0"].astype(float) - b["outputs.0"]).max() > 0


@pytest.mark.parametrize("script", ["print(6 * 7)", "import random\nprint(random.random())"])
def test_without_an_op_nothing_is_written(project, script):
    (dump,) = dumped(project, script)
    assert dump["note"].startswith("nothing was saved, since no op is at fault")
    assert not (project.folder / "out").exists()


@pytest.mark.parametrize("flags", [("train.py",), (".",), ("out", "--json", "out")])
def test_a_bad_folder_is_refused_before_any_run(project, flags):
    project.write("open('ran', 'w')")
    (project.folder / "a.pt").write_text("my checkpoint")
    finished = project.samebits("check", "--dump", *flags, "train.py")
    assert (finished.code, finished.out) == (2, "")
    assert sorted(path.name for path in project.folder.iterdir()) == ["a.pt", "train.py"]


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ([np.nan, np.inf, 1], [np.nan, np.inf, 1.5], 0.5),
        ([np.nan], [1.0], np.inf),
        (np.uint8([1]), np.uint8([255]), 254),
        ([True], [False], 1),
        (3j, 4 + 0j, 5),
        ([1.0], [1.0, 2.0], None),
    ],
)
def test_the_largest_difference(a, b, expected):
    assert _largest_between(np.asarray(a), np.asarray(b)) == expected
