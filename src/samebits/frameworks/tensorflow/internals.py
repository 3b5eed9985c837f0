"""TensorFlow's private API, which no other module names.

A private module is imported when it is first used, so that a release which moves one loses one feature and keeps the
rest. A feature calls its `check_for_...` function before it changes anything, and so never fails inside a user's op.
"""

from __future__ import annotations

import functools
import importlib
import inspect
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from enum import Enum
from random import Random
from types import FunctionType, ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple

import tensorflow as tf

from samebits.base.memo import Memo
from samebits.base.patches import Patches, Wrapper

if TYPE_CHECKING:
    from samebits.kernels.codes import Buffer

# By their paths inside `tensorflow.python`.
_MODULES: dict[str, ModuleType] = Memo(lambda path: importlib.import_module(f"tensorflow.python.{path}"))


def _import_all(*paths: str) -> None:
    for path in paths:
        _MODULES[path]


def check_for_arrays() -> None:
    """Raise ImportError if this version lacks a module that our ops on tensors need."""
    _import_all("ops.control_flow_util", "ops.parallel_for.pfor", "pywrap_tfe", "eager.forwardprop_util")
    _tapes()


def check_for_entropy() -> None:
    """Raise ImportError if this version lacks a module that the hooks on seeds and listings need."""
    _import_all("eager.context", "framework.random_seed", "lib.io.file_io", "ops.stateful_random_ops")


def check_for_tracing() -> None:
    """Raise ImportError if this version lacks a module that the tracer needs."""
    _import_all("pywrap_tfe", "eager.backprop", "eager.context", "eager.execute", "framework.config")
    _import_all("ops.script_ops", "ops.summary_ops_v2", "ops.resource_variable_ops")


# Settings, and the runtime's state.


def is_op_determinism_enabled() -> bool:
    return bool(_MODULES["framework.config"].is_op_determinism_enabled())


def restore_op_determinism_on_undo(patches: Patches, was_on: bool) -> None:
    config = _MODULES["framework.config"]
    patches.on_undo(config.enable_op_determinism if was_on else config.disable_op_determinism)


def disable_op_determinism() -> None:
    _MODULES["framework.config"].disable_op_determinism()


def has_runtime_started() -> bool:
    return bool(_MODULES["eager.context"].context()._initialized)


def eager_device_name() -> str:
    """Return the device that the calling thread has asked for with `tf.device`, or an empty string."""
    return str(_MODULES["eager.context"].context().device_name)


def eager_mode() -> AbstractContextManager[None]:
    """Return a block in which ops run at once, even while a graph is being built."""
    block: AbstractContextManager[None] = _MODULES["eager.context"].eager_mode()
    return block


# Seeds and listings.


def eager_seed() -> int | None:
    """Return the seed that `tf.random.set_seed` last gave to eager ops."""
    seed: int | None = _MODULES["eager.context"].global_seed()
    return seed


def op_seed_source() -> Random:
    """Return the generator from which eager ops draw their own seeds. It exists only once there is an `eager_seed`."""
    source: Random = _MODULES["eager.context"].context()._rng
    return source


def existing_global_generator() -> tf.random.Generator | None:
    """Return the global `Generator` if there is one. The public function would make one."""
    return _MODULES["ops.stateful_random_ops"].global_generator


def redirect_op_seeds(patches: Patches, wrapper: Wrapper) -> None:
    """Hook the function by which each random op turns its `seed` argument into its seeds."""
    patches.redirect(_MODULES["framework.random_seed"].get_seed, wrapper)


def redirect_global_generator(patches: Patches, wrapper: Wrapper) -> None:
    """Hook the function behind `tf.random.get_global_generator`."""
    patches.redirect(_MODULES["ops.stateful_random_ops"].get_global_generator, wrapper)


def redirect_listings(patches: Patches, wrapper: Wrapper) -> None:
    """Hook the functions behind `tf.io.gfile.listdir` and `tf.io.gfile.glob`."""
    file_io = _MODULES["lib.io.file_io"]
    patches.redirect(file_io.list_directory_v2, wrapper)
    patches.redirect(file_io.get_matching_files_v2, wrapper)


# Tensors and variables.


def is_eager_tensor(value: object) -> bool:
    return hasattr(value, "_numpy")


def numpy_without_copy(tensor: tf.Tensor) -> Buffer:
    """Return an eager tensor's own memory, or a copy if this kind of tensor does not share it."""
    array: Buffer = tensor._numpy() if hasattr(tensor, "_numpy") else tensor.numpy()
    return array


def is_composite(value: object) -> bool:
    """Say whether a value is made of tensors, as ragged and sparse ones, variables and `IndexedSlices` are."""
    return isinstance(value, tf.__internal__.CompositeTensor)


def tensor_id(tensor: tf.Tensor) -> int:
    """Return an eager tensor's number, which unlike its address is never used again."""
    number: int = tensor._id
    return number


def stored_handle(variable: tf.Variable) -> tf.Tensor:
    """Return a variable's handle without going through the property, which subclasses override."""
    return variable._handle


def primary_copy(variable: tf.Variable) -> tf.Variable:
    """Return the first replica of a distributed variable, or any other variable itself."""
    return getattr(variable, "_primary", variable)


def type_behind(handle: tf.Tensor) -> tf.DType | None:
    """Return the type of the one tensor that a resource holds, or None if it is not known to hold just one."""
    found: Sequence[Any] = getattr(getattr(handle, "_handle_data", None), "shape_and_type", ())
    return tf.as_dtype(found[0].dtype) if len(found) == 1 else None


def wrap_variable_init(patches: Patches, wrapper: Wrapper) -> None:
    """Hook the `__init__` that every resource variable goes through."""
    patches.wrap(_MODULES["ops.resource_variable_ops"].BaseResourceVariable, "__init__", wrapper)


# Gradients.


@functools.cache
def _tapes() -> ModuleType:
    try:
        return _MODULES["eager.record"]
    except ImportError:
        # This is where older versions have the same functions.
        return _MODULES["eager.tape"]


def may_have_tape() -> bool:
    """Say whether a tape may be recording the calling thread's eager ops."""
    has_none = getattr(_MODULES["pywrap_tfe"], "TFE_Py_TapeSetIsEmpty", None)
    return has_none is None or not has_none()


def has_tangent(tensor: tf.Tensor) -> bool:
    """Say whether a `ForwardAccumulator` is following a tensor."""
    return bool(_MODULES["eager.forwardprop_util"].pack_tangents([tensor]).tangents)


def tapes_paused() -> AbstractContextManager[None]:
    """Return a block whose ops no tape or accumulator records."""
    block: AbstractContextManager[None] = _tapes().stop_recording()
    return block


def record_on_tapes(
    name: str, result: tf.Tensor, inputs: list[tf.Tensor], gradient: Callable[[tf.Tensor], list[tf.Tensor]]
) -> None:
    """Tell tapes and accumulators that one op with this gradient made `result` from `inputs`."""
    _tapes().record_operation(name, [result], inputs, gradient)


# Graphs.


def is_for_xla() -> bool:
    """Say whether the calling thread is building a graph that XLA will compile."""
    if tf.executing_eagerly():
        return False
    return bool(_MODULES["ops.control_flow_util"].GraphOrParentsInXlaContext(tf.compat.v1.get_default_graph()))


def is_for_dataset() -> bool:
    """Say whether the graph that is being built is a function of a `tf.data` stage, or lies inside one."""
    graph = tf.compat.v1.get_default_graph()
    while graph is not None:
        if getattr(graph, "name", "").startswith("Dataset_"):
            return True
        graph = getattr(graph, "outer_graph", None)
    return False


def has_stateful_function(dataset: tf.data.Dataset) -> bool:
    """Say whether a function of a dataset's last stage has an op with state, such as a random one."""
    functions: list[Any] = getattr(dataset, "_functions", list)()
    return any(getattr(op, "_is_stateful", True) for f in functions for op in f.function.graph.get_operations())


def xla_optimization_barrier() -> Callable[[list[tf.Tensor]], list[tf.Tensor]] | None:
    """Return the op that XLA's optimizations cannot see through, or None if this version has none."""
    from tensorflow.compiler.tf2xla.ops import gen_xla_ops

    return getattr(gen_xla_ops, "xla_optimization_barrier", None)


def keep_loop_whole(loop: tf.Operation) -> None:
    """Stop TensorFlow from lowering a While op to Switch and Merge ops."""
    loop._set_attr("_lower_using_switch_merge", tf.compat.v1.AttrValue(b=False))


def can_keep_case_whole() -> bool:
    """Say whether this version can build a `whole_case`."""
    return "lower_using_switch_merge" in _MODULES["ops.cond_v2"].indexed_case.__code__.co_varnames


def whole_case(index: tf.Tensor, *branches: Callable[[], tf.Tensor]) -> tf.Tensor:
    """Add a Case op that is never lowered, so that a branch not taken costs nothing and XLA does not compile it."""
    return _MODULES["ops.cond_v2"].indexed_case(index, list(branches), lower_using_switch_merge=False)


def register_py_func(token: str, function: Callable[..., Buffer]) -> None:
    """Make every PyFunc op with this token call `function`, also in a graph that another process saved."""
    _MODULES["ops.script_ops"]._py_funcs._funcs[token] = function


# `tf.vectorized_map`, which Jacobians use too.


class Batched(NamedTuple):
    """A tensor under `tf.vectorized_map`."""

    tensor: tf.Tensor
    # Whether it has a first axis for the batch. If not, every member shares it.
    is_stacked: bool
    is_sparse_stacked: bool = False


class VectorizedOp:
    """An op that `tf.vectorized_map` is converting, so that it works on a whole batch."""

    def __init__(self, call: Any) -> None:
        self._call = call

    def inputs(self) -> list[Batched]:
        return [_batched(x) for x in self._call.inputs]

    def stack_inputs(self, positions: list[int] | None = None) -> None:
        """Give the batch's axis to the inputs at these positions, or to all of them."""
        self._call.stack_inputs(positions)

    def convert(self, tensor: tf.Tensor) -> Batched:
        """Return the batch's form of a tensor of the same graph that is no input of the op."""
        return _batched(self._call.pfor._convert_helper(tensor))


def _batched(wrapped: Any) -> Batched:
    return Batched(wrapped.t, wrapped.is_stacked, wrapped.is_sparse_stacked)


def set_vectorizer(op: tf.Operation, rule: Callable[[VectorizedOp], list[Batched]]) -> None:
    """Make `tf.vectorized_map` ask `rule` for the outputs of one op, which must have an input."""
    op.pfor_converter = lambda call: [type(call.inputs[0])(*output) for output in rule(VectorizedOp(call))]


def can_vectorize_int64_reshape() -> bool:
    """Say whether a reshape can be vectorized if its sizes are int64, which older versions cannot do."""
    convert = getattr(_MODULES["ops.parallel_for.pfor"], "_convert_reshape", None)
    return convert is None or "cast" in convert.__code__.co_names


# The functions that we override.


class OpModule(Enum):
    """A module that defines functions of TensorFlow's ops."""

    MATH = "math_ops"
    GENERATED_MATH = "gen_math_ops"
    GENERATED_ARRAY = "gen_array_ops"
    GENERATED_VARIABLE = "gen_resource_variable_ops"
    GENERATED_STATE = "gen_state_ops"


def op_functions(module: OpModule, name: str) -> Iterator[FunctionType]:
    """Yield an op's function without its decorators, and then the copy in `tf.raw_ops` if it is a generated one."""
    found = _MODULES[f"ops.{module.value}"]
    yield inspect.unwrap(getattr(found, name))
    if module.value.startswith("gen_"):
        yield inspect.unwrap(getattr(found, name.title().replace("_", "")))


# Hooks for tracing, and for refusing.


def before_each_eager_op(patches: Patches, action: Callable[[str], None]) -> None:
    """Call `action` with the type of each op, or the name of each graph, that any thread is about to run."""

    def execute(position: int, original: Callable[..., object], /, *args: Any) -> object:
        name = args[position]
        action(name if isinstance(name, str) else name.decode())
        return original(*args)

    for function, position in (("TFE_Py_FastPathExecute", 1), ("TFE_Py_Execute", 2), ("TFE_Py_ExecuteCancelable", 2)):
        patches.stand_in(_MODULES["pywrap_tfe"], function, functools.partial(execute, position))


@contextmanager
def op_callback(callback: Callable[..., None]) -> Iterator[None]:
    """Call `callback` after each op that the calling thread runs or adds to a graph in a block. Blocks may nest.

    TensorFlow's public way to remove a callback would switch off those of every thread.
    """
    context = _MODULES["eager.context"].context()
    if callback in context.op_callbacks:
        yield
        return
    # What these hold saves an op, in whichever run comes second.
    context.zeros_cache().flush()
    context.ones_rank_cache().flush()
    context.add_op_callback(callback)
    try:
        yield
    finally:
        if callback in context.op_callbacks:
            context.remove_op_callback(callback)


def enable_callbacks_on_slow_path(patches: Patches) -> None:
    """Make the ops that Python dispatches, such as calls of graphs, run the callbacks as the others do."""
    execute = _MODULES["eager.execute"]
    patches.attribute(execute, "execute", execute.execute_with_callbacks)


def wrap_op_gradients(patches: Patches, wrapper: Wrapper) -> None:
    """Hook the function that a tape calls for each op's gradient, with the op's name, its attributes and more."""
    register, backprop = _MODULES["pywrap_tfe"].TFE_Py_RegisterGradientFunction, _MODULES["eager.backprop"]
    register(functools.partial(wrapper, backprop._gradient_function))
    patches.on_undo(lambda: register(backprop._gradient_function))


def wrap_py_funcs(patches: Patches, wrapper: Wrapper) -> None:
    """Hook every call of a Python function from a running graph."""
    patches.wrap(_MODULES["ops.script_ops"].FuncRegistry, "__call__", wrapper)


def redirect_summaries(patches: Patches, wrapper: Wrapper) -> None:
    """Hook the function through which `tf.summary` writes."""
    patches.redirect(_MODULES["ops.summary_ops_v2"].write, wrapper)


def wrap_session_run(patches: Patches, wrapper: Wrapper) -> None:
    """Hook `run` in the base class of every kind of session."""
    patches.wrap(tf.compat.v1.Session.__mro__[1], "run", wrapper)
