"""Who may see the page. Every request passes through `Guard`."""

import contextlib
import ipaddress
import logging
import os
import re
import secrets
import socket
from dataclasses import dataclass, field
from pathlib import Path

import psutil
from blake3 import blake3
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from indexer.disk import environment
from indexer.disk.files import PRIVATE_FILE, PRIVATE_FOLDER, atomic_write
from indexer.report.errors import PathError, StorageError, UsageError

_NAME = re.compile(r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*\.?")
_HOST_HEADER = re.compile(r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<name>[a-z0-9_.-]+))(?::\d{1,5})?")
_VIRTUAL = re.compile(
    r"docker|br-|veth|vir|vmnet|vbox|lxc|lxd|cni|podman|bridge|u?tun|tap|wg|zt", re.IGNORECASE
)
_COOKIE_SECONDS = 365 * 24 * 3600  # So that a bookmark, which has no token, keeps working.
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; connect-src 'self'; "
        "media-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def _ip(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def is_loopback(name: str) -> bool:
    return name == "localhost" or bool((address := _ip(name)) and address.is_loopback)


def _own_address(version: int) -> str:
    """The one that a phone on the same network is likeliest to reach. It seldom knows the machine's name."""
    are_up = {name for name, link in psutil.net_if_stats().items() if link.isup}
    choices = [
        (bool(_VIRTUAL.match(name)), not address.is_private, -address.packed[0], str(address))
        for name, entries in psutil.net_if_addrs().items()
        for entry in entries
        if name in are_up and (address := _ip(entry.address)) and address.version == version
        if not (address.is_loopback or address.is_link_local)
    ]
    return min(choices)[-1] if choices else {4: "127.0.0.1", 6: "::1"}[version]


def checked_host(host: str) -> str:
    name = host.lower().removeprefix("[").removesuffix("]")
    if not (_ip(name) or _NAME.fullmatch(name)):
        raise UsageError(
            f"{host!r} is not a host name or address. Give --host one such as 127.0.0.1, without a port."
        )
    return name


def lasting_token(index: Path, *, is_replaced: bool) -> str:
    """It is kept in the user's data folder, since an index may be read-only, or copied."""
    token = secrets.token_urlsafe(24)
    try:
        name = blake3(os.fsencode(os.path.realpath(index))).hexdigest(16)
        path = environment.data_folder() / "tokens" / name
        with contextlib.suppress(FileNotFoundError):
            if not is_replaced and re.fullmatch(rb"[\w-]{32}", kept := path.read_bytes()):
                return kept.decode()
        path.parent.mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)
        with atomic_write(path, PRIVATE_FILE) as file:
            file.write(token.encode())
    except (OSError, PathError) as error:
        cause = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) else "no home folder"
        remedy = f"Set {environment.DATA_VARIABLE} to a folder that this user can write to."
        if is_replaced:  # The old one would come back at the next start.
            raise StorageError(f"Cannot keep a new token ({cause}). {remedy}") from error
        logging.getLogger("indexer").warning(
            "The token cannot be kept (%a), so it lasts only until the server stops. %s", cause, remedy
        )
    return token


@dataclass(frozen=True)
class Access:
    host: str
    token: str | None = field(repr=False)
    originals: bool = False
    manage: bool = False

    def address(self, port: int) -> str:
        name = self.host
        if (address := _ip(name)) and address.is_unspecified:
            name = _own_address(address.version)
        if ":" in name:
            name = f"[{name}]"
        return f"http://{name}:{port}/" + (f"?token={self.token}" if self.token else "")

    def knows_host(self, header: str) -> bool:
        """A site can point its own name at this machine, and read the page as its own. Any port will do:
        tunnels and containers change it."""
        match = _HOST_HEADER.fullmatch(header.lower())
        if not match:
            return False
        name = match["ipv6"] or match["name"]
        if is_loopback(name) or is_loopback(self.host):
            return is_loopback(name)
        machine = socket.gethostname().lower()
        short = machine.partition(".")[0]
        return bool(_ip(name)) or name in (self.host, machine, short, f"{short}.local")

    def is_token(self, offered: str) -> bool:
        return bool(self.token and offered.isascii() and secrets.compare_digest(offered, self.token))

    def require_originals(self) -> None:
        if not self.originals:
            raise HTTPException(403, "This server sends no original files. Start it with --originals.")

    def require_manage(self, request: Request) -> None:
        """No form can send a header. Another site's script needs leave to, and never gets it."""
        if not self.manage:
            raise HTTPException(403, "This server only reads the index. Start it with --manage.")
        if "x-indexer" not in request.headers:
            raise HTTPException(403, "Only the page may do this. A script must send the header X-Indexer.")


def _is_from_another_site(request: Request) -> bool:
    """Following a link to the page is fine. Nothing else is, from another port of this machine either."""
    headers = request.headers
    if request.method == "GET" and request.scope["path"] == "/":
        return False
    if "sec-fetch-site" in headers and headers["sec-fetch-site"] not in ("same-origin", "none"):
        return True
    return "origin" in headers and headers["origin"].partition("://")[2] != headers["host"]


def _cookie_name(request: Request) -> str:
    return f"indexer-{request.scope['server'][1]}"  # Cookies know no ports, and two servers may share a host.


def _intercept(access: Access, request: Request) -> Response | None:
    if not access.knows_host(request.headers.get("host", "")):
        return PlainTextResponse(
            "The page is not served under this name. Open the address that `indexer serve` printed, "
            "or start it with this name as --host.",
            400,
        )
    if _is_from_another_site(request):
        return PlainTextResponse("Another site may not use this page. Open it in a tab of its own.", 403)
    if not access.token:
        return None
    if access.is_token(request.query_params.get("token", "")):
        return _swap_token_for_cookie(access.token, request) if request.scope["path"] == "/" else None
    bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
    if access.is_token(bearer) or access.is_token(request.cookies.get(_cookie_name(request), "")):
        return None
    return PlainTextResponse(
        "This page is private. Open the whole address that `indexer serve` printed, with its token.", 403
    )


def _swap_token_for_cookie(token: str, request: Request) -> Response | None:
    """Takes the token out of the address bar, where it would be shared with every copied link."""
    if "text/html" not in request.headers.get("accept", ""):
        return None  # A script may keep no cookies.
    parts = request.scope["query_string"].decode("latin-1").split("&")
    rest = "&".join(part for part in parts if not part.startswith("token="))
    response = RedirectResponse(f"/?{rest}" if rest else "/", 303)
    response.set_cookie(_cookie_name(request), token, _COOKIE_SECONDS, httponly=True, samesite="lax")
    return response


class Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = app
        self._access = access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        handler = _intercept(self._access, Request(scope)) or self._app
        await handler(scope, receive, send_guarded)
