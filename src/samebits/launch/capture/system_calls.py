"""Learns from Linux which files a run writes, in whatever language and process.

A seccomp filter, which every child inherits, stops each call that opens a file for writing or names one, until a
thread of ours has read the path. The call then goes on unchanged. Nothing else is stopped, and no privilege is needed.
"""

import ctypes
import fcntl
import os
import platform
import select
import struct
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import NamedTuple, TypeVar

_Result = TypeVar("_Result")


class _Call(NamedTuple):
    """A system call, as the positions of its arguments."""

    # The folder that the path starts from. Without one, it is the working folder.
    folder: int | None
    path: int
    # The flags of `open`. A call without them is always stopped.
    flags: int | None = None


class _Machine(NamedTuple):
    audit_architecture: int
    seccomp: int
    calls: dict[int, _Call]


_OPENAT, _RENAMEAT, _SYMLINKAT, _ON_PATH, _TO_PATH = (
    _Call(0, 1, 2),
    _Call(2, 3),
    _Call(1, 2),
    _Call(None, 0),
    _Call(None, 1),
)
_MACHINES = {
    "x86_64": _Machine(
        0xC000003E,
        317,
        {
            2: _Call(None, 0, 1),
            257: _OPENAT,
            437: _Call(0, 1),
            266: _SYMLINKAT,  # open, openat, openat2, symlinkat
            **dict.fromkeys((85, 76), _ON_PATH),  # creat, truncate
            **dict.fromkeys((82, 86, 88), _TO_PATH),  # rename, link, symlink
            **dict.fromkeys((264, 316, 265), _RENAMEAT),  # renameat, renameat2, linkat
        },
    ),
    "aarch64": _Machine(
        0xC00000B7,
        277,
        {56: _OPENAT, 437: _Call(0, 1), 36: _SYMLINKAT, 45: _ON_PATH, **dict.fromkeys((38, 276, 37), _RENAMEAT)},
    ),
}

_LOAD, _JUMP_IF_EQUAL, _JUMP_IF_SET, _RETURN = 0x20, 0x15, 0x45, 0x06
_ALLOW, _NOTIFY = 0x7FFF0000, 0x7FC00000
# The offsets of the call's number, its architecture and its arguments, in what a filter reads.
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16
_SET_FILTER, _NO_NEW_PRIVILEGES, _CONTINUE = 1, 38, 1
# Ask for a listener, and for no slowing of speculation. The last keeps a signal from failing a call that we hold.
_FLAGS, _WAIT_KILLABLE = 4 | 8, 32
_RECEIVE, _SEND = 0xC0502100, 0xC0182101
_REQUEST, _RESPONSE = struct.Struct("=QIIiIQ6Q"), struct.Struct("=QqiI")
_AT_WORKING_FOLDER, _LONGEST_PATH = -100, 4096


class Watcher:
    """Calls `on_write` with a path, a thread's id and the flags of `open`, before a process of the run writes there."""

    def __init__(self, on_write: Callable[[str, int, int], None]) -> None:
        self._on_write = on_write
        self._thread: threading.Thread | None = None
        self._stop_reading, self._stop_writing = os.pipe()
        # Whether every write was seen.
        self.is_complete = False

    def start(self, spawn: Callable[[], _Result]) -> _Result:
        """Call `spawn`, which starts the run, under the filter if this system allows one."""

        def filtered() -> _Result:
            if machine and (listener := _install_filter(machine)) is not None:
                self.is_complete = True
                self._thread = threading.Thread(target=self._serve, args=(listener, machine), daemon=True)
                self._thread.start()
            return spawn()

        machine = _MACHINES.get(platform.machine()) if sys.platform == "linux" and _kernel() >= (5, 5) else None
        # A filter belongs to the thread that installs it, and to what that starts. So we ourselves stay free of it.
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(filtered).result()

    def close(self) -> None:
        os.close(self._stop_writing)
        if self._thread:
            self._thread.join()
        os.close(self._stop_reading)

    def _serve(self, listener: int, machine: _Machine) -> None:
        """Answer each stopped call. This thread is under the filter too, so it must open nothing for writing."""
        events = select.poll()
        for descriptor in (listener, self._stop_reading):
            events.register(descriptor, select.POLLIN)
        try:
            while dict(events.poll()).get(listener, 0) & select.POLLIN:
                # A caller that is killed or interrupted takes its request with it.
                with suppress(FileNotFoundError, InterruptedError):
                    request = bytearray(_REQUEST.size)
                    fcntl.ioctl(listener, _RECEIVE, request)
                    identity, thread, _, number, _, _, *arguments = _REQUEST.unpack(request)
                    try:
                        self._report(thread, machine.calls[number], arguments)
                    finally:
                        fcntl.ioctl(listener, _SEND, _RESPONSE.pack(identity, 0, 0, _CONTINUE))
        finally:
            os.close(listener)

    def _report(self, thread: int, call: _Call, arguments: list[int]) -> None:
        try:
            memory = os.open(f"/proc/{thread}/mem", os.O_RDONLY)
            try:
                path = os.fsdecode(os.pread(memory, _LONGEST_PATH, arguments[call.path]).partition(b"\0")[0])
            finally:
                os.close(memory)
            if not os.path.isabs(path):
                folder = _AT_WORKING_FOLDER if call.folder is None else ctypes.c_int(arguments[call.folder]).value
                link = "cwd" if folder == _AT_WORKING_FOLDER else f"fd/{folder}"
                path = os.path.join(os.readlink(f"/proc/{thread}/{link}"), path)
        except PermissionError:
            self.is_complete = False
        # The call itself will fail as this did, or its thread has gone.
        except (OSError, OverflowError):
            pass
        else:
            self._on_write(path, thread, 0 if call.flags is None else arguments[call.flags])


def _kernel() -> tuple[int, ...]:
    return tuple(int(part) for part in platform.release().replace("-", ".").split(".")[:2] if part.isdecimal())


def _program(machine: _Machine) -> bytes:
    """The filter. An instruction is its code, how many to skip if true and if false, and its operand."""
    allow, notify = (_RETURN, 0, 0, _ALLOW), (_RETURN, 0, 0, _NOTIFY)
    program = [(_LOAD, 0, 0, _ARCHITECTURE), (_JUMP_IF_EQUAL, 1, 0, machine.audit_architecture), allow]
    program.append((_LOAD, 0, 0, _NUMBER))
    for number, call in machine.calls.items():
        body = [notify]
        if call.flags is not None:
            writing = os.O_WRONLY | os.O_RDWR | os.O_CREAT
            body = [(_LOAD, 0, 0, _ARGUMENTS + 8 * call.flags), (_JUMP_IF_SET, 0, 1, writing), notify, allow]
        program += [(_JUMP_IF_EQUAL, 0, len(body), number), *body]
    return b"".join(struct.pack("=HBBI", *instruction) for instruction in [*program, allow])


def _install_filter(machine: _Machine) -> int | None:
    """Put the calling thread under the filter, and return the listener. A sandbox or an outer check may forbid that."""
    libc, code = ctypes.CDLL(None), ctypes.create_string_buffer(_program(machine))
    program = struct.pack("HP", len(code.raw) // 8, ctypes.addressof(code))
    for gives_up_privileges in (False, True):
        # Only an administrator may filter a program that can gain privileges, as `sudo` does.
        if gives_up_privileges:
            libc.prctl(_NO_NEW_PRIVILEGES, *map(ctypes.c_ulong, (1, 0, 0, 0)))
        for flags in (_FLAGS | _WAIT_KILLABLE, _FLAGS):
            listener: int = libc.syscall(*map(ctypes.c_long, (machine.seccomp, _SET_FILTER, flags)), program)
            if listener >= 0:
                return listener
    return None
