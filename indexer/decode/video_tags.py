"""The tags in a video's container that FFmpeg passes over or garbles. What cannot be read is simply absent.

FFmpeg, MediaInfo and mutagen all miss Windows' keywords and stars, and the local time that cameras keep in
boxes of their own.
"""

import contextlib
import io
import re
import struct
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime, timedelta
from uuid import UUID

from indexer.decode.annotations import decoded
from indexer.decode.containers import XMP_UUID, Directory, boxes, directory_in
from indexer.decode.fileview import FileView

_LONGEST_TAG, _LONGEST_MAKER_BOX, _MOST = 1 << 14, 1 << 18, 1000
_CANON_UUID = bytes.fromhex("85c0b687820f11e08111f4ce462b6a48")
_WITH_EXIF = b"CNTH", b"PANA", b"LEIC", b"RMKN", b"CMT1"
_IN_3GP_FORM = b"titl", b"dscp", b"loci", b"manu", b"modl"  # Flags and a language come before the text.
_MAKERS = {b"CNCV": "Canon", b"FFMV": "FUJIFILM", b"FIRM": "GoPro", b"PANA": "Panasonic", b"PENT": "PENTAX"}
_MAKERS |= {b"DcMD": "Kodak", b"OLYM": "OLYMPUS", b"QVMI": "CASIO", b"NCDT": "NIKON", b"MMA0": "Minolta"}
_NIKON_TAGS = {1: "make", 2: "model", 0x12: "datetimeoriginal"}
_TIFF_SIZES = 0, 1, 1, 2, 4, 8, 1, 1, 2, 4, 8, 4, 8
_IN_SONYS_XML = {
    "datetimeoriginal": rb'<CreationDate value="([^"]+)',
    "make": rb'<Device manufacturer="([^"]+)',
    "model": rb'<Device [^>]*modelName="([^"]+)',
}
_ASF_HEADER, _ASF_FILE, _ASF_EXTENSION, _ASF_DESCRIPTIONS, _ASF_LIBRARY = (
    UUID(text).bytes_le
    for text in (
        "75b22630-668e-11cf-a6d9-00aa0062ce6c",
        "8cabdca1-a947-11cf-8ee4-00c00c205365",
        "5fbf03b5-a92e-11cf-8ee3-00c00c205365",
        "d2d0a440-e307-11d2-97f0-00a0c95ea850",
        "44231c94-9498-49d1-a141-1d134e457054",
    )
)
_AVCHD = bytes.fromhex("17ee8c60f84d11d98cd60800200c9a66") + b"MDPM"
_AVCHD_MAKERS = {0x0103: "Panasonic", 0x0108: "Sony", 0x1011: "Canon", 0x1104: "JVC"}


class Tags:
    """Texts by their names in lower case, and the XMP and the EXIF that the container holds."""

    def __init__(self, file: FileView, container: str) -> None:
        self._texts: defaultdict[str, list[str]] = defaultdict(list)
        self.xmp, self.exif = b"", directory_in(b"")
        self.exif_details: Directory | None = None
        readers = {"MP4": self._boxes, "AVI": self._riff, "WMV": self._asf, "MPEG-TS": self._avchd}
        if container in readers:
            readers[container](file)

    def add(self, name: str, text: str) -> None:
        if (text := text.strip("\0 ")) and len(self._texts) + len(self._texts[name.lower()]) < _MOST:
            self._texts[name.lower()].append(text[:_LONGEST_TAG].partition("\0")[0])

    def all(self, *names: str) -> list[str]:
        return [text for name in names for text in self._texts.get(name, ())]

    def one(self, *names: str) -> str:
        return next(iter(self.all(*names)), "")

    # QuickTime and MP4

    def _boxes(self, file: FileView, depth: int = 0) -> None:
        for kind, span in boxes(file):
            if kind in (b"moov", b"udta", b"trak", b"NCDT") and depth < 3:
                self._boxes(file.part(span), depth + 1)
            elif kind == b"meta":  # MP4 has a version before its boxes, and QuickTime has none.
                self._meta(file.part(span[4:] if file.at(span.start, 4) == bytes(4) else span))
            elif kind == b"uuid" and (name := file.at(span.start, 16)) in (XMP_UUID, _CANON_UUID):
                if name == XMP_UUID:
                    self.xmp = file.block(span[16:])
                elif depth < 3:
                    self._boxes(file.part(span[16:]), depth + 1)
            elif kind == b"XMP_":
                self.xmp = file.block(span)
            elif depth and kind not in (b"mdia", b"free", b"edts"):
                with contextlib.suppress(struct.error, IndexError):
                    self._user_data(kind, file.block(span[:_LONGEST_MAKER_BOX]))
            if kind in _MAKERS:
                self.add("maker", _MAKERS[kind])

    def _user_data(self, kind: bytes, data: bytes) -> None:
        name = kind.decode("latin-1")
        if data[4:8] == b"data":
            self._item(name, data)
        elif name[0] in "©@":
            length = int.from_bytes(data[:2])
            self.add(f"©{name[1:]}", _text(data[4 : 4 + length] if length <= len(data) else data))
        elif kind in _IN_3GP_FORM:
            self.add(name, _text(data[6:] if data.startswith(b"\0") else data))
        elif kind in (b"date", b"CNMN", b"TAGS"):
            self.add("datetimeoriginal" if kind == b"date" else name, _text(data[:100]))
        elif kind == b"urat":
            self.add(name, str(data[7] // 10 if data[7] > 5 else data[7]))  # 3GP counts tenths.
        elif kind == b"kywd":
            self._keywords(data)
        elif kind == b"Xtra":
            self._xtra(data)
        elif kind == b"NCTG":
            self._nikon(data)
        elif kind in _WITH_EXIF and (start := re.search(rb"\AII\*\0|\AMM\0\*|Exif\0\0", data)):
            self.exif = directory_in(data[start.start() :])
        elif kind == b"CMT2":
            self.exif_details = directory_in(data)
        elif kind == b"MVTG":  # A directory with no header before it. A copy at its end makes room for one.
            body = data[16:]
            self.exif = directory_in(struct.pack("<4sI", b"II*\0", len(body)) + body[8:] + body)

    def _meta(self, file: FileView) -> None:
        parts = dict(boxes(file))
        keys = file.part(parts.get(b"keys", range(0))[8:])
        names = [decoded(keys.block(span[:200])) for _, span in boxes(keys)]
        items = file.part(parts.get(b"ilst", range(0)))
        for kind, span in boxes(items):
            number = int.from_bytes(kind)
            name = names[number - 1] if 0 < number <= len(names) else kind.decode("latin-1")
            self._item(name, items.block(span[:_LONGEST_TAG]))
        xml = file.block(parts.get(b"xml ", range(0))[:_LONGEST_MAKER_BOX])
        for name, pattern in _IN_SONYS_XML.items():
            if found := re.search(pattern, xml):
                self.add(name, decoded(found[1]))

    def _item(self, name: str, item: bytes) -> None:
        for kind, span in boxes(FileView(io.BytesIO(item))):
            form, value = int.from_bytes(item[span.start : span.start + 4]), item[span.start + 8 : span.stop]
            if kind != b"data":
                continue
            if form in (0, 1, 2):
                self.add(name, value.decode("utf-16-be", "ignore") if form == 2 else decoded(value))
            elif form in (21, 22):
                self.add(name, str(int.from_bytes(value[:8], signed=form == 21)))
            elif (form, len(value)) in ((23, 4), (24, 8)):
                self.add(name, f"{struct.unpack('>f' if form == 23 else '>d', value)[0]:.1f}")

    def _keywords(self, data: bytes) -> None:
        if not data.startswith(b"\0"):  # As an iPhone writes them.
            self.add("kywd", decoded(data.replace(b"\0", b",")))
            return
        at = 7
        for _ in range(data[6]):
            self.add("kywd", _text(data[at + 1 : at + 1 + data[at]]))
            at += 1 + data[at]

    def _xtra(self, data: bytes) -> None:
        """Windows' properties. Each has a name, and a list of values with a type each."""
        for entry in _sized(data):
            end = 4 + int.from_bytes(entry[:4])
            for value in _sized(entry[end + 4 :]):
                form = {8: "text", 19: "number", 21: "time"}.get(int.from_bytes(value[:2]), "")
                self._windows(decoded(entry[4:end]), form, value[2:])

    def _windows(self, name: str, form: str, value: bytes) -> None:
        number = int.from_bytes(value[:8], "little")
        if form == "text":
            self.add(name, value.decode("utf-16-le", "ignore"))
        elif form == "time" or (form == "number" and name == "WM/EncodingTime"):
            with contextlib.suppress(OverflowError):
                self.add(name, f"{(datetime(1601, 1, 1) + timedelta(seconds=number // 10**7)).isoformat()}Z")
        elif form == "number":
            self.add(name, str(number))

    def _nikon(self, data: bytes) -> None:
        at = 0
        for _ in range(_MOST):
            tag, form, count = struct.unpack_from(">IHH", data, at)
            if tag in _NIKON_TAGS:
                self.add(_NIKON_TAGS[tag], decoded(data[at + 8 : at + 8 + count]))
            at += 8 + count * _TIFF_SIZES[form]

    # Other containers

    def _riff(self, file: FileView) -> None:
        at = 12
        for _ in range(_MOST):
            if len(head := file.at(at, 8)) < 8:
                return
            length = int.from_bytes(head[4:], "little")
            if head.startswith(b"_PMX"):
                self.xmp = file.block(range(at + 8, at + 8 + length))
            at += 12 if head.startswith(b"RIFF") else 8 + length + length % 2

    def _asf(self, file: FileView, depth: int = 0) -> None:
        at = 0
        for _ in range(_MOST // 10):
            head = file.at(at, 24)
            kind, span = head[:16], range(at + 24, at + int.from_bytes(head[16:], "little"))
            if len(head) < 24 or span.stop < span.start:
                return
            if kind in (_ASF_HEADER, _ASF_EXTENSION) and depth < 2:
                self._asf(file.part(span[6 if kind == _ASF_HEADER else 22 :]), depth + 1)
            elif kind == _ASF_FILE:
                self._windows("creation_time", "time", file.at(span.start + 24, 8))
            elif kind in (_ASF_DESCRIPTIONS, _ASF_LIBRARY):
                with contextlib.suppress(struct.error):
                    self._asf_attributes(file.block(span), is_library=kind == _ASF_LIBRARY)
            elif UUID(bytes_le=kind).bytes == XMP_UUID:
                self.xmp = file.block(span)
            at = span.stop

    def _asf_attributes(self, data: bytes, *, is_library: bool) -> None:
        rest = io.BytesIO(data[2:])
        for _ in range(min(int.from_bytes(data[:2], "little"), _MOST)):
            if is_library:
                name_length, form, length = struct.unpack("<4xHHI", rest.read(12))
                name = rest.read(name_length)
            else:
                name = rest.read(int.from_bytes(rest.read(2), "little"))
                form, length = struct.unpack("<HH", rest.read(4))
            kind = {0: "text", 3: "number", 4: "number", 5: "number"}.get(form, "")
            self._windows(name.decode("utf-16-le", "ignore").rstrip("\0"), kind, rest.read(length))

    def _avchd(self, file: FileView) -> None:
        """A camcorder writes its facts into the first frame, as a tag and four bytes each."""
        head = file.at(0, 192 * 400)
        size = 188 if head[:1] == head[188:189] == b"G" else 192
        frames = b"".join(head[end - 184 : end] for end in range(size, len(head), size))
        data = frames.partition(_AVCHD)[2][:2000].replace(b"\0\0\3", b"\0\0")  # H.264 escapes two zeros.
        values = {data[at]: data[at + 1 : at + 5] for at in range(1, len(data), 5)[: data[0] if data else 0]}
        self.add("datetimeoriginal", (values.get(0x18, b"")[1:] + values.get(0x19, b"")).hex())
        self.add("make", _AVCHD_MAKERS.get(int.from_bytes(values.get(0xE0, b"")[:2]), ""))
        self.add("model", decoded(b"".join(values.get(tag, b"") for tag in (0xE4, 0xE5, 0xE6))))


def _text(data: bytes) -> str:
    return data.decode("utf-16", "ignore") if data.startswith(b"\xfe\xff") else decoded(data)


def _sized(data: bytes) -> Iterator[bytes]:
    """Records that each start with their whole length."""
    at = 0
    while (length := int.from_bytes(data[at : at + 4])) > 4:
        yield data[at + 4 : at + length]
        at += length
