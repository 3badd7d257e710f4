"""Facts against ExifTool's, and what sharpness costs and tells."""

import io
import json
import math
import re
import shutil
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from PIL import Image, ImageFilter

from benchmarks.bench import Bench
from benchmarks.harness import BenchmarkError, Line, emptied, run, say
from indexer import FileReport, Index, PathError, decode
from tests.support.pictures import write_photo
from tests.support.tagged import write_tagged

# For each fact, ExifTool's names. The first that has a value counts; of a list, they all do.
_NAMES = {
    "taken": "DateTimeOriginal CreationDate ContentCreateDate DateCreated CreateDate MediaCreateDate "
    "EncodingTime ModifyDate",
    "latitude": "GPSLatitude",
    "longitude": "GPSLongitude",
    "camera": "Model",
    "lens": "LensModel Lens",
    "rating": "Rating UserRating RatingPercent SharedUserRating",
    "title": "Title ObjectName Headline DisplayName XPTitle",
    "caption": "Description Caption-Abstract ImageDescription LongDescription Subtitle XPComment Comment",
    "people": "RegionName RegionPersonDisplayName PersonInImage PersonInImageName People",
    "tags": "Subject Keywords Keyword XPKeywords Category HierarchicalSubject TagsList LastKeywordXMP "
    "CatalogSets",
    "place": "City LocationShownCity LocationCreatedCity LocationName",
}
_LEFT_OUT = "--Composite:Lens", "--PNG:ModifyDate", "--ICC_Profile:all", "--File:Comment", "--GIF:all"
_PLAIN_BLUR = 0.55

# Where we differ on purpose: the fact, a test of our value and ExifTool's, and why.
_REASONS: list[tuple[str, Callable[[FileReport, Any], object], str]] = [
    ("people", lambda ours, theirs: set(theirs) - set(ours.people) == {"Rex"}, "a pet is no person"),
    (
        "taken",
        lambda ours, theirs: len(theirs) == 10 and str(ours.taken).startswith(theirs),
        "we take the time of day from another tag",
    ),
    ("taken", lambda ours, theirs: theirs.endswith(":70"), "70 seconds become 59"),
    (
        "caption",
        lambda ours, theirs: not ours.caption and re.search("(?i)digital (still )?camera", theirs),
        "a camera's name is no caption",
    ),
    (
        "lens",
        lambda ours, theirs: re.fullmatch(r"[\d. ]+", theirs) and (ours.lens or "").startswith(theirs[:2]),
        "a lens's range is put in words",
    ),
]


def _theirs(fact: str, told: dict[str, Any]) -> Any:
    found = {name: told[name] for name in _NAMES[fact].split() if str(told.get(name, "")).strip(" 0:")}
    if fact == "rating":
        found = {name: told[name] for name in _NAMES[fact].split() if name in told}
    if fact in ("people", "tags"):
        texts = [str(one) for each in found.values() for one in (each if isinstance(each, list) else [each])]
        return {part.strip() for text in texts for part in re.split("[|/,;]", text)} or None
    name, value = next(iter(found.items()), ("", None))
    if value is None or fact in ("latitude", "longitude"):
        return value
    if fact == "rating":
        return value if name in ("Rating", "UserRating") else math.ceil(value / 20)
    return str(value)[:19].replace(":", "-", 2) if fact == "taken" else str(value).strip()


def _agree(fact: str, report: FileReport, theirs: Any) -> bool:
    ours = getattr(report, fact)
    if fact in ("people", "tags"):
        return {part.strip() for text in ours for part in re.split("[|/,;]", text)} == (theirs or set())
    if fact == "place" and (report.latitude is not None or theirs is None):  # We name it by its position.
        return True
    if ours is None or theirs is None:
        return ours is theirs
    if fact in ("latitude", "longitude"):
        return bool(abs(ours - float(theirs)) < 1e-4)
    return bool(theirs in ours if fact in ("camera", "place") else str(ours) == str(theirs))


def _compared(bench: Bench, folder: Path, what: str) -> Line:
    index = emptied(bench.work / "scratch" / "facts-index")
    run(*bench.tiny_product.build_command([folder], index, ["--videos"]), environment={"TZ": "UTC"})
    asked = [f"-{name}" for names in _NAMES.values() for name in names.split()]
    asked += ["-PNG:Title*", "-PNG:Desc*", *_LEFT_OUT]
    files, outcomes = 0, Counter[str]()
    for told in json.loads(run("exiftool", "-q", "-q", "-r", "-j", "-n", *asked, folder).output):
        told = {re.sub("-[a-z]{2,3}(-[A-Z]{2})?$", "", name): value for name, value in told.items()} | told
        path = Path(told["SourceFile"])
        if path.with_suffix(".xmp").exists() and path.suffix != ".xmp":
            continue
        try:
            ours = Index(index).show(path.with_suffix(".png") if path.suffix == ".xmp" else path)
        except PathError:  # Neither a photo nor a video.
            continue
        files += ours.state == "indexed"
        for fact in _NAMES if ours.state == "indexed" else ():
            theirs = _theirs(fact, told)
            if _agree(fact, ours, theirs):
                outcomes["agree"] += theirs is not None and (fact != "place" or ours.latitude is None)
                continue
            reasons = (why for its, holds, why in _REASONS if its == fact and theirs and holds(ours, theirs))
            outcomes[why := next(reasons, "unexplained")] += 1
            if why == "unexplained":
                say(f"  {path}: {fact} is {getattr(ours, fact)!r}, and to ExifTool {theirs!r}")
    total, agreeing, unexplained = outcomes.total(), outcomes.pop("agree", 0), outcomes.pop("unexplained", 0)
    explained = "".join(f"; {count} × {why}" for why, count in outcomes.most_common())
    return Line(
        f"Facts against ExifTool: {what} ({files:,} files)",
        f"{agreeing:,} of {total:,} agree{explained}; {unexplained} unexplained",
        "0 unexplained",
        agreeing > 0 and not unexplained,
    )


def against_exiftool(bench: Bench) -> Iterator[Line]:
    if not shutil.which("exiftool"):
        raise BenchmarkError("This row needs ExifTool. On Debian, install libimage-exiftool-perl.")
    samples = emptied(bench.work / "scratch" / "samples")
    shutil.copytree(bench.samples, samples, copy_function=shutil.copyfile, dirs_exist_ok=True)
    for sidecar in samples.rglob("*.xmp"):
        write_photo(sidecar.with_suffix(".png"), 0)
    yield _compared(bench, samples, "real photos, videos and sidecars")
    write_tagged(tagged := emptied(bench.work / "scratch" / "tagged"))
    yield _compared(bench, tagged, "one tag each, as it writes them")


def sharpness(bench: Bench) -> Iterator[Line]:
    """The measure was chosen on other photos, those in labelled/."""
    paths, frame = sorted(bench.samples.glob("captioned/coco/*.jpg")), bench.model.frame
    seconds = 0.0

    def measured(image: Image.Image) -> float:
        nonlocal seconds
        image.save(file := io.BytesIO(), "JPEG", quality=90)
        picture = decode.inspect(file, frame)
        pixels, start = picture.pixels(), time.process_time()
        found = picture.sharpness(pixels)
        seconds += time.process_time() - start
        return found

    right = Counter[str]()
    for image in (Image.open(path).convert("RGB") for path in paths):
        side = min(image.size)
        right["sharp"] += measured(image) >= _PLAIN_BLUR
        right["out of focus"] += measured(image.filter(ImageFilter.GaussianBlur(side / 150))) < _PLAIN_BLUR
        right["shaken"] += measured(image.filter(ImageFilter.BoxBlur((side / 60, 0)))) < _PLAIN_BLUR
    yield Line(
        f"Sharpness on the right side of {_PLAIN_BLUR} ({len(paths)} photos, and blurred copies)",
        ", ".join(f"{name} {count}" for name, count in right.items()),
        "≥ 95%",
        min(right.values()) >= 0.95 * len(paths),
    )
    each, built = seconds / 3 / len(paths), bench.product.build(paths[0].parent).seconds / len(paths)
    yield Line(
        "Sharpness: its share of a build of those photos",
        f"{each / built:.1%}: {each * 1000:.2f} ms of CPU time in {built * 1000:.0f} ms a photo",
        "< 3%",
        each / built < 0.03,
    )
