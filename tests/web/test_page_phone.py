"""The page on a phone."""

import pytest
from playwright.sync_api import expect

from tests.support.pictures import write_photos
from tests.web.browsing import box, listed, names, scroll_to, tool
from tests.web.serving import served

# What is too small to tap, too faint to read, or off the side of the screen.
FAULTS = """() => {
    const canvas = new OffscreenCanvas(1, 1).getContext('2d', { willReadFrequently: true });
    const luminance = (layers) => {
        for (const colour of layers) { canvas.fillStyle = colour; canvas.fillRect(0, 0, 1, 1); }
        const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map(value => value / 255)
            .map(value => value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4);
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    const behind = (node) => node ? [...behind(node.parentElement),
        node.matches('.tile:has(img)') ? 'white' : getComputedStyle(node).backgroundColor] : ['white'];
    const faults = document.documentElement.scrollWidth > innerWidth ? ['the page is too wide'] : [];
    for (const node of (document.querySelector('dialog[open]') ?? document.body).querySelectorAll('*')) {
        const style = getComputedStyle(node, node.placeholder ? '::placeholder' : null);
        if (!node.checkVisibility({ opacityProperty: true }) || node.closest(':disabled, option')) continue;
        const name = node.outerHTML.slice(0, 90);
        const target = node.type === 'checkbox' ? node.closest('label') : node;
        const { width, height, left, right } = target.getBoundingClientRect();
        if (node.matches('a, button:not(.pick), input, select, summary, [role=option]')) {
            if (Math.min(width, height) < 43.9) faults.push(`${width} × ${height}: ${name}`);
            if (!node.closest('#timeline') && (left < 0 || right > innerWidth)) faults.push(`cut: ${name}`);
        }
        if (node.placeholder || [...node.childNodes].some(child => child.data?.trim())) {
            const [ground, ink] = [behind(node), [...behind(node), style.color]].map(luminance);
            const contrast = Math.max(ground / ink, ink / ground);
            if (contrast < 4.5) faults.push(`contrast ${contrast}: ${name}`);
        }
    }
    return faults;
}"""


@pytest.mark.parametrize(
    ("width", "height", "theme"), [(320, 568, "light"), (667, 320, "dark"), (844, 390, "light")]
)
def test_every_screen_fits_can_be_tapped_and_can_be_read(phone, album_site, width, height, theme):
    def check(selector):
        expect(phone.locator(selector).first).to_be_visible()
        assert phone.evaluate(FAULTS) == []

    phone.set_viewport_size({"width": width, "height": height})
    phone.emulate_media(color_scheme=theme)
    phone.goto(f"{album_site.address}?sort=date&camera=canon")
    check(".badge")
    for menu, content in (
        ("#folder-filter", "#folders small"),
        ("#date-filter", "#years small"),
        ("#refine-filter", "[name=kind]"),
        ("#tools", "#select"),
    ):
        phone.locator(f"{menu} summary").tap()
        check(content)
        expect(phone.locator(f"{menu} .menu")).to_be_in_viewport(ratio=1)
        phone.touchscreen.tap(2, height - 2)
    for name, content in (("Duplicates", ".copies img"), ("Quarantine", "#quarantined button")):
        tool(phone, name)
        check(content)
        phone.locator("dialog[open] .close").tap()
        expect(phone.locator("dialog[open]")).to_have_count(0)
    tool(phone, "Select and download")
    check("#selection")
    box(phone).fill("fam")
    check("#suggestions li")
    phone.goto(f"{album_site.address}?since=soon")
    check("#problem")
    phone.goto(f"{album_site.address}?like=1&photo={album_site.refs()['best.jpg']}")
    check("#frame img")
    assert phone.locator("#frame").bounding_box()["height"] > 200
    phone.get_by_label("Details").tap()
    check("#details .path")
    phone.get_by_label("Close").first.tap()
    check("#example")


def test_a_tap_outside_a_menu_or_the_suggestions_only_closes_them(phone, album_site):
    phone.goto(f"{album_site.address}?q=fam")
    for opener, opened in (("#date-filter summary", "#years"), ("#text", "#suggestions")):
        expect(phone.locator(".tile").first).to_be_visible()
        phone.locator(opener).tap()
        if opener == "#text":
            phone.keyboard.press("Backspace")
            phone.keyboard.type("m")
        expect(phone.locator(opened)).to_be_visible()
        phone.touchscreen.tap(200, 650)
        expect(phone.locator(opened)).to_be_hidden()
        expect(phone).to_have_url(f"{album_site.address}?q=fam")
    phone.touchscreen.tap(200, 650)
    expect(phone.locator("#viewer")).to_be_visible()


def test_with_the_token_a_phone_swipes_pinches_and_keeps_its_theme(phone, library):
    session = phone.context.new_cdp_session(phone)

    def drag(*fingers):
        for kind, step in (("touchStart", 0), ("touchMove", 0.5), ("touchMove", 1)):
            points = [{"x": a + (b - a) * step, "y": 300, "id": n} for n, (a, b) in enumerate(fingers)]
            session.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
        session.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    phone.emulate_media(color_scheme="dark")
    with served(library.index, "nas.test") as site:
        phone.goto(site.address.replace("nas.test", "127.0.0.1") + "&q=cat")
        expect(phone).to_have_url(f"http://127.0.0.1:{site.port}/?q=cat")
        phone.locator(".tile").first.tap()
        expect(phone.locator("#frame img")).to_be_visible()
        drag((300, 60))
        expect(phone.locator("#viewer-name")).to_have_text(names(listed(library.index, "cat"))[1])
        fitting = phone.locator("#frame").bounding_box()["width"]
        drag((160, 120), (200, 240))
        assert phone.locator("#frame").bounding_box()["width"] == pytest.approx(3 * fitting, rel=0.05)
        phone.go_back()
        expect(phone.locator("html")).to_have_css("color-scheme", "dark")
        tool(phone, "Light or dark")
        phone.reload()
        expect(phone.locator("html")).to_have_css("color-scheme", "light")
        expect(phone.locator(".tile img").first).to_be_visible()


def test_a_phone_shows_the_quarantine_and_an_offline_drive_wherever_it_has_scrolled(phone, photos, built):
    write_photos(photos, 40)
    (photos / "broken.jpg").write_text("<html>")
    write_photos(drive := photos.with_name("drive"), 1, first_seed=99)
    (photos / "linked").symlink_to(drive)
    phone.set_viewport_size({"width": 320, "height": 568})
    with served(built()) as site:
        drive.rename(drive.with_name("unplugged"))
        phone.goto(site.address)
        scroll_to(phone, 600)
        for label in ("1 in quarantine", "Offline"):
            expect(phone.locator("header").get_by_label(label)).to_be_in_viewport(ratio=1)
        phone.locator("#attention summary").tap()
        expect(phone.locator("#attention p")).to_be_in_viewport(ratio=1)
        assert phone.evaluate(FAULTS) == []
