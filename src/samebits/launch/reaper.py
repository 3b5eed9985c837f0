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


def kill_run(group: int | None, token: str) -> None:
    """Kill a process group, and those descendants that left it, which are known by a token in their environment."""
    if group:
        with suppress(OSError):
            os.killpg(group, signal.SIGKILL)
    for _ in range(5):
        found = [int(name) for name in (os.listdir("/proc") if os.path.isdir("/proc") else ()) if _carries(name, token)]
        for pid in found:
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        if not found:
            return


def _carries(pid: str, token: str) -> bool:
    """Whether this entry of /proc is a process that has the token."""
    try:
        with open(f"/proc/{int(pid)}/environ", "rb") as file:
            return os.fsencode(f"\0{TOKEN_VARIABLE}={token}\0") in b"\0" + file.read()
    except (OSError, ValueError):
        return False


if __name__ == "__main__":
    # Each line of input is the current run's process group, or 0. The input ends when the check does.
    folder, group = sys.argv[1], 0
    for line in sys.stdin:
        group = int(line)
    kill_run(group, folder)
    shutil.rmtree(folder, ignore_errors=True)
