"""`duplicates`: what it finds of planted copies and leaks, and its cost on a large index."""

import json
import random
import shutil
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import combinations
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from benchmarks.bench import Bench
from benchmarks.harness import BenchmarkError, Line, emptied, indexer_command, kept, peak_memory, run
from benchmarks.inputs import photos, spread
from benchmarks.inputs.synthetic import FILES_A_FOLDER
from indexer import decode
from indexer.report.units import MB
from indexer.spec.frame import Frame
from indexer.store import models
from indexer.store.writer import open_writer
from tests.support.edits import CHANGES
from tests.support.synthetic_index import Library, library

DIMENSIONS = 512
PLANT_EVERY = 20

Groups = set[tuple[tuple[str, ...], bool]]


def plant(folder: Path, count: int) -> Groups:
    """Writes the index, and returns the groups that it holds. It has no files.

    Its rows are made to be hard: all vectors share a direction, as CLIP's do; a tenth of the photos are pale
    pages of one layout and brightness; and each planted near copy has a look-alike that must stay out.
    """
    random = np.random.default_rng(0)
    shared = random.standard_normal(DIMENSIONS) * 1.2
    page = np.pad(np.full((12, 12), 215.0), 2, constant_values=250)
    planted = set()

    def grey(cells: np.ndarray) -> bytes:
        return cells.clip(0, 255).astype(np.uint8).tobytes()

    with library(folder, DIMENSIONS) as index:
        number = rows = 0
        while rows < count:
            number += 1
            rows += 1
            vector = shared + random.standard_normal(DIMENSIONS)
            if number % 10 == 5:
                cells = page + random.normal(0, 2.5, (16, 16))
            else:
                shapes = np.kron(random.normal(0, 35, (4, 4)), np.ones((4, 4)))
                cells = random.normal(115, 25) + shapes + random.normal(0, 15, (16, 16))
            path = f"/photos/{number // 200}/{number}"
            content = index.content(vector, sketch=grey(cells), size=(6000, 4000))
            index.file(f"{path}.jpg", content)
            if number % PLANT_EVERY == 0:
                close = vector + random.normal(0, 0.3, DIMENSIONS)
                noisy = grey(cells + random.normal(0, 0.7, (16, 16)))
                index.file(f"{path}-small.jpg", index.content(close, sketch=noisy, size=(1200, 800)))
                moved = grey(np.roll(cells, 1, axis=1))
                index.file(f"{path}-next.jpg", index.content(close, sketch=moved, size=(6000, 4000)))
                planted.add(((f"{path}.jpg", f"{path}-small.jpg"), False))
                rows += 2
            elif number % PLANT_EVERY == 1:
                index.file(f"{path}-copy.jpg", content)
                planted.add(((f"{path}.jpg", f"{path}-copy.jpg"), True))
    return planted


def _growth(what: str, counts: list[int], took: list[float]) -> Line:
    measured = "; ".join(
        f"{seconds:.1f} s for {count:,}" for count, seconds in zip(counts, took, strict=True)
    )
    return Line(
        f"{what} at ten times the pictures",
        f"{took[1] / took[0]:.1f}×: {measured}",
        "≤ 13×",
        took[1] <= 13 * took[0],
    )


def groups(bench: Bench) -> Iterator[Line]:
    took = []
    for count in (counts := [bench.sizes.large // 10, bench.sizes.large]):
        planted = plant(index := emptied(bench.work / "scratch" / "planted"), count)
        finished = run(*indexer_command(), "duplicates", "--json", "--index", index)
        listed = {(tuple(group["paths"]), group["exact"]) for group in json.loads(finished.output)}
        took.append(finished.seconds)
    yield Line(
        f"`duplicates` ({count:,} synthetic photos with planted copies and look-alikes)",
        f"{finished.seconds:.1f} s; {len(listed & planted):,} of {len(planted):,} groups, "
        f"and {len(listed - planted):,} others",
        "< 2 minutes for 100,000; all groups and no other",
        listed == planted and finished.seconds < 120 * max(1, count / 100_000),
    )
    yield _growth("`duplicates`", counts, took)


def _all_at_once(picture: Image.Image) -> Image.Image:
    for name in ("mirrored", "cropped all round", "brightened", "squashed"):
        picture = CHANGES[name](picture)
    return picture


def _between(index: Path, a: Path, b: Path) -> tuple[set[tuple[str, str]], float, int]:
    """The names in each pair, the seconds, and the peak of memory."""
    peaks = [0]
    command = [*indexer_command(), "duplicates", "--between", a, b, "--json", "--index", index]
    finished = run(*command, watch=peak_memory(peaks))
    pairs = {tuple(Path(path).stem for path in pair["paths"]) for pair in json.loads(finished.output)}
    return pairs, finished.seconds, max(peaks)


_CHANGES = CHANGES | {"all at once": _all_at_once}


def _changed_photos(bench: Bench) -> tuple[Path, int]:
    """Half of the photos are in A. B has the other half, and each of A's in each changed form.

    Also returns how many are in A.
    """
    originals = photos.originals(bench.samples / "labelled")

    def write(folder: Path) -> None:
        a, b = emptied(folder / "a"), emptied(folder / "b")
        for number, path in enumerate(originals):
            (b if number % 2 else a).joinpath(f"{number}.jpg").write_bytes(path.read_bytes())
            if not number % 2:
                with Image.open(path) as picture:
                    upright = ImageOps.exif_transpose(picture).convert("RGB")
                for name, change in _CHANGES.items():
                    change(upright).save(b / f"{number} {name}.jpg", quality=85)
        bench.real_product.build(a, b, index=folder / "index")

    return kept(bench.place_for("leaks"), write), len(originals[::2])


def leaks(bench: Bench) -> Iterator[Line]:
    folder, each = _changed_photos(bench)
    pairs, _, _ = _between(folder / "index", folder / "a", folder / "b")
    right = Counter(b.partition(" ")[2] for a, b in pairs if b.startswith(f"{a} "))
    wrong = len(pairs) - right.total()
    yield Line(
        f"`--between`: leaks found, of {each} of each kind",
        ", ".join(f"{name} {right[name]}" for name in _CHANGES) + f"; {wrong} false pairs",
        "90% of each, 5% false",
        min(right[name] for name in CHANGES) >= 0.9 * each and wrong <= 0.05 * len(pairs),
    )


def _similar(index: Path, each: int, among: str) -> Line:
    """A pair is any two files of one group. A copy is found if it is in its original's."""
    listed = json.loads(run(*indexer_command(), "duplicates", "--similar", "--json", "--index", index).output)
    names = [[Path(path).stem.partition(" ")[::2] for path in group["paths"]] for group in listed]
    right = Counter(change for group in names for photo, change in group if (photo, "") in group)
    pairs = [(one[0], other[0]) for group in names for one, other in combinations(group, 2)]
    are_false = [one != other for one, other in pairs if one.isdigit() or other.isdigit()]
    return Line(
        f"`--similar`: copies found, of {each} of each kind{among}",
        ", ".join(f"{name} {right[name]}" for name in _CHANGES)
        + f"; {sum(are_false)} of {len(are_false):,} pairs false",
        "90% of each, 5% false",
        min(right[name] for name in CHANGES) >= 0.9 * each and sum(are_false) <= 0.05 * len(are_false),
    )


def similar(bench: Bench) -> Iterator[Line]:
    """Alone, and then among so many made-up pictures that an index must find the candidates."""
    folder, each = _changed_photos(bench)
    yield _similar(folder / "index", each, "")
    crowded = shutil.copytree(
        folder / "index", emptied(bench.work / "scratch" / "crowded"), dirs_exist_ok=True
    )
    rng, small = random.Random(0), [scene.convert("L").reduce(4) for scene in _scenes(bench.samples)]
    with open_writer(crowded) as writer:
        model = models.get(writer.db, "active")
        assert model
        index = Library(writer, model.dimensions, model.name, model.fingerprint, "/made-up")
        drawn = spread.Spread(spread.real(bench), model.dimensions)
        for number, vector in enumerate(drawn.of_folders(bench.sizes.large // FILES_A_FOLDER)):
            sketch = _mixed(small, _plan(rng, len(small))).reduce(4).tobytes()
            index.file(f"/made-up/other{number}.jpg", index.content(vector, sketch=sketch))
        writer.db.commit()
    yield _similar(crowded, each, f", among {bench.sizes.large:,} others")


def _scenes(samples: Path) -> list[Image.Image]:
    return [
        Image.open(path).convert("RGB").resize((256, 256)) for path in photos.originals(samples / "labelled")
    ]


def _plan(rng: random.Random, scenes: int) -> list[tuple[int, int]]:
    return [(rng.randrange(scenes), rng.randrange(7)) for _ in range(4)]


def _mixed(sources: list[Image.Image], plan: list[tuple[int, int]]) -> Image.Image:
    turned = [sources[scene].transpose(turn) for scene, turn in plan]
    return Image.blend(Image.blend(*turned[:2], 0.5), Image.blend(*turned[2:], 0.5), 0.5)


def _write_large(folder: Path, count: int, samples: Path) -> None:
    """Sketches of random windows of real photos would be copies of each other, so each mixes four.

    One in fifty of B is a mirrored leak. Only those have files.
    """
    rng, numbers, frame = random.Random(0), np.random.default_rng(0), Frame(256, 256)
    scenes = _scenes(samples)
    small = [scene.convert("L").reduce(4) for scene in scenes]
    shared, (a, b) = 1.2 * numbers.standard_normal(512), (emptied(folder / name) for name in "ab")

    with library(folder / "index", 512) as index:
        for number in range(count + count // 10):
            plan = _plan(rng, len(scenes))
            vector, side = shared + numbers.standard_normal(512), a if number < count else b
            if number >= count or number % 500:
                sketch = _mixed(small, plan).reduce(4).tobytes()
                index.file(side / f"{number}.jpg", index.content(vector, sketch=sketch, size=(256, 256)))
                continue
            original = _mixed(scenes, plan)
            for path, picture in {
                a / f"{number}.jpg": original,
                b / f"{number} leak.jpg": ImageOps.mirror(original),
            }.items():
                picture.save(path)
                close, status = vector + numbers.normal(0, 0.3, 512), path.stat()
                content = index.content(
                    close, sketch=decode.sketch(picture.tobytes(), frame), size=(256, 256)
                )
                stamp = status.st_mtime_ns, status.st_ctime_ns, index.file(path, content, size=status.st_size)
                index.db.execute("UPDATE files SET mtime_ns = ?, ctime_ns = ? WHERE id = ?", stamp)


def between(bench: Bench) -> Iterator[Line]:
    took, alone = [], []
    for count in (counts := [bench.sizes.large // 10, bench.sizes.large]):
        fill = partial(_write_large, count=count, samples=bench.samples)
        folder = kept(bench.place_for(f"between-{count}"), fill)
        pairs, seconds, peak = _between(folder / "index", folder / "a", folder / "b")
        if len({(a, b) for a, b in pairs if b == f"{a} leak"}) != len(range(0, count, 500)):
            raise BenchmarkError(f"--between missed planted leaks in {folder}.")
        took.append(seconds)
        finished = run(*indexer_command(), "duplicates", "--similar", "--json", "--index", folder / "index")
        if sum("leak" in str(group["paths"]) for group in json.loads(finished.output)) != len(
            range(0, count, 500)
        ):
            raise BenchmarkError(f"--similar missed planted copies in {folder}.")
        alone.append(finished.seconds)
    yield _growth(f"`--between`, with a tenth as many in B (at most {peak // MB} MB),", counts, took)
    yield _growth("`--similar`", [count + count // 10 for count in counts], alone)
