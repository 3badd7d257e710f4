"""Searching one index, with all that is worth keeping between searches."""

import contextlib
import os
import sqlite3
from collections.abc import Callable, Sequence
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from indexer.report.errors import ModelError, PathError, UsageError
from indexer.report.messages import Command, Message, Option
from indexer.report.results import Hit, Hits
from indexer.search import batches, blas, hits, matches, notices, ranking, scoring, spelling
from indexer.search.embedder import Embedder, Known, ModelReplacedError, unknown_file
from indexer.search.matches import LEADERS, Judge, Verdicts
from indexer.search.query import Options, Term, milliseconds
from indexer.search.stacks import Stacks
from indexer.store import database, lookup, models, segments, unfinished, videos
from indexer.store.conditions import Filters
from indexer.store.models import StoredModel
from indexer.store.selection import Selection
from indexer.store.vector_search import Floats

LARGEST_THUMBNAIL = 8192
_LEAST_JUDGED = 1000  # When only matches are wanted. They are among the best, if not in their order.
_SPARE_MOMENTS = 256  # A video's moments score alike, and a ranking that is too short is made again alone.
_NOTHING_YET = Message(
    "No photo is in the index yet. Add some, or finish a build, with: ", Command("build", "FOLDER")
)
_LARGER_TOP = "give a larger --top."
_DAMAGED = Message("A damaged segment slowed this search. Rebuild it with: ", Command("check", "--repair"))


class _Ranked:
    """The best contents for a query, as deep as they are asked for, and which of them match."""

    def __init__(
        self,
        best: Callable[[int], ranking.Best],
        judge: Callable[[Sequence[int]], Verdicts] | None,
        only_matches: bool,
    ) -> None:
        self._best, self._judge, self._only_matches = best, judge, only_matches

    def first(self, count: int) -> list[int]:
        depth = _depth(count, is_judged=bool(self._judge), only_matches=self._only_matches)
        self.scores, self.vector_ids, self.unreadable = self._best(depth)
        contents = list(self.scores)
        self.verdicts: Verdicts = self._judge(contents) if self._judge and contents else lambda _: {}
        return list(filter(self.verdicts(contents).get, contents) if self._only_matches else contents)[:count]


def _depth(count: int, *, is_judged: bool, only_matches: bool) -> int:
    return max(_LEAST_JUDGED, 4 * count) if only_matches else max(count, LEADERS * is_judged)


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
        found = self.browse(filters, options._replace(page=slice(start, stop + 1), by_date=True))
        if len(found) > stop - start:
            found.notices += (f"The list ends at the newest {stop:,}. For more, {_LARGER_TOP}",)
        return found[: stop - start]

    def search_many(
        self, queries: Sequence[Sequence[Term]], filters: Filters, options: Options
    ) -> list[Hits]:
        page, min_score, by_date, only_matches, stack = options
        descriptions = [_description(terms, is_required=only_matches) for terms in queries]
        count = page.stop * (4 if stack and not only_matches else 1)
        depth = _depth(count, is_judged=any(descriptions), only_matches=only_matches)
        answers: list[Hits] = []
        while len(answers) < len(queries):
            with database.snapshot(self._folder) as db:
                deep = depth + _SPARE_MOMENTS if len(queries) > 1 and videos.exist(db) else depth
                some = slice(len(answers), len(answers) + batches.queries_at_once(deep))
                wanted = spelling.resolve(db, filters)
                said = list(notices.about_filters(db, wanted))
                if (model := _answering(db)) is None:
                    return [Hits(notices=[_NOTHING_YET]) for _ in queries]
                self._scorer.preload(segments.listed(db, model.id), model.dimensions)
            # Encoding can take long, so it holds no snapshot, and another model may take over meanwhile.
            with contextlib.suppress(ModelReplacedError), blas.one_thread():
                known = self._embedder.vectors(model, queries[some]) if len(queries) > 1 else {}
                vectors = [self._embedder.combine(model, terms, known) for terms in queries[some]]
                judged = [self._judged_by(model, terms, known) for terms in descriptions[some]]
                everyday = self._embedder.encoders(model).everyday() if any(descriptions[some]) else None
                found, unreadable = [], []
                with self._embedder.snapshot(model) as db:
                    firsts = batches.first_rankings(self._folder, db, model, vectors, wanted, deep)
                    best = partial(ranking.best, db, self._scorer, model, min_score=min_score)
                    describe = partial(hits.describe, db, filters=wanted, by_date=by_date)
                    judge = None if everyday is None else Judge(db, model, everyday)
                    for query, words, first in zip(vectors, judged, firsts, strict=True):
                        its_judge = partial(judge.verdicts, words) if judge and words is not None else None
                        ranked = _Ranked(partial(best, query, wanted, first=first), its_judge, only_matches)
                        contents, stacked = _page(db, model, ranked.first, page, stack)
                        scores = {content: ranked.scores[content] for content in contents}
                        verdicts, moments = ranked.verdicts(contents), ranked.vector_ids
                        found.append(describe(scores, matches=verdicts, stacked=stacked, vector_ids=moments))
                        unreadable += ranked.unreadable
                    said += unfinished.of_files(db)
                    if len(queries) == 1:
                        said += notices.about_query(db, queries[0], filters)
                too_long: set[str] = set()
                if texts := [text for terms in queries[some] for text in _texts(terms)]:
                    said += notices.about_script(self._embedder.encoders(model).model, texts)
                    too_long = self._embedder.encoders(model).cut_short(texts)
                said += self._damage(unreadable)
                for terms, its_hits in zip(queries[some], found, strict=True):
                    own = [
                        f"The model reads only the start of {text[:30]!r}…. Use fewer words."
                        for text in _texts(terms)
                        if text in too_long
                    ]
                    if only_matches and len(its_hits) == page.stop - page.start:
                        own.append(
                            f"The list ends at the best {page.stop:,}. More photos may match: {_LARGER_TOP}"
                        )
                    answers.append(self._hits(its_hits, said + own))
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
        """The latest additions first, or the newest photos. What passes its filters is a match."""
        with database.snapshot(self._folder) as db:
            wanted = spelling.resolve(db, filters)
            if (model := _answering(db)) is None:
                return Hits(notices=[_NOTHING_YET])
            selection = Selection(db, wanted)

            def first(count: int) -> list[int]:
                if options.by_date:
                    return selection.newest_contents(count)
                return list(islice(selection.latest_contents(), count))

            contents, stacked = _page(db, model, first, options.page, options.stack)
            scores = dict.fromkeys(contents, 0.0)
            verdicts = dict.fromkeys(scores, True) if filters else None
            said = [*notices.about_filters(db, wanted), *unfinished.of_files(db)]
            return self._hits(hits.describe(db, scores, wanted, matches=verdicts, stacked=stacked), said)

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
        path = os.fsdecode(file.path)
        if file.offline and (file.is_away or not try_offline):
            raise PathError(
                Message(f"{path} is offline. Bring its folder back, then run: ", Command("build"))
            )
        return self._embedder.decoders().preview(path, size, at_ms)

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


def _page(
    db: sqlite3.Connection, model: StoredModel, first: Callable[[int], list[int]], page: slice, stack: bool
) -> tuple[list[int], dict[int, list[int]]]:
    """Its contents, and with `stack` the others that each stands for."""
    if not stack:
        return first(page.stop)[page], {}
    stacks = Stacks(db, model.id)
    contents = stacks.tops(first, page.stop)[page]
    return contents, stacks.others(contents)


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
