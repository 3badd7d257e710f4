import asyncio
import json
import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import takewhile

import numpy as np
import pytest
import zxingcpp

from tests.support.faults import wait_until
from tests.support.pictures import write_photo
from tests.web.serving import Client


@pytest.mark.parametrize(("number", "options"), [(signal.SIGINT, []), (signal.SIGTERM, ["--json"])])
def test_the_command_prints_its_address_first_and_stops_cleanly(run, library, number, options):
    process = run.start("serve", "--port", 0, "--index", library.index.folder, *options)
    line = process.stdout.readline()
    address = json.loads(line)["address"] if options else line.removesuffix("\n")
    assert re.fullmatch(r"http://127\.0\.0\.1:\d+/\?token=[\w-]{32}", address)
    site = Client(address)
    (hit,) = site.search(text="a cat", top=1)
    assert site.request(f"/v1/photos/{hit['id']}").status == 200
    unfinished = site.connect()
    unfinished.request("POST", "/v1/embed", headers=site.headers | {"Content-Length": "1000"})

    os.killpg(process.pid, number)
    stdout, stderr = process.communicate()  # Returns only when no decoder is left holding the pipes.
    unfinished.close()
    assert (process.returncode, stdout) == (128 + number, "")
    assert stderr == "Open this address in your browser. Ctrl-C stops the server.\n"


def test_a_port_in_use_and_a_bad_host_each_get_a_sentence(run, library, site):
    serve = ("serve", "--index", library.index.folder)
    assert f"Port {site.port} is in use" in run(*serve, "--port", site.port, expect=1).stderr
    assert "not a port" in run(*serve, "--port", 70_000, expect=2).stderr
    assert "not a host" in run(*serve, "--host", "localhost:80", expect=2).stderr


def test_serving_works_inside_an_event_loop_and_frees_its_port(library):
    seen = []

    def ready(address):
        site = Client(address)
        seen.append((site.port, site.json("/api/status")["indexed"]))
        raise InterruptedError

    async def notebook_cell(port):
        with pytest.raises(InterruptedError):
            library.index.serve(port=port, ready=ready)

    with ThreadPoolExecutor() as thread:
        thread.submit(asyncio.run, notebook_cell(0)).result()
        thread.submit(asyncio.run, notebook_cell(seen[0][0])).result()
    assert seen == [(seen[0][0], 135)] * 2


def test_an_interrupted_script_can_serve_again_on_the_same_port(library):
    script = """if True:
        import signal, sys, indexer
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job starts with it ignored.
        for _ in range(2):
            try:
                port = int(input())
                indexer.Index(sys.argv[1]).serve(port=port, ready=lambda address: print(address, flush=True))
            except KeyboardInterrupt:
                pass
    """
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        [sys.executable, "-c", script, library.index.folder], text=True, **pipes
    ) as process:
        try:
            port = 0
            for _ in range(2):
                print(port, file=process.stdin, flush=True)
                site = Client(process.stdout.readline().strip())
                assert len(site.search(text="a cat")) == 10
                port = site.port
                process.send_signal(signal.SIGINT)
            assert (process.stderr.read(), process.wait()) == ("", 0)
        finally:
            process.kill()


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_shared_address_as_a_qr_code_too(run, library):
    screen, terminal = os.openpty()
    host = "127.1"  # It counts as shared, as any name does, and is still loopback.
    process = run.start(
        "serve", "--port", 0, "--host", host, "--index", library.index.folder, stderr=terminal
    )
    os.close(terminal)
    with open(screen, encoding="utf-8") as lines:
        drawn = [
            re.sub(r"\x1b\[[\d;]*m|\n", "", line) for line in takewhile(lambda s: "Whoever" not in s, lines)
        ]
    rows = [[255 * (cell in light) for cell in line] for line in drawn for light in ("█▀", "█▄")]
    (code,) = zxingcpp.read_barcodes(np.kron(rows, np.ones((4, 4))).astype(np.uint8))
    assert code.text == process.stdout.readline().strip()
    assert "?token=" in code.text


def test_with_watch_one_command_builds_serves_follows_and_shows_in_the_status(run, photos):
    def found():
        answer = site.request("/v1/search", text="a dog")
        return answer.status == 200 and {hit["path"] for hit in json.loads(answer.body)["hits"]}

    first = write_photo(photos / "first.jpg", 1)
    assert "--watch" in run("serve", photos, expect=2).stderr
    assert run("serve", "--watch", "--port", 0, expect=1).stdout == ""  # It knows no folder yet.
    server = run.start("serve", "--watch", photos, "--port", 0)
    site = Client(server.stdout.readline().strip())
    wait_until(lambda: found() == {str(first)})
    second = write_photo(photos / "second.jpg", 2)
    wait_until(lambda: found() == {str(first), str(second)})
    assert site.json("/v1/status")["watching"] and run.json("status")["watching"]
    assert "Watch  running" in run("status").stdout
    server.terminate()
    assert (server.communicate()[0], server.returncode) == ("", 143)
    assert not run.json("status")["watching"]
    assert run.json("check")["ok"]
