"""/v1, held to the commands and to its own description."""

import base64
import contextlib
import importlib
import io
import json
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import indexer
from indexer.web.exchange import BODY_BYTES
from tests.support.pictures import write_photos
from tests.web.serving import served

MB = 1 << 20


def paths(hits):
    return [hit["path"] for hit in hits]


def test_each_route_gives_what_its_command_gives(site, library, run):
    def command(*arguments):
        return run.json(*arguments, "--index", library.index.folder)

    expected = command("search", "cat::2", "--add", "snow", "--not", "dog", "--not", "car", "-n", 7)
    asked = {"text": "cat::2", "add": "snow", "not": ["dog", "car"], "top": 7}
    assert (
        site.post("/v1/search", **asked)
        == site.json("/v1/search", **asked)
        == {"hits": expected, "notices": []}
    )
    assert site.search(**asked | {"top": 2, "offset": 3, "since": None}) == expected[3:5]
    assert site.json("/v1/status") == command("status")
    assert site.json("/v1/facets", until=2011) == command("facets", "--until", 2011)
    assert site.json("/v1/quarantine") == command("quarantine", "list")
    assert site.json("/v1/quarantine", reason="manual") == command("quarantine", "list", "--reason", "manual")


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_the_manuals_requests_are_answered(album, tmp_path):
    manual = (Path(__file__).parents[2] / "docs/http.md").read_text()
    commands = [line for line in manual.splitlines() if line.startswith("curl ")]
    with served(album.index, "nas.test") as site:
        environment = {"PATH": os.environ["PATH"], "TOKEN": site.token}
        first, second, _ = (
            subprocess.check_output(
                command.replace(":8765", f":{site.port}"), shell=True, env=environment, cwd=tmp_path
            )
            for command in commands
        )
    assert [hit["place"] for hit in json.loads(first)["hits"]] == ["Arezzo, Tuscany, Italy"] * 3
    assert "No photo has the keyword holiday" in json.loads(second)["notices"][0]
    assert (tmp_path / "12.jpg").read_bytes() == album.index.thumbnail(12, size=800)


def test_an_outside_validator_accepts_the_description_and_the_answers_keep_to_it(album_site, album):
    from openapi_schema_validator import OAS31Validator
    from openapi_spec_validator import validate

    validate(description := album_site.json("/v1/openapi.json"))
    for route, answer in (
        ("/v1/search", album_site.post("/v1/search", text="a dog", top=200, stack=True)),
        ("/v1/embed", album_site.post("/v1/embed", texts=["a", "b"])),
        *((route, album_site.json(route)) for route in ("/v1/status", "/v1/facets", "/v1/quarantine")),
    ):
        operation = next(iter(description["paths"][route].values()))
        schema = operation["responses"]["200"]["content"]["application/json"]["schema"]
        validator = OAS31Validator(schema | {"components": description["components"]})
        assert answer and list(validator.iter_errors(answer)) == []
        assert not validator.is_valid({"hits": [{}]})


def test_a_client_generated_from_the_description_drives_every_route(library, run, tmp_path, monkeypatch):
    def call(name, **arguments):
        module = importlib.import_module(f"generated.api.default.{name}")
        answer = module.sync_detailed(client=client, **arguments)
        assert answer.status_code == 200, answer.content
        return answer.parsed

    def search(**values):
        return call("search", body=models.SearchRequest(**values)).to_dict()["hits"]

    def command(*arguments):
        return run.json("search", *arguments, "--index", library.index.folder)

    with served(library.index, "nas.test") as site:
        (tmp_path / "openapi.json").write_bytes(site.request("/v1/openapi.json").body)
        as_bytes = {"image/jpeg": "application/octet-stream"}  # The generator knows no other binary type.
        (tmp_path / "config.json").write_text(
            json.dumps({"post_hooks": [], "content_type_overrides": as_bytes})
        )
        options = (
            "--path openapi.json --config config.json --meta none --output-path generated --fail-on-warning"
        )
        subprocess.run(
            [sys.executable, "-m", "openapi_python_client", "generate", *options.split()],
            cwd=tmp_path,
            check=True,
        )
        monkeypatch.syspath_prepend(tmp_path)
        models = importlib.import_module("generated.models")
        client = importlib.import_module("generated").AuthenticatedClient(
            f"http://127.0.0.1:{site.port}", site.token, httpx_args={"trust_env": False}
        )
        picture = base64.b64encode(library.old[1].read_bytes()).decode()
        assert search(text="a dog", until=2011) == command("a dog", "--until", 2011)
        alike = command("--like", library.old[1])
        assert search(like=picture) == alike
        embedded = call("embed", body=models.EmbedRequest(images=[picture]))
        assert embedded.model == call("status").model
        by_vector = call("search_by_address", vector=embedded.vectors[0]).to_dict()["hits"]
        for hits in (by_vector, search(vector=embedded.vectors[0]), search(like_id=alike[0]["id"])):
            assert paths(hits) == paths(alike)
            assert [hit["score"] for hit in hits] == pytest.approx([hit["score"] for hit in alike], abs=1e-5)
        assert call("facets", in_=[str(library.old[0].parent)]).photos == 3
        assert [file.reason for file in call("quarantine")] == ["corrupt", "manual"]
        jpeg = importlib.import_module("generated.api.default.photos").sync_detailed(
            alike[0]["id"], client=client
        )
        assert jpeg.content == library.index.thumbnail(alike[0]["id"])
        client.get_httpx_client().close()


@pytest.mark.parametrize("name", ["query", "q", "text_", "in_", "sheet", "copy_to", "link_to", "self"])
def test_an_unknown_name_or_one_that_would_write_a_file_is_refused_by_name(site, tmp_path, name):
    values = {"text": "a dog", name: str(tmp_path / "out.jpg")}
    for answer in (
        site.post("/v1/search", expect=400, **values),
        site.json("/v1/search", expect=400, **values),
    ):
        assert answer.keys() == {"error", "message"} and repr(name) in answer["message"]
    assert repr(name) in site.json("/v1/status", expect=400, **{name: 1})["message"]
    assert list(tmp_path.iterdir()) == []


def test_no_request_reads_a_file_that_it_names(site, library):
    for value in (str(library.old[0]), "/etc/passwd1"):  # The second is base64 too.
        for route, name in (("/v1/search", "like"), ("/v1/embed", "images")):
            answer = site.request(route, method="POST", body=json.dumps({name: value}))
            assert answer.status in (400, 404) and value not in answer.body.decode()


def test_a_folder_that_is_not_indexed_gets_one_answer_whether_it_is_on_the_server_or_not(
    site, library, tmp_path
):
    (link := tmp_path / "link").symlink_to(library.root)
    for route in ("/v1/search", "/v1/facets", "/api/window", "/api/duplicates"):
        messages = {
            site.json(route, expect=404, **{"in": folder})["message"].replace(str(folder), "")
            for folder in (tmp_path, tmp_path / "absent", link)
        }
        assert len(messages) == 1
    for folder in (".", "~", "many", "", f"{library.root}/../index"):
        assert "whole path" in site.search(expect=400, **{"in": folder})["message"]
    for folder in (library.root.parent, library.root, f"{library.root}/old trip/"):
        assert site.search(**{"in": folder})


@pytest.mark.parametrize(
    ("values", "name"),
    [({"top": 0}, "top"), ({"min_score": 2}, "min_score"), ({"words": "x" * 20_000}, "words"), ({}, "like")],
    ids=lambda value: str(value)[:12],
)
def test_a_message_has_the_requests_names_and_not_the_commands_flags(site, values, name):
    message = site.search(expect=400, **values)["message"]
    assert repr(name) in message and "--" not in message


def test_a_wrong_route_or_method_leads_to_the_description(site):
    for route, status in (("/v1", 404), ("/v1/search/", 404), ("/v1/embed", 405)):
        assert "/v1/openapi.json" in site.json(route, expect=status)["message"]


def test_a_body_takes_any_whole_number_and_no_name_twice(site):
    assert len(site.search(text="cat", top=3.0)) == 3
    twice = b'{"tag": "a", "tag": "b"}'
    assert "'tag' twice" in site.json("/v1/search", method="POST", body=twice, expect=400)["message"]


@pytest.mark.parametrize(
    "values",
    [
        {"top": 0},
        {"top": 30_001},
        {"top": "²"},
        {"top": [1, 2]},
        {"offset": -1},
        {"offset": 10**30},
        {"like_id": "x"},
        {"min_score": float("nan")},
        {"min_score": "high"},
        {"stack": "perhaps"},
        {"since": "last week"},
        {"sort": "size"},
        {"in": "a\0b"},
        {"not": "cat"},
        {"add": "x" * 10_001},
        {"vector": [1, 2]},
        {"vector": "up"},
    ],
    ids=lambda values: str(values)[:30],
)
def test_a_bad_value_gets_a_sentence_in_a_body_and_in_an_address(site, values):
    for ask in (site.post, site.json):
        answer = ask("/v1/search", text="cat", expect=400, **values)
        assert answer["error"] == "usage" and " " in answer["message"]


@pytest.mark.parametrize(
    "body", [b"{", b"[]", b"\xff", b"[" * 100_000, b'{"vector": [' + b"0," * 1_000_001], ids=len
)
def test_a_bad_body_gets_a_sentence(site, body):
    assert "body" in site.json("/v1/search", method="POST", body=body, expect=400)["message"]


SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=6)


@settings(max_examples=150)
@given(st.data())
def test_no_value_of_any_name_is_a_failure_of_the_server(site, data):
    names = site.json("/v1/openapi.json")["components"]["schemas"]["SearchRequest"]["properties"]
    value = SCALARS | st.lists(SCALARS | st.lists(SCALARS, max_size=1), max_size=3) | st.just({"a": 1})
    body = {"text": "cat"} | data.draw(st.dictionaries(st.sampled_from(sorted(names)), value, max_size=2))
    assert site.request("/v1/search", method="POST", body=json.dumps(body)).status in (200, 400, 404)


@pytest.mark.parametrize("text", ["'; DROP TABLE files; --", "<b>&amp;</b>", "🐈 café", "a\0b", "caf\udce9"])
def test_any_text_is_only_a_query(site, text):
    found = site.search(text=text, top=3)
    assert len(found) == 3
    assert site.json("/v1/search", text=text, top=3)["hits"] == found


def test_a_name_that_is_not_utf8_goes_there_and_back(site, library):
    folder = str(library.latin.parent)
    assert folder in site.json("/api/folders")["folders"]
    for ask in (site.post, site.json):
        assert paths(ask("/v1/search", **{"in": folder})["hits"]) == [str(library.latin)]


def test_a_photo_is_served_as_a_jpeg_of_the_size_asked_for(site, library):
    route = f"/v1/photos/{library.index.show(library.hostile).id}"
    for size, expected in ((320, (320, 240)), (800, (800, 600))):
        answer = site.request(route, size=size)
        with Image.open(io.BytesIO(answer.body)) as image:
            assert (image.format, image.size) == ("JPEG", expected)
    again = site.request(route, size=800, headers={"If-None-Match": answer.headers["ETag"]})
    assert (again.status, again.body) == (304, b"")
    assert site.request(route, size=10_000).status == 400


def test_only_indexed_files_are_served_and_only_by_id(site, library):
    for path in (
        f"/v1/photos/{library.kept_out_id}",
        "/v1/photos/999999",
        "/v1/photos/-1",
        f"/v1/photos/{library.root}/private.jpg",
        "/v1/photos/..%2fprivate.jpg",
        "/static/../app.py",
        "/static/..%2fapp.py",
        f"{library.root}/private.jpg",
    ):
        assert site.json(path, expect=404)["error"] == "path"
    assert site.json(f"/v1/photos/{'9' * 5000}", expect=400)["error"] == "usage"


def test_a_huge_body_is_refused_before_any_of_it_is_sent(site):
    headers = {"Content-Length": str(BODY_BYTES + 1)}
    assert site.json("/v1/embed", method="POST", headers=headers, expect=413)["error"] == "too-large"
    assert f"{BODY_BYTES:,} bytes" in site.json("/v1/openapi.json")["info"]["description"]


def test_a_body_of_no_stated_length_is_refused_at_the_limit(site):
    with contextlib.closing(site.connect()) as connection:
        connection.request("POST", "/v1/embed", headers={"Transfer-Encoding": "chunked"})
        for _ in range(BODY_BYTES // MB + 1):  # The closing chunk never comes.
            connection.send(b"%x\r\n%b\r\n" % (MB, bytes(MB)))
        assert connection.getresponse().status == 413


def test_eight_clients_during_a_build_see_no_error(photos, built):
    def ask(number):
        rounds = 0
        while not rounds or not build.done():
            (hit,) = site.search(text=f"client {number}, round {rounds}", top=1)
            site.search(like=picture) if number % 2 else site.post("/v1/embed", texts="a dog")
            assert site.request(f"/v1/photos/{hit['id']}").status == 200
            site.json(["/v1/status", "/v1/facets", "/v1/quarantine", "/api/window"][number % 4])
            rounds += 1

    picture = write_photos(photos, 3)[0].read_bytes()
    with served(built()) as site, ThreadPoolExecutor(9) as threads:
        write_photos(photos, 100, first_seed=10)
        build = threads.submit(built)
        list(threads.map(ask, range(8)))
        assert build.result().status().indexed == site.json("/v1/status")["indexed"] == 103


def test_stuck_thumbnails_hold_up_no_search(library):
    begun, freed = threading.Semaphore(0), threading.Event()

    class SlowDisk(indexer.Index):
        def thumbnail(self, *arguments, **options):
            begun.release()
            freed.wait()
            return super().thumbnail(*arguments, **options)

    with served(SlowDisk(library.index.folder)) as site, ThreadPoolExecutor(50) as clients:
        try:
            stuck = [
                clients.submit(site.request, f"/v1/photos/{hit['id']}")
                for hit in site.search(text="a", top=50)
            ]
            assert all(begun.acquire(timeout=60) for _ in range(6))
            assert len(site.search(text="cat")) == 10
            assert site.json("/api/status")["indexed"] == 135
            assert not any(request.done() for request in stuck)
        finally:
            freed.set()
        assert {request.result().status for request in stuck} == {200}


def test_the_page_gets_a_message_with_its_options_and_commands_as_data(site, library):
    headers = {"X-Indexer": "page"}
    refusal = site.search(since="June", expect=400, headers=headers)
    assert refusal["parts"][0] == {"text": "--since", "option": "--since"}
    assert "".join(part["text"] for part in refusal["parts"]) == refusal["message"]
    answer, folder = site.post("/v1/search", headers=headers, words="bill"), str(library.index.folder)
    assert answer["notice_parts"][0][-1]["command"] == ["build", "--ocr", "--index", folder]
    assert answer["notices"][0].endswith(f"indexer build --ocr --index {folder}")
