"""What a pin holds a run to, and what a failure says. test_pin_fixture.py has the tests that start pytest."""

import gc
import os
import random

import numpy as np
import pytest
import torch
from command_line import DATA
from torch import nn
from torch.utils.checkpoint import checkpoint

import samebits
from samebits.base import let_through
from samebits.testing._pins import files, format
from samebits.testing._pins.changes import describe_changes
from samebits.testing._pins.format import Parameter, Pin
from samebits.testing._pins.marks import History
from samebits.testing._pins.run import UnpinnableError, run_pinned

SAMPLE = DATA / "pins-1/__pins__/test_train/test_training.pin"


@pytest.fixture(autouse=True, scope="module")
def few_objects():
    """Finding a model's names goes through every object, and the whole suite leaves millions."""
    gc.freeze()
    yield
    gc.unfreeze()


def pin(fn, *args, **kwargs):
    made = run_pinned(fn, args, kwargs)[1]
    assert format.from_text(format.to_text(made)) == made
    return made


def changes(fn, **changed):
    """What a failure says when the function's arguments change from their defaults."""
    with samebits.deterministic(portable=True):
        before, after = pin(fn), pin(fn, **changed)
    assert before != after
    return "\n".join(describe_changes(before, after))


def network(eps=1e-5, norm="norm"):
    model = nn.Sequential()
    model.first, model.last = nn.Linear(3, 4), nn.Linear(4, 4)
    model.add_module(norm, nn.LayerNorm(4, eps=eps))
    return model


def loss_of(model):
    return (model(torch.randn(5, 3)) - torch.randn(5, 4)).square().mean()


def train(steps=3, nudge_at=None, after=lambda model: None, optimizer=torch.optim.SGD, lr=0.1, **options):
    model = network(**options)
    stepper = optimizer(model.parameters(), lr=lr)
    for step in range(steps):
        stepper.zero_grad()
        loss_of(model).backward()
        if step == nudge_at:
            model.last.bias.grad[0] += 1e-3
        stepper.step()
    return after(model)


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        ({"eps": 2e-5}, "the weights first differ after step 0, in first.weight, "),
        ({"nudge_at": 2}, "the weights first differ after step 2, in last.bias"),
        ({"steps": 4}, "the run took 4 steps, but the pin has 3"),
        ({"steps": 1}, "the run took 1 step, but the pin has 3"),
        ({"norm": "ln"}, "renamed, with the same values: norm.weight to ln.weight, norm.bias to ln.bias"),
        ({"after": lambda model: nn.init.zeros_(model.last.bias)}, "every step agrees, but last.bias"),
        ({"after": lambda model: model.register_buffer("mean", torch.ones(1))}, "not in the pin: mean"),
        ({"optimizer": lambda all, lr: torch.optim.SGD(list(all)[2:], lr=lr)}, "no longer trained: first.weight, "),
        ({"optimizer": lambda all, lr: torch.optim.SGD(list(all)[::-1], lr=lr)}, "the parameters are given to the"),
    ],
)
def test_a_failure_begins_with_what_changed_first(changed, message):
    assert changes(train, **changed).startswith(message)


def test_other_initial_weights_are_told_from_a_change_in_a_step():
    def run(draws=0):
        for _ in range(draws):
            torch.rand(1)
        train()

    assert changes(run, draws=1).startswith("the initial weights differ, in first.weight, first.bias, last.weight")


@pytest.mark.parametrize("way", ["backward", "grad", "checkpoint"])
def test_updates_by_hand_are_steps(way):
    def run(nudge_at=None):
        model = network()
        for step in range(5):
            inputs = torch.randn(5, 3, requires_grad=True)
            outputs = checkpoint(model, inputs, use_reentrant=True) if way == "checkpoint" else model(inputs)
            loss = (outputs - torch.randn(5, 4)).square().mean()
            model.zero_grad()
            if way == "grad":
                gradients = torch.autograd.grad(outputs=loss, inputs=list(model.parameters()))
            else:
                loss.backward()
                gradients = [parameter.grad for parameter in model.parameters()]
            for parameter, gradient in zip(model.parameters(), gradients, strict=True):
                parameter.data -= 0.1 * gradient
            model.last.bias.data += 1e-3 * (step == nudge_at)

    assert changes(run, nudge_at=4) == "the weights first differ after step 4, in last.bias"
    assert list(pin(run).parameters) == [name for name, _ in network().named_parameters()]


def test_several_optimizers_share_one_count_and_one_inside_another_takes_no_step():
    class Wrapper(torch.optim.Optimizer):
        def __init__(self, parameters):
            self.inner = torch.optim.SGD(parameters, lr=0.1)
            super().__init__(self.inner.param_groups, {})

        def step(self):
            self.inner.step()

    def run(scale=1):
        models, bare = [network(), network()], torch.ones(2, requires_grad=True)
        optimizers = [Wrapper(list(model.parameters())) for model in models] + [torch.optim.SGD([bare])]
        for _ in range(2):
            (loss_of(models[0]) + scale * loss_of(models[1]) + bare.sum()).backward()
            for optimizer in optimizers:
                optimizer.step()

    assert changes(run, scale=2).startswith("the weights first differ after step 1, in first.weight (2), ")
    made = pin(run)
    assert (made.step_count, list(made.parameters)[-1]) == (6, "parameter 0")


def test_a_change_to_a_buffer_alone_fails():
    def run(momentum=0.1):
        model = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4, momentum=momentum))
        loss_of(model).backward()
        torch.optim.SGD(model.parameters()).step()

    assert changes(run, momentum=0.2) == "changed at the end: 1.running_mean, 1.running_var"


@pytest.mark.parametrize(
    ("result", "message"),
    [
        (lambda model, y: y, "changed at the end: result"),
        (lambda model, y: y.square().sum().item(), "changed at the end: result from "),
        (lambda model, y: {"same": 1, "y": (2, y)}, "changed at the end: result['y'][1]"),
        (lambda model, y: y.flatten().tolist() * 9, "changed at the end: result"),
        (lambda model, y: y.detach().numpy(), "changed at the end: result"),
        (lambda model, y: (model.last.bias.data.copy_(y[0]), model)[1], "changed at the end: result['last.bias']"),
    ],
)
def test_what_inference_returns_is_pinned(result, message):
    def run(eps=1e-5):
        model = network(eps)
        return result(model, model(torch.randn(5, 3)))

    assert changes(run, eps=2e-5).startswith(message)
    assert pin(run).warnings == []


def test_an_array_that_is_changed_in_place_is_a_result():
    def copy(x, out):
        out.copy_(x)

    assert list(pin(copy, torch.ones(2), out=torch.zeros(2)).values) == ["kwargs['out']"]


@pytest.mark.parametrize(
    ("fn", "message"),
    [
        (lambda: None, "returned nothing"),
        (lambda: {"losses": [], "best": None}, "returned nothing"),
        (lambda: loss_of(network()).backward(), "returned nothing"),
        (lambda: train(lr=0.0), "took no training step in this process that changed a weight"),
        (lambda: train(lr=float("inf")), "first.weight holds no finite number"),
        (lambda: float("nan"), "result holds no finite number"),
        (lambda: {"it": [object()]}, r"result\['it'\]\[0\] is a object"),
        (lambda: (train() for _ in range(2)), "a generator, whose code has not run"),
    ],
)
def test_a_pin_that_could_not_fail_is_refused(fn, message):
    with pytest.raises(UnpinnableError, match=message):
        pin(fn)


def with_eig():
    samebits.enable_determinism(allow=["linalg_eig"])
    return torch.linalg.eig(torch.eye(2)).eigenvalues


@pytest.mark.parametrize(
    ("fn", "warning"),
    [
        (lambda: {"y": np.ones((2, 2)) @ np.ones(2)}, "result['y'] comes from NumPy"),
        (lambda: np.ones(2) @ np.ones(2), "result comes from NumPy"),
        (lambda: (1.0, float("nan")), "result[1] holds a NaN"),
        (lambda: torch.tensor([1, torch.nan], dtype=torch.bfloat16), "result holds a NaN"),
        (lambda: samebits.disable_determinism() or 1, "the function turned portable mode off"),
        (with_eig, "linalg_eig was let through"),
    ],
)
def test_what_is_outside_portable_mode_is_said_every_time(fn, warning):
    for _ in range(2):
        (text,) = format.from_text(format.to_text(pin(fn))).warnings
        assert text.startswith(warning)


@pytest.mark.slow
@pytest.mark.parametrize("code", ["import tensorflow as tf; tf.ones(2) * 2", "import jax; jax.numpy.ones(2) * 2"])
def test_another_framework_is_refused(project, code):
    project.write(f"def run():\n    {code}\n    return 1\ndef test_it(samebits_pin): samebits_pin(run)", "test_it.py")
    finished = project.call("pytest", "--samebits-update")
    assert "portable mode covers only PyTorch" in finished.out
    assert (finished.code, list(project.folder.rglob("*.pin"))) == (1, [])


@pytest.mark.parametrize("fails", [False, True])
def test_the_process_is_left_as_it_was_found(fails):
    def run():
        torch.set_num_threads(torch.get_num_threads() + 1)
        train()
        return [random.random(), np.random.rand(), np.random.default_rng().random(), 1 / (not fails)]

    def state():
        settings = torch.get_num_threads(), samebits.is_enabled(), torch.are_deterministic_algorithms_enabled()
        return samebits.get_rng_state(), settings, torch.autograd.backward, dict(os.environ), list(let_through.ops)

    before = state()
    if fails:
        with pytest.raises(ZeroDivisionError):
            pin(run)
    else:
        assert pin(run) == pin(run)
    assert state() == before


def made_up(steps, parameters, changed=(), at=0):
    """The pin of a run in which some parameters take other values at one step, and all do from the next."""
    history = History()
    for step in range(steps):
        differs = range(parameters) if 0 < at < step else changed if step == at else ()
        history.add_step((each, f"{step} {each} {each in differs}") for each in range(parameters))
    return Pin(1, {f"p{each}": Parameter("float32[1]", "0", "0") for each in range(parameters)}, history.finish())


@pytest.mark.parametrize(
    ("steps", "parameters", "changed", "at", "message", "size"),
    [
        (1000, 6, [4], 777, "step 777, in p4", 10_000),
        (1000, 6, [4], 999, "step 999, in p4", 10_000),
        (1000, 6, [1, 4], 767, "step 767, in p1, p4", 10_000),
        (1000, 6, [1, 4], 777, "step 777; by step 831 they have differed in p0, p1, p2, p3 and 2 more", 10_000),
        (100, 300, [299], 67, "step 67, in p299", 35_000),
        (20_000, 1, [0], 16_383, "step 16383, in p0", 105_000),
        (20_000, 1, [0], 17_000, "one of the steps 16384 to 18431; by step 18431 they have differed in p0", 105_000),
    ],
)
def test_a_small_pin_names_the_step_in_a_long_run_or_a_big_model(steps, parameters, changed, at, message, size):
    text = format.to_text(made_up(steps, parameters))
    assert len(text) < size
    found = describe_changes(format.from_text(text), made_up(steps, parameters, changed, at))
    assert found == [f"the weights first differ after {message}"]


def test_a_change_is_found_in_a_run_that_also_ends_early():
    assert describe_changes(made_up(100, 3), made_up(70, 3, [2], at=67)) == [
        "the weights first differ after step 67, in p2",
        "the run took 70 steps, but the pin has 100",
    ]
    assert describe_changes(made_up(70, 3), made_up(100, 3)) == ["the run took 100 steps, but the pin has 70"]


def test_names_stay_on_their_lines():
    made = pin(lambda: {"a b\n\u2028é \udc80": 1, "#": 2, "": 3})
    assert len(made.values) == 3
    assert (
        len(format.to_text(made).encode().decode().splitlines()) == len(format.to_text(pin(lambda: 1)).split("\n")) + 1
    )


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: b"\xef\xbb\xbf" + text.rstrip(),
        lambda text: b"# Licence\n\n" + text.replace(b"\n", b"  \n"),
    ],
)
def test_a_pin_opens_as_editors_and_git_save_it(tmp_path, saved):
    (tmp_path / "a.pin").write_bytes(saved(SAMPLE.read_bytes()))
    assert format.to_text(files.read(tmp_path / "a.pin")) == SAMPLE.read_text()


@pytest.mark.parametrize(
    ("damaged", "message"),
    [
        (lambda text: b"", "does not begin with its format"),
        (lambda text: text[: len(text) // 2], "does not end with its checksum"),
        (lambda text: text.replace(b"step 3 ", b"<<<<<<< HEAD\nstep 3 "), "merge conflict at line 14"),
        (lambda text: text.replace(b"step 3 ", b"step three "), "line 14 cannot be read"),
        (lambda text: text.replace(b"step 3 ", b"# step 3 "), "checksum is wrong"),
        (lambda text: b"\xff" + text, "not UTF-8"),
        (lambda text: text.replace(b"format 1", b"format 2\nnew things"), "format 2, from a newer samebits"),
    ],
)
def test_a_pin_that_cannot_be_used_is_named_so(tmp_path, damaged, message):
    (tmp_path / "a.pin").write_bytes(damaged(SAMPLE.read_bytes()))
    with pytest.raises(format.UnreadablePinError, match=message):
        files.read(tmp_path / "a.pin")


def test_a_write_that_fails_leaves_the_old_pin_and_nothing_else(tmp_path, monkeypatch):
    def write_half(path, text, **_):
        path.write_bytes(text[:20].encode())
        raise OSError("No space left on device")

    files.write(tmp_path / "a.pin", made_up(1, 1))
    monkeypatch.setattr(type(tmp_path), "write_text", write_half)
    with pytest.raises(OSError, match="No space"):
        files.write(tmp_path / "a.pin", made_up(2, 1))
    assert (os.listdir(tmp_path), files.read(tmp_path / "a.pin")) == (["a.pin"], made_up(1, 1))
