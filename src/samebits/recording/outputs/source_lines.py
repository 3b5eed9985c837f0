"""What a script's text says about its variables."""

import ast
import tokenize
from collections import defaultdict
from collections.abc import Iterator
from functools import cache

from samebits.base.user_line import Line

_CLOCKS = {f"{name}{unit}" for name in ("time", "monotonic", "perf_counter", "process_time") for unit in ("", "_ns")}


@cache
def parsed(file: str) -> ast.Module:
    try:
        with tokenize.open(file) as source:
            return ast.parse(source.read())
    except (OSError, SyntaxError, ValueError):
        return ast.Module([], [])


@cache
def where_computed(save: Line) -> Line:
    """For `np.save(path, weights)`, the function's last earlier line that assigned to `weights`, if any."""
    file, number = save
    around = [
        node
        for node in ast.walk(parsed(file))
        if isinstance(node, (ast.FunctionDef, ast.Call)) and node.lineno <= number <= (node.end_lineno or 0)
    ]
    scope = next((node for node in reversed(around) if isinstance(node, ast.FunctionDef)), parsed(file))
    calls = (node for node in around if isinstance(node, ast.Call) and "save" in ast.unparse(node.func))
    saved = next((call.args[1] for call in calls if len(call.args) == 2), None)
    return file, assignment_lines(scope, number).get(saved.id, number) if isinstance(saved, ast.Name) else number


def assignment_lines(scope: ast.AST, before: float = float("inf")) -> dict[str, int]:
    """The last line that assigns to each of a module's or function's own names."""
    lines: dict[str, int] = {}
    for node in _own_nodes(scope):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node.lineno < before:
            lines[node.id] = max(node.lineno, lines.get(node.id, 0))
    return lines


def ignored_names(module: ast.Module) -> set[str]:
    """The variables whose last assignment, whole or by index, is under `with samebits.ignore()`."""
    names, last = set(), assignment_lines(module)
    for block in _own_nodes(module):
        if isinstance(block, ast.With) and any(
            ast.unparse(item.context_expr) in ("samebits.ignore()", "ignore()") for item in block.items
        ):
            for node in _own_nodes(block):
                if isinstance(node, (ast.Name, ast.Subscript)) and isinstance(node.ctx, ast.Store):
                    target = node.value if isinstance(node, ast.Subscript) else node
                    if isinstance(target, ast.Name) and last.get(target.id, 0) <= (block.end_lineno or 0):
                        names.add(target.id)
    return names


def duration_names(module: ast.Module) -> set[str]:
    """The variables that are given nothing but differences of clock readings, once they have been allocated."""
    given: dict[str, list[ast.expr]] = defaultdict(list)
    for node in _own_nodes(module):
        if isinstance(node, (ast.Assign, ast.AugAssign)):
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                given[ast.unparse(target.value if isinstance(target, ast.Subscript) else target)].append(node.value)
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == "append":
            given[ast.unparse(node.func.value)] += node.args
    names: set[str] = set()

    def is_time(node: ast.expr) -> bool:
        return _called(node) in _CLOCKS or any(_called(value) in _CLOCKS for value in given.get(ast.unparse(node), ()))

    def is_duration(node: ast.expr) -> bool:
        if isinstance(node, ast.BinOp):
            left, right = node.left, node.right
            scaled = (is_duration(left) and isinstance(right, ast.Constant)) or (
                is_duration(right) and (isinstance(left, ast.Constant) or isinstance(node.op, ast.Div))
            )
            return scaled or (isinstance(node.op, ast.Sub) and is_time(left) and is_time(right))
        if isinstance(node, ast.Call):
            return _called(node) in ("array", "asarray") and bool(node.args) and is_duration(node.args[0])
        return isinstance(node, ast.Name) and node.id in names

    for _ in range(3):
        for name, values in given.items():
            filled = [v for v in values if _called(v) not in ("empty", "zeros", "full") and ast.unparse(v) != "[]"]
            filled = [
                v
                for v in filled
                if name
                not in [
                    ast.unparse(arg)
                    for arg in (v.args[:1] if _called(v) in ("array", "asarray") and isinstance(v, ast.Call) else ())
                ]
            ]
            names |= {name} if filled and all(map(is_duration, filled)) else set()
    return names


def _called(node: ast.expr) -> str:
    return ast.unparse(node.func).rpartition(".")[2] if isinstance(node, ast.Call) else ""


def _own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    waiting = list(ast.iter_child_nodes(scope))
    while waiting:
        yield (node := waiting.pop())
        if not isinstance(node, (ast.FunctionDef, ast.ClassDef, ast.Lambda, ast.comprehension)):
            waiting += ast.iter_child_nodes(node)
