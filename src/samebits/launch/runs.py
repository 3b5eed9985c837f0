"""Running the target in fresh processes, each with a trace, and leaving none of them behind."""

import os
import secrets
import signal
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace

from samebits.base.errors import UsageError
from samebits.launch import reaper
from samebits.launch.environment import describe_machine
from samebits.launch.stdin import SharedInput
from samebits.launch.target import Target, environment_for
from samebits.processes.plan import Plan
from samebits.trace import format
from samebits.trace.reader import Trace, is_trace

_POLL_SECONDS = 0.1
_SECONDS_TO_UNWIND = 2
_SECONDS_AFTER_LAST_STEP = 10
_SECONDS_TO_SAVE = 300

Progress = Callable[[str], None]


@dataclass(frozen=True)
class Options:
    """What the user asked of every run."""

    seed: int | None = None
    threads: int | None = None
    steps: int | None = None


@dataclass(frozen=True)
class Run:
    trace: Trace
    plan: Plan
    threads: int | None
    hash_seed: int
    seconds: float
    log: str

    def last_output(self) -> str:
        with open(self.log, "rb") as file:
            file.seek(max(os.path.getsize(self.log) - 8000, 0))
            return "\n".join(file.read().decode(errors="replace").splitlines()[-15:])


class Launcher:
    """Owns a temporary folder for the traces, and a process that cleans up if this one is killed."""

    def __init__(self, target: Target, progress: Progress) -> None:
        self.target, self._progress = target, progress
        self._count = 0
        self._open = ExitStack()

    def __enter__(self) -> "Launcher":
        try:
            self._folder = tempfile.mkdtemp(prefix="samebits-")
        except OSError as error:
            raise UsageError(f"cannot make a folder for the traces: {error}") from None
        command = [sys.executable, "-I", "-S", reaper.__file__, self._folder]
        self._reaper = self._open.enter_context(
            subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, bufsize=0, start_new_session=True
            )
        )
        self._input = SharedInput(os.path.join(self._folder, "stdin"))
        return self

    def __exit__(self, *error: object) -> None:
        self._open.close()

    def run(
        self, title: str, plan: Plan, threads: int | None, hash_seed: int, stop: Callable[[Trace], bool] | None = None
    ) -> Run:
        """Run the target to its end, or until `stop` says so, with its output in a log."""
        self._count += 1
        path = os.path.join(self._folder, f"{self._count}.trace")
        plan, log, started = replace(plan, trace=path), f"{path}.log", time.monotonic()
        environment = _begin(self.target, plan, threads, hash_seed)
        trace, stdin = self._open.enter_context(closing(Trace(path))), self._input.open()
        try:
            with open(log, "wb") as output:
                process = self._start(environment, stdin=stdin, stdout=output, stderr=output, start_new_session=True)
        finally:
            os.close(stdin)
        self._tell_reaper(process.pid)
        try:
            stopped = self._wait(process, trace, title, stop)
        finally:
            self._end(process, process.pid)
        if self._input.error:
            raise UsageError(f"cannot keep the standard input for the other runs: {self._input.error}")
        _conclude(trace, process.returncode, stopped)
        return Run(trace, plan, threads, hash_seed, time.monotonic() - started, log)

    def record(self, options: Options, path: str) -> int:
        """Run the target on our own terminal, and return its exit code."""
        if os.path.exists(path) and (not os.path.isfile(path) or (os.path.getsize(path) and not is_trace(path))):
            raise UsageError(f"will not overwrite {path}, which is not a samebits trace")
        for old in (path, f"{path}-journal", format.failure_marker(path)):
            with suppress(FileNotFoundError):
                os.remove(old)
        plan = replace(new_plan(options, poison=secrets.randbelow(16)), trace=os.path.abspath(path), sketches=True)
        # The target is to get each signal once: Ctrl-C from the terminal that we share, and any other from us.
        shares_terminal = _has_terminal()
        environment = _begin(self.target, plan, options.threads, new_hash_seed())
        process = self._start(environment, start_new_session=not shares_terminal)
        with closing(Trace(path)) as trace:
            stopped = True
            try:
                stopped = self._wait(process, trace, None, None)
            except KeyboardInterrupt as interrupt:
                with suppress(subprocess.TimeoutExpired, KeyboardInterrupt, ProcessLookupError):
                    if interrupt.args or not shares_terminal:
                        number = interrupt.args[0] if interrupt.args else signal.SIGINT
                        os.kill(process.pid if shares_terminal else -process.pid, number)
                    process.wait(_SECONDS_TO_SAVE)
            finally:
                self._end(process, None)
            _conclude(trace, process.returncode, stopped)
            if trace.is_incomplete():
                raise UsageError(f"the trace {path} is cut short, since it could not be written")
            if trace.about["limited"]:
                return 0
        return process.returncode if process.returncode >= 0 else 128 - process.returncode

    def _start(self, environment: dict[str, str], **how: object) -> "subprocess.Popen[bytes]":
        try:
            return subprocess.Popen(self.target.argv, env={**environment, "SAMEBITS_CHECK": self._folder}, **how)  # type: ignore[call-overload, no-any-return]
        except OSError as error:
            raise UsageError(f"cannot run {self.target.argv[0]}: {error.strerror}") from None

    def _wait(
        self, process: "subprocess.Popen[bytes]", trace: Trace, title: str | None, stop: Callable[[Trace], bool] | None
    ) -> bool:
        """Returns whether the run has to be stopped."""
        deadline = float("inf")
        while True:
            with suppress(subprocess.TimeoutExpired):
                process.wait(_POLL_SECONDS)
                return False
            streams = trace.streams().values()
            if title:
                steps = max((stream.steps for stream in streams), default=0)
                self._progress(f"{title}: {sum(stream.length for stream in streams):,} ops, {steps:,} steps")
            # A parent may wait for ever for a child that `--steps` has ended.
            if any(stream.process.ending == "limit" for stream in streams) and all(
                s.process.ending for s in streams if s.steps
            ):
                deadline = min(deadline, time.monotonic() + _SECONDS_AFTER_LAST_STEP)
            if time.monotonic() > deadline or (stop and stop(trace)):
                return True

    def _end(self, process: "subprocess.Popen[bytes]", group: int | None) -> None:
        try:
            if process.poll() is None:
                # As with Ctrl-C, the script gets to remove its temporary files.
                os.kill(-group if group else process.pid, signal.SIGINT)
                process.wait(_SECONDS_TO_UNWIND)
        except (subprocess.TimeoutExpired, ProcessLookupError):
            pass
        finally:
            process.kill()
            reaper.kill_run(group, self._folder)
            process.wait()
            self._tell_reaper(0)

    def _tell_reaper(self, group: int) -> None:
        assert self._reaper.stdin is not None
        with suppress(BrokenPipeError):
            self._reaper.stdin.write(b"%d\n" % group)


def _has_terminal() -> bool:
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY))
    except OSError:
        return False
    return True


def new_plan(options: Options, poison: int) -> Plan:
    return Plan(seed=options.seed, steps=options.steps, key=secrets.randbits(62), poison=poison)


def new_hash_seed() -> int:
    return 1 + secrets.randbelow(2**32 - 1)


def _begin(target: Target, plan: Plan, threads: int | None, hash_seed: int) -> dict[str, str]:
    """Make the empty trace, and return the environment of the run that is to fill it."""
    assert plan.trace is not None
    machine = describe_machine(environment_for(plan, threads)) | {"--fix seed": plan.seed}
    try:
        format.create(
            plan.trace, command=target.text, folder=os.getcwd(), environment=machine, key=plan.key, poison=plan.poison
        )
    except sqlite3.Error as error:
        raise UsageError(f"cannot write the trace {plan.trace}: {error}") from None
    return environment_for(plan, threads, hash_seed)


def _conclude(trace: Trace, status: int, stopped: bool) -> None:
    """Until this is written, a trace counts as cut short."""
    streams = trace.streams().values()
    limited = any(s.process.ending == "limit" for s in streams) and all(s.process.ending for s in streams if s.steps)
    with suppress(sqlite3.Error):
        ops = sum(stream.length for stream in streams)
        format.describe(
            trace.path, status=status, stopped=stopped, limited=limited, incomplete=trace.is_incomplete(), ops=ops
        )
        with suppress(FileNotFoundError):
            os.remove(format.failure_marker(trace.path))
