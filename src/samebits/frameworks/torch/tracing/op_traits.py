"""What the tracer must know about an operator, worked out once from its schema."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

import torch

from samebits.frameworks.torch import internals
from samebits.frameworks.torch.tracing import collectives, touched
from samebits.frameworks.torch.tracing.racy_kernels import RACY_KERNELS, RacyKernel
from samebits.trace.format import OpFlag

_ALLOCATING = {"empty", "empty_like", "empty_strided", "empty_permuted", "new_empty", "new_empty_strided"}
_ALLOCATING |= {"empty_quantized", "_empty_affine_quantized", "_empty_per_channel_affine_quantized"}
# They compute nothing, and some run in an order that is no part of the result, as a loader's batches arrive.
_SILENT = {"_unsafe_view", "_local_scalar_dense", "item", "is_nonzero", "is_pinned", "_pin_memory", "pin_memory"}
_SILENT |= {"record_stream", "is_same_size", "_has_compatible_shallow_copy_type", "unsafe_split", "unsafe_chunk"}
_SILENT |= {"unsafe_split_with_sizes", "_efficientzerotensor"}
# A subclass may answer these itself. Autograd asks while it holds a lock that a look at the tensor would wait for.
_SILENT |= {"size", "stride", "numel", "dim", "storage_offset", "is_contiguous", "is_non_overlapping_and_dense"}
_SILENT |= {"sym_size", "sym_stride", "sym_numel", "sym_storage_offset", "sym_is_contiguous", "is_strides_like_format"}
_RESIZING = {"resize_", "resize_as_", "set_", "_resize_output_"}

# These never read the values of their first argument.
_FILLING = {"copy_", "fill_", "zero_", "normal_", "uniform_", "bernoulli_", "random_", "exponential_", "cauchy_"}
_FILLING |= {"geometric_", "log_normal_", "_foreach_copy_", "_foreach_zero_", "new_zeros", "new_ones", "new_full"}

# These move elements without computing on them, so uninitialized ones may pass through unharmed.
_MOVING = {"copy_", "clone", "_to_copy", "cat", "stack", "index", "index_select", "gather", "repeat", "roll", "flip"}
_MOVING |= {"constant_pad_nd", "where", "masked_fill", "masked_scatter", "index_fill", "slice_scatter", "triu", "tril"}
_MOVING |= {"select_scatter", "diagonal_scatter", "as_strided_scatter", "lift_fresh_copy", "_foreach_copy", "copy"}
# These write at indices that may repeat.
_OVERWRITING = {"index_put", "_index_put_impl", "_unsafe_index_put", "index_copy", "put", "scatter"}
_OVERWRITING |= {"max_unpool2d", "max_unpool3d"}

# Outputs that are workspace for the backward pass, and partly uninitialized.
_OPAQUE = {
    "mkldnn_rnn_layer": {3},
    "_cudnn_rnn": {3, 4},
    "miopen_rnn": {3, 4},
    "cudnn_batch_norm": {3},
    "_batch_norm_with_update": {3},
    "_batch_norm_no_update": {3},
    "_embedding_bag": {1, 2, 3},
    "_embedding_bag_forward_only": {1, 2, 3},
    "_ctc_loss": {1},
    "log_sigmoid_forward": {1},
    "nll_loss_forward": {1},
    "nll_loss2d_forward": {1},
    "_thnn_fused_lstm_cell": {2},
    "_thnn_fused_gru_cell": {1},
    "_scaled_dot_product_flash_attention": set(range(1, 9)),
    "_scaled_dot_product_efficient_attention": set(range(1, 4)),
    "_scaled_dot_product_cudnn_attention": set(range(1, 9)),
    "_flash_attention_forward": set(range(1, 5)),
    "_efficient_attention_forward": set(range(1, 6)),
}
# These change their running statistics, though their schemas do not say so.
_UNDECLARED_WRITES = {"native_batch_norm": (3, 4), "cudnn_batch_norm": (3, 4), "miopen_batch_norm": (3, 4)}

_AUTOCAST_KEYS = torch.DispatchKey.AutocastCPU, torch.DispatchKey.AutocastCUDA


class Role(Enum):
    """What an operator does, as far as the tracer must tell."""

    # It computes values, and gets a row in the trace.
    COMPUTES = auto()
    # It computes nothing, as a view does.
    SILENT = auto()
    # It returns uninitialized memory.
    ALLOCATES = auto()
    # It changes which memory a tensor has.
    RESIZES = auto()
    # It is a collective.
    COMMUNICATES = auto()


@dataclass(frozen=True, slots=True)
class Traits:
    """How the tracer treats one operator."""

    name: str
    # What runs it.
    call: Callable[..., Any]
    role: Role = Role.COMPUTES
    flags: OpFlag = OpFlag.NONE
    # The arguments that it writes, each as a position and a name.
    writes: tuple[tuple[int, str], ...] = ()
    # The arguments whose values it does not read, by position or name.
    unread: frozenset[int | str] = frozenset()
    # Whether it only moves elements, without computing on them.
    moves: bool = False
    # The positions of the results that are not hashed.
    opaque: frozenset[int] = frozenset()
    # Where to find the argument, if any, that makes an overwrite a reduction.
    accumulate: int | None = None
    # Its CPU kernel, if that may race.
    racy_kernel: RacyKernel | None = None
    # For a write in place at indices, what reads those elements back.
    read_touched: touched.Reader | None = None
    # The dispatch keys that its kernel has in an untraced run, though PyTorch turns them off in a mode's handler.
    keys: tuple[torch.DispatchKey, ...] = ()
    # The keys of autocast that have no rule for it, and so reach the ops inside its kernel.
    autocast_keys: tuple[torch.DispatchKey, ...] = ()
    # Whether it is a library's, whose schema may not declare all that it writes.
    is_foreign: bool = False
    # Whether it may be given a lazily negated view. For most ops, PyTorch first makes an ordinary copy.
    takes_negated: bool = True
    # Whether it just reads all its arguments and gives one result, which is all that it writes. Most ops do.
    is_simple: bool = False


def traits_of(op: internals.Operator) -> Traits:
    """Work out an operator's traits. It may also be a higher-order operator, which has no schema."""
    schema, call = internals.schema_of(op), internals.binding_of(op)
    if schema is None:
        return Traits(f"higher_order.{op.name()}", call)
    namespace, _, short = schema.name.partition("::")
    name, writes = f"{namespace}.{short}", _declared_writes(schema)
    # The last only wraps a result that is still arriving.
    if namespace in ("profiler", "prim") or short == "_wrap_tensor_autograd":
        return Traits(name, call, Role.SILENT)
    if namespace in collectives.NAMESPACES or name in collectives.MARKS:
        is_wait = short == "wait_tensor"
        return Traits(name, call, flags=OpFlag.RECEIVED) if is_wait else Traits(name, call, Role.COMMUNICATES)
    if name == "fsdp.all_gather_copy_in":
        # Its second argument and result are the buffer that the other ranks have yet to fill.
        return Traits(name, call, unread=frozenset({1}), opaque=frozenset({1}))
    if namespace == "fsdp":
        return Traits(name, call, writes=writes, unread=frozenset({"out"}))
    flags = OpFlag.RANDOM if torch.Tag.nondeterministic_seeded in op.tags else OpFlag.NONE
    uncast = tuple(key for key in _AUTOCAST_KEYS if not internals.has_kernel(op.name(), key.name))
    if namespace != "aten":
        return Traits(name, call, flags=flags, writes=writes, autocast_keys=uncast, is_foreign=namespace != "samebits")
    if short in _ALLOCATING:
        return Traits(name, call, Role.ALLOCATES)
    if short in _RESIZING:
        return Traits(name, call, Role.RESIZES)
    if short in _SILENT or op.is_view or torch.Tag.inplace_view in op.tags:
        return Traits(name, call, Role.SILENT)
    takes_negated = internals.has_kernel(op.name(), "Negative")
    traits = replace(_of_computing_aten_op(schema, call, flags), autocast_keys=uncast, takes_negated=takes_negated)
    may_write = traits.writes or internals.has_kernel(op.name(), "CompositeImplicitAutograd")
    if may_write and not internals.has_kernel(op.name(), "ADInplaceOrView"):
        # The `_foreach` ops and the composites leave it to the ops inside them to count each tensor's versions.
        traits = replace(traits, keys=(torch.DispatchKey.ADInplaceOrView,))
    has_one_result = len(schema.returns) == 1 and str(schema.returns[0].type) == "Tensor"
    writes_its_result = traits.writes == ((0, "self"),) and has_one_result and schema.returns[0].alias_info is not None
    bare = Traits(name, call, writes=traits.writes, autocast_keys=uncast, takes_negated=takes_negated)
    return replace(traits, is_simple=traits == bare and has_one_result and (writes_its_result or not traits.writes))


def _declared_writes(schema: internals.Schema) -> tuple[tuple[int, str], ...]:
    arguments = enumerate(schema.arguments)
    return tuple((i, a.name) for i, a in arguments if a.alias_info is not None and a.alias_info.is_write)


def _of_computing_aten_op(schema: internals.Schema, call: Callable[..., Any], flags: OpFlag) -> Traits:
    short, writes = schema.name.removeprefix("aten::"), _declared_writes(schema)
    unread: set[int | str] = {argument.name for argument in schema.arguments if argument.is_out}
    if short.startswith("rrelu_with_noise"):
        # The noise is workspace too.
        writes = tuple((i, name) for i, name in writes if name != "noise")
        unread.add(2 if short.endswith("backward") else 1)
    if short in _FILLING or short.endswith("_like"):
        unread.add(0)
    base = short.removesuffix("_")
    if base in _OVERWRITING and "reduce" not in schema.overload_name:
        flags |= OpFlag.OVERWRITES
    return Traits(
        f"aten.{short}",
        call,
        flags=flags,
        writes=writes + tuple((i, "") for i in _UNDECLARED_WRITES.get(short, ())),
        unread=frozenset(unread),
        moves=short in _MOVING or base in _MOVING or base in _OVERWRITING,
        opaque=frozenset(_OPAQUE.get(short, ())),
        accumulate=next((i for i, argument in enumerate(schema.arguments) if argument.name == "accumulate"), None),
        racy_kernel=RACY_KERNELS.get(base),
        read_touched=touched.READERS.get(short),
    )
