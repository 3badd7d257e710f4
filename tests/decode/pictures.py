"""One photo, and ways to save it. Formats that no library here writes are put together by hand."""

import functools
import importlib.util
import io
import struct
import zlib
from pathlib import Path

import numpy as np
import pillow_heif
import pillow_jxl  # noqa: F401  (registers JXL with Pillow)
import pytest
import pyvips
import tifffile
from PIL import Image

from indexer import decode
from indexer.spec.frame import Frame

pillow_heif.register_heif_opener()

FRAME = Frame(64, 64)
SHARED = Path(__file__).parents[3] / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="needs the real photos in ../shared/data")
QUICK_HEIF = {"quality": 90, "enc_params": {"preset": "ultrafast"}}
# What to do to an upright picture, so that this orientation sets it right again.
STORED = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


@functools.cache
def _astronaut():
    folder = Path(importlib.util.find_spec("skimage").origin).parent
    return Image.fromarray(np.asarray(Image.open(folder / "data" / "astronaut.png")))


def photo(width=240, height=160):
    return _astronaut().resize((width, height))


def saved(image, format, **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def exif(orientation=1, taken=None):
    tags = Image.Exif()
    tags[0x112] = orientation
    if taken:
        tags[0x8769] = {0x9003: taken}
    return tags.tobytes()


def opened(data, frame=FRAME, **options):
    return decode.inspect(io.BytesIO(data), frame, **options)


def seen(data, frame=FRAME, **options):
    """What the model is given."""
    pixels = opened(data, frame, **options).pixels()
    return np.frombuffer(pixels, np.uint8).reshape(frame.height, frame.width, 3).astype(int)


def plain(image, frame=FRAME):
    return seen(saved(image, "PNG", compress_level=0), frame, full_quality=True)


def distance(one, other):
    """Mean difference in levels: about 3 for lossy coding, above 40 for a wrong turn."""
    return np.abs(one - other).mean()


def tiff(samples, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, samples, **options)
    return file.getvalue()


def vips(image, suffix, space="srgb", **options):
    source = pyvips.Image.new_from_array(np.asarray(image), interpretation="srgb")
    return source.colourspace(space).write_to_buffer(suffix, **options)


def deep(image):
    return np.asarray(image).astype(np.uint16) * 257


def png_chunk(kind, content):
    return struct.pack(">I", len(content)) + kind + content + struct.pack(">I", zlib.crc32(kind + content))


def psd(planes, mode=3, *, packed=False, version=1, transparent=False, resources=b""):
    """`planes` is channels × height × width."""
    channels, height, width = planes.shape
    head = struct.pack(">4sH6xHIIHH", b"8BPS", version, channels, height, width, 8 * planes.itemsize, mode)
    layers = (2).to_bytes(4 * version) + struct.pack(">h2x", -1) if transparent else b""
    head += struct.pack(">II", 0, len(resources)) + resources + len(layers).to_bytes(4 * version) + layers
    rows = [row.tobytes() for row in planes.astype(planes.dtype.newbyteorder(">")).reshape(-1, width)]
    if not packed:
        return head + b"\0\0" + b"".join(rows)
    runs = [[row[at : at + 128] for at in range(0, len(row), 128)] for row in rows]
    rows = [b"".join(bytes([len(run) - 1]) + run for run in row) for row in runs]
    return head + b"\0\1" + b"".join(len(row).to_bytes(2 * version) for row in rows) + b"".join(rows)


def planes(samples):
    return np.asarray(samples).transpose(2, 0, 1)


def raw(image, preview=None, orientation=1, *, dng=True, compression=1, details=None):
    """A DNG or a NEF, laid out as cameras do: a thumbnail first, the preview and the sensor data below it."""
    file = bytearray(b"II*\0\0\0\0\0")

    def append(data):
        file.extend(data + bytes(len(data) % 2))
        return len(file) - len(data) - len(data) % 2

    def directory(tags):
        table = struct.pack("<H", len(tags))
        for tag, value in sorted(tags.items()):
            if isinstance(value, bytes):
                kind, count, data = 1 if value[-1] or len(value) == 4 else 2, len(value), value
            else:
                values = value if isinstance(value, list) else [value]
                kind, code = (3, "H") if tag in (258, 259, 262, 274, 277, 33421) else (4, "I")
                count, data = len(values), struct.pack(f"<{len(values)}{code}", *values)
            field = data.ljust(4, b"\0") if len(data) <= 4 else struct.pack("<I", append(data))
            table += struct.pack("<HHI", tag, kind, count) + field
        return append(table + bytes(4))

    def strip(size, data):
        return {256: size[0], 257: size[1], 273: append(data), 278: size[1], 279: len(data)}

    light = (np.asarray(image) / 255) ** 2.2 * 65535
    mosaic = light[..., 1].copy()
    mosaic[::2, ::2], mosaic[1::2, 1::2] = light[::2, ::2, 0], light[1::2, 1::2, 2]
    sensor = {254: 0, 258: 16, 259: compression, 262: 32803, 277: 1, 33421: [2, 2], 33422: b"\0\1\1\2"}
    below = [directory(sensor | strip(image.size, mosaic.astype("<u2").tobytes()))]
    if preview:
        data = saved(preview, "JPEG", quality=90)
        if dng:
            tags = {258: [8] * 3, 259: 7, 262: 6, 277: 3} | strip(preview.size, data)
        else:
            tags = {259: 6, 513: append(data), 514: len(data)}
        below.insert(0, directory({254: 1} | tags))
    first = {254: 1, 258: [8] * 3, 259: 1, 262: 2, 274: orientation, 277: 3, 330: below}
    first |= strip((16, 12), bytes(16 * 12 * 3)) | {
        34665: directory({36867: b"2019:07:14 09:30:05\0"} | (details or {}))
    }
    first |= (
        {271: b"Maker\0", 272: b"Model\0", 50706: b"\1\4\0\0", 50728: [1, 1, 1]}
        if dng
        else {271: b"NIKON\0", 272: b"D750\0"}
    )
    struct.pack_into("<I", file, 4, directory(first))
    return bytes(file)


def doubled(image):
    return image.resize((2 * image.width, 2 * image.height))


def mpo(image, second, kind):
    """Two JPEGs in one file, with the second of this kind in the index."""
    data = bytearray(saved(image, "MPO", save_all=True, append_images=[second], quality=90))
    entries = data.index(b"MPF\0") + 4 + int.from_bytes(data[data.index(b"\2\xb0\7\0") + 8 :][:4], "little")
    struct.pack_into("<I", data, entries + 16, kind)
    return bytes(data)


def _heif_ten_bits(image):
    file = io.BytesIO()
    pillow_heif.from_bytes("RGB;16", image.size, deep(image).tobytes()).save(file, **QUICK_HEIF)
    return file.getvalue()


def _jxl_frames(image):
    import imagecodecs

    return imagecodecs.jpegxl_encode(np.stack([image, image.rotate(180)]), effort=1)


def _frames(image, format, **options):
    return saved(image, format, save_all=True, append_images=[image.rotate(180)], **options)


WRITERS = {
    "jpeg": lambda image: saved(image, "JPEG", quality=92),
    "jpeg-progressive": lambda image: saved(image, "JPEG", quality=92, progressive=True),
    "jpeg-restarts": lambda image: saved(image, "JPEG", quality=92, restart_marker_rows=1),
    "jpeg-rgb": lambda image: saved(image, "JPEG", quality=92, keep_rgb=True),
    "jpeg-cmyk": lambda image: saved(image.convert("CMYK"), "JPEG", quality=92),
    "mpo": lambda image: _frames(image, "MPO", quality=92),
    "png": lambda image: saved(image, "PNG"),
    "png-palette": lambda image: saved(image.quantize(), "PNG"),
    "png-16-interlaced": lambda image: vips(image, ".png", "rgb16", interlace=True),
    "png-12-in-16": lambda image: pyvips.Image.new_from_array(
        deep(image) >> 4, interpretation="rgb16"
    ).write_to_buffer(".png"),
    "png-animated": lambda image: _frames(image, "PNG"),
    "gif-animated": lambda image: _frames(image, "GIF"),
    "webp": lambda image: saved(image, "WEBP", quality=92),
    "webp-animated": lambda image: _frames(image, "WEBP", lossless=True, method=0),
    "bmp": lambda image: saved(image, "BMP"),
    "dib": lambda image: saved(image, "DIB"),
    "ppm": lambda image: saved(image, "PPM"),
    "ppm-16": lambda image: b"P6 %d %d 65535\n" % image.size + deep(image).tobytes(),
    "jp2": lambda image: saved(image, "JPEG2000"),
    "j2k": lambda image: saved(image, "JPEG2000", no_jp2=True),
    "jxl": lambda image: saved(image, "JXL", effort=1, quality=92),
    "jxl-lossless": lambda image: saved(image, "JXL", effort=1, lossless=True, use_container=True),
    "avif": lambda image: saved(image, "AVIF", quality=90, speed=10),
    "avif-animated": lambda image: _frames(image, "AVIF", quality=90, speed=10),
    "heic": lambda image: saved(image, "HEIF", **QUICK_HEIF),
    "heic-10": _heif_ten_bits,
    "tiff-pages": lambda image: _frames(image, "TIFF", compression="tiff_lzw"),
    "tiff-jpeg": lambda image: saved(image, "TIFF", compression="jpeg", quality=92),
    "tiff-lzma": lambda image: tiff(np.asarray(image), compression="lzma"),
    "tiff-palette": lambda image: saved(image.quantize(), "TIFF"),
    "tiff-cmyk": lambda image: saved(image.convert("CMYK"), "TIFF"),
    "tiff-cmyk-16": lambda image: tiff(deep(image.convert("CMYK")), photometric="separated"),
    "tiff-ycbcr": lambda image: saved(image.convert("YCbCr"), "TIFF"),
    "tiff-lab": lambda image: vips(image, ".tif", "labq"),
    "tiff-lab-16": lambda image: vips(image, ".tif", "labs"),
    "tiff-16-big-endian": lambda image: tiff(deep(image), byteorder=">"),
    "tiff-12-in-16": lambda image: tiff(deep(image) >> 4),
    "tiff-32": lambda image: tiff(np.asarray(image).astype(np.uint32) * 0x01010101, photometric="rgb"),
    "tiff-float": lambda image: tiff(np.asarray(image, np.float32) / 255, photometric="rgb"),
    "tiff-half": lambda image: tiff(np.asarray(image, np.float16) / 255, photometric="rgb"),
    "tiff-float-255": lambda image: tiff(np.asarray(image, np.float32), photometric="rgb"),
    "tiff-planar": lambda image: tiff(planes(image), photometric="rgb", planarconfig="separate"),
    "tiff-double": lambda image: tiff(np.asarray(image) / 255, photometric="rgb", byteorder=">"),
    "tiff-double-lzw": lambda image: tiff(np.asarray(image) / 255, photometric="rgb", compression="lzw"),
    "jxl-animated": _jxl_frames,
    "tiff-planar-tiles-16": lambda image: tiff(
        planes(deep(image)), photometric="rgb", planarconfig="separate", tile=(64, 64), compression="zlib"
    ),
    "tiff-big-tiled": lambda image: tiff(np.asarray(image), bigtiff=True, tile=(64, 64), compression="zlib"),
    "psd": lambda image: psd(planes(image), packed=True),
    "psd-16": lambda image: psd(planes(deep(image))),
    "psd-32": lambda image: psd(planes(np.asarray(image, np.float32) / 255)),
    "psd-cmyk": lambda image: psd(255 - planes(image.convert("CMYK")), mode=4),
    "psb": lambda image: psd(planes(image), packed=True, version=2),
    "dng": lambda image: raw(image, doubled(image)),
    "nef": lambda image: raw(image, doubled(image), dng=False),
}


@functools.cache
def sample(name):
    return WRITERS[name](photo())
