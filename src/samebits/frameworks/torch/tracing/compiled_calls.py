"""Records each call of a graph that Inductor compiled.

Inductor's kernels write behind the dispatcher's back, so the whole call counts as one op.
"""

from collections.abc import Callable, Sequence

import torch

from samebits.base.patches import Patches
from samebits.frameworks.torch import internals
from samebits.frameworks.torch.tracing.captures import is_capturing
from samebits.frameworks.torch.tracing.op_dump import OpDump
from samebits.frameworks.torch.tracing.tracer import active_tracer, untraced
from samebits.trace.format import OpFlag


def install(patches: Patches) -> None:
    @internals.never_compiled
    def call_graph(original: Callable[..., Sequence[object]], graph: object, inputs: list[object]) -> Sequence[object]:
        tracer = active_tracer()
        if tracer is None or is_capturing():
            return original(graph, inputs)
        with untraced():
            record = tracer.begin()
            record.add_inputs(inputs)
            stream = tracer.stream
            dump = OpDump(stream, None, inputs, {}) if stream.position == stream.dump_at else None
            # The call empties the list of its inputs.
            mutated = [inputs[i] for i in internals.mutated_inputs(graph)]
            state = torch.default_generator.get_state()
            outputs = original(graph, inputs)
            if not torch.equal(state, torch.default_generator.get_state()):
                record.flags |= OpFlag.RANDOM
                record.add_generator(torch.default_generator)
            record.finish("torch.compile", [*outputs, *mutated])
            if dump:
                dump.save("torch.compile", [*outputs, *mutated])
        return outputs

    internals.wrap_compiled_graphs(patches, call_graph)
