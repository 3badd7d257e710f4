"""Videos through the installed command and the API: one hit each, at the best moment."""

import io
import shutil
import sqlite3

import numpy as np
import pyarrow.parquet as pq
import pytest
from PIL import Image

from indexer import Index, UsageError
from indexer.search.scoring import Scorer
from tests.support.command import Command
from tests.support.pictures import picture, write_photo, write_photos
from tests.support.shards import write_zip
from tests.support.videos import shots, write_clip, write_video

SHOTS = range(100, 108)
TAGS = {"location": "+43.4675+011.8851/", "creation_time": "2019-07-24T08:25:57Z", "title": "Candles"}


@pytest.fixture(scope="module")
def library(tmp_path_factory, model):
    """`party.mov` has eight shots of six seconds, and a key frame each 25 s."""
    folder = tmp_path_factory.mktemp("videos") / "photos"
    write_photos(folder, 4)
    write_video(folder / "party.mov", SHOTS, 6, key_seconds=25, tags=TAGS)
    shutil.copy(folder / "party.mov", folder / "party_copy.mov")
    for seed in (200, 201):
        black, shot = Image.new("RGB", (96, 64)), picture(seed)
        write_clip(folder / f"fade{seed}.mp4", shots([black, picture(300), shot], 4))
    with Command(folder.parent / "index", model) as run:
        run("build", folder, "--videos")
        yield run, Index(run.index), folder


def shows(jpeg, seed):
    drawn = Image.open(io.BytesIO(jpeg)).resize((96, 64))
    return np.abs(np.asarray(drawn, int) - np.asarray(picture(seed), int)).mean() < 12


def test_each_shot_is_found_at_its_own_time_and_shown(library):
    _, index, folder = library
    for place, seed in enumerate(SHOTS):
        hits = index.search(like=picture(seed))
        assert len(hits) == len({hit.path for hit in hits}) == 7
        best = hits[0]
        assert (best.path, best.kind, best.duration) == (folder / "party.mov", "video", 48)
        assert best.copies == (folder / "party_copy.mov",)
        assert 6 * place <= best.at < 6 * place + 6
        assert shows(index.thumbnail(best.id, at=best.at), seed)
    assert {(hit.at, hit.duration) for hit in hits if hit.kind == "photo"} == {(None, None)}


def test_a_hit_is_printed_with_its_time_and_like_takes_it_back(library, tmp_path):
    run, index, folder = library
    still = write_photo(tmp_path / "still.png", SHOTS[5])
    [line] = run("search", "--like", still, "-n", 1).stdout.splitlines()
    printed = line.split("  ")[1]
    assert printed.rpartition(" 0:3")[0] == str(folder / "party.mov")
    [again] = run.json("search", "--like", printed, "-n", 1)
    assert 30 <= again["at"] < 36 and again["score"] == pytest.approx(1, abs=0.002)
    [hit] = index.search(like=still, top=1)
    assert (
        index.search(like=hit, top=1)[0].at == index.search(like_id=hit.id, at=hit.at, top=1)[0].at == hit.at
    )
    assert 12 <= index.search(like_id=hit.id, at=17.5, top=1)[0].at < 18  # No moment is stored there.
    assert index.search(like=folder / "party.mov", kind="video")[0].id == hit.id
    assert "ends at 0:48" in run("search", "--like", f"{hit.path} 2:14", expect=2).stderr
    assert run("search", "--like", still, "-n", 1, "--paths").stdout == f"{hit.path}\n"
    for bad in (-1, float("nan"), "2:14"):
        with pytest.raises(UsageError, match="seconds"):
            index.thumbnail(hit.id, at=bad)


def test_a_sheet_shows_the_moment(library, tmp_path):
    _, index, _ = library
    index.search(like=picture(SHOTS[6]), top=1, sheet=tmp_path / "sheet.png")
    tile = Image.open(tmp_path / "sheet.png").crop((12 + 112, 12 + 128, 12 + 208, 12 + 192))
    tile.save(drawn := io.BytesIO(), "PNG")
    assert shows(drawn.getvalue(), SHOTS[6])


def test_without_a_query_a_video_has_its_facts_and_its_first_moment_that_is_not_black(library):
    run, index, folder = library
    listed = {hit.path.name: hit for hit in index.search(kind="video")}
    assert listed.keys() == {"party.mov", "fade200.mp4", "fade201.mp4"}
    fade, party = listed["fade200.mp4"], listed["party.mov"]
    assert 4 <= fade.at < 8 and shows(index.thumbnail(fade.id), 300)
    assert (str(party.taken), party.taken_from) == ("2019-07-24 10:25:57", "video")  # Italy's summer time.
    assert [hit.id for hit in index.search(place="Arezzo", text_="candles", since=2019, until=2019)] == [
        party.id
    ]
    assert run.json("show", folder / "party.mov")["duration"] == 48


def test_an_export_has_a_row_for_each_file_or_for_each_moment(library, tmp_path):
    run, _, folder = library
    whole, party = run.vectors(), str(folder / "party.mov")
    assert run.json("export", tmp_path / "files.parquet")["rows"] == len(whole) == 8
    for _ in range(2):
        run("export", tmp_path / "moments.npz", "--moments")
    run("export", tmp_path / "moments.parquet", "--moments")
    arrays, table = np.load(tmp_path / "moments.npz"), pq.read_table(tmp_path / "moments.parquet")
    its = arrays["paths"] == party
    assert (arrays["at"][its] // 6).tolist() == list(range(8))
    assert np.isnan(arrays["at"]).sum() == table["at"].null_count == 4
    assert np.array_equal(table["at"].to_numpy(), arrays["at"], equal_nan=True)
    mean = arrays["vectors"][its].sum(axis=0)
    assert whole[party] @ mean / np.linalg.norm(mean) > 0.9999
    assert "parquet or npz" in run("export", tmp_path / "a.faiss", "--moments", expect=2).stderr


def test_only_identical_videos_are_duplicates_and_the_check_compares_each_once(library):
    run, index, folder = library
    assert [group.paths for group in index.duplicates()] == [
        (folder / "party.mov", folder / "party_copy.mov")
    ]
    report = run.json("check", "--sample", "all")
    assert (report["ok"], report["compared"]) == (True, 7)


def test_between_a_folder_of_nothing_but_videos_and_another_only_copies_are_shared(run, photos):
    write_photos(photos / "all", 2)
    for folder in ("all", "clips"):
        write_video(photos / folder / "a.mp4", [0, 1])
    write_video(photos / "clips" / "b.mp4", [0, 2])
    run("build", photos, "--videos")
    for sides in ([photos / "all", photos / "clips"], [photos / "clips", photos / "all"]):
        [pair] = Index(run.index).duplicates(between=sides)
        assert list(pair.paths) == [side / "a.mp4" for side in sides]


def test_one_videos_moments_do_not_crowd_the_other_hits_out(run, photos, monkeypatch):
    near = [Image.blend(picture(0), picture(1000 + n), 0.2) for n in range(150)]
    write_clip(photos / "long.mp4", shots(near, 3, 1), rate=1)
    write_photos(photos, 5, first_seed=1)
    run("build", photos, "--videos")
    with sqlite3.connect(run.index / "index.db") as db:
        assert db.execute("SELECT count(*) FROM vectors").fetchone()[0] > 140
    index = Index(run.index)
    for filters in ({}, {"in_": photos}):
        assert len(index.search(like=picture(0), top=4, **filters)) == 4
    vectors = index.embed(images=[*near[:5], *map(picture, range(1, 6))])
    alone = [[(hit.path, hit.at) for hit in index.search(vector=vector, top=4)] for vector in vectors]
    monkeypatch.setattr(
        Scorer, "rankings", lambda *_, **__: pytest.fail("ranked alone")
    )  # None of many is ranked again by itself.
    answers = index.search_many(vectors, top=4)
    assert [[(hit.path, hit.at) for hit in answer.hits] for answer in answers] == alone


def test_videos_are_off_until_asked_for_then_remembered_and_a_moved_one_is_not_played(run, photos, tmp_path):
    write_photos(photos, 2)
    write_video(photos / "a.MP4", [1, 2])
    write_photo(photos / "still.jpg", 9).rename(photos / "still.mov")
    first = run("build", photos)
    assert "Passed over 2 videos" in first.stderr and "--videos" in first.stderr
    assert run.json("build", photos, "--videos")["encoded"] == 2
    assert run.json("show", photos / "still.mov")["kind"] == "photo"
    (photos / "a.MP4").rename(photos / "b.mp4")
    moved = run.json("build")
    assert (moved["encoded"], moved["reused"], moved["status"]["roots"][0]["videos"]) == (0, 1, True)
    assert run.json("build", "--full-quality")["encoded"] == 4 and run.json("check")["ok"]
    assert run.json("build", photos, "--no-videos")["removed"] == 2


def test_a_video_in_an_archive_is_played_and_shown(run, tmp_path):
    video = write_video(tmp_path / "a.mp4", [1, 2])
    run("build", write_zip(tmp_path / "takeout.zip", [("a.mp4", video.read_bytes())]), "--videos")
    index = Index(run.index)
    [hit] = index.search(like=picture(2))
    assert hit.at >= 4 and shows(index.thumbnail(hit.id, at=hit.at), 2)


def test_a_cut_recording_is_indexed_as_far_as_it_plays_and_the_hopeless_get_their_cause(
    run, photos, tmp_path
):
    for name in ("cut.mts", "no_index.mp4"):
        whole = write_video(tmp_path / name, range(6)).read_bytes()
        (photos / name).write_bytes(whole[: len(whole) // 2])
    (photos / "list.mp4").write_text(f"ffconcat version 1.0\nfile {tmp_path}/cut.mts\n")
    run("build", photos, "--videos")
    verdicts = {entry["path"].rpartition("/")[2]: entry["detail"] for entry in run.json("quarantine", "list")}
    assert verdicts.keys() == {"no_index.mp4", "list.mp4"}
    assert "no index" in verdicts["no_index.mp4"] and "playlist" in verdicts["list.mp4"]
    assert 4 <= Index(run.index).search(like=picture(1))[0].at < 8


def test_real_clips_are_indexed_with_their_facts_and_a_live_photo_is_one_hit(run, photos, shared_data):
    shutil.copytree(shared_data / "live", photos / "live")
    run("build", shared_data / "video", photos, "--videos", "--strict", env={"TZ": "UTC"})
    index = Index(run.index)
    hits = {hit.path.name: hit for hit in index.search("anything", top=50)}
    facts = {name: (hit.taken and str(hit.taken), hit.camera, hit.latitude) for name, hit in hits.items()}
    assert facts == {
        "IMG_3616.HEIC": ("2020-04-17 10:04:38", "Apple iPhone XR", None),
        "MVC-009W.MPG": (None, None, None),
        "MVI_0121.AVI": ("2021-03-26 21:19:07", None, None),
        "nasa_13013_hdr.mp4": (None, None, None),
        "sample.3gp": ("2005-10-28 17:36:40", None, None),
        "sony-a7m3.mts": ("2019-04-24 22:24:00", "Sony ILCE-7M3", None),
        "with-gps.mov": ("2019-07-24 11:25:40", "Apple iPhone 6", 32.0929),
        "with-gps.mp4": ("2017-02-22 08:20:28", None, 51.4169),
    }
    assert hits["with-gps.mov"].height > hits["with-gps.mov"].width
    clip = photos / "live" / "IMG_3616.mov"
    assert hits["IMG_3616.HEIC"].companions == (clip,)
    assert index.facets().photos == 8 and len(run.vectors()) == 9 and index.check().ok
    (photos / "clips").mkdir()
    clip = clip.rename(photos / "clips" / "moving.mov")
    run("build")
    still = hits["IMG_3616.HEIC"].path
    for filters, right in [
        ({"in_": photos}, [still]),
        ({"in_": photos, "kind": "video"}, []),
        ({"camera": "iPhone XR", "since": 2020}, [still]),
        ({"in_": clip.parent}, [clip]),
        ({"name": "moving", "kind": "video"}, [clip]),
    ]:
        for query in ("anything", None):
            assert [hit.path for hit in index.search(query, **filters)] == right
    still.unlink()
    run("build")
    assert [hit.path for hit in index.search("anything", in_=photos)] == [clip]
