"""Listening, and running until the caller is interrupted."""

import contextlib
import errno
import socket
import threading
from collections.abc import Callable

import uvicorn

from indexer import Index, NoIndexError, ResourceError, UsageError
from indexer.web.access import Access, checked_host, is_loopback
from indexer.web.app import Routes

_STOP_SECONDS = 1


def serve(
    index: Index,
    host: str,
    port: int,
    ready: Callable[[str], object] | None,
    *,
    token: Callable[[], str] | None,
    watch: Callable[[], object] | None,
    **allowed: bool,
) -> None:
    """Blocks until it is interrupted or `ready` raises. `ready` gets the address once that answers."""
    if not 0 <= port <= 65535:
        raise UsageError(f"{port} is not a port. Choose one up to 65535, or 0 for any free one.")
    host = checked_host(host)
    if not (token or is_loopback(host)):
        raise UsageError(
            f"--no-token would show your photos to all who can reach {host}. Leave it or --host out."
        )
    with contextlib.suppress(NoIndexError):  # The page waits for the first build.
        index.status()  # A damaged index is an error here, not on the page.
    with listen(host, port) as listener:  # First, so that a port in use costs no token.
        run(index, listener, Access(host, token and token(), watch=bool(watch), **allowed), ready, watch)


def listen(host: str, port: int) -> socket.socket:
    try:
        choices = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, *_, address = min(choices)  # IPv4 where a name has both
        listener = socket.create_server(address, family=family)
    except OSError as error:
        if error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOMEM):
            raise
        raise ResourceError(_why_not(error, host, port)) from error
    # Connections inherit this. Without it a small answer waits 40 ms for the browser's delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _why_not(error: OSError, host: str, port: int) -> str:
    if isinstance(error, socket.gaierror) or error.errno in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT):
        return (
            f"{host} is not a name or address of this machine. Give --host one that is, or 0.0.0.0 for all."
        )
    cause = {errno.EADDRINUSE: "is in use", errno.EACCES: "is not open to this user"}.get(
        error.errno or 0, f"cannot be opened ({error.strerror})"
    )
    return f"Port {port} {cause}. Choose another with --port, or 0 for any free one."


def run(
    index: Index,
    listener: socket.socket,
    access: Access,
    ready: Callable[[str], object] | None,
    watch: Callable[[], object] | None = None,
) -> None:
    """uvicorn gets a thread of its own, so the caller keeps its signal handlers and its event loop."""
    address = access.address(listener.getsockname()[1])
    with Routes(index, access) as routes:
        config = uvicorn.Config(
            routes.app,
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,  # It would record queries and the token.
            proxy_headers=False,
            server_header=False,
        )
        server = uvicorn.Server(config)
        ended = threading.Event()  # Not `Thread.join`: once interrupted, it takes the thread for ended.
        failures: list[Exception] = []

        def work() -> None:
            try:
                server.run([listener])
            except Exception as error:
                failures.append(error)
            finally:
                ended.set()

        threading.Thread(target=work, name="indexer-web", daemon=True).start()
        try:
            while not (server.started or ended.wait(0.005)):
                pass
            if ready and server.started:
                ready(address)
            if watch and server.started:
                watch()
            while not ended.wait(0.5):  # Windows delivers no Ctrl-C during an endless wait.
                pass
        finally:
            server.should_exit = True
            ended.wait(_STOP_SECONDS)
    if failures:
        raise failures[0]
    raise ResourceError("The web server stopped by itself. Start it again.")
