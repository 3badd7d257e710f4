"""Reading the words in pictures."""

import contextlib
import json
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

import psutil

from benchmarks.bench import Bench
from benchmarks.harness import BenchmarkError, Line, Word, module, run
from benchmarks.inputs import photos
from indexer import Index
from indexer.facts import words


def _cpu_seconds(*command: Word) -> tuple[float, str]:
    """Of all its processes, and what it printed. They are sampled, since nobody waits for a killed worker."""
    seconds: dict[int, float] = {}

    def sample(top: psutil.Process) -> None:
        for process in (top, *top.children(recursive=True)):
            with contextlib.suppress(psutil.Error):
                seconds[process.pid] = sum(process.cpu_times()[:2])

    output = run(*command, watch=sample).output
    return sum(seconds.values()), output


def _both_ways(bench: Bench, folder: Path) -> tuple[float, float, dict[str, tuple[str, str]]]:
    """Our CPU time and plain rapidocr's, and what each has read in each file."""
    index = bench.work / "scratch" / f"index-of-{folder.name}"
    bench.tiny_product.build(folder, index=index)
    ours, _ = _cpu_seconds(*bench.product.command, "build", "--ocr", "--index", index)
    theirs, output = _cpu_seconds(*module("benchmarks.peers.plain_ocr"), folder)
    read = {path: (Index(index).show(path).text, text) for path, text in json.loads(output).items()}
    if any(text is None for text, _ in read.values()):
        raise BenchmarkError(f"The build did not read all of {folder}.")
    return ours, theirs, read  # type: ignore[return-value]


def _share_found(pairs: Sequence[tuple[str, str]]) -> str:
    bags = [[Counter(word for word in words.words(text) if len(word) > 2) for text in pair] for pair in pairs]
    return f"{sum((ours & theirs).total() for ours, theirs in bags)} of {sum(bag[1].total() for bag in bags)}"


def speed(bench: Bench) -> Iterator[Line]:
    count = bench.sizes.words
    ours, theirs, read = _both_ways(bench, photos.camera(bench.work, count, bench.samples))
    yield Line(
        f"`--ocr` on camera photos against plain rapidocr ({count} files; CPU time, with start-up)",
        f"{theirs / ours:.1f}×: {ours:.0f} s against {theirs:.0f} s; "
        f"finds {_share_found([*read.values()])} of its words",
        "≥ 3×",
        theirs / ours >= 3,
    )
