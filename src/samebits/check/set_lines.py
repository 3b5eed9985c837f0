"""Finds the lines of a script where the order of a set, or a `hash()`, might get out. Experiments tell which did."""

import ast

from samebits.base.source_code import parsed
from samebits.trace.reader import Trace

_MAKERS = {"set", "frozenset", "hash", "union", "intersection", "difference", "symmetric_difference"}
_SIMPLE_STATEMENTS = (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr, ast.Return)


def users_files(trace: Trace) -> set[str]:
    """The user's own Python files that a run loaded."""
    return {file for process in trace.processes().values() for file in process.facts.get("files", ())}


def lines_using_sets(file: str) -> list[int]:
    """The numbers of the lines that may use a set. A file that cannot be read has none."""
    tree = parsed(file)
    names = _names_of_sets(tree)
    lines: set[int] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.For) and _uses(node.iter, names):
            lines.add(node.lineno)
        elif isinstance(node, _SIMPLE_STATEMENTS) and _uses(node, names):
            lines.update(range(node.lineno, (node.end_lineno or node.lineno) + 1))
    return sorted(lines)


def _names_of_sets(tree: ast.AST) -> set[str]:
    """The functions, variables and attributes whose values may come from a set."""
    names = set(_MAKERS)
    # The second pass finds what comes from a name that the first met only later.
    for _ in range(2):
        for node in ast.walk(tree):
            if isinstance(node, (ast.Assign, ast.AnnAssign)) and node.value and _uses(node.value, names):
                names |= {_name(target) for target in (node.targets if isinstance(node, ast.Assign) else [node.target])}
            elif isinstance(node, ast.FunctionDef):
                returns = (inner for inner in ast.walk(node) if isinstance(inner, ast.Return))
                if any(_uses(inner, names) for inner in returns):
                    names.add(node.name)
        names.discard("")
    return names


def _name(node: ast.AST) -> str:
    """The name of a variable or an attribute, and "" for any other node."""
    if isinstance(node, ast.Name):
        return node.id
    return node.attr if isinstance(node, ast.Attribute) else ""


def _uses(tree: ast.AST, names: set[str]) -> bool:
    """Whether the code writes out a set, mentions one of `names`, or makes a set of a dict's view, as with `&`."""

    def is_view(node: ast.AST) -> bool:
        return isinstance(node, ast.Call) and _name(node.func) in ("keys", "items")

    return any(
        isinstance(node, (ast.Set, ast.SetComp))
        or _name(node) in names
        or (isinstance(node, ast.BinOp) and (is_view(node.left) or is_view(node.right)))
        for node in ast.walk(tree)
    )
