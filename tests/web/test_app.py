import contextlib
import io
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import indexer
from indexer.report.units import MB
from indexer.web.caches import UPLOAD_BYTES
from indexer.web.exchange import Parameters
from tests.web.serving import served


def paths(hits):
    return [hit["path"] for hit in hits]


def upload(site, data):
    return site.json("/api/uploads", method="POST", body=data)["upload"]


def test_a_search_gives_what_the_index_gives(site, library):
    expected = library.index.search("cat::2", add=["snow"], not_=["dog", "car"], top=7)
    found = site.search(q="cat::2", add="snow", top=7, **{"not": ["dog", "car"]})
    assert paths(found) == [str(hit.path) for hit in expected]
    least = (found[2]["score"] + found[3]["score"]) / 2
    assert site.search(q="cat::2", add="snow", min_score=least, **{"not": ["dog", "car"]}) == found[:3]


@pytest.mark.parametrize("text", ["", "a cat"])
def test_pages_hold_every_photo_once(site, text):
    found = [path for offset in (0, 60, 120, 180) for path in paths(site.search(q=text, offset=offset))]
    assert len(found) == len(set(found)) == 135


@pytest.mark.parametrize("text", ["", "a cat"])
def test_folders_and_dates_narrow_a_search(site, library, text):
    old = {str(path) for path in library.old}
    assert set(paths(site.search(q=text, **{"in": library.root / "old trip"}))) == old
    assert set(paths(site.search(q=text, since="2011-06", until="2011"))) == old


def test_a_name_that_is_not_utf8_goes_there_and_back(site, library):
    folder = str(library.latin.parent)
    assert folder in site.json("/api/folder-search")["folders"]
    assert paths(site.search(**{"in": folder})) == [str(library.latin)]


@given(st.binary(min_size=1, max_size=40).filter(lambda name: b"\0" not in name and name.strip(b" ")))
def test_any_folder_name_survives_the_query_string(name):
    assert os.fsencode(Parameters(urlencode({"in": name}).encode()).path("in")) == name


@pytest.mark.parametrize(
    "values",
    [
        {"top": "0"},
        {"top": "501"},
        {"top": "²"},
        {"offset": "-1"},
        {"offset": "9" * 30},
        {"like": "/etc/passwd"},
        {"like": "9" * 19},
        {"min_score": "nan"},
        {"min_score": "high"},
        {"since": "last week"},
        {"sort": "size"},
        {"in": "a\0b"},
        {"not": "cat"},
        {"add": "x" * 5000},
        {"add": ["x"] * 40},
    ],
    ids=lambda values: str(values)[:30],
)
def test_a_bad_query_gets_a_sentence(site, values):
    answer = site.search(q="cat", expect=400, **values)
    assert answer["error"] == "usage"
    assert " " in answer["message"]


@pytest.mark.parametrize("text", ["'; DROP TABLE files; --", "<b>&amp;</b>", "🐈 café", "a\0b", "caf\udce9"])
def test_any_text_is_only_a_query(site, text):
    assert len(site.search(q=text, top=3)) == 3


def test_a_photo_is_served_as_a_jpeg_of_the_size_asked_for(site, library):
    (hit,) = [hit for hit in site.search(top=500) if hit["path"] == str(library.hostile)]
    for size, expected in ((320, (320, 240)), (800, (800, 600))):
        answer = site.request(f"/photos/{hit['id']}", size=size)
        with Image.open(io.BytesIO(answer.body)) as image:
            assert (image.format, image.size) == ("JPEG", expected)
    again = site.request(f"/photos/{hit['id']}", size=800, headers={"If-None-Match": answer.headers["ETag"]})
    assert (again.status, again.body) == (304, b"")
    assert site.request(f"/photos/{hit['id']}", size=401).status == 400


def test_only_indexed_files_are_served_and_only_by_id(site, library):
    for path in (
        f"/photos/{library.kept_out_id}",
        "/photos/999999",
        "/photos/-1",
        f"/photos/{'9' * 5000}",
        f"/photos/{library.root}/private.jpg",
        "/photos/..%2fprivate.jpg",
        "/static/../app.py",
        "/static/..%2fapp.py",
        f"{library.root}/private.jpg",
    ):
        assert site.json(path, expect=404)["error"] == "path"


def test_an_upload_finds_its_own_photo(site, library):
    key = upload(site, library.old[1].read_bytes())
    assert paths(site.search(upload=key, top=1)) == [str(library.old[1])]


def test_an_upload_that_is_empty_broken_or_forgotten_gets_a_sentence(site):
    assert "empty" in site.json("/api/uploads", method="POST", body=b"", expect=400)["message"]
    assert site.request("/api/search", upload=upload(site, b"not a picture")).status in (400, 404)
    assert "no longer kept" in site.search(upload="0123", expect=404)["message"]


def test_a_huge_upload_is_refused_before_any_of_it_is_sent(site):
    headers = {"Content-Length": str(UPLOAD_BYTES + 1)}
    assert site.json("/api/uploads", method="POST", headers=headers, expect=413)["error"] == "too-large"


def test_an_upload_of_no_stated_length_is_refused_at_the_limit(site):
    with contextlib.closing(site.connect()) as connection:
        connection.request("POST", "/api/uploads", headers={"Transfer-Encoding": "chunked"})
        for _ in range(UPLOAD_BYTES // MB + 1):  # The closing chunk never comes.
            connection.send(b"%x\r\n%b\r\n" % (MB, bytes(MB)))
        assert connection.getresponse().status == 413


def test_old_uploads_give_way_to_new_ones(site, library):
    first = upload(site, library.old[0].read_bytes())
    for _ in range(128):
        upload(site, b"x")
    assert "no longer kept" in site.search(upload=first, expect=404)["message"]


def test_the_quarantine_is_counted_paged_and_filtered(site):
    first = site.json("/api/quarantine", top=1)
    assert (first["reasons"], first["total"], len(first["files"])) == ({"corrupt": 1, "manual": 1}, 2, 1)
    assert site.json("/api/quarantine", offset=1)["files"][0]["reason"] == "manual"
    assert [file["reason"] for file in site.json("/api/quarantine", reason="corrupt")["files"]] == ["corrupt"]


def test_stuck_thumbnails_hold_up_no_search(library):
    begun, freed = threading.Semaphore(0), threading.Event()

    class SlowDisk(indexer.Index):
        def thumbnail(self, *arguments, **options):
            begun.release()
            freed.wait()
            return super().thumbnail(*arguments, **options)

    with served(SlowDisk(library.index.folder)) as site, ThreadPoolExecutor(50) as clients:
        try:
            stuck = [clients.submit(site.request, f"/photos/{hit['id']}") for hit in site.search(top=50)]
            assert all(begun.acquire(timeout=60) for _ in range(6))
            assert len(site.search(q="cat")) == 60
            assert site.json("/api/status")["indexed"] == 135
            assert not any(request.done() for request in stuck)
        finally:
            freed.set()
        assert {request.result().status for request in stuck} == {200}


def test_a_message_comes_with_its_options_and_commands_as_data(site, library, tmp_path):
    refusal = site.search(since="June", expect=400)
    assert refusal["parts"][0] == {"text": "--since", "option": "--since"}
    assert "".join(part["text"] for part in refusal["parts"]) == refusal["message"]
    answer, folder = site.json(f"/api/search?in={tmp_path}"), str(library.index.folder)
    assert answer["notice_parts"][0][-1]["command"] == ["build", "FOLDER", "--index", folder]
    assert answer["notices"][0].endswith(f"indexer build FOLDER --index {folder}")
