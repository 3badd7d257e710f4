"""The public `Index`. A method imports what only it needs, so that a search never pays for a build."""

import os
from collections.abc import Callable, Iterable, Iterator
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, Literal, TypeAlias, TypedDict, Unpack, overload

from indexer.disk import environment
from indexer.disk.paths import require_no_url, respelled
from indexer.report.errors import UsageError
from indexer.report.results import (
    AddReport,
    Answer,
    BackupReport,
    Build,
    BuildReport,
    CheckReport,
    Copy,
    DuplicateGroup,
    ExportReport,
    Facets,
    FileReport,
    ForgetReport,
    Found,
    Glance,
    Hit,
    Hits,
    ImportReport,
    Kind,
    Label,
    ModelChoice,
    Progress,
    QuarantinedFile,
    ReleaseReport,
    RelocateReport,
    SharedPair,
    Status,
    Suggestion,
    Tables,
    Window,
)
from indexer.search import query, spelling
from indexer.search.filters import checked as checked_filters
from indexer.store import database, lock
from indexer.workers import limits

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike, NDArray
    from PIL.Image import Image

    from indexer.browse import Browser
    from indexer.search.searcher import Searcher

PathName = str | bytes | os.PathLike[str]
Picture: TypeAlias = "str | os.PathLike[str] | bytes | Image | Hit"
Day = str | int | date


class FilterKeywords(TypedDict, total=False):
    """The filters, which a photo must all pass. Each has a row in `search.filters`."""

    in_: PathName | Iterable[PathName] | None  # Below any of these folders.
    since: Day | None  # Inclusive: "2024", "2024-06", "2024-06-30" or a date.
    until: Day | None  # Inclusive too.
    place: str | Iterable[str] | None  # Any of these towns, regions or countries.
    near: str | Iterable[float] | None  # "LAT,LON[,KM]", or those numbers.
    person: str | Iterable[str] | None  # Words of a name. With several, all of these people.
    tag: str | Iterable[str] | None  # All of these keywords.
    camera: str | Iterable[str] | None  # Words of any of these makes, models or lenses.
    kind: Kind | Iterable[Kind] | None  # Any of these.
    rating: int | None  # At least so many stars. 0 leaves out rejects, and −1 gives only those.
    text_: str | None  # Words in the picture, its title or its caption.
    name: str | None  # Words of the file's name.
    where: str | Iterable[str] | None  # All of these tests of fields or sharpness, such as "cls = 3".


_NOT_OPTIONS = "self", "folders", "progress"  # Among the arguments of `build`.


class Index:
    """An index in `folder`: by default `$INDEXER_INDEX`, or the user's data folder.

    It is cheap to make, safe to share between threads, and always sees the latest commit. Keep one for
    many searches: it keeps the model loaded.
    """

    def __init__(self, folder: PathName | None = None) -> None:
        chosen = environment.default_index_folder() if folder is None else Path(os.fsdecode(folder))
        if "\0" in str(chosen):
            raise UsageError("An index's folder cannot have a NUL character in its name. Choose another.")
        require_no_url(os.environ.get("INDEXER_INDEX", "") if folder is None else str(chosen), "an index")
        self.folder = Path(os.path.expanduser(os.fsdecode(respelled(bytes(chosen))))).absolute()
        self._searchers: dict[int, Searcher] = {}
        self._browsers: dict[int, Browser] = {}

    def __repr__(self) -> str:
        return f"Index({str(self.folder)!r})"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.folder,)

    def build(
        self,
        *folders: PathName | Iterable[PathName],
        model: str | None = None,
        device: str = "auto",
        workers: int | None = None,
        batch_size: int | None = None,
        memory: str | int | None = None,
        file_timeout: float | None = None,
        full_quality: bool | None = None,
        exclude: str | Iterable[str] | None = None,
        no_exclude: str | Iterable[str] | None = None,
        include_hidden: bool | None = None,
        archives: bool | None = None,
        videos: bool | None = None,
        ocr: bool | None = None,
        image_column: str | None = None,
        files_from: PathName | Iterable[PathName] | None = None,
        prune: bool = False,
        measure_sharpness: bool = False,
        strict: bool = False,
        verbose: bool = False,
        cluster: str | None = None,
        quiet: bool = False,
        fail_on: str | Iterable[str] | None = None,
        watch: bool = False,
        rescan_every: float | None = None,
        progress: Callable[[Progress], None] | None = None,
    ) -> BuildReport:
        """Brings the index up to date with `folders`, or with all that it knows.

        Each may also be an archive, a range such as "shard-{00..99}.tar", or "s3://BUCKET/PREFIX".
        `files_from` is a file that lists paths, or the paths themselves.
        `exclude` adds to the remembered globs, and `no_exclude` takes some off.
        The work runs in child processes, and nothing is printed: `progress` gets counts and notices.
        `memory` is bytes, or a size such as "4G". An exception from `progress`, or Ctrl-C, stops the
        build with its work saved. With `strict`, files in quarantine raise `StrictError`, as does
        whatever `fail_on` names: "offline", "quarantine", "empty" or "unreadable". `quiet` leaves out
        routine notices. With `watch` it keeps the index current, and ends only by an exception.
        """
        keywords = {name: value for name, value in locals().items() if name not in _NOT_OPTIONS}
        from indexer.indexing import launch, request

        checked = request.checked(self.folder, self._paths(folders), **keywords)
        progress = launch.quietly(progress) if quiet and progress else progress
        if watch:
            from indexer.indexing.watch.watcher import Watcher

            Watcher(checked, progress).run()
        supervisor = "indexer.indexing.supervisor" if cluster is None else "indexer.cluster.coordinator"
        return launch.run(supervisor, checked, progress)

    @limits.explained()
    def search(
        self,
        text: str | Iterable[str] | None = None,
        *,
        top: int = 10,
        offset: int = 0,
        like: "Picture | Iterable[Picture] | None" = None,
        like_id: int | Iterable[int] | None = None,
        at: float | None = None,
        vector: "ArrayLike | None" = None,
        add: str | Iterable[str] | None = None,
        not_: str | Iterable[str] | None = None,
        matches: bool = False,
        min_score: float | None = None,
        sort: query.Sort = "score",
        sheet: PathName | None = None,
        stack: bool = False,
        exact: bool = False,
        copy_to: PathName | None = None,
        link_to: PathName | None = None,
        **filters: Unpack[FilterKeywords],
    ) -> Hits:
        """The `top` photos that best match all the terms and pass the filters, after the first `offset`.

        `like` is a path, the bytes of an image file, a PIL image or a hit; `like_id` is a hit's `id`. In a
        video, `at` chooses the moment, in seconds. A term given as a str can end in a weight, as in "cat::2".
        `sort` puts the same hits newest first ("date") or least sharp first ("sharpness"). `matches` keeps
        only hits that `match`. `stack` gives one hit, the best, for a RAW and its JPEG, or a burst. `sheet`
        names a JPEG or PNG file to draw the hits in, and `copy_to` and `link_to` collect them. `exact` scores
        every vector, even in an index so large that its codes would choose which.

        The filters are `in_`, `since`, `until`, `place`, `near`, `person`, `tag`, `camera`, `kind`, `rating`,
        `text_`, `name` and `where`, as `FilterKeywords` describes them. Without any term they list the newest
        photos, or the least sharp.
        """
        terms = self._spelled(query.terms(text, add, not_, like, like_id, at, vector))
        chosen = checked_filters(filters)
        options = query.options(top, offset, min_score, sort, matches, stack, exact)
        if not terms and not chosen and sort != "sharpness":
            raise UsageError(
                "There is nothing to search for. Give some text, a picture with --like, or a filter."
            )
        # Places to write are checked before the search takes its time.
        folder, path = self._collection(copy_to, link_to), self._sheet(sheet, top)
        hits = self._searcher().search(terms, chosen, options)
        if path and hits:
            from indexer.export import sheet as sheets

            sheets.write(path, hits, self._searcher().thumbnails)
        if folder:
            from indexer.export import collect

            return collect.collect(self.folder, hits, folder, as_links=link_to is not None)
        return hits

    @limits.explained()
    def search_many(
        self,
        queries: "Iterable[str | Picture | ArrayLike]",
        *,
        top: int = 10,
        add: str | Iterable[str] | None = None,
        not_: str | Iterable[str] | None = None,
        matches: bool = False,
        min_score: float | None = None,
        sort: query.Sort = "score",
        stack: bool = False,
        exact: bool = False,
        **filters: Unpack[FilterKeywords],
    ) -> list[Answer]:
        """What `search` gives for each query, several times as fast. The other arguments apply to all.

        A query is a text, a vector, or a picture as anything but a str.
        """
        asked, shared = query.several(queries), query.terms(None, add, not_, None, None)
        found = self._searcher().search_many(
            [[term, *shared] for term in self._spelled(query.one_term_each(asked))],
            checked_filters(filters),
            query.options(top, 0, min_score, sort, matches, stack, exact),
        )
        return [
            Answer(query=one, hits=hits, notices=hits.notices) for one, hits in zip(asked, found, strict=True)
        ]

    @limits.explained()
    def embed(
        self, *, texts: str | Iterable[str] | None = None, images: "Picture | Iterable[Picture] | None" = None
    ) -> "NDArray[np.float32]":
        """A row of unit length for each text or picture, from the index's model. Nothing is added to it."""
        return self._searcher().embed(self._spelled(query.to_embed(texts, images)))

    @limits.explained()
    def browse(
        self, *, top: int = 10, offset: int = 0, stack: bool = False, **filters: Unpack[FilterKeywords]
    ) -> Hits:
        """Photos without a query, the latest additions first. Their score is 0."""
        return self._searcher().browse(checked_filters(filters), query.options(top, offset, stack=stack))

    @limits.explained()
    def window(
        self,
        *,
        around: str | Iterable[str] | None = None,
        rank: int = 0,
        reach: int = 60,
        sort: Literal["added", "date"] = "added",
        stack: bool = False,
        **filters: Unpack[FilterKeywords],
    ) -> Window:
        """About `reach` photos to each side of a place in the whole list, however far down. For scrolling.

        The place is that of the hits whose digests are in `around`, or else `rank`.
        """
        from indexer.browse.files import start_of_digest

        if sort not in ("added", "date"):
            raise UsageError(f"There is no order called {sort!r}. Sort by added or by date.")
        return self._browser().windows.window(
            checked_filters(filters),
            list(map(start_of_digest, query.several(around))),
            query.whole_number(rank, "rank", 0),
            query.whole_number(reach, "reach", 1),
            by_date=sort == "date",
            stack=stack,
        )

    @limits.explained()
    def suggest(self, text: str, **filters: Unpack[FilterKeywords]) -> list[Suggestion]:
        """The filters that the last words of `text` may mean, each counted within the filters given."""
        return self._browser().suggestions.filters(text, checked_filters(filters))

    @limits.explained()
    def copies(self, id: int, *, digest: str | None = None, top: int = 50) -> list[Copy]:
        """The files that hold a hit's photo, first those that are there now. `digest` follows a move."""
        return self._browser().files.copies(query.whole_number(id, "id"), digest, query.count(top))

    @limits.explained()
    def original(self, id: int) -> tuple[str, BinaryIO]:
        """The name and the open bytes of a hit's file, or of a copy, if it is as it was indexed."""
        return self._browser().files.original(query.whole_number(id, "id"))

    @limits.explained()
    def attachments(self, id: int, name: str | None = None) -> Iterator[tuple[str, BinaryIO]]:
        """The name and the open bytes of each of a hit's sidecars, and of a Live Photo's clip.

        With `name`, they are named to go with a photo of that name. One that cannot be read is left out.
        """
        return self._browser().files.attachments(query.whole_number(id, "id"), name)

    @limits.explained()
    def stack(self, id: int) -> Hits:
        """All the photos in the stack of a hit, with itself, in the order in which they were taken."""
        return self._searcher().stack(query.whole_number(id, "id"))

    @limits.explained()
    def show(self, path: PathName | int) -> FileReport:
        """All that the index knows of one file, and its state. It also takes a hit's id."""
        from indexer.indexing import absence
        from indexer.search import summaries

        if isinstance(path, int):
            with database.snapshot(self.folder) as db:
                return summaries.by_id(db, path)
        absolute = self._path(query.absolute(path, "PATH"))
        with database.snapshot(self.folder) as db:
            return summaries.show(db, absolute, absence.explained)

    @limits.explained()
    def facets(self, *, top: int = 20, **filters: Unpack[FilterKeywords]) -> Facets:
        """Counts the photos that pass the filters: by year, and for the `top` values of each other fact."""
        from indexer.search import summaries

        chosen, most = checked_filters(filters), query.count(top)
        with database.snapshot(self.folder) as db:
            return summaries.facets(db, chosen, most)

    @limits.explained()
    def thumbnail(
        self, id: int, *, size: int = 400, at: float | None = None, try_offline: bool = False
    ) -> bytes:
        """A hit's photo as an upright JPEG whose longest side is at most `size`. A video's is at `at`.

        Raises `PathError` unless `id` is an indexed file that is online and can be read. `try_offline` also
        tries one that the last build could not reach.
        """
        return self._searcher().thumbnail(
            query.whole_number(id, "id"),
            query.whole_number(size, "size", 1),
            query.milliseconds(at),
            try_offline=try_offline,
        )

    @limits.explained()
    def folders(self, *, prefix: str = "", words: str | None = None, top: int = 100) -> list[Path]:
        """Folders with indexed photos in or below them, outer ones first.

        `prefix` is the start of the path or of any name in it, in either case. `words` instead may stand
        anywhere in the path, and a folder of just that name comes first.
        """
        if words is not None:
            if prefix:
                raise UsageError("prefix cannot be combined with words. Choose one.")
            return self._browser().suggestions.folders(words)[: query.count(top)]
        with database.snapshot(self.folder) as db:
            return spelling.matching_folders(db, os.fsdecode(prefix), query.count(top))

    @limits.explained()
    def serve(
        self,
        *folders: PathName | Iterable[PathName],
        port: int = 8765,
        host: str = "127.0.0.1",
        originals: bool = False,
        manage: bool = False,
        no_token: bool = False,
        new_token: bool = False,
        watch: bool = False,
        rescan_every: float | None = None,
        ready: Callable[[str], None] | None = None,
        progress: Callable[[Progress], None] | None = None,
    ) -> None:
        """Serves the page and the HTTP API until it is interrupted. `ready` is given the page's address.

        `originals` lets the page send original files, and `manage` lets it build and release.
        The address holds a token, which lasts until `new_token`. `no_token` is for loopback only.
        `watch` keeps the index current meanwhile, and takes `folders`, `rescan_every` and `progress` as
        `build` does.
        """
        from indexer.disk import tokens
        from indexer.web import server

        if no_token and new_token:
            raise UsageError("--no-token cannot be combined with --new-token. Choose one.")
        paths, watcher = self._paths(folders), None
        if watch:
            from indexer.indexing import request
            from indexer.indexing.watch.watcher import Watcher

            watcher = Watcher(
                request.checked(self.folder, paths, watch=True, rescan_every=rescan_every), progress
            ).run
        elif paths or rescan_every is not None:
            raise UsageError("A folder and --rescan-every are for --watch. Add that, or leave them out.")
        token = None if no_token else lambda: tokens.lasting(self.folder, is_replaced=new_token)
        server.serve(self, host, port, ready, token=token, watch=watcher, originals=originals, manage=manage)

    @overload
    def duplicates(
        self,
        *,
        min_score: float | None = None,
        between: None = None,
        similar: bool = False,
        exact: bool = False,
        sheet: PathName | None = None,
        verify: bool = False,
        **filters: Unpack[FilterKeywords],
    ) -> Found[DuplicateGroup]: ...
    @overload
    def duplicates(
        self, *, min_score: float | None = None, between: Iterable[PathName], exact: bool = False
    ) -> Found[SharedPair]: ...
    @limits.explained()
    def duplicates(
        self,
        *,
        min_score: float | None = None,
        between: Iterable[PathName] | None = None,
        similar: bool = False,
        exact: bool = False,
        sheet: PathName | None = None,
        verify: bool = False,
        **filters: Unpack[FilterKeywords],
    ) -> Found[DuplicateGroup] | Found[SharedPair]:
        """Exact copies, and resized or recompressed ones that score at least `min_score` (0.5).

        A file is `spare` only if a kept file has the same bytes and nothing beside it shares its name.
        That goes by sizes and times on the disk; `verify` also compares the bytes again.
        With filters, it looks only at the files that pass them.
        `between` is two folders or archives, and gives what the second shares with the first: also
        mirrored, squashed, cropped or brightened, and by default with any score. `similar` finds the same
        within one set, as groups in which no file is spare.
        """
        from indexer.duplicates import groups

        chosen, floor = checked_filters(filters), query.lowest_score(min_score)
        if similar and (between is not None or exact or verify):
            raise UsageError("--similar cannot be combined with --between, --exact, --paths or -0.")
        if between is not None:
            from indexer.duplicates.between import find

            if chosen or sheet is not None or verify:
                raise UsageError("--between cannot be combined with a filter, --sheet, --paths or -0.")
            sides = [os.fsencode(query.absolute(name, "--between")) for name in query.several(between)]
            return find(self.folder, sides, floor, exact=exact)
        path = self._sheet(sheet)
        if similar:
            from indexer.duplicates.similar import find as find_similar

            found = find_similar(self.folder, floor, chosen)
        else:
            floor = groups.MIN_SCORE if min_score is None else floor
            found = groups.find(self.folder, floor, chosen, exact=exact, verify=verify)
        if path and found:
            from indexer.export import sheet as sheets

            sheets.write_groups(path, found, self._searcher().thumbnails)
        return found

    @limits.explained()
    def recheck(self, groups: Iterable[DuplicateGroup], *, verify: bool = False) -> list[DuplicateGroup]:
        """Groups from `duplicates`, with what is still `spare` now. That is far quicker than finding them.

        Their `unread` has each file that is not a plain file of its own, as it was indexed.
        """
        from indexer.duplicates.recheck import rechecked

        return rechecked(self.folder, list(groups), verify=verify)

    @limits.explained()
    def export(
        self,
        out: PathName,
        *,
        format: Literal["npz", "parquet", "faiss", "clip-retrieval", "webdataset"] | None = None,
        moments: bool = False,
        files_from: PathName | Iterable[PathName] | None = None,
        with_: Literal["caption_score"] | None = None,
        device: str = "auto",
        shard_size: int | None = None,
        progress: Callable[[Progress], None] | None = None,
        **filters: Unpack[FilterKeywords],
    ) -> ExportReport:
        """Writes each indexed or offline file's path and vector. It replaces only an earlier export.

        Without `format`, a name that ends in .faiss or .index gets faiss, .parquet gets parquet, and any
        other npz, unless it ends like another format, such as .csv.
        A video's vector is the mean of its moments; `moments` gives each a row instead.
        `files_from` narrows it to the paths that a file lists, or to these paths. `with_` adds a column to a
        Parquet file, whose texts are encoded on `device`. "webdataset" writes the samples themselves, in
        shards of `shard_size`, and goes on where an earlier call stopped.
        """
        from indexer import export

        options = export.Options(
            format, moments, files_from, with_, device, shard_size, progress or (lambda _: None)
        )
        return export.export(self.folder, self._to_write(out, "OUT"), checked_filters(filters), options)

    @overload
    def classify(
        self, labels: PathName | Iterable[str], *, out: None = None, **filters: Unpack[FilterKeywords]
    ) -> Found[Label]: ...
    @overload
    def classify(
        self, labels: PathName | Iterable[str], *, out: PathName, **filters: Unpack[FilterKeywords]
    ) -> ExportReport: ...
    @limits.explained()
    def classify(
        self,
        labels: PathName | Iterable[str],
        *,
        out: PathName | None = None,
        **filters: Unpack[FilterKeywords],
    ) -> Found[Label] | ExportReport:
        """Gives each file the label whose vector is nearest to its own. No photo is read.

        `labels` is a file with one a line, or the labels themselves. With `out` the rows are streamed to
        that Parquet file, and are never all in memory.
        """
        from indexer.export import classify

        path = None if out is None else self._to_write(out, "--out")
        return classify.classify(self.folder, classify.checked(labels), path, checked_filters(filters))

    @limits.explained()
    def import_(
        self,
        source: PathName,
        *,
        model: str | None = None,
        progress: Callable[[Progress], None] | None = None,
    ) -> ImportReport:
        """Adds the vectors of a Parquet export or of a clip-retrieval folder, for files that it lacks.

        `model` made them: by default the one that the export names, or the index's. Nothing is written until
        every row is checked, and a sample of the photos that are in reach has been encoded again.
        """
        from indexer.indexing import importing

        path = Path(query.absolute(source, "SOURCE"))
        return importing.run(self.folder, path, model, progress or (lambda _: None))

    @limits.explained()
    def status(self) -> Status:
        """What is indexed, pending, quarantined and offline, in all and for each root."""
        from indexer import job_kinds
        from indexer.store import status

        building = lock.writer_pid(self.folder) is not None
        with database.snapshot(self.folder) as db:
            follow_ups = job_kinds.unfinished(db, job_kinds.FOLLOW_UPS)
            return status.read(db, self.folder, follow_ups, building=building)

    @limits.explained()
    def glance(self) -> Glance:
        """The status by the drives as they are now. It is quick while nothing changes, for polling."""
        return self._browser().glances.take(self.status)

    def tables(self) -> Tables:
        """The filters and the facts that there are, for a program that offers them. It needs no index."""
        from indexer.browse.tables import tables

        return tables()

    @limits.explained()
    def history(self, id: int | None = None) -> list[Build]:
        """The builds, newest first. With `id`, only that one, as a `BuildDetails` that names its files."""
        from indexer.store import history

        building = lock.writer_pid(self.folder) is not None
        with database.snapshot(self.folder) as db:
            if id is None:
                return history.listed(db, building=building)
            return [history.details(db, id, building=building)]

    @limits.explained()
    def quarantine_list(self, *, reason: str | None = None, offline: bool = False) -> list[QuarantinedFile]:
        """The files that builds leave alone, by path. `offline` adds those on a drive that is offline."""
        from indexer.store import quarantine

        quarantine.check_reason(reason)
        with database.snapshot(self.folder) as db:
            return quarantine.listed(db, reason, offline=offline)

    @limits.explained()
    def quarantine_release(
        self, *paths: PathName | Iterable[PathName], reason: str | None = None, all: bool = False
    ) -> ReleaseReport:
        """Lets the next build try files again. Those that were added by hand are released only by path."""
        from indexer.indexing import maintenance

        return ReleaseReport(
            released=maintenance.release(self.folder, self._paths(paths), reason, everything=all)
        )

    @limits.explained()
    def quarantine_add(self, *paths: PathName | Iterable[PathName]) -> AddReport:
        """Keeps files out of the index until they are released by path, and wipes what it knew of them."""
        from indexer.indexing import maintenance

        return AddReport(added=maintenance.keep_out(self.folder, self._paths(paths)))

    @limits.explained()
    def forget(self, folder: PathName) -> ForgetReport:
        """Drops a folder, and wipes every trace of it from the index's files. The photos are not touched."""
        from indexer.indexing import maintenance

        return ForgetReport(removed=maintenance.forget(self.folder, *self._paths([folder])))

    @limits.explained()
    def relocate(self, old: PathName, new: PathName) -> RelocateReport:
        """Gives the photos of `old` their paths in `new`, once a sample shows that they are there."""
        from indexer.indexing import relocate

        return relocate.relocate(self.folder, os.fsencode(old), *self._paths([old, new]))

    @limits.explained()
    def backup(self, out: PathName) -> BackupReport:
        """Copies the index to the folder `out`, also during a build. It replaces only an unused backup."""
        from indexer.export import backup

        return backup.backup(self.folder, self._to_write(out, "OUT"))

    @limits.explained()
    def check(
        self,
        *,
        repair: bool = False,
        sample: int | Literal["all"] = 32,
        progress: Callable[[Progress], None] | None = None,
    ) -> CheckReport:
        """Verifies the database and every segment, and compares `sample` photos with their vectors.

        `repair` rebuilds segments, and queues photos with wrong vectors for the next build.
        """
        from indexer.indexing import maintenance

        return maintenance.check(self.folder, sample, progress or (lambda _: None), repair=repair)

    @limits.explained()
    def models(self) -> list[ModelChoice]:
        """The models that we recommend. It needs no index and no network."""
        from indexer.models.choices import choices

        return choices()

    def _sheet(self, name: PathName | None, tiles: int = 0) -> Path | None:
        if name is None:
            return None
        from indexer.export import sheet

        return sheet.checked(self._to_write(name, "--sheet"), self.folder, tiles)

    def _collection(self, copy_to: PathName | None, link_to: PathName | None) -> Path | None:
        if copy_to is None and link_to is None:
            return None
        if copy_to is not None and link_to is not None:
            raise UsageError("--copy-to cannot be combined with --link-to. Choose one.")
        from indexer.export import collect
        from indexer.indexing import inputs

        name = (
            self._to_write(copy_to, "--copy-to") if link_to is None else self._to_write(link_to, "--link-to")
        )
        folder = collect.checked(name, self.folder)
        inputs.require_unscanned(self.folder, os.fsencode(name))
        return folder

    def _to_write(self, name: object, option: str) -> str:
        return self._path(query.to_write(name, option))

    def _paths(self, names: Iterable[PathName | Iterable[PathName]]) -> list[bytes]:
        """Takes `f(a, b)` and `f([a, b])` alike."""
        groups = ([name] if isinstance(name, str | bytes | os.PathLike) else name for name in names)
        return spelling.as_indexed(self.folder, [os.fsencode(name) for group in groups for name in group])

    def _path(self, name: str) -> str:
        return os.fsdecode(self._paths([name])[0])

    def _spelled(self, terms: Iterable[query.Term]) -> list[query.Term]:
        return [term._replace(value=self._path(term.value)) if term.is_path else term for term in terms]

    def _searcher(self) -> "Searcher":
        """One for each process: a fork inherits neither threads nor children."""
        from indexer.search.searcher import Searcher

        pid = os.getpid()
        return self._searchers.get(pid) or self._searchers.setdefault(pid, Searcher(self.folder))

    def _browser(self) -> "Browser":
        from indexer.browse import Browser

        pid = os.getpid()
        return self._browsers.get(pid) or self._browsers.setdefault(pid, Browser(self.folder))
