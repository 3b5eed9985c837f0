"""A GPU for a PyTorch that has none: tensors with CUDA's device and dispatch keys, whose memory is the host's.

PyTorch takes its CUDA branches for them. Where it would run a CUDA kernel, the CPU's runs, and `reached` notes the op.
It cannot be undone, so it needs a process of its own.
"""

import ctypes
import functools
import os
import subprocess
import zlib
from pathlib import Path

import torch
import torchgen
import yaml
from torch.utils._pytree import tree_leaves, tree_map_only

from samebits.frameworks.torch import internals

DEVICE = torch.device("cuda", 0)
reached = set()

_CPU_KEYS = torch.DispatchKeySet(torch.DispatchKey.CPU)
_LIBRARY = torch.library.Library("aten", "IMPL")
# Where DLPack's struct has the device's type, and its numbers for the two.
_TYPE_AT, _TYPES = 8, {"cpu": 1, "cuda": 2}
_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def _stock(op, *args, **kwargs):
    return op._handle.redispatch_boxed(_CPU_KEYS, *args, **kwargs)


def seen_on(kind, x):
    """The same memory as a tensor of the other device."""
    if x.device.type == kind:
        return x
    x = x.clone() if x._is_zerotensor() else x
    count = x.untyped_storage().nbytes() // x.itemsize
    whole = _stock(torch.ops.aten.as_strided.default, x, [count], [1], 0)
    capsule = torch._C._to_dlpack(whole if count else torch.zeros(1, dtype=x.dtype, device="cpu"))
    ctypes.c_int.from_address(_pointer_in(capsule, b"dltensor") + _TYPE_AT).value = _TYPES[kind]
    moved = torch._C._from_dlpack(capsule)
    moved = _stock(torch.ops.aten.as_strided.default, moved, x.shape, x.stride(), x.storage_offset())
    torch._C._set_conj(moved, x.is_conj())
    torch._C._set_neg(moved, x.is_neg())
    return moved


def _adopt(x, values):
    """Make a tensor of the device the view of other memory, as a resize does."""
    there = seen_on("cuda", values)
    set_ = torch.ops.aten.set_.source_Storage_storage_offset
    _stock(set_, x, there.untyped_storage(), there.storage_offset(), there.shape, there.stride())


def _kernel(op, *args, **kwargs):
    reached.add(op.name())
    if op.name().startswith("aten::_use_"):
        # There is no cuDNN.
        return False
    if op.is_view or op.overloadpacket is torch.ops.aten.set_:
        return _stock(op, *args, **kwargs)
    given = {**dict(zip((x.name for x in op._schema.arguments), args, strict=False)), **kwargs}
    tensors = [x for x in tree_leaves(given) if isinstance(x, torch.Tensor)]
    if not op.name().startswith(("aten::copy_", "aten::index", "aten::_index")):
        assert all(x.is_cuda or not x.dim() for x in tensors), f"{op} got tensors on two devices"
    twins = {id(x): seen_on("cpu", x) for x in tensors}
    written = [given.get(x.name) for x in op._schema.arguments if x.alias_info and x.alias_info.is_write]
    written = [x for x in tree_leaves(written) if x is not None]
    # Memory that came through DLPack cannot grow.
    grown = [x for x in written if x.is_cuda and (not x.numel() or op.name().startswith("aten::resize"))]
    twins |= {id(x): twins[id(x)].clone() for x in grown}
    args, kwargs = tree_map_only(torch.Tensor, lambda x: twins[id(x)], (args, kwargs))
    result = internals.call_backend(op, [], args, tree_map_only(torch.device, lambda _: torch.device("cpu"), kwargs))
    for x in grown:
        _adopt(x, twins[id(x)])
    originals = {id(twins[id(x)]): x for x in written}
    return tree_map_only(torch.Tensor, lambda x: originals[id(x)] if id(x) in originals else seen_on("cuda", x), result)


def with_cuda_kernels():
    """The overloads for which PyTorch's CUDA build has a kernel of its own, by PyTorch's list of functions."""
    text = (Path(torchgen.__file__).parent / "packaged/ATen/native/native_functions.yaml").read_text()
    functions = {entry["func"].partition("(")[0]: entry for entry in yaml.load(text, yaml.CSafeLoader)}
    for name, entry in functions.items():
        own = functions[entry.get("structured_delegate", name)]
        if "ufunc_inner_loop" in own or "CUDA" in ", ".join(own.get("dispatch", ())).split(", "):
            yield f"aten::{name}"


def _poisoned(*layout):
    x = torch._C._dynamo.guards._empty_strided_cpu(*layout)
    x.untyped_storage().fill_(0xFF)
    return x


def _new_storage(kind, *size, device="cpu", **others):
    if torch.device(device).type == "cpu":
        return torch._C.StorageBase.__new__(kind, *size, **others)
    return seen_on("cuda", torch.zeros(size, dtype=torch.uint8, device="cpu")).untyped_storage()


def _library():
    """The compiled half, which is kept for the next process."""
    source, home = Path(__file__).with_suffix(".cpp"), Path(torch.__file__).parent
    built = source.parents[1] / f"build/simulated-gpu-{torch.__version__}-{zlib.crc32(source.read_bytes())}.so"
    if not built.exists():
        built.parent.mkdir(exist_ok=True)
        draft = built.with_suffix(f".{os.getpid()}")
        flags = "-std=c++20", "-shared", "-fPIC", f"-I{home}/include", f"-L{home}/lib", "-lc10", "-ltorch_cpu"
        subprocess.run(["c++", source, *flags, "-o", draft], check=True)
        draft.replace(built)
    return ctypes.CDLL(built)


def install():
    _library().install()
    torch.cuda._initialized = True
    torch.cuda.default_generators = (torch.Generator(DEVICE),)
    torch.cuda.is_available = torch.backends.cuda.is_built = torch.cuda.is_bf16_supported = lambda *_, **__: True
    torch._C._cuda_getDevice = torch.cuda._exchange_device = torch.cuda._maybe_exchange_device = lambda *_: 0
    torch._C._dynamo.guards._empty_strided_cuda = lambda *layout: seen_on("cuda", _poisoned(*layout))
    torch.UntypedStorage.__new__ = _new_storage
    torch.cuda.device_count = lambda: 1
    torch.cuda.get_device_capability = lambda *_: (9, 0)
    torch.cuda.is_current_stream_capturing = lambda: False
    torch.autograd.set_multithreading_enabled(False)
    for name in [*with_cuda_kernels(), "aten::copy_"]:
        packet, _, overload = name.removeprefix("aten::").partition(".")
        op = getattr(getattr(torch.ops.aten, packet), overload or "default")
        _LIBRARY.impl(op, functools.partial(_kernel, op), "CUDA")

    from samebits.kernels.triton.launch import Kernel

    def run(kernel, programs, values, original=Kernel.run):
        assert all(x.is_cuda for x in values if torch.is_tensor(x)), f"{kernel.name} got a tensor of the CPU"
        original(kernel, programs, [seen_on("cpu", x) if torch.is_tensor(x) else x for x in values])

    Kernel.run = run
