"""What the server says of the index and its drives, and the builds that it starts."""

import threading
import time

import pytest

import indexer
from indexer.store.browsing import Anchor
from indexer.web import presence
from tests.support.faults import hold, needs_leases
from tests.support.pictures import write_photo, write_photos
from tests.web.serving import served

AS_THE_PAGE = {"method": "POST", "headers": {"X-Indexer": "page"}}


def status_once(site, is_reached):
    deadline = time.monotonic() + 60
    while not is_reached(status := site.json("/api/status")):
        assert time.monotonic() < deadline, status
        time.sleep(0.05)
    return status


def test_before_the_first_build_every_list_is_empty_and_nothing_is_made(tmp_path):
    with served(indexer.Index(tmp_path / "index"), manage=True) as site:
        assert site.window(q="cat", around=1)["hits"] == site.json("/api/suggestions", q="cat") == []
        for name in ("quarantine", "duplicates", "folder-search"):
            assert site.json(f"/api/{name}")["total"] == 0
        assert site.json("/api/status")["indexed"] == 0
        assert "indexer build FOLDER" in site.json("/api/build", expect=503, **AS_THE_PAGE)["message"]
    assert not (tmp_path / "index").exists()


@pytest.mark.parametrize("route", ["/api/build", "/api/stop", "/api/release"])
def test_a_change_needs_the_flag_a_post_and_the_pages_header(site, album_site, route):
    assert "--manage" in site.json(route, expect=403, **AS_THE_PAGE)["message"]
    assert album_site.request(route, headers=AS_THE_PAGE["headers"]).status == 405
    assert "X-Indexer" in album_site.json(route, method="POST", expect=403)["message"]


def test_only_a_file_in_quarantine_is_released_and_never_a_folder(album_site, album):
    for path in (album.root, album.root / "best.jpg", ""):
        assert album_site.json("/api/release", path=path, expect=404, **AS_THE_PAGE)["error"] == "path"
    assert album.index.status().quarantined == 1


@needs_leases
def test_a_build_runs_once_and_ends_in_good_order_when_told_or_with_the_server(photos, built):
    write_photos(photos, 1)
    index = built()
    with write_photo(photos / "slow.jpg", 9).open() as slow:
        hold(slow)
        with served(index, manage=True) as site:
            site.json("/api/build", **AS_THE_PAGE)
            assert site.json("/api/build", expect=409, **AS_THE_PAGE)["error"] == "busy"
            assert status_once(site, lambda status: status["pending"])["can_stop"]
            site.json("/api/stop", **AS_THE_PAGE)
            (advice,) = status_once(site, lambda status: not status["building"])["advice"]
            assert advice["text"].startswith("1 file waits for a build")
            site.json("/api/build", **AS_THE_PAGE)
            status_once(site, lambda status: status["in_flight"])
        assert [build.outcome for build in index.history()] == ["stopped", "stopped", "done"]


def test_a_build_that_fails_says_why_on_the_page(album):
    class Failing(indexer.Index):
        def build(self, **_):
            raise indexer.ModelError("The model is gone. Get it again.")

    with served(Failing(album.index.folder), manage=True) as site:
        site.json("/api/build", **AS_THE_PAGE)
        (advice,) = status_once(site, lambda status: not status["building"])["advice"]
    assert advice == {"text": "The build failed. The model is gone. Get it again.", "needs_build": True}


def test_a_drive_below_a_root_goes_and_comes_by_itself(photos, built, tmp_path):
    write_photos(photos, 2)
    write_photos(drive := tmp_path / "drive", 3, first_seed=10)
    (photos / "linked").symlink_to(drive)
    with served(built()) as site:
        drive.rename(tmp_path / "unplugged")
        drive.mkdir()  # As a mount point is left.
        assert status_once(site, lambda status: status["now"]["offline"])["now"] == {
            "indexed": 2,
            "offline": 3,
        }
        assert sum(hit["offline"] for hit in site.window()["hits"]) == 3
        built()
        assert site.json("/api/status")["now"] == {"indexed": 2, "offline": 3}
        (tmp_path / "unplugged").replace(drive)
        status = status_once(site, lambda status: not status["now"]["offline"])
        assert (status["now"]["indexed"], status["offline"]) == (5, 3)


def test_a_drive_that_hangs_holds_up_nothing_and_is_offline_after_a_while(monkeypatch):
    freed, looks = threading.Event(), []
    monkeypatch.setattr(presence, "_is_there", lambda anchor: looks.append(anchor) or freed.wait())
    lookout, anchors = presence.Lookout(), [Anchor(b"/nas/", False, ())]
    assert lookout.look(anchors, waits=True).away == ()
    monkeypatch.setattr(presence, "_SILENT_SECONDS", 0)
    assert lookout.look(anchors, waits=True).away == (b"/nas/",)
    assert len(looks) == 1
    freed.set()
    while lookout.look(anchors, waits=True).away:
        time.sleep(0.01)
