import base64
import contextlib
import io
import json
import os
import pty
import re
import shutil
import signal
import subprocess
from datetime import datetime
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from indexer.encode.query import TextEncoder
from indexer.models import find_model
from tests.support.command import EXECUTABLE, Command
from tests.support.faults import Poison, sending
from tests.support.pictures import picture, write_photo, write_photos

ODD = os.fsdecode(b"odd \xff\n\x1b[31m;'.jpg")
DATED = {"may": "2024:05:31 23:59:59", "june-1": "2024:06:01 00:00:00", "june-30": "2024:06:30 23:59:59"}
PLAIN_TERMINAL = dict.fromkeys(["TERM_PROGRAM", "LC_TERMINAL", "COLORTERM", "NO_COLOR"], "") | {
    "TERM": "xterm"
}


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    write_photos(folder / "many", 30)
    write_photos(folder / "many more", 3, first_seed=30)
    shutil.copy(folder / "many" / "00000.jpg", folder / "many more" / "copy.jpg")
    write_photo(folder / ODD, 40)
    os.utime(write_photo(folder / "dated" / "undated.jpg", 41), (0, datetime(2024, 6, 15).timestamp()))
    for seed, (name, taken) in enumerate(DATED.items(), start=42):
        exif = Image.Exif()
        exif.get_ifd(0x8769)[0x9003] = taken
        picture(seed).save(folder / "dated" / f"{name}.jpg", exif=exif)
    return folder


@pytest.fixture(scope="module")
def run(tmp_path_factory, photos, model):
    with Command(tmp_path_factory.mktemp("search") / "index", model) as command:
        for name in ("TMUX", "KITTY_WINDOW_ID", "SSH_CONNECTION"):
            command.environment.pop(name, None)
        command("build", photos)
        yield command


@pytest.fixture(scope="module")
def vectors(run):
    return run.vectors()


@pytest.fixture(scope="module")
def text(model):
    return lambda words: TextEncoder(find_model(model)).encode([words])[0]


def assert_ranked_by(query, hits, vectors, count=10):
    scores = {path: vector @ query / np.linalg.norm(query) for path, vector in vectors.items()}
    best = sorted(set(scores.values()), reverse=True)[:count]
    assert [hit["score"] for hit in hits] == pytest.approx(best, abs=2e-3)
    assert [scores[hit["path"]] for hit in hits] == pytest.approx(best, abs=2e-3)


def stems(hits):
    return [Path(hit["path"]).stem for hit in hits]


def on_a_terminal(run, *arguments, **environment):
    ours, theirs = pty.openpty()
    process = run.start(*arguments, stdout=theirs, env=PLAIN_TERMINAL | environment)
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as terminal, contextlib.suppress(OSError):
        while chunk := terminal.read(1 << 16):
            shown += chunk
    assert (process.communicate()[1], process.returncode) == ("", 0)
    return shown.decode()


def test_text_gives_the_ten_best_photos(run, vectors, text):
    assert_ranked_by(text("a red dog"), run.json("search", "a red dog"), vectors)


def test_words_need_no_quotes_and_top_sets_the_count(run, vectors, text):
    assert_ranked_by(text("a red dog"), run.json("search", "a", "red", "dog", "-n", 3), vectors, 3)


def test_every_kind_of_term_takes_a_weight(run, photos, vectors, text):
    one, two = (str(photos / "many" / name) for name in ("00001.jpg", "00002.jpg"))
    terms = ["cat::2", "--add", "snow", "--add", "night::0.5", "--not", "people::1.5", "--not", "cars"]
    hits = run.json("search", *terms, "--like", f"{one}::3", "--like", two)
    words = 2 * text("cat") + text("snow") + 0.5 * text("night") - 1.5 * text("people") - text("cars")
    assert_ranked_by(words + 3 * vectors[one] + vectors[two], hits, vectors)


def test_like_takes_a_picture_that_is_not_indexed_and_copies_are_one_hit(run, photos, tmp_path):
    write_photo(tmp_path / "query.png", 0, (300, 200))
    best, second = run.json("search", "--like", "query.png", "--top", 2, cwd=tmp_path)
    assert best["score"] > 0.98 > second["score"]
    assert {best["path"], *best["copies"]} == {f"{photos}/many/00000.jpg", f"{photos}/many more/copy.jpg"}
    assert (best["offline"], best["width"], best["height"], best["taken"]) == (False, 96, 64, None)


def test_in_applies_before_the_top(run, photos, vectors, text):
    inside = {path: vector for path, vector in vectors.items() if "/many more/" in path or "/dated/" in path}
    hits = run.json("search", "cat", "--in", "many more", "--in", photos / "dated", "-n", 8, cwd=photos)
    assert_ranked_by(text("cat"), hits, inside, 8)


def test_a_folder_that_no_build_has_seen_gets_a_notice(run, tmp_path):
    result = run("search", "cat", "--in", tmp_path, "--json")
    assert result.stdout == "[]\n"
    assert f"no photos in {tmp_path}" in result.stderr


def test_dates_are_inclusive_and_fall_back_on_the_mtime(run):
    hits = run.json("search", "cat", "--since", "2024-06", "--until", "2024-06", "--sort", "date")
    assert stems(hits) == ["june-30", "undated", "june-1"]
    assert hits[0]["taken"] == "2024-06-30T23:59:59"
    [line] = run("search", "cat", "--until", "2024-05-31", "--sort", "date").stdout.splitlines()
    assert re.fullmatch(r"[ -]0\.\d{3}  2024-05-31  /.*/may\.jpg", line)


def test_min_score_is_inclusive(run):
    hits = run.json("search", "cat")
    assert run.json("search", "cat", "--min-score", hits[3]["score"]) == hits[:4]
    nothing = run("search", "cat", "--min-score", 1)
    assert (nothing.stdout, nothing.stderr) == ("", "No photo matches.\n")


def test_names_are_exact_in_pipes_and_harmless_on_a_terminal(run, photos):
    query = ["search", "--like", photos / ODD, "-n", 1]
    assert run(*query, "-0").stdout == f"{photos / ODD}\0"
    assert run(*query, "--paths").stdout == f"{photos / ODD}\n"
    assert run.json(*query)[0]["path"] == str(photos / ODD)
    address, label = re.search(r"\x1b]8;;(.*?)\x1b\\(.*?)\x1b]8;;\x1b\\", on_a_terminal(run, *query)).groups()
    assert address == f"file://{photos}/odd%20%FF%0A%1B%5B31m%3B%27.jpg"
    assert label == f"{photos}/odd \\xff\\n\\x1b[31m;'.jpg"


def kitty_picture(shown):
    pieces = re.findall(r"\x1b_G([^;]*);([^\x1b]{0,4096})\x1b\\", shown)
    assert pieces[0][0].startswith("a=T,f=100")
    assert [options[-3:] for options, _ in pieces] == ["m=1"] * (len(pieces) - 1) + ["m=0"]
    return Image.open(io.BytesIO(base64.b64decode("".join(data for _, data in pieces))), formats=["PNG"])


def iterm_picture(shown):
    return Image.open(io.BytesIO(base64.b64decode(re.search(r"\x1b]1337;File=inline=1.*:(.*)\a", shown)[1])))


def block_picture(shown):
    def colour(code):
        kind, *numbers = map(int, code.split(";"))
        if kind == 2:
            return numbers
        if numbers[0] >= 232:
            return [8 + 10 * (numbers[0] - 232)] * 3
        return [(0, 95, 135, 175, 215, 255)[(numbers[0] - 16) // step % 6] for step in (36, 6, 1)]

    cell = r"\x1b\[38;(2;\d+;\d+;\d+|5;\d+);48;([\d;]+)m▀"
    lines = [cells for line in shown.splitlines() if (cells := re.findall(cell, line))]
    rows = [[colour(pair[half]) for pair in cells] for cells in lines for half in (0, 1)]
    return Image.fromarray(np.array(rows, np.uint8))


@pytest.mark.parametrize(
    ("environment", "read", "error"),
    [
        ({"TERM": "xterm-kitty"}, kitty_picture, 6),
        ({"TERM_PROGRAM": "iTerm.app"}, iterm_picture, 6),
        ({"COLORTERM": "truecolor", "TERM_PROGRAM": "iTerm.app", "TMUX": "on"}, block_picture, 6),
        ({}, block_picture, 16),
    ],
)
def test_a_preview_is_the_photo_in_the_terminals_own_protocol(run, photos, environment, read, error):
    query = ["search", "--like", photos / "many" / "00005.jpg", "-n", 1, "--preview"]
    shown = read(on_a_terminal(run, *query, **environment))
    assert shown.width / shown.height == pytest.approx(1.5, abs=0.05)
    assert np.abs(np.asarray(shown, int) - np.asarray(picture(5, shown.size), int)).mean() < error


@pytest.mark.parametrize("name", ["sheet.jpg", "sheet.png"])
def test_a_sheet_shows_the_hits_and_replaces_only_a_sheet(run, photos, tmp_path, name):
    run("search", "cat", "--sheet", tmp_path / name)
    run.json("search", "--like", photos / "many" / "00005.jpg", "-n", 3, "--sheet", tmp_path / name)
    with Image.open(tmp_path / name) as sheet:
        assert sheet.size == (3 * 332 + 12, 370)
        assert np.abs(np.asarray(sheet.crop((124, 140, 220, 204)), int) - np.asarray(picture(5))).mean() < 8
    before = write_photo(tmp_path / name, 1).read_bytes()
    assert "not an earlier sheet" in run("search", "cat", "--sheet", tmp_path / name, expect=1).stderr
    assert (tmp_path / name).read_bytes() == before


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ([], 2, "nothing to search for"),
        ([""], 2, "empty"),
        (["cat", "--not", "cat"], 2, "cancel"),
        (["cat", "--since", "June"], 2, "not a date"),
        (["cat", "--paths"], 2, "cannot be combined"),
        (["cat", "--preview"], 2, "cannot be combined"),
        (["cat", "--in", "absent"], 1, "not a folder"),
        (["cat", "--index", "absent"], 1, "no index"),
        (["--like", "absent.jpg"], 1, "no such file"),
        (["--like", __file__], 1, "not a picture"),
    ],
)
def test_bad_input_gets_one_line(run, tmp_path, arguments, status, words):
    result = run("search", *arguments, "--json", expect=status, cwd=tmp_path)
    [line] = result.stderr.splitlines()
    assert words in line
    assert words in result.stdout


def test_a_poisonous_like_file_gets_one_line(run, tmp_path):
    with Poison(write_photo(tmp_path / "bad.jpg", 1), sending(signal.SIGSEGV)) as poison:
        [line] = run("search", "--like", tmp_path / "bad.jpg", expect=1).stderr.splitlines()
    assert poison.fired == 2
    assert re.search(r"bad\.jpg.*SIGSEGV", line)


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_bash_completes_commands_options_choices_and_paths(tmp_path):
    (tmp_path / "holiday photos").mkdir()
    completed = {
        "indexer sea\t": "[search]",
        "indexer search --min-s\t": "[search][--min-score]",
        "indexer export --format cl\t": "[export][--format][clip-retrieval]",
        "indexer search --in hol\t": "[search][--in][holiday photos/]",
    }
    # Ctrl-A and Alt-D swap the command for one that prints its words.
    keys = "".join(f"{line}\x01\x1bdprintf '[%s]'\x05; echo\n" for line in completed)
    setup = 'eval "$(_INDEXER_COMPLETE=source_bash indexer)"\n'
    environment = {"PATH": f"{EXECUTABLE.parent}:{os.environ['PATH']}", "HISTFILE": "", "INPUTRC": os.devnull}
    result = subprocess.run(
        ["bash", "--norc", "-i"],
        input=setup + keys,
        capture_output=True,
        text=True,
        cwd=tmp_path,
        env=os.environ | environment | {"TERM": "xterm"},
        start_new_session=True,
    )
    assert result.stdout.splitlines() == list(completed.values())


@pytest.mark.parametrize("arguments", ["search cat --in trips", "search cat --index index", "export out.npz"])
def test_a_deleted_current_folder_gets_a_sentence(tmp_path, arguments):
    (tmp_path / "gone").mkdir()
    script = f'rmdir ../gone && exec "$0" {arguments} --json'
    done = subprocess.run(["sh", "-c", script, EXECUTABLE], cwd=tmp_path / "gone", capture_output=True)
    assert (done.returncode, json.loads(done.stdout)["error"]) == (1, "path")
    assert done.stderr == b"Error: The current folder has been deleted. Change to another with cd.\n"
