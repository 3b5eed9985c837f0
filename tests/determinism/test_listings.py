"""Each way to list a folder is reached, also one that took its function from `os` before samebits began."""

import glob
import os
import pathlib
import sys
from contextlib import closing
from os import listdir

import pytest

import samebits
from samebits.trace.format import ReadingKind
from samebits.trace.reader import Trace

WAYS = [
    "listdir(folder)",
    "folder.iterdir()",
    "folder.glob('*')",
    "folder.rglob('*')",
    "glob.glob(f'{folder}/*')",
    "next(folder.walk())[2]" if sys.version_info >= (3, 12) else "next(os.walk(folder))[2]",
]


def fill(folder):
    """Make files in an order that is sorted neither forwards nor backwards, and return their sorted names."""
    folder.mkdir()
    for number in range(31):
        (folder / f"{number * 12 % 31:02}").touch()
    return [f"{number:02}" for number in range(31)]


def test_listings_are_sorted_in_a_block_and_not_after_it(tmp_path):
    names, folder = fill(tmp_path / "data"), tmp_path / "data"

    def listings():
        scope = {"folder": folder, "glob": glob, "os": os, "listdir": listdir}
        return [[pathlib.Path(path).name for path in eval(way, scope)] for way in WAYS]

    before = listings()
    with samebits.deterministic(0):
        assert listings() == [names] * len(WAYS)
    assert listings() == before != [names] * len(WAYS)


@pytest.mark.slow
def test_listings_are_sorted_noted_and_reordered_when_pathlib_was_imported_first(project):
    names = fill(project.folder / "data")
    lines = [f"shown.append([os.path.basename(path) for path in {way}])" for way in WAYS]
    header = "import glob, os, pathlib, samebits; from os import listdir; folder, shown = pathlib.Path('data'), []"
    project.write("\n".join([header, *lines, "samebits.watch('x', 1); print(shown, file=open('log', 'a'))"]))
    # Another package's .pth file may import it, before any `sitecustomize`.
    boot = "import pathlib, runpy, site; site.main(); runpy.run_path('train.py', run_name='__main__')"
    target = ["--", "python", "-S", "-c", boot]

    def logged():
        found = [eval(line) for line in (project.folder / "log").read_text().splitlines()]
        (project.folder / "log").unlink()
        return found

    project.samebits("run", *target)
    assert logged() == [[names] * len(WAYS)]
    project.samebits("record", "-o", "a.trace", *target)
    with closing(Trace(str(project.folder / "a.trace"))) as trace:
        assert {reading.site.line for reading in trace.readings(ReadingKind.LISTING)} == set(range(2, 2 + len(WAYS)))
    (plain,) = logged()
    project.check("--vary", "file-order", *target)
    assert any(all(ours != theirs for ours, theirs in zip(run, plain, strict=True)) for run in logged())
