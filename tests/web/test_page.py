"""The page, in a real browser: searching, filtering and looking."""

import re
import threading

from playwright.sync_api import expect

import indexer
from tests.support.pictures import write_photo
from tests.web.browsing import box, listed, names, scroll_through, shows, shows_only
from tests.web.serving import HOSTILE_NAME, served


def test_typing_searches_and_the_address_remembers_it(page, site, library):
    page.goto(site.address)
    shows(page, library.index.browse(top=10))
    expect(page.locator("#summary")).to_have_text("135 photos indexed")
    page.keyboard.type("a cat & 100%")
    shows(page, listed(library.index, "a cat & 100%"))
    expect(page).to_have_url(f"{site.address}?q=a+cat+%26+100%25")
    page.reload()
    expect(box(page)).to_have_value("a cat & 100%")
    shows(page, listed(library.index, "a cat & 100%"))
    expect(page.locator(".tile img").first).to_be_visible()
    page.go_back()
    shows(page, library.index.browse(top=10))
    expect(box(page)).to_have_value("")


def test_scrolling_brings_every_photo(page, site, library):
    page.goto(site.address)
    assert scroll_through(page) == names(library.index.browse(top=500))


def test_more_like_this_works_from_the_grid_and_the_large_view(page, site, library):
    first, second = library.index.browse(top=2)
    page.goto(site.address)
    page.locator(".tile").first.hover()
    page.locator(".similar").first.click()
    shows(page, listed(library.index, like_id=first.id))
    expect(page.locator("#example img")).to_be_visible()
    page.locator("#example").click()
    shows(page, [first, second])
    page.locator(".tile").nth(1).click()
    page.locator("#viewer").get_by_text("More like this").click()
    shows(page, listed(library.index, like_id=second.id))
    expect(page.locator("#viewer")).to_be_hidden()
    page.go_back()
    expect(page.locator("#viewer[open] h2")).to_have_text(names([second]))


def test_filters_narrow_the_results(page, site, library):
    page.goto(f"{site.address}?q=cat")
    page.get_by_text("All folders").click()
    page.get_by_label("Find a folder").fill("old t")
    expect(page.locator("#folders b")).to_have_text(["old trip"])
    page.keyboard.press("Enter")
    shows_only(page, library.old)
    page.get_by_role("button", name="Clear").click()
    shows(page, listed(library.index, "cat"))

    page.locator("#date-filter summary").click()
    page.get_by_label("Until").fill("2011-06")
    shows_only(page, library.old)
    page.get_by_label("Until").fill("2010")
    expect(page.get_by_text("No photos match")).to_be_visible()
    page.get_by_label("Until").fill("June")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("June")
    expect(page.get_by_role("alert")).to_contain_text("Until 'June' is not a date")
    page.get_by_role("button", name="Clear").click()

    page.locator("#refine-filter summary").click()
    page.get_by_label("More of").fill("snow::2")
    page.get_by_label("Less of").fill("people")
    shows(page, listed(library.index, "cat", add=["snow::2"], not_=["people"]))


def test_the_keyboard_reaches_everything(page, site, library):
    hits = listed(library.index, "dog", top=30)
    page.goto(f"{site.address}?q=dog")
    shows(page, hits)
    box(page).focus()
    for key in ("ArrowDown", "ArrowDown", "ArrowUp", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#viewer[open] h2")).to_have_text(names(hits)[1])
    page.keyboard.press("ArrowRight")
    expect(page.locator("#stage img")).to_have_attribute("alt", names(hits)[2])
    page.keyboard.press("Escape")
    expect(page.locator(".tile").nth(2)).to_be_focused()
    expect(page).to_have_url(f"{site.address}?q=dog")
    page.keyboard.press("m")
    shows(page, listed(library.index, like_id=hits[2].id))
    for key, opened in (("?", "#help"), ("q", "#quarantine"), ("d", "#duplicates"), ("f", "#folders")):
        page.keyboard.press(key)
        expect(page.locator(opened)).to_be_visible()
        page.keyboard.press("Escape")
        expect(page.locator(opened)).to_be_hidden()
    page.keyboard.press("/")
    expect(box(page)).to_be_focused()


def test_a_link_opens_its_photo_even_from_a_later_page(page, site, library):
    hits = listed(library.index, "dog", top=121)
    page.goto(f"{site.address}?q=dog&photo={hits[119].id}")
    expect(page.locator("#stage img")).to_have_attribute("alt", names(hits)[119])
    page.get_by_label("Next photo").click()
    expect(page.locator("#stage img")).to_have_attribute("alt", names(hits)[120])
    page.locator("#viewer").get_by_label("Close").click()
    expect(page.locator(".tile:focus")).to_have_text(names(hits)[120])
    expect(page).to_have_url(re.compile(r"q=dog&at=[^&]+$"))


def test_names_and_queries_stay_text(page, site, library):
    (hostile,) = [hit for hit in library.index.browse(top=500) if hit.path == library.hostile]
    page.goto(f"{site.address}?photo={hostile.id}")
    expect(page.locator("#viewer h2")).to_have_text(HOSTILE_NAME)
    page.get_by_text("Copy path").click()
    assert page.evaluate("navigator.clipboard.readText()") == str(library.hostile)
    page.keyboard.press("Escape")
    expect(page.locator(".name", has_text=HOSTILE_NAME)).to_have_count(1)

    page.goto(f"{site.address}?q={HOSTILE_NAME}&since={HOSTILE_NAME}&view=quarantine")
    expect(page.locator("#problem")).to_contain_text(HOSTILE_NAME)
    expect(page.locator("#quarantined b")).to_have_text([f"broken {HOSTILE_NAME}", "private.jpg"])
    assert page.locator("img[onerror]").count() == 0


def test_a_folder_that_is_not_utf8_can_be_chosen_and_reloaded(page, site):
    page.goto(site.address)
    page.get_by_text("All folders").click()
    page.locator("#folders").get_by_text(r"caf\xe9 100%").click()
    expect(page).to_have_url(re.compile(r"caf%e9\+100%25$"))
    page.reload()
    expect(page.locator(".name")).to_have_text([r"\xff\x0a.jpg"])
    expect(page.locator(".tile img")).to_be_visible()


def test_the_quarantine_gives_each_files_reason(page, site, library):
    page.goto(site.address)
    page.get_by_role("button", name="2 in quarantine").click()
    expect(page.locator(".reason")).to_have_text(["corrupt", "manual"])
    corrupt, manual = (file.detail for file in library.index.quarantine_list())
    details = [corrupt, f"{manual} --index {library.index.folder}"]
    expect(page.locator("#quarantined p")).to_have_text(details)
    page.get_by_role("button", name="manual 1").click()
    expect(page.locator("#quarantined b")).to_have_text(["private.jpg"])


def test_stuck_thumbnails_leave_the_browser_a_connection_for_searching(page, library):
    begun, freed = threading.Event(), threading.Event()

    class SlowDisk(indexer.Index):
        def thumbnail(self, *arguments, **options):
            begun.set()
            freed.wait()
            return super().thumbnail(*arguments, **options)

    with served(SlowDisk(library.index.folder)) as site:
        try:
            page.goto(site.address)
            assert begun.wait(60)
            box(page).fill("cat")
            shows(page, listed(library.index, "cat"))
            assert page.locator(".tile img").count() == 0
        finally:
            freed.set()
        expect(page.locator(".tile").first.locator("img")).to_be_visible()


def test_a_search_shows_its_notices_until_the_next_one(page, site):
    page.goto(f"{site.address}?q=cat&text=bill")
    expect(page.locator("#notices")).to_contain_text("Only titles and captions were searched.")
    page.locator("#clear").click()
    expect(page.locator(".tile").first).to_be_visible()
    expect(page.locator("#notices p")).to_have_count(0)


def test_a_bookmark_of_a_folder_that_has_left_the_index_says_so_and_can_be_cleared(page, site, tmp_path):
    page.goto(f"{site.address}?in={tmp_path}")
    expect(page.get_by_role("alert")).to_contain_text(f"The index has nothing in {tmp_path}.")
    page.locator("#clear").click()
    expect(page.locator(".tile").first).to_be_visible()


def test_on_a_dense_screen_a_heic_shows_small_at_once_and_sharpens_last(browser, tmp_path, model):
    for seed, name in enumerate(["a.HEIC", "b.jpg", "c.heic"]):  # Formats go by content; the page, by name.
        write_photo(tmp_path / "photos" / "new.jpg", seed, size=(1200, 900)).rename(
            tmp_path / "photos" / name
        )
    index = indexer.Index(tmp_path / "index")
    index.build(tmp_path / "photos", model=model)
    names_by_id = {str(hit.id): hit.path.name for hit in index.browse()}
    with served(index) as site, browser.new_context(device_scale_factor=2) as context:
        page, asked = context.new_page(), []
        page.on(
            "request",
            lambda request: asked.extend(re.findall(r"/photos/(\d+)\?digest=\w+&size=(\d+)", request.url)),
        )
        page.goto(site.address)
        for place in range(3):
            expect(page.locator(".tile").nth(place).locator("img")).to_have_js_property("naturalWidth", 800)
    asked = [(names_by_id[photo], int(size)) for photo, size in asked]
    assert sorted(asked[:3]) == [("a.HEIC", 320), ("b.jpg", 800), ("c.heic", 320)]
    assert sorted(asked[3:]) == [("a.HEIC", 800), ("c.heic", 800)]
