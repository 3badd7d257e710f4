import signal

from tests.support.faults import Poison, kill_tree, wait_until
from tests.support.pictures import write_photo, write_photos


def test_status_accounts_for_every_file_of_every_root(run, photos, tmp_path, model):
    first, second, _ = write_photos(photos / "album", 3)
    drive = write_photo(tmp_path / "drive/a.jpg", 0).parent
    run("build", photos, drive, "--exclude", "*.png")
    drive.rename(tmp_path / "unplugged")
    refusal = run("build", drive, "--index", run.index, expect=1).stderr
    assert f"indexer forget {drive} --index {run.index}\n" in refusal
    assert refusal.endswith(f"indexer build {drive} --prune --index {run.index}\n")
    run("quarantine", "add", first, second)
    run("quarantine", "release", second)

    status = run.json("status")
    states = ("indexed", "pending", "quarantined", "offline")
    assert (status["model"], status["in_flight"]) == (model, [])
    assert [status[state] for state in states] == [1, 1, 1, 1]
    assert [[root[key] for key in ("path", "online", *states)] for root in status["roots"]] == [
        [str(drive), False, 0, 0, 0, 1],
        [str(photos), True, 1, 1, 1, 0],
    ]
    text = run("status").stdout
    assert "1 indexed file, 1 pending, 1 quarantined, 1 offline" in text
    assert f"{drive} --exclude '*.png'  (offline)" in text and ": indexer build\n" in text

    assert run.json("forget", drive) == {"removed": 1}
    assert f"inside the root {photos}" in run("forget", photos / "album").stderr


def test_status_names_the_files_in_hand_during_a_build_and_after_a_crash(run, photos):
    (path,) = write_photos(photos, 1)
    with Poison(path) as poison:
        build = run.start("build", photos)
        wait_until(lambda: poison.fired)
        status = run.json("status")
        assert (status["building"], status["in_flight"], status["pending"]) == (True, [str(path)], 1)
        busy = run.json("forget", photos, expect=75)
        assert busy["error"] == "busy" and str(build.pid) in busy["message"]
        kill_tree(build.pid)
        build.communicate()
    assert build.returncode == -signal.SIGKILL
    assert f"The last build was working on:\n  {path}" in run("status").stdout


def test_what_is_left_out_or_damaged_is_named_with_a_command_for_the_same_index(run, photos, tmp_path):
    paths, where = write_photos(photos, 3), ["--index", tmp_path / "chosen"]
    run("build", photos, *where)
    assert "pending" not in run("export", tmp_path / "out.npz", *where).stderr
    run("quarantine", "add", paths[0], *where)
    run("quarantine", "release", paths[0], *where)
    ending = f" --index {tmp_path / 'chosen'}\n"
    for command in (["export", tmp_path / "out.npz"], ["duplicates"]):
        assert f"finish with: indexer build{ending}" in (said := run(*command, *where).stderr)
        assert "1 pending file" in said
    next(tmp_path.glob("chosen/segments/*")).unlink()
    assert f"indexer check --repair{ending}" in run("search", "cat", *where).stderr
    assert f"indexer check --repair{ending}" in run("check", *where, expect=1).stdout
