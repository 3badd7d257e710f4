"""A contact sheet: all hits, or groups of duplicates, in one picture."""

import io
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont, PngImagePlugin

from indexer.export import destination
from indexer.report.errors import UsageError
from indexer.report.results import DuplicateGroup, Hit
from indexer.search.hits import Thumbnails, caption

TILE = 320
MOST_TILES = 400
_GAP, _CAPTION = 12, 26
_GROUP_COLUMNS = 8
_PAPER, _BLANK, _INK, _BEST = "#1b1b1d", "#2c2c30", "#dddde0", "#8fe0a0"
_MARK = "indexer contact sheet"  # Tells an earlier sheet from a photo.


def checked(name: str, index: Path, top: int) -> Path:
    if Path(name).suffix.lower() not in (".jpg", ".jpeg", ".png"):
        raise UsageError(f"A sheet is a JPEG or a PNG. End {name} in .jpg or .png.")
    if top > MOST_TILES:
        raise UsageError(f"A sheet holds at most {MOST_TILES} photos. Ask for fewer with --top.")
    return destination.checked(
        name, index, "sheet", lambda path: _MARK.encode() in destination.head(path, 128)
    )


class _Tile(NamedTuple):
    label: str
    name: str
    jpeg: bytes | None
    is_offline: bool
    is_best: bool = False


def write(path: Path, hits: Sequence[Hit], thumbnails: Thumbnails) -> None:
    jpegs = thumbnails([(hit.id, hit.at) for hit in hits], TILE)
    rows = max(1, math.floor(math.sqrt(len(hits) / 1.6)))
    tiles = {
        place: _Tile(f"{place + 1}   {hit.score:.3f}   ", caption(hit), jpeg, hit.offline)
        for place, (hit, jpeg) in enumerate(zip(hits, jpegs, strict=True))
    }
    _write(path, tiles, math.ceil(len(hits) / rows))


def starts(groups: Sequence[DuplicateGroup]) -> list[int]:
    """The first place of each group that a sheet has room for. A gap or a new row parts it from the last."""
    found, place = [], 0
    for group in groups:
        count, column = min(len(group.paths), _GROUP_COLUMNS), place % _GROUP_COLUMNS
        if column:
            place += 1 if column + 1 + count <= _GROUP_COLUMNS else _GROUP_COLUMNS - column
        if place + count > MOST_TILES:
            break
        found.append(place)
        place += count
    return found


def write_groups(path: Path, groups: Sequence[DuplicateGroup], thumbnails: Thumbnails) -> None:
    shown = {
        start + rank: (number, rank)
        for number, start in enumerate(starts(groups))
        for rank in range(min(len(groups[number].files), _GROUP_COLUMNS))
    }
    jpegs = thumbnails([(groups[number].files[rank].id, None) for number, rank in shown.values()], TILE)
    tiles = {}
    for (place, (number, rank)), jpeg in zip(shown.items(), jpegs, strict=True):
        group, file = groups[number], groups[number].files[rank]
        word = "best" if not rank else "same" if group.exact else "copy"
        more = f" +{left}" if rank == _GROUP_COLUMNS - 1 and (left := len(group.files) - rank - 1) else ""
        label = f"{number + 1} {word}{more}  {file.width}x{file.height}  {math.ceil(file.size / 1024):,}K  "
        name = f"{file.path.parent.name}/{file.path.name}"
        tiles[place] = _Tile(label, name, jpeg, file.path in group.offline, not rank)
    _write(path, tiles, min(max(tiles) + 1, _GROUP_COLUMNS))


def _write(path: Path, tiles: Mapping[int, _Tile], columns: int) -> None:
    across, down = TILE + _GAP, TILE + _CAPTION + _GAP
    sheet = Image.new("RGB", (columns * across + _GAP, (max(tiles) // columns + 1) * down + _GAP), _PAPER)
    for place, tile in tiles.items():
        row, column = divmod(place, columns)
        sheet.paste(_drawn(*tile), (_GAP + column * across, _GAP + row * down))
    destination.remove_leftovers(path)
    with destination.explained(path), destination.writing(path) as file:
        if path.suffix.lower() == ".png":
            notes = PngImagePlugin.PngInfo()
            notes.add_text("Comment", _MARK)
            sheet.save(file, "PNG", pnginfo=notes)
        else:
            sheet.save(file, "JPEG", quality=90, comment=_MARK)


def _drawn(label: str, name: str, jpeg: bytes | None, is_offline: bool, is_best: bool) -> Image.Image:
    tile = Image.new("RGB", (TILE, TILE + _CAPTION), _BLANK)
    draw, font = ImageDraw.Draw(tile), ImageFont.load_default(14)
    if jpeg is None:
        draw.text((TILE / 2, TILE / 2), "offline" if is_offline else "no preview", _INK, font, "mm")
    else:
        with Image.open(io.BytesIO(jpeg), formats=["JPEG"]) as picture:
            tile.paste(picture, ((TILE - picture.width) // 2, (TILE - picture.height) // 2))
    name = "".join(letter if letter.isprintable() else "?" for letter in name)
    while len(name) > 4 and draw.textlength(label + name, font) > TILE - 16:
        name = f"...{name[4:]}"  # The end is what tells one camera file from the next.
    draw.text((8, TILE + _CAPTION / 2), label + name, _BEST if is_best else _INK, font, "lm")
    return tile
