"""Who may see the photos. Every request passes through `Guard`.

The token never goes into a cookie, which a browser would send to every port of the host.
"""

import ipaddress
import re
import secrets
from dataclasses import dataclass, field

import psutil
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from indexer import UsageError
from indexer.web.exchange import failure, is_the_pages

_NAME = re.compile(r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*\.?")
_HOST_HEADER = re.compile(r"(?:\[(?P<ipv6>[0-9a-f:.]+)\]|(?P<name>[a-z0-9_.-]+))(?::\d{1,5})?")
_VIRTUAL = re.compile(
    r"docker|br-|veth|vir|vmnet|vbox|lxc|lxd|cni|podman|bridge|u?tun|tap|wg|zt", re.IGNORECASE
)
_WITHOUT_TOKEN = re.compile(r"/|/health|/(static|originals)/[^/]+")  # The empty page, and tickets.
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; connect-src 'self'; "
        "media-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "strict-origin",  # The first address holds the token, and a proxy logs referrers.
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


@dataclass(frozen=True)
class Access:
    host: str
    token: str | None = field(repr=False)
    originals: bool = False
    manage: bool = False
    watch: bool = False

    def address(self, port: int) -> str:
        name = self.host
        if (address := _ip(name)) and address.is_unspecified:
            name = _own_address(address.version)
        if ":" in name:
            name = f"[{name}]"
        return f"http://{name}:{port}/" + (f"?token={self.token}" if self.token else "")

    def is_token(self, offered: str) -> bool:
        return bool(self.token and offered.isascii() and secrets.compare_digest(offered, self.token))

    def require_originals(self) -> None:
        if not self.originals:
            raise HTTPException(403, "This server sends no original files. Start it with --originals.")

    def require_manage(self, request: Request) -> None:
        if not self.manage:
            raise HTTPException(403, "This server only reads the index. Start it with --manage.")
        if not is_the_pages(request):
            raise HTTPException(403, "Only the page may do this. A script must send the header X-Indexer.")


def _is_from_another_site(request: Request) -> bool:
    """Following a link to the page is fine. Nothing else is, from another port of this machine either."""
    headers = request.headers
    if request.method == "GET" and request.scope["path"] == "/":
        return False
    if "sec-fetch-site" in headers:  # It holds behind a proxy too, which changes the host.
        return headers["sec-fetch-site"] not in ("same-origin", "none")
    return "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host")


def names_loopback(host_header: str) -> bool:
    """Any port will do: tunnels change it."""
    match = _HOST_HEADER.fullmatch(host_header.lower())
    return bool(match and is_loopback(match["ipv6"] or match["name"]))


def _refusal(access: Access, request: Request) -> HTTPException | None:
    # A site can point its own name at this machine, and read the page as its own. It lacks only the token.
    if not (access.token or names_loopback(request.headers.get("host", ""))):
        return HTTPException(400, "With --no-token, the page is served only as localhost. Open it so.")
    if _is_from_another_site(request):
        return HTTPException(403, "Another site may not use this page. Open it in a tab of its own.")
    in_address = request.query_params.get("token")  # A wrong one must not replace what the page has kept.
    if not access.token or (in_address is None and _WITHOUT_TOKEN.fullmatch(request.scope["path"])):
        return None
    scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
    if access.is_token(offered := in_address or (bearer.strip() if scheme.lower() == "bearer" else "")):
        return None
    cause = "That token is wrong, or has been replaced." if offered else "These photos are private."
    remedy = "Open the whole address that indexer serve printed"
    if not is_the_pages(request):
        remedy += ", or send its token as Authorization: Bearer"
    return HTTPException(401, f"{cause} {remedy}.", {"WWW-Authenticate": "Bearer"})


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

        refusal = _refusal(self._access, request := Request(scope))
        handler = await failure(None, {}, request, refusal) if refusal else self._app
        await handler(scope, receive, send_guarded)
