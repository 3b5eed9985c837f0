"""The core among threads, forks and floating-point modes, and past 2^31 elements."""

import ctypes
import platform
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from hard_inputs import FLOATS, assert_same_bytes, hard_values

from samebits import ops
from samebits.kernels import _native, reference
from samebits.kernels.codes import STRATEGIES, Negative, Start
from samebits.kernels.cpu.rows import reduce_rows

RNG = np.random.default_rng(0)
DATA, IDS = hard_values(RNG, "wide", (60_000, 16), "float32"), RNG.integers(0, 9000, 60_000)


def test_calls_from_several_threads_at_once():
    sizes = [60_000, 50_000, 700, 31_000] * 8
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda n: ops.unsorted_segment_sum(DATA[:n], IDS[:n], 9000), sizes))
    for n, result in zip(sizes, results, strict=True):
        assert_same_bytes(result, ops.unsorted_segment_sum(DATA[:n], IDS[:n], 9000))


def test_the_gil_is_released():
    # With switching all but off, the other thread can run only while a call has let the GIL go.
    ran, go, interval = [], threading.Event(), sys.getswitchinterval()
    other = threading.Thread(target=lambda: (go.wait(), ran.append(True)))
    out = np.zeros((9000, 16), np.float32)
    other.start()
    sys.setswitchinterval(1000)
    try:
        go.set()
        released = any(reduce_rows(out, IDS, DATA, "sum", Start.KEEP, Negative.DROP) or ran for _ in range(5000))
    finally:
        sys.setswitchinterval(interval)
    other.join()
    assert released


@pytest.mark.parametrize("before", ["import samebits.ops; work()", "import torch; torch.ones(1 << 22).sum()"])
def test_a_forked_child_does_not_hang(project, before):
    project.write(f"""
        import os, signal, numpy as np
        def work():
            import samebits
            return samebits.ops.unsorted_segment_sum(np.ones((100_000, 16)), np.arange(100_000) % 5000, 5000)
        {before}
        if not os.fork():
            signal.alarm(60)
            os._exit(int(work()[0, 0]))
        print(os.waitstatus_to_exitcode(os.wait()[1]))
    """)
    assert project.call("python", "train.py").out == "20\n"


@pytest.mark.skipif(platform.machine() != "x86_64", reason="uses x86's numbers for the rounding modes")
@pytest.mark.parametrize("type_name", FLOATS)
@pytest.mark.parametrize("mode", [0x400, 0x800, 0xC00])
def test_the_callers_float_mode_is_ignored_and_left_as_found(type_name, mode, eager_threads, instruction_sets):
    libm, rng = ctypes.CDLL(None), np.random.default_rng(1)
    for kind, reduction in [("subnormal", "sum"), ("wide", "sum"), ("normal", "prod"), ("subnormal", "max")]:
        src, dst, ids = (
            hard_values(rng, kind, (40, 5), type_name),
            hard_values(rng, kind, (6, 5), type_name),
            IDS[:40] % 6,
        )
        expected = reference.reduce_rows(dst, ids, src, reduction, Start.KEEP)
        for _ in instruction_sets():
            for threads, strategy in enumerate(STRATEGIES.values(), 1):
                out = dst.copy()
                torch.set_flush_denormal(True)
                libm.fesetround(mode)
                try:
                    reduce_rows(out, ids, src, reduction, Start.KEEP, Negative.DROP, threads, b"", strategy)
                    after = float(np.float32(2.0**-126) / np.float32(2)), float(np.float32(1) / np.float32(-3))
                    reference_after = 0.0, -0.3333333432674408 if mode == 0x400 else -0.3333333134651184
                finally:
                    libm.fesetround(0)
                    torch.set_flush_denormal(False)
                assert after == reference_after
                assert_same_bytes(out, expected)


def test_contiguous_inputs_are_not_copied(framework):
    data, ids = framework(DATA), framework(IDS % 4)
    ops.unsorted_segment_sum(data, ids, 4)
    tracemalloc.start()
    ops.unsorted_segment_sum(data, ids, 4)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < IDS.nbytes / 4


@pytest.mark.parametrize("strategy", [STRATEGIES["table"], STRATEGIES["groups"]])
def test_more_than_two_billion_elements(strategy):
    # Pages that are never written are all one page of zeros.
    rows = 2**21 + 5
    data, out = np.zeros((rows, 1024), np.float16), np.zeros((3, 1024), np.float16)
    data[0, 0], data[-1, -1], data[-4, -1] = 1, 2, 4
    reduce_rows(out, np.arange(rows) % 3, data, "sum", Start.KEEP, Negative.DROP, 2, b"", strategy)
    assert (out[0, 0], out[(rows - 1) % 3, -1], out.sum()) == (1, 6, 7)


def test_more_than_two_billion_rows_and_segments():
    count = 2**31 + 7
    ids, data, out = np.zeros(count, np.int32), np.zeros(count, np.float32), np.zeros(count, np.float32)
    ids[-1], data[-2:] = 1, (3, 5)
    assert ops.unsorted_segment_sum(data, ids, 2).tolist() == [3, 5]
    reduce_rows(out, np.array([count - 1, 0, count - 1]), np.float32([1, 2, 4]), "sum", Start.KEEP, Negative.DROP)
    assert (out[0], out[-1]) == (2, 5)


def hash_by_definition(data):
    words = [int.from_bytes(data[at : at + 8], "little") for at in range(0, len(data), 8)] + [len(data)]
    total = 0
    for i, word in enumerate(words):
        z = (word + (i + 1) * 0x9E3779B97F4A7C15) % 2**64
        z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
        z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
        total += z ^ z >> 31
    return total % 2**64


def test_the_trace_hash_follows_its_definition(eager_threads, instruction_sets):
    data = np.random.default_rng(2).integers(0, 256, 3000, np.uint8)[1:]
    for _ in instruction_sets():
        for size, threads in [(0, 1), (1, 1), (8, 2), (63, 3), (64, 1), (2999, 1), (2999, 7)]:
            assert _native.hash_memory(_native.address_of(data), size, threads) == hash_by_definition(
                data[:size].tobytes()
            )
