"""Writes docs/api.md from the public docstrings, and docs/commands.md from the commands' help.

Run `python tools/write_reference.py` after a change to either.
"""

import ast
import inspect
import re
import subprocess
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import samebits
from samebits.testing import _pytest_plugin

DOCS = Path(__file__).parents[1] / "docs"

API = """\
<!-- Written by tools/write_reference.py from the docstrings. Edit those, and run it again. -->

# Python API

This page lists every public name. In a signature, `Array` stands for a list, or an array of NumPy, PyTorch, TensorFlow
or JAX. The guides say more of [turning determinism on](determinism.md), [the exact ops](ops.md),
[the ops with TensorFlow's meaning](tfops.md), [many ranks](distributed.md) and [pins](pins.md).
"""

COMMANDS = """\
<!-- Written by tools/write_reference.py from the commands' help. Edit that, and run it again. -->

# Commands

This page lists every option, as `samebits COMMAND --help` does. `samebits --version` shows the version. The guides
say more of [`run`](determinism.md), [`check`, `record` and `diff`](check.md), [`compare`](compare.md) and
[`audit`](audit.md).
"""


def signature(function: Any, name: str) -> str:
    """Return a function's signature as its source has it, which no version of Python words differently."""
    source = textwrap.dedent(inspect.getsource(function))
    definition = ast.parse(source).body[0]
    header = "\n".join(source.splitlines()[definition.lineno - 1 : definition.body[0].lineno - 1])
    arguments = re.sub(r"^\(self(, )?", "(", header[header.index("(") :]).rpartition(":")[0]
    return name + (arguments.removesuffix(" -> None") if function.__name__ == "__init__" else arguments)


def prose(described: Any) -> str:
    """Return a docstring as Markdown, with its examples fenced and its `Args:` as a list."""
    paragraphs = []
    for paragraph in inspect.cleandoc(described.__doc__).split("\n\n"):
        if paragraph.startswith(">>>"):
            paragraph = f"```pycon\n{paragraph}\n```"
        elif paragraph.startswith("Args:\n"):
            items = re.sub(r"^ {4}(\*{0,2}\w+):", r"- `\1`:", paragraph.removeprefix("Args:\n"), flags=re.MULTILINE)
            paragraph = re.sub(r"^ +", "  ", items, flags=re.MULTILINE)
        paragraphs.append(paragraph)
    return "\n\n".join(paragraphs)


def entries(name: str, member: Any, heading: str = "###") -> Iterator[str]:
    """Yield the text for a function, or for a class and its public methods."""
    yield f"{heading} `{name}`"
    is_class = inspect.isclass(member)
    if function := vars(member).get("__init__") if is_class else member:
        yield f"```python\n{signature(function, name)}\n```"
    yield prose(member)
    if is_class:
        for method, function in vars(member).items():
            if inspect.isfunction(function) and not method.startswith("_"):
                yield from entries(f"{name}.{method}", function, "####")


def sections(module: ModuleType) -> Iterator[str]:
    """Yield the text for a module's public names, and then for its public modules."""
    members = {name: getattr(module, name) for name in module.__all__}
    yield f"## `{module.__name__}`"
    yield prose(module)
    for name, member in members.items():
        if not inspect.ismodule(member):
            yield from entries(name, member)
    for member in filter(inspect.ismodule, members.values()):
        yield from sections(member)


def api() -> str:
    fixture = ["## Fixtures for pytest", "### `samebits_pin`", prose(_pytest_plugin.samebits_pin)]
    return "\n\n".join([API.rstrip(), *sections(samebits), *fixture]) + "\n"


def commands() -> str:
    generator = [sys.executable, "-m", "typer", "samebits.cli", "utils", "docs", "--name", "samebits"]
    text = subprocess.run(generator, stdout=subprocess.PIPE, text=True, check=True).stdout
    # The list of commands above the first one cuts their sentences short.
    return COMMANDS + text[text.index("\n## ") :].rstrip() + "\n"


PAGES = {DOCS / "api.md": api, DOCS / "commands.md": commands}

if __name__ == "__main__":
    for path, page in PAGES.items():
        path.write_text(page(), "utf-8")
