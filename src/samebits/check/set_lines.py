"""The lines of a script where the order of a set, or a `hash()`, might get out. Experiments then tell which did."""

import ast
import tokenize

_MAKERS = {"set", "frozenset", "hash", "union", "intersection", "difference", "symmetric_difference"}


def lines_using_sets(file: str) -> list[int]:
    try:
        with tokenize.open(file) as source:
            tree = ast.parse(source.read())
    except (OSError, SyntaxError, ValueError):
        return []
    names = set(_MAKERS)
    for _ in range(2):
        for node in ast.walk(tree):
            if isinstance(node, (ast.Assign, ast.AnnAssign)) and node.value and _uses(node.value, names):
                names |= {_name(target) for target in (node.targets if isinstance(node, ast.Assign) else [node.target])}
            elif isinstance(node, ast.FunctionDef):
                returns = (inner for inner in ast.walk(node) if isinstance(inner, ast.Return))
                names |= {node.name} if any(_uses(inner, names) for inner in returns) else set()
        names.discard("")

    lines: set[int] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.For) and _uses(node.iter, names):
            lines.add(node.lineno)
        elif isinstance(node, (ast.Assign, ast.AnnAssign, ast.AugAssign, ast.Expr, ast.Return)) and _uses(node, names):
            lines.update(range(node.lineno, (node.end_lineno or node.lineno) + 1))
    return sorted(lines)


def _name(node: ast.AST) -> str:
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def _uses(tree: ast.AST, names: set[str]) -> bool:
    def is_keys(node: ast.AST) -> bool:
        return isinstance(node, ast.Call) and _name(node.func) in ("keys", "items")

    return any(
        isinstance(node, (ast.Set, ast.SetComp))
        or _name(node) in names
        or (isinstance(node, ast.BinOp) and (is_keys(node.left) or is_keys(node.right)))
        for node in ast.walk(tree)
    )
