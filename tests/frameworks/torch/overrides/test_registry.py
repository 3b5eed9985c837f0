"""One record serves every form of an op, and sets of overrides can be stacked and undone."""

import inspect
import itertools
import pkgutil
import warnings
from functools import partial
from pathlib import Path

import pytest
import torch
import torchgen
import yaml

import samebits
from samebits.base.patches import Patches
from samebits.frameworks.torch.overrides import fallbacks, registry
from samebits.frameworks.torch.overrides.alerts import ALERTS
from samebits.frameworks.torch.overrides.exact import EXACT
from samebits.frameworks.torch.overrides.fallbacks import FALLBACKS
from samebits.frameworks.torch.overrides.forms import Kind, forms_of
from samebits.frameworks.torch.overrides.override import Override

pytestmark = pytest.mark.filterwarnings("ignore:(?s).*Overriding a previously registered kernel")
ONE = torch.ones(1)


@pytest.fixture
def new_patches():
    made = []
    yield lambda: made.append(Patches()) or made[-1]
    for patches in made:
        patches.undo()


def constant(value, op="neg", takes=lambda x: True):
    return Override(op, lambda x: torch.full_like(x, value) if takes(x) else None, takes_backend=False)


def test_every_overridden_op_exists():
    assert [override.op for override in (*EXACT, *FALLBACKS, *ALERTS) if not forms_of(override.op)] == []


def test_no_overload_has_two_alerts_or_fallbacks():
    overloads = [form.overload for override in (*FALLBACKS, *ALERTS) for form in forms_of(override.op)]
    assert len(overloads) == len(set(overloads))


@pytest.mark.parametrize("override", [*EXACT, *FALLBACKS], ids=lambda override: override.op)
def test_a_kernel_takes_the_arguments_of_its_schema(override):
    packet, _, overload = override.op.partition(".")
    arguments = getattr(getattr(torch.ops.aten, packet), overload or "default")._schema.arguments
    kernel = override.kernel
    if override in FALLBACKS:
        _, function, fixed = kernel.args
        kernel = partial(pkgutil.resolve_name(f"{fallbacks.__name__}.{function}"), **fixed)
    # PyTorch leaves out the arguments that have their defaults.
    for given in (arguments, [a for a in arguments if not a.has_default_value()]):
        positional = [a for a in given if not a.kwarg_only]
        named = {a.name: None for a in given if a.kwarg_only and not a.is_out}
        inspect.signature(kernel).bind(*[None] * (override.takes_backend + len(positional)), **named)


def test_the_forms_on_a_gpu_are_those_that_the_release_took_over():
    """A CPU build has no CUDA kernels to ask about, so PyTorch's own list of them stands in."""
    listed = Path(torchgen.__file__).parent / "packaged/ATen/native/native_functions.yaml"
    functions = {f["func"].partition("(")[0]: f for f in yaml.load(listed.read_bytes(), yaml.CSafeLoader)}

    def has_cuda_kernel(name):
        function = functions.get(name, {})
        function = functions[function["structured_delegate"]] if "structured_delegate" in function else function
        return any("CUDA" in keys.split(", ") for keys in function.get("dispatch", ()))

    released = (Path(__file__).parents[3] / "data/release-1fa1b0d/torch-overrides.txt").read_text().splitlines()
    for title, overrides in [("exact", EXACT), ("refused", (*FALLBACKS, *ALERTS))]:
        today = {form.overload for o in overrides if "CUDA" in o.keys for form in forms_of(o.op)}
        wanted = {line.split()[1] for line in released if line.split()[0] == title}
        if title == "refused":
            wanted |= {
                f"{prefix}_{kind}_attention_backward"
                for prefix in ("", "_scaled_dot_product")
                for kind in ("flash", "efficient")
            }
        assert set(filter(has_cuda_kernel, today)) == set(filter(has_cuda_kernel, wanted)) != set()


def test_the_forms_come_from_the_schema():
    assert {form.overload: form.kind for form in forms_of("scatter_.value")} == {
        "scatter.value": Kind.FUNCTIONAL,
        "scatter_.value": Kind.IN_PLACE,
        "scatter.value_out": Kind.OUT,
    }
    assert {form.overload: form.destinations for form in forms_of("median.dim")} == {
        "median.dim": (),
        "median.dim_values": ("values", "indices"),
    }
    assert forms_of("no_such_op") == forms_of("neg.no_such_overload") == ()


@pytest.mark.parametrize(
    "override",
    [constant(7), Override("neg_", lambda x: x.fill_(7), takes_backend=False)],
    ids=["functional", "in place"],
)
def test_one_kernel_serves_every_form(override, new_patches):
    registry.install(new_patches(), [override])
    x, out = torch.ones(2), torch.empty(0)
    assert x.neg().tolist() == [7, 7]
    assert torch.neg(x, out=out) is out
    assert (out.tolist(), x.tolist()) == ([7, 7], [1, 1])
    assert x.neg_() is x
    assert x.tolist() == [7, 7]
    with pytest.raises(RuntimeError, match="Found dtype Long but expected Float"):
        torch.neg(x, out=torch.zeros(2, dtype=torch.int64))


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))), ids=str)
def test_sets_are_stacked_and_undone_in_any_order(order, new_patches):
    before, sets = torch._C._dispatch_dump("aten::neg"), {number: new_patches() for number in range(3)}
    for number, patches in sets.items():
        registry.install(patches, [constant(number)])
    for number in order:
        assert ONE.neg().item() == max(sets)
        sets.pop(number).undo()
    assert ONE.neg().item() == -1
    assert torch._C._dispatch_dump("aten::neg") == before


def test_a_declined_call_goes_down_the_stack(new_patches):
    registry.install(new_patches(), [constant(10, takes=lambda x: len(x) <= 2)])
    registry.install(new_patches(), [constant(20, takes=lambda x: len(x) == 1)])
    assert [torch.ones(size).neg()[0].item() for size in (1, 2, 3)] == [20, 10, -1]


def test_a_set_can_go_over_the_exact_one(new_patches):
    def total():
        return torch.zeros(1).index_add(0, torch.zeros(3, dtype=torch.int64), torch.tensor([2.0**30, 1, -(2.0**30)]))

    with samebits.deterministic():
        registry.install(patches := new_patches(), [Override("index_add_", lambda _, x, *rest: x.fill_(5))])
        assert total().item() == 5
        patches.undo()
        assert total().item() == 1
    assert total().item() == 0


def test_a_set_with_two_overrides_of_one_form_is_refused_whole(new_patches):
    with pytest.raises(ValueError, match="two overrides of aten::neg"):
        registry.install(new_patches(), [constant(1), constant(2, "neg.out")])
    assert ONE.neg().item() == -1


def test_another_librarys_kernel_over_ours_outlives_it(new_patches):
    before = torch._C._dispatch_dump("aten::neg")
    registry.install(ours := new_patches(), [constant(7)])
    with torch.library._scoped_library("aten", "IMPL") as theirs, warnings.catch_warnings():
        below = torch.library.get_kernel("aten::neg", "CPU")
        theirs.impl("neg", lambda keys, x: below.call_boxed(keys, x) + 100, "CPU", with_keyset=True)
        assert ONE.neg().item() == 107
        ours.undo()
        assert ONE.neg().item() == 99
        registry.install(ours, [constant(8)])
        assert ONE.neg().item() == 8
        ours.undo()
        assert ONE.neg().item() == 99
    assert ONE.neg().item() == -1
    registry.install(ours, [])
    ours.undo()
    assert torch._C._dispatch_dump("aten::neg") == before
