"""A stop signal ends a command, whoever reads its output, and a stopped build says how far it got."""

import contextlib
import json
import os
import signal
import socket
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from indexer import Index, Progress
from indexer.cli import progress
from tests.support.faults import Poison, wait_until
from tests.support.pictures import write_photos

pytestmark = pytest.mark.cold

needs_linux = pytest.mark.skipif(not Path("/proc/self/wchan").exists(), reason="looks into /proc")


@pytest.fixture
def full_pipe():
    reading, writing = os.pipe()
    os.set_blocking(writing, False)
    with contextlib.suppress(BlockingIOError):
        while True:
            os.write(writing, bytes(4096))
    os.set_blocking(writing, True)
    yield writing
    os.close(reading)
    os.close(writing)


def is_stuck(process):
    with contextlib.suppress(OSError):
        return any("pipe_w" in path.read_text() for path in Path(f"/proc/{process.pid}/task").glob("*/wchan"))


@needs_linux
def test_a_stream_that_nobody_reads_does_not_outlast_a_stop(run, photos, full_pipe):
    write_photos(photos, 2)
    run("build", photos)
    server = run.start("serve", "--port", 0, stderr=full_pipe)
    stuck = {
        run.start("build", stderr=full_pipe): signal.SIGTERM,
        run.start("status", "--json", stdout=full_pipe): signal.SIGINT,
        run.start("forget", "--no-such-option", stderr=full_pipe): signal.SIGTERM,
        server: signal.SIGTERM,
    }
    wait_until(lambda: all(map(is_stuck, stuck)))
    address = urlsplit(server.stdout.readline().strip())
    with socket.create_connection((address.hostname, address.port)) as client:
        client.sendall(b"not HTTP\r\n\r\n")  # Its warning makes a second thread wait for the stream.
        for process, number in stuck.items():
            process.send_signal(number)
        assert [process.wait(60) for process in stuck] == [128 + number for number in stuck.values()]
    assert Index(run.index).check().ok


def test_a_stopped_build_gives_its_counts(run, photos):
    paths = write_photos(photos, 4)
    with Poison(paths[-1]) as gate:
        process = run.start("build", photos, "--workers", 1, "--json")
        wait_until(lambda: gate.fired)
        process.terminate()
        answer = json.loads(process.communicate()[0])
    assert (process.returncode, answer["error"]) == (143, "stopped") and "saved" in answer["message"]
    assert answer["status"] == run.json("status") and answer["status"]["pending"] > 0
    assert 0 <= answer["done"] <= answer["total"] <= 4


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_gives_no_share_or_time_left_until_the_total_is_known(capsys, monkeypatch, is_terminal):
    monkeypatch.setattr("sys.stderr.isatty", lambda: is_terminal)
    monkeypatch.setattr(progress, "_PLAIN_LINE_SECONDS", 0)
    with contextlib.closing(progress.ProgressDisplay()) as display:
        display(Progress(done=5, total=5, quarantined=0, scanning=True))
        early = capsys.readouterr().err
        display(Progress(done=6, total=12, quarantined=0, scanning=False))
        late = capsys.readouterr().err
    assert "5 done of 5 found so far" in early and "%" not in early and "left" not in early
    assert "6/12" in late and "so far" not in late
