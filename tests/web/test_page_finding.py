"""What is typed or chosen on the page finds the photos that were meant."""

import pytest
from playwright.sync_api import expect

import indexer
from tests.web.album import AREZZO, shot
from tests.web.browsing import box, tile
from tests.web.serving import served

PARIS = 48.857, 2.352


@pytest.fixture(scope="module")
def trips(tmp_path_factory, model):
    root = tmp_path_factory.mktemp("trips") / "photos"
    for n in range(10, 43, 8):
        shot(root / "Italy 2008" / f"DSCN00{n}.jpg", n, f"2008:10:22 16:{n}:00", at=AREZZO)
    for n in range(8):
        camera = "Apple iPhone 6" + " Plus" * (n < 3)
        shot(
            root / "Italy 2008 extra" / f"IMG_358{n}.jpg",
            50 + n,
            f"2016:05:01 10:0{n}:00",
            at=PARIS,
            camera=camera,
        )
    shot(root / "Italy 2008 extra" / "DSCN0100.jpg", 70, "2017:01:01 10:00:00", rating=4)
    (root / "a").mkdir()
    (root / "Italy 2008").rename(root / "a" / "Italy 2008")  # Outer folders are listed first.
    index = indexer.Index(root.with_name("index"))
    index.build(root, model=model)
    with served(index) as site:
        site.index = index
        yield site


def choose(page, typed, offer):
    box(page).fill(typed)
    page.locator("#suggestions").get_by_text(offer, exact=True).click()


def test_a_place_takes_the_words_that_name_it_or_lead_up_to_it(page, trips):
    page.goto(trips.address)
    for typed, place, count, rest in (
        ("photos in arezzo", "Arezzo, Tuscany, Italy", 5, ""),
        ("my Arezzo photos", "Arezzo, Tuscany, Italy", 5, ""),
        ("Arezzo, Italy", "Arezzo, Tuscany, Italy", 5, ""),
        ("Paris, France", trips.index.search(place="Paris").pop().place.partition("Paris, ")[2], 8, ""),
        ("a dog in the snow, taken near Arezzo", "Arezzo, Tuscany, Italy", 5, "a dog in the snow"),
    ):
        place = f"Paris, {place}" if "Paris" in typed else place
        box(page).fill(typed)
        expect(page.locator("#suggestions li", has_text="Place")).to_have_text([f"Place{place}{count}"])
        page.locator("#suggestions li", has_text="Place").click()
        expect(box(page)).to_have_value(rest)
        expect(page.locator(".tile")).to_have_count(count)
        if not rest:
            expect(page.locator("#nothing")).to_be_hidden()
        page.locator("#facts button").click()


def test_a_year_is_offered_as_a_date(page, trips):
    page.goto(trips.address)
    choose(page, "a dog in 2008", "Date20085")
    expect(page).to_have_url(f"{trips.address}?q=a+dog&since=2008&until=2008")
    expect(page.locator(".tile")).to_have_count(5)


def test_a_month_by_its_name_is_offered_and_leaves_no_word_behind(trips):
    for typed in ("October 2008", "photos from oct. 2008"):
        (offer,) = trips.index.suggest(typed)
        assert (offer.filters, offer.value, offer.count, offer.rest) == (("since", "until"), "2008-10", 5, "")


def test_the_start_of_a_name_offers_all_the_files_that_start_so(page, trips):
    page.goto(trips.address)
    for typed, count in (("DSCN0", 6), ("DSCN00", 5), ("IMG_358", 8)):
        choose(page, typed, f"File nameall that start with {typed}{count}")
        expect(page.locator(".tile")).to_have_count(count)
        assert len(trips.index.search(name=f"{typed}*")) == count
        page.locator("#facts button").click()
    assert [hit.path.name for hit in trips.index.search(name="dscn 1*")] == [
        "DSCN0100.jpg",
        "DSCN0018.jpg",
        "DSCN0010.jpg",
    ]


def test_a_camera_is_not_the_one_whose_name_goes_on_from_its_own(page, trips):
    page.goto(trips.address)
    choose(page, "iphone", "CameraApple iPhone 65")
    expect(page.locator(".tile")).to_have_count(5)
    for facet in trips.index.facets().cameras:
        assert len(trips.index.search(camera=facet.value.upper())) == facet.count
    assert len(trips.index.search(camera="iphone 6")) == 8


def test_a_folders_exact_name_picks_it_and_the_menu_opens_empty_again(page, trips):
    page.goto(trips.address)
    page.get_by_text("All folders").click()
    page.get_by_label("Find a folder").fill("Italy 2008")
    page.keyboard.press("Enter")
    expect(page.locator("#folder-filter summary")).to_have_text("Italy 2008")
    expect(page.locator(".tile")).to_have_count(5)
    page.locator("#folder-filter summary").click()
    expect(page.get_by_label("Find a folder")).to_have_value("")
    expect(page.locator("#folders b").first).to_have_text("All folders")


def test_more_like_this_drops_the_file_name_and_the_words(page, trips):
    page.goto(f"{trips.address}?name=DSCN0010&q=cat&not=dog")
    tile(page, "DSCN0010.jpg").click()
    page.locator("#viewer-similar").click()
    expect(page.locator("#grid .tile")).to_have_count(14)
    assert page.url.partition("?")[2].startswith("like=") and "&" not in page.url


def test_an_empty_result_names_the_filters_and_offers_to_drop_the_one_that_emptied_it(page, trips):
    page.goto(f"{trips.address}?q=cat&rating=5&since=2017")
    expect(page.locator("#empty p")).to_have_text("None passes all of From: 2017 · Rating: 5 stars")
    expect(page.locator("#empty button")).to_have_text(["Without “Rating: 5 stars”1"])
    page.locator("#empty button").click()
    expect(page.locator(".name")).to_have_text(["DSCN0100.jpg"])
