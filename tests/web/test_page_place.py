"""The page keeps the user's place and words."""

import os
import re

import numpy as np
import pytest
from playwright.sync_api import expect

import indexer
from tests.support.faults import hold, needs_leases
from tests.support.pictures import write_photo, write_photos
from tests.support.synthetic_index import library as synthetic
from tests.web.browsing import (
    SCROLL_THROUGH,
    box,
    is_back_at,
    listed,
    on_screen,
    scroll_to,
    shows,
    tile,
    tool,
)
from tests.web.serving import served

MANY = 2000


@pytest.fixture(scope="module")
def large_site(tmp_path_factory):
    """Rows alone, of many shapes, on a drive that is not there."""
    folder, noise = tmp_path_factory.mktemp("large"), np.random.default_rng(0)
    with synthetic(folder / "index", root=folder / "photos") as rows:
        for number in range(MANY):
            content = rows.content(noise.standard_normal(8), size=(int(noise.integers(300, 900)), 500))
            rows.file(folder / "photos" / f"{number}.jpg", content)
    with served(indexer.Index(folder / "index")) as site:
        yield site


def test_back_returns_to_a_search_that_a_photo_was_opened_from(page, site, library):
    page.goto(site.address)
    page.keyboard.type("zebra")
    shows(page, listed(library.index, "zebra"))
    page.locator(".tile").first.click()
    page.locator("#viewer").get_by_label("Close").click()
    expect(page.locator("#viewer")).to_be_hidden()
    box(page).fill("teddy bear")
    shows(page, listed(library.index, "teddy bear"))
    page.go_back()
    expect(box(page)).to_have_value("zebra")
    shows(page, listed(library.index, "zebra"))


def test_back_from_more_like_this_and_a_reload_return_to_the_same_place(page, large_site):
    page.goto(large_site.address)
    screen = scroll_to(page, 40_000)
    chosen = tile(page, list(screen)[6])
    chosen.hover()
    chosen.locator("~ .similar").click()
    expect(page.locator(".tile[data-rank='0'] .name")).to_have_text(list(screen)[6])
    assert page.evaluate("scrollY") == 0
    page.go_back()
    is_back_at(page, screen)
    page.reload()
    is_back_at(page, screen)


def test_a_place_whose_photos_are_slow_to_come_still_reaches_the_address(page, large_site):
    page.goto(large_site.address)
    expect(page.locator(".tile").first).to_be_visible()
    held = []
    page.route("**/api/window*", lambda route: held.append(route), times=1)
    with page.expect_request("**/api/window*"):
        page.evaluate("scrollTo(0, 40000)")
    page.wait_for_timeout(600)  # The place is noted a moment after the last scrolling.
    assert not on_screen(page)
    held[0].continue_()
    page.wait_for_url("**/*at=*", timeout=10_000)
    screen = on_screen(page)
    page.reload()
    is_back_at(page, screen)


@pytest.mark.parametrize("like", ["", "1"], ids=["browsing", "searching"])
def test_a_link_opens_its_photo_at_any_depth_with_its_neighbours(page, large_site, like):
    hit, after = large_site.window(rank=1501, reach=1)["hits"]
    if like:
        hit, after = large_site.search(like_id=1, offset=1500, top=2)
    page.goto(f"{large_site.address}?like={like}&photo={hit['id']}")
    for _ in range(2):
        expect(page.locator("#viewer[open] .path")).to_have_text(hit["path"])
        expect(page.get_by_label("Next photo")).to_be_enabled()
        page.reload()
    page.get_by_label("Next photo").click()
    expect(page.locator("#viewer .path")).to_have_text(after["path"])
    page.keyboard.press("Escape")
    expect(page.locator(".tile[data-rank='1501']:focus")).to_be_in_viewport()


def test_scrolling_through_thousands_shows_each_once_and_holds_few(page, large_site):
    page.set_viewport_size({"width": 700, "height": 1400})
    page.goto(large_site.address)
    seen, most_nodes = page.evaluate(SCROLL_THROUGH)
    assert seen == [f"{number}.jpg" for number in reversed(range(MANY))]
    assert most_nodes < 6000  # They have 13 each.
    page.keyboard.press("Tab")
    page.keyboard.press("Home")
    expect(tile(page, f"{MANY - 1}.jpg")).to_be_in_viewport()
    page.evaluate("scrollTo(0, document.documentElement.scrollHeight)")
    expect(tile(page, "0.jpg")).to_be_in_viewport()


def test_the_place_outlives_a_change_of_width(page, large_site):
    page.goto(large_site.address)
    first = next(iter(scroll_to(page, 30_000)))
    page.set_viewport_size({"width": 700, "height": 700})
    expect(tile(page, first)).to_be_in_viewport()
    assert len(on_screen(page)) > 10


def test_a_bookmark_outlives_a_move_of_its_photo(page, photos, built):
    moved, _ = write_photos(photos, 2)
    with served(built()) as site:
        page.goto(site.address)
        tile(page, moved.name).click()
        page.locator("#viewer").get_by_text("More like this").click()
        tile(page, moved.name).click()
        expect(page).to_have_url(re.compile("like=.*photo="))
        bookmark = page.url
        (photos / "sorted").mkdir()
        moved.rename(photos / "sorted" / "moved.jpg")
        built()
        page.goto(site.address)
        page.goto(bookmark)
        expect(page.locator("#viewer .path")).to_have_text(str(photos / "sorted" / "moved.jpg"))
        expect(page.locator(".name").first).to_have_text("moved.jpg")


def test_back_is_not_undone_by_a_field_that_still_has_the_focus(page, site):
    page.goto(site.address)
    page.locator("#date-filter summary").click()
    page.get_by_label("From").press_sequentially("2011")
    expect(page).to_have_url(f"{site.address}?since=2011")
    page.go_back()
    expect(page.get_by_label("From")).to_have_value("")
    page.keyboard.press("Escape")
    page.locator(".tile").first.click()
    expect(page).to_have_url(re.compile(r"/\?photo=[^&]+$"))


def test_a_new_picture_replaces_the_words_but_not_those_typed_meanwhile(page, site, library):
    page.goto(site.address)
    page.keyboard.type("a red")
    held = []
    page.route("**/v1/embed", lambda route: held.append(route))
    with page.expect_file_chooser() as chooser:
        page.get_by_label("Search by a picture").click()
    with page.expect_request("**/v1/embed"):
        chooser.value.set_files(library.old[0])
    expect(box(page)).to_be_focused()
    page.keyboard.type("a bo")
    held[0].continue_()
    expect(page.locator("#example img")).to_be_visible()
    page.keyboard.type("at")
    expect(box(page)).to_have_value("a boat")
    shows(page, listed(library.index, "a boat", like=library.old[0]))
    page.unroute("**/v1/embed")
    page.locator("#file").set_input_files(library.old[1])
    expect(box(page)).to_have_value("")
    for _ in range(2):
        shows(page, listed(library.index, like=library.old[1]))
        page.reload()
    page.goto(f"{site.address}?upload=0123")
    expect(page.get_by_role("alert")).to_contain_text("no longer kept")


def test_a_bad_drop_says_what_it_was_and_leaves_the_results(page, site, library, tmp_path):
    session = page.context.new_cdp_session(page)

    def drop(path):
        dragged = {"x": 500, "y": 400, "data": {"items": [], "files": [str(path)], "dragOperationsMask": 1}}
        for step in ("dragEnter", "dragOver"):
            session.send("Input.dispatchDragEvent", {"type": step, **dragged})
        expect(page.locator("#drop")).to_be_visible()
        session.send("Input.dispatchDragEvent", {"type": "drop", **dragged})
        expect(page.locator("#drop")).to_be_hidden()

    page.goto(f"{site.address}?q=cat")
    (tmp_path / "notes.jpg").write_text("not a picture")
    for path, words in ((tmp_path / "notes.jpg", "Cannot read that file"), (tmp_path, "That is a folder")):
        drop(path)
        expect(page.get_by_role("alert")).to_contain_text(words)
        shows(page, listed(library.index, "cat"))
        expect(page).to_have_url(f"{site.address}?q=cat")
    drop(good := write_photo(tmp_path / "good.jpg", 500))
    shows(page, listed(library.index, like=good))
    expect(page.get_by_role("alert")).to_be_hidden()


def test_a_weight_counts_in_the_middle_of_the_words(page, site, library):
    weighed = listed(library.index, ["koala::-5", "zebra"])
    assert weighed[0].id != listed(library.index, "koala::-5 zebra")[0].id
    page.goto(site.address)
    page.keyboard.type("koala::-5 zebra")
    shows(page, weighed)


def test_the_finder_knows_any_part_of_a_name_every_folder_and_a_quick_enter(page, album_site):
    page.goto(album_site.address)
    page.get_by_text("All folders").click()
    page.get_by_label("Find a folder").fill("days day")
    page.get_by_text("50 of 61 folders. Show more").click()
    expect(page.locator("#folders b")).to_have_count(61)
    page.get_by_label("Find a folder").fill("")
    page.keyboard.type("norwAy\n")
    expect(page.locator("#folder-filter summary")).to_have_text("2023-07 Summer in Norway")
    expect(page.locator(".tile")).to_have_count(25)


def test_the_years_are_the_librarys_own_and_lead_to_their_months(page, album_site):
    page.goto(f"{album_site.address}?camera=canon")
    page.locator("#date-filter summary").click()
    expect(page.locator("#years button")).to_have_text(["Any date", "20234", "20151", "200930"])
    page.locator("#years").get_by_text("2009").click()
    page.locator("#months").get_by_text("Jun").click()
    expect(page).to_have_url(f"{album_site.address}?since=2009-06&until=2009-06&camera=canon")
    expect(page.locator(".tile")).to_have_count(30)


@needs_leases
@pytest.mark.parametrize("count", [100, 330], ids=["within the window", "beyond it"])
def test_the_timeline_stays_when_its_first_photo_is_edited_and_so_becomes_the_newest(
    page, run, photos, built, count
):
    for number, path in enumerate(write_photos(photos, count)):
        os.utime(path, (1e9 + number * 86_400,) * 2)
    with served(index := built()) as site:
        page.goto(f"{site.address}?sort=date")
        screen = scroll_to(page, 6 * count if count == 100 else 5000)
        edited, second, *_ = screen
        rank = int(tile(page, second).get_attribute("data-rank"))
        with write_photo(photos / edited, 9999).open() as slow:
            hold(slow)  # Its new date is committed, and its content is still the old one.
            build = run.start("build", "--index", index.folder)
            expect(page.locator(f".tile[data-rank='{rank - 1}']")).not_to_have_attribute("aria-label", edited)
            assert on_screen(page).get(second) == screen[second]
        assert build.wait() == 0
        expect(page.locator("#summary")).to_have_text(f"{count} photos indexed")
        assert on_screen(page).get(second) == screen[second]


def test_using_the_bar_at_the_top_scrolls_nothing(page, large_site):
    page.goto(large_site.address)
    screen = scroll_to(page, 30_000)
    page.locator("#text").blur()
    for key in ("/", "Tab", "Tab", "Tab", "Shift+Tab"):
        page.keyboard.press(key)
        assert on_screen(page) == screen, key
    for name in ("Light or dark", "Keyboard shortcuts", "Quarantine"):
        tool(page, name)
        if name != "Light or dark":
            page.locator("dialog[open] .close").click()
            expect(page.locator("dialog[open]")).to_have_count(0)
        assert on_screen(page) == screen, name


def test_holding_arrow_up_reaches_the_search_box_only_at_the_top(page, large_site):
    page.goto(large_site.address)
    tile(page, next(iter(scroll_to(page, 6000)))).focus()
    held = []
    page.route("**/api/window*", lambda route: held.append(route))  # The keys outrun the server.
    for _ in range(25):
        page.keyboard.down("ArrowUp")
    expect(page.locator("#grid .tile:focus")).to_be_visible()
    assert held
    page.unroute("**/api/window*")
    for _ in range(200):
        page.keyboard.down("ArrowUp")
        if page.locator("#text:focus").count():
            break
    expect(box(page)).to_be_focused()
    expect(tile(page, f"{MANY - 1}.jpg")).to_be_in_viewport()


def test_an_offline_drive_stays_in_sight_however_far_one_scrolls(page, large_site):
    page.goto(large_site.address)
    scroll_to(page, 30_000)
    expect(page.locator("#attention summary")).to_have_text("Offline")
    expect(page.locator("#attention summary")).to_be_in_viewport(ratio=1)
    page.locator("#attention summary").click()
    expect(page.locator("#attention p")).to_contain_text("photos is offline.")
