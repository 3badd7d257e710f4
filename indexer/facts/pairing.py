"""Which sidecars belong to a photo, by the names in its folder alone."""

import os
import re
import unicodedata
from collections.abc import Iterable, Iterator

PICASA = b".picasa.ini"  # It speaks for all the photos of its folder, so `Pairing` leaves it out.

_TAKEOUT_SUFFIX = ".supplemental-metadata"
_TAKEOUT_CUTS = 46, 47  # Takeout cuts a name to this many characters, before "(1).json".
_NUMBERED = re.compile(r"(.*?)(\(\d+\))?", re.DOTALL)
_EDITED = re.compile(
    r"[- ](edited|bearbeitet|modifié|editado|ha editado|modificato|bewerkt|edytowane|編集済み)\Z"
)
_JSON = re.compile(r"(.*?)(\(\d+\))?\.json", re.DOTALL)
_SAMPLE = re.compile(rb"(0[0-9]{4,44}|[0-9a-f]{32,45})\.json")  # A padded counter, or a hash.


def is_bare(name: bytes) -> bool:
    """Takeout has such an x.json beside some x.jpg, and so have many other programs."""
    return name[-5:].lower() == b".json" and name.count(b".") == 1 and len(name) < _TAKEOUT_CUTS[0] + 5


def may_be_sidecar(name: bytes) -> bool:
    """A dataset's 000123.json is none, and there may be millions of those."""
    ending = name[-5:].lower()
    if ending == b".json":
        return not _SAMPLE.fullmatch(name)
    return ending.endswith(b".xmp") or name == PICASA


def usual_names(photo: bytes) -> set[bytes]:
    """How programs would spell its sidecars, for looking without listing the folder."""
    name = os.fsdecode(photo)
    stem, dot, extension = name.rpartition(".")
    names = {start + ending for start in (name, stem) for ending in (".xmp", ".XMP")}
    for whole, number in _originals(stem, dot + extension):
        starts = (
            whole,
            whole.rpartition(".")[0],
            *((whole + _TAKEOUT_SUFFIX)[:length] for length in (*_TAKEOUT_CUTS, None)),
        )
        names.update(f"{start}{number}.json" for start in starts)
    return set(map(os.fsencode, names))


def _originals(stem: str, extension: str) -> Iterator[tuple[str, str]]:
    """Names and numbers: x(1).jpg has x.jpg(1).json, and x-edited.jpg shares x.jpg's."""
    found = _NUMBERED.fullmatch(stem)
    assert found
    for base, number in (found.groups(""), (stem, "")):
        yield _EDITED.sub("", base) + extension, number


def _key(name: bytes) -> str:
    if name.isascii():
        return name.decode().lower()
    return unicodedata.normalize("NFC", name.decode(errors="surrogateescape")).lower()


class Pairing:
    def __init__(self, sidecars: Iterable[bytes]) -> None:
        self._xmp: dict[str, bytes] = {}
        self._json: dict[tuple[str, str], bytes] = {}
        for name in sorted(sidecars):
            key = _key(name)
            if key.endswith(".xmp") or not (found := _JSON.fullmatch(key)):
                self._xmp[key.removesuffix(".xmp")] = name
                continue
            stem, number = found.groups("")
            self._json[stem, number] = name
            start, dot, end = stem.rpartition(".")
            if dot and _TAKEOUT_SUFFIX.startswith(dot + end):
                self._json[start, number] = name

    def sidecars_of(self, photo: bytes) -> list[bytes]:
        """At most one of each kind, the XMP first."""
        name = _key(photo)
        stem, dot, extension = name.rpartition(".")
        xmp = self._xmp.get(name) or self._xmp.get(stem)
        if not self._json:
            return [xmp] if xmp else []
        takeout = self._json.get((name, "")) or self._takeout(stem, dot + extension)
        return [found for found in (xmp, takeout) if found]

    def _takeout(self, stem: str, extension: str) -> bytes | None:
        for ending in (extension, ""):
            for whole, number in _originals(stem, ending):
                for start in (whole, *(whole[:length] for length in _TAKEOUT_CUTS)):
                    if name := self._json.get((start, number)):
                        return name
        return None
