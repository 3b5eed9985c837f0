"""Finds, from a script's text, the lines whose clock readings may become a seed or an age.

Such a value stays the same for a second, a minute or a day, so two runs may share it by chance. The search goes by
names and errs towards finding a line: a run that is shown a later clock there tells whether it mattered.
"""

import ast
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

from samebits.base.source_code import parsed
from samebits.base.user_line import Line

_SEED = re.compile(r"(?i)(^|[-_])seeds?$|^random_state$")
_SEEDS = re.compile(r"(?i)seed|rng$|^(Random|RandomState|PRNGKey|key|fold_in|PCG64\w*|Philox|MT19937|SFC64)$")
_CALENDAR = re.compile(r"days?|year|month|hour|minute|(iso)?weekday|isocalendar|toordinal|dayof\w+|tm_\w+")
# The other attributes that pass on what their object holds.
_PARTS = {"second", "seconds", "microsecond", "value", "values", "dt"}
_CLOCKS = re.compile(r"(\w*time|monotonic|perf_counter)(_ns)?|(utc)?now|today|default_timer")
_SHOWING = {"print", "str", "format", "write", "info", "debug", "warning"}
_DELETING = {"remove", "unlink", "rmtree", "rmdir", "removedirs"}
_Function = ast.FunctionDef | ast.AsyncFunctionDef
# A local variable with its function. Any other name, attribute or key is matched in every file, and has None.
_Name = tuple[_Function | None, str]
# A value is followed through at least so many names.
_PASSES = 4


def lines_reaching_results(files: Iterable[str], readings: Collection[Line], seedings: Collection[Line]) -> set[Line]:
    """Those of the `readings` that may reach a seed or an age, with the other ends of the timers that they start.

    `seedings` are the lines that are known to seed a generator.
    """
    flow = _Flow({file: parsed(file) for file in files}, readings, seedings)
    lines = flow.reaching
    for _ in range(_PASSES):
        lines = lines.union(*(ends for ends in flow.timers if ends & lines))
    # With a later clock, a script that clears out old files would take new ones for old.
    return set() if flow.deletes and lines & flow.dating else lines


class _Flow:
    """Follows clock readings through assignments, calls and returns."""

    def __init__(self, trees: dict[str, ast.Module], readings: Collection[Line], seedings: Collection[Line]) -> None:
        self._readings, self._seedings = readings, seedings
        self._held: dict[_Name, set[Line]] = defaultdict(set)
        self._of_calendar: set[_Name] = set()
        self.reaching: set[Line] = set()
        # The readings that are subtracted from or compared with each other, and those that are with anything else.
        self.timers: list[set[Line]] = []
        self.dating: set[Line] = set()

        nodes = [(file, *found) for file, tree in trees.items() for found in _walk(tree)]
        self.deletes = any(isinstance(node, ast.Call) and _last_name(node.func) in _DELETING for _, node, *_ in nodes)
        self._functions = {node.name: node for _, node, *_ in nodes if isinstance(node, _Function)}
        self._locals = {(scope, name) for _, node, scope, _ in nodes if (name := _bound_by(node))}
        self._locals -= {(s, name) for _, node, s, _ in nodes if isinstance(node, ast.Global) for name in node.names}
        nodes = [found for found in nodes if not isinstance(found[1], (ast.Name, ast.Constant, ast.arg, ast.Load))]
        for _ in range(_PASSES):
            before = sum(map(len, self._held.values()))
            for self._file, node, self._scope, is_shown in nodes:
                # An expression may be a sum of a thousand terms.
                with suppress(RecursionError):
                    self._visit(node, is_shown)
            if sum(map(len, self._held.values())) == before:
                break

    def _visit(self, node: ast.AST, is_shown: bool) -> None:
        match node:
            case ast.Assign(targets, value):
                for target in targets:
                    self._assign(target, value)
            case ast.AnnAssign() | ast.AugAssign() | ast.NamedExpr() if node.value:
                self._assign(node.target, node.value)
            case ast.For() | ast.comprehension():
                self._assign(node.target, node.iter)
            case ast.Return(value) if value and self._scope:
                self._give((None, self._scope.name), value)
            case ast.Dict(keys, values):
                for key, value in zip(keys, values, strict=True):
                    self._give((None, _text_of(key)), value)
            case ast.FunctionDef():
                for parameter, default in zip(node.args.args[::-1], node.args.defaults[::-1], strict=False):
                    self._give((node, parameter.arg), default)
            case ast.Call():
                self._call(node)
            case ast.Attribute(value, "days") if not is_shown:
                self.reaching |= self._origins(value)
            case ast.BinOp(left, ast.Sub(), right) | ast.Compare(left, _, [right, *_]):
                ours, theirs = self._origins(left), self._origins(right)
                if ours and theirs:
                    self.timers.append(ours | theirs)
                else:
                    self.dating |= ours | theirs
                    # An age may be taken in years, as in `now.year - born`.
                    is_age = isinstance(node, ast.BinOp) and not isinstance(right, ast.Constant) and not is_shown
                    self.reaching |= ours if is_age and self._is_of_calendar(left) else set()

    def _assign(self, target: ast.expr, value: ast.expr) -> None:
        if not isinstance(target, ast.Tuple):
            self._give(self._name_of(target), value)
            return
        parts = value.elts if isinstance(value, ast.Tuple) else [value] * len(target.elts)
        for inner, part in zip(target.elts, parts, strict=False):
            self._assign(inner, part)

    def _call(self, call: ast.Call) -> None:
        name = _last_name(call.func)
        function = self._functions.get(name)
        for keyword in call.keywords:
            self._give((function, keyword.arg or ""), keyword.value)
        if function:
            parameters = [parameter.arg for parameter in function.args.args if parameter.arg not in ("self", "cls")]
            for parameter, argument in zip(parameters, call.args, strict=False):
                self._give((function, parameter), argument)
        # An option such as "--seed" may have the time as its default.
        names_a_seed = any(_SEED.search(_text_of(argument)) for argument in call.args)
        if names_a_seed or (_SEEDS.search(name) and not function) or (self._file, call.lineno) in self._seedings:
            self.reaching.update(*map(self._origins, [*call.args, *call.keywords]))

    def _give(self, name: _Name, value: ast.expr) -> None:
        if name[1] and (origins := self._origins(value)):
            self._held[name] |= origins
            if self._is_of_calendar(value):
                self._of_calendar.add(name)
            if _SEED.search(name[1]):
                self.reaching |= origins

    def _origins(self, node: ast.AST) -> set[Line]:
        """The readings that an expression's value may come from."""
        match node:
            case ast.Constant():
                return set()
            case ast.Name():
                return self._held.get(self._name_of(node), set())
            case ast.Attribute(value, attr) if attr in _PARTS or _CALENDAR.fullmatch(attr):
                return self._origins(value)
            case ast.Attribute() | ast.Subscript(slice=ast.Constant(str())):
                return self._held.get(self._name_of(node), set())
            case ast.Compare():
                return set()
            case ast.BinOp(left, ast.Sub(), right):
                # An elapsed time is the same on any day.
                ours, theirs = self._origins(left), self._origins(right)
                return set() if ours and theirs else ours | theirs
        parts, found = list(ast.iter_child_nodes(node)), set[Line]()
        if isinstance(node, ast.Call):
            line, name = (self._file, node.func.end_lineno or node.lineno), _last_name(node.func)
            # A function that was imported under another name is known by having no arguments.
            if line in self._readings and (
                _CLOCKS.fullmatch(name) or (isinstance(node.func, ast.Name) and not node.args)
            ):
                found.add(line)
                parts.remove(node.func)
            if isinstance(node.func, ast.Attribute):
                parts.append(node.func.value)
        return found.union(*map(self._origins, parts))

    def _is_of_calendar(self, node: ast.expr) -> bool:
        """Whether an expression is a field of a date, such as its year."""
        if isinstance(node, ast.Call):
            return self._is_of_calendar(node.func)
        is_field = isinstance(node, ast.Attribute) and bool(_CALENDAR.fullmatch(node.attr))
        return is_field or self._name_of(node) in self._of_calendar

    def _name_of(self, node: ast.expr) -> _Name:
        if isinstance(node, ast.Subscript):
            return (None, key) if (key := _text_of(node.slice)) else self._name_of(node.value)
        is_local = isinstance(node, ast.Name) and (self._scope, node.id) in self._locals
        return self._scope if is_local else None, _last_name(node)


def _walk(tree: ast.Module) -> Iterator[tuple[ast.AST, _Function | None, bool]]:
    """Yield each node with the function that it is in, and whether it is only made into text."""
    waiting: list[tuple[ast.AST, _Function | None, bool]] = [(tree, None, False)]
    while waiting:
        node, scope, is_shown = found = waiting.pop()
        yield found
        if isinstance(node, _Function):
            scope = node
        elif isinstance(node, ast.JoinedStr) or (isinstance(node, ast.Call) and _last_name(node.func) in _SHOWING):
            is_shown = True
        if not isinstance(node, (ast.Name, ast.Constant)):
            waiting += [(child, scope, is_shown) for child in ast.iter_child_nodes(node)][::-1]


def _bound_by(node: ast.AST) -> str:
    """The name of the parameter or variable that a node binds, or ""."""
    if isinstance(node, ast.arg):
        return node.arg
    return node.id if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store) else ""


def _last_name(node: ast.expr) -> str:
    return node.id if isinstance(node, ast.Name) else node.attr if isinstance(node, ast.Attribute) else ""


def _text_of(node: ast.expr | None) -> str:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else ""
