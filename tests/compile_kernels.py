"""Compiles the Triton kernels for a GPU that is not here, and reads the PTX: `python compile_kernels.py 90 [all]`.

The real calls are made on CPU tensors, with each launch replaced by Triton's own compilation for its arguments.
TRITON_INTERPRET must be 0 or unset.
"""

import importlib
import pkgutil
import re
import sys

import compile_dense_kernels
import torch
from triton.backends.compiler import GPUTarget
from triton.runtime import driver

import samebits.kernels.triton
from samebits.kernels.codes import TYPE_NAMES, Negative, Start
from samebits.kernels.triton.hashing import add_hash
from samebits.kernels.triton.launch import OPTIONS, Kernel
from samebits.kernels.triton.others import product_of_others
from samebits.kernels.triton.rows import reduce_rows
from samebits.kernels.triton.selection import select
from samebits.kernels.triton.strided import as_rows

# Instructions that flush subnormals, fuse two roundings or only approximate.
INEXACT = re.compile(r"\S*(\.ftz|\bfma\.|\bmad\.r|\.approx|div\.full|atom\S*\.f32)\S*")
compiled = {}


class AbsentGpu:
    """A driver that names a GPU to compile for, and can launch nothing."""

    def get_current_target(self):
        return GPUTarget("cuda", int(sys.argv[1]), 32)

    def get_current_device(self):
        return 0

    def get_current_stream(self, device):
        return 0


def compile_only(kernel, programs, values):
    """Stands in for `Kernel.run`: compile for these arguments, and check the instructions."""
    # Triton is not known to take a subclass, such as an enum, as it takes the plain value.
    assert {type(value) for value in values} <= {torch.Tensor, int, bool, str, type(None)}, kernel.name
    binary = kernel.jitted.warmup(*values, grid=(programs,), **OPTIONS)
    assert "i32" not in [parameter.annotation_type for parameter in kernel.jitted.params], kernel.name
    assert binary.asm["cubin"], kernel.name
    if ".dense." in kernel.jitted.fn.__module__:
        compile_dense_kernels.check(kernel, binary)
    else:
        assert not (found := INEXACT.search(binary.asm["ptx"])), (kernel.name, found[0])
    compiled.setdefault(kernel.name, set()).add(binary.hash)


def reduce(type_name, reduction, rows, width, segments):
    dtype = getattr(torch, type_name)
    dst, src = torch.zeros(segments, width, dtype=dtype), torch.zeros(rows, width, dtype=dtype)
    reduce_rows(dst, torch.zeros(rows, dtype=torch.int64), src, reduction, Start.KEEP, Negative.DROP, trusted=True)


def each_kernel_once():
    reduce("float32", "sum", 9, 1, 99)
    reduce("float32", "sqrt_n", 99, 64, 999)
    reduce("complex64", "prod", 9, 1, 99)
    reduce("float64", "prod", 9, 1, 99)
    reduce("int8", "overwrite", 9, 1, 99)
    select(torch.zeros(3, 5), "median", 1)
    as_rows(torch.zeros(3, 3), torch.zeros(3, 3), [0, None], [(1, torch.zeros(3, 3, dtype=torch.int64))], False)
    add_hash(torch.zeros(1, dtype=torch.int64), 0, torch.zeros(5))
    # The rest of this call would only repeat kernels from above.
    Kernel.run = lambda kernel, *rest: kernel.name == "leave_out" and compile_only(kernel, *rest)
    product_of_others(torch.zeros(3, dtype=torch.int64), torch.zeros(3, 1))


def every_type_and_reduction():
    for name in TYPE_NAMES:
        is_inexact = "float" in name or "complex" in name
        reductions = ["sum", "prod", "overwrite", *([] if "complex" in name else ["min", "max"])]
        if name != "bool":
            reductions += ["mean", "sqrt_n" if is_inexact else "truncated_mean"]
        for reduction in reductions:
            reduce(name, reduction, 2000, 1, 9)
            reduce(name, reduction, 99, 48, 999)
        if is_inexact:
            product_of_others(torch.zeros(3, dtype=torch.int32), torch.zeros(3, 1, dtype=getattr(torch, name)))
        if "complex" not in name:
            select(torch.zeros(3, 1, dtype=getattr(torch, name)), "median", 1)


if __name__ == "__main__":
    driver.set_active(AbsentGpu())
    Kernel.run = compile_only
    if "all" in sys.argv:
        every_type_and_reduction()
        compile_dense_kernels.every_formula_and_type()
    compile_dense_kernels.each_kernel_once()
    each_kernel_once()
    package = samebits.kernels.triton
    modules = [importlib.import_module(f"{package.__name__}.{m.name}") for m in pkgutil.iter_modules(package.__path__)]
    defined = {value.name for module in modules for value in vars(module).values() if isinstance(value, Kernel)}
    assert set(compiled) >= defined, defined - set(compiled)
    print(f"{len(compiled)} kernels in {sum(map(len, compiled.values()))} forms")
