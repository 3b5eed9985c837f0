"""Watches one run from its start, and makes its `Outputs` when it has ended."""

import hashlib
import os
import re
import shutil
import subprocess
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from xxhash import xxh3_128_hexdigest

from samebits.base.twins import true_path
from samebits.base.user_line import source_of
from samebits.launch.capture import contents, times
from samebits.launch.capture.ignored_text import encoded, without_ignored
from samebits.launch.capture.system_calls import Watcher
from samebits.launch.capture.tee import Tee
from samebits.launch.capture.written_files import Written, WrittenFiles
from samebits.outputs import notes
from samebits.outputs.file_states import FileState, state_of
from samebits.outputs.masks import Masker
from samebits.outputs.notes import Note
from samebits.outputs.output import STDOUT, VALUE_PREFIX, Circumstances, Kind, Output, Outputs, Printed
from samebits.trace.format import ReadingKind
from samebits.trace.reader import Site, Trace, is_trace

_Notes = dict[Note, list[list[Any]]]
# File times come from a clock that lags by up to a scheduler tick.
_FILE_CLOCK_TICK = 0.01
_ARRAY = re.compile(r" = \w+\[[\d, ]*\]$", re.MULTILINE)
# The wall clock reads more than this, and no machine has been up for as long.
_SECONDS_SINCE_1970 = 1e9


class Capture:
    """The outputs of one run. Its own files go in a new folder inside `private`.

    A job that is `recorded` keeps its standard output, and none of its system calls waits for us.
    """

    def __init__(self, private: str, name: str, recorded: bool) -> None:
        self.folder = os.path.join(private, f"{name}-outputs")
        self.notes_folder = os.path.join(self.folder, "notes")
        os.makedirs(self.notes_folder)
        self._files = WrittenFiles(private)
        self._watcher = None if recorded else Watcher(self._files.opened)
        self._tee = Tee(os.path.join(self.folder, STDOUT), contents.MOST_TEXT_BYTES, passes_on=recorded)
        self._began = time.time(), time.monotonic()
        self._pids = {os.getpid()}
        self.notes: _Notes = {}

    @property
    def last_printed(self) -> bytes:
        return self._tee.last_bytes

    def start(self, spawn: Callable[[int], "subprocess.Popen[bytes]"]) -> "subprocess.Popen[bytes]":
        """Start the run by calling `spawn` with the descriptor that is to be its standard output."""
        descriptor = self._tee.descriptor
        try:
            process = self._watcher.start(lambda: spawn(descriptor)) if self._watcher else spawn(descriptor)
        finally:
            self._tee.hand_over()
        self._pids.add(process.pid)
        return process

    def close(self) -> None:
        """Stop watching, once the run has ended."""
        self._tee.close()
        if self._watcher:
            self._watcher.close()

    def outputs(self, trace: Trace) -> Outputs:
        """Read all that the run gave out."""
        self._tee.check()
        self.notes = found = notes.read(self.notes_folder)
        shutil.rmtree(self.notes_folder, ignore_errors=True)
        about, shown = trace.about, times.spans_shown(trace)
        circumstances = Circumstances(
            wall=[(self._began[0], time.time()), *(span for span in shown if span[0] > _SECONDS_SINCE_1970)],
            monotonic=[(self._began[1], time.monotonic()), *(span for span in shown if span[0] < _SECONDS_SINCE_1970)],
            durations=times.durations(trace),
            pids=self._pids | self._files.threads | {pid for pids in found[Note.PID] for pid in pids},
            temporary_names={name for name, _ in found[Note.TEMPORARY]},
            uuids={uuid for (uuid,) in found[Note.UUID]},
        )
        outputs = Outputs([], circumstances, is_partial=bool(about.get("status") != 0 or about.get("limited")))
        outputs.has_workers = bool(trace.query("SELECT 1 FROM readings WHERE kind = ? LIMIT 1", ReadingKind.WORKER))
        outputs.set_aside = sorted({phrase for (phrase,) in found[Note.SET_ASIDE]})
        outputs.items = [self._stdout(outputs), *self._written(outputs), *_values(found, Masker(circumstances))]
        outputs.items += _displays(found)
        return outputs

    def _stdout(self, outputs: Outputs) -> Output:
        entries = [entry for inode, *entry in self.notes[Note.PRINTED] if inode == self._tee.inode]
        outputs.is_printed_cut = any(pieces is None for *_, pieces in entries)
        entries = [entry for entry in entries if any(entry[-1] or ())]
        outputs.is_all_printed = sum(len(encoded(pieces)) for *_, pieces in entries) == self._tee.size
        stdout = Output(Kind.STDOUT, STDOUT, self._tee.digest, content=self._tee.copy)
        kept = [entry for entry in entries if entry[0] is not None]
        if len(kept) < len(entries) and stdout.content:
            outputs.set_aside.append("what was printed under samebits.ignore()")
            with stdout.open() as file:
                data = without_ignored(file.read(), ((pieces, writer is None) for writer, *_, pieces in entries))
            stdout = replace(stdout, digest=hashlib.sha256(data).hexdigest(), content=data)
        pids = defaultdict(set)
        for writer, pid, *_ in kept:
            pids[writer].add(pid)
        # Processes that share a name cannot be told apart from run to run.
        outputs.printed = [
            Printed(writer, is_pooled or len(pids[writer]) > 1, _site(line), "".join(pieces))
            for writer, _, is_pooled, line, pieces in kept
        ]
        return replace(stdout, is_shared=len(pids) > 1 or any(entry.is_pooled for entry in outputs.printed))

    def _written(self, outputs: Outputs) -> Iterator[Output]:
        self._add_noted_files(outputs)
        scratch, own = {name for name, is_users in self.notes[Note.TEMPORARY] if not is_users}, _our_own_outputs()
        ignored, has_caches = {os.path.realpath(path) for (path,) in self.notes[Note.IGNORED]}, False
        for path, written in self._files.results(scratch):
            name = true_path(path).removeprefix(self._files.folder + os.sep)
            try:
                if written is None:
                    has_caches |= "__pycache__" not in path
                elif path in ignored:
                    outputs.set_aside.append(f"{name}, which was opened under samebits.ignore()")
                elif written.is_attributed or not (os.stat(path).st_ino in own or is_trace(path)):
                    yield contents.hashed(_as_output(name, path, written), path)
            except FileNotFoundError:
                continue
            except OSError as error:
                outputs.unreadable.append(f"{name} cannot be read: {error.strerror}")
        if has_caches:
            outputs.set_aside.append("libraries' caches and scratch files")

    def _add_noted_files(self, outputs: Outputs) -> None:
        """Add what the processes told of their files, and look for others if no system call showed them."""
        files, writers = self._files, defaultdict(set)
        for path, line, before, appends, is_log in self.notes[Note.OPENED]:
            written = files.add(path, FileState(*before) if before else None, appends)
            written.line, written.appends = written.line or line, written.appends and appends
            # In a check, a rerun tells who writes to a file.
            written.is_shared |= is_log and outputs.has_workers and not self._watcher
        for path, writer in self.notes[Note.WRITER]:
            writers[path].add(writer)
        for path in (path for path, names in writers.items() if len(names - {""}) > 1):
            files.add(path, state_of(path), appends=False).is_shared = True
        if not (self._watcher and self._watcher.is_complete):
            is_whole = files.scan(self._began[0] - _FILE_CLOCK_TICK)
            where = "outside the working folder" if is_whole else "in some folders"
            outputs.unseen.append(f"files that compiled code or other programs wrote {where}")


def _as_output(name: str, path: str, written: Written) -> Output:
    """A file as an output, with no digest yet. Of one that was appended to, only the new part counts."""
    before, now = written.before, state_of(path)
    # One that has changed without growing was emptied first.
    start = before.size if written.appends and before and now and before.size < now.size else 0
    # A twin begins as a copy of its file.
    if written.appenders and true_path(path) != path and now and (true := state_of(true_path(path))):
        start = true.size if true.size < now.size else 0
    return Output(
        Kind.FILE,
        name,
        "",
        _site(written.line),
        start=start,
        is_new=written.before is None,
        is_shared=written.is_shared,
        is_attributed=written.is_attributed,
    )


def _our_own_outputs() -> set[int]:
    """The inodes that our own output goes to, which may be files in the working folder."""
    found = set()
    for descriptor in (1, 2):
        with suppress(OSError):
            found.add(os.fstat(descriptor).st_ino)
    return found


def _site(line: Sequence[Any] | None) -> Site | None:
    return Site(line[0], line[1], source_of(line[0], line[1]).strip()[:500]) if line else None


def _values(found: _Notes, masker: Masker) -> Iterator[Output]:
    """The variables of each process. Those that share a name are told apart by their commands, and then by age."""
    numbers: dict[str, dict[int, int]] = defaultdict(dict)

    def order(note: list[Any]) -> tuple[bool, str, str, int]:
        process, command, began = note[:3]
        return process != "main", process, re.sub(r"\d{4,}", "", masker.mask(" ".join(command))), began

    values = found[Note.VALUE]
    if len({note[2] for note in values}) > 1:
        values.sort(key=order)
    for process, _, began, name, line, text in values:
        number = numbers[process].setdefault(began, len(numbers[process]) + 1)
        owner = process if number == 1 else f"{process}#{number}"
        yield _as_value(VALUE_PREFIX + name, owner, line, text)


def _displays(found: _Notes) -> list[Output]:
    """What a notebook displayed, each in its last state."""
    last = {(process, name): (line, text) for process, name, line, text in found[Note.DISPLAY]}
    return [_as_value(name, process, line, text) for (process, name), (line, text) in last.items() if text]


def _as_value(name: str, process: str, line: Sequence[Any] | None, text: str) -> Output:
    data = text.encode(errors="backslashreplace")
    title = name + ("" if process == "main" else f" in {process.removeprefix('main/')}")
    return Output(Kind.VALUE, title, xxh3_128_hexdigest(data), _site(line), data, arrays=len(_ARRAY.findall(text)))
