"""A process may open any number of blocks: they leave nothing behind that grows."""

import pytest

BLOCKS = """
    import gc, importlib, os, sys
    import samebits

    outer, blocks, *frameworks = sys.argv[1:]
    for name in frameworks:
        importlib.import_module(name)
    fork_hooks, register = [], os.register_at_fork
    os.register_at_fork = lambda **hooks: (fork_hooks.append(hooks), register(**hooks))
    exec(outer)

    def after_blocks():
        for _ in range(int(blocks)):
            with samebits.deterministic(seed=0):
                os.environ.pop("TF_DETERMINISTIC_OPS")
                with samebits.deterministic(seed=1), samebits.deterministic():
                    samebits.enable_determinism(2)
            with samebits.deterministic(seed=7):
                pass
        gc.collect()
        # Python's cache of attribute lookups keeps a bounded number of names alive.
        sys._clear_internal_caches() if sys.version_info >= (3, 13) else sys._clear_type_cache()
        return sys.getallocatedblocks(), len(sys.meta_path), len(fork_hooks)

    # The first round fills the caches.
    first, second = after_blocks(), after_blocks()
    print(*(after - before for before, after in zip(first, second)))

    import numpy
    print(numpy.random.rand() == numpy.random.RandomState(7).rand())
"""
ROUNDS = 100


def run_blocks(project, command, outer, *frameworks):
    """Check that nothing grew, and return whether NumPy then had the last block's seed."""
    project.write(BLOCKS)
    finished = project.call(*command.split(), "train.py", outer, ROUNDS, *frameworks)
    assert finished.code == 0, finished.err
    allocations, import_hooks, fork_hooks, is_seeded = finished.out.split()
    assert int(allocations) < ROUNDS
    assert (import_hooks, fork_hooks) == ("0", "0")
    return is_seeded == "True"


@pytest.mark.parametrize(
    ("command", "outer"),
    [
        ("python", "samebits.enable_determinism()"),
        ("python", "samebits.enable_determinism(5)"),
        ("python", "(block := samebits.deterministic(5)).__enter__()"),
        ("samebits run --seed 5", ""),
    ],
)
def test_inside_another_request_the_last_seed_waits_for_a_later_import(project, command, outer):
    assert run_blocks(project, command, outer)


def test_with_no_other_request_no_seed_waits(project):
    assert not run_blocks(project, "python", "")


@pytest.mark.slow
@pytest.mark.parametrize("outer", ["", "samebits.enable_determinism(5)"])
@pytest.mark.parametrize("framework", ["torch", "tensorflow", "jax"])
def test_with_a_framework_imported(project, framework, outer):
    run_blocks(project, "python", outer, framework)
