"""What every row needs: a folder that keeps what is slow to make, commands timed whole, and lines."""

import contextlib
import os
import platform
import shlex
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psutil

from indexer.disk.environment import opt_out_of_telemetry
from indexer.report.units import GB
from indexer.workers.platform import read_text, usable_cores

REPOSITORY = Path(__file__).resolve().parents[1]
DEFAULT_WORK = REPOSITORY / ".bench"
Word = str | Path
Watcher = Callable[[psutil.Process], object]
QUERY, HITS = "a dog on a beach", 10
_WATCH_SECONDS = 0.05

opt_out_of_telemetry()  # Every child inherits this, rclip too.
_VERDICTS = {True: "met", False: "**missed**", None: "–"}
_TELLING_FLAGS = ("avx2", "avx512f", "avx512_vnni", "avx512_bf16", "amx_tile", "asimddp", "i8mm")


class BenchmarkError(Exception):
    """A measurement cannot be made, or a run did not do its work. The message gives cause and remedy."""


def kept(folder: Path, fill: Callable[[Path], object], *, anew: bool = False) -> Path:
    """Fills the folder unless an earlier run finished doing so. It is made in place, for what cannot move."""
    finished = folder.with_name(f"{folder.name}.done")
    if anew or not (finished.exists() and folder.is_dir()):
        finished.unlink(missing_ok=True)
        fill(emptied(folder))
        finished.touch()
    return folder


def emptied(folder: Path) -> Path:
    if folder.exists():
        shutil.rmtree(folder)
    folder.mkdir(parents=True)
    return folder


class Finished(NamedTuple):
    seconds: float
    output: str


def run(
    *command: Word,
    folder: Path = REPOSITORY,
    environment: Mapping[str, str] | None = None,
    watch: Watcher | None = None,
) -> Finished:
    """`watch` is called again and again while the command runs."""
    start = time.perf_counter()
    try:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=os.environ | dict(environment or {}),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            errors="replace",
        )
    except OSError as error:
        raise BenchmarkError(f"{command[0]} cannot be started ({error.strerror}).") from error
    with process, _watched(process, watch):
        output, complaints = process.communicate()
        seconds = time.perf_counter() - start
    if process.returncode:
        words = (complaints or output).strip()[-800:]
        raise BenchmarkError(f"{shlex.join(map(str, command))} exited with {process.returncode}: {words}")
    return Finished(seconds, output)


@contextlib.contextmanager
def _watched(process: subprocess.Popen[str], watch: Watcher | None) -> Iterator[None]:
    def keep_watch() -> None:
        while watch and process.returncode is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                watch(psutil.Process(process.pid))
            time.sleep(_WATCH_SECONDS)

    with ThreadPoolExecutor(1) as thread:
        watching = thread.submit(keep_watch)
        try:
            yield
        finally:
            process.terminate()  # Does nothing once it has ended.
            process.wait()
        watching.result()


def module(name: str) -> list[Word]:
    return [sys.executable, "-m", name]


def search_path(*first: Path) -> str:
    """A value for PYTHONPATH that keeps the present one."""
    return os.pathsep.join([*map(str, first), *filter(None, [os.environ.get("PYTHONPATH")])])


def indexer_command() -> list[Word]:
    """The installed command, where there is one."""
    installed = Path(sys.executable).with_name("indexer")
    return [installed] if installed.exists() else module("indexer")


def tree_pss(top: psutil.Process) -> int:
    """The memory of a process and all below it, with shared pages counted once. Linux only."""
    total = 0
    for process in (top, *top.children(recursive=True)):
        with contextlib.suppress(psutil.NoSuchProcess, psutil.AccessDenied):  # It has just ended.
            total += process.memory_full_info().pss
    return total


def peak_memory(seen: list[int]) -> Watcher:
    return lambda top: seen.append(tree_pss(top))


def paired(rounds: int, *sides: Callable[[], float]) -> list[list[float]]:
    """Each side's figures. Every round runs them all, in the reverse of the order before."""
    figures: list[list[float]] = [[] for _ in sides]
    for number in range(rounds):
        for side, its_figures in list(zip(sides, figures, strict=True))[:: -1 if number % 2 else 1]:
            its_figures.append(side())
    return figures


def median_ratio(above: Sequence[float], below: Sequence[float]) -> float:
    """Taken within each round, because a machine's speed drifts between them."""
    return statistics.median(a / b for a, b in zip(above, below, strict=True))


def positive(text: str) -> int:
    """For argparse, which words the error."""
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


class Line(NamedTuple):
    what: str
    measured: str
    target: str
    met: bool | None  # None for a figure that has no target.


def markdown(lines: Iterable[Line]) -> str:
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
