"""Real files, which `duplicates` reads again. Every vector is the same, so the model is no help."""

import io
import os
from datetime import datetime

import numpy as np
import pytest
from PIL import Image

from indexer import Index, decode
from indexer.spec.frame import Frame
from tests.support.pictures import picture
from tests.support.synthetic_index import library

FRAME = Frame(224, 224)
SIZE, HALF, DOUBLE = (480, 320), (240, 160), (960, 640)
SECOND = "2014:03:09 10:17:41"


def frame(number, scene=1):
    """From a tripod: only the sensor's noise differs."""
    noise = np.random.default_rng(number).normal(0, 2, (SIZE[1], SIZE[0], 1))
    return Image.fromarray((np.asarray(picture(scene, SIZE)) + noise).round().clip(0, 255).astype(np.uint8))


def exif(taken=SECOND, fraction=None, notes=None, software=None):
    tags = Image.Exif()
    tags.update({0x10F: "Maker", 0x110: "Model 1"} | ({0x131: software} if software else {}))
    details = {0x9003: taken, 0x9291: fraction, 0x927C: notes, 0xA002: SIZE[0], 0xA003: SIZE[1]}
    tags[0x8769] = {tag: value for tag, value in details.items() if value}
    return tags.tobytes()


class Album:
    def __init__(self, folder):
        self.folder, self.index = folder, Index(folder.parent / "index")

    def save(self, name, image, quality=92, tags=b"", format="JPEG"):
        image.save(self.folder / name, format, quality=quality, exif=tags)

    def opened(self, name):
        return Image.open(io.BytesIO((self.folder / name).read_bytes()))

    def build(self, offline=()):
        with library(self.index.folder) as index:
            for path in sorted(self.folder.iterdir()):
                decoded, status = decode.inspect(io.BytesIO(path.read_bytes()), FRAME), path.stat()
                sketch, size = decode.sketch(decoded.pixels(), FRAME), (decoded.width, decoded.height)
                content = index.content(np.ones(8), sketch=sketch, size=size, taken=decoded.metadata.taken)
                is_offline = path.name in offline
                where = self.folder / "drive" / path.name if is_offline else path
                file = index.file(where, content, size=status.st_size, offline=is_offline)
                query = "UPDATE files SET mtime_ns = ?, ctime_ns = ? WHERE id = ?"
                index.db.execute(query, (status.st_mtime_ns, status.st_ctime_ns, file))
        return self

    def groups(self):
        return [[path.name for path in group.paths] for group in self.index.duplicates()]


@pytest.fixture
def album(photos):
    return Album(photos)


def test_the_frames_of_a_burst_are_never_copies(album):
    for number in range(3):
        # With the same pixels, or saved differently: only the fraction, or the maker notes, can tell.
        album.save(f"fraction {number}", frame(0, 1), tags=exif(fraction=f"{number}1"))
        album.save(f"notes {number}", frame(number, 2), 90 + number, exif(notes=b"shot %d" % number))
        album.save(f"no fraction {number}", frame(number, 3), tags=exif())
        album.save(f"fraction stuck {number}", frame(number, 4), tags=exif(fraction="00"))
        album.save(f"bracket {number}", frame(0, 5).point(lambda level, by=number: level + by), tags=exif())
        album.save(f"stripped {number}", frame(number, 6))
        blinking = frame(0, 7)
        blinking.paste("black", (10, 100 + 20 * number, 18, 108 + 20 * number))  # Outside the model's crop.
        album.save(f"blink {number}", blinking, 80 + 5 * number)
    assert album.build().groups() == []


@pytest.mark.parametrize("tags", [exif, lambda: b""])
def test_a_stripped_copy_joins_its_own_frame_and_ties_no_frames_together(album, tags):
    for scene, size in enumerate([HALF, SIZE, DOUBLE]):
        for number in range(4):
            album.save(f"{scene} frame {number}", frame(number, scene), tags=tags())
        album.save(f"{scene} copy", album.opened(f"{scene} frame 2").resize(size), 97)
    assert sorted(map(sorted, album.build().groups())) == [[f"{n} copy", f"{n} frame 2"] for n in range(3)]


def test_a_frame_with_other_tags_or_none_is_a_copy(album):
    for number in range(3):
        album.save(f"frame {number}", frame(number), tags=exif(notes=b"shot %d" % number))
    album.save("tagged", frame(0), tags=exif(notes=b"moved by a tagger"))
    album.save("stripped", frame(2))
    assert album.build().groups() == [["frame 0", "tagged"], ["frame 2", "stripped"]]


def test_copies_are_found_among_tripod_frames_with_or_without_their_dates(album):
    def tags(number):
        return exif(f"2014:03:09 10:{number // 60:02}:{number % 60:02}")

    for number in range(200):
        album.save(f"{number:03}", frame(number), tags=tags(number))
    for number in range(0, 200, 20):
        half = album.opened(f"{number:03}").resize(HALF)
        album.save(f"{number:03} half", half, 85, tags(number) if number % 40 else b"")
    album.save("half of a deleted frame", frame(200).resize(HALF), 85)
    assert album.build().groups() == [[f"{n:03}", f"{n:03} half"] for n in range(0, 200, 20)]


def test_the_cameras_own_file_comes_first(album):
    tags = exif(fraction="25", notes=b"shot")
    exports = {
        "grey": lambda image: (image.convert("L").convert("RGB"), 99, tags),
        "grey alike": lambda image: (image.convert("L"), 92, tags),
        "upscale": lambda image: (image.resize(DOUBLE), 92, tags),
        "stripped upscale": lambda image: (image.resize(DOUBLE), 92, b""),
        "edited": lambda image: (image, 99, exif(fraction="25", software="GIMP 2.10")),
        "finer": lambda image: (image, 100, tags),
        "rougher": lambda image: (image, 60, tags),
        "png": lambda image: (image, 92, tags, "PNG"),
    }
    for scene, (name, export) in enumerate(exports.items()):
        album.save(f"{scene} original", frame(0, scene), tags=tags)
        os.utime(album.folder / f"{scene} original", (1.4e9, 2e9 if name != "finer" else 1.4e9))
        album.save(f"{scene} {name}", *export(album.opened(f"{scene} original")))
    assert album.build().groups() == [[f"{n} original", f"{n} {name}"] for n, name in enumerate(exports)]
    best, upscale = album.index.duplicates()[2].files
    assert (best.size, best.taken) == (best.path.stat().st_size, datetime(2014, 3, 9, 10, 17, 41))
    assert [(file.width, file.height) for file in (best, upscale)] == [SIZE, DOUBLE]


def test_a_real_cameras_file_comes_before_a_later_save_with_all_its_tags(album, shared_data):
    names = ["Apple iPhone 6 plus.jpg", "Canon PowerShot SD850 IS.jpg"]
    for name in names:
        with Image.open(shared_data / "camera" / name) as image:
            album.save(f"{name} again", image, 98, image.info["exif"])
        (album.folder / name).write_bytes((shared_data / "camera" / name).read_bytes())
    assert album.build().groups() == [[name, f"{name} again"] for name in names]


def test_what_cannot_be_read_again_is_judged_with_caution(album):
    for scene, kind in enumerate(["offline", "changed"]):
        album.save(f"{kind} frame", frame(0, scene), tags=exif(fraction="1"))
        album.save(f"next to {kind}", frame(1, scene), tags=exif(fraction="6"))
        album.save(f"half of either {scene}", frame(0, scene).resize(HALF))
    album.save("single", frame(0, 2), tags=exif())
    album.save("half of single", frame(0, 2).resize(HALF))
    album.build(offline={"offline frame", "single"})
    album.save("changed frame", frame(1, 1), tags=exif(fraction="6"))  # Now it would pass for a copy.
    assert album.groups() == [["single", "half of single"]]
    assert [path.name for path in album.index.duplicates()[0].unread] == ["single"]
