"""What the server says of the index and its drives, and the builds that it starts."""

import time

import pytest

import indexer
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


def test_before_the_first_build_every_route_says_so_and_nothing_is_made(tmp_path):
    with served(indexer.Index(tmp_path / "index"), manage=True) as site:
        for route in ("/v1/search?text=cat", "/v1/status", "/api/window", "/api/duplicates", "/api/folders"):
            assert site.json(route, expect=503)["error"] == "no-index"
        assert site.json("/health") == {"ok": True}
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
            site.json("/api/build", **AS_THE_PAGE)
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
    assert (advice["text"], advice["needs_build"]) == (
        "The build failed. The model is gone. Get it again.",
        True,
    )


def test_a_drive_below_a_root_goes_and_comes_by_itself(photos, built, tmp_path):
    write_photos(photos, 2)
    write_photos(drive := tmp_path / "drive", 3, first_seed=10)
    (photos / "linked").symlink_to(drive)
    with served(built()) as site:
        drive.rename(tmp_path / "unplugged")
        drive.mkdir()  # As a mount point is left.
        assert status_once(site, lambda status: status["offline"] == 3)["indexed"] == 2
        built()
        assert [site.json("/api/status")[state] for state in ("indexed", "offline")] == [2, 3]
        (tmp_path / "unplugged").replace(drive)
        assert status_once(site, lambda status: not status["offline"])["indexed"] == 5
        assert site.json("/v1/status")["offline"] == 3


def test_the_health_check_fails_once_the_index_cannot_be_read_and_names_no_path(photos, built):
    write_photos(photos, 1)
    with served(index := built()) as site:
        assert site.json("/health") == {"ok": True}
        (index.folder / "index.db").write_bytes(b"x" * 4096)
        assert site.json("/health", expect=503)["message"] == "The index cannot be read."
