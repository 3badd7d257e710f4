"""What `indexer build` prints, and how it exits."""

import contextlib
import fcntl
import os
import pty
import re
import struct
import termios

import indexer
from tests.support.pictures import write_photo, write_photos

REPORT = {"encoded", "reused", "removed", "newly_quarantined", "skipped", "unreadable_folders"}


def test_broken_files_are_quarantined_with_a_cause_and_fail_only_a_strict_build(run, photos):
    write_photos(photos, 2)
    (photos / "empty.jpg").touch()
    (photos / "page.jpg").write_text("<!DOCTYPE html><html>404</html>")
    (photos / "notes.txt").touch()

    done = run("build", photos, "-v")
    assert re.match(r"Done in [\d.]+ s: 2 encoded, 2 newly quarantined\.\nSkipped 1 file: 1 of", done.stdout)
    assert "indexer quarantine list\n" in done.stdout and "--index" not in done.stdout
    assert re.search(r"^Building with local-dir:.* on .* budget of", done.stderr, re.M)
    assert re.search(rf"\d+ ms, peak [1-9]\d*M  {photos}/00001.jpg", done.stderr)
    assert re.search(r"Where the time went.*scan.*read.*decode.*encode.*commit", done.stderr)
    empty, page = run.json("quarantine", "list")
    assert (empty["reason"], page["reason"]) == ("corrupt", "corrupt")
    assert "empty" in empty["detail"] and "web page" in page["detail"]

    report = run.json("build", "--strict", expect=3)
    assert {name: report[name] for name in REPORT} == dict.fromkeys(REPORT, 0) | {"skipped": 1}
    assert report["status"] == run.json("status") and report["status"]["quarantined"] == 2

    write_photo(photos / "empty.jpg", 0)
    (photos / "page.jpg").unlink()
    done = run("build", "--strict", "--index", run.index)
    assert "1 reused, 1 removed" in done.stdout and done.stdout.endswith(f" --index {run.index}\n")


def test_a_terminal_gets_a_bar_with_rate_time_left_and_the_quarantine_count(run, photos):
    write_photos(photos, 3)
    screen, terminal = pty.openpty()
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
    process = run.start("build", photos, "--json", stderr=terminal)
    os.close(terminal)
    shown = b""
    with open(screen, "rb", buffering=0) as reader, contextlib.suppress(OSError):
        while data := reader.read(4096):
            shown += data
    assert process.communicate()[0].startswith('{"encoded": 3,')
    assert re.search(r"3/3 \[[\d:]+<[\d:]+, +[\d.]+ files/s, 0 quarantined", shown.decode())


def test_a_folder_without_photos_is_said_to_be_so(run, photos):
    assert "No photos were found" in run("build", photos).stdout
    assert run("--version").stdout == f"indexer {indexer.__version__}\n"
