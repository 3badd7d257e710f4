"""Prints the table of speed, fidelity, memory and size, and exits with 1 if a row misses its target.

Each row is saved as it ends, so --rows measures some again and shows them among the others.
"""

import argparse
import os
import sys
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks import builds, feeding, fidelity, peer, photos, scale, searches, table, videos
from benchmarks.bench import QUICK, Bench, Sizes
from benchmarks.harness import DEFAULT_WORK, BenchmarkError, positive, say
from benchmarks.table import Line
from indexer import __version__

ROWS: dict[str, Callable[[Bench], Iterator[Line]]] = {
    "fed": feeding.fed,
    "stand-ins": feeding.stand_ins,
    "death": feeding.death,
    "camera": builds.camera,
    "web": builds.web_size,
    "progressive": builds.progressive,
    "heic": builds.heic,
    "video": videos.speed,
    "video-memory": videos.memory,
    "tiny": builds.tiny,
    "memory": builds.memory,
    "fidelity": fidelity.fidelity,
    "supervisor": scale.supervisor,
    "rescan": scale.rescans,
    "search": searches.small,
    "search-million": searches.huge,
    "size": scale.size,
    "slow-storage": builds.slow_storage,
    "avx2": builds.avx2,
}
METHOD = f"""\
Times are of the whole process, from an empty index, with the model ready and the page cache warm. The sides
of a round take turns to go first. A ratio is the median over the rounds; brackets give the range of times.
Each file of a timed build has its own bytes, and each run is checked to have indexed them all.
rclip {peer.VERSION} runs the shape of its own model, and ends each build with one search, as it must.
For the rescan, search and size rows, the real supervisor builds our indexes from random vectors."""


def main() -> int:
    options = _options()
    work = options.work.resolve()
    os.environ["INDEXER_CACHE"] = str(work / "cache")  # The user's own precision verdicts stay as they are.
    results = work / ("results-quick" if options.quick else "results")
    try:
        sizes, rounds = (QUICK, options.rounds or 1) if options.quick else (Sizes(), options.rounds)
        bench = Bench(work, options.photos.resolve(), sizes._replace(**options.sizes), rounds)
    except BenchmarkError as error:
        say(str(error))
        return 2
    models = "random weights in the default's shape, and `siglip` for fidelity"
    conditions = f"indexer {__version__}, {models}. {table.hardware()}."
    for name in options.rows:
        table.save(results / f"{name}.json", _measure(name, bench), conditions)
    if options.quick:
        print("**A quick run: its sizes do not meet the method, so it shows only that the rows work.**\n")
    return _show(results, options.rows, conditions)


def _options() -> argparse.Namespace:
    def rows(text: str) -> list[str]:
        if unknown := [name for name in text.split(",") if name not in ROWS]:
            raise argparse.ArgumentTypeError(f"there is no row {unknown[0]!r}: choose from {', '.join(ROWS)}")
        return text.split(",")

    def sizes(text: str) -> dict[str, int]:
        pairs = [part.partition("=") for part in text.split(",")]
        if unknown := [name for name, _, _ in pairs if name not in Sizes._fields]:
            raise argparse.ArgumentTypeError(f"there is no size {unknown[0]!r}: choose from {all_sizes}")
        return {name: positive(count) for name, _, count in pairs}

    all_sizes = ", ".join(f"{name}={count}" for name, count in Sizes()._asdict().items())
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--rows", type=rows, default=list(ROWS), metavar="NAME,…", help=f"of {', '.join(ROWS)}")
    add(
        "--rounds",
        type=positive,
        metavar="N",
        help="for every row (default: 3 against rclip, else 1 to 7)",
    )
    add("--sizes", type=sizes, default={}, metavar="NAME=N,…", help=f"in files (default: {all_sizes})")
    add("--photos", type=Path, default=photos.DEFAULT_SAMPLES, metavar="DIR", help="the sample photos")
    add(
        "--work",
        type=Path,
        default=DEFAULT_WORK,
        metavar="DIR",
        help="what is kept between runs: about 12 GB",
    )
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
        if not isinstance(error, BenchmarkError):
            traceback.print_exc()
        lines.append(Line(name, f"failed: {error}", "", False))
    for line in lines:
        say(f"  {' | '.join(table.cells(line))}")
    say(f"  That took {time.monotonic() - start:.0f} s.")
    return lines


def _show(results: Path, measured: list[str], conditions: str) -> int:
    saved = {name: table.load(path) for name in ROWS if (path := results / f"{name}.json").exists()}
    lines = [line for result in saved.values() for line in result.lines]
    print(table.markdown(lines))
    print(f"\n{conditions}\n{METHOD}")
    for name, result in saved.items():
        if name not in measured:
            differences = "" if result.conditions == conditions else f" {result.conditions}"
            print(f"- `{name}` is from {result.at}.{differences}")
    if absent := [name for name in ROWS if name not in saved]:
        print(f"- Not measured: {', '.join(absent)}.")
    return int(any(line.met is False for line in lines))


if __name__ == "__main__":
    sys.exit(main())
