"""The calls of portable mode's primitives that `compile_kernels.py` compiles, and what their PTX may hold."""

import re

import torch

from samebits.frameworks.torch.overrides.portable.devices.primitives import Primitives
from samebits.frameworks.torch.overrides.portable.values import REAL
from samebits.kernels.portable.formulas import DOUBLE_FORMULAS, FORMULAS

# Flushing, approximating, tensor cores, float atomics, and arithmetic that names no rounding and so may yet be fused.
FORBIDDEN = re.compile(
    r"\S*(\.ftz|\.approx|div\.full|\b(w|wg)?mma\.|tf32|\bmad\.r|(atom|red)\S*\.f\d|\b(add|sub|mul)\.f\d)\S*"
)


def check(kernel, binary):
    """No instruction is inexact, and each FMA is one that was written."""
    ptx = re.sub(r"//.*|\.file.*", "", binary.asm["ptx"])
    assert not (found := FORBIDDEN.search(ptx)), (kernel.name, found[0])
    fused = len(re.findall(r"\bfma\.", ptx))
    written = sum(int(lanes or 1) for lanes in re.findall(r"call .* @llvm\.fma\.(?:v(\d+))?f", binary.asm["llir"]))
    if "chain(" in kernel.jitted.src:
        # A product has chains of FMAs and no multiplication, and at most the addend's addition for each output.
        assert fused and not re.search(r"\bmul\.rn", ptx), kernel.name
        assert bool(re.search(r"\badd\.rn\.f32", ptx)) == ("total + " in kernel.jitted.src), kernel.name
    else:
        assert fused <= written and (not written or "tl.fma" in kernel.jitted.src), (kernel.name, fused, written)


def call_formula(name, dtype):
    formula = DOUBLE_FORMULAS[name]
    outs = [REAL] * len(formula.outputs)
    Primitives(torch.device("cpu")).map(
        name, outs if outs[1:] else REAL, *[torch.zeros(9, dtype=dtype)] * formula.inputs
    )


def each_kernel_once():
    core, x = Primitives(torch.device("cpu")), torch.zeros(5000, 20)
    call_formula("adam", torch.float32)
    core.map("divide", torch.bfloat16, x.half().T, 0.1)
    core.sum("square", REAL, (1,), False, x)
    core.sum("copy", REAL, (0,), False, x)
    # With one step of k, Triton would like to start the chain from the addend.
    core.matmul(2, x[:16, :1], x[:1, :16], x[0, :16])
    core.uniform((9,), 1)


def every_formula_and_type():
    for name in DOUBLE_FORMULAS:
        for dtype in (torch.float32, torch.float64)[name not in FORMULAS :]:
            call_formula(name, dtype)
    core = Primitives(torch.device("cpu"))
    for dtype in (torch.float32, torch.bfloat16, torch.float16, torch.float64):
        x = torch.zeros(9000, 70, dtype=dtype)
        for reduce in (core.sum, core.maximum):
            for axes in ((0,), (1,), None):
                reduce("deviations", [dtype, REAL], axes, False, x, 0.5)
            reduce("copy", dtype, None, False, x[0, 0])
        core.map("copy", torch.bool, x.long())
        core.map("copy", torch.float16, x)
        core.matmul(2, x[:200], x[:100].T, x[0, :1])
        core.matmul(2, x.T, x, x[0])
        core.contract(dtype, *[(x, 0, (99, 30, 30), (1024, 32, 1))] * 2, 0, 0, 3)
        core.matmul(2, x[:, :9], x[:9, :1])
        core.contract(x[:1, :1], x[:1, :1], x[:1, :1], 0, 1, 1, None, True)
        core.contract(dtype, (x, 0, (4, 20, 20, 3, 3, 3), (1452, 22, 1, 484, 22, 1)), x[:81].view(3, 3, 3, -1), 0, 3, 3)
