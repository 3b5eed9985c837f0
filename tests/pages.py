"""Follows a page of the manual as a reader would: saves its files, makes its edits and runs its commands.

| A fenced block that opens with | Is |
| `python title="train.py"`      | saved under that name |
| `diff title="train.py"`        | one edit of that file |
| `console`                      | commands after `$ `, each with its output. `...` stands for any text. |
| `console varies`               | the same, where decimals and hashes may be any others |
"""

import doctest
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
MARKDOWN = MarkdownIt("commonmark").enable("table")

# A report's row of one run shows what differs, so it is other text each time.
_ROW_OF_A_RUN = re.compile(r"^( +(?:run \d+|\w+\.trace))  .*$", re.MULTILINE)
_DECIMAL_OR_HASH = re.compile(r"-?\d+\.\d+(e[-+]\d+)?|\b[0-9a-f]{8,}\b")


@dataclass
class Block:
    info: str
    text: str

    @property
    def language(self):
        return self.info.partition(" ")[0]

    @property
    def file(self):
        named = re.search(r'title="(.+?)"', self.info)
        return named and named[1]

    @property
    def commands(self):
        """Each command, with the output that is shown for it."""
        return (
            re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", self.text, re.MULTILINE) if self.language == "console" else []
        )


def blocks_of(markdown):
    return [Block(token.info, token.content) for token in MARKDOWN.parse(markdown) if token.type == "fence"]


def follow(project, blocks):
    """Carry out the blocks in order, and hold each command to the output shown. Returns the real outputs."""
    outputs = []
    for block in blocks:
        save(project, block)
        for command, shown in block.commands:
            outputs.append(printed := run(project, command))
            assert agrees(shown, printed, "varies" in block.info), f"$ {command}\n{printed}\nThe page shows:\n{shown}"
    return outputs


def save(project, block):
    """Write or edit the block's file, if it names one."""
    if not block.file:
        return
    path, text = project.folder / block.file, block.text
    if block.language == "diff":
        lines = text.splitlines(keepends=True)
        old, new = ("".join(line[1:] or "\n" for line in lines if line[0] != other) for other in "+-")
        assert path.read_text().count(old) == 1, f"{block.file} must hold this once:\n{old}"
        text = path.read_text().replace(old, new)
    path.write_text(text)


def run(project, command):
    """Return a command's standard output. Its progress lines and errors are left to pytest, which shows them."""
    # The pages show two threads.
    environment = {**project.environment, "OMP_NUM_THREADS": "2"}
    return subprocess.run(
        command,
        shell=True,
        cwd=project.folder,
        env=environment,
        input="",
        stdout=subprocess.PIPE,
        text=True,
        timeout=600,
    ).stdout


def agrees(shown, printed, varies=False):
    texts = [_ROW_OF_A_RUN.sub(r"\1", text) for text in (shown, printed)]
    if varies:
        texts = [_DECIMAL_OR_HASH.sub("#", text) for text in texts]
    return doctest.OutputChecker().check_output(*texts, doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
