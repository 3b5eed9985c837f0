"""Compares two scripts inside the test's own process, which spares four starts of PyTorch."""

import contextlib
import gc
import io
import json
import linecache
import os
import runpy
import sys
import tempfile
import textwrap
from pathlib import Path
from unittest import mock

import torch

from samebits.base.patches import Patches
from samebits.compare import live
from samebits.compare.runs import Run
from samebits.frameworks.torch.flow import hooks
from samebits.launch.target import Target
from samebits.processes.plan import Plan
from samebits.recording.flow import Recording
from samebits.report import comparisons
from samebits.trace.flow import Log, paths_in


def edited(text, edits):
    for old, new in edits:
        assert old in text, old
        text = text.replace(old, new)
    return text


def run(path, args, folder):
    os.mkdir(folder)
    recording, patches, threads = Recording(Plan(), str(folder)), Patches(), torch.get_num_threads()
    # The search for models then passes over all that earlier tests have left.
    gc.freeze()
    torch.set_num_threads(1)
    try:
        hooks.install(recording, patches)
        with mock.patch.object(sys, "argv", [path.name, *args]), contextlib.redirect_stdout(io.StringIO()):
            runpy.run_path(str(path), run_name="__main__")
    finally:
        recording.end()
        patches.undo()
        gc.unfreeze()
        torch.set_num_threads(threads)
    logs = list(map(Log, paths_in(folder)))
    for log in logs:
        log.refresh()
    return Run(Target((), path.name), str(folder), logs, 0)


def compare(script, edits=(), args=((), ())):
    """The JSON report on a script and its edited twin, with the keys of its change beside its own."""
    script, before = textwrap.dedent(script).lstrip("\n"), os.getcwd()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        try:
            runs = []
            for name, text, words in zip("ab", (script, edited(script, edits)), args, strict=True):
                (path := Path(folder, f"{name}.py")).write_text(text)
                runs.append(run(path, words, Path(folder, name)))
            result = live.judge(*runs)[0]
            result.folder = folder
            report = json.loads(comparisons.as_json(result))
        finally:
            os.chdir(before)
            linecache.clearcache()
    return {**(report["change"] or {}), **report}
