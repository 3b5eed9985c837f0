"""PyTorch's CUDA kernels that give the CPU's bits, and why. That an op is safe on the CPU says nothing of them.

`first_use.py` tries the doubtful ones on the device. A name stands for every overload and form of its op.
"""

from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch import internals
from samebits.frameworks.torch.overrides.portable import safe

# One thread copies, compares or changes the bits of each element, or they only handle memory.
_BY_ELEMENT = """
    __ilshift__ __irshift__ __lshift__ __rshift__ _assert_async _chunk_cat _convert_indices_from_coo_to_csr
    _convert_indices_from_csr_to_coo _efficientzerotensor _local_scalar_dense _reshape_alias _to_sparse _to_sparse_bsc
    _to_sparse_bsr _to_sparse_csc _to_sparse_csr _validate_compressed_sparse_indices as_strided bitwise_and
    bitwise_left_shift bitwise_not bitwise_or bitwise_right_shift bitwise_xor bucketize cat ceil channel_shuffle complex
    conj_physical copy copysign empty empty_strided eq eye fill flip floor gather gcd ge gt im2col index index_fill
    index_select is_set_to isnan isneginf isposinf lcm le logical_and logical_not logical_or logical_xor lt masked_fill
    masked_scatter masked_select narrow_copy ne nonzero nonzero_static record_stream reflection_pad1d reflection_pad2d
    reflection_pad3d repeat_interleave replication_pad1d replication_pad2d replication_pad3d resize roll round
    searchsorted set signbit split_with_sizes_copy take tril tril_indices triu triu_indices trunc unfold view
    view_as_complex view_as_real where zero
"""
# Their reductions have one right answer. Among equal values, `GreaterOrNan` and `LessOrNan` take the lower index.
# `equal` is not among them: on CUDA, a tensor that holds a NaN equals itself.
_ONE_ANSWER = "all any argmax argmin count_nonzero max min"
# They only answer whether a library's kernel would do. What PyTorch then calls is judged by itself.
_QUESTIONS = "_fused_sdp_choice _use_cudnn_ctc_loss _use_miopen_ctc_loss"
_ALWAYS = frozenset(f"{_BY_ELEMENT} {_ONE_ANSWER}".split())

# These are safe for the calls that their condition in `safe.py` takes: those on integers, and real `abs` and `neg`.
_AS_ON_CPU = """
    abs add addcmul all_reduce allreduce allreduce_coalesced amax amin aminmax arange clamp clamp_max clamp_min cumprod
    cumsum div floor_divide fmod max maximum min minimum mul nan_to_num neg prod reduce relu remainder rsub sgn sign sub
    sum
"""
# Our exact kernels take these, as long as Triton works.
_EXACT = """
    _index_put_impl embedding_dense_backward index_add index_copy index_reduce kthvalue median nanmedian put scatter
    scatter_add scatter_reduce
"""
# It is written in Python, and takes other steps on CUDA.
_IN_PYTHON = "torch_nn::"


def needs_route(op: str) -> bool:
    """Whether an op that is always safe on the CPU has other code on CUDA, which is not known to be."""
    if not op.startswith("aten::"):
        return op.startswith(_IN_PYTHON)
    return internals.has_kernel(op, "CUDA") and safe.name_of(op) not in _ALWAYS


class Verdict:
    """Which calls of one overload are safe."""

    def __init__(self, op: str) -> None:
        name, self._condition = safe.name_of(op), safe.condition_for(op)
        # Some of these have kernels of ours, for faults that only the CPU's have.
        is_plain = name in _ALWAYS and op.startswith("aten::") and safe.is_always_safe(op, is_composite=False)
        self._is_always = is_plain or name in _QUESTIONS.split()
        self._is_as_on_cpu, self._is_exact = name in _AS_ON_CPU.split(), name in _EXACT.split()

    def allows(self, tensors: list[Tensor], args: tuple[Any, ...], kwargs: dict[str, Any], has_triton: bool) -> bool:
        if self._is_always:
            return True
        if not self._condition or not (self._is_as_on_cpu or (self._is_exact and has_triton)):
            return False
        return self._condition(tensors, args, kwargs) and all(x.layout is torch.strided for x in tensors)
