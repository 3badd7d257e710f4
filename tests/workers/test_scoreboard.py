import struct
import zlib

from hypothesis import given
from hypothesis import strategies as st

from indexer.workers import platform, scoreboard

jobs = st.lists(st.integers(0, 1 << 62), min_size=1, max_size=6)


def written(folder, job_ids):
    with open(folder / scoreboard.FILE_NAME, "w+b", buffering=0) as file:
        board = scoreboard.create(file, len(job_ids))
    for row, job_id in enumerate(job_ids):
        board.post(row, job_id)
    return board


@given(jobs, st.data())
def test_a_damaged_scoreboard_reads_as_unknown_and_never_as_other_jobs(tmp_path, job_ids, data):
    written(tmp_path, job_ids).close()
    assert scoreboard.steps_by_job(tmp_path).keys() == set(job_ids) - {0}
    path = tmp_path / scoreboard.FILE_NAME
    sound = path.read_bytes()
    path.write_bytes(sound[: data.draw(st.integers(0, len(sound) - 1))])
    assert scoreboard.steps_by_job(tmp_path) is None
    flipped = bytearray(sound)
    row, byte, bit = (data.draw(st.integers(0, end - 1)) for end in (len(job_ids), 20, 8))
    flipped[64 * row + byte] ^= 1 << bit
    path.write_bytes(flipped)
    assert scoreboard.steps_by_job(tmp_path) is None


def test_a_scoreboard_from_before_a_restart_of_the_machine_is_not_trusted(tmp_path, monkeypatch):
    written(tmp_path, [7]).close()
    monkeypatch.setattr(platform, "boot_id", lambda: "another")
    assert scoreboard.steps_by_job(tmp_path) is None


def test_a_scoreboard_that_release_0_2_0_left_names_its_job(tmp_path):
    fields, seed = struct.pack("<qII", 7, 2, 90), zlib.crc32(f"{platform.boot_id()} 64".encode())
    row = fields + zlib.crc32(fields, seed).to_bytes(4)
    (tmp_path / scoreboard.FILE_NAME).write_bytes(row.ljust(64, b"\0"))
    assert scoreboard.steps_by_job(tmp_path).keys() == {7}


def test_every_post_is_a_sign_of_life(tmp_path):
    board = written(tmp_path, [7])
    before = board.raw(0)
    board.post(0, 7)
    assert board.raw(0) != before and board.place(0) == (7, 2)
