"""What only a real GPU can show: races, streams, synchronizations, graphs and memory."""

import warnings

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hard_inputs import as_numpy, assert_same_bytes, hard_values

import samebits
from samebits import ops
from samebits.frameworks.torch.backends.memory import tensor_from
from samebits.frameworks.torch.tracing.tracer import Tracer
from samebits.kernels.triton.launch import raw
from samebits.trace import format
from samebits.trace.recorder import Recorder
from samebits.trace.stream import Stream

pytestmark = pytest.mark.filterwarnings("ignore:.*(beta|deprecated|prototype)", "error:samebits")
REPEATS = 100
# Rows, width, segments, and the share of the rows that go to one segment.
SHAPES = {
    "cold narrow": (1_000_000, 1, 100_000, 0),
    "hot narrow": (300_000, 2, 3, 0.9),
    "sparse narrow": (100_000, 1, 5_000_000, 0.3),
    "cold wide": (100_000, 32, 20_000, 0),
    "hot wide": (100_000, 16, 300_000, 0.7),
}
each_shape = pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)


def inputs(shape, kind="wide", type_name="float32"):
    rows, width, segments, hot = shape
    rng = np.random.default_rng(0)
    ids = np.where(rng.random(rows) < hot, 1, rng.integers(0, segments, rows))
    dst, src = (hard_values(rng, kind, (count, width), type_name) for count in (segments, rows))
    return [tensor_from(x) for x in (dst, ids, src)]


def add(dst, ids, src):
    return dst.index_add(0, ids, src)


def assert_repeats_the_cpu(call, tensors, device, shuffled=True):
    samebits.enable_determinism()
    expected = raw(call(*tensors)).to(device)
    dst, ids, src = (x.to(device) for x in tensors)
    for repeat in range(REPEATS):
        assert torch.equal(raw(call(dst, ids, src)), expected), f"repeat {repeat}"
        if shuffled:
            order = torch.randperm(len(ids), device=device)
            ids, src = ids[order], src[order]


def test_pytorchs_own_atomics_differ_on_these_inputs(device):
    tensors = [x.to(device) for x in inputs(SHAPES["hot wide"], "normal")]
    assert len({as_numpy(add(*tensors)).tobytes() for _ in range(20)}) > 1


@each_shape
@pytest.mark.parametrize("kind", ["normal", "wide", "ties", "cancelling", "subnormal", "not-finite"])
def test_float32_sums(kind, shape, device):
    assert_repeats_the_cpu(add, inputs(shape, kind), device)


@each_shape
@pytest.mark.parametrize("type_name", ["float16", "bfloat16", "float64", "int32"])
def test_sums_of_other_types(type_name, shape, device):
    assert_repeats_the_cpu(add, inputs(shape, "wide", type_name), device)


@each_shape
@pytest.mark.parametrize("reduce", ["prod", "mean", "amax"])
def test_other_reductions(reduce, shape, device):
    dst, ids, src = inputs(shape, "normal")
    tensors = dst, ids, torch.exp(0.01 * src)
    assert_repeats_the_cpu(lambda dst, ids, src: dst.index_reduce(0, ids, src, reduce), tensors, device)


@each_shape
def test_the_last_write_wins(shape, device):
    assert_repeats_the_cpu(lambda dst, ids, src: dst.index_copy(0, ids, src), inputs(shape), device, shuffled=False)


def test_the_first_of_equal_values_wins(device):
    def call(dst, ids, src):
        return src.round().median(0).indices

    assert_repeats_the_cpu(call, inputs(SHAPES["hot wide"], "normal"), device, shuffled=False)


def synchronizations(call):
    call()
    torch.cuda.set_sync_debug_mode("warn")
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            call()
    finally:
        torch.cuda.set_sync_debug_mode("default")
    return sum("synchronizing CUDA operation" in str(warning.message) for warning in caught)


@each_shape
def test_only_the_index_check_waits_for_the_device(shape, device):
    dst, ids, src = (x.to(device) for x in inputs(shape))
    samebits.enable_determinism()
    assert synchronizations(lambda: add(dst, ids, src)) == 1
    assert synchronizations(lambda: ops.index_add(dst, 0, ids, src)) == 1
    assert synchronizations(lambda: ops.unsorted_segment_sum(src, ids, len(dst))) == 1
    assert synchronizations(lambda: src.median(0)) == 0
    assert synchronizations(lambda: src.index_put((src > 0,), torch.tensor(0.0))) == 0
    rows = F.embedding(ids, dst.requires_grad_())
    with torch.autograd.set_multithreading_enabled(False):
        assert synchronizations(lambda: rows.backward(src, retain_graph=True)) == 0


def test_tracing_waits_for_no_op(device, tmp_path):
    format.create(path := str(tmp_path / "trace"))
    recorder, x = Recorder(path, "main"), torch.ones(100, device=device, requires_grad=True)
    recorder.flush_at = 2**63
    with Tracer(Stream(recorder, "main", False)), torch.no_grad():
        assert synchronizations(lambda: [x.mul_(1.5).sin() for _ in range(50)]) == 0
    assert len(recorder.pending["ops"]) == 200
    recorder.finish()


@pytest.mark.parametrize("shape", ["cold narrow", "cold wide"])
def test_the_current_stream_is_used(shape, device):
    tensors = inputs(SHAPES[shape])
    samebits.enable_determinism()
    dst, ids, src = (x.to(device) for x in tensors)
    add(dst, ids, src)
    late = torch.zeros_like(src)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        # A kernel on any other stream would read the zeros.
        torch.cuda._sleep(200_000_000)
        assert_same_bytes(add(dst, ids, late.copy_(src)), add(*tensors))


@pytest.mark.parametrize("shape", ["sparse narrow", "hot wide"])
def test_a_cuda_graph_replays_on_new_and_harder_inputs(shape, device):
    samebits.enable_determinism()
    static = [x.to(device) for x in inputs(SHAPES[shape], "normal")]
    add(*static)
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = add(*static)
    for kind in ("wide", "cancelling"):
        tensors = inputs(SHAPES[shape], kind)
        for place, tensor in zip(static, tensors, strict=True):
            place.copy_(tensor)
        graph.replay()
        assert_same_bytes(result, add(*tensors))


@pytest.mark.parametrize("accumulate", [False, True])
def test_scratch_memory_follows_the_input_and_offsets_pass_two_billion(accumulate, device):
    dst = torch.zeros(3 << 30, dtype=torch.float16, device=device)
    index, source = torch.arange(1000, device=device) * -3_000_000, torch.ones(1000, dtype=dst.dtype, device=device)
    samebits.enable_determinism()
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    dst.put_(index, source, accumulate)
    assert torch.cuda.max_memory_allocated() - before < 1 << 20
    assert torch.equal(dst.take(index), source)


def test_a_compiled_model_gets_the_cpus_gradient(device):
    def gradient(dst, ids, src):
        return torch.autograd.grad(torch.compile(F.embedding)(ids, dst.requires_grad_()), dst, src)[0]

    tensors = inputs(SHAPES["cold wide"])
    samebits.enable_determinism()
    expected = ops.unsorted_segment_sum(tensors[2], tensors[1], len(tensors[0]))
    assert_same_bytes(gradient(*(x.to(device) for x in tensors)), expected)
