"""Finds, from a script's text, the variables that hold how long things took. They differ in every run."""

import ast
from collections import defaultdict

from samebits.recording.outputs.source_lines import own_nodes

_CLOCKS = {f"{name}{unit}" for name in ("time", "monotonic", "perf_counter", "process_time") for unit in ("", "_ns")}
# A duration is followed through at least so many variables.
_PASSES = 3


def duration_names(module: ast.Module) -> set[str]:
    """The variables that are given nothing but differences of clock readings, once they have been allocated."""
    given = _values_given(module)
    names: set[str] = set()

    def is_time(node: ast.expr) -> bool:
        return _called(node) in _CLOCKS or any(_called(value) in _CLOCKS for value in given.get(ast.unparse(node), ()))

    def is_duration(node: ast.expr) -> bool:
        if isinstance(node, ast.BinOp):
            left, right = node.left, node.right
            is_scaled = (is_duration(left) and isinstance(right, ast.Constant)) or (
                is_duration(right) and (isinstance(left, ast.Constant) or isinstance(node.op, ast.Div))
            )
            return is_scaled or (isinstance(node.op, ast.Sub) and is_time(left) and is_time(right))
        if converted := _made_into_array(node):
            return is_duration(converted)
        return isinstance(node, ast.Name) and node.id in names

    for _ in range(_PASSES):
        for name, values in given.items():
            contents = [value for value in values if _gives_contents(name, value)]
            if contents and all(map(is_duration, contents)):
                names.add(name)
    return names


def _values_given(module: ast.Module) -> dict[str, list[ast.expr]]:
    """What is assigned or appended to each of a module's variables, whole or by index."""
    given: dict[str, list[ast.expr]] = defaultdict(list)
    for node in own_nodes(module):
        if isinstance(node, (ast.Assign, ast.AugAssign)):
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                given[ast.unparse(target.value if isinstance(target, ast.Subscript) else target)].append(node.value)
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == "append":
            given[ast.unparse(node.func.value)] += node.args
    return given


def _gives_contents(name: str, value: ast.expr) -> bool:
    """Whether giving `value` to a variable does more than allocate it, or turn what it holds into an array."""
    if _called(value) in ("empty", "zeros", "full") or ast.unparse(value) == "[]":
        return False
    converted = _made_into_array(value)
    return converted is None or ast.unparse(converted) != name


def _made_into_array(node: ast.expr) -> ast.expr | None:
    """The `x` of `np.array(x)` or `np.asarray(x)`, or None for any other expression."""
    if isinstance(node, ast.Call) and _called(node) in ("array", "asarray") and node.args:
        return node.args[0]
    return None


def _called(node: ast.expr) -> str:
    """The last part of the name of the function that an expression calls, or "" if it is no call."""
    return ast.unparse(node.func).rpartition(".")[2] if isinstance(node, ast.Call) else ""
