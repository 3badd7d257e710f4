import json
import shutil
import urllib.request

import pytest

from tests.support.pictures import write_photo, write_photos

pytestmark = pytest.mark.cold


def test_the_readmes_commands(run, photos):
    paths = [*write_photos(photos, 20), write_photo(photos / "Crème 海" / "a b.jpg", 99)]
    (photos / "cut.jpg").write_bytes(paths[0].read_bytes()[:300])
    assert run.json("build", photos)["encoded"] == 21
    again = run.json("build", photos)
    assert (again["encoded"], again["reused"], again["stage_seconds"]["read"]) == (0, 0, 0)
    assert run.quarantine() == {"cut.jpg": "corrupt"}
    assert len(run("search", "a dog on a beach").stdout.splitlines()) == 10
    assert run.json("search", "--like", paths[-1])[0]["path"] == str(paths[-1])
    assert run.json("check")["ok"]

    address = json.loads(run.start("serve", "--port", 0, "--json").stdout.readline())["address"]
    browser = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    assert b"<title>" in browser.open(address).read()
    assert json.load(browser.open(address.replace("/?", "/v1/search?text=cat&")))["hits"]
    paths[1].unlink()
    write_photo(paths[2], 100)
    changes = run.json("build")  # While the page has the index open.
    assert (changes["encoded"], changes["removed"]) == (1, 1)


def test_a_raw_file_is_the_same_from_disk_and_from_memory(run, photos, shared_data):
    """LibRaw opens it again, and must not move the position of the file that the decoder has open."""
    for raw in (shared_data / "raw" / "DC0008L.KDC", shared_data / "raw" / "DSC8695.dng"):
        with open(shutil.copyfile(raw, photos / raw.name), "ab") as file:
            file.truncate(40 << 20)  # Too large to be held in memory.
        shutil.copyfile(raw, photos / f"small-{raw.name}")
    assert run.json("build", photos)["encoded"] == 4
    vectors = run.vectors()
    for small in photos.glob("small-*"):
        assert vectors[str(small)] @ vectors[str(small).replace("small-", "")] > 0.9999
