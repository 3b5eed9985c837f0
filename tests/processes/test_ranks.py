"""Ranks get seeds of their own, whatever has started them."""

import numpy as np
import pytest

from samebits.processes import ranks

DRAW = "import random, sys\nsys.stdout.write(f'{random.random()}\\n')"


def environment_of(text):
    return dict(word.split("=") for word in text.split())


@pytest.mark.parametrize(
    ("before", "now", "name"),
    [
        ("", "", "main"),
        ("", "RANK=0 LOCAL_RANK=0", "main"),
        ("", "RANK=worker", "main"),
        ("", "RANK=9 LOCAL_RANK=1 NODE_RANK=1", "main/rank=9"),
        ("", "SLURM_PROCID=9 RANK=9", "main/rank=9"),
        ("", "OMPI_COMM_WORLD_RANK=9 PMIX_RANK=9 SLURM_PROCID=1 LOCAL_RANK=1", "main/rank=9"),
        ("", "OMPI_COMM_WORLD_RANK=0 SLURM_PROCID=1", "main"),
        ("", "RANK=0 PMI_RANK=1", "main/rank=1.0"),
        ("", "RANK=1 PMI_RANK=0", "main/rank=0.1"),
        ("", "NODE_RANK=1 LOCAL_RANK=0", "main/rank=1.0"),
        ("SLURM_PROCID=0", "SLURM_PROCID=9", "main/rank=9"),
        ("RANK=3 SLURM_PROCID=1", "RANK=3 SLURM_PROCID=1", "main"),
    ],
)
def test_the_name_of_a_rank(before, now, name):
    environment = environment_of(now) | {ranks.VARIABLE: ranks.accounted_for(environment_of(before))}
    assert ranks.name_with_rank("main", environment) == name


def test_ranks_differ_and_repeat_and_rank_0_draws_what_one_process_would(project):
    project.write(DRAW)
    script = "for given in A=1 RANK=0 RANK=1 SLURM_PROCID=2 OMPI_COMM_WORLD_RANK=3; do env $given python train.py; done"
    drawn = project.samebits("run", "--", "sh", "-c", script).out.split()
    assert drawn[0] == drawn[1]
    # Users' results depend on these numbers.
    assert drawn[1:] == ["0.8444218515250481", "0.20009045564131211", "0.264950377527994", "0.12212281992544005"]
    assert project.call("sh", "-c", "SLURM_PROCID=2 samebits run train.py").out.split() == [drawn[3]]


def test_ranks_that_had_seeds_of_their_own_keep_them(project):
    """The numbers are those of release 1fa1b0d."""
    project.write(DRAW, "draw.py")
    project.write("""
        import os, subprocess, sys
        subprocess.run(["sh", "-c", "python draw.py; true"], env=os.environ | {"RANK": "5", "LOCAL_RANK": "1"})
        if "SLURM_PROCID" not in os.environ:
            subprocess.run([sys.executable, "draw.py"], env=os.environ | {"LOCAL_RANK": "1"})
            os.system("RANK=2 python draw.py")
    """)
    released = ["0.5791846087071569", "0.8715498051022263", "0.20385647217581238"]
    assert project.samebits("run", "train.py").out.split() == released
    assert project.call("sh", "-c", "SLURM_PROCID=1 samebits run train.py").out.split() == released[:1]


@pytest.mark.slow
def test_ranks_are_matched_by_number_and_not_by_which_began_first(project):
    project.write("import os, samebits\nsamebits.watch('rank', os.environ['SLURM_PROCID'])")
    for name, order in (("a", "0 1 2"), ("b", "2 0 1")):
        script = f"for rank in {order}; do SLURM_PROCID=$rank python train.py; done"
        project.samebits("record", "-o", name, "--", "sh", "-c", script)
    project.reporting("diff", "a", "b").assert_identical()


@pytest.mark.slow
def test_a_ray_worker_gets_its_seeds_when_it_is_told_its_rank(project):
    """As with Ray, the workers inherit one name, and set `RANK` themselves after their imports."""
    (project.folder / "ray/_private/workers").mkdir(parents=True)
    project.write("def connect(): pass", "ray/_private/worker.py")
    project.write(
        """
        import os, random, sys, numpy.random
        numpy.random.seed(7) if sys.argv[1] == "2" else None
        os.environ["RANK"] = sys.argv[1]
        first = random.random()
        os.environ["RANK"] = sys.argv[1]
        print(first, random.random(), numpy.random.default_rng().random(), numpy.random.rand())
        """,
        "ray/_private/workers/default_worker.py",
    )
    project.write("""
        import os, sys, ray._private.worker
        ray._private.worker.connect()
        os.system(f"for rank in {sys.argv[1]}; do python ray/_private/workers/default_worker.py $rank; done")
    """)
    first, second = (project.samebits("run", "train.py", order) for order in ("0 1 2", "1 0"))
    assert second.out.splitlines() == first.out.splitlines()[1::-1]
    assert len(set(first.out.split())) == 12
    assert float(first.out.split()[-1]) == np.random.RandomState(7).rand()
    assert first.err.count("Other tasks and actors may draw the same numbers") == 1
