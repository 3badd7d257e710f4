"""Every command, flag, JSON key, exit status and route of 0.1.0."""

import base64
import contextlib
import http.client
import json
import os
import re
import signal
from urllib.parse import urlencode, urlsplit

import pytest

from tests.release import library
from tests.release.compare import assert_holds
from tests.support.faults import Poison, wait_until


def test_build_takes_every_flag_and_strict_exits_3(finished, model):
    flags = "--device cpu --workers 1 --batch-size 4 --memory 2G --file-timeout 30 --exclude drafts"
    flags += " --exclude 8.png --include-hidden --prune --strict --verbose --index index"
    elsewhere = {"INDEXER_INDEX": "/nowhere"}
    report = finished.run.json(
        "build", "home", "--model", model, *flags.split(), cwd=finished.base, env=elsewhere, expect=3
    )
    stages = dict.fromkeys(("scan", "read", "decode", "encode", "commit"), float)
    assert_holds(report, {"encoded": 0, "reused": 0, "removed": 1, "newly_quarantined": 0, "kept": 0})
    assert_holds(report, {"skipped": 2, "unreadable_folders": 0, "seconds": float, "stage_seconds": stages})
    assert_holds(report["skipped_by_reason"], {"other-type": 1, "excluded": 1})
    assert report["status"].keys() >= finished.answers["status"].keys()
    assert_holds(report["status"]["roots"][1], {"exclude": ["drafts", "8.png"], "include_hidden": True})
    # An unknown flag is refused even beside -h.
    finished.run("build", "--cluster", "ADDRESS", "--full-quality", "--no-include-hidden", "-v", "-h")
    finished.run("build", "--no-such-flag", "-h", expect=2)


def test_search_takes_every_flag(finished):
    run, searches = finished.run, finished.answers["searches"]
    for name in ("terms", "like", "dates"):
        assert_holds(run.json("search", *searches[name][0]), searches[name][1], name)
    words, hits = searches["folder"]
    paths = [hit["path"] for hit in hits]
    floor, sheet = hits[2]["score"] - 1e-4, finished.base / "sheet.png"
    listed = run("search", *words, "--paths", f"--min-score={floor}", "--sheet", sheet)
    assert listed.stdout.splitlines() == paths[:3] and sheet.read_bytes().startswith(b"\x89PNG")
    assert run("search", "a", "tree", *words[1:], "-0", "-n", 2).stdout == f"{paths[0]}\0{paths[1]}\0"
    assert paths[0] in run("search", *words, "--top", 1, "--preview").stdout


def test_the_other_commands(finished, model):
    base, answers = finished.base, finished.answers

    def run(*words, **options):
        return finished.run(*words, "--index", base / "index", env={"INDEXER_INDEX": "/nowhere"}, **options)

    def answer(*words):
        return json.loads(run(*words, "--json").stdout)

    assert re.fullmatch(r"indexer \d+\.\d+\S*\n", finished.run("--version").stdout)
    assert_holds(answer("status"), answers["status"])
    assert_holds(answer("duplicates", "--min-score", 0.5), answers["duplicates"])
    expected = {"format": "npz", "files": [f"{base}/out"], "rows": 25, "dimensions": 64, "model": model}
    assert_holds(answer("export", base / "out", "--format", "npz"), expected)
    assert library.exported(base / "out") == answers["export"]
    for format in ("faiss", "clip-retrieval"):
        assert answer("export", base / format, "--format", format)["format"] == format
    assert_holds(answer("quarantine", "list"), answers["quarantine"])
    assert run("quarantine", "list", "--reason", "corrupt", "--paths").stdout == f"{base}/home/cut.png\n"
    assert run("quarantine", "list", "--reason", "manual", "-0").stdout == f"{base}/work/late/private.png\0"
    run("check", "--repair", "--sample", 0)  # Writes the segments that the migration dropped.
    min((base / "index/segments").iterdir()).unlink()
    assert_holds(json.loads(run("check", "--json", expect=1).stdout), {"ok": False, "problems": [str]})
    assert_holds(answer("check", "--repair"), {"ok": True, "problems": [], "repaired": [str]})
    assert_holds(answer("quarantine", "add", base / "home/3.png", base / "home/4.png"), {"added": 2})
    assert_holds(answer("quarantine", "release", base / "home/3.png", "--reason", "manual"), {"released": 1})
    assert_holds(answer("quarantine", "release", "--all"), {"released": 1})
    assert_holds(answer("forget", base / "drive"), {"removed": 3})


@pytest.mark.parametrize(
    ("words", "code", "exit_status"),
    [
        ("status --index none", "no-index", 1),
        ("status --index damaged", "storage", 1),
        ("build missing", "path", 1),
        ("build --model local-dir:missing", "model", 1),
        ("build --device cuda:63", "device", 1),
        ("build --memory 1M", "resources", 1),
        ("build --workers 0", "usage", 2),
    ],
)
def test_a_failure_keeps_its_code_and_exit_status(finished, words, code, exit_status):
    library.write(finished.base, {"damaged/index.db": b"not SQLite" * 100, "home/new.png": library.png(99)})
    failure = finished.run.json(*words.split(), cwd=finished.base, expect=exit_status)
    assert_holds(failure, {"error": code, "message": str})


def test_a_second_writer_exits_75_and_a_stopped_build_143(finished):
    library.write(finished.base, {"home/new.png": library.png(99)})
    with Poison(finished.base / "home/new.png") as trap:
        build = finished.run.start("build", "--json")
        wait_until(lambda: trap.fired)
        assert finished.index.status().building
        assert finished.run.json("build", expect=75)["error"] == "busy"
        build.terminate()
        assert_holds(json.loads(build.communicate()[0]), {"error": "stopped", "message": str})
    assert build.returncode == 143


def test_the_page_keeps_its_routes_and_ctrl_c_exits_130(finished):
    base, answers = finished.base, finished.answers
    server = finished.run.start(
        "serve", "--port", 0, "--host", "127.0.0.1", "--index", base / "index", "--json"
    )
    address = urlsplit(json.loads(server.stdout.readline())["address"])
    port = address.port

    def fetch(route, parameters=(), body=None, expect=200):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            connection.request(
                "POST" if body else "GET", f"{route}?{address.query}&{urlencode(parameters)}", body
            )
            response = connection.getresponse()
            assert response.status == expect, route
            kind, content = response.headers.get_content_type(), response.read()
        return json.loads(content) if kind == "application/json" else kind

    def hits(parameters):
        found = fetch("/v1/search", {"top": 60} | parameters)
        dates_may_be_missing = ["facts" in notice for notice in found["notices"]]  # Until its next build.
        assert dates_may_be_missing == [True] * ("since" in parameters)
        return found["hits"]

    assert (fetch("/"), fetch("/static/logo.svg")) == ("text/html", "image/svg+xml")
    assert_holds(fetch("/v1/status"), answers["status"])
    text, terms, like, folder, dates = (found for _, found in answers["searches"].values())
    assert_holds(hits({"text": "a dog on a beach", "top": 3, "offset": 1}), text[1:4])
    assert_holds(hits({"text": "a dog on a beach", "min_score": text[1]["score"] - 1e-4}), text[:2])
    assert_holds(hits({"text": "a cat::2", "add": "snow", "not": "a car", "top": 5}), terms)
    assert_holds(hits({"text": "a tree", "in": base / "work"}), folder)
    assert_holds(hits({"text": "a tree", "since": "2019-06", "until": "2024", "sort": "date"}), dates)
    assert_holds(hits({"like_id": like[0]["id"], "top": 5}), like)
    body = json.dumps({"like": base64.b64encode(library.png(1)).decode(), "top": 5})
    assert_holds(fetch("/v1/search", body=body)["hits"], like)
    assert fetch("/api/window")["total"] == len(text)
    folders = fetch("/api/folders", {"words": base / "home/20"})["folders"]
    assert folders == [f"{base}/home/2019", f"{base}/home/2024"]
    assert_holds(fetch("/v1/quarantine"), answers["quarantine"])
    assert len(fetch("/v1/quarantine", {"reason": "corrupt"})) == 1
    for size in (320, 800, 1600, 2560):
        assert fetch(f"/v1/photos/{like[0]['id']}", {"size": size}) == "image/jpeg"
    assert_holds(fetch("/v1/photos/10000", expect=404), {"error": "path", "message": str})
    assert_holds(fetch("/v1/search", {"top": "many"}, expect=400), {"error": "usage", "message": str})
    os.killpg(server.pid, signal.SIGINT)
    assert server.wait() == 130
