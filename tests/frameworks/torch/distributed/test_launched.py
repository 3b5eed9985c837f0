"""Whole jobs, as `torchrun` and `samebits` start them."""

import re
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from ranks import TORCHRUN

EXAMPLE = Path(__file__).parents[4] / "examples/any_ranks.py"

FAULTY = """
    import os, sys
    import torch, torch.distributed as dist
    import samebits

    dist.init_process_group("gloo")
    noise = float(os.environ["NOISE"])
    x = torch.ones(4)
    dist.broadcast(x, 0)
    for step in range(3):
        if dist.get_rank() == 1 and step == 1:
            x = x * noise  # here
        (samebits.distributed.all_reduce if "ours" in sys.argv else dist.all_reduce)(x)
        x = x / 2
    dist.destroy_process_group()
"""


@pytest.fixture(autouse=True)
def on_loopback(project):
    project.environment["GLOO_SOCKET_IFNAME"] = "lo"


def torchrun(ranks, *words):
    return [*TORCHRUN, f"--nproc-per-node={ranks}", *words]


def weights(project, *command):
    done = project.call(*command)
    assert done.code == 0, done.err
    accuracy, fingerprint = re.search(r"accuracy (\S+), weights (\w+)", done.out).groups()
    assert float(accuracy) > 0.8
    return fingerprint


@pytest.mark.slow
def test_the_example_ends_alike_when_killed_and_resumed_on_other_ranks(project):
    unbroken = weights(project, "python", EXAMPLE)
    killed = project.call(*torchrun(2, EXAMPLE, "--checkpoint=run.pt", "--kill-at=13"))
    assert killed.code != 0
    assert "weights" not in killed.out
    resumed = project.call(*torchrun(3, EXAMPLE, "--checkpoint=run.pt"))
    assert "resumed at step 10" in resumed.out
    assert unbroken in resumed.out


@pytest.mark.slow
def test_the_example_has_one_fingerprint_on_one_to_four_ranks_and_stock_ddp_has_several(project):
    assert len({weights(project, *torchrun(ranks, EXAMPLE)) for ranks in (1, 2, 3, 4)}) == 1
    assert len({weights(project, *torchrun(ranks, EXAMPLE, "--stock")) for ranks in (1, 2, 3)}) == 3


@pytest.mark.slow
def test_on_two_machines_the_rank_where_a_difference_began_is_named(project):
    line = project.write(FAULTY)
    for run, noise in (("a", "2"), ("b", "3")):
        (project.folder / run).mkdir()
        with socket.create_server(("127.0.0.1", 0)) as free:
            job = [f"NOISE={noise}", "WORLD_SIZE=2", "MASTER_ADDR=127.0.0.1", f"MASTER_PORT={free.getsockname()[1]}"]
        with ThreadPoolExecutor() as pool:
            commands = [
                ["-o", f"{run}/{rank}", "--", "env", f"RANK={rank}", *job, "python", "train.py", "ours"]
                for rank in (0, 1)
            ]
            for done in pool.map(lambda words: project.samebits("record", *words), commands):
                assert done.code == 0, done.err
    for pair in (("a/1", "b/1"), ("a", "b")):
        found = project.reporting("diff", *pair).divergence
        assert (found["rank"], found["line"], found["op"]) == (1, line, "aten.mul")
    received = project.reporting("diff", "a/0", "b/0")
    assert (received.divergence["rank"], received.divergence["line"]) == (None, line + 2)
    assert "in what rank 0 received" in received.out

    assert "the ranks on other machines" in project.reporting("diff", "a/0", "a/0").out
    whole = project.reporting("diff", "a", "a")
    assert (whole.verdict, "other machines" in whole.out) == ("identical", False)
    (project.folder / "a/1").unlink()
    assert "none holds the ranks [1]" in project.reporting("diff", "a", "a").report["reason"]
    for pair, message in [
        (("a", "b"), "hold the ranks [[0]]"),
        (("a", "b/0"), "both be folders"),
        ((".", "b"), "no samebits trace"),
    ]:
        refused = project.samebits("diff", *pair)
        assert refused.code == 2
        assert message in " ".join(refused.err.split())


TRAINING = """
    import os, sys
    import numpy as np, torch, torch.distributed as dist
    import samebits

    dist.init_process_group("gloo")
    rank, how = dist.get_rank(), sys.argv[1]
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(200, 200), torch.nn.ReLU(), torch.nn.Linear(200, 1))
    net = model if how == "sum" else torch.nn.parallel.DistributedDataParallel(model, bucket_cap_mb=0.01)
    optimizer, total = torch.optim.SGD(model.parameters(), 0.01), samebits.distributed.GradientSum(model.parameters())
    dist.all_gather_object([None] * dist.get_world_size(), "x" * (os.getpid() % 50))
    dist.broadcast_object_list([os.urandom(8), 3])
    for step in range(4):
        rng = np.random.default_rng(None if "fault" in sys.argv and (rank, step) == (1, 2) else [rank, step])
        net(torch.from_numpy(rng.random((8, 200), "f"))).sum().backward()  # here
        if how == "sum":
            total.add()
            total.finish()
        optimizer.step()
        optimizer.zero_grad()
    dist.destroy_process_group()
"""


@pytest.mark.slow
@pytest.mark.parametrize("options", [("train.py", "ddp"), ("train.py", "sum")])
@pytest.mark.parametrize("fix", [[], ["--fix"]])
def test_a_job_that_repeats_is_identical(options, fix, project):
    project.write(TRAINING)
    finished = project.check(*fix, "--", *torchrun(3, *options))
    finished.assert_identical()
    assert "4 steps" in finished.out


@pytest.mark.slow
@pytest.mark.parametrize("how", ["ddp", "sum"])
def test_check_names_the_rank_the_line_and_the_cause(how, project):
    line = project.write(TRAINING)
    finished = project.check("--", *torchrun(2, "train.py", how, "fault"))
    assert finished.divergence.items() >= {"rank": 1, "line": line, "step": 2}.items()
    assert finished.blame == ("unseeded-rng", line - 1)


@pytest.mark.slow
def test_a_difference_that_no_op_made_is_found_where_it_was_sent(project):
    line = project.write("""
        import random, time
        import torch, torch.distributed as dist

        dist.init_process_group("gloo")
        x = torch.tensor([random.random() if dist.get_rank() else 0.5])
        dist.all_reduce(x)  # here
        if dist.get_rank():
            time.sleep(8)
        for _ in range(50):
            x = x + 1
            time.sleep(0.01)
        dist.barrier()
    """)
    found = project.check("--", *torchrun(2, "train.py")).divergence
    assert (found["rank"], found["line"], found["cause"]) == (1, line, "unseeded-rng")


@pytest.mark.slow
def test_sharded_and_functional_collectives_raise_no_alarm(project):
    project.write("""
        import torch, torch.distributed as dist
        from torch.distributed._functional_collectives import all_reduce
        from torch.distributed.fsdp import fully_shard

        dist.init_process_group("gloo")
        torch.manual_seed(0)
        model = fully_shard(torch.nn.Sequential(torch.nn.Linear(300, 301), torch.nn.ReLU(), torch.nn.Linear(301, 3)))
        optimizer = torch.optim.SGD(model.parameters(), 0.01)
        for step in range(3):
            x = all_reduce(torch.randn(2000, 300), "sum", dist.group.WORLD) + dist.get_rank()
            model(x).mean().backward()
            optimizer.step()
        dist.destroy_process_group()
    """)
    project.check("--fix", "--", *torchrun(2, "train.py")).assert_identical()


@pytest.mark.slow
def test_a_value_that_travels_as_a_pickle_is_traced_back_to_its_sender(project):
    line = project.write("""
        import random, time
        import torch, torch.distributed as dist

        dist.init_process_group("gloo")
        values = [random.random() if dist.get_rank() == 0 else None]  # here
        dist.broadcast_object_list(values)
        if dist.get_rank() == 1:
            torch.ones(2) * values[0]
        dist.barrier()
    """)
    finished = project.check("--", *torchrun(2, "train.py"))
    assert (finished.divergence["rank"], *finished.blame) == (0, "unseeded-rng", line)


@pytest.mark.slow
def test_a_rank_that_fails_before_the_last_step_is_not_hidden_by_steps(project):
    project.write(TRAINING.replace("optimizer.step()", "1 / ((rank, step) != (1, 1)), optimizer.step()"))
    finished = project.check("--steps", 2, "--", *torchrun(2, "train.py", "ddp"))
    assert finished.verdict == "inconclusive"
    project.check("--steps", 1, "--", *torchrun(2, "train.py", "ddp")).assert_identical()


def test_a_launchers_children_get_their_seeds_by_rank(project):
    project.write("""
        import os, subprocess, sys
        for rank in sys.argv[1:]:
            draw = [sys.executable, "-c", "import random; print(random.random())"]
            subprocess.run(draw, env=os.environ | {"RANK": rank})
    """)
    first, second = (project.samebits("run", "train.py", *ranks).out.split() for ranks in (("0", "1"), ("2", "1")))
    assert first[1] == second[1]
    assert len({*first, *second}) == 3
