"""`make vigil`: `build --watch` through an hour of seeded changes, unplugged drives and kills.

Two watches follow one library. The first is killed outright and started again. The second lives throughout,
and loses only workers, so that a leak has time to show. After each burst both must agree with the disk.
"""

import argparse
import contextlib
import os
import signal
import statistics
import tempfile
import time
from collections import Counter, defaultdict
from pathlib import Path

import psutil

from indexer import Index
from indexer.report.units import MB
from tests.support.churn import Churn, in_index, on_disk
from tests.support.command import Command
from tests.support.faults import kill_tree, tree, workers
from tests.support.library import searchable
from tests.support.models import tiny_model

ROLES = ("rounds", "hints", "scanner", "decoder", "encoder")
PATIENCE = 300


class Clock:
    """Seconds awake, so that the run can be suspended."""

    def __init__(self):
        self.now = 0.0

    def sleep(self, seconds):
        until = self.now + seconds
        while self.now < until:
            before = time.monotonic()
            time.sleep(min(0.25, seconds))
            self.now += min(time.monotonic() - before, 1)


class Watch:
    def __init__(self, command, roots, log):
        self.command, self._roots, self._log = command, roots, log
        self.start()

    def start(self):
        self.process = self.command.start("build", *self._roots, "--watch", stderr=self._log)

    def agrees(self, online, offline):
        assert self.process.poll() is None, Path(self._log.name).read_text()[-2000:]
        return (in_index(self.command.index), in_index(self.command.index, offline=True)) == (online, offline)

    def kill_worker(self, role):
        for member in workers(self.process, role)[:1]:
            with contextlib.suppress(psutil.Error):
                member.kill()
                return True
        return False


def measure(process, samples):
    found = {"command": [psutil.Process(process.pid)]} | {role: workers(process, role) for role in ROLES[:3]}
    for role, members in found.items():
        with contextlib.suppress(psutil.Error, IndexError):
            samples[role].append((members[0].memory_info().rss / MB, members[0].num_fds()))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--pause", type=float, default=12, help="Seconds between bursts.")
    parser.add_argument("--seed", type=int, default=1)
    options, clock, model = parser.parse_args(), Clock(), tiny_model()
    with contextlib.ExitStack() as stack:
        work = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        home, drive = (Churn(work / name, work / "outside", options.seed + n) for n, name in enumerate("ab"))
        roots, random, counts = [home.root, drive.root], home.random, Counter()
        killed, steady = watches = [
            Watch(
                stack.enter_context(Command(work / name, model)),
                roots,
                stack.enter_context(open(work / f"{name}.log", "a")),
            )
            for name in ("killed", "steady")
        ]
        samples, waits, offline = defaultdict(list), [], {}

        def settle():
            online, began = on_disk(home.root) | on_disk(drive.root), clock.now
            while not all(watch.agrees(online, offline) for watch in watches):
                if clock.now - began > PATIENCE:
                    for watch in watches:
                        print(set(in_index(watch.command.index).items()) ^ set(online.items()))
                    raise AssertionError("The index does not follow the disk.")
                clock.sleep(0.25)
            return clock.now - began

        def replug():
            nonlocal offline
            away = work / "away"
            offline = {} if offline else on_disk(drive.root)
            os.rename(*((drive.root, away) if offline else (away, drive.root)))
            counts["unplugged"] += bool(offline)

        settle()
        while clock.now < 60 * options.minutes:
            if random.random() < (0.4 if offline else 0.04):
                replug()
            for _ in range(random.randint(1, 12)):
                (home if offline else random.choice([home, drive])).change()
                counts["changes"] += 1
                clock.sleep(random.choice([0, 0, 0, 0.05, 0.5]))
            clock.sleep(random.uniform(0, 0.8))
            fate = random.random()
            if fate < 0.15:
                (kill_tree if fate < 0.1 else lambda pid: os.kill(pid, signal.SIGKILL))(killed.process.pid)
                killed.process.communicate()
                home.change()
                killed.start()
                counts["kills of the command"] += 1
            elif fate < 0.4:  # In the second half, the steady one's workers get to grow old too.
                victim = steady if clock.now < 30 * options.minutes else killed
                counts["kills of a worker"] += victim.kill_worker(random.choice(ROLES))
            waits.append(settle())
            measure(steady.process, samples)
            print(f"{clock.now:5.0f} s  agreed after {waits[-1]:.1f} s  {dict(counts)}", flush=True)
            clock.sleep(options.pause * (4 if random.random() < 0.03 else 1))
        if offline:
            replug()
        settle()
        Index(work / "fresh").build(roots, model=model)
        fresh = searchable(work / "fresh")
        for watch in watches:
            watch.process.terminate()
            assert watch.process.wait() == 143 and not tree(watch.process)
            found = searchable(watch.command.index)
            assert found.keys() == fresh.keys() and all(found[path] @ fresh[path] > 0.99 for path in fresh)
            assert in_index(watch.command.index) == in_index(work / "fresh")
            assert Index(watch.command.index).check().ok
    print(f"{dict(counts)}. Both equal a fresh build of {len(fresh)} photos.")
    print(f"Agreed after {statistics.median(waits):.1f} s (median), and at worst {max(waits):.1f} s.")
    grown = []
    for role, rows in samples.items():
        half = len(rows) // 2  # The highest of each: a round may or may not have needed the model.
        for column, name in enumerate(("RSS (MB)", "descriptors")):
            early, late = (max(row[column] for row in part) for part in (rows[half // 5 : half], rows[half:]))
            print(f"{role}, {name}: at most {early:.1f} in the first half, and {late:.1f} in the second.")
            grown += [f"{role}, {name}"] * (late > 1.1 * early)
    assert not grown, grown


if __name__ == "__main__":
    main()
