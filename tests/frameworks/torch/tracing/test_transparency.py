"""A traced program computes the same bits, and raises the same errors, as an untraced one."""

import copy
import io
import re
import warnings
from contextlib import nullcontext, suppress
from functools import partial

import pytest
import torch
from torch import nn
from torch.autograd import forward_ad
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.checkpoint import checkpoint, create_selective_checkpoint_contexts


@torch.inference_mode()
def shown(value):
    if not isinstance(value, torch.Tensor):
        return repr(value)
    dense = value.detach().to_dense().resolve_conj().resolve_neg()
    packed = torch.empty(dense.shape, dtype=dense.dtype).copy_(dense)
    return dense.dtype, dense.shape, dense.stride(), packed.view(-1).view(torch.uint8).numpy().tobytes()


def outcome(call, block):
    """The bits of what a seeded call returns, or the start of its error."""
    torch.manual_seed(0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            with block:
                result = call()
        except Exception as error:
            return type(error), str(error)[:60]
    return [shown(leaf) for leaf in tree_leaves(result)]


def gradients(function, *inputs, twice=False):
    inputs = [x.requires_grad_() for x in inputs]
    first = torch.autograd.grad(function(*inputs).sin().sum(), inputs, create_graph=twice)
    return (first, torch.autograd.grad(sum(x.sin().sum() for x in first), inputs)) if twice else first


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(6, 8), nn.BatchNorm1d(8), nn.ReLU())

    def forward(self, x):
        return self.layers(x.view(x.size(0), -1)) * 2 / x.shape[1]


def jit_trace():
    def function(x):
        rows = torch.empty(x.shape[0], 3)
        rows[:] = x.view(x.size(0), -1)[:, :3] * 2
        return rows + torch.arange(x.size(1)) // 2

    made = [torch.jit.trace(f, torch.randn(4, 3, 2)) for f in (function, Net().eval())]
    torch.jit.save(made[1], saved := io.BytesIO())
    made.append(torch.jit.freeze(torch.jit.load(io.BytesIO(saved.getvalue()))))
    return [(f(torch.randn(5, 3, 2)), [node.kind() for node in f.inlined_graph.nodes()]) for f in made]


def onnx_graph():
    graph = torch.onnx.utils._model_to_graph(Net().eval(), (torch.randn(4, 3, 2),))[0]
    return [node.kind() for node in graph.nodes()]


def jit_script():
    model = torch.jit.script(Net())
    return [gradients(model, torch.randn(4, 3, 2)) for _ in range(3)]


def export():
    class Values(nn.Module):
        def forward(self, a, b):
            return torch.linalg.svdvals(a @ b).prod()

    inputs = torch.randn(3, 9, 9), torch.randn(1, 9, 9)
    program = torch.export.export(Values(), inputs, dynamic_shapes=({0: torch.export.Dim("n", min=2)}, None))
    return program.module()(*inputs), program.graph_module.code, program.run_decompositions().graph_module.code


def transforms():
    def f(x):
        return (x.sin() * x).prod()

    x = torch.randn(20)
    batched = torch.vmap(torch.func.grad(f))(torch.randn(3, 20))
    normalized = torch.func.jvp(nn.LayerNorm(20), (x,), (x.cos(),))
    return batched, normalized, torch.func.hessian(f)(x), torch.autograd.functional.hessian(f, x, vectorize=True)


def forward_mode():
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(forward_ad.make_dual(torch.randn(9, 30), torch.randn(9, 30)).prod(1)).tangent


def checkpoints():
    selective = partial(create_selective_checkpoint_contexts, [torch.ops.aten.addmm.default])
    options = {"use_reentrant": True}, {"use_reentrant": False}, {"use_reentrant": False, "context_fn": selective}
    model, x = nn.Sequential(nn.Linear(8, 8), nn.Dropout(0.01)), torch.randn(4, 8, requires_grad=True)
    for option in options:
        checkpoint(lambda x: model(x).prod(1), x, **option).sum().backward()
    return x.grad


def stale_backward(optimizer):
    weight = torch.randn(3, requires_grad=True)
    loss = (weight * weight).sum()
    loss.backward(retain_graph=True)
    optimizer([weight], lr=0.1, foreach=True).step()
    try:
        loss.backward()
    except RuntimeError as error:
        return "modified by an inplace operation" in str(error), weight._version
    return False


def phase_of_eigenvectors():
    matrix = torch.randn(4, 4, dtype=torch.complex64, requires_grad=True)
    with pytest.raises(RuntimeError, match="eigenvectors in the complex case"):
        torch.linalg.eigh(matrix).eigenvectors.imag.sum().backward()
    # The modes are back after an error in a node.
    return torch.linalg.svdvals(matrix.detach())


@torch.library.custom_op("test::squared", mutates_args=())
def squared(x: torch.Tensor) -> torch.Tensor:
    return x @ x


def autocast():
    x = torch.randn(8, 8)
    with torch.autocast("cpu"):
        inverses = torch.linalg.pinv(x), torch.pinverse(x)
        return squared(x), inverses, gradients(nn.Bilinear(8, 8, 2), x, x.clone()), torch.cdist(torch.randn(30, 8), x)


def inference():
    x, model = torch.randn(8, 8), nn.GRU(8, 8)
    with torch.inference_mode(), torch.autocast("cpu"):
        return torch.einsum("ij,kj", x, x), model(x), torch.linalg.pinv(x), torch.pinverse(x), x.svd().S


def nested():
    rows = torch.nested.nested_tensor([torch.randn(2, 4), torch.randn(3, 4)], layout=torch.jagged, requires_grad=True)
    nn.Linear(4, 4)(rows).values().sum().backward()
    return rows.grad.values()


def quantized():
    model = torch.ao.quantization.quantize_dynamic(nn.Sequential(nn.Linear(8, 8)))
    return copy.deepcopy(model)(torch.randn(2, 8))


PROGRAMS = {
    "svdvals": lambda: torch.linalg.svdvals(torch.randn(40, 40)),
    "eigvalsh": lambda: torch.linalg.eigvalsh(torch.randn(40, 40), "U"),
    "eigvals": lambda: torch.linalg.eigvals(torch.randn(200, 200)),
    "norms": lambda: [torch.linalg.matrix_norm(torch.randn(9, 9), kind) for kind in (2, "nuc")],
    "a batch of one": lambda: [torch.randn(a, 1, 300) @ torch.randn(b, 300, 7) for a, b in ((9, 1), (1, 9))],
    "prod": lambda: gradients(lambda x: x.prod() + x.prod(1), torch.randn(9, 3)),
    "cumprod": lambda: gradients(lambda x: x.cumprod(0), torch.randn(9), twice=True),
    "det": lambda: gradients(torch.det, torch.randn(5, 5), twice=True),
    "masked_fill": lambda: gradients(lambda x, v: x * x.masked_fill(x > 0, v), torch.randn(999), torch.randn(())),
    "stale SGD": partial(stale_backward, torch.optim.SGD),
    "stale Adam": partial(stale_backward, torch.optim.Adam),
    "fx": lambda: torch.fx.symbolic_trace(Net())(torch.randn(4, 3, 2)),
    **{
        program.__name__: program
        for program in (jit_trace, onnx_graph, jit_script, transforms, forward_mode, checkpoints, autocast)
    },
    **{program.__name__: program for program in (phase_of_eigenvectors, inference, nested, quantized)},
}


@pytest.mark.parametrize(
    "program",
    [*(pytest.param(call, id=name) for name, call in PROGRAMS.items()), pytest.param(export, marks=pytest.mark.slow)],
)
def test_a_program_keeps_its_bits(traced, program):
    plain = outcome(program, nullcontext())
    assert isinstance(plain, list), plain
    assert outcome(program, traced()) == plain


def test_a_stale_backward_pass_raises(traced):
    with traced():
        assert stale_backward(torch.optim.AdamW) == (True, 2)


def calls_of(op, sample):
    """Ways to call an op of PyTorch's catalogue on copies of a sample."""

    def call(function, derivatives=0, is_cast=False):
        def copied(x):
            return x.detach().clone().requires_grad_(x.requires_grad and derivatives > 0)

        args, kwargs = tree_map_only(torch.Tensor, copied, ((sample.input, *sample.args), sample.kwargs))
        inputs = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
        with torch.autocast("cpu", enabled=is_cast):
            results = [function(*args, **kwargs)]
        for left in reversed(range(derivatives)):
            outputs = [x for x in tree_leaves(results[-1]) if isinstance(x, torch.Tensor) and x.requires_grad]
            if outputs and (wanted := [x for x in inputs if x.requires_grad]):
                given = [torch.randn_like(x) for x in outputs]
                results.append(torch.autograd.grad(outputs, wanted, given, allow_unused=True, create_graph=left > 0))
        return results, inputs, [x._version for x in inputs]

    def forward():
        def dual(x):
            return forward_ad.make_dual(x.detach().clone(), torch.randn_like(x)) if x.requires_grad else x.clone()

        with forward_ad.dual_level():
            args, kwargs = tree_map_only(torch.Tensor, dual, ((sample.input, *sample.args), sample.kwargs))
            return tree_map_only(torch.Tensor, lambda x: forward_ad.unpack_dual(x).tangent, op.op(*args, **kwargs))

    # These tangents are the exception that docs/check.md names.
    if op.supports_forward_ad and not re.search("(batch|layer|group|instance)_norm", op.name):
        yield forward
    yield from (partial(call, op.op, derivatives) for derivatives in (0, 1, 2))
    yield partial(call, op.op, is_cast=True)
    yield partial(call, torch.inference_mode()(op.op), is_cast=True)
    if op.inplace_variant:
        yield partial(call, op.inplace_variant)


@pytest.mark.slow
def test_every_op_of_pytorchs_catalogue_keeps_its_bits_and_errors(project):
    """The catalogue changes PyTorch's flags as it is imported, so it gets a process of its own."""
    project.write(f"""
        import runpy
        print(runpy.run_path({__file__!r})["ops_that_tracing_changes"]())
    """)
    finished = project.call("python", "train.py")
    assert finished.out.splitlines()[-1:] == ["[]"], finished.err


def ops_that_tracing_changes():
    from torch.testing._internal.common_methods_invocations import op_db

    from samebits.base.patches import Patches
    from samebits.frameworks.torch.tracing import hooks
    from samebits.trace import format
    from samebits.trace.recorder import Recorder
    from samebits.trace.stream import Stream

    format.create("a.trace")
    stream = Stream(Recorder("a.trace", "main"), "main", daemon=False)
    hooks.install(Patches())
    hooks.install_for_ops(Patches())
    torch.set_num_threads(1)
    changed = set()
    # `lstsq` does not repeat by itself.
    for op in (op for op in op_db if "empty" not in op.name and op.name != "linalg.lstsq"):
        for dtype in {torch.float32, torch.complex64} & op.supported_dtypes("cpu"):
            samples = list(op.sample_inputs("cpu", dtype, requires_grad=op.supports_autograd))
            samples = samples[:: len(samples) // 3 + 1]
            with suppress(TypeError):
                samples += [case.sample_input for case in op.error_inputs("cpu") if dtype is torch.float32]
            for call in (call for sample in samples for call in calls_of(op, sample)):
                if outcome(call, nullcontext()) != outcome(call, hooks.tracing_thread(stream)):
                    changed.add(op.name)
    return sorted(changed)
