"""Whether the thresholds of stacks, duplicates and video moments suit a real model."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image, ImageEnhance

from benchmarks.bench import Product, Vectors
from benchmarks.harness import Line, emptied, run
from indexer.decode.moments import Chooser
from indexer.duplicates.groups import MIN_SCORE
from indexer.search.stacks import LEAST_COSINE

_COUNT = 40


def _write_forms(source: Path, folder: Path) -> None:
    with Image.open(source) as opened:
        photo = opened.convert("RGB")
    reach = photo.width // 13

    def view(shift: int) -> Image.Image:
        return photo.crop((shift, 0, photo.width - reach + shift, photo.height))

    def is_dropped(shift: int) -> bool:
        chooser = Chooser(0)
        return chooser.keeps(view(0)) and not chooser.keeps(view(shift))

    first = view(0)
    forms = {
        "first": first,
        "panned": view(reach),
        "darker": ImageEnhance.Brightness(first).enhance(0.5),
        "dropped": view(max(filter(is_dropped, range(reach)), default=0)),
    }
    for form, picture in forms.items():
        picture.save(folder / f"{source.stem} {form}.png", compress_level=1)
    first.thumbnail((160, 160))
    first.save(folder / f"{source.stem} rough.jpg", quality=30)


def rows(product: Product, work: Path, photos: Sequence[Path], vectors: Vectors) -> Iterator[Line]:
    """The forms are made from COCO's photos, which are larger than Flickr's."""
    sources = [path for path in photos if path.parent.name == "coco"][:_COUNT]
    folder, index = emptied(work / "scratch" / "forms"), work / "scratch" / "forms-index"
    for source in sources:
        _write_forms(source, folder)
    emptied(index)
    run(*product.build_command([folder], index, ()))
    made = {Path(path).stem: vector for path, vector in product.vectors(index).items()}

    def cosines(*forms: str) -> np.ndarray:
        return np.array(
            [made[f"{one.stem} first"] @ made[f"{one.stem} {form}"] for one in sources for form in forms]
        )

    def spread(values: np.ndarray) -> str:
        return f"least cosine {values.min():.2f}, median {np.median(values):.2f}"

    library = np.array([vectors[str(path)] for path in photos])
    others = (library @ library.T)[np.triu_indices(len(library), 1)]
    burst, rough, dropped = cosines("panned", "darker"), cosines("rough"), cosines("dropped")
    kept, joined = (burst >= LEAST_COSINE).mean(), (others >= LEAST_COSINE).mean()
    yield Line(
        f"Stacks: a frame panned by a twelfth, or half as bright ({len(sources)} photos)",
        f"{kept:.0%} reach {LEAST_COSINE}: {spread(burst)}",
        "≥ 95%",
        bool(kept >= 0.95),
    )
    yield Line(
        "Stacks: pairs of different photos",
        f"{joined:.2%} reach it: median {np.median(others):.2f}",
        "≤ 1%",
        bool(joined <= 0.01),
    )
    yield Line(
        "Duplicates: a copy of 160 px at JPEG quality 30",
        spread(rough),
        f"all reach {MIN_SCORE}",
        bool(rough.min() >= MIN_SCORE),
    )
    yield Line(
        "Video moments: the furthest pan that is dropped as alike",
        spread(dropped),
        "none below 0.90",
        bool(dropped.min() >= 0.9),
    )
