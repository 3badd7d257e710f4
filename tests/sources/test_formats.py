"""Each kind of archive gives back the bytes that went in, and whatever is whole of a damaged one."""

import io
import json
import os
import random
import struct
import subprocess
import tarfile
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from indexer import PathError, UsageError
from indexer.disk.paths import Stamp, as_path
from indexer.sources import BadDataError, Entry, Location, format_of, lists, names
from indexer.sources.lister import kind_of
from tests.support import shards

MEMBERS = [(f"folder/{number}.jpg", random.Random(number).randbytes(300 * number)) for number in range(8)]


def located(entry):
    """With its place as the index gives it back."""
    return Location(Stamp(entry.size, 0, 0, 0), place=json.loads(json.dumps(entry.place)))


def read_all(path):
    """Each member's name and bytes, and what was wrong."""
    found = []
    with path.open("rb") as file, path.open("rb") as again:
        try:
            kind = kind_of(file.read(1024))
            entries = (entry for entry in format_of(kind).entries(file) if isinstance(entry, Entry))
            reader = None
            for entry in entries:
                reader = reader or format_of(kind).Reader(again)
                member = located(entry)
                found.append((entry.name.decode(errors="replace"), entry.refusal or reader.read(member)))
        except BadDataError as error:
            return found, error.words
    return found, None


@pytest.mark.parametrize(
    "method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA]
)
def test_a_zip_of_any_method_and_in_64_bits_reads_as_zipfile_wrote_it(tmp_path, monkeypatch, method):
    members = [*MEMBERS, ("café.jpg", b"x")]
    assert read_all(shards.write_zip(tmp_path / "a.zip", members, method)) == (members, None)
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100)
    monkeypatch.setattr(zipfile, "ZIP_FILECOUNT_LIMIT", 2)
    assert b"PK\6\6" in shards.write_zip(tmp_path / "b.zip", members, method).read_bytes()
    assert read_all(tmp_path / "b.zip") == (members, None)


@pytest.mark.parametrize("form", ["gnu", "ustar", "pax", "v7"])
def test_a_tar_of_any_form_reads_as_tar_wrote_it(tmp_path, form):
    (tmp_path / "folder").mkdir()
    for name, data in MEMBERS:
        (tmp_path / name).write_bytes(data)
    subprocess.run(["tar", "-cf", "a.tar", f"--format={form}", *dict(MEMBERS)], cwd=tmp_path, check=True)
    assert read_all(tmp_path / "a.tar") == (MEMBERS, None)


@pytest.mark.parametrize("options", [["--listed-incremental=snapshot"], ["--format=ustar"]])
def test_a_tar_keeps_a_numbered_folder_and_an_incremental_one_gains_none(tmp_path, options):
    members = [("a.jpg", b"a"), (f"12345670123/{'b' * 95}.jpg", b"b"), ("12345670123/c.jpg", b"c")]
    (tmp_path / "12345670123").mkdir()
    for name, data in members:
        (tmp_path / name).write_bytes(data)
    subprocess.run(["tar", "-cf", "a.tar", *options, *dict(members)], cwd=tmp_path, check=True)
    found, problem = read_all(tmp_path / "a.tar")
    assert (dict(found), problem) == (dict(members), None)


def test_a_table_with_several_pictures_in_a_row_is_told_so(tmp_path):
    path = shards.write_table(tmp_path / "a", {"images": [shards.as_hugging_face(MEMBERS[1:])["image"]]})
    assert "column images holds a list of pictures" in read_all(path)[1]


@settings(max_examples=60)
@given(st.sampled_from([shards.write_tar, shards.write_zip]), st.floats(0.05, 0.999))
def test_a_cut_archive_gives_its_whole_members_and_is_reported(tmp_path, write, share):
    path = write(tmp_path / "a", MEMBERS)
    data = path.read_bytes()
    end = len(data.rstrip(b"\0"))
    path.write_bytes(data[: int(share * end)])
    found, problem = read_all(path)
    whole = [name for name, content in MEMBERS[1:] if content in path.read_bytes()]
    assert found == MEMBERS[: len(found)] and "cut short" in problem
    assert len(whole) <= len(found) <= len(whole) + 1


def test_a_cut_zip_that_was_streamed_gives_its_whole_members(tmp_path):
    inner = shards.write_streamed_zip(
        tmp_path / "inner", MEMBERS
    ).read_bytes()  # With descriptors of its own.
    members = [("a.zip", inner), *((f"{size}.jpg", bytes(size)) for size in range(65_530, 65_538)), *MEMBERS]
    data = shards.write_streamed_zip(path := tmp_path / "a.zip", members).read_bytes()
    assert read_all(path) == (members, None)
    path.write_bytes(data[: data.rindex(MEMBERS[-1][1]) + 100])
    found, problem = read_all(path)
    assert found == members[:-1] and "cut short" in problem


def test_a_zip_record_that_swallows_the_next_is_reported(tmp_path):
    data = bytearray(shards.write_zip(path := tmp_path / "a.zip", MEMBERS).read_bytes())
    data[data.index(b"PK\1\2") + 33] = 100  # The length of its comment.
    path.write_bytes(data)
    found, problem = read_all(path)
    assert found == MEMBERS[:1] and "damaged directory" in problem


def test_a_tar_goes_on_past_a_damaged_header_and_past_an_end_mark(tmp_path):
    path = shards.write_tar(tmp_path / "a.tar", MEMBERS)
    data = path.read_bytes()
    path.write_bytes(data + data)
    assert read_all(path) == (MEMBERS * 2, None)
    at = data.index(b"folder/3.jpg")
    path.write_bytes(data[:at] + b"X" + data[at + 1 :])
    found, problem = read_all(path)
    assert found == MEMBERS[:3] + MEMBERS[4:] and f"at byte {at:,}" in problem


def test_a_tar_whose_download_stopped_in_room_set_aside_is_reported(tmp_path):
    path = shards.write_tar(tmp_path / "a.tar", MEMBERS)
    os.truncate(path, 1 << 20)  # As tar -b 2048 pads it.
    assert read_all(path) == (MEMBERS, None)
    os.truncate(path, 5 << 20)
    found, problem = read_all(path)
    assert found == MEMBERS and "cut short" in problem
    path.write_bytes(bytes(5 << 20))
    assert "cut short at byte 0" in read_all(path)[1]


@settings(max_examples=150)
@given(st.sampled_from(["tar", "zip", "parquet"]), st.randoms(use_true_random=False))
def test_changed_bytes_give_members_or_a_cause_and_never_another_error(tmp_path, kind, rng):
    path = tmp_path / kind
    if kind == "parquet":
        shards.write_table(path, shards.as_hugging_face(MEMBERS[1:]), row_group_size=3)
    else:
        getattr(shards, f"write_{kind}")(path, MEMBERS)
    data = bytearray(path.read_bytes())
    for _ in range(3):  # Directories and footers are at the end.
        data[rng.choice([rng.randrange(600), -rng.randrange(1, 600)])] = rng.randrange(256)
    path.write_bytes(data)
    found, problem = read_all(path)
    assert problem or len(found) >= len(MEMBERS) - 2


def test_a_member_that_inflates_past_its_declared_size_stops_there(tmp_path):
    path = shards.write_zip(tmp_path / "a.zip", [("a.jpg", bytes(20 << 20))])
    path.write_bytes(path.read_bytes().replace(struct.pack("<I", 20 << 20), struct.pack("<I", 1000)))
    assert "has not the size or the checksum" in read_all(path)[1]


def test_parquet_rows_are_read_in_any_order_from_groups_of_any_size(tmp_path):
    for rows in (1, 3, 100):
        path = shards.write_table(tmp_path / "a", shards.as_img2dataset(MEMBERS[1:]), row_group_size=rows)
        with path.open("rb") as file:
            entries = [found for found in format_of("parquet").entries(file) if isinstance(found, Entry)]
            reader = format_of("parquet").Reader(file)
            for number in [0, 1, 1, 5, 2, 6, 0]:
                member = located(entries[number])
                assert (entries[number].name, reader.read(member)) == (b"%d" % number, MEMBERS[1 + number][1])


def test_listing_keeps_no_header(tmp_path):
    import gc

    path = shards.write_tar(tmp_path / "a.tar", [(f"{number}.jpg", b"") for number in range(300)])
    with path.open("rb") as file:
        entries = format_of("tar").entries(file)
        for _ in range(299):
            next(entries)
        assert sum(type(thing) is tarfile.TarInfo for thing in gc.get_objects()) < 10


@pytest.mark.parametrize(
    "data",
    [
        "a b.jpg\né.jpg\n".encode(),
        "a b.jpg\r\n\r\né.jpg".encode("utf-8-sig"),
        "a b.jpg\r\né.jpg\r\n".encode("utf-16"),
        "a b.jpg\ré.jpg\r".encode(),
        "a b.jpg\0é.jpg\0".encode(),
    ],
)
def test_a_list_reads_the_same_however_it_was_saved(tmp_path, monkeypatch, data):
    (tmp_path / "list").write_bytes(data)
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(data)))
    for name in (tmp_path / "list", "-"):
        assert lists.lines_of(name, "--x", nul_ends=True) == ["a b.jpg", "é.jpg"]
    with pytest.raises(PathError, match="Give --x a text file"):
        lists.lines_of(tmp_path, "--x")


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("nul_ends", [False, True])
def test_utf_16_without_its_mark_is_not_taken_for_single_letters(tmp_path, encoding, nul_ends):
    (tmp_path / "list").write_text("a.jpg\nb.jpg\n", encoding)
    with pytest.raises(PathError, match="neither UTF-8"):
        lists.lines_of(tmp_path / "list", "--x", nul_ends=nul_ends)


def test_braces_expand_as_in_a_shell_and_only_so_far():
    assert names.expanded(b"s-{008..010}.tar") == [b"s-008.tar", b"s-009.tar", b"s-010.tar"]
    assert names.expanded(b"{9..10}/{0..1}") == [b"9/0", b"9/1", b"10/0", b"10/1"]
    assert names.expanded(b"Holiday {2019}") == [b"Holiday {2019}"]
    with pytest.raises(UsageError, match="more than 1,000,000 shards"):
        names.expanded(b"{0..99999}/{0..99999}.tar")


def test_an_objects_path_is_its_url_also_after_pickling_and_joining():
    import pickle

    path = as_path(b"s3://bucket/a//b.jpg")
    assert str(path) == os.fspath(pickle.loads(pickle.dumps(path))) == "s3://bucket/a//b.jpg"
    assert (path.name, str(path.parent / "c.jpg")) == ("b.jpg", "s3://bucket/a/c.jpg")
