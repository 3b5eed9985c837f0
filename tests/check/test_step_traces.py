"""`record --detail steps`, and what `diff` and `compare` make of its traces."""

import json
import shlex
from contextlib import closing

import pytest
from command_line import DATA
from made_traces import shifted, trace_of, training

from samebits.check import commands
from samebits.compare.traces import compare_traces
from samebits.report import as_html, as_json, comparison_page, comparisons, terminal
from samebits.trace.format import Detail
from samebits.trace.reader import Trace


def made(path, states, detail=Detail.STEPS, **about):
    trace_of(path, states, detail=detail, **about).close()
    return str(path)


def test_diff_names_the_step_and_the_parameter_and_the_command_that_finds_the_op(tmp_path):
    states, about = training(40), {"command": "'my <b>train.py' --lr 1", "options": ["--fix", "--seed", "3"]}
    a, b = made(tmp_path / "a", states, **about), made(tmp_path / "b", shifted(states, "head.bias", 35), **about)
    result = commands.diff(a, b)
    report, command = (
        json.loads(as_json.render(result)),
        "samebits check --steps 36 --fix --seed 3 'my <b>train.py' --lr 1",
    )
    assert (report["divergence"]["step"], report["divergence"]["cause"], report["ops_compared"]) == (35, "unknown", 0)
    assert list(report["divergence"]["size"]["parameters"]) == ["head.bias"]
    assert report["next_commands"] == [command]
    assert terminal.render(result, width=40).endswith(f"\n  {command}\n")
    assert "--seed 3 &#39;my &lt;b&gt;train.py" in as_html.render(result)


def test_runs_from_two_machines_are_each_recorded_again_unless_one_has_its_ops(tmp_path):
    states = training()
    a = made(tmp_path / "a", states, environment={"CPU": "one"}, options=["--threads", "2"])
    b = made(tmp_path / "b", shifted(states, "head.bias", 2), environment={"CPU": "another"}, command="-m train")
    assert commands.diff(a, b).next_commands == [
        "samebits record --steps 3 --threads 2 -o ops-a.trace train.py",
        "samebits record --steps 3 -o ops-b.trace -m train",
        "samebits diff ops-a.trace ops-b.trace",
    ]
    full = made(tmp_path / "full", states, Detail.OPS)
    assert commands.diff(full, b).next_commands[1:] == [f"samebits diff {full} ops-b.trace"]


def test_compare_gives_the_command_that_compares_the_targets_themselves(tmp_path):
    states = training()
    a, b = made(tmp_path / "a", states), made(tmp_path / "b", shifted(states, "head.bias", 4), command="-m new --fast")
    with closing(Trace(a)) as first, closing(Trace(b)) as second:
        result = compare_traces(first, second)
    command = "samebits compare --steps 5 -- train.py '-m new --fast'"
    assert (result.change.step, json.loads(comparisons.as_json(result))["next_commands"]) == (4, [command])
    assert command in comparisons.as_text(result)
    assert "samebits compare --steps 5" in comparison_page.render(result)


def test_a_long_run_keeps_ever_fewer_sketches(tmp_path):
    with closing(Trace(made(tmp_path / "a", training(1) * 128))) as trace:
        kept = [step for (step,) in trace.query("SELECT step FROM steps WHERE sketch NOTNULL")]
    assert kept == [*range(32), *range(32, 64, 2), *range(64, 128, 4), *range(128, 255, 8)]


@pytest.mark.parametrize(
    ("other", "step"), [("format-1/fixed", None), ("format-2/fixed", None), ("format-1/seed-1", 0)]
)
def test_a_trace_of_every_op_is_compared_by_its_steps(other, step):
    result = commands.diff(str(DATA / "format-2/steps.trace"), str(DATA / f"{other}.trace"))
    assert result.verdict.value == ("identical" if step is None else "diverged")
    assert step is None or (result.divergence.op.name, result.divergence.op.step) == ("optimizer.step", step)
    assert not any("every PyTorch op" in text for text in result.compared)
    assert any("--detail steps" in text for text in result.unseen)


LATE_NOISE = """
    import time, numpy as np, torch
    torch.manual_seed(0)
    model = torch.nn.Linear(4, 2)
    optimizer = torch.optim.Adam(model.parameters())
    for step in range(8):
        began, x = time.time(), torch.randn(3, 4)
        if step == 5:
            x += torch.tensor(np.random.default_rng().random(4))  # here
        optimizer.zero_grad()
        model(x).square().sum().backward()
        optimizer.step()
"""


def test_the_steps_of_a_run_today_are_the_stored_ones(project):
    project.samebits("record", "--fix", "--detail", "steps", "-o", "new", DATA / "format-1/train.py")
    result = commands.diff(str(DATA / "format-2/steps.trace"), str(project.folder / "new"))
    assert (result.verdict.value, result.steps_compared, result.ops_compared) == ("identical", 3, 0)


@pytest.mark.slow
def test_the_printed_command_finds_the_line(project):
    line = project.write(LATE_NOISE)
    for name in "ab":
        assert project.samebits("record", "--detail", "steps", "-o", name, "train.py").code == 0
    found = project.reporting("diff", "a", "b")
    assert (found.divergence["step"], found.divergence["op"]) == (5, "optimizer.step")
    (command,) = found.report["next_commands"]
    assert command in found.out
    assert project.reporting(*shlex.split(command)[1:]).blame == ("unseeded-rng", line)


@pytest.mark.slow
def test_the_printed_comparison_finds_the_argument(project):
    project.write(LATE_NOISE.replace("== 5", "== 9"))
    project.write(LATE_NOISE.replace("== 5", "== 9").replace("square()", "pow(3 if step > 2 else 2)"), "new.py")
    project.samebits("record", "--detail=steps", "-o", "a", "train.py")
    project.samebits("compare", "--json", "c.json", "a", "-- python new.py")
    (command,) = json.loads((project.folder / "c.json").read_text())["next_commands"]
    assert project.samebits(*shlex.split(command)[1:]).out.startswith("different: the training changes at step 3")


OPTAX = """
    import jax, jax.numpy as jnp, optax
    weights, adam = {"w": jnp.ones((4, 2)), "b": jnp.zeros(2)}, optax.adam(0.1)
    def step(weights, state):
        updates, state = adam.update(jax.grad(lambda p: (p["w"].sum(0) + p["b"]).var())(weights), state)
        return optax.apply_updates(weights, updates), state
    state, compiled = adam.init(weights), jax.jit(step, donate_argnums=0)
    for take in (compiled, compiled, step, compiled):
        weights, state = take(weights, state)
"""
EAGER_AND_GRAPH = """
    import keras, tensorflow as tf
    w, adam = keras.Variable(tf.ones(3)), keras.optimizers.Adam()
    def step():
        adam.apply([2 * w], [w])
    graph = tf.function(step)
    for take in (step, graph, step, step, graph):
        take()
"""


@pytest.mark.slow
@pytest.mark.parametrize("case", ["clean_torch", "clean_keras", "optax", "eager and graph"])
def test_both_details_see_the_same_steps_in_each_framework(project, case):
    own = {"optax": OPTAX, "eager and graph": EAGER_AND_GRAPH}
    project.write(own.get(case) or (DATA / f"cases/{case}.py").read_text())
    for detail in Detail:
        project.samebits("record", "--fix", "--detail", detail.value, "-o", detail.value, "train.py")
    project.reporting("diff", "ops", "steps").assert_identical()
    with closing(Trace(str(project.folder / "ops"))) as full, closing(Trace(str(project.folder / "steps"))) as lean:
        assert lean.streams()["main"].steps == full.streams()["main"].steps > 0
        assert not any(name.startswith(("aten.", "tf.", "jax.")) for name in lean.op_names())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "verdict", "words"),
    [
        ("w.grad = torch.ones(2); optimizer.step(); print(torch.seed())", "diverged", "samebits check train.py"),
        ("w.grad = torch.ones(2) * torch.nan; optimizer.step()", "inconclusive", "not finite"),
        ("w.data -= torch.rand(2); print('done')", "inconclusive", "saw no optimizer's step"),
    ],
)
def test_what_the_steps_do_not_show_is_never_identical(project, body, verdict, words):
    setup = "w = torch.zeros(2, requires_grad=True); optimizer = torch.optim.SGD([w])"
    project.write(f"import torch\ndef main():\n    {setup}\n    {body}\nmain()")
    for name in "ab":
        project.samebits("record", "--detail", "steps", "-o", name, "train.py")
    found = project.reporting("diff", "a", "b")
    assert found.verdict == verdict
    assert words in found.out
