"""Searching one index, with all that is worth keeping between searches."""

import contextlib
import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from indexer.report.errors import ModelError, PathError, UsageError
from indexer.report.messages import Command, Message, Option
from indexer.report.results import Hit, Hits
from indexer.search import blas, hits, matches, notices, ranking, scoring, spelling
from indexer.search.embedder import Embedder, Known, ModelReplacedError, unknown_file
from indexer.search.matches import LEADERS, AreMatches, Judge
from indexer.search.query import Options, Sort, Term, milliseconds
from indexer.search.stacks import Stacks
from indexer.store import database, lookup, models, segments, shots, turns, unfinished, videos
from indexer.store.conditions import Filters
from indexer.store.models import StoredModel
from indexer.store.selection import Selection
from indexer.store.vector_search import Floats

LARGEST_THUMBNAIL = 8192
_LEAST_JUDGED = 1000  # When only matches are wanted. They are among the best, if not in their order.
_SPARE_MOMENTS = 256  # A video's moments score alike, and a ranking that is too short is made again alone.
_MOST_QUERIES, _MOST_CANDIDATES = 1024, 1 << 20  # In one batch.
_NOTHING_YET = Message(
    "No photo is in the index yet. Add some, or finish a build, with: ", Command("build", "FOLDER")
)
_LARGER_TOP = "give a larger --top."
_DAMAGED = Message(
    "A segment is damaged. That cost no hit, but can cost time. Rebuild it with: ",
    Command("check", "--repair"),
)


class _Ranking:
    """The best contents for a query, as deep as they are asked for, and which of them match.

    `scores`, `vector_ids`, `unreadable` and `are_matches` are those of the latest call of `top`.
    """

    def __init__(
        self,
        best: Callable[[int, int], ranking.Best],
        judge: Callable[[Sequence[int]], AreMatches] | None,
        only_matches: bool,
    ) -> None:
        self._best, self._judge, self._only_matches = best, judge, only_matches

    def top(self, count: int) -> list[int]:
        depth = _depth(count, is_judged=bool(self._judge), only_matches=self._only_matches)
        # In a large index, to be sure of the leaders that are not shown would triple the vectors scored.
        sure = depth if self._only_matches else count
        self.scores, self.vector_ids, self.unreadable = self._best(depth, sure)
        contents = list(self.scores)
        self.are_matches: AreMatches = self._judge(contents) if self._judge and contents else lambda _: {}
        if self._only_matches:
            contents = list(filter(self.are_matches(contents).get, contents))
        return contents[:count]


def _depth(count: int, *, is_judged: bool, only_matches: bool) -> int:
    return max(_LEAST_JUDGED, 4 * count) if only_matches else max(count, LEADERS * is_judged)


def _queries_at_once(depth: int) -> int:
    return max(1, min(_MOST_QUERIES, _MOST_CANDIDATES // depth))


class Searcher:
    """Safe to share between threads."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._scorer = scoring.Scorer(folder)
        self._embedder = Embedder(folder)

    def search(self, terms: Sequence[Term], filters: Filters, options: Options) -> Hits:
        if terms:
            return self.search_many([terms], filters, options)[0]
        start, stop = options.page.start, options.page.stop
        sort: Sort = "date" if options.sort == "score" else options.sort
        found = self.browse(filters, options._replace(page=slice(start, stop + 1), sort=sort))
        if len(found) > stop - start:
            first = "newest" if sort == "date" else "least sharp"
            found.notices += (f"The list ends at the {first} {stop:,}. For more, {_LARGER_TOP}",)
        return found[: stop - start]

    def search_many(
        self, queries: Sequence[Sequence[Term]], filters: Filters, options: Options
    ) -> list[Hits]:
        """In batches that are encoded together. A single search is a batch of one."""
        descriptions = [_description(terms, is_required=options.only_matches) for terms in queries]
        count = options.page.stop * (4 if options.stack and not options.only_matches else 1)
        least_depth = _depth(count, is_judged=any(descriptions), only_matches=options.only_matches)
        answers: list[Hits] = []
        while len(answers) < len(queries):
            with database.snapshot(self._folder) as db:
                depth = least_depth + (_SPARE_MOMENTS if len(queries) > 1 and videos.exist(db) else 0)
                batch = slice(len(answers), len(answers) + _queries_at_once(depth))
                wanted = spelling.resolve(db, filters)
                for_all = list(notices.about_filters(db, wanted))
                if (model := _answering(db)) is None:
                    return [Hits(notices=[_NOTHING_YET]) for _ in queries]
                if not options.exact:
                    self._scorer.preload(db, model)
            # Encoding can take long, so it holds no snapshot, and another model may take over meanwhile.
            with contextlib.suppress(ModelReplacedError), blas.one_thread():
                encoders = self._embedder.encoders
                known = self._embedder.vectors(model, queries[batch]) if len(queries) > 1 else {}
                vectors = [self._embedder.combine(model, terms, known) for terms in queries[batch]]
                judged_by = [self._judged_by(model, terms, known) for terms in descriptions[batch]]
                everyday_vectors = encoders(model).everyday() if any(descriptions[batch]) else None
                found = []
                with self._embedder.snapshot(model) as db:
                    ranker = ranking.Ranker(
                        db, self._scorer, model, wanted, min_score=options.min_score, exact=options.exact
                    )
                    head_starts, unreadable = (
                        ranker.head_starts(vectors, depth),
                        self._scorer.damaged(db, model),
                    )
                    judge = None if everyday_vectors is None else Judge(db, model, everyday_vectors)
                    for vector, words, head_start in zip(vectors, judged_by, head_starts, strict=True):
                        its_judge = partial(judge.for_query, words) if judge and words is not None else None
                        its_best = partial(ranker.best, vector, first=head_start)
                        ranked = _Ranking(its_best, its_judge, options.only_matches)
                        found.append(_page_of_hits(db, model, ranked, wanted, options))
                        for_all += (each for each in found[-1].notices if each not in for_all)
                        unreadable += ranked.unreadable
                    for_all += unfinished.of_files(db)
                    if len(queries) == 1:
                        for_all += notices.about_query(db, queries[0], filters)
                too_long: set[str] = set()
                if texts := [text for terms in queries[batch] for text in _texts(terms)]:
                    for_all += notices.about_script(encoders(model).model, texts)
                    too_long = encoders(model).cut_short(texts)
                for_all += self._damage(unreadable)
                for terms, its_hits in zip(queries[batch], found, strict=True):
                    own = _own_notices(terms, len(its_hits), too_long, options)
                    answers.append(self._hits(its_hits, [*for_all, *own]))
        return answers

    def embed(self, terms: Sequence[Term]) -> Floats:
        while True:
            with database.snapshot(self._folder) as db:
                if (model := models.get(db, "active")) is None:
                    raise ModelError(Message("The index has no model yet. Run: ", Command("build", "FOLDER")))
            with contextlib.suppress(ModelReplacedError), blas.one_thread():
                known = self._embedder.vectors(model, [terms])
                rows = [self._embedder.combine(model, [term], known) for term in terms]
                return np.array(rows, np.float32).reshape(len(terms), model.dimensions)

    def browse(self, filters: Filters, options: Options) -> Hits:
        """The latest additions first, or as `sort` says. What passes its filters is a match."""
        with database.snapshot(self._folder) as db:
            wanted = spelling.resolve(db, filters)
            if (model := _answering(db)) is None:
                return Hits(notices=[_NOTHING_YET])
            selection = Selection(db, wanted)

            def first(count: int) -> list[int]:
                if options.sort == "sharpness":
                    return shots.least_sharp(selection, count)
                if options.sort == "date":
                    return selection.newest_contents(count)
                return list(islice(selection.latest_contents(), count))

            shown, stacked, said = _page(db, model, first, wanted, options, is_listing=True)
            scores = dict.fromkeys(shown, 0.0)
            are_matches = dict.fromkeys(scores, True) if filters else None
            said += [*notices.about_filters(db, wanted), *unfinished.of_files(db)]
            found = hits.describe(db, scores, wanted, matches=are_matches, stacked=stacked)
            return self._hits(found, list(dict.fromkeys(said)))

    def stack(self, file_id: int) -> Hits:
        """In the order in which they were taken."""
        with database.snapshot(self._folder) as db:
            if (model := _answering(db)) is None or not (file := lookup.by_id(db, file_id)):
                raise unknown_file(file_id)
            scores = dict.fromkeys(Stacks(db, model.id).members(file.content_id), 0.0)
            found = hits.describe(db, scores, Filters())
        return self._hits(sorted(found, key=lambda hit: (str(hit.taken or ""), hit.path)), [])

    def thumbnail(
        self, file_id: int, size: int, at_ms: int | None = None, *, try_offline: bool = False
    ) -> bytes:
        if size > LARGEST_THUMBNAIL:
            raise UsageError(f"A thumbnail's size can be at most {LARGEST_THUMBNAIL}, not {size}.")
        with database.snapshot(self._folder) as db:
            if (file := lookup.by_id(db, file_id)) is None:
                raise unknown_file(file_id)
            if at_ms is None and videos.durations(db, [file.content_id]):
                at_ms = videos.first_time(db, file.content_id)
            turn = turns.of(db, file.content_id)
        path = os.fsdecode(file.path)
        if file.offline and (file.is_away or not try_offline):
            raise PathError(
                Message(f"{path} is offline. Bring its folder back, then run: ", Command("build"))
            )
        return self._embedder.decoders().preview(path, size, at_ms, turn)

    def thumbnails(self, moments: Sequence[tuple[int, float | None]], size: int) -> list[bytes | None]:
        """As `hits.Thumbnails` describes."""
        from indexer.workers.threads import Threads

        def attempt(moment: tuple[int, float | None]) -> bytes | None:
            with contextlib.suppress(PathError):
                return self.thumbnail(moment[0], size, milliseconds(moment[1]))
            return None

        return list(Threads(self._embedder.decoders().count, "thumbnail").map(attempt, moments))

    def _hits(self, found: list[Hit], said: list[str]) -> Hits:
        return Hits(found, said, _draw=lambda shown: hits.gallery(shown, self.thumbnails))

    def _judged_by(self, model: StoredModel, described: Sequence[Term], known: Known) -> Floats | None:
        """The vector that matches are told by. "dogs" and "the dog" take that of the everyday "a dog"."""
        if not described:
            return None
        everyday = self._embedder.encoders(model).everyday()
        terms = [
            term
            if (row := matches.row_of(term.value)) is None
            else Term("vector", everyday[row], term.weight)
            for term in described
        ]
        return self._embedder.combine(model, terms, known)

    def _damage(self, unreadable: list[segments.Segment]) -> list[str]:
        if unreadable:
            with database.snapshot(self._folder) as db:
                if set(unreadable) & set(segments.listed(db)):  # Else a merge removed them, as it may.
                    return [_DAMAGED]
        return []


def _page_of_hits(
    db: sqlite3.Connection, model: StoredModel, ranked: _Ranking, filters: Filters, options: Options
) -> Hits:
    shown, stacked, said = _page(db, model, ranked.top, filters, options, is_listing=False)
    are_matches = ranked.are_matches(list(shown.values()))
    found = hits.describe(
        db,
        {content: ranked.scores[leader] for content, leader in shown.items()},
        filters,
        sort=options.sort,
        matches=are_matches and {content: are_matches[leader] for content, leader in shown.items()},
        stacked=stacked,
        vector_ids=ranked.vector_ids,
    )
    return Hits(found, said)


def _own_notices(terms: Sequence[Term], found: int, too_long: set[str], options: Options) -> Iterator[str]:
    for text in filter(too_long.__contains__, _texts(terms)):
        yield f"The model reads only the start of {text[:30]!r}…. Use fewer words."
    if options.only_matches and found == options.page.stop - options.page.start:
        yield f"The list ends at the best {options.page.stop:,}. More photos may match: {_LARGER_TOP}"


def _page(
    db: sqlite3.Connection,
    model: StoredModel,
    first: Callable[[int], list[int]],
    filters: Filters,
    options: Options,
    *,
    is_listing: bool,
) -> tuple[dict[int, int], dict[int, list[int]], list[str]]:
    """Its contents, each with the one that earned its place; the others that each stands for; and notices."""
    page, needs_sharpness = options.page, options.sort == "sharpness"
    if options.stack:
        stacks = Stacks(db, model.id, Selection(db, filters))
        shown = {stacks.best(top): top for top in stacks.tops(first, page.stop, at_best=is_listing)[page]}
        stacked, needs_sharpness = stacks.others(list(shown)), needs_sharpness or stacks.lacked_sharpness
    else:
        shown, stacked = {content: content for content in first(page.stop)[page]}, {}
    return shown, stacked, notices.about_sharpness(db) if needs_sharpness else []


def _texts(terms: Sequence[Term]) -> list[str]:
    return [term.value for term in terms if term.kind == "text"]


def _description(terms: Sequence[Term], *, is_required: bool) -> list[Term]:
    """The words that a match is judged by. A picture scores on another scale, so with one there are none."""
    wanted = [term for term in terms if term.weight > 0]
    if wanted and all(term.kind == "text" for term in terms):
        return wanted
    if is_required:
        raise UsageError(
            Message(
                Option("--matches"),
                " needs a query of words alone. For a picture, set a floor with ",
                Option("--min-score"),
                ".",
            )
        )
    return []


def _answering(db: sqlite3.Connection) -> StoredModel | None:
    model = models.get(db, "active")
    return model if model and lookup.highest_vector_id(db, model) else None
