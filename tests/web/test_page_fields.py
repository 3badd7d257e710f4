"""A sample's fields are on the page, and stay text there."""

import json

from playwright.sync_api import expect

from tests.support.pictures import write_photo
from tests.web.serving import served

MARKUP = "<img src=x onerror=alert(1)>"


def test_fields_are_shown_as_text_and_can_be_filtered_by(page, photos, built):
    for number in range(2):
        write_photo(photos / f"{number}.jpg", number)
        (photos / f"{number}.json").write_text(
            json.dumps({MARKUP: [MARKUP], "cls": number, "constructor": 1})
        )
    with served(built()) as site:
        page.goto(f"{site.address}?where=cls >= 1")
        expect(page.locator(".name")).to_have_text(["1.jpg"])
        expect(page.locator("#facts button")).to_have_text("Where: cls >= 1")
        page.locator(".tile").click()
        shown = page.locator("#details dt:text-is('Fields') + dd span")
        expect(shown).to_have_text([f'{MARKUP}: ["{MARKUP}"]', "cls: 1", "constructor: 1"])
        assert site.search(where="cls = 0")[0]["fields"][MARKUP] == [MARKUP]
