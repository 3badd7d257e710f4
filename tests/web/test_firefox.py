"""The main flows in Firefox, through Mozilla's own driver: Playwright drives only a build of its own."""

import contextlib
import shutil
import socket
import zipfile

import pytest
from marionette_driver import Wait
from marionette_driver.errors import NoSuchElementException, StaleElementException, TimeoutException
from marionette_driver.keys import Keys
from marionette_driver.marionette import Marionette

from tests.support.pictures import write_photo, write_photos
from tests.web.browsing import ON_SCREEN, SCROLL_THROUGH, listed, names
from tests.web.serving import served


class Firefox:
    def __init__(self, driver, downloads):
        self.driver, self.downloads = driver, downloads
        passing = NoSuchElementException, StaleElementException
        self.until = lambda done: Wait(driver, 30, ignored_exceptions=passing).until(lambda _: done())

    def run(self, expression):
        script = f"Promise.resolve({expression}).then(arguments[0], error => arguments[0](`${{error}}`))"
        return self.driver.execute_async_script(script, sandbox=None, script_timeout=60_000)

    def find(self, selector):
        """Waits until it is on show."""
        find = self.driver.find_element
        return self.until(lambda: (found := find("css selector", selector)).is_displayed() and found)

    def says(self, selector, texts):
        """Waits until the first of these elements have these texts."""
        read = f"[...document.querySelectorAll({selector!r})].map(found => found.textContent)"
        with contextlib.suppress(TimeoutException):
            self.until(lambda: self.run(read)[: len(texts)] == texts)
        assert self.run(read)[: len(texts)] == texts

    def press(self, keys):
        self.driver.actions.sequence("key", "keyboard").send_keys(keys).perform()


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    if not (executable := shutil.which("firefox-esr")):
        pytest.skip("the page is not tested in Firefox: there is no firefox-esr on PATH")
    folder = tmp_path_factory.mktemp("firefox")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = {
        "network.dns.disabled": True,  # It can reach the test's address, and no host by name.
        "network.proxy.type": 0,
        "toolkit.telemetry.enabled": False,
        "browser.download.folderList": 2,
        "browser.download.dir": str(folder),
        "browser.download.alwaysOpenPanel": False,
        "ui.prefersReducedMotion": 1,
        "ui.primaryPointerCapabilities": 6,  # A mouse, which it lacks when headless.
        "ui.allPointerCapabilities": 6,
    }
    log = str(folder / "firefox.log")
    driver = Marionette(port=port, bin=executable, headless=True, prefs=settings, gecko_log=log)
    try:
        driver.start_session({"strictFileInteractability": False})
        driver.set_window_rect(width=1200, height=800)
        yield Firefox(driver, folder)
    finally:
        driver.cleanup()


def test_searching_looking_and_going_back(firefox, site, library):
    hits = listed(library.index, "zebra")
    firefox.driver.navigate(site.address)
    firefox.find("#text").send_keys("zebra")
    firefox.says(".name", names(hits))
    firefox.find(".tile[data-rank='0']:has(img)").click()
    firefox.find("#frame img")
    firefox.press(Keys.ARROW_RIGHT)
    firefox.says("#details .path", [str(hits[1].path)])
    fitting = firefox.find("#frame").rect["width"]
    firefox.press("z")
    assert firefox.find("#frame").rect["width"] > 2 * fitting
    firefox.find("#viewer-similar").click()
    firefox.says(".name", names(listed(library.index, like_id=hits[1].id)))
    firefox.driver.go_back()
    firefox.find("#viewer .close").click()
    firefox.says(".name", names(hits))
    firefox.driver.find_element("id", "file").send_keys(str(library.old[0]))
    firefox.says(".name", names(listed(library.index, like=library.old[0])))


def test_scrolling_a_reload_and_a_build_keep_the_place(firefox, photos, built):
    write_photos(photos, 200)
    with served(index := built()) as site:
        firefox.driver.navigate(site.address)
        in_order = names(index.browse(top=500))
        assert firefox.run(f"({SCROLL_THROUGH})()")[0] == in_order

        def noted_screen():
            """Once the address names its first photo, and not an earlier place."""
            address, first = firefox.driver.get_url(), firefox.run(f"({ON_SCREEN})()")[:3]
            return first and f"_{in_order.index(first[0][0])}_" in address and first

        firefox.until(noted_screen)
        firefox.run("scrollBy(0, -2000)")
        screen = firefox.until(noted_screen)
        firefox.driver.refresh()
        firefox.until(lambda: firefox.run(f"({ON_SCREEN})()")[:3] == screen)
        write_photo(photos / "new.jpg", 999)
        built()
        firefox.says("#summary", ["201 photos indexed"])
        assert firefox.run(f"({ON_SCREEN})()")[:3] == screen
        firefox.run("scrollTo(0, 0)")
        firefox.says(".name", ["new.jpg"])


def test_suggestions_menus_the_timeline_a_download_a_video_and_duplicates(firefox, album_site, album):
    firefox.driver.navigate(album_site.address)
    firefox.find("#by-date").click()
    firefox.find("#timeline button:last-child").click()
    firefox.says("#timeline [aria-current]", ["Jun"])
    firefox.find("#folder-filter summary").click()
    firefox.find("#folder-text").send_keys("tuscany" + Keys.RETURN)
    firefox.says("#folder-filter summary", ["Tuscany"])
    firefox.find("#text").send_keys("fam")
    firefox.find("#suggestions li").click()
    firefox.says(".name", [f"IMG_{n}.jpg" for n in (3503, 3502, 3501, 3500)])
    firefox.press(Keys.ARROW_DOWN + "x" + Keys.ARROW_RIGHT + "x")
    firefox.find("#download-selection").click()
    firefox.until(lambda: zipfile.is_zipfile(firefox.downloads / "photos.zip"))
    with zipfile.ZipFile(firefox.downloads / "photos.zip") as archive:
        assert archive.read("IMG_3502.jpg") == (album.root / "Tuscany" / "IMG_3502.jpg").read_bytes()
    firefox.driver.navigate(album_site.address)
    firefox.driver.find_element("id", "file").send_keys(str(album.still))
    firefox.says(".name", ["party.webm"])
    firefox.find(".tile").click()
    firefox.find("#play").click()
    firefox.find("video")
    played = "document.querySelector('video').played"
    firefox.until(lambda: firefox.run(f"{played}.length && {played}.start(0)") == album.moment.at)
    firefox.driver.navigate(f"{album_site.address}?view=duplicates")
    firefox.find(".copies img")
    firefox.find("#show-ticked").click()
    firefox.find("#copy-ticked:enabled").click()
    firefox.says("#copy-ticked", ["Copied"])
    firefox.find("#save-ticked").click()
    saved = firefox.downloads / "duplicates.txt"
    firefox.until(lambda: saved.exists() and saved.read_text() == f"{album.root / 'copies' / 'same.jpg'}\n")
