"""Finds the line of the user's code that makes an estimator, or a splitter, without a `random_state`."""

import ast
from collections.abc import Iterable

from samebits.base.source_code import parsed
from samebits.base.user_line import source_of
from samebits.trace.reader import Site


def made_without_seed(class_name: str, files: Iterable[str], used_at: Site | None) -> Site | None:
    """The one call of a class that passes no `random_state`. Of several, it is the last up to the line of its use."""
    sites = [site for file in files for site in _calls_in(file, class_name)]
    if len(sites) > 1:
        sites = [site for site in sites if used_at and site.file == used_at.file and site.line <= used_at.line]
    return max(sites, default=None)


def _calls_in(file: str, class_name: str) -> list[Site]:
    return [
        Site(file, call.lineno, source_of(file, call.lineno).strip())
        for call in ast.walk(parsed(file))
        if isinstance(call, ast.Call) and _makes_unseeded(call, class_name)
    ]


def _makes_unseeded(call: ast.Call, class_name: str) -> bool:
    has_seed = any(keyword.arg == "random_state" and ast.unparse(keyword.value) != "None" for keyword in call.keywords)
    return ast.unparse(call.func).rpartition(".")[2] == class_name and not has_seed
