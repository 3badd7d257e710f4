"""Which files we look at (by extension), which module reads each (by content), and what it must give.

To add a format, write a module here with `read_header(file, name) -> Header`, and list it in `FORMATS`.
If it imports a library only for some files, it also has `preload(head)`.
"""

from __future__ import annotations

import importlib
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from types import ModuleType
from typing import TYPE_CHECKING, NamedTuple

from indexer.decode.errors import CorruptError, UnsupportedError
from indexer.decode.geometry import Size, Target
from indexer.decode.metadata import Metadata

if TYPE_CHECKING:
    from PIL.Image import Image

    from indexer.decode.formats.video import Video

HEAD_BYTES = 4096


class Route(NamedTuple):
    """One way to draw a target."""

    cost: int  # Bytes at the peak, apart from the finished picture.
    draw: Callable[[], Image]  # Gives the target's window: scaled, upright, RGB in sRGB.


@dataclass
class Header:
    format: str
    size: Size  # As stored, before `orientation`.
    orientation: int
    metadata: Metadata
    routes: Callable[[Target], Iterable[Route]]  # Cheapest first; each is tried if the one before fails.
    video: Video | None = None


class Format(NamedTuple):
    name: str
    module: str
    signature: bytes  # A pattern for the file's start.
    extensions: str

    def reader(self) -> ModuleType:
        return importlib.import_module(f"{__name__}.{self.module}")


_JPEGS = "jpg jpeg jpe jfi jfif jif pjp pjpeg jpg_large jpg-large mpo jps insp"
_RAWS = """3fr arw cr2 cr3 crw dcr dng erf fff iiq k25 kdc mef mos mrw nef nrw orf ori pef raf
    raw rw2 rwl sr2 srf srw"""
_RAW = rb"II\*\0....(CR\x02|IIII.waR)|MM\0\*....MMMMRaw|....ftypcrx |II....HEAPCCDR|FUJIFILM"
_RAW += rb"|IIR[OS]|MMOR|IIU\0|\0MRM"
# The first that matches is taken.
FORMATS = (
    Format("JPEG", "jpeg", rb"\xff\xd8\xff", _JPEGS),
    Format("PNG", "png", rb"\x89PNG\r\n\x1a\n", "png apng pns"),
    Format("WebP", "webp", rb"RIFF....WEBP", "webp"),
    Format("GIF", "plain", rb"GIF8[79]a", "gif"),
    Format("BMP", "plain", rb"BM.{12}[\x0c\x10\x28\x34\x38\x40\x6c\x7c]\0\0\0", "bmp"),
    Format("DIB", "plain", rb"[\x28\x6c\x7c]\0\0\0.{8}\x01\0[\x01\x04\x08\x10\x18\x20]\0", "dib"),
    Format("PNM", "plain", rb"P[1-6]\s+[#\d]", "pnm pbm pgm ppm"),
    Format("JPEG 2000", "jpeg2000", rb"\0\0\0\x0cjP  \r\n\x87\n|\xffO\xffQ", "jp2 j2k j2c jpf jpx jpc"),
    Format("JPEG XL", "jxl", rb"\xff\x0a|\0\0\0\x0cJXL \r\n\x87\n", "jxl"),
    Format("PSD", "psd", rb"8BPS\0[\x01\x02]", "psd psb"),
    Format("RAW", "raw", _RAW, _RAWS),
    Format("TIFF", "tiff", rb"II[*+]\0|MM\0[*+]", "tif tiff"),
    Format("AVIF", "avif", rb"....ftyp(....)*avi[fs]", "avif avifs"),
    Format("HEIF", "heif", rb"....ftyp(....)*(hei[cxms]|hev[cx]|mif[12]|msf1)", "heic heics heif heifs hif"),
)
VIDEO_FORMATS = (
    Format("MP4", "video", rb"....(ftyp|moov|mdat|wide|free|skip|pnot)", "mp4 m4v mov qt 3gp 3g2"),
    Format("Matroska", "video", rb"\x1a\x45\xdf\xa3", "mkv webm"),
    Format("AVI", "video", rb"RIFF....AVI ", "avi"),
    Format("MPEG-TS", "video", rb"(G.{187}){4}|(....G.{187}){4}", "mts m2ts m2t tod"),
    Format("MPEG", "video", rb"\0\0\x01\xba", "mpg mpeg mpe mod vob vro"),
    Format("MPEG-1", "video", rb"\0\0\x01\xb3", ""),
    Format("WMV", "video", rb"0&\xb2u\x8ef\xcf\x11", "wmv asf"),
)
EXTENSIONS, VIDEO_EXTENSIONS = (
    frozenset(f".{name}".encode() for format in formats for name in format.extensions.split())
    for formats in (FORMATS, VIDEO_FORMATS)
)

_CONVERT = "Convert it to a .jpg, .png or .tif file"
_OTHER_FILES = (
    (rb"FLV\x01|\.RMF", "a Flash or RealMedia video", "Convert it to an .mp4 file with H.264"),
    (rb"ID3|OggS|fLaC|RIFF....WAVE", "a sound recording", "Give it its true extension"),
    (rb"PK\x03\x04|\x1f\x8b\x08|Rar!|7z\xbc\xaf", "an archive", "Unpack it"),
    (rb"%PDF", "a PDF document", _CONVERT),
    (rb"%!PS|\xc5\xd0\xd3\xc6", "a PostScript drawing", _CONVERT),
    (rb"(?i)(?!.*<html)(\xef\xbb\xbf)?\s*(<[?!].*)?<svg", "an SVG drawing", _CONVERT),
    (rb"\0\0[\x01\x02]\0[^\0]\0|icns", "an icon", _CONVERT),
    (rb"v/1\x01", "an OpenEXR picture", _CONVERT),
    (rb"#\?(RADIANCE|RGBE)", "a Radiance picture", _CONVERT),
    (rb"II\xbc", "a JPEG XR picture", _CONVERT),
    (rb"gimp xcf", "a GIMP document", _CONVERT),
    (rb"FOVb", "a Sigma X3F picture", _CONVERT),
    (rb"DDS |qoif|P[7Ff]\n", "a DDS, QOI, PAM or PFM picture", _CONVERT),
)
_NOT_PICTURES = (
    (rb"(?i).*<(!doctype html|html|head|body|script)", "a web page"),
    (rb"version https://git-lfs", "a Git LFS pointer"),
    (rb"(\xef\xbb\xbf)?(#EXTM3U|ffconcat)", "a playlist"),
    (rb"\0\x05\x16\x07", "a macOS resource fork"),
    (rb"\0+\Z", "blank (it starts with nothing but zero bytes)"),
    (rb"[^\0-\x08\x0e-\x1a]+\Z", "text"),
)


def has_video_name(path: bytes) -> bool:
    return path[path.rfind(b".") :].lower() in VIDEO_EXTENSIONS


def sniff(head: bytes, *, videos: bool = False) -> Format:
    """The format of the file that starts with these bytes. Raises `DecodeError` if we read no such files."""
    if not head:
        raise CorruptError("the file is empty")
    start = head[: min(int.from_bytes(head[:4]), 256)] if head[4:8] == b"ftyp" else head  # Only its brands.
    for format in FORMATS:
        if re.match(format.signature, start, re.DOTALL):
            return format
    for format in VIDEO_FORMATS:
        if re.match(format.signature, head, re.DOTALL):
            if videos:
                return format
            remedy = f"Rename it to end in .{format.extensions.split()[0]}, add --videos"
            raise UnsupportedError("the file is a video, under a picture's name", remedy)
    for signature, kind, remedy in _OTHER_FILES:
        if re.match(signature, head, re.DOTALL):
            raise UnsupportedError(f"the file is {kind}, which indexer does not read", remedy)
    for signature, kind in _NOT_PICTURES:
        if re.match(signature, head, re.DOTALL):
            fetch = "Fetch its content with `git lfs pull`" if "LFS" in kind else None
            raise CorruptError(f"the file is {kind}, not a picture", fetch)
    raise CorruptError(f"the file starts like no known picture format ({head[:8].hex(' ')})")


def preload(head: bytes, *, videos: bool = False) -> None:
    """Load the libraries that this file will need, so that they do not count against its memory limit."""
    reader = sniff(head, videos=videos).reader()
    if hasattr(reader, "preload"):
        reader.preload(head)
