"""The routes: those of the API, and under /api/ what only the page needs. No request names a file to open."""

import asyncio
import contextlib
import json
from collections.abc import Awaitable, Callable
from functools import partial
from importlib import resources
from typing import Any, Self
from urllib.parse import urlencode

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from indexer import Copy, Index, IndexerError
from indexer.web import api, exchange, lanes, openapi, photos, signatures
from indexer.web.access import Access, Guard
from indexer.web.api import Operation
from indexer.web.duplicates import Duplicates
from indexer.web.originals import Originals
from indexer.web.status import Manager

_MEDIA_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_LANES = {"search": 4, "picture": 2, "thumbnail": 6, "status": 2, "list": 2, "file": 4}
_LANES |= {"duplicates": 1, "manage": 1}  # These keep state, and count on taking turns.
_SMALL_BODY = 1 << 16


class Routes:
    def __init__(self, index: Index, access: Access) -> None:
        self._index, self._access, self._where = index, access, _unless_default(index)
        self._manager, self._originals = Manager(index, access, self._where), Originals(index, access)
        self._lanes = {name: lanes.Lane(width) for name, width in _LANES.items()}
        self._large_bodies = asyncio.Semaphore(2)
        self._tables = tables = index.tables()
        self._static = {
            file.name: (file.read_bytes(), media_type)
            for file in resources.files("indexer.web").joinpath("static").iterdir()
            if (media_type := _MEDIA_TYPES.get(file.name.rpartition(".")[2]))
        }
        rows = [vars(row) | {"name": signatures.http_name(row.keyword)} for row in tables.filters]
        constants = {"FILTERS": rows, "LABELS": tables.labels}
        script = "".join(f"export const {name} = {json.dumps(each)};\n" for name, each in constants.items())
        self._static["tables.js"] = script.encode(), _MEDIA_TYPES["js"]
        documented = api.operations(index)
        self._description = openapi.description(documented, tables.filters)
        duplicates = Duplicates(index)
        operations = [
            *documented,
            Operation("GET", "/v1/openapi.json", "status", lambda: self._description),
            Operation("GET", "/health", "status", self._manager.health),
            Operation("GET", "/api/status", "status", self._manager.report),
            Operation("GET", "/api/window", "search", index.window),
            Operation("GET", "/api/suggestions", "list", index.suggest),
            Operation("GET", "/api/folders", "list", self._folders),
            Operation("GET", "/api/photos/{ref}", "file", self._details),
            Operation("POST", "/api/links", "list", self._links),
            Operation("GET", "/api/duplicates", "duplicates", duplicates.page),
            Operation("POST", "/api/ticked", "duplicates", duplicates.ticked),
            Operation("POST", "/api/originals", "file", self._originals.offer),
            Operation("POST", "/api/build", "manage", self._manager.build),
            Operation("POST", "/api/stop", "manage", self._manager.stop),
            Operation("POST", "/api/release", "manage", self._manager.release),
        ]
        routes = [
            Route("/", self._file),
            Route("/static/{name}", self._file),
            Route("/originals/{ticket}", self._original),
            *(Route(each.path, self._endpoint(each), methods=each.verbs.split()) for each in operations),
        ]
        names = {
            "--" + each.keyword.rstrip("_").replace("_", "-"): name
            for operation in documented
            for name, each in signatures.parameters_of(operation.run, tables.filters).items()
        }
        failure = partial(exchange.failure, self._where, names)
        handlers = dict.fromkeys((IndexerError, HTTPException, ClientDisconnect), failure)
        app = Starlette(routes=routes, exception_handlers=handlers)
        app.router.redirect_slashes = False  # Behind a proxy, that would send the token on to plain HTTP.
        self.app = Guard(app, access)

    def __enter__(self) -> Self:
        # Loads the model before the first key is pressed. A failure here shows on the first real search.
        lanes.started(partial(self._index.search, "a photo", top=1))
        return self

    def __exit__(self, *_: object) -> None:
        self._manager.stop()

    def _endpoint(self, operation: Operation) -> Callable[[Request], Awaitable[Response]]:
        parameters = signatures.parameters_of(operation.run, self._tables.filters)

        def work(request: Request, keywords: dict[str, Any]) -> Response:
            api.check_folders(self._index, keywords.get("in_", []))
            if isinstance(answer := operation.run(**keywords), bytes):
                return exchange.revalidated(request, answer, "image/jpeg")
            return exchange.as_json(request, answer, self._where)

        async def endpoint(request: Request) -> Response:
            if operation.lane == "manage":
                self._access.require_manage(request)
            query = b"&".join([request.scope["query_string"], urlencode(request.path_params).encode()])
            exchange.check_size(size := int(request.headers.get("content-length", 0)))
            is_large = size > _SMALL_BODY or "transfer-encoding" in request.headers
            async with self._large_bodies if is_large else contextlib.nullcontext():
                keywords = signatures.as_keywords(parameters, query, await exchange.body_of(request))
                has_picture = keywords.keys() & {"like", "images"}  # Then it waits for a decoder.
                lane = "picture" if has_picture else operation.lane
                return await self._lanes[lane].run(request, partial(work, request, keywords))

        return endpoint

    async def _file(self, request: Request) -> Response:
        if found := self._static.get(request.path_params.get("name", "index.html")):
            return exchange.revalidated(request, *found)
        raise HTTPException(404)

    async def _original(self, request: Request) -> Response:
        send = partial(
            self._originals.response, request.path_params["ticket"], request.headers.get("range", "")
        )
        return await self._lanes["file"].run(request, send)

    def _folders(self, *, words: str = "", top: int = 50) -> dict[str, object]:
        found = self._index.folders(words=words, top=1 << 40)
        return {"folders": found[:top], "total": len(found)}

    def _details(self, ref: str) -> dict[str, object]:
        return photos.details(self._index, ref)

    def _links(self, refs: list[str]) -> list[Copy | None]:
        return [photos.standing_for(self._index, ref) for ref in refs]


def _unless_default(index: Index) -> str | None:
    """The folder that the commands in a message must name."""
    with contextlib.suppress(IndexerError):
        if Index().folder == index.folder:
            return None
    return str(index.folder)
