"""In a rerun, saves the op at fault and the parameter that it moved the most."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from samebits.frameworks.torch.flow.call import plain_value
from samebits.frameworks.torch.flow.shadows import WIDER
from samebits.frameworks.torch.nested_tensors import each_tensor, tensors_in
from samebits.frameworks.torch.tracing.collectives import own_rank
from samebits.trace import flow
from samebits.trace.flow import Node, Wish
from samebits.trace.format import STEP_OP


def _copied(value: Any) -> Any:
    return each_tensor(lambda x: x.detach().to("cpu", copy=True), value) if tensors_in(value) else plain_value(value)


def rank() -> int:
    return (own_rank() or (0, 1))[0]


class Wishes:
    def __init__(self, folder: str, wish: Wish | None) -> None:
        self._folder, self._wish = folder, wish
        # How many steps this process has taken.
        self.step = 0

    def _wants(self, op: str) -> bool:
        return self._wish is not None and self._wish[:2] == (op, self.step) and self._wish.rank == rank()

    def inputs_to_keep(self, op: str, given: Mapping[str, Any]) -> dict[str, Any] | None:
        """Copies of an op's inputs if it may be the one. Only its result will tell."""
        return {name: _copied(value) for name, value in given.items()} if self._wants(op) else None

    def offer(self, node: Node, x: Tensor, inputs: dict[str, Any], outputs: Sequence[Tensor]) -> None:
        if self._wish and node.bits == self._wish.bits and self._wants(node.op):
            self._save_op(node.op, inputs, outputs)
            self._save_values(flow.RESULT_FILE, x)

    def wants_parameter(self, name: str) -> bool:
        return self._wish is not None and self._wish[3:] == (name, self.step, rank())

    def save_parameter(self, x: Tensor, inputs: dict[str, Any]) -> None:
        self._save_values(flow.PARAMETER_FILE, x)
        if self._wish and self._wish.op == STEP_OP:
            self._save_op(STEP_OP, inputs, [x])

    def _save_op(self, op: str, inputs: dict[str, Any], outputs: Sequence[Tensor]) -> None:
        with open(os.path.join(self._folder, flow.OP_FILE), "wb") as file:
            torch.serialization.save({"op": op, "inputs": inputs, "outputs": _copied(list(outputs))}, file)

    def _save_values(self, name: str, x: Tensor) -> None:
        values = x.detach().to(WIDER.get(x.dtype, x.dtype))
        np.save(os.path.join(self._folder, name), values.numpy(force=True))
