"""What each release offered and stored still works. The samples in tests/data/release-* were made by that release."""

import json
import pickle
import re
import runpy
import shutil
import sys

import numpy as np
import pytest
import torch
from command_line import DATA

import samebits

RELEASE = DATA / "release-1fa1b0d"
SURFACE = json.loads((RELEASE / "surface.json").read_text())


def load(name):
    return pickle.loads((RELEASE / f"pickles/{name}.pickle").read_bytes())


def test_every_public_function_takes_the_arguments_that_it_took():
    today = runpy.run_path(RELEASE / "surface.py")["functions"]()
    for name, released in SURFACE["functions"].items():
        positional = [parameter for parameter in released if parameter[1] != "KEYWORD_ONLY"]
        assert today[name][: len(positional)] == positional, name
        assert all(parameter in today[name] for parameter in released), name
        added = [parameter for parameter in today[name] if parameter not in released]
        assert all(default is not None or kind.startswith("VAR_") for _, kind, default in added), name


def test_every_command_has_the_options_that_it_had():
    today = runpy.run_path(RELEASE / "surface.py")["options"]()
    assert {name: today.get(name) for name in SURFACE["options"]} == SURFACE["options"]


@pytest.mark.parametrize(
    ("part", "seed"),
    [
        ("python", 0),
        ("python", 12345678901234),
        ("torch", 0),
        pytest.param("torch", 12345678901234, marks=pytest.mark.slow),
        pytest.param("tensorflow", 0, marks=pytest.mark.slow),
        pytest.param("tensorflow", 12345678901234, marks=pytest.mark.slow),
    ],
)
def test_a_script_draws_the_numbers_that_it_drew(project, part, seed):
    if part == "torch" and sys.version_info >= (3, 14):
        pytest.skip("the stored script needs workers that are forked by default")
    finished = project.samebits("run", "--seed", seed, RELEASE / "draws.py", part)
    drawn, released = finished.out, (RELEASE / f"draws-{part}-{seed}.txt").read_text()
    if sys.version_info < (3, 11):
        # Python hashed strings in another way then.
        drawn, released = (re.sub(r"hash \d+", "hash", text) for text in (drawn, released))
    assert drawn == released, finished.err


def test_a_pickled_function_is_todays():
    for path, function in load("functions").items():
        owner = samebits if path.count(".") == 1 else getattr(samebits, path.split(".")[1])
        assert function is getattr(owner, path.rpartition(".")[2]), path


@pytest.mark.skipif(np.lib.NumpyVersion(np.__version__) < "1.26.1", reason="cannot read the pickles of NumPy 2")
def test_pickled_results_open_whole():
    record, text = load("record")
    assert type(record) is type(samebits.enable_determinism())
    assert str(record) == text
    for name, kind in [("kthvalue", np.ndarray), ("median", torch.Tensor)]:
        selected = load(name)
        assert type(selected) is type(samebits.ops.kthvalue([1], 1))
        assert (type(selected.values), selected.values.tolist(), selected.indices.tolist()) == (kind, [2.0], [2])
    assert type(load("determinant")) is type(samebits.tfops.log_matrix_determinant(np.eye(2)))
    assert [float(part) for part in load("determinant")] == [1, 0]


def test_a_checkpoint_that_holds_a_record_is_allowed_by_its_class():
    with torch.serialization.safe_globals([type(samebits.enable_determinism())]):
        assert str(torch.load(RELEASE / "record.pt")["record"]).startswith("Set:")


def test_searching_every_module_for_a_name_imports_nothing(project):
    project.write("""
        import importlib.util, sys, samebits
        found = [m.__name__ for m in sys.modules.values() for name in ("patch", "Record") if hasattr(m, name)]
        print("torch" in sys.modules, importlib.util.find_spec("samebits.control").name)
    """)
    assert project.call("python", "train.py").out == "False samebits.control\n"


def test_pickled_errors_keep_their_types():
    assert type(load("refusal")) is samebits.NondeterministicError
    with samebits.deterministic(), pytest.raises(IndexError) as raised:
        torch.zeros(2).index_add_(0, torch.tensor([2, 2]), torch.ones(2))
    assert (type(load("range-error")), load("range-error").args) == (raised.type, raised.value.args)


def test_a_pickled_block_keeps_its_seed_and_settings():
    with load("block"):
        assert torch.initial_seed() == 7
        assert torch.is_deterministic_algorithms_warn_only_enabled()
        with pytest.raises(samebits.NondeterministicError):
            torch.zeros(2).put_(torch.tensor([0, 0]), torch.ones(2))


@pytest.mark.parametrize("name", ["new-sum", "used-sum"])
def test_a_pickled_gradient_sum_still_sums(name):
    weight, total = load(name)
    for value in (2.0**30, 1.0, -(2.0**30)):
        weight.grad = torch.full((2,), value)
        total.add()
    total.finish()
    assert weight.grad.tolist() == [1, 1]


def test_a_pickle_opens_in_a_process_that_has_not_imported_samebits(project):
    project.write("""
        import pickle, sys
        record, text = pickle.load(open(sys.argv[1], "rb"))
        print(str(record) == text, "torch" in sys.modules)
    """)
    assert project.call("python", "train.py", RELEASE / "pickles/record.pickle").out == "True False\n"


def test_the_operators_in_exported_graphs_keep_their_schemas():
    assert samebits.distributed.all_reduce
    samebits.ops.unsorted_segment_sum(torch.ones(1), [0], 1)
    for schema in (RELEASE / "torch-operators.txt").read_text().splitlines():
        name = schema.removeprefix("samebits::").partition("(")[0]
        assert str(getattr(torch.ops.samebits, name).default._schema) == schema


def test_the_json_report_keeps_every_key_and_value(project):
    def holds(today, released):
        if isinstance(released, dict):
            return all(key in today and (key == "advice" or holds(today[key], part)) for key, part in released.items())
        return today == (pytest.approx(released) if isinstance(released, float) else released)

    shutil.copytree(DATA / "format-1", project.folder, dirs_exist_ok=True)
    report = project.reporting("diff", "fixed.trace", "seed-1.trace").report
    assert holds(report, json.loads((RELEASE / "report.json").read_text())), report
