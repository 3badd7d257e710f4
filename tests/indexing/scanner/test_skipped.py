"""What a build leaves out of apps' libraries, and what it says of all that it skips."""

import contextlib
import sqlite3

from indexer.disk.paths import folder_key
from tests.support.pictures import write_photo

PHOTOS = "Photos Library.photoslibrary"
ORIGINALS = f"""
    {PHOTOS}/originals/A
    {PHOTOS}/Masters/2015/06/Previews
    {PHOTOS}/scopes/syndication/originals/1
    {PHOTOS}/scopes/cloudsharing/data/1
    {PHOTOS}/resources/cloudsharing/data/1
    iPhoto Library/Originals/2007/Data
    iPhoto Library.migratedphotolibrary/Masters
    Aperture Library.aplibrary/Masters
    Lightroom Library.lrlibrary/0a1b/originals/2024
    Studio.cocatalog/Originals/2024
    Session/Capture
    Luminar Neo Catalog/Originals
    Trip/.picasaoriginals
    Trip/Previews
    Trip/Thumbnails
    Trip/resources/derivatives
    Trip/Cache
    My CaptureOne/Cache
    notes.lrdata.old
"""
CACHES = f"""
    {PHOTOS}/resources/derivatives/masters/A
    {PHOTOS}/resources/renders/A
    {PHOTOS}/resources/proxies/derivatives/00
    {PHOTOS}/scopes/syndication/resources/derivatives/1
    {PHOTOS}/private/com.apple.photoanalysisd
    {PHOTOS}/Thumbnails/2015
    iPhoto Library/Data.noindex/2007
    iPhoto Library/iPod Photo Cache/F00
    iPhoto Library.migratedphotolibrary/Previews
    Aperture Library.aplibrary/THUMBNAILS
    Lightroom/Catalog Smart Previews.lrdata/A
    Lightroom Library.lrlibrary/0a1b/previews
    Studio.cocatalog/Cache/Previews
    Session/Capture/CaptureOne/Cache/Proxies
    Luminar Neo Catalog/CacheDocuments
    .cache/darktable/mipmaps-{"0a" * 20}.d/3
    .cache/thumbnails/large
    Trip/.dtrash/files
    DCIM/.thumbnails
    AppData/Local/Google/Picasa2/cache
"""


def fill(photos, folders, first_seed):
    lines = enumerate(folders.strip().splitlines(), first_seed)
    return sorted(write_photo(photos / line.strip() / "a.jpg", seed) for seed, line in lines)


def test_apps_originals_are_indexed_and_their_previews_are_not(index, photos):
    originals, _ = fill(photos, ORIGINALS, 0), fill(photos, CACHES, 100)
    seen = index.spy(photos, include_hidden=True)
    assert index.paths() == originals and seen.opened <= set(originals)
    assert sum(seen.report.skipped_folders["app-cache"].values()) == 20
    assert f"{PHOTOS}/resources/derivatives" in seen.report.skipped_folders["app-cache"]
    assert "Folders left out: 20 of an app's previews (" in seen.notices


def test_previews_leave_an_index_that_has_them_unless_they_are_named_as_a_root(index, photos):
    """Even when nothing else is there, which must not pass for an unplugged drive."""
    bundle = photos / PHOTOS
    write_photo(bundle / "resources/derivatives/masters/a.jpg", 1)
    index.build(bundle / "resources/derivatives")
    with contextlib.closing(sqlite3.connect(index.folder / "index.db")) as db, db:  # As 0.1.0 left it.
        db.execute("UPDATE roots SET path = ?", (folder_key(bundle),))
    assert index.counts() == {"indexed": 1}
    assert index.spy().changes == {"removed": 1} and index.counts() == {}
    index.build(bundle / "resources/derivatives")
    index.build()
    assert index.paths() == [bundle / "resources/derivatives/masters/a.jpg"]


def test_a_jpeg_or_png_is_indexed_under_any_of_its_extensions(index, photos):
    names = ("a.insp", "b.JPS", "c.mpo", "d.jfif", "e.jfi", "f.pjp", "g.jpg_large", "h.jpg-large", "i.pns")
    paths = [write_photo(photos / name, seed) for seed, name in enumerate(names)]
    index.build(photos)
    assert index.paths() == paths


def test_a_build_names_the_extensions_and_folders_that_it_skipped(run, photos):
    for name in ("a.xmp", "b.XMP", "c.mov", "README", ".DS_Store", "._a.jpg", "._b.jpg", "\x1b.\x1b[2J"):
        (photos / name).touch()
    for name in ("@eaDir", "x/@eaDir", "#recycle"):
        (photos / name).mkdir(parents=True)
    done = run("build", photos)
    assert "Folders left out: 3 system (2 @eaDir, #recycle).\n" in done.stderr
    assert (
        "Skipped 8 files: 1 hidden (.DS_Store), 5 of other types (2 .xmp, .\\x1b[2j, .mov, no extension), "
        "2 system (._*).\n"
    ) in done.stdout

    for number in range(300):
        (photos / f"part.{number:03}").touch()
    report = run.json("build")
    assert report["skipped_by_reason"] == {"hidden": 1, "other-type": 305, "system": 2}
    assert report["skipped_folders"] == {"system": {"@eaDir": 2, "#recycle": 1}}
    others = report["skipped_files"]["other-type"]
    assert len(others) == 201 and sum(others.values()) == 305
