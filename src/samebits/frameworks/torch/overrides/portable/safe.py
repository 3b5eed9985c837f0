"""PyTorch's own kernels that give the same bits on every machine, and why. Any other op is ours, or is refused.

A name stands for every overload and form of its op. An overload, such as "max.dim", stands for itself.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from samebits.frameworks.torch import internals
from samebits.frameworks.torch.overrides.portable.core import INTEGERS

# They make, view, move or select elements, and round at most in a cast.
_MOVES = """
    _assert_async _assert_scalar _assert_tensor_metadata _chunk_cat _coalesced _conj _conj_physical _copy_from
    _copy_from_and_resize _dimI _dimV _efficientzerotensor _functional_assert_async _functional_assert_scalar
    _functional_sym_constrain_range _functional_sym_constrain_range_for_size _fw_primal _has_same_storage_numel _indices
    _lazy_clone _linalg_check_errors _local_scalar_dense _make_dep_token _make_dual _neg_view
    _new_zeros_with_same_feature_meta _nnz _pack_padded_sequence _pin_memory _print _reshape_alias _reshape_copy
    _resize_output _sparse_compressed_tensor_with_dims _sparse_coo_tensor_with_dims
    _sparse_coo_tensor_with_dims_and_tensors _stack _to_copy _unsafe_index _unsafe_masked_index _unsafe_view _values
    alias as_strided as_strided_scatter block_diag cat ccol_indices channel_shuffle clone col_indices complex
    conj_physical constant_pad_nd copy copy_sparse_to_sparse crow_indices dense_dim detach diag_embed diagonal
    diagonal_backward diagonal_scatter embedding empty empty_like empty_permuted empty_strided expand eye fill flip
    from_file full full_like gather im2col index index_fill index_select indices is_coalesced is_pinned is_same_size
    is_set_to lift lift_fresh lift_fresh_copy masked_fill masked_scatter masked_scatter_backward masked_select
    narrow_copy native_channel_shuffle new_empty new_empty_strided new_full new_ones new_zeros ones ones_like permute
    pixel_shuffle pixel_unshuffle record_stream reflection_pad1d reflection_pad2d reflection_pad3d repeat
    repeat_interleave replication_pad1d replication_pad2d replication_pad3d resize resize_as resize_as_sparse roll rot90
    row_indices scalar_tensor select select_backward select_scatter set slice slice_backward slice_inverse slice_scatter
    sparse_compressed_tensor sparse_coo_tensor sparse_dim sparse_mask sparse_resize sparse_resize_and_clear split
    split_copy split_with_sizes split_with_sizes_copy squeeze stack sym_constrain_range sym_constrain_range_for_size t
    take transpose tril tril_indices triu triu_indices unbind unbind_copy unfold unsafe_split unsafe_split_with_sizes
    unsqueeze values view view_as_complex view_as_real where zero zeros zeros_like
    _convert_indices_from_coo_to_csr _convert_indices_from_csr_to_coo _to_sparse _to_sparse_bsc _to_sparse_bsr
    _to_sparse_csc _to_sparse_csr _validate_compressed_sparse_indices
"""
# They compare, and where values tie they take the lowest index.
_COMPARISONS = """
    _is_all_true _is_any_true all any argmax argmin bucketize count_nonzero eq equal ge gt isin isinf isnan isneginf
    isposinf le logical_and logical_not logical_or logical_xor lt max.dim max.dim_max min.dim min.dim_min ne nonzero
    nonzero_static searchsorted signbit
"""
# Their results are exact, or they take only integers.
_EXACT = """
    __ilshift__ __irshift__ __lshift__ __rshift__ bitwise_and bitwise_left_shift bitwise_not bitwise_or
    bitwise_right_shift bitwise_xor ceil copysign floor gcd hash_tensor lcm nextafter round round.out trunc
"""
# They compute only through other ops, which the dispatcher sees, and take the same way on every machine.
_COMPOSED = """
    _batch_norm_no_update _euclidean_dist _native_batch_norm_legit_no_training _safe_softmax _trilinear
    _unsafe_index_put _unsafe_masked_index_put_accumulate add.Scalar add_.Scalar affine_grid_generator allclose arange
    arange.start arange.start_step bartlett_window bernoulli.p blackman_window deg2rad dist div.Scalar div.Scalar_mode
    div_.Scalar div_.Scalar_mode fft_fftfreq fft_rfftfreq hamming_window hann_window index_put linear.out linspace
    linspace.Scalar_Tensor linspace.Scalar_Tensor_out linspace.Tensor_Scalar linspace.Tensor_Scalar_out
    linspace.Tensor_Tensor linspace.Tensor_Tensor_out log_softmax logspace logspace.Scalar_Tensor
    logspace.Scalar_Tensor_out logspace.Tensor_Scalar logspace.Tensor_Scalar_out logspace.Tensor_Tensor
    logspace.Tensor_Tensor_out logsumexp mul.Scalar mul_.Scalar normal.float_float normal.float_float_out rad2deg rand
    rand_like randint randint_like randn randn_like randperm softmax sub.Scalar sub_.Scalar
    _ctc_loss.Tensor _ctc_loss_backward.Tensor _embedding_bag_backward arange.out range range.out_ range.step
    rrelu_with_noise_backward cholesky_solve linalg_pinv _sparse_addmm _to_dense
"""
# Of these names, only the overload with no suffix is meant.
_BARE = {"arange", "linspace", "logspace", "range", "round"}
# They compare each element with the one before it, from first to last.
_SWEEPS = "_cummax_helper _cummin_helper cummax cummin unique_consecutive unique_dim_consecutive"
ALWAYS = frozenset(f"{_MOVES} {_COMPARISONS} {_EXACT} {_COMPOSED} {_SWEEPS}".split())

# Composite ops reach only other ops, as autograd needs them to. These few compute by themselves.
_IMPURE_COMPOSITES = (
    "fbgemm_",
    "quantized_",
    "choose_qparams",
    "_choose_qparams",
    "_rowwise",
    "_saturate",
    "_wrapped_",
)
# Outside `aten`: ops that compute nothing, or only through `aten`, or are our own.
_NAMESPACES = {"profiler", "prims", "samebits", "export", "debug_mode_ops"}
# PyTorch's operators that are written in Python, from ops of `aten`.
_IN_PYTHON = "torch_nn::_linear_cross_entropy_batch_chunked"
_COLLECTIVES = {"c10d", "_c10d_functional", "_c10d_functional_autograd"}

Condition = Callable[[list[Tensor], tuple[Any, ...], dict[str, Any]], bool]


def _has_only_integers(tensors: list[Tensor], args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    for value in (*tensors, *args, *kwargs.values()):
        dtype = value.dtype if isinstance(value, Tensor) else value
        if isinstance(dtype, float | complex):
            return False
        if isinstance(dtype, torch.dtype) and (dtype.is_floating_point or dtype.is_complex):
            return False
    return not any(tensor.is_quantized for tensor in tensors)


def _casts_to_integers(tensors: list[Tensor], args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Whether a reduction works on integers. It casts its input to `dtype` first."""
    if kwargs.get("dtype") in INTEGERS:
        return _is_real(tensors, args, kwargs) and _is_strided(tensors, args, kwargs)
    return _has_only_integers(tensors, args, kwargs)


def _scales_sparse_values(tensors: list[Tensor], args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    """Whether just one factor is sparse. PyTorch then calls `mul` on its values, as `sparse_mask` does."""
    return sum(isinstance(x, Tensor) and x.is_sparse for x in args[:2]) == 1


def _is_exact_product(tensors: list[Tensor], args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    return _has_only_integers(tensors, args, kwargs) or _scales_sparse_values(tensors, args, kwargs)


def _is_exact_division(tensors: list[Tensor], args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    return bool(kwargs.get("rounding_mode")) and _has_only_integers(tensors, args, kwargs)


def _is_real(tensors: list[Tensor], args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    return not any(tensor.is_complex() or tensor.is_quantized for tensor in tensors)


def _is_strided(tensors: list[Tensor], args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    return all(tensor.layout is torch.strided and not tensor.is_quantized for tensor in tensors)


def _has_integer_tensors(tensors: list[Tensor], args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    return _has_only_integers(tensors, (), {})


TRUE_OF_INTEGERS = (_is_exact_product, _has_only_integers, _casts_to_integers, _is_real, _is_strided)


def _each(names: str, condition: Condition) -> dict[str, Condition]:
    return dict.fromkeys(names.split(), condition)


# Ops that are safe for some calls on the CPU.
CONDITIONS = {
    **_each(
        """
        _aminmax _int_mm _unique _unique2 addbmm addcmul addmm addmv addr all_reduce allreduce allreduce_coalesced amax
        amin aminmax arange baddbmm bmm clamp clamp_max clamp_min dot floor_divide fmax fmin fmod
        heaviside linalg_cross max maximum min minimum mm mode mv nansum pow reduce relu
        remainder sgn sign threshold trace unique_consecutive unique_dim unique_dim_consecutive vdot
        """,
        _has_only_integers,
    ),
    **_each("cumprod cumsum prod sum", _casts_to_integers),
    **_each("add rsub sub", _has_only_integers),
    **_each("mul", _is_exact_product),
    **_each("hardtanh", _has_integer_tensors),
    **_each("div", _is_exact_division),
    # A complex `neg` gives +0 for +0 in a vector, and -0 in the tail.
    **_each("abs frac frexp nan_to_num neg", _is_real),
    # Every path takes a window's last NaN or else its first maximum, and adds gradients in the order of the results.
    **_each(
        """
        adaptive_max_pool2d adaptive_max_pool3d fractional_max_pool2d fractional_max_pool3d max_pool2d_with_indices
        max_pool3d_with_indices adaptive_max_pool2d_backward adaptive_max_pool3d_backward fractional_max_pool2d_backward
        fractional_max_pool3d_backward max_pool2d_with_indices_backward max_pool3d_with_indices_backward
        """,
        _is_strided,
    ),
    # One plain loop that multiplies and divides, and adds nothing.
    **_each("_segment_reduce_backward", _is_strided),
    # The exact kernels of `overrides/exact`, which are on whenever portable mode is.
    **_each(
        """
        _embedding_bag_dense_backward _index_put_impl bincount embedding_dense_backward index_add index_copy
        index_reduce kthvalue median nanmedian put scatter scatter_add scatter_reduce segment_reduce
        """,
        _is_strided,
    ),
}


def name_of(op: str) -> str:
    """Such as "add" for "aten::add_.Tensor"."""
    name = op.partition("::")[2].partition(".")[0]
    return name if name.endswith("__") else name.removesuffix("_")


def names_to_allow(op: str) -> list[str]:
    """The names under which `allow` lets an op through. The first serves for its gradient too."""
    name = name_of(op) or op
    plain = (
        name.strip("_").removeprefix("native_").partition("_backward")[0].removesuffix("_forward").removesuffix("_ex")
    )
    return [
        plain,
        name,
        plain.removeprefix("linalg_").removeprefix("special_"),
        plain.partition("_")[0] * plain.startswith("fft"),
    ]


def is_always_safe(op: str, is_composite: bool) -> bool:
    namespace, _, overload = op.partition("::")
    name = name_of(op)
    if namespace in _COLLECTIVES:
        return "reduce" not in name
    if namespace != "aten":
        # A composite that is written in Python can compute only through other ops, or outside PyTorch.
        is_python = is_composite and ".py:" in internals.registrations(op, "CompositeImplicitAutograd[alias]")[0]
        return namespace in _NAMESPACES or is_python or op.startswith(_IN_PYTHON)
    if is_composite:
        return not name.startswith(_IMPURE_COMPOSITES)
    if name in _BARE:
        return overload.replace("round_", "round") in ALWAYS
    if name in ALWAYS or overload in ALWAYS:
        return True
    # On the CPU, a `foreach` op calls the plain one for each tensor.
    return not internals.has_kernel(op, "CPU") and (name.startswith("_foreach_") or internals.is_generated(op))


def condition_for(op: str) -> Condition | None:
    namespace = op.partition("::")[0]
    return CONDITIONS.get(name_of(op)) if namespace == "aten" or namespace in _COLLECTIVES else None
