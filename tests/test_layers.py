"""The layout of docs/architecture.md: what may import what, and who may name a framework's private API."""

import ast
import importlib.util
import re
from pathlib import Path

import pytest

from samebits import _former_modules
from samebits.processes.plan import Plan

SOURCE = Path(__file__).parents[1] / "src/samebits"
FILES = sorted(path.relative_to(SOURCE).as_posix() for path in SOURCE.rglob("*.py"))

# From the bottom up. Packages on one line may not import each other, unless it is listed below.
LAYERS = [
    "base",
    "kernels",
    "arrays",
    "ops tfops",
    "trace",
    "outputs",
    "frameworks",
    "distributed",
    "processes",
    "determinism",
    "recording",
    "startup",
    "launch",
    "audit",
    "check",
    "compare",
    "report",
    "cli testing",
]
HEIGHTS = {name: height for height, line in enumerate(LAYERS) for name in line.split()}
SIDEWAYS = {("tfops", "ops")}

FRAMEWORKS = {"torch", "functorch", "triton", "tensorflow", "jax", "jaxlib", "keras", "tf_keras"}
HOMES = ("frameworks/", "kernels/triton/", "audit/callers/")
IMPORTING_CALLS = {"import_module", "__import__", "on_import", "resolve_name"}
PRIVATE_MODULE = re.compile(r"\._(?!_)|^tensorflow\.python|^(tf_)?keras\.src")
# Of named tuples, which are public, and our own notes on other people's objects.
OUR_ATTRIBUTES = re.compile(r"_(replace|fields|asdict|make|getframe|samebits.*)")


def nodes_of(text):
    return list(ast.walk(ast.parse(text)))


def strings(nodes):
    """Every string but the docstrings. An f-string gives its fixed parts."""
    docstrings = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
    constants = (node for node in nodes if isinstance(node, ast.Constant) and id(node) not in docstrings)
    return [node.value for node in constants if isinstance(node.value, str)]


def imports(nodes):
    """What is imported by a statement, or by a call that is given the module's name."""
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "imports are absolute"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).rpartition(".")[2] in IMPORTING_CALLS:
            yield from strings(list(ast.walk(node.args[0])))


def our_modules_in_strings(nodes):
    """Such as "samebits.trace.recorder", wherever in a string it stands."""
    found = (name for text in strings(nodes) for name in re.findall(r"\bsamebits(?:\.\w+){2,}", text))
    # A message may name a public function.
    return [name for name in found if not re.fullmatch(r"samebits\.(ops|tfops|testing|distributed)\.[a-zA-Z]\w*", name)]


def upward_imports(package, text):
    nodes = nodes_of(text)
    names = [name for name in (*imports(nodes), *our_modules_in_strings(nodes)) if name.split(".")[0] == "samebits"]
    # Anything else is the package's own `__init__`, which is above every layer.
    targets = {(name + ".").split(".")[1] for name in names} - {package, "__version__"}
    return {t for t in targets if HEIGHTS.get(t, len(LAYERS)) >= HEIGHTS[package] and (package, t) not in SIDEWAYS}


def private_names(text):
    """What a module in a framework's home names of anyone else's private API."""
    nodes = nodes_of(text)
    dotted = [name for name in (*imports(nodes), *strings(nodes)) if re.fullmatch(r"\w+(\.\w+)+\.?", name)]
    found = {name for name in dotted if name.split(".")[0] in FRAMEWORKS and PRIVATE_MODULE.search(name)}
    attributes = [(node.value, node.attr) for node in nodes if isinstance(node, ast.Attribute)]
    for node in nodes:
        is_by_name = isinstance(node, ast.Call) and re.search(
            r"attr$|\.(wrap|attribute|stand_in)$", ast.unparse(node.func)
        )
        if is_by_name and len(node.args) > 1 and isinstance(node.args[1], ast.Constant):
            attributes.append((node.args[0], node.args[1].value))
    own = {name for owner, name in attributes if ast.unparse(owner) in ("self", "cls")}
    own |= {node.name for node in nodes if isinstance(node, ast.FunctionDef)}
    for owner, name in attributes:
        is_operator = ast.unparse(owner).startswith("torch.ops.")
        if re.match("_(?!_)", name) and name not in own and not OUR_ATTRIBUTES.fullmatch(name) and not is_operator:
            found.add(name)
    return found


def faults(find, files):
    return {file: found for file in files if (found := find(file, (SOURCE / file).read_text()))}


def test_every_package_is_a_layer():
    assert {file.split("/")[0] for file in FILES if "/" in file} == set(HEIGHTS)


def test_each_layer_imports_only_from_those_below_it():
    inside = [file for file in FILES if "/" in file]
    assert faults(lambda file, text: upward_imports(file.split("/")[0], text), inside) == {}


def test_only_a_frameworks_home_imports_it():
    def find(file, text):
        return {name for name in imports(nodes_of(text)) if name.split(".")[0] in FRAMEWORKS}

    assert faults(find, [file for file in FILES if not file.startswith(HOMES)]) == {}


def test_other_layers_reach_a_framework_through_the_loader():
    def find(file, text):
        inner = re.compile(r"samebits\.frameworks\.(?!loader|protocols|minimums|too_old)")
        return set(filter(inner.match, imports(nodes_of(text))))

    assert faults(find, [file for file in FILES if not file.startswith((*HOMES, "distributed/"))]) == {}


def test_only_internals_names_a_frameworks_private_api():
    files = [file for file in FILES if file.startswith(HOMES) and not file.endswith("/internals.py")]
    assert faults(lambda file, text: private_names(text), files) == {}


def test_every_module_that_a_string_names_exists():
    def find(file, text):
        paths = {name: SOURCE.joinpath(*name.split(".")[1:]) for name in our_modules_in_strings(nodes_of(text))}
        # The native module has a stub in the source.
        endings = "", ".py", ".pyi"
        missing = {name for name, path in paths.items() if not any(path.with_suffix(end).exists() for end in endings)}
        return missing - set(_former_modules.MOVED if file == "_former_modules.py" else ())

    assert faults(find, FILES) == {}


def test_the_folder_that_children_start_from_holds_our_sitecustomize():
    folder = Plan().variables({})["PYTHONPATH"]
    assert "samebits.startup.boot" in Path(folder, "sitecustomize.py").read_text()


def test_our_own_frames_are_never_taken_for_the_users():
    from samebits.base.user_line import is_users_file

    package = Path(importlib.util.find_spec("samebits").origin).parent
    assert [file for file in FILES if is_users_file(str(package / file))] == []
    assert is_users_file(str(package.parent / "train.py"))


@pytest.mark.parametrize(
    "text",
    [
        "from samebits.check.result import Result",
        "def later():\n    from samebits import recording",
        "import samebits.frameworks.loader",
        "sys.modules.get('samebits.recording.process')",
        "importlib.import_module(f'samebits.frameworks.{name}.tracing')",
        "importlib.import_module(f'samebits.{name}')",
        "from samebits import enable_determinism",
    ],
)
def test_an_upward_import_is_seen_however_it_is_written(text):
    assert upward_imports("trace", text)


@pytest.mark.parametrize(
    "text",
    [
        "torch._C.DisableTorchFunction()",
        "from jax._src import pjit",
        "from tensorflow.python.eager import context",
        "sys.modules['keras.src.backend']",
        "getattr(optimizer, '_iterations')",
        "patches.wrap(model, '_pre_forward', hook)",
    ],
)
def test_a_private_name_is_seen_however_it_is_written(text):
    assert private_names(text)
