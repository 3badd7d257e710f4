"""Shards and object stores."""

import io
import json
import tarfile
import time
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from statistics import median

import psutil

from benchmarks.bench import Bench, Product, checked_build
from benchmarks.harness import (
    BenchmarkError,
    Line,
    emptied,
    kept,
    median_ratio,
    module,
    paired,
    run,
    say,
    tree_pss,
)
from benchmarks.inputs import photos
from benchmarks.stand_ins import slow_store
from indexer.report.units import MB
from tests.support.random_models import write_tiny_model

_LATENCY = 0.03
_A_SHARD = 10_000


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


def tars(bench: Bench) -> Iterator[Line]:
    count, product = bench.sizes.web, bench.product
    shards = _as_shards(folder := photos.web_size(bench.work, count, bench.samples))

    def loop() -> float:
        encoded, seconds = run(
            *module("benchmarks.peers.webdataset_loop"),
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
    yield Line("Tars, against the same photos in a folder", f"{share:.0%}: {rate}", "≥ 95%", share >= 0.95)
    yield Line("Tars, against a `webdataset` loop without its start", f"{lead:.2f}×", "> 1×", lead > 1)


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
            "≥ 80%",
            share >= 0.8,
        )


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
    yield Line("Peak memory of a build, by members", measured, "≤ 1.2× for ten times", many <= 1.2 * few)
