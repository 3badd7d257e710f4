"""The page shows all that the index knows."""

import io
import re
import shutil
from datetime import date

import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.support.pictures import write_photo
from tests.web.album import HOSTILE_TEXT
from tests.web.browsing import box, judging, names, shows, shows_only, ticked, tile, tool
from tests.web.serving import served


def test_a_line_ends_the_matches_and_none_at_all_is_said(page, library):
    ranked = library.index.search("zebra")
    matching = names([ranked[0], ranked[3]])
    with served(judging(library.index.folder, matching)) as site:
        page.goto(f"{site.address}?q=zebra")
        shows(page, [ranked[0], ranked[3], ranked[1], ranked[2], ranked[4]])
        expect(page.locator("#grid li").nth(2)).to_contain_text("The 2 likely matches end here")
        expect(page.locator("#nothing")).to_be_hidden()
        matching.clear()
        box(page).fill("a rocket")
        expect(page.get_by_text("No clear match")).to_be_in_viewport()
        expect(page.locator(".heading")).to_have_count(0)
        shows(page, library.index.search("a rocket"))


def test_suggestions_have_counts_and_become_filters(page, album_site):
    page.goto(album_site.address)
    for typed, label, value, count in (
        ("arez", "Place", "Arezzo, Tuscany, Italy", 30),
        ("München", "Place", "München", 1),
        ("fam", "Keyword", "family", 5),
        ("d750", "Camera", "Nikon D750", 25),
        ("IMG_3507", "File name", "IMG_3507", 1),
        ("panor", "File name", "panorama.jpg", 1),
        ("raw", "Kind", "RAW files", 1),
        ("five stars", "Rating", "5 stars", 2),
        ("invoice", "Words", "invoice", 1),
        ("onerror", "Keyword", HOSTILE_TEXT, 1),
    ):
        box(page).fill(typed)
        page.locator("#suggestions").get_by_text(f"{label}{value}{count}", exact=True).click()
        expect(page.locator("#facts button")).to_have_text(f"{label}: {value}")
        expect(box(page)).to_have_value("")
        expect(page.locator(".tile")).to_have_count(count)
        page.locator("#facts button").click()


def test_a_suggestion_takes_only_its_own_words_and_counts_within_the_filters(page, album_site, album):
    page.goto(f"{album_site.address}?tag=family")
    page.keyboard.type("a dog ital")
    expect(page.locator("#suggestions li")).to_have_text(["PlaceItaly4"])
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page).to_have_url(f"{album_site.address}?q=a+dog&place=Italy&tag=family")
    expect(page.locator(".tile")).to_have_count(4)
    page.get_by_role("button", name="Clear").click()
    page.locator("#refine-filter summary").click()
    page.get_by_label("Rating").select_option("3")
    page.get_by_label("Words in the picture").fill("plumber")
    shows_only(page, [album.root / "best.jpg"])
    page.locator("[name=kind]").select_option("raw")
    expect(page.get_by_text("No photos match")).to_be_visible()


def test_a_suggestion_goes_once_more_words_follow_so_it_cannot_take_them_along(page, album_site):
    page.goto(album_site.address)
    page.keyboard.type("fam")
    expect(page.locator("#suggestions li").first).to_contain_text("family")
    page.route("**/api/suggestions*", lambda route: None)  # A slow server.
    page.keyboard.type("i")
    expect(page.locator("#suggestions")).to_be_visible()
    page.keyboard.type("ly at the sea")
    expect(page.locator("#suggestions")).to_be_hidden()


def test_words_that_are_a_place_offer_it_even_when_no_suggestion_was_taken(page, album_site):
    page.goto(f"{album_site.address}?q=Arezzo")
    expect(page.locator("#notices span")).to_have_text("Arezzo is also a place here.")
    page.get_by_text("Show those photos").click()
    expect(page).to_have_url(f"{album_site.address}?place=Arezzo")


def test_a_position_leads_to_the_photos_near_it(page, album_site, album):
    page.goto(f"{album_site.address}?photo={album_site.refs()['best.jpg']}")
    page.locator("#details dt:text-is('Place') + dd small button").click()
    expect(page.locator("#facts button")).to_have_text(re.compile(r"Near: 48\.\d+, 11\.\d+"))
    shows_only(page, [album.root / "best.jpg"])
    page.locator("#facts button").click()
    expect(page).to_have_url(album_site.address)


def test_the_timeline_has_a_heading_for_each_month_and_jumps_to_any(page, album_site):
    page.goto(album_site.address)
    page.get_by_role("button", name="Timeline").click()
    page.get_by_label("July 2023, 25 photos").click()
    expect(page.locator(".heading", has_text="July 2023")).to_be_in_viewport()
    expect(tile(page, "DSC0024.jpg")).to_be_in_viewport()
    page.get_by_label("June 2009, 30 photos").click()
    expect(page.locator("#timeline [aria-current]")).to_have_attribute("title", "June 2009, 30 photos")
    expect(tile(page, "IMG_3529.jpg")).to_be_in_viewport()


def test_a_raw_pair_and_a_burst_are_stacks_that_open(page, album_site, album):
    page.goto(f"{album_site.address}?name=pair")
    expect(page.locator(".tile .stack")).to_have_text(["2"])
    expect(page.locator(".tile")).to_have_count(1)
    page.goto(f"{album_site.address}?q=cat&in={album.root / 'burst'}")
    expect(page.locator(".tile .stack")).to_have_text(["4"])
    page.locator(".tile").click()
    for name in ("burst 1.jpg", "burst 2.jpg"):
        page.locator("#stack").get_by_role("button", name=name).click()
        expect(page.locator("#frame img")).to_have_attribute("alt", name)
    page.keyboard.press("Escape")
    page.locator("#refine-filter summary").click()
    page.get_by_label("RAW pairs and bursts").select_option("One by one")
    expect(page.locator(".tile")).to_have_count(4)


def test_the_large_view_lists_facts_and_copies_as_text_and_they_lead_on(page, album_site, album):
    page.goto(f"{album_site.address}?photo={album_site.refs()['best.jpg']}")
    for term, words in (
        ("Caption", f"The plumber's invoice {HOSTILE_TEXT}"),
        ("Taken", "March 4, 2015"),
        ("Place", "Munich"),
        ("Camera", "Canon EOS R6"),
        ("Rating", "★★★☆☆"),
        ("Keywords", HOSTILE_TEXT),
        ("Size", "480 × 320"),
        ("Path", str(album.root / "best.jpg")),
        ("One more copy", str(album.root / "copies" / "same.jpg")),
    ):
        expect(page.locator(f"#details dt:text-is('{term}') + dd")).to_contain_text(words)
    page.locator("#details").get_by_text("family").click()
    expect(page).to_have_url(f"{album_site.address}?tag=family")
    expect(page.locator(".tile")).to_have_count(5)


def test_a_panorama_zooms_to_its_own_pixels_and_pans_to_its_end(page, album_site):
    page.goto(f"{album_site.address}?photo={album_site.refs()['panorama.jpg']}")
    picture = page.locator("#frame img")
    expect(picture).to_have_js_property("naturalWidth", 800)
    stage = page.locator("#stage").bounding_box()  # Only now has the footer its text, and so its height.
    page.mouse.dblclick(stage["width"] / 2, stage["height"] / 2)
    expect(picture).to_have_js_property("naturalWidth", 6000)
    assert picture.bounding_box()["height"] == pytest.approx(stage["height"], abs=1)
    for _ in range(6):
        page.mouse.move(100, 200)
        page.mouse.down()
        page.mouse.move(700, 200)
        page.mouse.up()
    assert picture.bounding_box()["x"] == pytest.approx(0, abs=1)
    expect(page.locator("#viewer-name")).to_have_text("panorama.jpg")
    page.keyboard.press("z")
    assert picture.bounding_box()["width"] == pytest.approx(stage["width"], abs=1)


def test_a_video_shows_its_best_moment_and_time_and_is_searched_by_that_moment(page, album_site, album):
    def colour(image):
        with Image.open(io.BytesIO(image.screenshot())) as drawn:
            return drawn.convert("RGB").resize((3, 3), Image.Resampling.BOX).getpixel((0, 1))

    page.goto(album_site.address)
    page.locator("#file").set_input_files(album.still)
    first = page.locator(".tile[data-rank='0']")
    expect(first).to_have_text(f"party.webm{album.time} / 0:12")
    with Image.open(album.still) as still:
        expected = pytest.approx(still.resize((3, 3), Image.Resampling.BOX).getpixel((0, 1)), abs=8)
    assert colour(first.locator("img")) == expected
    first.click()
    page.reload()
    expect(page.locator("#viewer-facts")).to_contain_text(f"{album.time} of 0:12")
    assert colour(page.locator("#frame img")) == expected
    page.locator("#viewer-similar").click()
    expect(page).to_have_url(re.compile(f"like_at={album.moment.at:g}$"))
    shows(page, album.index.search(like=album.moment, stack=True))


def test_duplicates_stand_side_by_side(page, album_site, album):
    page.goto(album_site.address)
    tool(page, "Duplicates")
    cards = page.locator(".copies figure")
    expect(cards.locator(".reason")).to_have_text(["Best", "Spare", "Keep"])
    expect(cards.last).to_contain_text("It is not identical to")
    expect(cards.locator("img")).to_have_count(3)
    expect(cards.first).to_contain_text(
        f"480 × 320 · {(album.root / 'best.jpg').stat().st_size / 1024:.0f} KB"
    )
    expect(cards.first).to_contain_text("Mar 4, 2015")
    expect(cards.last).to_contain_text("small.jpg300 × 200")
    saved = date.fromtimestamp((album.root / "copies" / "small.jpg").stat().st_mtime)
    expect(cards.last).to_contain_text(f"Saved {saved:%b} {saved.day}, {saved.year}")
    assert len({card.bounding_box()["y"] for card in cards.all()}) == 1
    held = []
    page.route("**/api/duplicates*", lambda route: held.append(route))
    with page.expect_request("**/api/duplicates*"):
        page.get_by_text("Identical only").click()
    expect(page.locator("#groups")).to_have_attribute("inert", "")  # Those are not the identical ones.
    held[0].continue_()
    expect(page.locator("#groups:not([inert]) figure")).to_have_count(2)


def test_no_path_is_offered_for_deleting_once_the_best_copy_has_gone(page, photos, built):
    shutil.copy(write_photo(photos / "a.jpg", 1), photos / "b.jpg")
    with served(built()) as site:
        page.goto(f"{site.address}?view=duplicates")
        expect(page.locator(".copies b")).to_have_text(["a.jpg", "b.jpg"])
        (sidecar := photos / "b.jpg.pp3").touch()
        assert ticked(page) == []
        expect(page.locator("#ticked li")).to_contain_text("b.jpg has b.jpg.pp3 beside it.")
        page.reload()
        expect(page.locator(".copies figure").last).to_contain_text("It has b.jpg.pp3 beside it.")
        sidecar.unlink()
        page.reload()
        expect(page.locator(".copies .reason")).to_have_text(["Best", "Spare"])
        (photos / "a.jpg").unlink()
        assert ticked(page) == []
        page.keyboard.press("Escape")
        built()
        expect(page.get_by_text("No duplicates.")).to_be_visible()


def test_several_kinds_in_the_address_mean_any_and_each_has_its_chip(page, album_site):
    raws, videos = (set(album_site.refs(kind=kind)) for kind in ("raw", "video"))
    assert raws and videos and set(album_site.refs(kind=["raw", "video"])) == raws | videos
    assert "more than once" in album_site.window(name=["best", "pair"], expect=400)["message"]
    page.goto(f"{album_site.address}?kind=raw&kind=video&unstack=1")
    expect(page.locator("#facts button")).to_have_text(["Kind: RAW files", "Kind: Videos"])
    expect(page.locator(".tile")).to_have_count(len(raws | videos))
    page.get_by_label("Remove Kind: RAW files").click()
    expect(page.locator(".tile")).to_have_count(len(videos))
    expect(page.locator("select[name=kind]")).to_have_value("video")


def test_the_list_of_duplicates_says_what_is_pending(page, photos, built):
    (photos / "copy.jpg").write_bytes(write_photo(photos / "a.jpg", 1).read_bytes())
    (index := built()).quarantine_add(photos / "copy.jpg")
    index.quarantine_release(photos / "copy.jpg")
    with served(index) as site:
        page.goto(f"{site.address}?view=duplicates")
        expect(page.locator("#duplicates .note")).to_contain_text("This leaves out 1 pending file.")
