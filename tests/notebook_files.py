"""Writing notebooks as Jupyter saves them."""

import json
import textwrap


def cell(source, kind="code", tags=()):
    extra = {"outputs": [], "execution_count": None} if kind == "code" else {}
    lines = textwrap.dedent(source).strip("\n").splitlines(keepends=True)
    return {"cell_type": kind, "metadata": {"tags": list(tags)}, "source": lines, **extra}


def write(path, *cells, language="python"):
    """A cell is its code, or what `cell` made."""
    notebook = {
        "cells": [cell(given) if isinstance(given, str) else given for given in cells],
        "metadata": {"kernelspec": {"name": "kernel", "display_name": "Kernel", "language": language}},
        "nbformat": 4,
        "nbformat_minor": 4,
    }
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(notebook, indent=1, ensure_ascii=False), encoding="utf-8")
    return path
