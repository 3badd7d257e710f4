"""Faults in mid-video cost only that video."""

import sqlite3

import pytest

from indexer import Index
from tests.support.faults import killed
from tests.support.pictures import picture, write_photos
from tests.support.videos import write_video


@pytest.fixture
def photos(photos):
    write_photos(photos, 20)
    write_video(photos / "00010 sound.mp4", [100, 101, 102])
    return photos


def assert_sound(run, indexed):
    index = Index(run.index)
    assert (index.status().indexed, index.status().pending, index.check().problems) == (indexed, 0, ())
    [hit] = index.search(like=picture(102), top=1)
    assert hit.path.name == "00010 sound.mp4" and hit.at >= 8
    with sqlite3.connect(run.index / "index.db") as db:
        assert db.execute("SELECT count(DISTINCT content_id) FROM vectors").fetchone()[0] == indexed


def test_a_crash_a_stuck_frame_or_a_hog_is_quarantined_alone_and_leaves_no_moment(run, photos, sabotage):
    faults = {100: "crashes", 102: "sticks", 104: "hogs"}
    for width, fault in faults.items():
        write_video(photos / f"00005 {fault}.mp4", [width, 7], width=width)
    run("build", photos, "--videos", "--file-timeout", 2, "--memory", "800M", env=sabotage.env(videos=faults))
    assert list(run.quarantine().values()) == ["crash", "out-of-memory", "timeout"]
    assert all(sabotage.fired(fault) == 2 for fault in faults.values())
    assert_sound(run, 21)


def test_a_video_may_take_longer_than_the_deadline_while_it_moves_and_progress_shows_that(
    run, photos, sabotage, monkeypatch
):
    film = write_video(photos / "film.mp4", range(200, 204), 3, width=100, key_seconds=25)
    for name, value in sabotage.env(videos={100: "crawls"}).items():
        monkeypatch.setenv(name, value)
    seen = []
    report = Index(run.index).build(
        photos, model=run.environment["INDEXER_MODEL"], videos=True, file_timeout=2, progress=seen.append
    )
    assert report.stage_seconds["decode"] > 4 and not run.quarantine()
    times = [step.video.at for step in seen if step.video and step.video.path == film]
    assert times == sorted(times) and len(set(times)) >= 3 and seen[-1].video is None
    assert_sound(run, 22)


def test_a_kill_in_mid_video_redoes_only_that_video(run, photos, sabotage):
    run("build", photos, "--videos")
    film = write_video(photos / "film.mp4", [200, 201, 202], width=100)
    killed(run, "build", env=(env := sabotage.env(videos={100: "kills all once"})))
    assert run.json("status")["in_flight"] == [str(film)]
    assert run.json("build", env=env)["encoded"] == 1
    assert Index(run.index).search(like=picture(202, (100, 64)))[0].at >= 8
    assert_sound(run, 22)


def test_a_video_that_kills_the_whole_run_costs_three_deaths(run, photos, sabotage):
    write_video(photos / "killer.mp4", [200, 201], width=100)
    for _ in range(3):
        killed(run, "build", photos, "--videos", env=sabotage.env(videos={100: "kills all"}))
    run("build")
    assert run.quarantine() == {"killer.mp4": "crash"}
    assert_sound(run, 21)


@pytest.mark.parametrize(("victim", "runs_killed"), [("run", 4), ("decoder", 0)])
def test_kills_from_outside_do_not_condemn_a_video(run, photos, sabotage, victim, runs_killed):
    for _ in range(runs_killed):
        killed(run, "build", photos, "--videos", env=sabotage.env(interrupted=victim))
    run("build", photos, "--videos", env=sabotage.env(interrupted=victim))
    assert sabotage.fired("interrupted") == 4
    assert_sound(run, 21)


def test_an_encoder_that_dies_in_mid_video_loses_no_moment(run, photos, sabotage):
    write_video(photos / "film.mp4", range(200, 212))
    run("build", photos, "--videos", env=sabotage.env(encoder=["dies above", 1]))
    assert sabotage.fired("encoder")
    assert run.json("export", run.index.with_name("all.npz"), "--moments")["rows"] == 20 + 3 + 12
    assert_sound(run, 22)
