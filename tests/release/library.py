"""The photos behind the frozen indexes, and how such an index is set down beside them.

An index knows a photo by its hash, so these PNGs are written byte by byte, whatever libraries are installed.
A video and pictures of words cannot be, so they are frozen with their index, below `photos/`.
"""

import contextlib
import hashlib
import io
import json
import os
import shutil
import sqlite3
import struct
import tarfile
import zlib
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent
MADE_IN = "/tmp/indexer-0.1.0"  # The folder that the frozen indexes name.


def png(seed, *, taken=None, scale=16):
    """6 × 4 fields of colour, each `scale` pixels wide."""
    colours = np.frombuffer(hashlib.shake_128(b"%d" % seed).digest(72), np.uint8).reshape(4, 6, 3)
    rows = b"".join(b"\0" + row.tobytes() for row in colours.repeat(scale, 0).repeat(scale, 1))
    stored = struct.pack("<3sHH", b"\x78\x01\x01", len(rows), len(rows) ^ 0xFFFF) + rows
    chunks = [(b"IHDR", struct.pack(">IIBBBBB", 6 * scale, 4 * scale, 8, 2, 0, 0, 0))]
    if taken:
        first = struct.pack(">HHHIII", 1, 0x8769, 4, 1, 26, 0)  # Points at the next directory,
        second = struct.pack(">HHHIII", 1, 0x9003, 2, 20, 44, 0)  # which points at DateTimeOriginal.
        chunks.append((b"eXIf", b"MM\0*\0\0\0\x08" + first + second + taken.encode() + b"\0"))
    chunks += [(b"IDAT", stored + zlib.adler32(rows).to_bytes(4)), (b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        len(data).to_bytes(4) + kind + data + zlib.crc32(kind + data).to_bytes(4) for kind, data in chunks
    )


def _series(folder, seeds):
    return {f"{folder}/{seed}.png": png(seed) for seed in seeds}


def _tar(files):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for name, content in files.items():
            (member := tarfile.TarInfo(name)).size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


# Each index's files, in the lots in which its builds met them.
FINISHED = (
    {
        **_series("home", range(1, 9)),
        "home/2019/june.png": png(9, taken="2019:06:30 12:00:00"),
        "home/2024/may.png": png(10, taken="2024:05:01 08:30:15"),
        "home/Genève.png": png(11),
        os.fsdecode(b"home/latin-\xe9.png"): png(12),
        "home/small.png": png(2, scale=8),
        "home/cut.png": png(13)[:2000],
        "home/notes.txt": b"not a photo",
        "home/drafts/excluded.png": png(14),
        **_series("work", range(20, 24)),
        "work/copy.png": png(1),
        "work/.hidden.png": png(24),
    },
    _series("drive", range(30, 33)),  # Unplugged afterwards.
    {**_series("work/late", range(40, 43)), "work/late/private.png": png(43)},
)
KILLED = (
    _series("home", range(50, 58)),
    _series("home/suspects", range(60, 62)),
    {**_series("work", range(70, 76)), "work/claimed.png": png(76)},
)
FORMAT_3 = (
    {
        **_series("home", range(80, 83)),
        "home/june.png": png(83, taken="2019:06:30 12:00:00"),
        "home/june.png.json": b'{"title": "june.png", "description": "A midsummer picnic",\n'
        b'            "photoTakenTime": {"timestamp": "1561896000"}, '
        b'"geoData": {"latitude": 43.46, "longitude": 11.88}}',
        "home/shard.tar": _tar(_series("packed", range(84, 86))),
        "home/cut.png": png(86)[:2000],
        "home/private.png": png(87),
        "home/pending.png": png(88),
        "home/drafts/excluded.png": png(89),
    },
    _series("drive", range(90, 92)),  # Unplugged afterwards.
)
FORMAT_3_KILLED = (
    {**_series("home", range(100, 103)), "home/cut.png": png(103)[:2000]},
    {"home/claimed.png": png(104)},
)
FROZEN = {  # For each index: the release's files of indexes and answers, and the photos that are online.
    "finished": ("indexes.tar.xz", "answers.json", (FINISHED[0], FINISHED[2])),
    "killed": ("indexes.tar.xz", "answers.json", KILLED),
    "format_3": ("indexes-0.2.0.tar.xz", "answers-0.2.0.json", FORMAT_3[:1]),
    "format_3_killed": ("indexes-0.2.0-killed.tar.xz", "answers-0.2.0-killed.json", FORMAT_3_KILLED),
}


def write(base, *lots):
    for name, content in (item for lot in lots for item in lot.items()):
        (base / name).parent.mkdir(parents=True, exist_ok=True)
        (base / name).write_bytes(content)
        os.utime(base / name, (1_600_000_000, 1_600_000_000))  # Undated photos are filtered by this.


def set_down(name, base, model):
    """Puts the index called `name` in `base/index`, and its photos around it. Returns what it answered.

    Only what belongs to a place is rewritten: paths, the model's folder, and each file's ctime and inode.
    """
    indexes, answers, lots = FROZEN[name]
    write(base, *lots)
    with tarfile.open(HERE / indexes) as archive:
        for member in archive:
            if member.isfile() and member.name.startswith(f"{name}/"):
                path = base / "unpacked" / member.name.removeprefix(f"{name}/")
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(archive.extractfile(member).read())
            elif member.name.startswith("photos/"):
                write(base, {member.name.removeprefix("photos/"): archive.extractfile(member).read()})
    with contextlib.closing(sqlite3.connect(base / "unpacked" / "index.db")) as db:
        _relocate(db, os.fsencode(base), model)
        if "killed" in name:  # Copied while it is open, since closing would empty the WAL that was left.
            shutil.copytree(base / "unpacked", base / "index")
    if "killed" not in name:
        shutil.copytree(base / "unpacked", base / "index")
    shutil.rmtree(base / "unpacked")
    text = (HERE / answers).read_text().replace(f"local-dir:{MADE_IN}/model", json.dumps(model)[1:-1])
    return json.loads(text.replace(MADE_IN, json.dumps(str(base))[1:-1]))[name]


def _relocate(db, base, model):
    db.create_function("moved", 1, lambda path: base + path.removeprefix(MADE_IN.encode()))
    for table, column in (("roots", "path"), ("folders", "path"), ("kept_out", "folder")):
        db.execute(f"UPDATE {table} SET {column} = moved({column})")
    db.execute("UPDATE models SET name = ?", (model,))
    query = "SELECT files.id, path, name FROM files JOIN folders ON folders.id = folder_id WHERE NOT offline"
    for file_id, folder, name in db.execute(query).fetchall():
        if b".tar/" in folder:  # A member keeps its stamp, so its archive counts as touched.
            continue
        status = os.stat(folder + name)
        stamp = status.st_ctime_ns, status.st_ino
        db.execute("UPDATE files SET ctime_ns = ?, inode = ? WHERE id = ?", (*stamp, file_id))
    db.commit()


def weights_digest(model):
    weights = Path(model.removeprefix("local-dir:")) / "open_clip_model.safetensors"
    return hashlib.sha256(weights.read_bytes()).hexdigest()


def exported(path):
    """Each path in an npz export, with a digest of its vector and whether it is offline."""
    with np.load(path) as arrays:
        rows = zip(arrays["paths"], arrays["vectors"], arrays["offline"], strict=True)
        return {
            str(name): [hashlib.sha256(vector.astype("<f4").tobytes()).hexdigest()[:16], bool(offline)]
            for name, vector, offline in rows
        }
