"""Says which statement each line of a file belongs to, and which variables that statement names."""

import ast
from functools import cache
from typing import NamedTuple

from samebits.base.source_code import parsed

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef, ast.Import, ast.ImportFrom)


class Statement(NamedTuple):
    """A simple statement, or the head of a compound one."""

    line: int
    # The variables that it reads, and those that it assigns to.
    reads: tuple[str, ...]
    writes: tuple[str, ...]
    # The variables that its calls begin with, as `np` in `np.linalg.svd(x)`. The outermost call's is first.
    callees: tuple[str, ...]


@cache
def statements_of(file: str) -> dict[int, Statement]:
    """The statement at each line of a file that computes anything."""
    found: dict[int, Statement] = {}
    for node in ast.walk(parsed(file)):
        if isinstance(node, ast.stmt) and not isinstance(node, _DEFINITIONS):
            parts = [part for part in ast.iter_child_nodes(node) if isinstance(part, (ast.expr, ast.withitem))]
            inner = [child for part in parts for child in ast.walk(part)]
            names = [child for child in inner if isinstance(child, ast.Name)]
            is_update = isinstance(node, ast.AugAssign)
            statement = Statement(
                node.lineno,
                tuple(dict.fromkeys(name.id for name in names if is_update or isinstance(name.ctx, ast.Load))),
                tuple(dict.fromkeys(name.id for name in names if isinstance(name.ctx, ast.Store))),
                tuple(filter(None, (_root_of(child) for child in inner if isinstance(child, ast.Call)))),
            )
            last = max((getattr(child, "end_lineno", 0) for child in inner), default=0)
            found |= dict.fromkeys(range(node.lineno, last + 1), statement)
    return found


def _root_of(node: ast.expr) -> str:
    while isinstance(node, (ast.Call, ast.Attribute, ast.Subscript)):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else ""
