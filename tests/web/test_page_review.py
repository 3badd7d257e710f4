"""Reviewing duplicates, stacks and clips on the page."""

import shutil
import struct
from types import SimpleNamespace

import pytest
from PIL import Image
from playwright.sync_api import expect

import indexer
from tests.support.pictures import picture, write_photo
from tests.support.videos import shots, write_clip
from tests.web.album import AREZZO, HOSTILE_TEXT, shot
from tests.web.browsing import clipboard, ticked, tile
from tests.web.serving import served

LIVE = "7C1E4A52-0B6D-4F3A-9E21-5D8C3B7A6F10"


def write_live_photo(still, clip):
    """Apple's notes are a directory, in which the tag 0x11 holds what both halves share."""
    notes = b"Apple iOS\0\0\1MM" + struct.pack(">HHHIII", 1, 0x11, 2, 37, 32, 0) + LIVE.encode() + b"\0"
    exif = Image.Exif()
    exif.update({0x10F: "Apple", 0x110: "iPhone 6s", 0x8769: {0x927C: notes}})
    picture(5, (320, 240)).save(still, exif=exif.tobytes())
    tags, options = {"com.apple.quicktime.content.identifier": LIVE}, {"movflags": "use_metadata_tags"}
    write_clip(clip, shots([picture(5, (320, 240))], 1), tags=tags, container_options=options)


@pytest.fixture(scope="module")
def shoebox(tmp_path_factory, model):
    """A photo with a smaller copy that has facts of its own, 15 identical files, and a Live Photo."""
    root = tmp_path_factory.mktemp("shoebox") / "photos"
    facts = {"at": AREZZO, "tags": ["family", HOSTILE_TEXT], "rating": 4, "caption": "At the fair"}
    with Image.open(shot(root / "small.jpg", 1, "2015:03:04 05:06:07", **facts)) as small:
        large = picture(1, (500, 320)).crop((0, 0, 480, 320)).resize((2400, 1600), Image.Resampling.BICUBIC)
        large.save(root / "large.jpg", quality=95, exif=small.getexif().tobytes())
    first = write_photo(root / "same" / "00.jpg", 2)
    for number in range(1, 15):
        shutil.copy(first, first.with_stem(f"{number:02}"))
    write_live_photo(root / "live.jpg", root / "live.mov")
    index = indexer.Index(root.with_name("index"))
    index.build(root, model=model, videos=True)
    with served(index, originals=True) as site:
        yield SimpleNamespace(site=site, root=root, duplicates=f"{site.address}?view=duplicates")


def card(page, name):
    return page.locator(".copies figure", has=page.get_by_role("checkbox", name=name))


def test_a_card_has_its_facts_and_marks_those_that_the_best_copy_lacks(page, shoebox):
    page.goto(shoebox.duplicates)
    expect(card(page, "large.jpg").locator(".reason")).to_have_text("Best")
    expect(card(page, "small.jpg")).to_contain_text("Place: Arezzo, Tuscany, Italy")
    expect(card(page, "small.jpg").locator("mark")).to_have_text(
        ["At the fair", "★★★★☆", "family", HOSTILE_TEXT]
    )


def test_edited_versions_are_offered_and_only_those_ticked_by_hand_are_listed(page, photos, built):
    with Image.open(first := shot(photos / "first.jpg", 1, "2015:03:04 05:06:07")) as image:
        image.transpose(Image.Transpose.FLIP_LEFT_RIGHT).save(photos / "mirrored.jpg", quality=90)
    shutil.copy(first, photos / "same.jpg")
    with served(built()) as site:
        page.goto(f"{site.address}?view=duplicates")
        expect(page.locator(".copies figure")).to_have_count(2)
        page.get_by_text("Edited too").click()
        card(page, "mirrored.jpg").get_by_role("checkbox").check()
        assert ticked(page) == [str(photos / "mirrored.jpg")]


def test_two_copies_are_compared_at_full_size_and_scroll_together(page, shoebox):
    page.goto(shoebox.duplicates)
    page.get_by_label("Compare small.jpg").click()
    pictures, views = page.locator("#compare img"), page.locator("#compare section div")
    expect(pictures.first).to_have_attribute("alt", "large.jpg")
    page.get_by_text("Full size").click()
    for place, pixels in enumerate((2400, 480)):
        expect(views.nth(place).locator("img.full")).to_have_js_property("naturalWidth", pixels)
        assert pictures.nth(place).bounding_box()["width"] == 2400
    views.first.hover()
    page.mouse.wheel(-5000, -5000)
    expect(views.last).to_have_js_property("scrollTop", 0)
    page.keyboard.press("Escape")
    expect(page.locator("#compare")).to_be_hidden()
    expect(page.locator("#duplicates")).to_be_visible()


def test_every_file_of_a_group_can_be_seen_and_ticked_but_never_all(page, shoebox):
    same = [str(shoebox.root / "same" / f"{number:02}.jpg") for number in range(15)]
    page.goto(shoebox.duplicates)
    card(page, "01.jpg").get_by_role("checkbox").uncheck()
    page.get_by_text("Show more: 3 left").click()
    card(page, "14.jpg").get_by_role("checkbox").uncheck()
    card(page, "small.jpg").get_by_role("checkbox").check()
    assert ticked(page) == [*same[2:14], str(shoebox.root / "small.jpg")]
    page.keyboard.press("Escape")
    page.get_by_text("Untick all").click()
    expect(page.locator("#groups :checked")).to_have_count(0)
    for name in ("large.jpg", "small.jpg", "00.jpg"):
        card(page, name).get_by_role("checkbox").check()
    assert ticked(page) == same[:1]
    expect(page.locator("#ticked li")).to_contain_text(["large.jpg would leave no copy", "small.jpg would"])


def test_a_file_that_was_edited_after_it_was_ticked_is_not_listed(page, photos, built):
    for name in "bc":
        shutil.copy(
            write_photo(photos / "a.jpg", 1) if name == "b" else photos / "a.jpg", photos / f"{name}.jpg"
        )
    with served(built()) as site:
        page.goto(f"{site.address}?view=duplicates")
        page.get_by_text("Untick all").click()
        for name in ("b.jpg", "c.jpg"):
            card(page, name).get_by_role("checkbox").check()
        write_photo(photos / "b.jpg", 2)
        assert ticked(page) == [str(photos / "c.jpg")]
        page.keyboard.press("Escape")
        (photos / "a.jpg").unlink()
        assert ticked(page) == []


def test_after_a_slow_answer_the_list_is_seen_copied_and_saved(page, shoebox):
    held = []
    page.route("**/api/ticked", lambda route: held.append(route))
    page.goto(shoebox.duplicates)
    with page.expect_request("**/api/ticked"):
        page.get_by_text("List the ticked files").click()
    expect(page.locator("#ticked .note")).to_have_text("Checking the files…")
    expect(page.locator("#copy-ticked")).to_be_disabled()  # Copying needs a click that is fresh.
    held[0].continue_()
    expected = "".join(f"{shoebox.root / 'same' / f'{number:02}.jpg'}\n" for number in range(1, 15))
    expect(page.locator("#ticked textarea")).to_have_value(expected)
    page.locator("#copy-ticked").click()
    assert clipboard(page) == expected
    with page.expect_download() as download:
        page.get_by_text("Save as a file").click()
    assert download.value.path().read_text() == expected


def test_a_live_photos_clip_is_played_and_downloaded(page, shoebox):
    page.goto(shoebox.site.address)
    tile(page, "live.jpg").click()
    page.get_by_text("Play the Live Photo").click()
    page.wait_for_function("video => video.played.length > 0", arg=page.locator("video").element_handle())
    expect(page.locator("#frame img")).to_be_visible()  # The still comes back.
    with page.expect_download() as download:
        page.locator("#details dt:text-is('Goes with') + dd").get_by_text("Download").click()
    assert download.value.path().read_bytes() == (shoebox.root / "live.mov").read_bytes()


def test_a_stacks_photos_are_pictures_that_a_phone_shows_too(phone, album_site):
    phone.goto(f"{album_site.address}?name=burst")
    phone.locator(".tile").tap()
    expect(phone.locator("#stack img")).to_have_count(4)
    expect(phone.locator("#stack")).to_be_in_viewport(ratio=1)
    phone.locator("#stack").get_by_label("burst 1.jpg").tap()
    expect(phone.locator("#frame img")).to_have_attribute("alt", "burst 1.jpg")
    expect(phone.locator("#stack [aria-current=true]")).to_have_text("burst 1.jpg")


def test_space_pauses_a_video_and_plays_it_again(page, album_site):
    page.goto(f"{album_site.address}?photo={album_site.refs()['party.webm']}")
    page.locator("#play").click()
    video = page.locator("video")
    for is_paused in (False, True, False):
        expect(video).to_have_js_property("paused", is_paused)
        page.keyboard.press("Space")


def test_the_large_view_says_while_a_sharper_picture_is_loading(page, album_site):
    held = []
    page.goto(f"{album_site.address}?photo={album_site.refs()['panorama.jpg']}")
    expect(page.locator("#frame img")).to_be_visible()
    expect(page.locator("#loading")).to_be_hidden()
    page.route("**/v1/photos/*size=8192", lambda route: held.append(route))
    with page.expect_request("**/v1/photos/*size=8192"):
        page.locator("#zoom").click()
    expect(page.get_by_text("Loading a sharper picture")).to_be_visible()
    held[0].continue_()
    expect(page.locator("#frame img")).to_have_js_property("naturalWidth", 6000)
    expect(page.locator("#loading")).to_be_hidden()
