"""Runs the target on our own terminal, as `samebits run` and `samebits record` do."""

import os
import signal
import subprocess
from contextlib import closing, suppress
from dataclasses import replace
from typing import NoReturn

from samebits.base.errors import UsageError
from samebits.launch import trace_file
from samebits.launch.plans import Options, new_hash_seed, new_plan, random_poison
from samebits.launch.supervisor import supervising, wait
from samebits.launch.target import Target
from samebits.launch.variables import environment_for
from samebits.processes.plan import Plan
from samebits.trace.reader import Trace

_SECONDS_TO_SAVE = 300


def become(target: Target, seed: int, threads: int | None) -> NoReturn:
    """Replace this process with the target, made deterministic."""
    # Python ignores these, and a program that replaced it would inherit that.
    for name in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(name, signal.SIG_DFL)
    os.execvpe(target.argv[0], target.argv, environment_for(Plan(seed=seed), threads))


def record(target: Target, options: Options, path: str) -> int:
    """Run the target once with its trace saved at `path`, and return its exit code as a shell would."""
    with supervising() as supervisor:
        trace_file.make_room(path)
        plan = replace(new_plan(options, random_poison()), trace=os.path.abspath(path), sketches=True)
        shares_terminal = _has_terminal()
        trace_file.begin(target, plan, options.threads)
        environment = environment_for(plan, options.threads, new_hash_seed())
        process = supervisor.start(target, environment, new_session=not shares_terminal)
        with closing(Trace(path)) as trace:
            stopped = True
            try:
                stopped = wait(process, trace)
            except KeyboardInterrupt as interrupt:
                _pass_on(interrupt, process, shares_terminal)
            finally:
                supervisor.end(process, None)
            trace_file.conclude(trace, process.returncode, stopped)
            if trace.is_incomplete():
                raise UsageError(f"the trace {path} is cut short, since it could not be written")
            if trace.about["limited"]:
                return 0
    return process.returncode if process.returncode >= 0 else 128 - process.returncode


def _pass_on(interrupt: KeyboardInterrupt, process: subprocess.Popen[bytes], shares_terminal: bool) -> None:
    """Give the target the signal that we got, and time to save its work.

    The interrupt's argument is the signal's number. Ctrl-C has none.
    """
    with suppress(subprocess.TimeoutExpired, KeyboardInterrupt, ProcessLookupError):
        # The target is to get each signal once: Ctrl-C from the terminal that we share, and any other from us.
        if interrupt.args or not shares_terminal:
            number = interrupt.args[0] if interrupt.args else signal.SIGINT
            os.kill(process.pid if shares_terminal else -process.pid, number)
        process.wait(_SECONDS_TO_SAVE)


def _has_terminal() -> bool:
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY))
    except OSError:
        return False
    return True
