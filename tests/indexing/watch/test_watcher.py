import os
import shutil
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
import psutil
import pytest

from indexer import BusyError, Index, UsageError
from indexer.indexing.watch import schedule
from indexer.store import database, models
from tests.support.churn import in_index, on_disk
from tests.support.command import EXECUTABLE
from tests.support.faults import kill_tree, tree, until_all_are_gone, wait_until, workers
from tests.support.pictures import rated, write_photo, write_photos
from tests.support.sabotage import Sabotage
from tests.support.shards import samples, write_zip
from tests.support.synthetic_index import library


def said(process, words):
    """Reads its notices up to the first with these words."""
    lines = []
    while not lines or words not in lines[-1]:
        lines.append(process.stderr.readline())
        assert lines[-1], lines
    return "".join(lines)


def follows(run, folder):
    wait_until(lambda: in_index(run.index) == on_disk(folder), 60)


def test_it_follows_changes_an_unplugged_drive_another_writer_and_kills(run, photos, tmp_path):
    paths = write_photos(photos / "old", 4)
    process = run.start("build", photos, "--watch")
    said(process, "watching 1 folder")
    new = write_photo(photos / "new" / "a.jpg", 10)
    paths[0].unlink()
    follows(run, photos)
    assert str(new) in [hit["path"] for hit in run.json("search", "a dog")]

    def keep_out():
        try:
            return Index(run.index).quarantine_add(paths[1])  # Between rounds there is no lock.
        except BusyError:
            return None

    wait_until(keep_out)
    paths[1].unlink()
    follows(run, photos)

    photos.rename(away := tmp_path / "away")
    said(process, "is offline")
    wait_until(lambda: Index(run.index).status().offline == 3)
    write_photo(away / "meanwhile.jpg", 11)
    away.rename(photos)
    said(process, "is back")
    follows(run, photos)

    workers(process, "hints")[0].kill()
    write_photo(photos / "unheard.jpg", 12)
    follows(run, photos)

    kill_tree(process.pid)
    until_all_are_gone(process)
    write_photo(photos / "while dead.jpg", 13)
    process = run.start("build", "--watch", "--quiet")
    wait_until(lambda: workers(process, "rounds"))
    workers(process, "rounds")[0].kill()  # In the first round.
    assert "tries again" in process.stderr.readline()
    follows(run, photos)
    process.terminate()
    assert process.communicate() == ("", "") and process.returncode == 143
    assert not tree(process) and Index(run.index).check(sample=0).ok


@pytest.mark.cold
def test_rounds_share_one_model_which_goes_after_a_quiet_spell(tmp_path, photos, model, monkeypatch):
    write_photo(photos / "0.jpg", 0)
    before, rounds = set(psutil.Process().children(recursive=True)), []

    def ours():
        return set(psutil.Process().children(recursive=True)) - before

    def encoders():
        return {child.pid for child in ours() if any(word.endswith(".encoder") for word in child.cmdline())}

    def progress(news):
        if news.notice and ("watching" in news.notice or "encoded" in news.notice) and len(rounds) < 4:
            rounds.append(encoders())
            if len(rounds) in (2, 3):
                monkeypatch.setattr(schedule, "WARM_SECONDS", 30 if len(rounds) == 2 else 0.3)
                write_photo(photos / f"{len(rounds)}.jpg", len(rounds))
        elif len(rounds) == 4 and not news.scanning and not encoders():
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Index(tmp_path / "index").build(photos, model=model, watch=True, progress=progress)
    assert len(rounds[0]) == 1 and rounds == [rounds[0]] * 4
    assert in_index(tmp_path / "index") == on_disk(photos) and not ours()


def test_it_follows_sidecars_and_archives_and_no_round_reads_the_whole_index(run, photos, tmp_path):
    first = write_photo(photos / "0.jpg", 0)
    run("build", photos, "--archives")
    with database.snapshot(run.index) as db:
        model = models.get(db, "active")
    (other := tmp_path / "other").mkdir()
    with library(run.index, model.dimensions, model.name, model.fingerprint, other) as made:
        for number in range(10_000):
            made.file(f"{other}/{number // 20}/{number}.jpg", made.content(np.ones(model.dimensions)))
    (log := tmp_path / "steps").touch()
    path = os.pathsep.join([str(Path(__file__).with_name("steps")), os.environ.get("PYTHONPATH", "")])
    process = run.start("build", photos, "--watch", env={"PYTHONPATH": path, "STEPS_LOG": str(log)})
    said(process, "watching")
    index, before = Index(run.index), len(log.read_text().splitlines())
    assert before > 20

    def found(**filters):
        hits = index.browse(in_=photos, top=100, **filters)
        return {str(path.relative_to(photos)) for hit in hits for path in (hit.path, *hit.copies)}

    shutil.copy(first, photos / "copy.jpg")
    said(process, "1 reused")
    write_photo(photos / "new.jpg", 1)
    said(process, "1 encoded")
    (photos / "new.xmp").write_text(rated(4))
    wait_until(lambda: found(rating=4) == {"new.jpg"}, 60)
    write_zip(photos / "a.zip", samples([2, 3]))
    wait_until(lambda: len(found()) == 5, 60)
    write_zip(photos / "a.zip", samples([3]))
    (photos / "new.xmp").unlink()
    wait_until(lambda: found() == {"0.jpg", "copy.jpg", "new.jpg", "a.zip/000003.jpg"}, 60)
    wait_until(lambda: not found(rating=4), 60)
    steps = Counter(log.read_text().splitlines()[before:])
    assert steps.total() < 10, steps.most_common(5)

    write_photos(tmp_path / "many", 60, first_seed=10)  # Enough to be worth reading all digests.
    shutil.copy(first, tmp_path / "many")
    (tmp_path / "many").rename(photos / "many")
    said(process, "60 encoded, 1 reused")
    assert "SELECT digest FROM vectors" in "".join(log.read_text().splitlines()[before:])


def test_a_network_drive_is_scanned_and_it_says_so(run, photos, tmp_path):
    write_photo(photos / "a.jpg", 0)
    sabotage = Sabotage(tmp_path / "sabotage")
    env = sabotage.env(system_files=sabotage.system_files(mount_type="cifs", mount_point=photos))
    process = run.start("build", photos, "--watch", "--rescan-every", "0.3", env=env)
    notices = said(process, "watching")
    assert f"Cannot watch {photos}: it is on a network drive (cifs)" in notices and "every 0.3 s" in notices
    write_photo(photos / "b.jpg", 1)
    follows(run, photos)
    run.index.rename(tmp_path / "gone")  # At once: a round may be making and deleting files in it.
    assert process.wait() == 1 and not run.index.exists()


@pytest.mark.skipif(bool(os.environ.get("LIKE_MACOS")), reason="macOS has no limit on watches")
def test_when_watches_run_out_it_scans_and_names_the_setting(run, photos):
    limited = ["unshare", "-Ur", "sh", "-c", 'echo 3 > /proc/sys/user/max_inotify_watches && exec "$@"', "sh"]
    if sys.platform != "linux" or subprocess.run([*limited, "true"], capture_output=True).returncode:
        pytest.skip("needs a user namespace, whose limit binds no other process")
    write_photo(photos / "a.jpg", 0)
    command = [*limited, EXECUTABLE, "build", photos, "--watch", "--rescan-every", "0.3"]
    with subprocess.Popen(command, env=run.environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert "Cannot watch" not in said(process, "watching")
            os.makedirs(deep := photos / "a" / "b" / "c" / "d")
            said(process, "fs.inotify.max_user_watches")
            time.sleep(0.5)
            write_photo(deep / "b.jpg", 1)
            follows(run, photos)
        finally:
            process.terminate()


@pytest.mark.parametrize(
    "options",
    [
        {"rescan_every": 5},
        {"watch": True, "rescan_every": 0},
        {"watch": True, "strict": True},
        {"watch": True, "fail_on": "offline"},
    ],
)
def test_options_that_cannot_work_are_refused_before_anything_is_written(tmp_path, photos, options):
    with pytest.raises(UsageError, match=list(options)[-1].replace("_", "-")):
        Index(tmp_path / "index").build(photos, **options)
    assert not (tmp_path / "index").exists()


def test_it_tells_a_root_that_was_sorted_anew_from_another_drive(run, photos, tmp_path):
    write_photos(photos / "old", 2)
    write_photos(tmp_path / "two", 3, first_seed=2)
    process = run.start("build", photos, "--watch")
    said(process, "watching 1 folder")
    (photos / "old").rename(photos / "new")
    follows(run, photos)

    def holds(indexed, offline):
        status = Index(run.index).status()
        return (status.indexed, status.offline, status.pending) == (indexed, offline, 0)

    wait_until(lambda: holds(2, 0), 60)  # The earlier names go only at the end of that round.
    for leaving, coming, counts in (("one", "two", (3, 2)), ("two", "one", (2, 3))):
        photos.rename(tmp_path / leaving)
        (tmp_path / coming).rename(photos)
        wait_until(lambda counts=counts: holds(*counts), 60)
