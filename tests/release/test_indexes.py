"""Indexes that releases made are migrated by any command, and the next build takes them over whole."""

import contextlib
import sqlite3

import pytest
from blake3 import blake3

from tests.release import library
from tests.release.compare import assert_holds
from tests.support.facts import xmp

_KEYWORDS = {"--top": "top", "--like": "like", "--add": "add", "--not": "not_", "--in": "in_"}
_KEYWORDS |= {"--since": "since", "--until": "until", "--sort": "sort", "--place": "place", "--text": "text_"}
_KEYWORDS |= {"--kind": "kind"}
NOTHING_DONE = {"encoded": 0, "reused": 0, "removed": 0, "kept": 0}


def search(index, words):
    text, flags = (None, words) if words[0].startswith("--") else (words[0], words[1:])
    options = {_KEYWORDS[flag]: value for flag, value in zip(flags[::2], flags[1::2], strict=True)}
    return index.search(text, **options | {"top": int(options.get("top", 10))})


def export(old):
    old.index.export(old.base / "out.npz")
    return library.exported(old.base / "out.npz")


def assert_answers_as_before(old):
    assert_holds(old.index.status(), old.answers["status"])
    for words, hits in old.answers["searches"].values():
        assert_holds(search(old.index, words), hits, " ".join(words))
    assert_holds(old.index.quarantine_list(), old.answers["quarantine"])
    assert_holds(old.index.duplicates(), old.answers["duplicates"])
    assert export(old) == old.answers["export"]
    assert_holds(old.index.check(), {"ok": True, "problems": [], "repaired": []})


def stored(old):
    """All but the database."""
    files = [path for path in old.index.folder.rglob("*") if path.is_file() and "index.db" not in path.name]
    return {path: path.read_bytes() for path in files}


@pytest.mark.parametrize("name", ["finished", "killed", "format_3", "format_3_killed"])
def test_it_answers_as_before_and_its_segments_and_lock_are_left_untouched(name, request):
    old = request.getfixturevalue(name)
    before = stored(old)
    assert_answers_as_before(old)
    assert stored(old) == before


def test_a_build_takes_a_finished_index_over_and_encodes_only_what_is_new(finished):
    assert_holds(finished.index.build(), NOTHING_DONE | {"newly_quarantined": 0})
    assert_answers_as_before(finished)

    library.write(finished.base, library.FINISHED[1], {"home/new.png": library.png(99)})
    (finished.base / "home/3.png").rename(finished.base / "work/moved.png")
    report = finished.index.build()
    # The drive's files are back with new inodes, so they are hashed and known again, like the moved one.
    assert_holds(report, {"encoded": 1, "reused": 4, "removed": 1})
    assert_holds(report.status, {"indexed": 26, "pending": 0, "quarantined": 2, "offline": 0})
    before = {path: vector for path, (vector, _) in finished.answers["export"].items()}
    before[f"{finished.base}/work/moved.png"] = before.pop(f"{finished.base}/home/3.png")
    assert {path: vector for path, (vector, _) in export(finished).items()}.items() > before.items()


def test_it_gains_its_facts_at_the_next_build_and_nothing_is_encoded(finished):
    index, june = finished.index, finished.base / "home/2019/june.png"
    june.with_suffix(".xmp").write_bytes(xmp("midsummer"))
    assert "not read yet" in index.search(tag="midsummer").notices[0]
    assert [hit.path for hit in index.search(name="june")] == [june] and index.show(june).tags == ()
    before = export(finished)
    assert_holds(index.build(), NOTHING_DONE | {"newly_quarantined": 0})
    [hit] = index.search(tag="midsummer", name="june", until=2019)
    assert (hit.path, hit.taken_from) == (june, "exif") and export(finished) == before


def test_a_build_resumes_a_killed_one_and_names_its_suspects(killed):
    assert (killed.index.folder / "index.db-wal").stat().st_size
    killed.index.status()  # A reader migrates it, which must not hide the death.
    notices = []
    report = killed.index.build(progress=lambda progress: notices.append(progress.notice or ""))
    assert_holds(report, NOTHING_DONE | {"encoded": 3, "newly_quarantined": 0})
    assert_holds(report.status, {"indexed": 17, "pending": 0, "quarantined": 0, "in_flight": []})
    assert all(name in " ".join(notices) for name in ("60.png", "61.png", "claimed.png"))
    assert export(killed).items() > killed.answers["export"].items()
    for path in killed.answers["status"]["in_flight"]:
        assert str(killed.index.search(like=path, top=1)[0].path) == path
    assert killed.index.check().ok


def test_a_short_change_can_be_the_first_writer_after_the_kill(killed):
    assert killed.index.quarantine_add(killed.base / "home/suspects/60.png").added == 1
    assert_holds(killed.index.check(repair=True), {"ok": True, "repaired": []})
    assert_holds(killed.index.status(), {"indexed": 14, "pending": 2, "quarantined": 1})
    assert export(killed) == killed.answers["export"]


def test_a_segment_that_0_1_0_wrote_with_wrong_ids_is_never_searched(finished):
    segment = min((finished.index.folder / "segments").iterdir())
    segment.write_bytes(written := segment.read_bytes()[:-8] + (139646327530032).to_bytes(8, "little"))
    with contextlib.closing(sqlite3.connect(finished.index.folder / "index.db")) as db, db:
        checksum = blake3(written).hexdigest()
        db.execute("UPDATE segments SET checksum = ? WHERE name = ?", (checksum, segment.name))
    assert_answers_as_before(finished)
    assert_holds(finished.index.build(), NOTHING_DONE)
    assert written not in stored(finished).values()
    assert_answers_as_before(finished)


def test_a_lost_segment_is_read_from_the_database_and_rebuilt(finished):
    finished.index.build()
    min((finished.index.folder / "segments").iterdir()).unlink()
    words, hits = finished.answers["searches"]["text"]
    assert_holds(search(finished.index, words), hits)
    assert_holds(finished.index.check(), {"ok": False, "problems": [str], "repaired": []})
    assert_holds(finished.index.check(repair=True), {"ok": True, "problems": [], "repaired": [str]})
    assert_holds(search(finished.index, words), hits)


def test_an_index_of_0_2_0_is_migrated_whole_and_its_pending_file_is_all_that_is_encoded(format_3):
    index, home = format_3.index, format_3.base / "home"
    assert index.quarantine_release(reason="too-large").released == 0  # A writer can be the first.
    assert_answers_as_before(format_3)

    (home / "private.png").rename(home / "renamed.png")
    report = index.build()
    assert_holds(report, {"encoded": 1, "removed": 1, "newly_quarantined": 0})
    counts = {"indexed": 7, "pending": 0, "quarantined": 2, "offline": 2}
    assert_holds(report.status, counts | {"full_quality": True})
    assert export(format_3).items() > format_3.answers["export"].items()
    assert [hit.path for hit in index.search(place="Arezzo", text_="picnic")] == [home / "june.png"]


def test_a_killed_index_of_0_2_0_keeps_its_videos_and_words_and_its_build_is_finished(format_3_killed):
    pytest.importorskip("rapidocr")
    old, notices = format_3_killed, []
    assert "The words in 1 picture are not read yet" in " ".join(old.index.status().notices)
    report = old.index.build(progress=lambda progress: notices.append(progress.notice or ""))
    assert_holds(report, NOTHING_DONE | {"encoded": 1, "newly_quarantined": 0})
    assert_holds(report.status, {"indexed": 7, "pending": 0, "quarantined": 1, "in_flight": []})
    said = " ".join(notices)
    assert "claimed.png" in said and "Reading the words in 2 files" in said  # The new one, and the unread.
    assert export(old).items() > old.answers["export"].items() and not report.status.notices
    for word, name in (("harbour", "sign.png"), ("station", "unread.png")):
        assert [hit.path.name for hit in old.index.search(text_=word)] == [name]
    words, hits = old.answers["searches"]["videos"]
    assert [hit.at for hit in search(old.index, words)] == [hit["at"] for hit in hits] != []
