"""`make chaos`: seeded random kills on a library with poison files in it.

After each run's end, every committed vector must still be there and be its own file's. Each time that
the library is finished, exactly the culprits must be in quarantine; then it starts on a new index.
"""

import argparse
import contextlib
import os
import random
import re
import shutil
import signal
import tempfile
import threading
import time
from collections import Counter
from pathlib import Path

import psutil

from indexer import Index
from indexer.workers import scoreboard
from tests.support.command import Command
from tests.support.faults import Poison, kill_tree, sending, tree, wait_until, workers
from tests.support.library import Library
from tests.support.models import tiny_model

TARGETS = (
    ["tree"] * 4
    + ["command", "supervisor", "Ctrl-C"]
    + ["decoder", "encoder"] * 2
    + ["scanner", "checkpointer"]
    + ["tree in mid-chunk", "decoder in mid-chunk"] * 2
)
WHOLE_RUN = ("tree", "tree in mid-chunk", "command", "supervisor", "Ctrl-C")
PHOTOS = 4500  # Enough for checkpoints and a merge on the way.


class Run:
    """One `indexer build -v`, and the moment at which it finished each file."""

    def __init__(self, command, library):
        self.process = command.start("build", library.folder, "-v")
        self.finished, self.lines = {}, []
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    def _read(self):
        for line in self.process.stderr:
            if match := re.match(r" *\d+ ms, peak \S+  (.*)", line):
                self.finished[match[1]] = time.monotonic()
            else:
                self.lines.append(line)

    def ends_within(self, seconds):
        deadline = time.monotonic() + seconds
        wait_until(lambda: self.process.poll() is not None or time.monotonic() > deadline)
        return self.process.poll() is not None

    def wait(self):
        self.process.wait()
        ended = time.monotonic()
        self._reader.join()
        self.process.stdout.close()
        self.process.stderr.close()
        wait_until(lambda: not tree(self.process), seconds=10)
        assert "Traceback" not in "".join(self.lines), self.lines
        return ended


class Chaos:
    def __init__(self, command, library, seed):
        self.command, self.library, self.random = command, library, random.Random(seed)
        self.kills = Counter()
        self.libraries_finished = self.most_files_lost = 0
        self.most_seconds_lost = self.slowest_stop = 0.0
        self._committed = set()
        self._ending, self._deaths_in_a_row, self.most_deaths = None, 0, 0

    def strike(self, run):
        """Returns the target if it was hit."""
        target = self.random.choice(TARGETS)
        with contextlib.suppress(psutil.Error, ProcessLookupError):
            if target.endswith("mid-chunk"):
                decoders = workers(run.process, "decoder")
                if not (decoders and self._await_mid_chunk()):
                    return None
                if target.startswith("tree"):
                    kill_tree(run.process.pid)
                else:
                    for decoder in decoders:  # The scoreboard does not say which of them it was.
                        decoder.kill()
            elif target in ("tree", "Ctrl-C"):
                if target == "Ctrl-C" and not workers(run.process, "supervisor"):
                    return None  # Python itself is still starting.
                os.killpg(run.process.pid, signal.SIGKILL if target == "tree" else signal.SIGINT)
            elif victims := [run.process] if target == "command" else workers(run.process, target):
                self.random.choice(victims).kill()
            else:
                return None
            return target
        return None

    def _await_mid_chunk(self):
        """Until a decoder is seen to go straight from one file to the next, twice."""
        seen, deadline = [set(), set()], time.monotonic() + 1
        while time.monotonic() < deadline:
            named = set(scoreboard.steps_by_job(self.command.index) or ())
            if any(job - 1 in seen[-1] and job - 2 in seen[-2] for job in named):
                return True
            if named != seen[-1]:
                seen.append(named)
        return False

    def one_run(self, kills_wanted):
        """True if the build finished."""
        run, target, struck = Run(self.command, self.library), None, None
        while self.sigkills < kills_wanted and not run.ends_within(self.random.uniform(0, self.patience)):
            struck = time.monotonic()
            if target := self.strike(run):
                self.kills[target] += 1
                if target.startswith("decoder"):  # If it was a control's, that clears the suspect.
                    self._deaths_in_a_row = 0
            if target in WHOLE_RUN:
                break
        ended = run.wait()
        expected = {0, -signal.SIGKILL, {"supervisor": 1, "Ctrl-C": 130}.get(target)}
        assert run.process.returncode in expected, (target, run.process.returncode, run.lines)
        if (self.command.index / "index.db").exists():
            self._examine(run, ended)
        if target == "Ctrl-C":
            self.slowest_stop = max(self.slowest_stop, ended - struck)
        return run.process.returncode == 0

    @property
    def sigkills(self):
        return self.kills.total() - self.kills["Ctrl-C"]

    @property
    def patience(self):
        return self.random.choice([0.5, 1.5, 3])

    def _examine(self, run, ended):
        index = Index(self.command.index)
        committed = self.library.assert_right(index.folder)
        assert committed >= self._committed, "a committed vector was lost"
        assert len(index.search("anything", top=20)) == min(20, len(committed))
        assert index.check(sample=0).problems == ()  # Every vector has just been compared.
        self._committed = committed
        lost = [moment for path, moment in run.finished.items() if path not in committed]
        self.most_files_lost = max(self.most_files_lost, len(lost))
        self.most_seconds_lost = max(self.most_seconds_lost, ended - min(lost, default=ended))

    def _end_later(self, decoder):
        """As a job manager does after an OOM kill: the whole run is ended, a random while later."""
        process = psutil.Process(os.getpgid(decoder))
        os.kill(decoder, signal.SIGKILL)

        def end():
            with contextlib.suppress(ProcessLookupError):
                if process.is_running():
                    os.killpg(process.pid, signal.SIGKILL)

        if process != self._ending:
            self._ending, self._deaths_in_a_row = process, self._deaths_in_a_row + 1
            self.most_deaths = max(self.most_deaths, self._deaths_in_a_row)
            threading.Timer(self.random.uniform(0, 2.5), end).start()

    def one_library(self, kills_wanted):
        strikes = [
            *map(sending, (signal.SIGKILL, signal.SIGSEGV, signal.SIGABRT)),
            kill_tree,
            self._end_later,
        ]
        paths = self.random.sample(self.library.paths, len(strikes))
        with contextlib.ExitStack() as stack:
            poisons = [stack.enter_context(Poison(*pair)) for pair in zip(paths, strikes, strict=True)]
            while not self.one_run(kills_wanted):
                pass
        assert all(poison.fired for poison in poisons)
        assert self.most_deaths <= 3, "a file that kills its decoder cost more than three runs"
        self._deaths_in_a_row = 0
        assert {entry.path for entry in Index(self.command.index).quarantine_list()} == set(paths)
        self.library.assert_complete(self.command.index, but=paths)
        self.libraries_finished += 1
        shutil.rmtree(self.command.index)
        self._committed = set()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        os.environ["INDEXER_CACHE"] = f"{work}/cache"
        library = Library(Path(work), model := tiny_model(), PHOTOS)
        with Command(Path(work, "chaos"), model) as command:
            chaos = Chaos(command, library, arguments.seed)
            while chaos.sigkills < arguments.kills:
                chaos.one_library(arguments.kills)
                print(
                    f"Library {chaos.libraries_finished} is right, after {chaos.sigkills} kills.", flush=True
                )
    print(f"Seed {arguments.seed}: {dict(chaos.kills)}.")
    print("No committed vector was lost or misplaced, and exactly the culprits were quarantined.")
    print(f"Most work lost to a kill: {chaos.most_seconds_lost:.2f} s; {chaos.most_files_lost} files.")
    print(f"Most runs lost to a file whose decoder's death ends the run later: {chaos.most_deaths}.")
    print(f"Slowest stop after Ctrl-C: {chaos.slowest_stop:.2f} s.")
    assert chaos.most_seconds_lost <= 2 and chaos.slowest_stop <= 2


if __name__ == "__main__":
    main()
