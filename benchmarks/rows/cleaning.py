"""Cleaning a dataset: its fields, the scores of its captions, and the shards that are written."""

import io
import json
import operator
import random
import resource
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

import pyarrow.parquet as pq
from PIL import Image, ImageFilter

from benchmarks.bench import Bench, Product, checked_build
from benchmarks.harness import Line, Word, emptied, kept, paired, peak_memory, run
from benchmarks.inputs import captioned, photos
from indexer.report.units import MB
from tests.support import shards
from tests.support.store import Store

_SPOILED, _A_SHARD = 300, 10_000
_SHARP = 0.55  # As the manual has it.


def _labels(key: str, caption: str, **more: object) -> list[tuple[str, bytes]]:
    """As img2dataset writes them."""
    about = {"key": key, "caption": caption, "url": f"https://example.org/{key}.jpg", "status": "success"}
    about |= {"width": 256, "height": 256, "similarity": 0.3, "sha256": "0" * 64, **more}
    return [(f"{key}.txt", caption.encode()), (f"{key}.json", json.dumps(about).encode())]


def write_spoiled(folder: Path, samples: Path) -> None:
    """Three shards whose keys start again. A tenth have another's caption, and a twentieth each are blurred
    or are copies. The field `fault` says which."""
    chosen = random.Random(0).sample(captioned.read(samples / "captioned"), _SPOILED - _SPOILED // 20)
    rows = [[photo.path.read_bytes(), photo.captions[0], "none"] for photo in chosen]
    tenth, twentieth = _SPOILED // 10, _SPOILED // 20
    for number in range(tenth):
        rows[number][1:] = chosen[(number + 1) % tenth].captions[0], "swapped"
    for row in rows[tenth : tenth + twentieth]:
        picture = Image.open(io.BytesIO(row[0])).convert("RGB")
        picture.filter(ImageFilter.GaussianBlur(max(picture.size) / 100)).save(file := io.BytesIO(), "JPEG")
        row[0], row[2] = file.getvalue(), "blurred"
    rows += [[*row[:2], "copy"] for row in rows[-twentieth:]]
    random.Random(1).shuffle(rows)
    for shard in range(3):
        members = []
        for number, (picture, caption, fault) in enumerate(rows[shard::3]):
            members += [(f"{number:05}.jpg", picture), *_labels(f"{number:05}", caption, fault=fault)]
        shards.write_tar(folder / f"{shard}.tar", members)


def faults(bench: Bench) -> Iterator[Line]:
    product, table = bench.real_product, bench.work / "scratch" / "scored.parquet"
    folder = kept(bench.work / "photos" / "spoiled", partial(write_spoiled, samples=bench.samples))
    run(*product.build_command([folder], emptied(product.scratch_index), ["--archives"]))
    run(*product.command, "export", table, "--with", "caption_score", "--index", product.scratch_index)
    rows = sorted(pq.read_table(table).to_pylist(), key=lambda row: row["caption_score"])
    swapped = sum(row["fault"] == "swapped" for row in rows)
    found = sum(row["fault"] == "swapped" for row in rows[:swapped])
    measured = f"{found} of {swapped}, in {len(rows)} samples"
    yield Line(
        "Swapped captions among as many of the lowest scores", measured, "≥ 90%", found >= 0.9 * swapped
    )
    blurred = [row["sharpness"] <= _SHARP for row in rows if row["fault"] == "blurred"]
    others = sum(row["sharpness"] <= _SHARP for row in rows if row["fault"] != "blurred")
    measured = f"{sum(blurred)} of {len(blurred)}, and {others} others"
    yield Line(f"Blurred samples with a sharpness up to {_SHARP}", measured, "", None)


def _web_samples(bench: Bench, *, labelled: bool) -> list[tuple[str, bytes]]:
    paths = sorted(photos.web_size(bench.work, bench.sizes.web, bench.samples).rglob("*"))
    members = []
    for number, path in enumerate(filter(Path.is_file, paths)):
        members += [(f"{number:07}.jpg", path.read_bytes())]
        members += _labels(f"{number:07}", f"a brown dog runs on the beach, number {number}") * labelled
    return members


def cost_of_fields(bench: Bench) -> Iterator[Line]:
    """In CPU time. The difference is taken with a tiny model, since the real one's noise would hide it."""
    folder = emptied(bench.work / "scratch" / "fields")

    def build(product: Product, labelled: bool) -> float:
        shard = shards.write_tar(folder / "0.tar", _web_samples(bench, labelled=labelled))
        command = product.build_command([shard], emptied(product.scratch_index), [])
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        checked_build(run(*command), bench.sizes.web, shard)
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

    sides = (partial(build, bench.tiny_product, labelled) for labelled in (True, False))
    more = median(map(operator.sub, *paired(bench.rounds(), *sides)))
    whole = build(bench.real_product, labelled=True)
    measured = f"{more:.2f} s of {whole:.0f} s, or {more / whole:.1%}"
    yield Line("CPU time that fields add to a build", measured, "< 5%", more < 0.05 * whole)


def downloads(bench: Bench) -> Iterator[Line]:
    product, folder = bench.tiny_product, emptied(bench.work / "scratch" / "downloads")
    members = _web_samples(bench, labelled=True)
    columns = shards.as_hugging_face(members[::3]) | {"text": [data.decode() for _, data in members[1::3]]}
    archives = shards.write_tar(folder / "0.tar", members), shards.write_table(folder / "0.parquet", columns)
    with Store() as store:
        store.fill("shards", [(path.name, path.read_bytes()) for path in archives])
        for path in archives:
            root = f"s3://shards/{path.name}"
            command = product.build_command([root], emptied(product.scratch_index), ["--workers", "4"])
            checked_build(run(*command, environment=store.environment), bench.sizes.web, path)
            times = store.sent[f"/shards/{path.name}"] / path.stat().st_size
            yield Line(f"Downloads of a {path.suffix} shard on S3", f"{times:.2f}×", "≤ 1.2×", times <= 1.2)


def _peak(*command: Word) -> int:
    seen = [0]
    run(*command, watch=peak_memory(seen))
    return max(seen)


def _peaks(product: Product, folder: Path, out: Path) -> dict[str, int]:
    index = emptied(product.scratch_index)
    emptied(out)
    (out / "labels").write_text("".join(f"a photo of thing {number}\n" for number in range(100)))
    commands: dict[str, list[Word]] = {
        "`caption_score`": ["export", out / "scored.parquet", "--with", "caption_score"],
        "`classify`": ["classify", "--labels", out / "labels", "--out", out / "labels.parquet"],
        "writing shards": ["export", out / "shards", "--format", "webdataset", "--where", "similarity > 0"],
    }
    peaks = {"a build with fields": _peak(*product.build_command([folder], index, ["--archives"]))}
    return peaks | {
        name: _peak(*product.command, *words, "--index", index) for name, words in commands.items()
    }


def memory(bench: Bench) -> Iterator[Line]:
    """Tiny JPEGs and a tiny model. There are only 100 different pictures, which saves the decoding."""
    picture = next(photos.tiny(bench.work, 1, bench.samples).rglob("*.jpg")).read_bytes()

    def fill(folder: Path, count: int) -> None:
        for first in range(0, count, _A_SHARD):
            members = []
            for n in range(first, min(count, first + _A_SHARD)):
                members += [
                    (f"{n:07}.jpg", picture + b"%d" % (n % 100)),
                    *_labels(f"{n:07}", f"a dog {n % 10}"),
                ]
            shards.write_tar(folder / f"{first:07}.tar", members)

    counts = bench.sizes.large // 10, bench.sizes.large
    folders = (kept(bench.work / "photos" / f"labelled-{n}", partial(fill, count=n)) for n in counts)
    few, many = (_peaks(bench.tiny_product, folder, bench.work / "scratch" / "out") for folder in folders)
    for name in few:
        measured = f"{few[name] // MB} MB for {counts[0]:,}, {many[name] // MB} MB for {counts[1]:,}"
        yield Line(f"Peak memory of {name}", measured, "≤ 1.2× for ten times", many[name] <= 1.2 * few[name])
