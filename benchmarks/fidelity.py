"""The rows that say what the shortcuts cost: against full decodes in fp32, and against open_clip itself."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from PIL import ExifTags, Image

import indexer
from benchmarks import photos
from benchmarks.bench import Bench
from benchmarks.harness import kept, module, run
from benchmarks.product import HITS, Vectors, cosines, read_vectors
from benchmarks.real_model import open_clip_folder
from benchmarks.table import Line

_KINDS = {"camera": "camera", "progressive": "progressive", "labelled": "web-size"}  # By folder.


def fidelity(bench: Bench) -> Iterator[Line]:
    product = bench.real_product
    folders = [bench.samples / name for name in _KINDS]
    indexes = [bench.work / "scratch" / name for name in ("default", "full-quality")]
    precisions = []
    for index, options in zip(indexes, ([], ["--full-quality"]), strict=True):
        precisions.append(product.build(*folders, index=index, options=options).precision)
    default, full = map(product.vectors, indexes)

    every = cosines(default, full)
    kinds = ", ".join(
        f"{kind} {cosines(_inside(default, bench.samples / name), full).mean():.4f}"
        for name, kind in _KINDS.items()
    )
    yield Line(
        f"Fidelity: cosine of the default path to `--full-quality` ({len(every)} JPEGs, {precisions[0]})",
        f"mean {every.mean():.4f} ({kinds}), least {every.min():.3f}",
        "mean ≥ 0.99, none below 0.90",
        bool(every.mean() >= 0.99 and every.min() >= 0.9),
    )

    labelled = photos.originals(bench.samples / "labelled")
    found, found_in_full = (_found(index, labelled) for index in indexes)
    yield Line(
        f"Fidelity: recall@10 of “a photo of a CLASS” ({len(labelled)} labelled photos)",
        f"{found / len(labelled):.1%}, and {found_in_full / len(labelled):.1%} with `--full-quality`",
        "within 1 point",
        100 * (found_in_full - found) <= len(labelled),
    )

    reference = _open_clip_vectors(bench, [path for folder in folders for path in photos.originals(folder)])
    near, exact = cosines(reference, default), cosines(reference, full)
    yield Line(
        f"Fidelity: cosine to open_clip in fp32 ({len(reference)} JPEGs without profile or rotation)",
        f"mean {near.mean():.4f} (least {near.min():.3f}), "
        f"and {exact.mean():.5f} (least {exact.min():.4f}) with `--full-quality`",
        "mean ≥ 0.99, and ≥ 0.998",
        bool(near.mean() >= 0.99 and exact.mean() >= 0.998),
    )


def _inside(vectors: Vectors, folder: Path) -> Vectors:
    return {path: vector for path, vector in vectors.items() if Path(path).is_relative_to(folder)}


def _found(index: Path, labelled: list[Path]) -> int:
    """How many are among the hits for their own label, which is the name after its first underscore."""
    opened, found = indexer.Index(index), 0
    for path in labelled:
        label = path.stem.partition("_")[2].replace("_", " ")
        found += path in [
            hit.path for hit in opened.search(f"a photo of a {label}", top=HITS, in_=path.parent)
        ]
    return found


def _open_clip_vectors(bench: Bench, paths: list[Path]) -> Vectors:
    plain = [path for path in paths if _is_plain(path)]

    def encode(folder: Path) -> None:
        (copies := folder / "photos").mkdir()
        for number, path in enumerate(plain):
            shutil.copyfile(path, copies / str(number))
        run(
            *module("benchmarks.plain_loop"),
            open_clip_folder(bench.work),
            "cpu",
            copies,
            folder / "vectors.npz",
        )
        shutil.rmtree(copies)

    folder = kept(bench.work / "open_clip" / f"siglip-{photos.signature(plain)}", encode)
    numbered = read_vectors(folder / "vectors.npz")
    return {str(plain[int(Path(copy).name)]): vector for copy, vector in numbered.items()}


def _is_plain(path: Path) -> bool:
    """open_clip ignores colour profiles and rotation, and we apply them."""
    with Image.open(path) as picture:
        is_upright = picture.getexif().get(ExifTags.Base.Orientation, 1) == 1
        return is_upright and not picture.info.get("icc_profile")
