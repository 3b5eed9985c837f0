"""What a script's text says about its variables."""

import ast
import re
from collections.abc import Iterator
from functools import cache

from samebits.base.source_code import parsed
from samebits.base.user_line import Line

_EXISTENCE_TEST = re.compile(r"(not )?[^ ]*\b(exists|isfile|isdir|is_file|is_dir)\(([^()]|\([^()]*\))*\)")


@cache
def where_computed(save: Line) -> Line:
    """The line to show for a saved array.

    For `np.save(path, weights)`, it is the function's last earlier line that assigned to `weights`, if there is one.
    """
    file, number = save
    around = [
        node
        for node in ast.walk(parsed(file))
        if isinstance(node, (ast.FunctionDef, ast.Call)) and node.lineno <= number <= (node.end_lineno or 0)
    ]
    scope = next((node for node in reversed(around) if isinstance(node, ast.FunctionDef)), parsed(file))
    calls = (node for node in around if isinstance(node, ast.Call) and "save" in ast.unparse(node.func))
    saved = next((call.args[1] for call in calls if len(call.args) == 2), None)
    if not isinstance(saved, ast.Name):
        return save
    return file, assignment_lines(scope, number).get(saved.id, number)


def assignment_lines(scope: ast.AST, before: float = float("inf")) -> dict[str, int]:
    """The last line that assigns to each of a module's or function's own names."""
    lines: dict[str, int] = {}
    for node in own_nodes(scope):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) and node.lineno < before:
            lines[node.id] = max(node.lineno, lines.get(node.id, 0))
    return lines


def imported_names(module: ast.Module) -> dict[str, str]:
    """The names that `from ... import` gives a module and no line assigns to, each with the module that it is from."""
    assigned = assignment_lines(module)
    imports = (node for node in own_nodes(module) if isinstance(node, ast.ImportFrom))
    found = {alias.asname or alias.name: node.module or "" for node in imports for alias in node.names}
    return {name: source for name, source in found.items() if name not in assigned}


def existence_tests(module: ast.Module) -> set[str]:
    """The variables that are given nothing but whether a file is there, as `is_new = not os.path.exists(log)` is."""
    tests, others = set[str](), set[str]()
    for node in own_nodes(module):
        if isinstance(node, ast.Assign):
            target, value = node.targets[0], node.value
            is_paired = isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple)
            pairs = zip(target.elts, value.elts, strict=False) if is_paired else [(target, value)]  # type: ignore[attr-defined]
            for name, given in pairs:
                (tests if _EXISTENCE_TEST.fullmatch(ast.unparse(given)) else others).add(ast.unparse(name))
    return tests - others


def ignored_names(module: ast.Module) -> set[str]:
    """The variables whose last assignment, whole or by index, is under `with samebits.ignore()`."""
    names, last = set(), assignment_lines(module)
    for block in own_nodes(module):
        if isinstance(block, ast.With) and _ignores(block):
            for node in own_nodes(block):
                if isinstance(node, (ast.Name, ast.Subscript)) and isinstance(node.ctx, ast.Store):
                    target = node.value if isinstance(node, ast.Subscript) else node
                    if isinstance(target, ast.Name) and last.get(target.id, 0) <= (block.end_lineno or 0):
                        names.add(target.id)
    return names


def _ignores(block: ast.With) -> bool:
    return any(ast.unparse(item.context_expr) in ("samebits.ignore()", "ignore()") for item in block.items)


def own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    """Yield the nodes inside a scope, but not those inside the functions and classes that it defines."""
    waiting = list(ast.iter_child_nodes(scope))
    while waiting:
        node = waiting.pop()
        yield node
        if not isinstance(node, (ast.FunctionDef, ast.ClassDef, ast.Lambda, ast.comprehension)):
            waiting += ast.iter_child_nodes(node)
