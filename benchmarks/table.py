"""Results: saved as each row ends, and shown as Markdown."""

import json
import platform
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psutil

from indexer.disk.files import atomic_write
from indexer.report.units import GB
from indexer.workers.platform import read_text, usable_cores

_VERDICTS = {True: "met", False: "**missed**", None: "–"}
_TELLING_FLAGS = ("avx2", "avx512f", "avx512_vnni", "avx512_bf16", "amx_tile", "asimddp", "i8mm")


class Line(NamedTuple):
    what: str
    measured: str
    target: str
    met: bool | None  # None for a figure that has no target.


class Result(NamedTuple):
    lines: list[Line]
    conditions: str
    at: str


def save(path: Path, lines: Sequence[Line], conditions: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    result = {"lines": lines, "conditions": conditions, "at": time.strftime("%Y-%m-%d %H:%M")}
    with atomic_write(path) as file:
        file.write(json.dumps(result, indent=1, ensure_ascii=False).encode())


def load(path: Path) -> Result:
    saved = json.loads(path.read_bytes())
    return Result([Line(*line) for line in saved["lines"]], saved["conditions"], saved["at"])


def markdown(lines: Iterable[Line]) -> str:
    """As docs/performance.md has it."""

    def joined(cells: Sequence[str]) -> str:
        return "| " + " | ".join(" ".join(cell.replace("|", "/").split()) for cell in cells) + " |"

    return "\n".join(["| Row | Measured | Target | |", "|---|---|---|---|", *map(joined, map(cells, lines))])


def cells(line: Line) -> list[str]:
    return [line.what, line.measured, line.target, _VERDICTS[line.met]]


def seconds(figures: Sequence[float]) -> str:
    """The median, with the range where there were several rounds."""
    digits = 2 if median(figures) < 3 else 1
    spread = f" [{min(figures):.{digits}f}–{max(figures):.{digits}f}]" if len(figures) > 1 else ""
    return f"{median(figures):.{digits}f} s{spread}"


def cpu_flags() -> list[str]:
    return (_about_cpu("flags") or _about_cpu("Features")).split()


def _about_cpu(name: str) -> str:
    pairs = (line.partition(":") for line in read_text("/proc/cpuinfo").splitlines())
    return next((value.strip() for key, _, value in pairs if key.strip() == name), "")


def hardware() -> str:
    abilities = ", ".join(flag for flag in cpu_flags() if flag in _TELLING_FLAGS)
    return (
        f"{usable_cores()} cores of {_about_cpu('model name') or platform.processor() or platform.machine()}"
        f"{f' ({abilities})' if abilities else ''}, {psutil.virtual_memory().total / GB:.0f} GB, "
        f"{platform.system()}, Python {platform.python_version()}"
    )
