"""Every private name of PyTorch's that samebits uses, so that a new release of PyTorch breaks this file alone.

Most are plain aliases: they are called once or more for each op, and `torch.compile` knows some by identity.
"""

import importlib
import operator
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial, reduce
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar

import torch

from samebits.base.patches import Patches
from samebits.frameworks.torch import MINIMUM

# Every way into this package leads here, where an older PyTorch would fail on some name.
MINIMUM.require()

from torch import Tensor, _compile  # noqa: E402
from torch._C._dynamo import eval_frame  # noqa: E402
from torch.autograd import forward_ad  # noqa: E402
from torch.utils import _python_dispatch  # noqa: E402

if TYPE_CHECKING or torch.distributed.is_available():
    GradBucket = torch._C._distributed_c10d.GradBucket

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Result = TypeVar("_Result")

# --- The dispatcher

_NUMBERS: dict[type, torch.dtype] = {
    bool: torch.bool,
    int: torch.int64,
    float: torch.float64,
    complex: torch.complex128,
}
Operator = torch._ops.OpOverload
Schema = torch._C.FunctionSchema
set_key_excluded = torch._C._dispatch_tls_set_dispatch_key_excluded
without_torch_function = torch._C.DisableTorchFunction
without_autocast = torch._C._DisableAutocast
is_autocast_on = torch._C._is_any_autocast_enabled
below_autograd = torch._C._AutoDispatchBelowADInplaceOrView

# The code that runs around each module's `forward`.
MODULE_CALL_CODE = torch.nn.Module._call_impl.__code__


with_key_excluded = torch._C._SetExcludeDispatchKeyGuard
without_torch_dispatch = torch._C._DisableTorchDispatch
is_key_excluded = torch._C._dispatch_tls_is_dispatch_key_excluded
# The name of the key for a type of device, such as "MPS" for "mps".
key_of_device: Callable[[str], str] = torch._C._dispatch_key_for_device
# A block in a mode's handler, in which the keys are as they were when the outermost op was called.
with_callers_keys = torch._C._RestorePythonTLSSnapshot  # type: ignore[attr-defined]


def schema_of(op: object) -> Schema | None:
    """An operator's schema. A higher-order operator has none."""
    return getattr(op, "_schema", None)


def binding_of(op: Operator) -> Callable[..., Any]:
    """What calling an operator calls in turn, which spares a frame of Python."""
    # An operator of script objects first searches its arguments for the compiler's stand-ins.
    return op._op if type(op) is Operator or getattr(op, "namespace", None) == "profiler" else op


def schemas_named(name: str) -> list[Schema]:
    """The schemas of every overload of an operator such as "aten::index_add"."""
    return torch._C._jit_get_schemas_for_operator(name)


def has_kernel(op: str, key: str) -> bool:
    """Whether the dispatcher knows an overload such as "aten::index_add.out", and has a kernel under this very key."""
    return torch._C._dispatch_has_kernel(op) and torch._C._dispatch_has_kernel_for_dispatch_key(op, key)


def registrations(op: str, key: str) -> list[str]:
    """A line on each kernel that is registered for an overload and key, from the active one down."""
    return [line for line in torch._C._dispatch_dump(op).splitlines() if line.startswith((f"{key}:", f"{key} ("))]


def unregister(library: torch.library.Library) -> None:
    """Take back every kernel that was registered through `library`, which may then be used again."""
    assert library.m is not None
    library.m.reset()
    torch.library._impls.difference_update(library._op_impls)
    library._op_impls.clear()


# A view of the same memory, with the other sign.
lazily_negated = torch._neg_view
all_operators = torch._C._dispatch_get_all_op_names
# The keys of the back ends, below which there is only a kernel.
_BACKEND_KEYS = torch._C._dispatch_keyset_full_after(torch.DispatchKey.BackendSelect)
_CPU_KEYS, _META_KEYS = torch.DispatchKeySet(torch.DispatchKey.CPU), torch.DispatchKeySet(torch.DispatchKey.Meta)
# A fake tensor has the keys of the device that it imitates, and its mode adds the meta device's to the thread's.
_is_in_fake_kernel = torch._C._meta_in_tls_dispatch_include


def register(library: torch.library.Library, op: str, key: str, kernel: Callable[..., Any]) -> None:
    """`library.impl` in a tenth of the time, without its checks. The kernel gets the op's own arguments."""
    assert library.m is not None
    library.m.impl(op, key, kernel, False)


def operator_named(op: str) -> Operator:
    """The overload of a name such as "aten::add.Tensor"."""
    namespace, _, rest = op.partition("::")
    name, _, overload = rest.partition(".")
    found: Operator = getattr(getattr(getattr(torch.ops, namespace), name), overload or "default")
    return found


def is_generated(op: str) -> bool:
    """Whether PyTorch's build wrote an overload's kernel, as a copy of what another form of the op gives."""
    name, _, overload = op.partition(".")
    return not {torch.Tag.generated, torch.Tag.view_copy}.isdisjoint(
        torch._C._get_operation_overload(name, overload)[2]
    )


def call_backend(op: Operator, tensors: Sequence[Tensor], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """Run the kernel that the op has for these tensors' device and layout, or with none the CPU's."""
    keys = _CPU_KEYS
    if _is_in_fake_kernel():
        keys = _META_KEYS
    elif tensors:
        keys = reduce(operator.or_, map(torch._C._dispatch_keys, tensors)) & _BACKEND_KEYS
    # A kernel gets a plain number for a tensor that was made from one. Only `_op_dk` makes such a tensor again.
    if numbers := [at for at in _tensor_positions(op) if at < len(args) and type(args[at]) in _NUMBERS]:
        key = keys.highestPriorityTypeId()
        if _takes_numbers(op, key):
            return op._op_dk(key, *args, **kwargs)
        # A stand-in of the type that the number promotes to leaves the result's type as it was.
        other = next((x for x in args if isinstance(x, Tensor)), 0)
        args = [
            torch.tensor(x, dtype=torch.result_type(other, x), device="cpu") if at in numbers else x
            for at, x in enumerate(args)
        ]
    return op._handle.redispatch_boxed(keys, *args, **kwargs)


def cpu_kernel_of(op: str) -> Callable[..., Any]:
    """A quicker `call_backend` for CPU tensors, where no number stands for a tensor."""
    return partial(operator_named(op)._handle.redispatch_boxed, _CPU_KEYS)


@cache
def _takes_numbers(op: Operator, key: torch.DispatchKey) -> bool:
    return torch._C._should_allow_numbers_as_tensors(op._opname) and has_kernel(op.name(), key.name)


@cache
def _tensor_positions(op: Operator) -> list[int]:
    return [
        at for at, argument in enumerate(op._schema.arguments) if str(argument.type) in ("Tensor", "Optional[Tensor]")
    ]


def after_each_new_operator(patches: Patches, action: Callable[[], None]) -> None:
    """Call `action` when an operator is first looked up in `torch.ops`, which comes before its first call."""

    def look_up(original: Callable[[Any, str], object], namespace: Any, name: str) -> object:
        found = original(namespace, name)
        if namespace.name != "aten":
            action()
        return found

    patches.wrap(torch._ops._OpNamespace, "__getattr__", look_up)


def without_warning(pattern: str, call: Callable[[], _Result]) -> _Result:
    """Run `call`, and drop the warnings from PyTorch's C++ that match `pattern`.

    PyTorch holds its warnings back until a binding returns, so the call is made through one that does no more.
    """

    def attempt() -> _Result | Exception:
        try:
            return call()
        except Exception as error:
            return error

    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", pattern)
        result: _Result | Exception = torch._C._disabled_torch_function_impl(attempt, (), (), {})
    if isinstance(result, Exception):
        raise result
    return result


# --- Dispatch modes

dispatch_modes = _python_dispatch._get_current_dispatch_mode_stack
count_dispatch_modes = torch._C._len_torch_dispatch_stack
pop_dispatch_mode = _python_dispatch._pop_mode
push_dispatch_mode = _python_dispatch._push_mode
without_dispatch_modes = _python_dispatch._disable_current_modes
_COMPILER_MODES = tuple(torch._C._TorchDispatchModeKey.__members__.values())


DispatchMode = _python_dispatch.TorchDispatchMode


class DispatchModeAroundCompiledCode(DispatchMode):
    """A dispatch mode under which `torch.compile` still compiles. Under any other it silently runs eagerly."""

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False


def with_numbers_as_tensors(op: object, args: Sequence[object]) -> list[object] | None:
    """An op's arguments with a tensor for each number that it refuses, or None if it refuses none.

    A mode gets a plain number for a tensor that was made from one, as the constants of a TorchScript trace are.
    """
    schema = schema_of(op)
    if schema is None or torch._C._should_allow_numbers_as_tensors(schema.name.partition("::")[2]):
        return None
    restored = [
        torch.tensor(value, dtype=_NUMBERS[type(value)], device="cpu")
        if type(value) in _NUMBERS and str(argument.type) in ("Tensor", "Optional[Tensor]")
        else value
        for argument, value in zip(schema.arguments, args, strict=False)
    ]
    return restored if any(new is not old for new, old in zip(restored, args, strict=True)) else None


def is_compiler_mode_active() -> bool:
    """Whether fake tensors, functionalization or a graph's tracing is on."""
    return bool(count_dispatch_modes()) and any(map(torch._C._get_dispatch_mode, _COMPILER_MODES))


# --- Tensors

# It takes a shape and strides as tuples, and a dtype. It skips the dispatcher, and with it the deterministic NaN fill.
empty_on_cpu: Callable[[tuple[int, ...], tuple[int, ...], torch.dtype], Tensor] = (
    torch._C._dynamo.guards._empty_strided_cpu  # type: ignore[attr-defined]
)
is_zero_tensor = Tensor._is_zerotensor
is_view = Tensor._is_view
has_storage = torch._C._has_storage
# The `data_ptr` methods themselves, which a tracer does not watch.
address_of = torch._C.TensorBase.data_ptr
address_of_storage = torch._C.StorageBase.data_ptr  # type: ignore[attr-defined]
# Only the library through which compiled code takes tensors from Python exports this.
TENSOR_CLASS_SYMBOL = "THPVariableClass"
# These three do not ask that a sparse tensor be coalesced.
sparse_indices = Tensor._indices
sparse_values = Tensor._values
sparse_count = Tensor._nnz
# Tells the compiler that a condition on symbolic sizes holds.
assume: Callable[[bool], None] = torch._check


def version_of(tensor: Tensor) -> int:
    """How many times the tensor has been written in place."""
    return tensor._version


def has_no_values_yet(tensor: Tensor) -> bool:
    """Whether a subclass is one of the compiler's stand-ins, or wraps the result of a collective that is under way."""
    kind = type(tensor)
    return kind.__module__.startswith("torch._subclasses.") or kind.__name__ == "AsyncCollectiveTensor"


def has_own_dispatch(tensor: Tensor) -> bool:
    """Whether it is of a subclass with `__torch_dispatch__`."""
    return type(tensor) is not Tensor and torch._C._dispatch_keys(tensor).has(torch.DispatchKey.Python)


def raw_cuda_stream(device: int) -> int:
    """The handle of a GPU's current stream."""
    return torch._C._cuda_getCurrentRawStream(device)


# --- Autograd and function transforms

current_autograd_node = torch._C._current_autograd_node
count_autograd_nodes = torch._C._autograd._get_sequence_nr
is_in_func_transform = torch._C._are_functorch_transforms_active
is_func_wrapper = torch._C._functorch.is_functorch_wrapped_tensor
outside_func_transforms = torch._C._DisableFuncTorch
jit_tracing_state = torch._C._get_tracing_state


def wrap_autograd_kernel(patches: Patches, overload: str, wrapper: Callable[[Callable[[], Any], Any], Any]) -> None:
    """Send each call of an ATen overload to `wrapper(stock, args)` as it reaches autograd. This needs PyTorch 2.9."""
    if not hasattr(torch.library, "get_kernel"):
        return
    name, _, form = overload.partition(".")
    op, full_name = getattr(getattr(torch.ops.aten, name), form or "default"), f"aten::{overload}"
    is_composite = has_kernel(full_name, "CompositeImplicitAutograd")
    alias = torch.DispatchKey.CompositeImplicitAutograd if is_composite else torch.DispatchKey.Autograd
    python_dispatcher = torch.DispatchKey.PythonDispatcher

    @never_compiled
    def kernel(backend: torch.DispatchKey, stock: Any, keys: torch.DispatchKeySet, /, *args: Any, **kwargs: Any) -> Any:
        # A kernel at this key hides what would have come before PyTorch's own: a library's, and the compiler's.
        if is_composite and torch._C._dispatch_has_kernel_for_dispatch_key(full_name, backend):
            return op.redispatch(keys & torch._C._after_autograd_keyset, *args, **kwargs)
        if torch._C._dispatch_tls_is_dispatch_key_included(python_dispatcher) and alias in op.py_kernels:
            return op.py_kernels[alias](*args, **kwargs)
        return wrapper(lambda: stock.call_boxed(_keys_now(keys, args), *args, **kwargs), args)

    library = torch.library.Library("aten", "IMPL")
    patches.on_undo(library._destroy)
    for backend in (torch.DispatchKey.CPU, torch.DispatchKey.CUDA):
        key = f"Autograd{backend.name}"
        if not has_kernel(full_name, key):
            stock = torch.library.get_kernel(op, key)
            library.impl(overload, partial(kernel, backend, stock), key, with_keyset=True)


def _keys_now(keys: torch.DispatchKeySet, args: Sequence[object]) -> torch.DispatchKeySet:
    """A call's keys, without Python's if that stood only for a mode which has been left since the call began."""
    python = torch.DispatchKey.Python
    if count_dispatch_modes() or any(isinstance(x, Tensor) and torch._C._dispatch_keys(x).has(python) for x in args):
        return keys
    return keys.remove(python)


def wrap_jit_tracing(patches: Patches, wrapper: Callable[..., Any]) -> None:
    """Send each call that runs the user's code under `torch.jit.trace`, or ONNX's use of it, to `wrapper`."""
    for suffix in ("", "_with_dict"):
        patches.stand_in(torch._C, f"_create_function_from_trace{suffix}", wrapper)
        patches.wrap(torch._C.ScriptModule, f"_create_method_from_trace{suffix}", wrapper)
    patches.stand_in(torch._C, "_create_graph_by_tracing", wrapper)


def number_of_node(node: torch.autograd.graph.Node) -> int:
    """What `count_autograd_nodes` gave just before this node was made."""
    return node._sequence_nr()


def is_in_backward_pass() -> bool:
    return torch._C._current_graph_task_id() != -1


def is_in_forward_mode() -> bool:
    return forward_ad._current_level >= 0


# --- Flags. The public setters import the compiler, which takes seconds, or refuse once `torch.testing` is imported.

fills_uninitialized_memory = torch._C._get_deterministic_fill_uninitialized_memory


def set_deterministic_switch(on: bool, warn_only: bool) -> None:
    torch._C._set_deterministic_algorithms(on, warn_only=warn_only)


def gpu_library_versions() -> dict[str, tuple[object, ...]]:
    """The versions of cuDNN and NCCL, if this build has them. `cudnn.version` would ask every card, and may raise."""
    found: dict[str, tuple[object, ...]] = {}
    if cudnn := getattr(torch._C, "_cudnn", None):
        found["cuDNN"] = cudnn.getRuntimeVersion()
    if hasattr(torch._C, "_nccl_version"):
        found["NCCL"] = torch.cuda.nccl.version()
    return found


def get_flag(name: str) -> bool:
    """Read a flag of `torch.backends`, such as "cudnn_benchmark"."""
    return bool(getattr(torch._C, f"_get_{name}")())


def set_flag(name: str, value: bool) -> None:
    getattr(torch._C, f"_set_{name}")(value)


# --- The compiler

# A decorator that makes Dynamo break its graph at a function, and does not import Dynamo.
outside_graphs = _compile._disable_dynamo


def never_compiled(function: _Function) -> _Function:
    """Keep Dynamo out of a function and what it calls.

    Dynamo tries to compile every Python frame that starts under a compiled function, even a kernel's. Marking the code
    costs nothing at each call, unlike `torch.compiler.disable`.
    """
    skip = eval_frame._FrameAction.SKIP
    eval_frame.set_code_exec_strategy(function.__code__, eval_frame._FrameExecStrategy(skip, skip))
    return function


def never_inlined(function: _Function) -> _Function:
    """Make Dynamo break its graph at a call of `function`, where it would otherwise trace into it."""
    function._torchdynamo_disable = True  # type: ignore[attr-defined]
    return function


def before_each_compile(patches: Patches, action: Callable[[], None]) -> None:
    """Call `action` whenever Dynamo is about to read a frame."""

    def start(original: Callable[..., None], /, *args: Any, **kwargs: Any) -> None:
        action()
        original(*args, **kwargs)

    patches.on_import(
        "torch._dynamo.symbolic_convert", lambda module: patches.wrap(module.InstructionTranslator, "__init__", start)
    )


def wrap_compiled_graphs(patches: Patches, wrapper: Callable[..., Any]) -> None:
    """Send each call of a graph that Inductor compiled to `wrapper(original, graph, inputs)`."""
    patches.on_import(
        "torch._inductor.output_code", lambda module: patches.wrap(module.CompiledFxGraph, "__call__", wrapper)
    )


def wrap_graphs_compiled_ahead(patches: Patches, wrapper: Callable[..., Any]) -> None:
    """Likewise for the models that AOTInductor has built."""
    for name in ("AOTIModelPackageLoader", "AOTIModelContainerRunnerCpu", "AOTIModelContainerRunnerCuda"):
        for method in ("run", "boxed_run"):
            if hasattr(runner := getattr(torch._C._aoti, name, None), method):
                patches.wrap(runner, method, wrapper)


def run_compiled_code_eagerly(patches: Patches) -> None:
    """Make `torch.compile` and TorchScript call the ops as they are written, and fuse none."""
    patches.on_import("torch._dynamo", partial(_keep_dynamo_out, patches))
    _keep_scripts_as_written(patches)


def _keep_dynamo_out(patches: Patches, dynamo: ModuleType) -> None:
    frames = dynamo.eval_frame
    users_stance, frames._stance = frames._stance, frames.DynamoStance("force_eager")
    patches.on_undo(lambda: setattr(frames, "_stance", users_stance))

    def set_stance_for_later(original: object, stance: object) -> object:
        nonlocal users_stance
        before, users_stance = users_stance, stance
        return before

    def choose_callback(original: Callable[[object], object], callback: object) -> object:
        return callback if torch.compiler.is_exporting() or is_in_control_flow() else original(callback)

    def is_in_control_flow() -> bool:
        # `torch.cond` and its kin need Dynamo to find the tensors in closures. They run its graph as it is.
        if ask := getattr(sys.modules.get("torch._higher_order_ops.utils"), "_in_hop_compile", None):
            return bool(ask())
        return bool(dynamo.config.allow_empty_graphs)

    patches.wrap(dynamo.decorators, "_set_stance", set_stance_for_later)
    patches.wrap(frames, "_callback_from_stance", choose_callback)


def _keep_scripts_as_written(patches: Patches) -> None:
    """Turn off TorchScript's optimizer, which merges and fuses ops, and has gradient formulas of its own."""
    patches.on_undo(partial(torch._C._jit_set_texpr_fuser_enabled, torch._C._jit_texpr_fuser_enabled()))
    torch._C._jit_set_texpr_fuser_enabled(False)
    patches.on_undo(partial(torch._C._jit_set_profiling_mode, torch._C._jit_set_profiling_mode(False)))
    # A graph has a plan for each state of autocast, which may be from before. Holding the graph keeps its id its own.
    planned: dict[tuple[int, bool], object] = {}

    def call(original: Callable[..., Any], script: Any, /, *args: Any, **kwargs: Any) -> Any:
        if (key := (id(graph := script.graph), is_autocast_on())) not in planned:
            planned[key] = graph
            # An executor that was made with profiling off has no such plans, and raises.
            with suppress(RuntimeError):
                script._debug_flush_compilation_cache()
        with torch.jit._fuser.optimized_execution(False):
            return original(script, *args, **kwargs)

    for kind in (torch._C.ScriptFunction, torch._C.ScriptMethod):
        patches.wrap(kind, "__call__", call)


def mutated_inputs(graph: Any) -> list[int]:
    """The positions of the inputs that a compiled graph writes."""
    return sorted(graph.mutated_input_idxs)


def wrap_compiler_alerts(patches: Patches, wrapper: Callable[[Callable[[str], None], str], None]) -> None:
    """Send the alerts that the compiler's own rules raise to `wrapper(original, caller)`."""
    patches.on_import("torch._prims_common", lambda module: patches.wrap(module, "alert_not_deterministic", wrapper))


def make_inductor_deterministic(patches: Patches, otherwise: Callable[[], None]) -> None:
    """Set Inductor's own switch, as `torch.use_deterministic_algorithms` would, once Inductor is imported.

    If this version has none, call `otherwise` before each run of a graph that Inductor compiled for a GPU.
    """
    patches.on_import("torch._inductor.config", partial(_set_inductor, patches, otherwise))


def _set_inductor(patches: Patches, otherwise: Callable[[], None], config: ModuleType) -> None:
    def run(original: Callable[..., Any], graph: Any, /, *args: Any, **kwargs: Any) -> Any:
        if any(kind != "cpu" for kind in graph.device_types):
            otherwise()
        return original(graph, *args, **kwargs)

    # A value that is set holds in one thread only, so the default is changed too.
    if entry := getattr(config, "_config", {}).get("deterministic"):
        patches.attribute(entry, "default", True)
        if not config.deterministic:
            patches.attribute(config, "deterministic", True)
    else:
        wrap_compiled_graphs(patches, run)


# --- Data loaders


def wrap_loader_iterators(
    patches: Patches, reset: Callable[..., None], next_indices: Callable[..., object], next_batch: Callable[..., object]
) -> None:
    """Wrap the methods by which a DataLoader's iterator begins a later epoch, reads its sampler, and gives a batch."""
    for name, wrapper in (("_reset", reset), ("_next_index", next_indices), ("__next__", next_batch)):
        patches.wrap(torch.utils.data.dataloader._BaseDataLoaderIter, name, wrapper)


def wrap_fetchers(patches: Patches, make: Callable[..., None], fetch: Callable[..., object]) -> None:
    """Wrap what runs a dataset in any process, as `make(original, fetcher, dataset, ...)` and `fetch(..., indices)`."""
    fetchers = torch.utils.data._utils.fetch
    patches.wrap(fetchers._IterableDatasetFetcher, "__init__", make)
    for kind in (fetchers._IterableDatasetFetcher, fetchers._MapDatasetFetcher):
        patches.wrap(kind, "fetch", fetch)


# --- Initializers and optimizers


def wrap_truncated_normal(patches: Patches, wrapper: Callable[..., Tensor]) -> None:
    """Send `nn.init.trunc_normal_`, called by any name, to `wrapper(original, x, mean, std, a, b, generator=)`."""
    patches.wrap(torch.nn.init, "_no_grad_trunc_normal_", wrapper)


def wrap_adam_loops(patches: Patches, wrapper: Callable[..., None]) -> None:
    """Send the loops over the weights that Adam and AdamW run in their plain and `foreach` forms to `wrapper`."""
    for name in ("_single_tensor_adam", "_multi_tensor_adam"):
        patches.wrap(sys.modules["torch.optim.adam"], name, wrapper)


# --- Collectives and DistributedDataParallel

# The names of DDP's methods that run before a forward pass, that join in a backward pass for a rank with no more
# inputs, and that register one of PyTorch's C++ hooks.
DDP_BEFORE_FORWARD = "_pre_forward"
DDP_JOIN_BACKWARD = "_match_all_reduce_for_bwd_pass"
DDP_REGISTER_BUILTIN_HOOK = "_register_builtin_comm_hook"


def finished_work(result: object) -> Any:
    """What a collective returns, for one that has ended already."""
    future: torch.futures.Future[object] = torch.futures.Future()
    future.set_result(result)
    return torch._C._distributed_c10d._create_work_from_future(future)  # type: ignore[attr-defined]


def ddp_has_python_reducer(model: Any) -> bool:
    return bool(model._use_python_reducer)


def ddp_has_users_hook(model: Any) -> bool:
    return bool(model._comm_hooks)


def ddp_divides_by_active_ranks(model: Any) -> bool:
    """Whether the model is in a `join` block whose averages leave out the ranks that have run out of inputs."""
    return bool(model._join_config.enable and not model._divide_by_initial_world_size)


def ddp_hook_reducer(model: Any, state: object, hook: Callable[..., object]) -> None:
    """Give a model's reducer its one hook, without the model's own record of it."""
    torch.distributed._register_comm_hook(model.reducer, state, hook)  # type: ignore[attr-defined]


def ddp_record_hook(model: Any, state: object, hook: Callable[..., object]) -> None:
    """Check a hook and add it to the model's own record, without telling the reducer."""
    model._check_comm_hook(hook)
    model.logger._set_comm_hook_name(hook.__qualname__)
    model._comm_hooks.append((hook, state))


# --- What PyTorch chooses by the device


def prefer_plain_loops(patches: Patches) -> None:
    """Have optimizers and averaged models take `foreach` forms only when asked, as they do on the CPU."""
    for module in ("torch.optim.optimizer", "torch.optim.swa_utils"):
        patches.wrap(sys.modules[module], "_get_foreach_kernels_supported_devices", lambda original: [])


def undo_gpu_decompositions(patches: Patches) -> None:
    """Under the deterministic switch, `torch.nn.functional` takes a few ops apart on a GPU. Call the ops instead."""
    functions: Any = torch._C._nn

    def resize(x: Tensor, *options: Any) -> Any:
        return getattr(functions, f"upsample_{('linear1d', 'bilinear2d', 'trilinear3d')[x.dim() - 3]}")(x, *options)

    def call(whole: Callable[..., Any], original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        is_from_functional = sys._getframe(2).f_globals is vars(torch.nn.functional)
        return (whole if is_from_functional else original)(*args, **kwargs)

    for name, whole in (
        ("_upsample_linear_vec", resize),
        ("_replication_pad", lambda x, pads: functions.pad(x, pads, "replicate")),
        ("max_pool3d_with_indices", functions.max_pool3d_with_indices),
    ):
        if hasattr(module := importlib.import_module("torch._decomp.decompositions"), name):
            patches.wrap(module, name, partial(call, whole))


def place_in_twister(state: Tensor) -> int:
    """How far a CPU generator with this state has come in its block of words."""
    return int.from_bytes(bytes(state[16:24].tolist()), sys.byteorder)
