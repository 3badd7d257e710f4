"""A worker process: started fresh by `Worker`, and running `if __name__ == "__main__": serve(main)`."""

import contextlib
import errno
import faulthandler
import functools
import os
import queue
import re
import signal
import socket
import subprocess
import sys
import sysconfig
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, BinaryIO, NamedTuple, NoReturn

from indexer.report.errors import ResourceError
from indexer.workers import platform
from indexer.workers.channel import Channel, socket_pair

if sys.platform == "win32":
    from indexer.workers import windows

STOP_SIGNALS = [signal.Signals[name] for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
KILL_SECONDS = 0.5  # A process that is stuck on a dead mount outlives SIGKILL.
_LOG_LIMIT = 1 << 16
_NOT_A_CAUSE = ("   ", "note:", "stack backtrace")  # What Rust prints after it.
_DUMP = re.compile("Fatal Python error|Windows fatal exception")
_BUG = re.compile(r"(Type|Attribute|Name|UnboundLocal|Key|Index|Assertion|ZeroDivision)Error\b")
_HIT_A_BUG = "hit a bug in indexer"
_OUR_LINE = re.compile(r'^  File ".*[/\\]indexer[/\\](.+?)", line (\d+)', re.MULTILINE)
_PR_SET_PDEATHSIG = 1
# Where other systems have a signal, a process on Windows exits with the code of its exception.
_WINDOWS_DEATHS = {
    0xC0000005: "an access violation",
    0xC0000017: "a lack of memory",
    0xC000001D: "an illegal instruction",
    0xC00000FD: "a stack overflow",
    0xC0000374: "a corrupted heap",
    0xC0000409: "an abort",
}
_PACKAGE_PARENT = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))

# Idle BLAS and OpenMP threads cost tens of megabytes each, and only encoders compute.
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


class Death(NamedTuple):
    exit_code: int | None  # Minus the signal; None if the process outlived SIGKILL.
    output: str  # The end of what it printed.

    @property
    def last_words(self) -> str:
        """The line that best says why: an exception's last, or the one before a fatal signal's dump."""
        lines = reversed(_DUMP.split(self.output)[0].splitlines())
        return next((line[:300] for line in lines if line and not line.startswith(_NOT_A_CAUSE)), "")

    @property
    def is_bug(self) -> bool:
        """Whether it ended with a programming error that nothing caught."""
        return self.exit_code == 1 and bool(_BUG.match(self.last_words) and _OUR_LINE.search(self.output))

    def __str__(self) -> str:
        if self.is_bug:
            return f"{_HIT_A_BUG} ({self.last_words}, at {':'.join(_OUR_LINE.findall(self.output)[-1])})"
        if self.exit_code is None:
            how = "stopped answering"
        elif self.exit_code >= 0xC0000000:
            how = f"was ended by {_WINDOWS_DEATHS.get(self.exit_code, f'exception {self.exit_code:X}')}"
        elif self.exit_code >= 0:
            how = f"exited with status {self.exit_code}"
        else:
            names = {number.value: number.name for number in signal.Signals}
            how = f"was killed by {names.get(-self.exit_code, f'signal {-self.exit_code}')}"
        return f"{how} ({self.last_words})" if self.last_words else how


class Worker:
    """A new interpreter running `module`, which calls `serve`. Raises OSError if it cannot start."""

    def __init__(
        self, module: str, *, files: Sequence[BinaryIO] = (), environment: dict[str, str] | None = None
    ) -> None:
        with contextlib.ExitStack() as on_failure:
            ours, theirs = socket_pair()
            on_failure.enter_context(ours)
            with theirs:
                self._log = on_failure.enter_context(platform.anonymous_file())
                # -P: a `random.py` among the user's photos must not be imported.
                self._process = _start(
                    [sys.executable, "-P", "-m", module, str(os.getpid())],
                    theirs,
                    [file.fileno() for file in files],
                    _environment() | (environment or {}),
                    stdout=self._log,
                    stderr=self._log,
                )
            on_failure.pop_all()
        self.channel = Channel(ours)
        self.pid = self._process.pid
        self._death: Death | None = None

    def trim_log(self) -> None:
        """A library that warns about every file must not fill memory."""
        if self._log.tell() > _LOG_LIMIT:
            self._log.seek(0)
            self._log.truncate()

    def wake(self) -> None:
        """Lets it go on if a signal has frozen it."""
        if sys.platform != "win32":
            self._process.send_signal(signal.SIGCONT)

    def kill(self) -> None:
        self._process.kill()

    def end(self, *, patience: float = 0.0, after_kill: float = KILL_SECONDS) -> Death:
        """Kills the process unless it exits within `patience` seconds, and frees all that it held."""
        if self._death:
            return self._death
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(patience)
        self._process.kill()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(after_kill)
        self.channel.socket.close()
        with self._log:
            self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - _LOG_LIMIT))
            self._death = Death(self._process.returncode, self._log.read().decode(errors="replace"))
        return self._death


def serve(
    main: Callable[[Channel], None],
    *,
    oom_score: int = 0,
    on_stop_signal: Callable[[int], None] | None = None,
) -> NoReturn:
    """The child's side: runs `main` until it returns or the parent goes.

    Ctrl-C reaches the whole process group, so a worker ignores it and leaves stopping to its parent.
    A higher `oom_score` offers the worker to the kernel's OOM killer first.
    """
    parent, handle = map(int, sys.argv[1:3])
    _die_with(parent)
    faulthandler.enable()
    for number in STOP_SIGNALS:
        under_nohup = number.name == "SIGHUP" and signal.getsignal(number) == signal.SIG_IGN
        if on_stop_signal and not under_nohup:
            signal.signal(number, lambda received, _frame: on_stop_signal(received))
        else:
            signal.signal(number, signal.SIG_IGN)
    _hold_stop_signals(False)
    if oom_score:
        platform.raise_oom_score(oom_score)
    try:
        main(Channel(connection := _parents_socket(handle)))
        connection.close()  # At an exit, Windows resets the connection, which drops the last message.
    except EOFError:
        pass
    except BaseException:
        sys.excepthook(*sys.exc_info())
        sys.stderr.flush()
        os._exit(1)
    os._exit(0)  # Tearing down large libraries is slow, and their threads can hang it.


def cannot_start(what: str, cause: object) -> ResourceError:
    if _HIT_A_BUG in str(cause):
        return ResourceError(f"Cannot start {what}: {cause}. Please report this.")
    return ResourceError(
        f"Cannot start {what}: {cause}. Check free memory, the limits on processes and open files"
        f"{platform.ulimit('-u, ulimit -n')} and the installation, then run the command again."
    )


def _environment() -> dict[str, str]:
    environment = dict(os.environ)
    if sysconfig.get_path("purelib") != _PACKAGE_PARENT:  # A checkout, perhaps found through sys.path.
        search_path = [*filter(None, environment.get("PYTHONPATH", "").split(os.pathsep)), _PACKAGE_PARENT]
        environment["PYTHONPATH"] = os.pathsep.join(dict.fromkeys(search_path))
    return environment


def _parents_socket(handle: int) -> socket.socket:
    if sys.platform == "win32":
        return windows.shared_socket()
    connection = socket.socket(fileno=handle)
    connection.set_inheritable(False)  # A grandchild that held it would hide this process's death.
    return connection


def _hold_stop_signals(held: bool) -> None:
    """A child inherits the mask, so a Ctrl-C cannot kill it before it has set its handlers."""
    if sys.platform != "win32":
        signal.pthread_sigmask(signal.SIG_BLOCK if held else signal.SIG_UNBLOCK, STOP_SIGNALS)


def _die_with(parent: int) -> None:
    """Makes this process end with its parent. On Windows the parent's job object already does that."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        os._exit(1)

    if platform.LINUX:
        import ctypes

        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != parent:  # It died first, so the signal will never come.
            os._exit(1)
    elif sys.platform != "win32":
        threading.Thread(target=watch, daemon=True).start()


def _start(
    command: list[str], connection: socket.socket, descriptors: list[int], env: dict[str, str], **streams: Any
) -> subprocess.Popen[bytes]:
    """The child finds the numbers of its socket and its files after `command`."""
    if sys.platform == "win32":
        return windows.start(command, connection, descriptors, env, **streams)
    handles = [connection.fileno(), *descriptors]
    command = [*command, *map(str, handles)]
    options = {"pass_fds": handles, "env": env, "stdin": subprocess.DEVNULL, **streams}

    def start() -> subprocess.Popen[bytes]:
        _hold_stop_signals(True)
        with contextlib.ExitStack() as if_interrupted:
            try:
                process = if_interrupted.enter_context(subprocess.Popen(command, **options))
                if_interrupted.callback(process.kill)
            finally:
                _hold_stop_signals(False)  # A Ctrl-C that was held back is raised here.
            if_interrupted.pop_all()
        return process

    if threading.current_thread() is threading.main_thread():
        return start()
    # Linux kills the child when the thread that started it ends, so a lasting thread starts it.
    from concurrent.futures import Future

    _lasting_thread(os.getpid()).put((start, started := Future[subprocess.Popen[bytes]]()))
    return started.result()


@functools.cache
def _lasting_thread(_pid: int) -> "queue.SimpleQueue[Any]":
    """A daemon thread for each process: a fork inherits none, and a pool's ends with the main thread."""
    calls: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def call_each() -> None:
        while True:
            call, future = calls.get()
            try:
                future.set_result(call())
            except Exception as error:
                future.set_exception(error)

    try:
        threading.Thread(target=call_each, name="indexer-workers", daemon=True).start()
    except RuntimeError as error:
        raise OSError(errno.EAGAIN, str(error)) from None
    return calls
