"""Made the `indexes*.tar.xz` and `answers*.json`. They are frozen: run it again only to add to them.

python -m tests.release.make_indexes PATH/TO/RELEASE/bin/indexer INDEX...

Each INDEX is a name in `library.FROZEN`. Those that share an archive are made together.
"""

import contextlib
import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import tarfile
from pathlib import Path

from tests.release import library
from tests.support.faults import Poison, wait_until
from tests.support.models import write_tiny_model
from tests.support.pictures import write_words
from tests.support.videos import write_video

BASE = Path(library.MADE_IN)
MODEL = f"local-dir:{BASE}/model"
SEARCHES = {
    "text": ["a dog on a beach", "--top", "50"],
    "terms": ["a cat::2", "--add", "snow", "--not", "a car", "--top", "5"],
    "like": ["--like", f"{BASE}/home/1.png", "--top", "5"],
    "folder": ["a tree", "--in", f"{BASE}/work"],
    "dates": ["a tree", "--since", "2019-06", "--until", "2024", "--sort", "date", "--top", "50"],
}
FACT_SEARCHES = {"place": ["a tree", "--place", "Arezzo"], "caption": ["a tree", "--text", "picnic"]}
OTHER_SEARCHES = {"words": ["a tree", "--text", "harbour"], "videos": ["a tree", "--kind", "video"]}
MADE_BY_LIBRARIES = "home/clip.mp4", "home/sign.png", "work/unread.png"


def start(*arguments):
    folders = {"INDEXER_INDEX": "index", "INDEXER_CACHE": "cache", "XDG_DATA_HOME": "data"}
    environment = os.environ | {name: str(BASE / folder) for name, folder in folders.items()}
    command = [sys.argv[1], *map(str, arguments)]
    return subprocess.Popen(command, env=environment, cwd=BASE, stdout=subprocess.PIPE, process_group=0)


def run(*arguments):
    process = start(*arguments, "--json")
    answer = json.loads(process.communicate()[0])
    assert process.returncode == 0, answer
    return answer


def ask(query):
    with contextlib.closing(sqlite3.connect(f"file:{BASE}/index/index.db?mode=ro", uri=True)) as db:
        return db.execute(query).fetchall()


def interrupt(root, hanging, *options, indexed, number):
    """Builds `root` until all but the `hanging` files are committed, then sends the signal."""
    with contextlib.ExitStack() as stack:
        traps = [stack.enter_context(Poison(BASE / name)) for name in hanging]
        process = start("build", root, "--workers", 4, *options)
        wait_until(lambda: any(trap.fired for trap in traps) and run("status")["indexed"] == indexed)
        os.killpg(process.pid, number)
        process.wait()


def make_finished():
    library.write(BASE, *library.FINISHED[:2])
    run("build", "home", "drive", "--model", MODEL, "--exclude", "drafts")
    run("build", "work", "--include-hidden")
    shutil.rmtree(BASE / "drive")
    run("build")
    # A build that ends by itself leaves no tail. So this one is stopped, and its last job is ended by hand.
    library.write(BASE, library.FINISHED[2])
    interrupt("work", ["work/late/private.png"], indexed=22, number=signal.SIGTERM)
    run("quarantine", "add", "work/late/private.png")
    assert ask("SELECT count(*) FROM segments") == [(2,)] and not ask("SELECT 1 FROM jobs")
    assert ask("SELECT count(*) FROM vectors WHERE id > (SELECT max(last_id) FROM segments)") == [(3,)]


def make_killed():
    library.write(BASE, library.KILLED[0])
    run("build", "home", "--model", MODEL)
    library.write(BASE, *library.KILLED[1:])
    for _ in range(2):  # The second death is charged to the suspect that was being tried.
        interrupt("home", library.KILLED[1], indexed=8, number=signal.SIGKILL)
    interrupt("work", ["work/claimed.png"], indexed=14, number=signal.SIGKILL)
    assert sorted(ask("SELECT state, deaths FROM jobs")) == [("claimed", 0), ("suspect", 0), ("suspect", 1)]
    assert (BASE / "index/index.db-wal").stat().st_size and "held-by" in (BASE / "index/lock").read_text()


def make_format_3():
    library.write(BASE, *library.FORMAT_3)
    run("quarantine", "add", "home/private.png", "home/pending.png")
    run("build", "home", "drive", "--model", MODEL, "--exclude", "drafts", "--archives", "--full-quality")
    shutil.rmtree(BASE / "drive")
    run("build", "--full-quality")
    run("quarantine", "release", "home/pending.png")
    assert ask("SELECT state FROM jobs") == [("pending",)]


def make_format_3_killed():
    library.write(BASE, library.FORMAT_3_KILLED[0])
    clip, sign, unread = (BASE / name for name in MADE_BY_LIBRARIES)
    unread.parent.mkdir()
    write_video(clip, [1, 2, 3])
    write_words(sign, ["Harbour Street"])
    write_words(unread, ["Station Road"])
    library.write(BASE, {name: (BASE / name).read_bytes() for name in MADE_BY_LIBRARIES})
    run("build", "work", "--model", MODEL)
    run("build", "home", "--videos", "--ocr")
    interrupt("work", ["work/unread.png"], "--ocr", indexed=6, number=signal.SIGKILL)
    library.write(BASE, library.FORMAT_3_KILLED[1])
    interrupt("home", ["home/claimed.png"], indexed=6, number=signal.SIGKILL)
    assert sorted(ask("SELECT kind, state FROM jobs")) == [("encode", "claimed"), ("text", "suspect")]
    assert ask("SELECT count(*) FROM vectors WHERE moment_ms") >= [(2,)]


def answers(searches):
    asked = SEARCHES | FACT_SEARCHES | OTHER_SEARCHES
    run("export", "out.npz")
    return {
        "weights": library.weights_digest(MODEL),
        "status": run("status"),
        "searches": {name: [asked[name], run("search", *asked[name])] for name in searches},
        "quarantine": run("quarantine", "list"),
        "duplicates": run("duplicates"),
        "export": library.exported(BASE / "out.npz"),
    }


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def main():
    makers = {
        "finished": (make_finished, SEARCHES),
        "killed": (make_killed, ["text", "folder"]),
        "format_3": (make_format_3, ["text", "dates", *FACT_SEARCHES]),
        "format_3_killed": (make_format_3_killed, ["text", *OTHER_SEARCHES]),
    }
    archive_name, answers_name, _ = library.FROZEN[sys.argv[2]]
    BASE.mkdir()
    write_tiny_model(BASE / "model")
    recorded = {}
    with tarfile.open(library.HERE / archive_name, "w:xz") as archive:
        for name in sys.argv[2:]:
            make, searches = makers[name]
            make()
            archive.add(BASE / "index", name, filter=anonymous)
            for photo in filter(lambda photo: (BASE / photo).exists(), MADE_BY_LIBRARIES):
                archive.add(BASE / photo, f"photos/{photo}", filter=anonymous)
            recorded[name] = answers(searches)
            for folder in ("index", "home", "work"):
                shutil.rmtree(BASE / folder, ignore_errors=True)
    (library.HERE / answers_name).write_text(json.dumps(recorded, indent=1) + "\n")
    shutil.rmtree(BASE)


if __name__ == "__main__":
    main()
