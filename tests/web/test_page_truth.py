"""The page stays true while the library, the network and the server change under it."""

import os
import shutil
import signal

from playwright.sync_api import expect

import indexer
from tests.support.faults import hold, needs_leases
from tests.support.pictures import write_photo, write_photos
from tests.web.browsing import (
    box,
    clipboard,
    judging,
    listed,
    names,
    on_screen,
    scroll_through,
    scroll_to,
    shows,
    shows_only,
    tile,
)
from tests.web.serving import served


def test_an_edit_and_a_rename_show_after_a_build_in_the_grid_and_the_large_view(page, photos, built):
    edited, renamed, _ = write_photos(photos, 3)
    with served(built()) as site:
        page.goto(site.address)
        expect(tile(page, edited.name).locator("img")).to_have_js_property("naturalWidth", 96)
        tile(page, renamed.name).click()
        write_photo(edited, 77, size=(50, 80))
        renamed.rename(photos / "new name.jpg")
        built()
        expect(page.locator("#viewer-name")).to_have_text("new name.jpg")
        page.keyboard.press("Escape")
        shows_only(page, list(photos.iterdir()))
        expect(tile(page, edited.name).locator("img")).to_have_js_property("naturalWidth", 50)
        tile(page, edited.name).click()
        expect(page.locator("#frame img")).to_be_visible()
        edited.unlink()
        built()
        expect(page.locator("#trouble")).to_contain_text("no longer in the index")


def test_deleting_and_adding_moves_nothing_on_the_screen_and_scrolling_on_misses_nothing(page, photos, built):
    write_photos(photos, 260)
    with served(index := built()) as site:
        page.goto(site.address)
        screen, before = scroll_to(page, 2000), names(index.browse(top=500))
        first = before.index(next(iter(screen)))
        for name in before[first - 10 : first] + before[first + 40 : first + 45]:
            (photos / name).unlink()
        write_photos(photos, 3, first_seed=1000)
        after = names(built().browse(top=500))
        expect(tile(page, before[first - 1])).to_have_count(0)
        # The deletions are committed before the new photos, so wait for those too.
        expect(tile(page, before[first])).to_have_attribute("data-rank", str(after.index(before[first])))
        assert on_screen(page) == screen
        seen = scroll_through(page)
        assert seen == after[after.index(seen[0]) :] and set(screen) < set(seen)
        page.evaluate("scrollTo(0, 0)")
        expect(tile(page, "01000.jpg")).to_be_in_viewport()


def test_tiles_and_a_search_recover_from_a_network_cut(page, site, library):
    page.route("**/v1/photos/*", lambda route: route.abort())
    page.goto(site.address)
    expect(page.locator(".tile").first).to_contain_text("No preview")
    page.unroute("**/v1/photos/*")
    expect(page.locator(".tile").first.locator("img")).to_be_visible()
    expect(page.locator(".tile").first).not_to_contain_text("No preview")

    page.route("**/v1/search", lambda route: route.fulfill(status=503, body="It failed."), times=1)
    box(page).fill("cat")
    expect(page.get_by_role("alert")).to_contain_text("It failed.")
    page.keyboard.press("Enter")
    shows(page, listed(library.index, "cat"))
    expect(page.get_by_role("alert")).to_be_hidden()


def test_lists_details_and_a_zoom_recover_from_a_cut_that_no_poll_noticed(page, album_site):
    def cut(pattern):
        page.route(pattern, lambda route: route.abort(), times=1)
        return page.expect_event("requestfailed", lambda request: "ERR_FAILED" in request.failure)

    page.goto(f"{album_site.address}?name=panorama")
    expect(page.locator("#summary")).to_contain_text("indexed")
    with cut("**/v1/quarantine*"):
        page.locator("#quarantine-count").click()
    expect(page.locator("#quarantined b")).to_have_text(["broken.jpg"])
    page.keyboard.press("Escape")
    with cut("**/api/photos/*"):
        page.locator("#grid .tile").click()
    expect(page.locator("#details .path")).to_contain_text("panorama.jpg")
    expect(page.locator("#frame img")).to_be_visible()
    with cut("**/photos/*size=8192"):
        page.locator("#zoom").click()
    expect(page.locator("#frame img")).to_have_js_property("naturalWidth", 6000)
    expect(page.get_by_role("alert")).to_be_hidden()


def test_results_whose_example_has_left_the_index_do_not_pass_for_current(page, photos, built):
    example, _ = write_photos(photos, 2)
    with served(built()) as site:
        page.goto(f"{site.address}?like={site.refs()[example.name]}")
        expect(page.locator("#grid:not(.stale) .tile")).to_have_count(2)
        example.unlink()
        built()
        expect(page.get_by_role("alert")).to_contain_text("The photo that you searched by")
        expect(page.locator("#grid.stale")).to_be_visible()
        page.locator("#example").click()
        expect(page.locator("#grid:not(.stale) .tile")).to_have_count(1)


def test_a_stopped_server_is_told_on_the_screen_and_its_return_is_noticed(page, library):
    with served(library.index) as site:
        page.goto(site.address)
        scroll_to(page, 2000)
    expect(page.get_by_role("alert")).to_contain_text("The server does not answer")
    expect(page.get_by_role("alert")).to_be_in_viewport(ratio=1)
    box(page).fill("dog")
    expect(page.locator("#grid.stale")).to_be_visible()
    with served(library.index, port=site.port):
        shows(page, listed(library.index, "dog"))
        expect(page.get_by_role("alert")).to_be_hidden()


@needs_leases
def test_the_page_starts_before_the_first_build_and_follows_it(page, run, photos):
    server = run.start("serve", "--port", 0)
    page.goto(server.stdout.readline().strip())
    assert "There is no index" in server.stderr.readline()
    expect(page.locator("#empty")).to_contain_text("No photos yetAdd some with: indexer build FOLDER")
    write_photos(photos, 5)
    with write_photo(photos / "slow.jpg", 99).open() as slow:
        hold(slow)
        build = run.start("build", photos, "--workers", 2)
        expect(page.locator("#summary")).to_have_text("Indexing: 5 of 6 photos")
        expect(page.get_by_role("progressbar")).to_be_visible()
        expect(page.locator(".tile img")).to_have_count(5)
        box(page).fill("cat")
        shows(page, listed(indexer.Index(run.index), "cat"))
    assert build.wait() == 0
    expect(page.locator("#summary")).to_have_text("6 photos indexed")
    shows(page, listed(indexer.Index(run.index), "cat"))


@needs_leases
def test_a_killed_build_is_told_with_the_way_on_and_an_open_quarantine_follows(page, run, photos):
    with served(indexer.Index(run.index)) as site, write_photo(photos / "slow.jpg", 99).open() as slow:
        page.goto(site.address)
        hold(slow)
        build = run.start("build", photos)
        expect(page.locator("#summary")).to_have_text("Indexing: 0 of 1 photo")
        os.killpg(build.pid, signal.SIGKILL)
        expect(page.locator("#notices")).to_contain_text("The last build was killed before it finished")
        expect(page.locator("#notices")).to_contain_text(f"To go on: indexer build --index {run.index}")
        expect(page.locator("#bars #attention summary")).to_have_text("Build killed")
        expect(page.locator("#empty h2")).to_have_text("1 photo found, none indexed yet")
        page.goto(f"{site.address}?view=quarantine")
        expect(page.get_by_text("Nothing is in quarantine.")).to_be_visible()
        indexer.Index(run.index).quarantine_add(photos / "slow.jpg")
        expect(page.locator("#quarantined b")).to_have_text(["slow.jpg"])


def test_offline_is_what_the_drive_is_now_whatever_the_last_build_saw(page, photos, built):
    paths, elsewhere = write_photos(photos, 3), photos.with_name("unplugged")
    with served(built()) as site:
        photos.rename(elsewhere)
        page.goto(site.address)
        expect(page.locator(".missing")).to_have_text(["Offline"] * 3)
        expect(page.locator("#summary")).to_have_text("0 photos indexed · 3 offline")
        assert built().status().offline == 3
        elsewhere.rename(photos)
        expect(page.locator(".tile img")).to_have_count(3)
        expect(page.locator("#summary")).to_have_text("3 photos indexed")
        expect(page.locator("#notices")).to_contain_text(f"{photos} is back.")

        paths[0].rename(elsewhere)  # One file alone, which no revision tells of.
        page.reload()
        expect(tile(page, paths[0].name)).to_contain_text("Not found")
        elsewhere.rename(paths[0])
        expect(page.locator(".tile img")).to_have_count(3)


def test_when_the_first_copy_is_gone_the_large_view_shows_the_living_one(page, photos, built):
    first, second = write_photo(photos / "a.jpg", 1), photos / "b.jpg"
    shutil.copy(first, second)
    with served(built()) as site:
        first.unlink()
        page.goto(site.address)
        page.locator(".tile:has(img)").click()
        expect(page.locator("#details .path")).to_have_text([str(second), str(first)])
        expect(page.locator("#details .gone")).to_contain_text(f"{first}Not found")
        expect(page.locator("#frame img")).to_be_visible()
        page.get_by_text("Copy path").click()
        assert clipboard(page) == str(second)
        built()
        expect(page.locator("#details .path")).to_have_text([str(second)])


def test_by_date_orders_all_photos_without_words_and_only_the_matches_with_them(page, album):
    ranked = album.index.search("zebra", top=500, stack=True)
    dated = [hit for hit in ranked[:40] if hit.taken][-3:]
    with served(judging(album.index.folder, names(dated))) as site:
        page.goto(f"{site.address}?until=2015")
        page.get_by_role("button", name="Timeline").click()
        shows(page, album.index.search(until=2015))
        page.goto(f"{site.address}?q=zebra")
        page.get_by_role("button", name="By date").click()
        rest = [hit for hit in ranked if hit not in dated]
        shows(page, sorted(dated, key=lambda hit: hit.taken, reverse=True) + rest[:5])


def test_a_root_that_is_back_has_its_quarantine_back_before_any_build(page, photos, built):
    write_photos(photos, 2)
    (photos / "broken.jpg").write_text("<html>")
    with served(built()) as site:
        elsewhere = photos.rename(photos.with_name("away"))
        built()
        page.goto(site.address)
        expect(page.locator("#summary")).to_have_text("0 photos indexed · 3 offline")
        elsewhere.rename(photos)
        expect(page.locator("#summary")).to_have_text("2 photos indexed")
        page.get_by_label("1 in quarantine").click()
        expect(page.locator("#quarantined b")).to_have_text(["broken.jpg"])


def test_a_released_photo_is_the_latest_addition_and_a_renamed_one_keeps_its_place(page, photos, built):
    released, first, renamed, last = write_photos(photos, 4)
    (index := built()).quarantine_add(released)
    with served(index) as site:
        page.goto(site.address)
        index.quarantine_release(released)
        renamed = renamed.rename(photos / "renamed.jpg")
        built()
        expect(page.locator(".name")).to_have_text([path.name for path in (released, last, renamed, first)])
