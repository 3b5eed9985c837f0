"""Finds the variables in `__main__` that only a data loader's own classes read, such as a cache of samples."""

import ast

from samebits.trace import loading


def private_names(script: ast.Module) -> set[str]:
    """The names that the script reads inside the classes of what its loaders used, and nowhere else."""
    kinds = {kind for item in list(loading.copied.values()) for kind in type(item).__mro__}
    names = {kind.__name__ for kind in kinds if kind.__module__ == "__main__"}
    if not names:
        return set()
    inside = {
        node
        for definition in ast.walk(script)
        if isinstance(definition, ast.ClassDef) and definition.name in names
        for node in ast.walk(definition)
    }
    reads = [node for node in ast.walk(script) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)]
    return {node.id for node in reads if node in inside} - {node.id for node in reads if node not in inside}
