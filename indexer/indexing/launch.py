"""The caller's side of a build. The supervisor is a child, so the caller's torch or signals do no harm."""

import contextlib
import select
import socket
import sys
from collections.abc import Callable
from dataclasses import replace

from indexer.indexing import alerts
from indexer.indexing.request import Request
from indexer.report.errors import IndexerError, ResourceError
from indexer.report.results import BuildReport, Progress
from indexer.workers.worker import Worker, cannot_start

_STOP_SECONDS = 5


def run(supervisor: str, request: Request, progress: Callable[[Progress], None] | None) -> BuildReport:
    try:
        worker = Worker(supervisor)
    except OSError as error:
        raise cannot_start("the build", error.strerror) from error
    try:
        worker.channel.send(request)
        outcome = _follow(worker, progress)
    finally:
        death = stop(worker)
    if isinstance(outcome, IndexerError):
        raise outcome
    if outcome is None:
        raise ResourceError(
            f"The build's supervisor {death}. Finished work is saved: run the same command to go on."
        )
    alerts.require_passed(outcome, request.folders, request.options)
    return outcome


def quietly(progress: Callable[[Progress], None]) -> Callable[[Progress], None]:
    return lambda news: progress(
        replace(news, notice=None, is_routine=False, verdict=None) if news.is_routine else news
    )


def _follow(worker: Worker, progress: Callable[[Progress], None] | None) -> BuildReport | IndexerError | None:
    while True:
        if sys.platform == "win32":  # There Ctrl-C does not interrupt a wait on a socket.
            while not (worker.channel.inbox or select.select([worker.channel.socket], [], [], 0.2)[0]):
                pass
        try:
            message: Progress | BuildReport | IndexerError = worker.channel.receive()
        except EOFError:
            return None
        if not isinstance(message, Progress):
            return message
        if progress:
            progress(message)


def stop(worker: Worker) -> object:
    """The supervisor takes the end of its input as the order to save and stop."""
    connection = worker.channel.socket
    try:
        with contextlib.suppress(OSError):
            connection.shutdown(socket.SHUT_WR)
            worker.wake()
            connection.settimeout(_STOP_SECONDS)
            while connection.recv(1 << 16):
                pass
    finally:
        death = worker.end(patience=0.5)
    return death
