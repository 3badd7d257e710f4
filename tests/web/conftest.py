import os
import shutil
from datetime import datetime
from types import SimpleNamespace

import pytest

import indexer
from tests.support.pictures import write_photo, write_photos
from tests.web.album import write_album
from tests.web.serving import HOSTILE_NAME, served

# The first has the same engine, and opens a page in a fraction of the time.
_BROWSERS = "chromium-headless-shell", "chromium", "chromium-browser"


@pytest.fixture(scope="session")
def library(tmp_path_factory, model):
    """135 photos, which is three pages, and two files in quarantine. Tests leave it as it is."""
    root = tmp_path_factory.mktemp("library") / "photos"
    write_photos(root / "many", 130)
    old = write_photos(root / "old trip", 3, first_seed=200)
    for path in old:
        os.utime(path, (datetime(2011, 6, 15).timestamp(),) * 2)
    hostile = write_photo(root / HOSTILE_NAME, 300, size=(1200, 900))
    latin = write_photo(root / os.fsdecode(b"caf\xe9 100%") / os.fsdecode(b"\xff\n.jpg"), 301)
    (root / f"broken {HOSTILE_NAME}").write_text("<html>Not found</html>")
    kept_out = write_photo(root / "private.jpg", 302)
    index = indexer.Index(root.with_name("index"))
    index.build(root, model=model)
    kept_out_id = next(hit.id for hit in index.browse(top=500) if hit.path == kept_out)
    index.quarantine_add(kept_out)
    return SimpleNamespace(
        index=index, root=root, old=old, hostile=hostile, latin=latin, kept_out_id=kept_out_id
    )


@pytest.fixture(scope="session")
def album(tmp_path_factory, model):
    """Photos with facts, stacks and copies. Tests leave it as it is."""
    root = tmp_path_factory.mktemp("album") / "photos"
    write_album(root)
    index = indexer.Index(root.with_name("index"))
    index.build(root, model=model, videos=True)
    (moment,) = index.search(like=(still := root.with_name("still.png")), top=1)
    assert 8 <= moment.at < 12  # The last of three scenes.
    return SimpleNamespace(index=index, root=root, still=still, moment=moment, time=f"0:{int(moment.at):02}")


@pytest.fixture(scope="module")
def album_site(album):
    with served(indexer.Index(album.index.folder), originals=True, manage=True) as client:
        yield client


@pytest.fixture
def built(tmp_path, photos, model):
    """Builds the test's own index of `photos`, and returns it."""
    index = indexer.Index(tmp_path / "index")

    def build(**options):
        index.build(*[photos] * photos.exists(), model=model, **options)
        return index

    return build


@pytest.fixture(scope="module")
def site(library):
    with served(indexer.Index(library.index.folder)) as client:
        yield client


@pytest.fixture(scope="module")
def browser():
    executable = next(filter(None, map(shutil.which, _BROWSERS)), None)
    if not executable:
        pytest.skip("the page is not tested: there is no chromium on PATH")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        quiet = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
        browser = playwright.chromium.launch(
            executable_path=executable, args=[*quiet, "--disable-quic", "--disable-gpu"]
        )
        yield browser
        browser.close()


@pytest.fixture
def page(browser):
    yield from _watched(browser, viewport={"width": 1100, "height": 700})


@pytest.fixture
def phone(browser):
    yield from _watched(browser, viewport={"width": 360, "height": 700}, has_touch=True, is_mobile=True)


def _watched(browser, **options):
    """Fails its test on a script error, a breach of the content policy, or a request to anywhere else."""
    context = browser.new_context(reduced_motion="reduce", permissions=["clipboard-read"], **options)
    page = context.new_page()
    faults, addresses = [], []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: "Security Policy" in message.text and faults.append(message.text))
    page.on("request", lambda request: addresses.append(request.url.removeprefix("blob:")))
    yield page
    attacked = page.evaluate("window.attacked")
    context.close()
    assert not attacked
    assert not faults
    assert len({address.split("/")[2] for address in addresses}) == 1
