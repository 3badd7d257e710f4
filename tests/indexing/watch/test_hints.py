"""A scan of only what the hints name leaves nothing for a scan of everything."""

import os
import sys

import pytest

from indexer.disk.paths import folder_key
from indexer.indexing.scanner import messages
from indexer.indexing.scanner.rules import Rules
from indexer.indexing.watch import areas
from tests.support.churn import Churn, in_index, on_disk
from tests.support.pictures import write_photo, write_photos
from tests.support.scans import scanning


@pytest.fixture
def scan(tmp_path):
    with scanning(tmp_path / "index") as scans:
        yield scans


def listen(kind, root, monkeypatch, excludes=()):
    """Returns a function that gives the paths reported since it was last called."""
    if kind == "inotify" and sys.platform != "linux":
        pytest.skip("needs Linux")
    module = pytest.importorskip(f"indexer.indexing.watch.{kind}")
    monkeypatch.setattr(module, "GATHER_SECONDS", 0)
    sent, anchor = [], folder_key(root)
    events = getattr(module, kind.title())(sent.append)
    order = areas.Order({anchor: None}, folder_key(root / "index"))
    events.watch(areas.Area(anchor, Rules([(anchor, excludes)]), order))

    def reported():
        mark, found = write_photo(root / "mark.png", 0), set()  # Events come in order.
        while bytes(mark) not in found:
            events.wait(5)
            found.update(*(message.paths for message in sent if isinstance(message, areas.Changed)))
            sent.clear()
        return {os.fsdecode(path) for path in found}

    return reported


@pytest.mark.parametrize("seed", range(3))
def test_a_scan_of_the_changed_paths_misses_nothing(scan, photos, tmp_path, seed):
    churn = Churn(photos, tmp_path / "outside", seed, most=60)
    (inner := photos / "inner").mkdir()
    nested = Churn(inner, tmp_path / "outside", seed + 100, most=20)
    churn.leave_alone(inner)
    scan.register(photos, inner)
    for _ in range(50):
        scan([path for _ in range(3) for path in churn.random.choice([churn, churn, nested]).change()])
        assert scan() == []
    assert in_index(tmp_path / "index").keys() == on_disk(photos).keys()


@pytest.mark.parametrize("seed", range(2))
def test_inotify_reports_every_change(scan, photos, tmp_path, monkeypatch, seed):
    churn = Churn(photos, tmp_path / "outside", seed, most=60)
    scan.register(photos)
    reported = listen("inotify", photos, monkeypatch)
    for _ in range(50):
        for _ in range(churn.random.randint(1, 6)):
            churn.change()
        scan(reported())
        assert scan() == []


@pytest.mark.parametrize("kind", ["inotify", "observer"])
def test_only_what_a_scan_would_take_is_reported(kind, photos, monkeypatch):
    for name in ("@eaDir", "drafts", "index", "2024"):
        (photos / name).mkdir()
    reported = listen(kind, photos, monkeypatch, excludes=("drafts",))
    for name in ("@eaDir/a.jpg", "drafts/a.jpg", "index/a.jpg", ".a.jpg", "2024/a.doc", "2024/a.jpg"):
        write_photo(photos / name, 1)
    (photos / "2024").rename(photos / "2025")
    wanted = {str(photos / name) for name in ("2024/a.jpg", "2024", "2025", "mark.png")}
    assert wanted <= reported() <= wanted | {str(photos / "2025/a.jpg")}


def test_one_changed_file_lists_no_folder_and_touches_no_other_file(scan, photos, monkeypatch):
    first, second, *_ = write_photos(photos / "a" / "b", 5)
    scan.register(photos)
    write_photo(first, 10)
    second.unlink()
    monkeypatch.setattr(os, "scandir", None)
    (found,) = scan([first])
    assert len(found.changed) == 1 and not found.new


@pytest.mark.parametrize(
    ("photo", "sidecar"),
    [
        ("a.jpg", "a.XMP"),
        ("a.jpg", "a.jpg.xmp"),
        ("a(1).jpg", "a.jpg.supplemental-metadata(1).json"),
        ("a-edited.jpg", "a.jpg.json"),
        ("PXL_20210927_071252123.jpg", "PXL_20210927_071252123.jpg.supplemental-metada.json"),
    ],
)
def test_a_new_photo_finds_a_sidecar_that_came_before_it(scan, photos, photo, sidecar):
    write_photos(photos, 1)
    (photos / sidecar).write_text("{}")
    scan.register(photos)
    found = scan([write_photo(photos / photo, 9)])
    assert any(isinstance(finding, messages.SidecarsChanged) for finding in found)
    assert scan() == []


def test_a_root_that_has_lost_everything_is_offline_and_not_empty(scan, photos, tmp_path):
    paths = write_photos(photos, 3)
    scan.register(photos)
    for path in paths:
        path.unlink()
    scan(paths)
    assert in_index(tmp_path / "index", offline=True).keys() == set(paths)


def test_lost_events_ask_for_a_whole_scan_and_a_changed_attribute_is_a_change(photos, monkeypatch):
    from watchdog import events

    from indexer.indexing.watch import observer

    sent, anchor, photo = [], folder_key(photos), write_photo(photos / "a.jpg", 0)
    watching = observer.Observer(sent.append)
    watching.watch(areas.Area(anchor, Rules([(anchor, ())]), areas.Order({anchor: None}, b"/index/")))
    [emitter] = watching._observer.emitters
    for event in (events.FileAttribEvent(str(photo)), events.EventsLostEvent(str(photos), is_directory=True)):
        emitter.queue_event(event)  # As the emitter for Windows does, through the watch's filter.
        watching.wait(5)
    assert [type(each) for each in sent] == [areas.Changed, areas.Missed] and sent[0].paths == {bytes(photo)}
