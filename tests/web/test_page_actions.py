"""What --originals and --manage add to the page."""

import contextlib
import http.server
import threading
import zipfile

from playwright.sync_api import expect

from tests.support.faults import hold, needs_leases
from tests.support.pictures import write_photo, write_photos
from tests.web.browsing import shows_only, tile, tool
from tests.web.serving import served


def test_one_photo_and_a_selection_are_downloaded_as_they_are(page, album_site, album):
    folder = album.root / "Tuscany"
    page.goto(f"{album_site.address}?in={folder}&sort=date")
    tile(page, "IMG_3529.jpg").click()
    with page.expect_download() as download:
        page.locator("#download").click()
    assert download.value.suggested_filename == "IMG_3529.jpg"
    assert download.value.path().read_bytes() == (folder / "IMG_3529.jpg").read_bytes()
    page.keyboard.press("Escape")
    tool(page, "Select and download")
    tile(page, "IMG_3529.jpg").click()
    tile(page, "IMG_3526.jpg").click(modifiers=["Shift"])
    tile(page, "IMG_3528.jpg").click()
    expect(page.locator("#selection")).to_contain_text("3 selected")
    with page.expect_download() as download:
        page.locator("#download-selection").click()
    with zipfile.ZipFile(download.value.path()) as archive:
        found = {name: archive.read(name) for name in archive.namelist()}
    assert found == {f"IMG_{n}.jpg": (folder / f"IMG_{n}.jpg").read_bytes() for n in (3529, 3527, 3526)}


def test_a_selection_follows_a_move_an_edit_and_a_deletion(page, photos, built):
    moved, edited, deleted, _ = write_photos(photos, 4)
    with served(built(), originals=True) as site:
        page.goto(site.address)
        tool(page, "Select and download")
        for path in (moved, edited, deleted):
            tile(page, path.name).click()
        moved = moved.rename(photos / "moved.jpg")
        write_photo(edited, 77, size=(50, 80))
        deleted.unlink()
        built()
        expect(page.locator("#selection")).to_contain_text("2 selected")
        for path in (moved, edited):
            expect(tile(page, path.name)).to_have_attribute("aria-pressed", "true")
        with page.expect_download() as download:
            page.locator("#download-selection").click()
        with zipfile.ZipFile(download.value.path()) as archive:
            found = {name: archive.read(name) for name in archive.namelist()}
    assert found == {path.name: path.read_bytes() for path in (moved, edited)}


def test_a_video_plays_from_its_moment_and_one_that_cannot_says_so(page, album_site, album):
    page.goto(album_site.address)
    page.locator("#file").set_input_files(album.still)
    page.locator(".tile[data-rank='0']", has_text="party.webm").click()
    page.get_by_text(f"Play from {album.time}").click()
    video = page.locator("video").element_handle()
    page.wait_for_function("video => video.played.length > 0", arg=video)
    assert video.evaluate("video => [video.played.start(0), video.videoWidth]") == [album.moment.at, 320]
    page.goto(f"{album_site.address}?photo={album_site.refs()['tape.avi']}")
    expect(page.locator("#frame img")).to_be_visible()
    page.locator("#play").click()
    expect(page.get_by_role("alert")).to_contain_text("This browser cannot play that video")
    expect(page.locator("#frame img")).to_be_visible()


def test_without_the_flags_the_page_offers_neither(page, site):
    page.goto(site.address)
    page.get_by_text("2 in quarantine").click()
    expect(page.locator("#release")).to_contain_text("indexer quarantine release PATH")
    expect(page.locator("#quarantined li")).to_have_count(2)
    expect(page.locator("#quarantined button")).to_have_count(0)
    page.keyboard.press("Escape")
    page.locator("#tools summary").click()
    offered = ["Duplicates", "Quarantine2", "Light or dark", "Keyboard shortcuts"]
    expect(page.locator("#tools button:visible")).to_have_text(offered)
    page.keyboard.press("Escape")
    page.locator(".tile").first.click()
    expect(page.locator("#viewer footer button:visible")).to_have_text(["Copy path", "More like this"])


def test_the_page_releases_a_file_and_builds(page, run, photos, built):
    paths = write_photos(photos, 2)
    built().quarantine_add(paths[0])
    page.goto(run.start("serve", "--port", 0, "--manage").stdout.readline().strip())
    page.get_by_text("1 in quarantine").click()
    page.get_by_role("button", name="Release").click()
    expect(page.get_by_text("Nothing is in quarantine.")).to_be_visible()
    page.keyboard.press("Escape")
    expect(page.locator("#notices")).to_contain_text("1 file waits for a build")
    paths.append(write_photo(photos / "new.jpg", 9))
    page.locator("#notices").get_by_text("Build now").click()
    shows_only(page, paths)
    expect(page.locator("#summary")).to_have_text("3 photos indexed")


@needs_leases
def test_the_page_stops_its_build_and_the_next_one_goes_on(page, photos, built):
    paths = write_photos(photos, 2)
    with served(built(), manage=True) as site:
        page.goto(site.address)
        paths.append(write_photo(photos / "slow.jpg", 9))
        with paths[-1].open() as slow:
            hold(slow)
            tool(page, "Build now")
            expect(page.locator("#summary")).to_have_text("Indexing: 2 of 3 photos")
            tool(page, "Stop the build")
            expect(page.locator("#summary")).to_have_text("2 photos indexed · 1 pending")
        page.locator("#notices").get_by_text("Build now").click()
        shows_only(page, paths)


@contextlib.contextmanager
def another_site():
    class Blank(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(404)

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Blank) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield f"http://127.0.0.1:{server.server_port}/"
        server.shutdown()


def test_another_site_in_the_same_browser_can_neither_build_nor_release(browser, photos, built):
    (kept_out,) = write_photos(photos, 1)
    index = built()
    index.quarantine_add(kept_out)
    with served(index, manage=True) as site, another_site() as address, browser.new_context() as context:
        page = context.new_page()
        for route in ("api/build", f"api/release?path={kept_out}"):
            page.goto(address)
            page.evaluate(
                """async address => {
                    const method = "POST";
                    await fetch(address, { method, mode: "no-cors" }).catch(() => {});
                    await fetch(address, { method, headers: { "X-Indexer": "page" } }).catch(() => {});
                    const form = Object.assign(document.createElement("form"), { method, action: address });
                    document.body.appendChild(form).submit();
                }""",
                site.address + route,
            )
            expect(page.get_by_text("Another site may not use this page")).to_be_visible()
        assert not site.json("/api/status")["building"]
    assert (len(index.history()), index.status().quarantined) == (1, 1)
