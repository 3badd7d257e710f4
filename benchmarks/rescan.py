"""A build that finds nothing changed, beside `find`."""

import json
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.processes import indexer_command, median_ratio, paired, run, tree_pss
from benchmarks.work import BenchmarkError


class Rescan(NamedTuple):
    ratio: float
    seconds: float
    find_seconds: float
    peak_memory: int


def compare(library: Path, index: Path, files: int, rounds: int) -> Rescan:
    """Medians of paired rounds, with the folders in the page cache."""
    build = [*indexer_command(), "build", "--index", index, "--json"]
    find = ["find", library, "-fprintf", "/dev/null", "%s %T@\n"]
    sizes: list[int] = []
    report = json.loads(run(*build, watch=lambda command: sizes.append(tree_pss(command))).output)
    if report["status"]["indexed"] != files or report["encoded"] or report["reused"]:
        raise BenchmarkError(f"The rescan found changes: {report}")
    ours, theirs = paired(rounds, lambda: run(*build).seconds, lambda: run(*find).seconds)
    return Rescan(median_ratio(ours, theirs), median(ours), median(theirs), max(sizes))
