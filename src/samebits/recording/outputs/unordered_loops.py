"""Finds the variables that only hold where a loop over a set, a listing or finished tasks happened to end."""

import ast
from collections.abc import Mapping

from samebits.recording.outputs.source_lines import own_nodes

_UNORDERED = {"set", "frozenset", "as_completed", "imap_unordered", "union", "intersection", "difference"}
_UNORDERED |= {"listdir", "scandir", "iterdir", "glob", "iglob", "rglob", "walk"}
# These keep the order of what they are given.
_WRAPPERS = {"enumerate", "zip", "list", "tuple", "tqdm", "track"}


def temporaries(module: ast.Module, variables: Mapping[str, object]) -> set[str]:
    """The targets of the module's loops that have no fixed order, and what each pass sets anew for its own use.

    Whatever such a loop builds up, or leaves for later lines, is still a result.
    """
    found: set[str] = set()
    for loop in own_nodes(module):
        if isinstance(loop, ast.For) and _is_unordered(loop.iter, variables):
            later = [node for node in own_nodes(module) if getattr(node, "lineno", 0) > (loop.end_lineno or 0)]
            reassigned = {node.id for node in later if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
            has_break = any(isinstance(node, ast.Break) for node in own_nodes(loop))
            # A loop that breaks has chosen an item.
            if not has_break:
                found |= _own_names(loop) - reassigned
    return found


def _is_unordered(iterable: ast.expr, variables: Mapping[str, object]) -> bool:
    if isinstance(iterable, ast.Call):
        name = ast.unparse(iterable.func).rpartition(".")[2]
        return name in _UNORDERED or (name in _WRAPPERS and any(_is_unordered(a, variables) for a in iterable.args))
    if isinstance(iterable, ast.BinOp):
        return _is_unordered(iterable.left, variables)
    holds_set = isinstance(iterable, ast.Name) and type(variables.get(iterable.id)) in (set, frozenset)
    return holds_set or isinstance(iterable, (ast.Set, ast.SetComp))


def _own_names(loop: ast.For) -> set[str]:
    """The loop's target, and the names that each pass assigns before it reads them."""
    own, read = _names(loop.target, ast.Store), set[str]()
    for statement in loop.body:
        if isinstance(statement, ast.Assign):
            read |= _names(statement.value, ast.Load)
            own |= {name for target in statement.targets for name in _names(target, ast.Store)} - read
        elif isinstance(statement, ast.For):
            own |= _own_names(statement) - read
        read |= _names(statement, ast.Load) | (_names(statement, ast.Store) - own)
    return own & (read | _names(loop.target, ast.Store))


def _names(tree: ast.AST, context: type[ast.expr_context]) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, context)}
