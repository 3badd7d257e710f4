"""The child's side of a worker: `if __name__ == "__main__": run(main)`."""

import faulthandler
import os
import signal
import sys
from collections.abc import Callable
from typing import NoReturn

from indexer.workers import system
from indexer.workers.channel import Channel


def run(
    main: Callable[[Channel], None],
    *,
    oom_score: int = 0,
    on_stop_signal: Callable[[int], None] | None = None,
) -> NoReturn:
    """Runs `main` until it returns or the parent goes.

    Ctrl-C reaches the whole process group, so a worker ignores it and leaves stopping to its parent.
    A higher `oom_score` offers the worker to the kernel's OOM killer first.
    """
    parent, handle = map(int, sys.argv[1:3])
    system.die_with(parent)
    faulthandler.enable()
    for number in system.STOP_SIGNALS:
        under_nohup = number.name == "SIGHUP" and signal.getsignal(number) == signal.SIG_IGN
        if on_stop_signal and not under_nohup:
            signal.signal(number, lambda received, _frame: on_stop_signal(received))
        else:
            signal.signal(number, signal.SIG_IGN)
    system.hold_stop_signals(False)
    if oom_score:
        system.raise_oom_score(oom_score)
    try:
        main(Channel(system.inherited_socket(handle)))
    except EOFError:
        pass
    except BaseException:
        sys.excepthook(*sys.exc_info())
        sys.stderr.flush()
        os._exit(1)
    os._exit(0)  # Tearing down large libraries is slow, and their threads can hang it.
