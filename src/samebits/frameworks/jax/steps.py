"""Finds the weights among the results of a compiled call that takes an optimizer's step, and names them.

The call's results are a flat list, which also holds the optimizer's state and whatever is logged. While the step was
traced, the names and shapes of its weights were noted, under a key that reaches the compiled HLO in a scope's name.
"""

import re
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple

import jax

from samebits.trace.hashes import describe
from samebits.trace.ids import digest_of

# Names of scopes reach the compiled HLO, and change nothing in it.
_SCOPE = "samebits_step"


class _Tree(NamedTuple):
    names: list[str]
    shapes: list[str]
    # Whether the weights are known to come before any of the optimizer's state among a call's results.
    comes_first: bool


class CompiledStep(NamedTuple):
    """What the HLO of an executable tells about the steps in it."""

    # The weights of each step, or None for one that was not traced in this process.
    trees: list[_Tree | None]
    # The positions of the results that a step computed last.
    updated: frozenset[int]


_trees: dict[str, _Tree] = {}


def named_leaves(tree: object) -> list[tuple[str, object]]:
    """Each leaf of a pytree, with its path as a name such as "layers.0.kernel"."""
    found, _ = jax.tree_util.tree_flatten_with_path(tree)
    paths = (jax.tree_util.keystr(path) for path, _ in found)
    names = (re.sub(r"\['?(.*?)'?\]", r".\1", path).removeprefix(".") or "the weights" for path in paths)
    return [(name, leaf) for name, (_, leaf) in zip(names, found, strict=True)]


def shape_of(value: object) -> str:
    """The label of an array's type and shape, or "" for any other value."""
    shape = getattr(value, "shape", None)
    return describe(getattr(value, "dtype", None), shape).label if isinstance(shape, tuple) else ""


def marking(weights: Sequence[tuple[str, object]], comes_first: bool) -> AbstractContextManager[object]:
    """A block whose traced ops are marked as a step on these weights."""
    arrays = [(name, shape) for name, leaf in weights if (shape := shape_of(leaf))]
    tree = _Tree([name for name, _ in arrays], [shape for _, shape in arrays], comes_first)
    key = f"{digest_of(repr(tree)):x}"
    _trees[key] = tree
    scope: AbstractContextManager[object] = jax.named_scope(f"{_SCOPE}_{key}")
    return scope


def step_in(hlo: str) -> CompiledStep | None:
    """What is known of the steps in an executable, or None if it takes none."""
    if _SCOPE not in hlo:
        return None
    keys = dict.fromkeys(re.findall(rf"{_SCOPE}_?([0-9a-f]*)", hlo))
    entry = hlo.partition("\nENTRY ")[2]
    marked = set(re.findall(rf"^\s*(?:ROOT )?(%\S+) = .*{_SCOPE}", entry, re.MULTILINE))
    root = re.search(r"^\s*ROOT .*? tuple\((.*)", entry, re.MULTILINE)
    results = re.findall(r"%[\w.-]+", root[1]) if root else []
    updated = frozenset(at for at, name in enumerate(results) if name in marked)
    return CompiledStep([_trees.get(key) for key in keys], updated)


def weights_among(results: Sequence[object], args: Sequence[object], step: CompiledStep) -> dict[int, str]:
    """The name of each result that may be a weight, by its position. In doubt, a result counts as one."""
    shapes, found = [shape_of(result) for result in results], dict[int, str]()
    for tree in step.trees:
        starts = _starts_of(tree.shapes, shapes) if tree else []
        if tree is None or not starts:
            given = set(map(shape_of, args))
            return {at: f"result {at}" for at, shape in enumerate(shapes) if shape in given and "float" in shape}
        # An optimizer's moments have the shapes of the weights, and in their order.
        counts = [len(step.updated.intersection(range(start, start + len(tree.shapes)))) for start in starts]
        likeliest = [start for start, count in zip(starts, counts, strict=True) if count == max(counts)]
        for start in starts[:1] if tree.comes_first else likeliest:
            found = dict(enumerate(tree.names, start)) | found
    if all(tree and not tree.comes_first for tree in step.trees):
        found = {at: f"result {at}" for at in step.updated if at < len(shapes)} | found
    return dict(sorted(found.items()))


def _starts_of(part: list[str], whole: list[str]) -> list[int]:
    """Each position where one list comes in another. These may overlap, as with a tree of one shape."""
    return [at for at, first in enumerate(whole) if part and first == part[0] and whole[at : at + len(part)] == part]
