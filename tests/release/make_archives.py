"""Made `archives-0.2.0.tar.xz`: an index of release 0.2.0, and the archives that it was built from.

python -m tests.release.make_archives PATH/TO/RELEASE/bin/indexer
"""

import os
import shutil
import tarfile

from tests.release import library
from tests.release.make_indexes import BASE, MODEL, anonymous, run
from tests.support import shards
from tests.support.facts import xmp
from tests.support.models import write_tiny_model


def main():
    pictures = [(f"{number}.png", library.png(number)) for number in range(9)]
    for folder in (home := BASE / "home", old := BASE / "old"):
        folder.mkdir(parents=True)
    write_tiny_model(BASE / "model")
    shards.write_tar(
        home / "a.tar", [(f"sub/{name}", data) for name, data in [*pictures[:2], ("0.txt", b"")]]
    )
    shards.write_zip(home / "b.zip", [("2.xmp", xmp("zipped")), *pictures[2:4]])
    shards.write_table(home / "c.parquet", shards.as_hugging_face(pictures[4:7]), row_group_size=2)
    cut = shards.write_tar(home / "cut.tar", pictures[7:8])
    cut.write_bytes(cut.read_bytes().rstrip(b"\0"))
    library.write(
        BASE, {"home/released.tar": b"<html>", "old/8.png": pictures[8][1], "old/8.xmp": xmp("moved")}
    )
    shards.write_tar(old / "d.tar", pictures[:1])
    for path in (*home.iterdir(), *old.iterdir()):
        os.utime(path, (1_600_000_000, 1_600_000_000))
    run("build", home, old, "--archives", "--exclude", "dräfts", "--model", MODEL)
    run("quarantine", "release", home / "released.tar")
    run("relocate", old, shutil.copytree(old, BASE / "moved"))
    with tarfile.open(library.HERE / "archives-0.2.0.tar.xz", "w:xz") as archive:
        for name in ("home", "moved", "index/index.db"):
            archive.add(BASE / name, name, filter=anonymous)
    shutil.rmtree(BASE)


if __name__ == "__main__":
    main()
