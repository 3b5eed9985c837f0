"""What the tracer cannot see from the dispatcher: optimizer steps, compiled calls, and PyTorch's settings."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from types import FrameType
from typing import Any

import torch
from torch.optim.optimizer import Optimizer, register_optimizer_step_post_hook

from samebits.base.patches import Patches
from samebits.base.user_line import Line, user_line
from samebits.frameworks.protocols import SourceWatcher
from samebits.frameworks.torch import internals
from samebits.frameworks.torch.internals import never_compiled
from samebits.frameworks.torch.tracing import collectives, uninitialized, weights
from samebits.frameworks.torch.tracing.tensor_hashes import hash_plain, is_capturing, plain_parts
from samebits.frameworks.torch.tracing.tracer import Tracer
from samebits.trace.format import OpFlag
from samebits.trace.hashes import chained_later, describe
from samebits.trace.recorder import Stream, current, lenders, note

_STEP_CODE = Optimizer.profile_hook_step(lambda: None).__code__
is_per_thread = True
tracing_thread = Tracer


def install(patches: Patches) -> list[str]:
    @internals.never_inlined
    @never_compiled
    def on_step(optimizer: Optimizer, *_: object) -> None:
        if current.stream and not _is_inner_step(sys._getframe()) and not is_capturing():
            _record_step(current.stream, optimizer)

    collectives.leave_objects_out(patches)
    patches.append(lenders, _callers_stream)
    patches.on_undo(register_optimizer_step_post_hook(on_step).remove)
    _hook_compiled_calls(patches)
    return []


def is_in_use() -> bool:
    """A dispatch mode is public API, so there is no need to test that it is called."""
    return False


def sees_calls() -> bool:
    return True


def watch_sources(patches: Patches, watcher: SourceWatcher) -> None:
    def make_loader(original: Callable[..., None], loader: object, /, *args: Any, **kwargs: Any) -> None:
        if not kwargs.get("in_order", True):
            note("order", "DataLoader(in_order=False)", user_line(), most=1)
            kwargs["in_order"] = watcher.is_pinned("completion")
        original(loader, *args, **kwargs)

    patches.wrap(torch, "manual_seed", partial(watcher.note_seed, "torch"))
    patches.attribute(torch.random, "manual_seed", torch.manual_seed)
    patches.wrap(torch.utils.data.DataLoader, "__init__", make_loader)
    internals.before_each_compile(patches, watcher.stop_watching_draws)


def _active_tracer() -> Tracer | None:
    return next((mode for mode in internals.dispatch_modes()[::-1] if isinstance(mode, Tracer)), None)


def _callers_stream() -> Stream | None:
    """PyTorch hands its backward threads the caller's dispatch modes."""
    tracer = _active_tracer()
    return tracer.stream if tracer else None


def _is_inner_step(frame: FrameType | None) -> bool:
    """An optimizer that calls another's `step`, or its parent class's, still takes one step."""
    steps = 0
    while frame:
        steps += frame.f_code is _STEP_CODE
        frame = frame.f_back
    return steps > 1


def _record_step(stream: Stream, optimizer: Optimizer) -> None:
    line, origin, flags, recorder = user_line(), None, 0, stream.recorder
    with _untraced(), torch.no_grad():
        parameters = (
            p for group in optimizer.param_groups for p in group["params"] if not torch.nn.parameter.is_lazy(p)
        )
        parts = [part for parameter in parameters for part in plain_parts(parameter)]
        total = chained_later(hash_plain(part, torch.get_num_threads()) for part in parts)
        for part in parts:
            weights.meet(recorder, part, line)
            made = getattr(part.untyped_storage(), "_samebits_unwritten", None)
            if made and uninitialized.holds_poison(part, recorder.poison):
                origin, flags = made.line, OpFlag.UNINITIALIZED
        sketch = weights.sketch(parts) if recorder.sketches else None
    stream.end_step(total, line, origin, flags, sketch)


def observe(stream: Stream, what: str, value: object, line: Line | None) -> bool:
    """For a tensor that is saved or left over, which NumPy may have made or changed behind the dispatcher's back."""
    if not isinstance(value, torch.Tensor):
        return False
    with _untraced(), torch.no_grad():
        parts = [] if torch.nn.parameter.is_lazy(value) else plain_parts(value)
        total = chained_later(hash_plain(uninitialized.written_part(part), torch.get_num_threads()) for part in parts)
        if parts:
            stream.add(what, total, line, describe(parts[0].dtype, parts[0].shape)[0])
    return True


@contextmanager
def _untraced() -> Iterator[None]:
    with internals.without_dispatch_modes(), internals.without_torch_function():
        yield


def _hook_compiled_calls(patches: Patches) -> None:
    @never_compiled
    def call_graph(original: Callable[..., Any], graph: Any, inputs: list[Any]) -> Any:
        """Inductor's kernels write behind the dispatcher's back, so the whole call counts as one op."""
        tracer = _active_tracer()
        if tracer is None or is_capturing():
            return original(graph, inputs)
        with _untraced():
            call = tracer.begin(0)
            tracer.read(call, inputs)
            mutated = [inputs[i] for i in internals.mutated_inputs(graph)]
            state = torch.default_generator.get_state()
            outputs = original(graph, inputs)
            if not torch.equal(state, torch.default_generator.get_state()):
                tracer.draws_from(call, torch.default_generator)
            tracer.end(call, "torch.compile", [*outputs, *mutated])
        return outputs

    internals.wrap_compiled_graphs(patches, call_graph)


def settings() -> dict[str, Any]:
    """What may change PyTorch's bits, for the trace's environment."""
    return {
        "torch": str(torch.__version__),
        "torch threads": torch.get_num_threads(),
        "torch CPU kernels": torch.backends.cpu.get_cpu_capability(),
        "torch deterministic": torch.are_deterministic_algorithms_enabled(),
        "torch oneDNN": internals.get_flag("mkldnn_enabled"),
        "cuDNN deterministic": internals.get_flag("cudnn_deterministic"),
        "cuDNN benchmark": internals.get_flag("cudnn_benchmark"),
        "CUDA": torch.version.cuda,
        "GPU": torch.cuda.get_device_name() if torch.cuda.is_initialized() else None,
    }
