"""The routes. No path in a request ever opens a file: photos go by id, and the page is read at the start."""

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from importlib import resources
from typing import Self

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from indexer.disk import environment
from indexer.report.errors import IndexerError, UsageError
from indexer.report.messages import Message
from indexer.search.filters import as_keywords
from indexer.store import database, unfinished
from indexer.store.lookup import StoredFile
from indexer.web import Searchable, duplicates, originals, photos
from indexer.web.access import Access, Guard
from indexer.web.caches import SIZES, UPLOAD_BYTES, Thumbnails, Uploads
from indexer.web.exchange import Parameters, as_json, failure, parts_of, revalidated
from indexer.web.lanes import Lane
from indexer.web.listings import Listings
from indexer.web.photos import Ref
from indexer.web.queries import Query, requested_filters, tables_script
from indexer.web.revision import Revision, Revisions
from indexer.web.status import Manager, Reports
from indexer.web.suggestions import Suggestions

PAGE = 60
_LARGEST_PAGE = 500
_LARGEST_OFFSET = 100_000_000
_FOLDERS_OFFERED = 50
_MOST_AROUND = 50
_MEDIA_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_LANES = {"search": 4, "upload": 1, "thumbnail": 6, "status": 2, "list": 2, "file": 4, "duplicates": 1}

Handler = Callable[[Request, Parameters, Revision], object]


class Routes:
    """A handler runs in a lane, is given the index's revision, and returns a response or what goes in one."""

    def __init__(self, index: Searchable, access: Access) -> None:
        self._index, self._access = index, access
        self._where = None if environment.is_default_index(index.folder) else str(index.folder)
        self._revisions = Revisions(index.folder)
        self._thumbnails, self._uploads = Thumbnails(index), Uploads()
        self._listings, self._suggestions = Listings(index, self._uploads), Suggestions(index)
        self._duplicates, self._originals = duplicates.Duplicates(index), originals.Originals(index.folder)
        self._manager = Manager(index)
        self._reports = Reports(index, self._manager, self._where)
        self._lanes = {name: Lane(width, name) for name, width in _LANES.items()}
        self._static = {
            file.name: (file.read_bytes(), media_type)
            for file in resources.files("indexer.web").joinpath("static").iterdir()
            if (media_type := _MEDIA_TYPES.get(file.name.rpartition(".")[2]))
        }
        self._static["tables.js"] = tables_script(), _MEDIA_TYPES["js"]
        table: list[tuple[str, str, str, Handler]] = [
            ("GET", "/api/status", "status", self._status),
            ("GET", "/api/search", "search", self._search),
            ("GET", "/api/window", "search", self._window),
            ("GET", "/api/months", "list", self._months),
            ("GET", "/api/suggestions", "list", self._suggest),
            ("GET", "/api/folder-search", "list", self._find_folders),
            ("GET", "/api/quarantine", "list", self._quarantine),
            ("GET", "/api/duplicates", "duplicates", self._groups),
            ("GET", "/api/lesser-copies", "duplicates", self._lesser_copies),
            ("GET", "/api/photos/{ref}", "file", self._details),
            ("GET", "/api/links", "list", self._links),
            ("GET", "/photos/{ref}", "thumbnail", self._picture),
            ("GET", "/api/originals", "file", self._check_originals),
            ("GET", "/originals", "file", self._send_originals),
            ("POST", "/api/build", "file", lambda *_: self._manager.build()),
            ("POST", "/api/stop", "file", lambda *_: self._manager.stop()),
            ("POST", "/api/release", "file", lambda _, given, __: self._manager.release(given.path("path"))),
        ]
        routes = [
            Route("/", self._file),
            Route("/static/{name}", self._file),
            Route("/api/uploads", self._upload, methods=["POST"]),
            *(Route(path, self._endpoint(lane, run), methods=[verb]) for verb, path, lane, run in table),
        ]
        handlers = dict.fromkeys(
            (IndexerError, HTTPException, ClientDisconnect), partial(failure, self._where)
        )
        self.app = Guard(Starlette(routes=routes, exception_handlers=handlers), access)

    def __enter__(self) -> Self:
        # Loads the model before the first key is pressed. A failure here shows on the first real search.
        self._lanes["search"].submit(partial(self._index.search, "a photo", top=1))
        return self

    def __exit__(self, *_: object) -> None:
        for lane in self._lanes.values():
            lane.cancel_waiting()
        self._manager.stop()

    def _endpoint(self, lane: str, handler: Handler) -> Callable[[Request], Awaitable[Response]]:
        def work(request: Request, given: Parameters) -> Response:
            if request.method == "POST":  # Each of these changes something.
                self._access.require_manage(request)
            answer = handler(request, given, self._revisions.current(waits=lane == "status"))
            if isinstance(answer, Response):
                return answer
            return as_json({} if answer is None else answer, index=self._where)

        async def endpoint(request: Request) -> Response:
            given = Parameters(request.scope["query_string"])
            chosen = "upload" if given.text("upload") else lane  # Such a search waits for a decoder.
            return await self._lanes[chosen].run(request, partial(work, request, given))

        return endpoint

    async def _file(self, request: Request) -> Response:
        if found := self._static.get(request.path_params.get("name", "index.html")):
            return revalidated(request, *found)
        raise HTTPException(404)

    async def _upload(self, request: Request) -> Response:
        return as_json({"upload": await self._uploads.receive(request)})

    def _status(self, _: Request, given: Parameters, revision: Revision) -> object:
        allowed = {"originals": self._access.originals, "manage": self._access.manage}
        limits = {"upload_limit": UPLOAD_BYTES, "download_limit": originals.MOST_FILES}
        return self._reports.report(revision) | allowed | limits

    # Results

    def _search(self, _: Request, given: Parameters, revision: Revision) -> object:
        """Whole hits, by offset. With nothing to search for, the photos that were indexed last."""
        query, page = Query.requested(given), _page(given)
        find = partial(self._index.browse, **as_keywords(query.filters))
        if query.is_search:
            find = partial(self._listings.search(query), sort="date" if query.by_date else "score")
        hits = find(top=page.stop - page.start, offset=page.start)
        return {"hits": hits} | self._noticed(hits.notices)

    def _window(self, _: Request, given: Parameters, revision: Revision) -> object:
        around = [Ref.parsed(text, UsageError) for text in given.listed("around")[:_MOST_AROUND]]
        rank, reach = given.whole("rank", 0, _LARGEST_OFFSET), given.whole("reach", 1, _LARGEST_PAGE) or PAGE
        window, notices = self._listings.window(Query.requested(given), revision, around, rank, reach)
        return window | self._noticed(notices)

    def _noticed(self, texts: Sequence[str]) -> dict[str, object]:
        notices = [Message(text).on_index(self._where) for text in texts]
        return {"notices": notices, "notice_parts": list(map(parts_of, notices))}

    def _months(self, _: Request, given: Parameters, revision: Revision) -> object:
        return self._listings.listing(Query.requested(given)._replace(by_date=True), revision).months

    def _suggest(self, _: Request, given: Parameters, revision: Revision) -> object:
        return self._suggestions.filters(revision, given.text("q") or "", requested_filters(given))

    def _find_folders(self, _: Request, given: Parameters, revision: Revision) -> object:
        found = self._suggestions.folders(revision, given.path("words") or "")
        top = given.whole("top", 1, _LARGEST_OFFSET) or _FOLDERS_OFFERED
        return {"folders": found[:top], "total": len(found)}

    # One photo

    def _details(self, request: Request, given: Parameters, revision: Revision) -> object:
        return photos.details(self._index, Ref.parsed(request.path_params["ref"]), revision.presence)

    def _links(self, _: Request, given: Parameters, revision: Revision) -> object:
        with database.snapshot(self._index.folder) as db:
            return [photos.link(db, Ref.parsed(text, UsageError)) for text in given.listed("photos")]

    def _picture(self, request: Request, given: Parameters, revision: Revision) -> object:
        ref = Ref.parsed(request.path_params["ref"])
        size = given.whole("size", SIZES[0], SIZES[-1]) or SIZES[0]
        if size not in SIZES:
            raise UsageError(f"There is no size {size}. Choose one of {', '.join(map(str, SIZES))}.")
        jpeg = self._thumbnails.jpeg(ref, size, given.number("at"), revision.presence)
        return revalidated(request, jpeg, "image/jpeg")

    def _chosen_originals(self, given: Parameters, revision: Revision) -> list[StoredFile]:
        self._access.require_originals()
        return self._originals.find(list(map(Ref.parsed, given.listed("photos"))), revision.presence)

    def _check_originals(self, _: Request, given: Parameters, revision: Revision) -> object:
        return {"files": len(self._chosen_originals(given, revision))}

    def _send_originals(self, request: Request, given: Parameters, revision: Revision) -> object:
        return self._originals.response(
            self._chosen_originals(given, revision), request.headers.get("range", "")
        )

    # Lists

    def _quarantine(self, _: Request, given: Parameters, revision: Revision) -> object:
        files, reason = self._index.quarantine_list() if revision.exists else [], given.text("reason")
        chosen = [file for file in files if reason in (None, file.reason)]
        reasons = dict(Counter(file.reason for file in files).most_common())
        return {"reasons": reasons, "total": len(chosen), "files": chosen[_page(given)]}

    def _chosen_groups(self, given: Parameters, revision: Revision) -> list[duplicates.Group]:
        return self._duplicates.groups(revision, requested_filters(given), exact=bool(given.text("exact")))

    def _groups(self, _: Request, given: Parameters, revision: Revision) -> object:
        found = duplicates.page(self._chosen_groups(given, revision), _page(given), revision.presence)
        if not revision.exists:
            return found
        with database.snapshot(self._index.folder) as db:
            return found | self._noticed(unfinished.of_files(db, counted=True))

    def _lesser_copies(self, _: Request, given: Parameters, revision: Revision) -> object:
        best = given.path("of")
        groups = [
            group
            for group in self._chosen_groups(given, revision)
            if best in (None, str(group.found.paths[0]))
        ]
        return duplicates.lesser_paths(groups, revision.presence)


def _page(given: Parameters) -> slice:
    offset = given.whole("offset", 0, _LARGEST_OFFSET) or 0
    return slice(offset, offset + (given.whole("top", 1, _LARGEST_PAGE) or PAGE))
