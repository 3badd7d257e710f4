"""Prints a table of speed, memory, size and quality, and exits with 1 if a line misses its target."""

import argparse
import os
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.bench import QUICK, Bench, Sizes
from benchmarks.harness import DEFAULT_WORK, BenchmarkError, Line, cells, hardware, markdown, positive, say
from benchmarks.inputs import captioned, photos
from benchmarks.rows import (
    builds,
    cleaning,
    cluster,
    datasets,
    duplicates,
    facts,
    gpu,
    page,
    quality,
    scale,
    searches,
    vectors,
    videos,
    watch,
    words,
)
from indexer import IndexerError, __version__

Row = Callable[[Bench], Iterator[Line]]
GROUPS: dict[str, dict[str, Row]] = {
    "cpu": {
        "camera": builds.camera,
        "web": builds.web_size,
        "progressive": builds.progressive,
        "siglip": builds.siglip,
        "heic": builds.heic,
        "host": builds.host,
        "memory": builds.memory,
        "slow-storage": builds.slow_storage,
        "search": searches.small,
    },
    "scale": {
        "fed": scale.fed,
        "supervisor": scale.supervisor,
        "rescan": scale.rescans,
        "rescan-sidecars": scale.rescan_with_sidecars,
        "size": scale.size,
        "search-million": searches.huge,
        "duplicates": duplicates.groups,
        "between": duplicates.between,
        "members": datasets.members,
        "coordinator": cluster.coordinator,
        "watch": watch.changes_and_idling,
    },
    "millions": {
        "codes-recall": vectors.recall,
        "codes-size": vectors.size,
        "warm": vectors.warm,
        "cold": vectors.cold,
        "upkeep": vectors.upkeep,
    },
    "features": {
        "video": videos.speed,
        "words": words.speed,
        "tars": datasets.tars,
        "store": datasets.store,
        "two-nodes": cluster.two_nodes,
        "serve": page.searches,
        "scrolling": page.scrolling,
    },
    "quality": {
        "recall": quality.recall,
        "matches": quality.matching,
        "alike": quality.alike,
        "routes": quality.routes,
        "thumbnails": quality.thumbnails,
        "leaks": duplicates.leaks,
        "exiftool": facts.against_exiftool,
        "sharpness": facts.sharpness,
        "similar": duplicates.similar,
    },
    "cleaning": {
        "faults": cleaning.faults,
        "fields": cleaning.cost_of_fields,
        "fields-memory": cleaning.memory,
        "downloads": cleaning.downloads,
    },
    "gpu": {"gpu-web": gpu.web_size, "gpu-camera": gpu.camera},
}
ROWS = {name: row for group in GROUPS.values() for name, row in group.items()}


def main() -> int:
    options = _options()
    work = options.work.resolve()
    os.environ["INDEXER_CACHE"] = str(work / "cache")  # The user's own precision verdicts stay as they are.
    sizes, rounds = (QUICK, options.rounds or 1) if options.quick else (Sizes(), options.rounds)
    sizes = sizes._replace(**options.sizes)
    bench = Bench(work, options.photos.resolve(), sizes, rounds, options.device, options.half)
    lines = [line for name in options.rows for line in _measure(name, bench)]
    if options.quick:
        print("**A quick run: its sizes do not meet the method, so it shows only that the rows work.**\n")
    print(f"{markdown(lines)}\n\nindexer {__version__} on {hardware()}. docs/performance.md has the method.")
    return int(any(line.met is False for line in lines))


def _options() -> argparse.Namespace:
    def rows(text: str) -> list[str]:
        names = [name for word in text.split(",") for name in GROUPS.get(word, [word])]
        if unknown := [name for name in names if name not in ROWS]:
            raise argparse.ArgumentTypeError(f"there is no row {unknown[0]!r}: choose from {all_rows}")
        return names

    def sizes(text: str) -> dict[str, int]:
        pairs = [part.partition("=") for part in text.split(",")]
        if unknown := [name for name, _, _ in pairs if name not in Sizes._fields]:
            raise argparse.ArgumentTypeError(f"there is no size {unknown[0]!r}: choose from {all_sizes}")
        return {name: positive(count) for name, _, count in pairs}

    all_rows = "; ".join(f"{name} ({', '.join(group)})" for name, group in GROUPS.items())
    all_sizes = ", ".join(f"{name}={count}" for name, count in Sizes()._asdict().items())
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--rows", type=rows, default="cpu,scale", metavar="NAME,…", help=f"rows or groups: {all_rows}")
    add("--rounds", type=positive, metavar="N", help="for every row (default: 3 against a peer, else 1 to 7)")
    add("--sizes", type=sizes, default={}, metavar="NAME=N,…", help=f"in files (default: {all_sizes})")
    add("--photos", type=Path, default=photos.DEFAULT_SAMPLES, metavar="DIR", help="the sample photos")
    add(
        "--work",
        type=Path,
        default=DEFAULT_WORK,
        metavar="DIR",
        help="kept between runs: about 12 GB, and 21 more for millions",
    )
    add("--device", default="cuda", help="for the rows of a GPU: cuda, cuda:N, mps or cpu")
    add("--half", choices=captioned.HALVES, default="held-back", help="choose rules on the tuning half")
    add("--quick", action="store_true", help="small sizes, to see that it works")
    return parser.parse_args()


def _measure(name: str, bench: Bench) -> list[Line]:
    """A row that cannot be measured is missed, and the others go on."""
    say(f"Measuring {name}.")
    start, lines = time.monotonic(), []
    try:
        for line in ROWS[name](bench):
            lines.append(line)
    except Exception as error:
        if not isinstance(error, BenchmarkError | IndexerError):
            traceback.print_exc()
        lines.append(Line(name, f"failed: {error}", "", False))
    for line in lines:  # So that a run which is cut short has said them.
        say(f"  {' | '.join(cells(line))}")
    say(f"  That took {time.monotonic() - start:.0f} s.")
    return lines


if __name__ == "__main__":
    sys.exit(main())
