"""Ends every process of a check's runs. As a script, it does so when the check itself dies, however it dies.

It imports only the standard library.
"""

import os
import shutil
import signal
import sys
from contextlib import suppress

# The variable that holds the token by which a run's processes are known.
TOKEN_VARIABLE = "SAMEBITS_CHECK"
# The last line of input from a check that was not killed.
FAREWELL = b"done\n"
# After this line, the processes are left alone.
RELEASE = b"release\n"


def kill_run(group: int | None, token: str) -> None:
    """Kill a process group, and those descendants that left it, which are known by a token in their environment."""
    if group:
        with suppress(OSError):
            os.killpg(group, signal.SIGKILL)
    for _ in range(5):
        found = processes_of(token)
        for pid in found:
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        if not found:
            return


def processes_of(token: str) -> list[int]:
    """The processes that have the token in their environment, on a system that shows it."""
    return [int(name) for name in (os.listdir("/proc") if os.path.isdir("/proc") else ()) if _carries(name, token)]


def _carries(pid: str, token: str) -> bool:
    """Whether this entry of /proc is a process that has the token."""
    try:
        with open(f"/proc/{int(pid)}/environ", "rb") as file:
            return os.fsencode(f"\0{TOKEN_VARIABLE}={token}\0") in b"\0" + file.read()
    except (OSError, ValueError):
        return False


if __name__ == "__main__":
    # Each line of input is the current run's process group, or 0. The input ends when the check does.
    folder, if_killed, group, is_released = sys.argv[1], sys.argv[2:], 0, False
    for line in sys.stdin.buffer:
        if line == FAREWELL:
            if_killed = []
        elif line == RELEASE:
            is_released = True
        else:
            group = int(line)
    if not is_released:
        kill_run(group, folder)
    shutil.rmtree(folder, ignore_errors=True)
    if if_killed:
        os.execv(if_killed[0], if_killed)
