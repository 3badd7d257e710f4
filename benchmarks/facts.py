"""What facts cost a build, a rescan and a search; and how words are read."""

import argparse
import contextlib
import json
import os
import random
import shutil
import sqlite3
import sys
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import median

import psutil

from benchmarks import known_library, photos, scale, synthetic, text_pictures
from benchmarks.bench import QUICK, Bench, Sizes
from benchmarks.harness import (
    DEFAULT_WORK,
    BenchmarkError,
    Word,
    emptied,
    kept,
    module,
    paired,
    positive,
    run,
    say,
)
from benchmarks.product import QUERY
from benchmarks.table import Line, hardware, markdown
from indexer import Index
from indexer.facts import words
from indexer.facts.gazetteer import Gazetteer
from indexer.report.units import count_of
from indexer.store.database import DATABASE_NAME


def _cpu_seconds(*command: Word) -> tuple[float, str]:
    """Of all its processes, and what it printed. They are sampled, since nobody waits for a killed worker."""
    seconds: dict[int, float] = {}

    def sample(top: psutil.Process) -> None:
        for process in (top, *top.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                seconds[process.pid] = sum(process.cpu_times()[:2])

    output = run(*command, watch=sample).output
    return sum(seconds.values()), output


def build(bench: Bench) -> Iterator[Line]:
    """A second pass opens each file again and starts its own decoders, so it errs on the high side."""
    count = 2 * bench.sizes.web

    def fill(folder: Path) -> None:
        for number, path in enumerate(photos.files_in(photos.mixed(bench.work, count, bench.samples))):
            os.link(path, folder / path.name)
            (folder / f"{path.name}.xmp").write_text(known_library.sidecar(random.Random(number // 10)))

    folder = kept(bench.work / "photos" / f"with-sidecars-{count}", fill)
    Gazetteer()  # Its conversion is once for a machine, like a model's.
    index = emptied(bench.product.scratch_index)
    command = bench.product.build_command([folder], index, [])
    whole, report = _cpu_seconds(*command)
    known = Index(index).facets()
    if json.loads(report)["encoded"] != count or not known.places:
        raise BenchmarkError(f"The build of {folder} did not encode all files, or found no place.")
    idle, _ = _cpu_seconds(*command)
    with contextlib.closing(sqlite3.connect(index / DATABASE_NAME)) as db:
        db.executescript("DELETE FROM facts; DELETE FROM cells; DELETE FROM places; DELETE FROM area_names")
        db.executescript("DELETE FROM notes WHERE name IN ('facts_version', 'names_indexed')")
    again, _ = _cpu_seconds(*command)
    if Index(index).facets() != known:
        raise BenchmarkError("Facts from headers alone differ from those that were read with the pixels.")
    share = (again - idle) / (whole - again + idle)
    yield Line(
        f"Facts in a build ({count:,} photos, each with a sidecar, ten to a position; CPU time)",
        f"at most {share:.1%}: {again - idle:.1f} s for facts alone, of {whole:.1f} s",
        "≤ 5%",
        share <= 0.05,
    )


def rescan(bench: Bench) -> Iterator[Line]:
    count, work = bench.sizes.large, bench.work / "with-sidecars"
    root = synthetic.tree(work, count)

    def fill(index: Path) -> None:
        for path in list(root.glob("*/*/*.jpg")):
            path.with_suffix(".xmp").touch()
        scale.build_instantly(bench, root, count, index)

    found = scale.rescan(root, kept(bench.place_for(f"sidecars-{count}"), fill), count, bench.rounds(5))
    yield Line(
        f"Rescan ({count:,} photos, each with a sidecar, {count_of(bench.rounds(5), 'round')})",
        f"{found.ratio:.1f}×: {found.seconds:.2f} s against {found.find_seconds:.2f} s",
        "≤ 5× `find`",
        found.ratio <= 5,
    )


def filters(bench: Bench) -> Iterator[Line]:
    count = bench.sizes.huge
    index = kept(
        bench.place_for(f"known-{count}"), partial(known_library.write, model=bench.model, count=count)
    )

    def timed(*arguments: str) -> float:
        finished = run(*bench.product.command, *arguments, "--index", index)
        if not finished.output:
            raise BenchmarkError(f"{' '.join(arguments)} found nothing in {index}.")
        return finished.seconds

    plain, rounds = partial(timed, "search", QUERY), bench.rounds(5)
    plain()
    for what, query in (("with a query", [QUERY]), ("alone", [])):
        extra = {}
        for options in known_library.FILTERS:
            ours, base = paired(rounds, partial(timed, "search", *query, *options.split()), plain)
            extra[options] = median(map(float.__sub__, ours, base))
            say(f"  {extra[options]:+.2f} s  {options}")
        worst = max(extra, key=extra.__getitem__)
        yield Line(
            f"What each of {len(extra)} filters, {what}, adds to a cold search ({count:,} photos, "
            f"{count_of(rounds, 'round')})",
            f"median {median(extra.values()):+.2f} s, most {extra[worst]:+.2f} s (`{worst}`)",
            "≤ 0.15 s",
            extra[worst] <= 0.15,
        )
    yield Line(f"`facets` ({count:,} photos)", f"{timed('facets'):.1f} s", "", None)


def _both_ways(bench: Bench, folder: Path) -> tuple[float, float, dict[str, tuple[str, str]]]:
    """Our CPU time and plain rapidocr's, and what each has read in each file."""
    index = bench.work / "scratch" / f"index-of-{folder.name}"
    bench.tiny_product.build(folder, index=index)
    ours, _ = _cpu_seconds(*bench.product.command, "build", "--ocr", "--index", index)
    theirs, output = _cpu_seconds(*module("benchmarks.text_pictures"), folder)
    read = {path: (Index(index).show(path).text, text) for path, text in json.loads(output).items()}
    if any(text is None for text, _ in read.values()):
        raise BenchmarkError(f"The build did not read all of {folder}.")
    return ours, theirs, read  # type: ignore[return-value]


def _share_found(pairs: Sequence[tuple[str, str]]) -> str:
    bags = [[Counter(word for word in words.words(text) if len(word) > 2) for text in pair] for pair in pairs]
    return f"{sum((ours & theirs).total() for ours, theirs in bags)} of {sum(bag[1].total() for bag in bags)}"


def ocr_speed(bench: Bench) -> Iterator[Line]:
    for what, make, count in (
        ("camera photos", photos.camera, bench.sizes.extra // 5),
        ("web-size photos", photos.web_size, 2 * bench.sizes.extra // 3),
    ):
        ours, theirs, read = _both_ways(bench, make(bench.work, count, bench.samples))
        yield Line(
            f"`--ocr` on {what} against plain rapidocr ({count} files; CPU time, with start-up)",
            f"{theirs / ours:.1f}×: {ours:.0f} s against {theirs:.0f} s; "
            f"finds {_share_found([*read.values()])} of its words",
            "≥ 3×",
            theirs / ours >= 3,
        )


def ocr_words(bench: Bench) -> Iterator[Line]:
    folder, scenes = emptied(bench.work / "scratch" / "words"), photos.originals(bench.samples / "camera")
    text_pictures.write(folder, scenes, each=max(1, bench.sizes.extra // 100))
    read = _both_ways(bench, folder)[2]
    shutil.rmtree(folder)
    shares = {
        kind: _share_found([pair for name, pair in read.items() if kind[::-1] in name])
        for kind in ("screenshot", "receipt", "sign")
    }
    yield Line(
        f"Of the words that plain rapidocr finds in {len(read)} drawn pictures",
        ", ".join(f"{kind}s {share}" for kind, share in shares.items()),
        "≥ 95% of each",
        all(int(got) >= 0.95 * int(of) for got, _, of in map(str.split, shares.values())),
    )


ROWS = {row.__name__.replace("_", "-"): row for row in (build, rescan, filters, ocr_speed, ocr_words)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", choices=[*ROWS, []], metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--rounds", type=positive)
    parser.add_argument("--quick", action="store_true", help="Small sizes, to see that it runs.")
    parser.add_argument("--photos", type=Path, default=photos.DEFAULT_SAMPLES)
    parser.add_argument("--work", type=Path, default=DEFAULT_WORK)
    given = parser.parse_args()
    bench = Bench(
        given.work.resolve(), given.photos.resolve(), QUICK if given.quick else Sizes(), given.rounds
    )
    lines = []
    for name in given.rows or ROWS:
        say(name)
        lines += ROWS[name](bench)
    print(f"{markdown(lines)}\n\n{hardware()}; {bench.product.model}.")
    return int(any(line.met is False for line in lines))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except BenchmarkError as error:
        sys.exit(str(error))
