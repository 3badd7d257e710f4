"""AVIF. Pillow is quicker; libvips reads the files that Pillow is too strict for."""

import re
from collections.abc import Iterator

from PIL import AvifImagePlugin

from indexer.decode import profiles
from indexer.decode.containers import boxes, require_media
from indexer.decode.fileview import FileView
from indexer.decode.formats import Header, Route, plain, streamed
from indexer.decode.geometry import Size, Target, turned
from indexer.decode.metadata import Description, describe
from indexer.report.units import MB

AvifImagePlugin.DEFAULT_MAX_THREADS = 1

_CODEC_BYTES = 12 * MB


def read_header(file: FileView, name: str) -> Header:
    require_media(file, name)
    properties = next((file.at(span.start, MB) for kind, span in boxes(file) if kind == b"meta"), b"")
    try:
        size, about, profile = _strict_header(file)
        strict = True
    except MemoryError:
        raise
    except Exception:
        size, about, profile = _lenient_header(file)
        strict = False
    if not profile and (named := re.search(rb"colrnclx\0(.)\0(.)", properties, re.DOTALL)):
        profile = profiles.from_code_points(named[1][0], named[2][0])
    profile = profile or about.profile
    upright = turned(size, about.orientation)

    def routes(target: Target) -> Iterator[Route]:
        if strict:
            codec = plain.Codec(AvifImagePlugin.AvifImageFile, _bytes_a_pixel(properties), 2)
            route = plain.whole_route(
                file, codec, size, "RGB", target.window(size, about.orientation), profile
            )
            yield route._replace(cost=route.cost + _CODEC_BYTES)
        held = 3 * _bytes_a_pixel(properties) * size[0] * size[1] + 2 * file.size + 3 * _CODEC_BYTES
        yield streamed.route(file, streamed.Loader("heif", held), upright, target.window(upright, 1), profile)

    return Header(name, size, about.orientation, about.metadata, routes)


def _strict_header(file: FileView) -> tuple[Size, Description, bytes | None]:
    image = plain.open_image(file, plain.Codec(AvifImagePlugin.AvifImageFile))
    exif = image.info.get("exif")  # It is made to carry the container's rotation.
    about = describe(exif, image.info.get("xmp"))._replace(orientation=describe(exif).orientation)
    return image.size, about, image.info.get("icc_profile")


def _lenient_header(file: FileView) -> tuple[Size, Description, bytes | None]:
    with streamed.load(file, streamed.Loader("heif", 0)) as image:  # Upright already.
        keys = "exif-data", "xmp-data", "icc-profile-data"
        exif, xmp, profile = (image.get(key) if image.get_typeof(key) else None for key in keys)
        return (image.width, image.height), describe(exif, xmp)._replace(orientation=1), profile


def _bytes_a_pixel(properties: bytes) -> int:
    """Planes, film grain's copy of them, and RGB twice. `av1C` says how deep and how subsampled they are."""
    flags = [match[0] for match in re.findall(rb"av1C..(.)", properties, re.DOTALL)] or [0x40]
    planes = max((2 if flag & 0x40 else 1) * (2 if flag & 0x08 else 3) for flag in flags)
    return 2 * planes + (12 if b"auxC" in properties else 7)
