"""XMP's properties, from a packet in a picture or from a sidecar."""

import re
from collections.abc import Iterable, Mapping
from xml.etree import ElementTree

_LONGEST_PACKET = 1 << 19  # Its tree can take fifty times as much, out of a file's share of memory.
# These lists describe a montage's ingredients, and run to megabytes.
_INGREDIENTS = re.compile(rb"(?s)<(photoshop:DocumentAncestors|xmpMM:Pantry)>(?:.*</\1>|.*)")
_NOT_XML = re.compile(r"&(?!#?\w+;)|[\0-\x08\x0b\x0c\x0e-\x1f]")  # Careless writers leave these in captions.
_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"
_NAMESPACES = {
    "acdsee-rs": "http://ns.acdsee.com/regions/",
    "aux": "http://ns.adobe.com/exif/1.0/aux/",
    "crs": "http://ns.adobe.com/camera-raw-settings/1.0/",
    "dc": "http://purl.org/dc/elements/1.1/",
    "digiKam": "http://www.digikam.org/ns/1.0/",
    "exif": "http://ns.adobe.com/exif/1.0/",
    "exifEX": "http://cipa.jp/exif/1.0/",
    "Iptc4xmpCore": "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/",
    "Iptc4xmpExt": "http://iptc.org/std/Iptc4xmpExt/2008-02-29/",
    "lr": "http://ns.adobe.com/lightroom/1.0/",
    "mediapro": "http://ns.iview-multimedia.com/mediapro/1.0/",
    "MicrosoftPhoto": "http://ns.microsoft.com/photo/1.0/",
    "MP": "http://ns.microsoft.com/photo/1.2/",
    "MPReg": "http://ns.microsoft.com/photo/1.2/t/Region#",
    "MPRI": "http://ns.microsoft.com/photo/1.2/t/RegionInfo#",
    "mwg-rs": "http://www.metadataworkinggroup.com/schemas/regions/",
    "photoshop": "http://ns.adobe.com/photoshop/1.0/",
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "tiff": "http://ns.adobe.com/tiff/1.0/",
    "xmp": "http://ns.adobe.com/xap/1.0/",
    "xmpDM": "http://ns.adobe.com/xmp/1.0/DynamicMedia/",
}
_RDF = f"{{{_NAMESPACES['rdf']}}}"
_LISTS = f"{_RDF}Bag", f"{_RDF}Seq", f"{_RDF}Alt"
_DECLARED = " ".join(f'xmlns:{prefix}="{name}"' for prefix, name in _NAMESPACES.items())


class Xmp:
    """A property goes by its usual prefix, whichever one the file has chosen for its namespace."""

    def __init__(self, root: ElementTree.Element | None = None) -> None:
        self._values: dict[str, str | ElementTree.Element] = {}
        outermost = None if root is None else next(root.iter(f"{_RDF}RDF"), None)
        self.is_xmp = outermost is not None
        # Deeper descriptions are of other things: a montage's ingredients, a face, a preset.
        self._take(() if outermost is None else outermost)

    def _take(self, descriptions: Iterable[ElementTree.Element]) -> "Xmp":
        for description in descriptions:
            self._values |= {_usual(name): value for name, value in description.attrib.items()}
            self._values |= {_usual(element.tag): element for element in description}
        return self

    def __contains__(self, name: str) -> bool:
        return _full_name(name) in self._values

    def structures(self, name: str, *deeper: str) -> "list[Xmp]":
        """A structure, or each of a list. `deeper` leads on through the structures in those."""
        if not isinstance(value := self._values.get(_full_name(name)), ElementTree.Element):
            return []
        is_list = len(value) > 0 and value[0].tag in _LISTS
        found = [
            Xmp()._take([item, *item.findall(f"{_RDF}Description")])
            for item in (value[0] if is_list else [value])
        ]
        return [inner for each in found for inner in each.structures(*deeper)] if deeper else found

    def fill_in(self, values: Mapping[str, str]) -> None:
        """Sets only the properties that are absent."""
        self._values = {_full_name(name): value for name, value in values.items()} | self._values

    def all(self, name: str) -> list[str] | None:
        """A list's items, the default language first. None if the property is absent."""
        value = self._values.get(_full_name(name))
        if value is None or isinstance(value, str):
            return None if value is None else [value.strip()]
        items = sorted(value.iter(f"{_RDF}li"), key=lambda item: item.get(_LANGUAGE) != "x-default")
        return [text for item in items or [value] if (text := (item.text or "").strip())]

    def one(self, *names: str) -> str:
        """The first of these that has a value."""
        return next((value for name in names for value in self.all(name) or () if value), "")


def _full_name(name: str) -> str:
    prefix, _, local = name.partition(":")
    return f"{{{_NAMESPACES[prefix]}}}{local}"


def _usual(name: str) -> str:
    """Microsoft has spelled its namespaces in several ways."""
    if "//ns.microsoft.com/" not in name:
        return name
    return name.replace("{https:", "{http:").replace("/1.0}", "/1.0/}")


def parse_packet(packet: bytes) -> Xmp:
    """All that comes before the first damage. Containers put their own bytes around a packet."""
    packet = _INGREDIENTS.sub(b"", packet)[:_LONGEST_PACKET]
    if (start := packet.find(b"<x:xmpmeta")) < 0:
        start = packet.rfind(b"<", 0, packet.find(b":RDF") + 1)
    if start < 0:
        return Xmp()
    text = packet[start:].decode(errors="replace")
    text = _NOT_XML.sub(lambda found: "&amp;" if found[0] == "&" else "", text)
    parser: ElementTree.XMLPullParser[ElementTree.Element] = ElementTree.XMLPullParser(["start"])
    parser.feed(f"<packet {_DECLARED}>{text}")  # A packet may use the usual prefixes without declaring them.
    _, root = next(parser.read_events())  # type: ignore[misc]
    return Xmp(root)  # type: ignore[arg-type]
