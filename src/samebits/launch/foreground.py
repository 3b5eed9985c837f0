"""Runs the target on our own terminal, as `samebits run` and `samebits record` do."""

import os
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from functools import partial
from typing import NoReturn

from samebits.base.errors import UsageError
from samebits.launch import trace_file
from samebits.launch.capture.capture import Capture
from samebits.launch.plans import Options, new_hash_seed, new_plan, random_poison, untraced_plan
from samebits.launch.saved_trace import SavedTrace
from samebits.launch.signals import Relay
from samebits.launch.supervisor import Supervisor, cannot_start, supervising, wait
from samebits.launch.target import Target
from samebits.launch.variables import environment_for
from samebits.outputs import stored
from samebits.processes import unreached
from samebits.trace import format, soundness
from samebits.trace.reader import Trace

_SECONDS_TO_SAVE = 300
# After one of these, a job that exits with 0 may still have stopped early.
_ASKING_TO_STOP = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}


def become(target: Target, options: Options) -> NoReturn:
    """Replace this process with the target, made deterministic."""
    unreached.warn(unreached.in_command(target.argv))
    # Python ignores these, and a program that replaced it would inherit that.
    for name in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(name, signal.SIG_DFL)
    try:
        os.execvpe(target.argv[0], target.argv, environment_for(untraced_plan(options), options.threads))
    except OSError as error:
        raise cannot_start(target, error) from None


def record(target: Target, options: Options, path: str) -> int:
    """Run the target once with its trace saved at `path`, and return its exit code as a shell would."""
    with ExitStack() as exits:
        relay = exits.enter_context(Relay(target.argv[1:]))
        saved = SavedTrace.beside(path)
        exits.callback(saved.remove_folder)
        supervisor = exits.enter_context(supervising(if_killed=saved.rescue_command()))
        # Processes on other machines reach the folder of the trace, and may not reach a temporary one.
        capture = Capture(saved.folder, "job", recorded=True)
        plan = new_plan(options, random_poison())
        plan = replace(plan, trace=saved.growing, sketches=True, notes=capture.notes_folder, is_saved=True)
        trace_file.begin(target, plan, options.threads)
        trace = exits.enter_context(closing(Trace(saved.growing)))
        unreached.warn(foreseen := trace.about["unseen"])
        environment = environment_for(plan, options.threads, new_hash_seed())
        process = capture.start(partial(supervisor.start, target, environment, False))
        relay.begin(process)
        stopped = _wait_out(process, trace, saved)
        if process.returncode and -process.returncode in relay.received:
            _let_others_save(supervisor, {-process.returncode} & relay.passed_on)
        if stopped or process.returncode < 0:
            supervisor.end(process, None)
        else:
            supervisor.release()
        capture.close()
        stopped |= bool(_ASKING_TO_STOP & (relay.received - relay.ignored))
        trace_file.conclude(trace, process.returncode, stopped)
        unreached.warn([] if foreseen else trace.about["unseen"])
        _add_outputs(trace, capture)
        return _save(trace, saved, process.returncode)


def _wait_out(process: subprocess.Popen[bytes], trace: Trace, saved: SavedTrace) -> bool:
    """Wait for the run whatever becomes of its trace, and return whether `--steps` needs it stopped."""
    try:
        return wait(process, trace, lambda _: saved.copy_if_due(trace))
    except (UsageError, OSError) as error:
        trace_file.give_up(trace, error)
        process.wait()
        return False


def _let_others_save(supervisor: Supervisor, signals: set[int]) -> None:
    """Give the job's other processes the signal that ended the target, such as a shell, and time to act on it."""
    for number in signals:
        for pid in supervisor.left_in_our_group():
            with suppress(ProcessLookupError):
                os.kill(pid, number)
    deadline = time.monotonic() + _SECONDS_TO_SAVE
    while supervisor.left_in_our_group() and time.monotonic() < deadline:
        time.sleep(0.1)


def _add_outputs(trace: Trace, capture: Capture) -> None:
    try:
        stored.save(trace.path, capture.outputs(trace))
    except (OSError, UsageError, sqlite3.Error) as error:
        trace_file.give_up(trace, error)
        with suppress(sqlite3.Error):
            format.describe(trace.path, incomplete=True)


def _save(trace: Trace, saved: SavedTrace, status: int) -> int:
    """Save the finished trace, and return the command's exit code."""
    code = status if status >= 0 else 128 - status
    about = trace.about
    is_incomplete, is_limited = about.get("incomplete", True), about.get("limited")
    if status and saved.keeps_earlier(trace):
        print(f"samebits: the target did not start, so {saved.path} is as it was", file=sys.stderr)
        return code
    with suppress(sqlite3.Error):
        soundness.seal(saved.growing)
    saved.save()
    if is_incomplete:
        raise UsageError(f"the trace {saved.path} is cut short, since it could not be written")
    return 0 if is_limited else code
