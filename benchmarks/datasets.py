"""Shards, object stores, queries in bulk and leaks, each beside its peer in the same run.

python -m benchmarks.datasets [--rows same,tars,store,queries,members,leaks,between] [--quick]
"""

import argparse
import io
import json
import sys
import tarfile
import time
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import psutil

from benchmarks import leaks, photos, slow_store
from benchmarks.bench import QUICK, Bench, Sizes
from benchmarks.harness import (
    DEFAULT_WORK,
    BenchmarkError,
    emptied,
    kept,
    median_ratio,
    module,
    paired,
    positive,
    run,
    say,
    tree_pss,
)
from benchmarks.product import Product, checked_build
from benchmarks.table import Line, hardware, markdown
from indexer import Index
from indexer.report.units import MB
from tests.support.random_models import write_tiny_model
from tests.support.synthetic_index import library

_LATENCY = 0.03
_QUERIES = 1000
_A_SHARD = 10_000
_FORMS = ("{}", "a {}", "a photo of a {}", "a close-up of a {}", "{} at night")


def _build(
    product: Product,
    count: int,
    root: Path | str,
    environment: Mapping[str, str] | None = None,
) -> float:
    """The seconds, from an empty index."""
    command = product.build_command([root], emptied(product.scratch_index), ["--archives"])
    return checked_build(run(*command, environment=environment), count, Path(root)).seconds


def _write_tar(path: Path, samples: Iterator[tuple[str, bytes]], labels: bool = True) -> None:
    with tarfile.open(path, "w") as shard:
        for key, picture in samples:
            for extension, data in {
                "jpg": picture,
                **({"txt": b"a photo", "json": b"{}"} if labels else {}),
            }.items():
                header = tarfile.TarInfo(f"{key}.{extension}")
                header.size = len(data)
                shard.addfile(header, io.BytesIO(data))


def _as_shards(folder: Path) -> Path:
    """Four, with a caption and a JSON for each picture, as img2dataset writes them."""
    paths = sorted(path for path in folder.rglob("*") if path.is_file())

    def fill(place: Path) -> None:
        for number in range(4):
            _write_tar(place / f"{number}.tar", ((path.stem, path.read_bytes()) for path in paths[number::4]))

    shards = kept(folder.with_name(f"{folder.name}-tars"), fill)
    for place in (folder, shards):
        photos.read_into_cache(place)
    return shards


def same(bench: Bench) -> Iterator[Line]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    paths, place = photos.originals(bench.samples / "labelled"), emptied(bench.work / "scratch" / "same")
    samples = [(path.stem, path.read_bytes()) for path in paths]
    _write_tar(place / "a.tar", iter(samples))
    with zipfile.ZipFile(place / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for path in paths:
            archive.write(path, path.name)
    pq.write_table(pa.table(list(zip(*samples, strict=True)), ["key", "jpg"]), place / "a.parquet", 100)
    roots = {"folder": paths[0].parent, "S3": "s3://labelled"}
    roots |= {kind: place / f"a.{kind.lower()}" for kind in ("tar", "zip", "Parquet")}
    vectors = {}
    with slow_store.serving(bench.samples, 0) as environment:
        for kind, root in roots.items():
            _build(bench.product, len(paths), root, environment=environment)
            Index(bench.product.scratch_index).export(place / "out.parquet")
            vectors[kind] = np.stack(
                pq.read_table(place / "out.parquet").sort_by("digest")["vector"].to_numpy()
            )
    least = min(float(np.vecdot(vectors["folder"], other).min()) for other in vectors.values())
    what = f"{len(paths)} photos from S3, a tar, a zip and Parquet, against their folder"
    yield Line(what, f"least cosine {least:.5f}", "0.9999", least >= 0.9999)


def tars(bench: Bench) -> Iterator[Line]:
    count, product = bench.sizes.web, bench.product
    shards = _as_shards(folder := photos.web_size(bench.work, count, bench.samples))

    def loop() -> float:
        encoded, seconds = run(
            *module("benchmarks.webdataset_loop"),
            bench.product.model.removeprefix("local-dir:"),
            *shards.iterdir(),
        ).output.split()
        if int(encoded) != count:
            raise BenchmarkError(f"The webdataset loop encoded {encoded} of {count} pictures.")
        return float(seconds)

    sides = (lambda: _build(product, count, shards)), (lambda: _build(product, count, folder)), loop
    ours, plain, theirs = paired(bench.rounds(), *sides)
    rate = f"{count / median(ours):.1f}/s"
    share, lead = median_ratio(plain, ours), median_ratio(theirs, ours)
    yield Line("Tars, against the same photos in a folder", f"{share:.0%}: {rate}", "95%", share >= 0.95)
    yield Line("Tars, against a `webdataset` loop without its start", f"{lead:.2f}×", "1×", lead > 1)


def store(bench: Bench) -> Iterator[Line]:
    count, product = bench.sizes.web, bench.product
    shards = _as_shards(folder := photos.web_size(bench.work, count, bench.samples))
    with slow_store.serving(folder.parent, _LATENCY) as environment:
        plain, *remote = paired(
            bench.rounds(),
            lambda: _build(product, count, folder),
            lambda: _build(product, count, f"s3://{folder.name}", environment=environment),
            lambda: _build(product, count, f"s3://{shards.name}", environment=environment),
        )
    for kind, seconds in zip(("Objects", "Tars"), remote, strict=True):
        share = median_ratio(plain, seconds)
        yield Line(
            f"{kind} on S3 with {_LATENCY * 1000:g} ms of latency, against a folder",
            f"{share:.0%}",
            "80%",
            share >= 0.8,
        )


def _random_index(bench: Bench, count: int) -> Path:
    def fill(folder: Path) -> None:
        model, numbers = bench.model, np.random.default_rng(0)
        with library(folder, model.dimensions, model.name, model.fingerprint) as rows:
            for number in range(count):
                content = rows.content(numbers.standard_normal(model.dimensions))
                rows.file(f"/photos/{number // 500}/{number}.jpg", content)
            rows.checkpoint()

    return kept(bench.place_for(f"queries-{count}"), fill)


def _clocks() -> np.ndarray:
    return np.array([time.perf_counter(), time.process_time()])


def queries(bench: Bench) -> Iterator[Line]:
    """The loop is in one process, with its model loaded."""
    things = [
        path.stem.partition("_")[2].replace("_", " ") for path in photos.originals(bench.samples / "labelled")
    ]
    texts = [form.format(thing) for form in _FORMS for thing in things][: min(_QUERIES, bench.sizes.search)]
    for count in (bench.sizes.search, bench.sizes.large):
        index = Index(_random_index(bench, count))
        index.search("warm")
        start = _clocks()
        together = [answer.hits for answer in index.search_many(texts)]
        middle = _clocks()
        apart = [index.search(text) for text in texts]
        gain, in_cpu_time = (_clocks() - middle) / (middle - start)
        if not np.allclose(
            *([[hit.score for hit in hits] for hits in way] for way in (together, apart)), atol=1e-4
        ):
            raise BenchmarkError("search_many and search disagree.")
        what = f"{len(texts):,} queries of {count:,} photos, against a loop over `Index.search`"
        yield Line(what, f"{gain:.1f}×, and {in_cpu_time:.1f}× in CPU time", "5×", gain >= 5)


def _note_memory(seen: list[int], top: psutil.Process) -> None:
    seen.append(tree_pss(top))
    time.sleep(0.5)  # Reading it costs the build a core otherwise.


def members(bench: Bench) -> Iterator[Line]:
    """Tiny JPEGs and a tiny model. Each picture is there ten times, which saves half an hour of decoding."""
    model = kept(bench.work / "tiniest-model", write_tiny_model)
    product = Product(bench.work, f"local-dir:{model}", "cpu")
    picture = next(photos.tiny(bench.work, 1, bench.samples).rglob("*.jpg")).read_bytes()
    product.build(photos.tiny(bench.work, 1, bench.samples))
    peaks: dict[int, int] = {}
    for count in (bench.sizes.large, bench.sizes.huge):

        def fill(folder: Path, count: int = count) -> None:
            for first in range(0, count, _A_SHARD):
                numbers = range(first, min(count, first + _A_SHARD))
                samples = ((f"{n:07}", picture + b"%d" % (n % (count // 10))) for n in numbers)
                _write_tar(folder / f"{first:07}.tar", samples, False)

        seen, shards = [0], kept(bench.work / "photos" / f"tenfold-{count}", fill)
        command = product.build_command([shards], emptied(product.scratch_index), ["--archives"])
        finished = run(*command, watch=partial(_note_memory, seen))
        if json.loads(finished.output)["status"]["indexed"] != count:
            raise BenchmarkError(f"Not all of the {count:,} members in {shards} were indexed.")
        peaks[count] = max(seen)
        say(f"  {count:,} members: {finished.seconds:.0f} s, {max(seen) // MB} MB")
    few, many = peaks.values()
    measured = ", ".join(f"{peak // MB} MB for {count:,}" for count, peak in peaks.items())
    yield Line("Peak memory of a build, by members", measured, "1.2× for ten times", many <= 1.2 * few)


ROWS = {row.__name__: row for row in (same, tars, store, queries, members)}
ROWS |= {"leaks": leaks.found, "between": leaks.cost}


def main(arguments: Sequence[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", default=",".join(ROWS))
    parser.add_argument("--rounds", type=positive)
    parser.add_argument("--quick", action="store_true", help="Small sizes, to see that it runs.")
    parser.add_argument("--photos", type=Path, default=photos.DEFAULT_SAMPLES)
    parser.add_argument("--work", type=Path, default=DEFAULT_WORK)
    given = parser.parse_args(arguments)
    if unknown := set(given.rows.split(",")) - ROWS.keys():
        parser.error(f"There is no row {', '.join(unknown)}.")
    bench = Bench(
        given.work.absolute(), given.photos.absolute(), QUICK if given.quick else Sizes(), given.rounds
    )
    conditions, lines = f"{hardware()}; {bench.product.model} in {bench.precision}.", []
    for name in given.rows.split(","):
        say(name)
        lines += ROWS[name](bench)
    print(f"{markdown(lines)}\n\n{conditions}")


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except BenchmarkError as error:
        sys.exit(str(error))
