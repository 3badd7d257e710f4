"""A large video in an archive or a store is read where it lies."""

import io
import random
import struct
import tracemalloc
import zipfile
import zlib

import pytest

from indexer import Index
from indexer.disk.paths import Stamp
from indexer.sources import BadDataError, Extent, in_place
from indexer.sources import zip as zips
from tests.support import shards
from tests.support.store import Store
from tests.support.videos import write_video


def deflated(data, *, cut=0, crc=None):
    packed = zlib.compress(data, 1, wbits=-15)
    extent = Extent(range(3, 3 + len(packed) - cut), True, zlib.crc32(data) if crc is None else crc)
    return in_place.FileInPlace(io.BytesIO(b"abc" + packed), extent, Stamp(len(data), 0, 0, 0), lambda: None)


def test_any_part_of_a_deflated_member_is_read_in_any_order(monkeypatch):
    monkeypatch.setattr(in_place, "_PIECE", 1000)
    monkeypatch.setattr(in_place, "_PACKED_PIECE", 300)
    rng = random.Random(0)
    data = b"".join(rng.choice([rng.randbytes, bytes])(rng.randrange(9000)) for _ in range(100))
    file = deflated(data)
    for _ in range(500):
        start, count = file.seek(rng.randrange(len(data) + 10)), rng.randrange(7000)
        assert file.read(count) == data[start : start + count]
    for damaged in (deflated(data, cut=50), deflated(data, crc=1)):
        with pytest.raises(BadDataError):
            damaged.read()


def test_a_stored_member_that_is_read_to_its_end_is_checked():
    def stored(data):
        extent = Extent(range(6), False, zlib.crc32(b"abcdef"))
        return in_place.FileInPlace(io.BytesIO(data), extent, Stamp(6, 0, 0, 0), lambda: None)

    sound, damaged = stored(b"abcdef"), stored(b"abcdeF")
    assert (sound.read(4), sound.seek(2), sound.read()) == (b"abcd", 2, b"cdef")
    with pytest.raises(BadDataError):
        damaged.read(4), damaged.read()


def test_a_video_far_larger_than_its_share_of_memory_is_indexed_and_shown(
    tmp_path, photos, model, monkeypatch
):
    clip = write_video(tmp_path / "a.mp4", [1, 2]).read_bytes()

    def padded(megabytes):
        return [
            ("a.mp4", clip + struct.pack(">I4s", 8 + (megabytes << 20), b"free") + bytes(megabytes << 20))
        ]

    with zipfile.ZipFile(photos / "deflated.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr(*padded(400)[0])
    shards.write_zip(photos / "stored.zip", padded(17), zipfile.ZIP_STORED)
    packed = shards.write_tar(photos / "a.tar", padded(18)).read_bytes()
    sound = shards.write_zip(photos / "damaged.zip", padded(21)).read_bytes()
    crc = struct.pack("<I", zlib.crc32(padded(21)[0][1]))
    (photos / "damaged.zip").write_bytes(sound.replace(crc, b"oops"))
    index = Index(tmp_path / "index")
    with Store() as store:
        for name, value in store.environment.items():
            monkeypatch.setenv(name, value)
        store.fill("films", [*padded(19), ("a.tar", packed)])
        index.build(photos, "s3://films", model=model, archives=True, videos=True, memory="1200M")
        hits = index.search(kind="video")
        assert sorted(len(hit.copies) for hit in hits) == [0, 0, 0, 1]
        assert len({index.thumbnail(hit.id, at=5) for hit in hits}) == 1
        tracemalloc.start()
        try:
            collected = [hit.collected for hit in index.search(kind="video", copy_to=tmp_path / "out")]
            assert tracemalloc.get_traced_memory()[1] < 60 << 20
        finally:
            tracemalloc.stop()
        for path in collected:
            megabytes = path.stat().st_size >> 20
            assert megabytes in (17, 18, 19, 400) and path.read_bytes() == padded(megabytes)[0][1]
            path.unlink()
        with index.original(hits[-1].id)[1] as file:  # As a browser plays it.
            assert file.seek(0, io.SEEK_END) >> 20 == megabytes
            assert (file.seek(9), file.read(99)) == (9, clip[9:108])
    [bad] = index.quarantine_list()
    assert (bad.path.parent.name, bad.reason, "checksum" in bad.detail) == ("damaged.zip", "corrupt", True)


@pytest.mark.parametrize(("translated", "right"), [(b"plage.jpg", "海边.jpg"), (b"renamed.jpg", "plage.jpg")])
def test_a_zips_unicode_path_counts_if_it_is_of_the_same_name(translated, right):
    member, field = zipfile.ZipInfo("plage.jpg"), struct.pack("<BI", 1, zlib.crc32(translated))
    member.extra = struct.pack("<HH", 0x7075, 15) + field + "海边.jpg".encode()
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(member, b"")
    assert [entry.name.decode() for entry in zips.entries(file)] == [right]
