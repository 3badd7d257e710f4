"""The files that the manual's reader has, made from scikit-image's sample pictures."""

import io
import os
import shutil
from datetime import UTC, datetime
from pathlib import Path

import skimage.data
from PIL import ExifTags, Image, ImageFilter

from tests.support.facts import xmp
from tests.support.pictures import write_words
from tests.support.shards import samples, write_tar
from tests.support.videos import shots, write_clip

CANON, PHONE = ("Canon", "Canon EOS 80D"), ("Google", "Pixel 7")
ROME, AREZZO = (41.8919, 12.5113), (43.4633, 11.8796)
PHOTOS = {
    "2019/espresso.jpg": ("coffee.png", "2019:06:08 09:15:00", CANON, ROME),
    "2019/museum.jpg": ("coins.png", "2019:06:09 14:02:00", CANON, ROME),
    "2019/garage.jpg": ("motorcycle_left.png", "2019:06:12 17:40:00", CANON, AREZZO),
    "2023/chelsea.jpg": ("chelsea.png", "2023:02:11 20:31:00", PHONE, None),
    "2023/launch.jpg": ("rocket.jpg", "2023:09:30 19:05:00", PHONE, None),
    "2023/lawn.jpg": ("grass.png", "2023:05:01 11:00:00", PHONE, None),
    "exports/poster.jpg": ("astronaut.png", None, None, None),
}


def sample(name):
    with Image.open(Path(skimage.data.data_dir, name)) as image:
        return image.convert("RGB")


def jpeg(image, taken=None, camera=None, position=None):
    exif = Image.Exif()
    if taken:
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = taken
    if camera:
        exif[ExifTags.Base.Make], exif[ExifTags.Base.Model] = camera
    if position:
        north, east = ((degrees, 0, 0) for degrees in position)
        exif.get_ifd(ExifTags.IFD.GPSInfo).update({1: "N", 2: north, 3: "E", 4: east})
    image.save(file := io.BytesIO(), "JPEG", quality=90, exif=exif)
    return file.getvalue()


def write(path, data, year=2023):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    os.utime(path, (datetime(year, 10, 1, 12, tzinfo=UTC).timestamp(),) * 2)
    return path


def write_photos(home):
    photos = home / "photos"
    for name, (source, *facts) in PHOTOS.items():
        write(photos / name, jpeg(sample(source), *facts))
    write(photos / "2019/espresso.jpg.xmp", xmp("holiday", rating=4))
    write(photos / "2019/garage.jpg.xmp", xmp("holiday", rating=2))
    whole = write(home / "backup/wall.jpg", jpeg(sample("brick.png"))).read_bytes()
    write(photos / "2023/wall.jpg", whole[:20_000])
    for name in ("chelsea.jpg", "launch.jpg"):
        write(photos / "old-laptop" / name, (photos / "2023" / name).read_bytes(), 2024)
    write(photos / "old-laptop/launch.jpg.xmp", xmp(rating=5))
    write(photos / "mail/small.jpg", jpeg(sample("chelsea.png").resize((300, 200))))
    scan = write_words(photos / "2023/scan.png", ["Invoice 2041", "Smith, plumber"])
    frames = [sample(name).resize((160, 120)) for name in ("gravel.png", "hubble_deep_field.jpg")]
    for undated in (scan, write_clip(photos / "2023/camping.mov", shots(frames, 4))):
        write(undated, undated.read_bytes())


def write_datasets(data):
    """One sample of the second shard is an error page. The test set has a mirrored picture of the first."""
    (data / "train").mkdir(parents=True)
    (data / "test").mkdir()
    cat = sample("chelsea.png")
    write_tar(data / "train/shard-00.tar", [("000000.jpg", jpeg(cat)), *samples(range(1, 10))])
    lost = ("000019.jpg", b"<!DOCTYPE html><html><body>404 Not Found</body></html>")
    write_tar(data / "train/shard-01.tar", [*samples(range(10, 19)), lost])
    write(data / "test/a.jpg", jpeg(cat.transpose(Image.Transpose.FLIP_LEFT_RIGHT)))
    write(data / "test/b.jpg", jpeg(sample("rocket.jpg")))


def write_scraped(folder):
    """The second caption is wrong, the fifth picture is blurred, and the last is a copy."""
    captions = {"chelsea.png": "a tabby cat", "coffee.png": "a red bicycle", "coins.png": "old coins"}
    captions |= {"rocket.jpg": "a rocket on its launch pad", "astronaut.png": "an astronaut"}
    pictures = [sample(name) for name in captions]
    pictures[-1] = pictures[-1].filter(ImageFilter.GaussianBlur(8))
    members = []
    for number, (picture, text) in enumerate(
        [*zip(pictures, captions.values(), strict=True), (pictures[0], "a cat")]
    ):
        parts = {
            "jpg": jpeg(picture),
            "txt": text.encode(),
            "cls": b"%d" % number,
            "json": b'{"source": "web"}',
        }
        members += ((f"{number:04}.{ending}", data) for ending, data in parts.items())
    folder.mkdir()
    write_tar(folder / "00.tar", members)


def write_all(top):
    """`top` stands for the root of the file system."""
    write_photos(top / "home/you")
    write_datasets(top / "data")
    write_scraped(top / "home/you/scraped")
    shutil.copytree(top / "home/you/photos/2019", top / "volume1/photo")
    write(top / "home/you/captions.txt", b"a cat\na rocket\n")
