"""The kernel's real OOM killer, in a memory cgroup of the test's own."""

import os
import re
from pathlib import Path

import pytest
from PIL import Image

from indexer.report.units import MB, parse_size
from indexer.workers import platform
from tests.support.faults import wait_until
from tests.support.pictures import write_photo

pytestmark = pytest.mark.alone  # The machine's count of OOM kills rises, which other tests would see.


class Cgroup:
    def __init__(self, folder):
        self.folder = folder

    def limit(self, size):
        is_v1 = (self.folder / "memory.limit_in_bytes").exists()
        (self.folder / ("memory.limit_in_bytes" if is_v1 else "memory.max")).write_text(str(size))
        if (swap := self.folder / ("memory.swappiness" if is_v1 else "memory.swap.max")).exists():
            swap.write_text("0")

    def enter(self):
        (self.folder / "cgroup.procs").write_text(str(os.getpid()))

    @property
    def oom_kills(self):
        counters = [self.folder / name for name in ("memory.oom_control", "memory.events")]
        return int(re.search(r"oom_kill (\d+)", next(filter(Path.exists, counters)).read_text())[1])


@pytest.fixture
def cgroup():
    try:
        folder = Path(platform.cgroup_folders("memory")[0], f"indexer-test-{os.getpid()}")
        folder.mkdir()
    except (OSError, IndexError):
        pytest.skip("needs to make a memory cgroup")
    try:
        try:
            Cgroup(folder).limit(1 << 40)
        except OSError:
            pytest.skip("needs to limit a cgroup's memory")
        yield Cgroup(folder)
    finally:
        wait_until(lambda: not (folder / "cgroup.procs").read_text())
        folder.rmdir()


def write_gif(path, side):
    Image.new("P", (side, side)).save(path)
    return path


def test_a_budget_above_the_cgroup_is_held_to_it_and_no_verdict_advises_more(run, library, photos, cgroup):
    huge = write_gif(photos / "huge.gif", 16_000)
    cgroup.limit(330 * MB)
    built = run("build", photos, library.folder, "--memory", "1.8G", preexec_fn=cgroup.enter)
    assert "--memory 1.8G is more than the 330M that this machine or its container allows" in built.stderr
    [entry] = run.json("quarantine", "list")
    assert entry["reason"] == "too-large" and "330M" in entry["detail"] and "--memory" not in entry["detail"]
    library.assert_complete(run.index, but=[huge])

    cgroup.limit(parse_size(re.search(r"a budget of (\S+),", entry["detail"])[1]))
    assert run.json("build", "--memory", "8G", preexec_fn=cgroup.enter)["encoded"] == 1


def test_a_sound_file_that_the_oom_killer_ends_costs_only_itself(run, library, photos, cgroup):
    """Another program in the container holds memory that the budget counts on."""
    huge = write_gif(photos / "huge.gif", 16_000)
    cgroup.limit(2000 * MB)
    with open(os.memfd_create("neighbour"), "wb") as neighbour:

        def enter():
            cgroup.enter()
            os.posix_fallocate(neighbour.fileno(), 0, 1680 * MB)

        run("build", photos, library.folder, "--memory", "2000M", preexec_fn=enter)
    assert cgroup.oom_kills >= 2
    [entry] = run.json("quarantine", "list")
    assert entry["reason"] == "out-of-memory" and "Less memory was free than the budget" in entry["detail"]
    library.assert_complete(run.index, but=[huge])


def test_a_hog_that_only_the_oom_killer_stops_is_named(run, library, photos, cgroup, sabotage):
    hog = write_photo(photos / "hog.jpg", 1000, (101, 64))
    cgroup.limit(700 * MB)
    with open(os.memfd_create("neighbour"), "wb") as neighbour:

        def enter():
            cgroup.enter()
            os.posix_fallocate(neighbour.fileno(), 0, 350 * MB)

        env = sabotage.env(hogs={101: "heap"})
        run("build", photos, library.folder, "--memory", "700M", env=env, preexec_fn=enter)
    assert cgroup.oom_kills >= 1
    [entry] = run.json("quarantine", "list")
    assert entry["reason"] == "out-of-memory" and "the kernel counted an OOM kill" in entry["detail"]
    library.assert_complete(run.index, but=[hog])
