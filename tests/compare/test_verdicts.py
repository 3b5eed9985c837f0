"""Each kind of change gets its verdict, step, module and cause. The labels are model-labelled."""

import json
import re
from pathlib import Path

import pytest
from comparing import compare, edited

PAIRS = Path(__file__).parents[1] / "data/pairs"
KEYS = "verdict", "joined_at", "module", "step", "cause"
# Each comparison takes a second or more, so only these are tried in every run of the tests.
QUICK = (
    "rounding, then a real change",
    "resume without",
    "validating",
    "the LSTM without",
    "the same through",
    "other data",
)


def marks_of(name):
    return [] if name.startswith(QUICK) else [pytest.mark.slow]


@pytest.mark.parametrize(
    "pair",
    [pytest.param(x, id=x["name"], marks=marks_of(x["name"])) for x in json.loads((PAIRS / "pairs.json").read_text())],
)
def test_a_pair_of_the_design(pair):
    found = compare((PAIRS / pair["script"]).read_text(), pair["edits"], pair["args"])
    assert {key: found.get(key) for key in KEYS if key in pair} == {key: pair[key] for key in KEYS if key in pair}


SCRIPT = """
import copy, math, random
import numpy as np
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(2, 4, 3, padding=1)
        self.norm = nn.BatchNorm2d(4)
        self.drop = nn.Dropout(0.25)
        self.lstm = nn.LSTM(12, 6, batch_first=True, bidirectional=True)
        self.gru = nn.GRU(12, 5, batch_first=True)
        self.head = nn.Linear(5, 3)

    def features(self, x):
        return F.max_pool2d(F.relu(self.norm(self.conv(x))), 2)

    def forward(self, x):
        y = self.features(x)
        y = self.drop(y).permute(0, 2, 1, 3).flatten(2)
        y = self.gru(self.lstm(y)[0])[0]
        return self.head(y[:, -1] * 0.3)

torch.manual_seed(0)
random.seed(0)
np.random.seed(0)
data, labels = torch.randn(64, 2, 6, 6), torch.randint(3, (64,))
model = Net()
optimizer = torch.optim.SGD(model.parameters(), 0.1, momentum=0.9)
schedule = torch.optim.lr_scheduler.StepLR(optimizer, 2, 0.5)
for step in range(4):
    x, y = data[8 * step : 8 * step + 8], labels[8 * step : 8 * step + 8]
    loss = F.cross_entropy(model(x), y)
    optimizer.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 0.1)
    optimizer.step()
    schedule.step()
    # after the step
"""
ROUNDED = "y[:, -1] * 0.3", "y[:, -1] / (10 / 3)"
SGD, ADAM = "SGD(model.parameters(), 0.1, momentum=0.9", "Adam(model.parameters(), 0.01"
SAVE = "saved = copy.deepcopy((model.state_dict(), optimizer.state_dict(), schedule.state_dict()))"
RELOAD = f"""if step == 1:
        {SAVE}
        with torch.random.fork_rng():
            model = Net()
        optimizer = torch.optim.{SGD})
        schedule = torch.optim.lr_scheduler.StepLR(optimizer, 2, 0.5)
        model.load_state_dict(saved[0])
        optimizer.load_state_dict(saved[1])
        schedule.load_state_dict(saved[2])"""
THROUGH_A_FILE = SAVE, f"{SAVE}; torch.save(saved, 'c.pt'); saved = torch.load('c.pt')"
EMBEDDING = [
    ("model = Net()", "model = nn.Sequential(nn.Embedding(8, 3), nn.Flatten(), nn.Linear(216, 3))"),
    ("torch.randn(64, 2, 6, 6)", "torch.randint(8, (64, 72))"),
    ("nn.utils.clip_grad_norm_(model.parameters(), 0.1)", "pass"),
]
BY_NUMPY = "data[8 * step : 8 * step + 8]", "data[np.random.permutation(64)[:8].tolist()]"


def case(name, edits, verdict, base=(), **expected):
    return pytest.param(base, edits, {"verdict": verdict, **expected}, id=name, marks=marks_of(name))


CASES = [
    case("recomputation", [("self.features(x)", "checkpoint(self.features, x, use_reentrant=False)")], "same"),
    case("parameters in another order", [("SGD(model.parameters()", "SGD([*model.parameters()][::-1]")], "same"),
    case("a number as a tensor", [("* 0.3)", "* torch.tensor(0.3))")], "same"),
    case(
        "twice the loss at half the rate",
        [("loss.backward()", "(2 * loss).backward()"), ("s(), 0.1, m", "s(), 0.05, m"), ("s(), 0.1)", "s(), 0.2)")],
        "same",
        base=[("nn.utils.clip_grad_norm_", "nn.utils.clip_grad_value_")],
    ),
    case(
        "channels last",
        [("= Net()", "= Net().to(memory_format=torch.channels_last)")],
        "rounding",
        base=[("self.drop(y)", "y")],
        step=0,
    ),
    case(
        "the LSTM without oneDNN",
        [("    loss = F", "    with torch.backends.mkldnn.flags(False): loss = F")],
        "rounding",
    ),
    case("autocast", [("    loss = F", "    with torch.autocast('cpu'): loss = F")], "rounding", module="conv"),
    case("a fused optimizer", [(ADAM, f"{ADAM}, fused=True")], "rounding", base=[(SGD, ADAM)]),
    case(
        "a loss that is scaled by its own value",
        [ROUNDED],
        "rounding",
        base=[("loss.backward()", "(loss / loss.item()).backward()")],
    ),
    case("padding", [("padding=1", "padding=1, padding_mode='reflect'")], "different", module="conv", cause="formula"),
    case(
        "a norm's eps", [("2d(4)", "2d(4, 1.001e-5)")], "different", module="norm", arguments={"eps": [1e-5, 1.001e-5]}
    ),
    case("a rate of dropout", [("0.25", "0.2")], "different", module="drop", cause="argument"),
    case("dropout left out", [("self.drop(y)", "y")], "different", module="drop", step=0),
    case("evaluation mode", [("# after the step", "model.eval()")], "different", module="norm", step=1),
    case("the first state and not the last", [("y[:, -1]", "y[:, 0]")], "different", cause="formula", line=25),
    case("a transposed input", [("permute(0, 2, 1, 3)", "permute(0, 3, 1, 2)")], "different", cause="formula", step=0),
    case(
        "a detached branch",
        [("y = self.features(x)", "y = self.features(x); y = (y + y.detach()) / 2")],
        "different",
        step=0,
    ),
    case("a frozen layer", [("= Net()", "= Net(); model.conv.weight.requires_grad_(False)")], "different", step=0),
    case("gradients that are never cleared", [("    optimizer.zero_grad()\n", "")], "different", step=1),
    case("the bound of clipping", [("s(), 0.1)", "s(), 0.1001)")], "different", cause="argument"),
    case("label smoothing", [("(x), y)", "(x), y, label_smoothing=0.01)")], "different", cause="formula", line=36),
    case("momentum", [("0.9", "0.8")], "different", arguments={"momentum": [0.9, 0.8]}),
    case("another optimizer", [(SGD, "Adam(model.parameters(), 0.1")], "different", cause="formula", step=0),
    case(
        "another seed", [("model = Net()", "torch.manual_seed(1); model = Net()")], "different", cause="initial-weights"
    ),
    case("a wider layer", [("GRU(12, 5", "GRU(12, 7"), ("Linear(5", "Linear(7")], "different", cause="initial-weights"),
    case(
        "other data",
        [("data[8 * step : 8 * step + 8]", "data[8 * (step % 2) :][:8]")],
        "different",
        cause="data",
        step=2,
    ),
    case(
        "other labels",
        [("labels[8 * step : 8 * step + 8]", "labels[8 * step :][:8].flip(0)")],
        "different",
        cause="data",
    ),
    case(
        "data that NumPy changes in place",
        [("# after the step", "data.numpy()[16] *= 1.01")],
        "different",
        step=2,
    ),
    case(
        "a draw for a log",
        [("# after the step", "print(torch.rand(3))")],
        "different",
        cause="rng-position",
        module="drop",
        step=1,
        origin={"file": "b.py", "line": 42},
    ),
    case(
        "a draw from NumPy",
        [("# after the step", "np.random.rand()")],
        "different",
        base=[BY_NUMPY],
        cause="rng-position",
    ),
    case(
        "rounding, and a schedule that differs from step 50",
        [ROUNDED, ("optimizer, 50, 0.5", "optimizer, 50, 0.5005")],
        "different",
        base=[("range(4)", "range(52)"), ("8 * step", "8 * (step % 8)"), ("optimizer, 2,", "optimizer, 50,")],
        step=50,
        cause="argument",
    ),
    case(
        "rounding, and later a new term",
        [ROUNDED, ("loss.backward()", "(loss * (1 + 1e-3 * (step > 1)) ).backward()")],
        "different",
        base=[("s(), 0.1)", "s(), 99)")],
        step=2,
    ),
    case("a resume in one process", [("# after the step", RELOAD)], "same", joined_at=2),
    case("a resume with other rounding", [("# after the step", RELOAD), ROUNDED], "rounding", joined_at=2),
    case("the same through a file", [("# after the step", RELOAD), THROUGH_A_FILE, ROUNDED], "rounding", joined_at=2),
    case(
        "a resume in one process without the optimizer",
        [("# after the step", RELOAD), ("optimizer.load_state_dict(saved[1])", "pass")],
        "different",
        joined_at=2,
        cause="optimizer-state",
        lost=["the optimizer's state", "the schedule"],
    ),
    case(
        "a resume without the schedule",
        [
            ("# after the step", RELOAD.replace("step == 1", "step == 0")),
            ("schedule.load_state_dict(saved[2])", "pass"),
        ],
        "different",
        joined_at=1,
        step=2,
        lost=["the schedule"],
    ),
    case("a sparse gradient", [("8, 3)", "8, 3, sparse=True)")], "rounding", base=EMBEDDING),
    case(
        "a resume without a state that is carried along",
        [("# after the step", RELOAD + "\n        carried = 0")],
        "different",
        base=[
            ("model = Net()", "model, carried = Net(), 0"),
            ("(model(x), y)", "(z := model(x) + carried, y); carried = z.detach()"),
        ],
        lost=["a value that is carried from step to step"],
    ),
    case(
        "images that are flipped at random",
        [("# after the step", "random.random()")],
        "different",
        base=[
            (
                "    loss = F",
                "    x = torch.stack([each.flip(2) if random.random() < 0.5 else each for each in x])\n    loss = F",
            )
        ],
        cause="rng-position",
        step=1,
    ),
    case("a constant of seven digits", [("* 0.3)", "* 0.30000003)")], "inconclusive", cause="argument"),
]


@pytest.mark.parametrize(("base", "edits", "expected"), CASES)
def test_a_change_to_a_convolutional_and_recurrent_model(base, edits, expected):
    found = compare(edited(SCRIPT, base), edits)
    assert {key: found.get(key) for key in expected} == expected, json.dumps(found)


AVERAGED = [
    ("model = Net()", "model = Net(); average = copy.deepcopy(model)"),
    ("# after the step", "average.head.weight.data.lerp_(model.head.weight.data, 0.5)"),
]


@pytest.mark.parametrize(
    ("base", "edits", "verdict", "warned_of"),
    [
        ([], [("2d(4)", "2d(4, momentum=0.1001)"), ("self.norm", "self.bn")], "same", "step 0, .*: bn.running_"),
        pytest.param(
            AVERAGED, [("data, 0.5)", "data, 0.4)")], "same", "step 1, .*: head.weight$", marks=pytest.mark.slow
        ),
        pytest.param([], [*AVERAGED, ROUNDED, ("self.norm", "self.bn")], "rounding", "^$", marks=pytest.mark.slow),
        pytest.param([], [("# after the step", RELOAD), THROUGH_A_FILE], "same", "^$", marks=pytest.mark.slow),
    ],
)
def test_values_that_no_optimizer_updates_get_a_warning_if_they_differ(base, edits, verdict, warned_of):
    found = compare(edited(SCRIPT, base), edits)
    assert found["verdict"] == verdict and re.search(warned_of, "".join(found["warnings"]))
