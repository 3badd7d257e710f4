"""What --originals and --manage add to the page."""

import contextlib
import http.server
import threading
import zipfile

from playwright.sync_api import expect

from tests.support.faults import hold, needs_leases
from tests.support.pictures import write_photo, write_photos
from tests.support.videos import write_video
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
    page.keyboard.press("ArrowRight")
    expect(page.locator("#viewer-name")).not_to_have_text("tape.avi")
    expect(page.get_by_role("alert")).to_be_hidden()


def test_a_video_that_has_changed_is_not_called_unplayable(page, photos, built):
    video = write_video(photos / "a.webm", [1], 1, codec="libvpx")
    with served(built(videos=True), originals=True) as site:
        page.goto(site.address)
        page.locator(".tile").click()
        write_video(video, [2], 1, codec="libvpx")
        page.locator("#play").click()
        expect(page.get_by_role("alert")).to_contain_text("a.webm has changed since it was indexed")


def test_without_the_flags_the_page_offers_neither(page, site):
    page.goto(site.address)
    page.get_by_label("2 in quarantine").click()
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
    page.get_by_label("1 in quarantine").click()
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


@needs_leases
def test_a_double_click_acts_once_and_release_works_during_the_pages_own_build(page, photos, built):
    first, second, third = write_photos(photos, 3)
    (index := built()).quarantine_add(first, second, third)
    with served(index, manage=True) as site:
        page.goto(f"{site.address}?view=quarantine")
        refused = []
        page.on("response", lambda answer: answer.request.method == "POST" and refused.append(not answer.ok))
        page.get_by_role("button", name="Release").first.dblclick(delay=300)
        expect(page.locator("#quarantined b")).to_have_text([second.name, third.name])
        page.keyboard.press("Escape")
        with first.open() as slow:
            hold(slow)
            page.locator("#notices").get_by_text("Build now").dblclick()
            expect(page.locator("#summary")).to_have_text("Indexing: 0 of 1 photo")
            page.goto(f"{site.address}?view=quarantine")
            page.get_by_role("button", name="Release").first.click()
            expect(page.locator("#quarantined b")).to_have_text([third.name])
        shows_only(page, [first, second])
        assert refused == [False] * 3


def test_no_other_port_of_the_host_is_given_the_token(browser, library):
    with (
        served(library.index, "nas.test", originals=True) as site,
        another_site() as other,
        browser.new_context() as context,
    ):
        page, asked = context.new_page(), []
        page.goto(site.address.replace("nas.test", "127.0.0.1"))
        page.on("request", lambda request: asked.append(request.url))
        page.locator(".tile:has(img)").first.click()
        with page.expect_download() as download:
            page.locator("#download").click()
        assert download.value.path().stat().st_size
        assert site.token not in " ".join([*asked, page.url, download.value.url])
        headers = page.goto(other).request.all_headers()
        assert site.token not in str(headers) and context.cookies() == []
        assert page.evaluate("localStorage.length") == 0
        page.goto(f"http://127.0.0.1:{site.port}/")  # A bookmark.
        expect(page.locator(".tile img").first).to_be_visible()
        page.evaluate("localStorage.clear()")
        page.reload()
        expect(page.get_by_role("alert")).to_contain_text("These photos are private")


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


def test_the_token_is_in_no_referrer_and_an_open_tab_takes_the_one_that_another_was_given(page, library):
    with served(library.index, "nas.test") as site:
        address, other, requests = f"http://127.0.0.1:{site.port}/", page.context.new_page(), []
        page.goto(address)
        expect(page.get_by_role("alert")).to_contain_text(
            "Open the whole address that indexer serve printed."
        )
        other.on("request", lambda request: requests.append(request))
        other.goto(f"{address}?token={site.token}")
        assert {request.headers.get("referer") for request in requests[1:4]} == {address}
        other.close()
        expect(page.locator(".tile").first).to_be_visible()
