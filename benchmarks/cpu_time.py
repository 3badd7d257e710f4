"""Where a build's CPU time goes, by process and by thread. Linux only."""

import contextlib
import json
import os
import re
import sys
from collections import Counter
from pathlib import Path

import psutil

from benchmarks.harness import BenchmarkError, emptied, search_path
from indexer.store.database import DATABASE_NAME

_INJECTED = Path(__file__).with_name("injected")


class Profile:
    """Give one build `environment` and `watch`, and then ask. `injected/sitecustomize.py` takes the notes."""

    def __init__(self, work: Path, index: Path) -> None:
        if sys.platform != "linux":
            raise BenchmarkError("Only Linux reports each thread's CPU time. Leave this row out with --rows.")
        self.folder = emptied(work / "scratch" / "profile")
        self.environment = {"PYTHONPATH": search_path(_INJECTED), "BENCH_PROFILE": str(self.folder)}
        self._database = index / DATABASE_NAME
        self._writer: int | None = None

    def watch(self, top: psutil.Process) -> None:
        """Looks for the process that has the database open for writing, and then costs nothing more."""
        if self._writer is None and self._database.exists():
            for process in (top, *top.children(recursive=True)):
                if _writes_to(process.pid, self._database):
                    self._writer = process.pid

    def processes(self) -> dict[str, float]:
        """Seconds for each kind of process, from start to end, the most first."""
        latest = {note["pid"]: note for note in self._notes() if "kind" in note}
        seconds: Counter[str] = Counter()
        for pid, note in latest.items():
            kind = "command" if note["kind"] == "indexer" else note["kind"]
            seconds["supervisor" if pid == self._writer else kind] += note["seconds"]
        return dict(seconds.most_common())

    def writer_threads(self) -> dict[str, float]:
        """Seconds for each thread of the process that wrote the index, the most first.

        Threads that ran the same function count as one, so that work cannot hide in many short ones.
        """
        notes = [note for note in self._notes() if note["pid"] == self._writer]
        if not any("kind" in note for note in notes):
            raise BenchmarkError(f"The process that writes {self._database} was not seen, or left no note.")
        threads: dict[int, tuple[str, float]] = {}
        for note in notes:
            if "thread" in note:  # A parent that notes a thread lacks its name, and rounds its time down.
                name, before = threads.get(note["thread"], (note["name"], 0.0))
                threads[note["thread"]] = name, max(before, note["seconds"])
        seconds: Counter[str] = Counter()
        for thread, (name, used) in threads.items():
            seconds["main" if thread == self._writer else name.rpartition("(")[2].rstrip(")")] += used
        return dict(seconds.most_common())

    def _notes(self) -> list[dict]:
        return [json.loads(line) for line in (self.folder / "cpu").read_text().splitlines()]


def _writes_to(pid: int, path: Path) -> bool:
    """Not by psutil's `open_files`, which needs more of `fdinfo` than some sandboxes give."""
    with contextlib.suppress(OSError):  # It has ended, or closed a file: the next look will tell.
        for link in Path(f"/proc/{pid}/fd").iterdir():
            if link.readlink() == path:
                flags = re.search(r"flags:\s*(\d+)", Path(f"/proc/{pid}/fdinfo/{link.name}").read_text())
                if flags and int(flags[1], 8) & os.O_ACCMODE != os.O_RDONLY:
                    return True
    return False


def microseconds_each(seconds: dict[str, float], files: int) -> str:
    return ", ".join(f"{name} {1e6 * used / files:,.0f}" for name, used in seconds.items()) + " µs"
