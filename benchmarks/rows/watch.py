"""What `build --watch` costs in a large library, beside a rescan. Linux only."""

import contextlib
import io
import json
import queue
import resource
import shutil
import subprocess
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import psutil
from PIL import Image

from benchmarks.bench import Bench
from benchmarks.harness import BenchmarkError, Line, indexer_command, kept, run
from benchmarks.inputs.synthetic import FILES_A_FOLDER
from indexer.report.units import MB
from tests.support.random_models import write_tiny_model
from tests.support.waiting import wait_until

_IDLE_SECONDS = 30


def write_photos(folder: Path, numbers: range) -> None:
    """Tiny, and each with its own bytes."""
    Image.radial_gradient("L").resize((64, 48)).save(picture := io.BytesIO(), "JPEG")
    for number in numbers:
        path = folder / f"{number // FILES_A_FOLDER:05}" / f"{number:08}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(picture.getvalue() + f"{number} {time.time_ns()}".encode())


class Watch:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        self._top, self._lines = psutil.Process(process.pid), queue.SimpleQueue[str]()
        threading.Thread(target=lambda: [*map(self._lines.put, process.stderr or ())], daemon=True).start()

    def until(self, words: str) -> str:
        with contextlib.suppress(queue.Empty):
            while True:
                if words in (line := self._lines.get(timeout=300)):
                    return line
        raise BenchmarkError(f"The watch never said {words!r}.")

    def tree(self) -> list[psutil.Process]:
        return [self._top, *self._top.children(recursive=True)]

    def cpu_seconds(self) -> float:
        """With that of the children that have ended."""
        return float(sum(sum(member.cpu_times()[:4]) for member in self.tree()))

    def cool(self) -> None:
        wait_until(lambda: time.sleep(0.5) or len(self.tree()) == 2)  # type: ignore[func-returns-value]

    def add(self, folder: Path, numbers: range) -> tuple[float, float]:
        """The seconds until they are committed, and the CPU time."""
        cpu, start, left = self.cpu_seconds(), time.perf_counter(), len(numbers)
        write_photos(folder, numbers)
        while left:
            left -= int(self.until(" encoded").split()[2].replace(",", ""))
        return time.perf_counter() - start, self.cpu_seconds() - cpu


def _rescan(build: list[str | Path]) -> float:
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    report = json.loads(run(*build, "--json").output)
    if report["encoded"] or report["reused"]:
        raise BenchmarkError("The rescan found changes.")
    return float(sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before)


def changes_and_idling(bench: Bench) -> Iterator[Line]:
    work, count, changes = bench.work, bench.sizes.large, 20
    model = kept(work / "watch" / "model", lambda folder: write_tiny_model(folder / "tiny", 0)) / "tiny"
    library = kept(work / "watch" / f"photos-{count}", lambda folder: write_photos(folder, range(count)))
    shutil.rmtree(added := library / "added", ignore_errors=True)
    build = [*indexer_command(), "build", library, "--index", work / "watch" / f"index-{count}"]
    run(*build, "--model", f"local-dir:{model}", "--prune")
    rescan = median(_rescan(build) for _ in range(3))
    with subprocess.Popen([*build, "--watch"], stderr=subprocess.PIPE, text=True) as process:
        try:
            (watch := Watch(process)).until("watching")
            cold, *warm = (watch.add(added, range(number, number + 1)) for number in range(changes + 1))
            each = sum(cpu for _, cpu in warm) / changes
            yield Line(
                f"One new photo among {count:,}, with the model loaded ({changes} in a row)",
                f"{each / rescan:.3f}×: {each * 1000:.0f} ms of CPU time against {rescan:.2f} s; "
                f"searchable after {median(seconds for seconds, _ in warm):.1f} s",
                "< 0.1× a rescan",
                each < rescan / 10,
            )
            yield Line(
                "The same after a quiet spell, which loads the model",
                f"{cold[1] / rescan:.2f}× a rescan; searchable after {cold[0]:.1f} s",
                "≤ 10 s",
                cold[0] <= 10,
            )
            watch.cool()
            before = watch.cpu_seconds()
            time.sleep(_IDLE_SECONDS)
            share = (watch.cpu_seconds() - before) / _IDLE_SECONDS
            memory = sum(member.memory_info().rss for member in watch.tree())
            yield Line(
                f"Idle for {_IDLE_SECONDS} s",
                f"{memory / MB:.0f} MB (RSS of both processes), {share:.2%} of a core",
                "< 60 MB, < 0.2%",
                memory < 60 * MB and share < 0.002,
            )
        finally:
            process.terminate()
