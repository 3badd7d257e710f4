"""The words in pictures, which `--ocr` asks for. They belong to a content, so one of its files is read."""

import functools
import sqlite3
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

from indexer.disk.paths import Stamp
from indexer.facts import text, words
from indexer.facts.record import FACTS, TEXT, Reading
from indexer.job_kinds.kind import Build, FollowUp
from indexer.report.messages import Command, Message
from indexer.report.units import count_of
from indexer.store import facts, jobs

if TYPE_CHECKING:
    from indexer.decode import Picture
    from indexer.pipeline.executor import Learned, Verdict

_text_reader = functools.cache(text.TextReader)  # One in each decoder.


class ReadText(FollowUp):
    name, version, what = "text", text.VERSION, "words in"
    option = "ocr"
    decoder_bytes = text.DECODER_BYTES

    def queue(self, db: sqlite3.Connection, build: Build, root_ids: Collection[int]) -> None:
        """Each content that has not been read, or has failed under lower limits than this build's."""
        needs_it = """duration_ms IS NULL AND NOT EXISTS (
            SELECT 1 FROM texts WHERE texts.content_id = contents.id AND version >= ?
                                  AND (memory <= ? OR timeout < ?) IS NOT TRUE)"""
        values = self.version, build.options.memory, build.options.file_timeout
        jobs.queue_contents(db, self.name, root_ids, build.changed, needs_it, values)
        is_news = not root_ids and build.has_encoded and self.option not in build.given
        if is_news and (count := _unread_screenshots(db)):
            notice = f"Passed over the words in {count_of(count, 'screenshot')}. To read them, add --ocr."
            build.notify(notice, is_routine=True)

    def obstacle(self) -> str | None:
        advice = f"The words in new pictures were not read. To go on reading them: {text.INSTALL}. To stop: "
        return None if text.is_installed() else Message(advice, Command("build", "--no-ocr"))

    def load(self) -> None:
        _text_reader()

    def cost(self, picture: "Picture") -> int:
        return text.cost_of(picture)

    def read(self, picture: "Picture", reading: Reading | None, renew: Callable[[], None]) -> object:
        is_screenshot = bool(reading and reading.facts.kind == "screenshot")
        found = _text_reader().read(picture, renew, is_screenshot=is_screenshot)
        return found, words.padded([words.tokens(TEXT, found)])

    def store(self, db: sqlite3.Connection, files: "list[Learned]") -> list[str]:
        for file in files:
            store_text(db, file.job_id, file.stamp, *file.result)
        return []

    def store_failure(self, db: sqlite3.Connection, file_id: int, verdict: "Verdict") -> bool:
        db.execute(
            """INSERT INTO texts SELECT content_id, ?1, ?2, ?3, NULL, '' FROM files
               WHERE id = ?4 AND content_id IS NOT NULL
               ON CONFLICT DO UPDATE SET version = ?1, memory = ?2, timeout = ?3""",
            (self.version, verdict.memory and min(verdict.memory, 1 << 62), verdict.timeout, file_id),
        )
        return bool(verdict.memory or verdict.timeout)


def store_text(db: sqlite3.Connection, file_id: int, stamp: Stamp, found: str, tokens: str) -> None:
    if content_id := facts.content_if_unchanged(db, file_id, stamp):
        db.execute("DELETE FROM texts WHERE content_id = ?", (content_id,))
        db.execute(
            "INSERT INTO texts VALUES (?, ?, NULL, NULL, ?, ?)", (content_id, text.VERSION, found, tokens)
        )
        if tokens:
            db.execute("INSERT INTO text_words (rowid, words) VALUES (?, ?)", (content_id, tokens))


def _unread_screenshots(db: sqlite3.Connection) -> int:
    query = """SELECT count(*) FROM fact_words CROSS JOIN files ON id = fact_words.rowid
               WHERE fact_words MATCH ? AND content_id NOT IN (SELECT content_id FROM texts)"""
    return int(db.execute(query, (f"{FACTS['kind'].letter}screenshot",)).fetchone()[0])
