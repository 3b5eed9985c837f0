import io
import os
import threading

import numpy as np
import pytest
import torch

import samebits
from samebits.testing import assert_deterministic


def train(model):
    torch.manual_seed(0)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    model(torch.randn(4, 3)).sum().backward()
    optimizer.step()


def in_a_thread(function, *args):
    thread = threading.Thread(target=function, args=args)
    thread.start()
    thread.join()


def test_a_change_to_an_argument_is_compared():
    with pytest.raises(AssertionError, match=r"args\[0\]"):
        assert_deterministic(np.random.default_rng().shuffle, np.arange(50))


def test_keyword_arguments_are_passed_on_copied_and_compared():
    def shuffle(alias, *, items, generator):
        assert alias is items
        generator().shuffle(items)

    items = np.arange(50)
    assert_deterministic(shuffle, items, items=items, generator=lambda: np.random.default_rng(0), runs=2)
    assert items.tolist() == list(range(50))
    with pytest.raises(AssertionError, match=r"kwargs\['x'\]"):
        assert_deterministic(lambda *, x: np.random.default_rng().shuffle(x), x=items)


def test_a_function_that_repeats_passes_and_its_arguments_are_left_alone():
    model = torch.nn.Linear(3, 2)
    before = samebits.fingerprint(model)
    assert_deterministic(train, model)
    assert_deterministic(np.sort, [3, 1, 2], runs=2)
    assert samebits.fingerprint(model) == before
    assert not torch._C._len_torch_dispatch_stack()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda: torch.rand(9).sum() * 0, r"test_testing.py:\d+ (.|\n)*\nop +aten.rand(.|\n)*unseeded-rng"),
        (lambda: torch.empty(9) + 1, "uninitialized-memory"),
        (lambda: {"w": np.random.default_rng().random(3)}, "the return value"),
        (lambda: samebits.watch("noise", os.urandom(8)), r"watch\(noise\)"),
        (lambda: in_a_thread(samebits.watch, "noise", os.urandom(8)), "in other threads"),
        (lambda: np.save(io.BytesIO(), np.random.default_rng().random(3)), "numpy.save"),
        (lambda: None, "nothing was observed"),
    ],
)
def test_a_function_that_does_not_repeat_gets_a_report(function, message):
    with pytest.raises(AssertionError, match=message):
        assert_deterministic(function)


def test_a_fault_in_the_last_run_alone_is_found():
    results = iter([1, 1, 1, 1, 2])
    with pytest.raises(AssertionError, match="run 5"):
        assert_deterministic(lambda: next(results))


def test_ignore_and_watch_do_nothing_untraced_and_hide_a_block_traced():
    def function():
        with samebits.ignore():
            samebits.watch("noise", torch.rand(3))
        return torch.ones(2)

    samebits.watch("anything", object())
    assert function().sum() == 2
    assert_deterministic(function)


def test_an_op_that_conjugates_inside_keeps_its_result_when_traced():
    matrix, results = torch.randn(4, 3, dtype=torch.complex64, generator=torch.Generator().manual_seed(0)), []
    assert_deterministic(lambda: results.append(torch.linalg.pinv(matrix)) or results[-1])
    assert torch.equal(results[0], torch.linalg.pinv(matrix))


def test_the_pytest_marker(project):
    project.write(
        """
        import os, pytest, samebits

        @pytest.fixture
        def fresh():
            return []

        @pytest.mark.deterministic
        def test_repeats(fresh):
            fresh.append(1)
            samebits.watch("list", fresh)

        @pytest.mark.deterministic
        def test_varies():
            samebits.watch("noise", os.urandom(8))

        @pytest.mark.deterministic
        def test_fails():
            assert 1 == 2

        @pytest.mark.deterministic
        def test_skips():
            pytest.skip()

        class TestMethods:
            @pytest.mark.deterministic
            def test_fresh_instance(self):
                samebits.watch("attributes", vars(self))
                self.used = True

        def test_unmarked():
            assert not samebits.is_enabled()
        """,
        "test_it.py",
    )
    finished = project.call("python", "-m", "pytest", "--strict-markers", "-q")
    assert "2 failed, 3 passed, 1 skipped" in finished.out
    assert "test_varies: diverged" in finished.out
    assert "assert 1 == 2" in finished.out
    assert finished.out.count("cannot show hash order") == 1
