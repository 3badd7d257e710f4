"""The whole tree stays inside one budget."""

import re
import subprocess
import time

import pytest
from PIL import Image

from indexer import Index
from indexer.report.units import GB, MB
from indexer.workers import platform
from tests.support.command import EXECUTABLE
from tests.support.faults import Poison, tree, tree_memory, wait_until, workers
from tests.support.pictures import picture, write_photo, write_photos


def write_huge(path, seed, side):
    """Lossless WebP is tiny on disk, and can only be decoded whole."""
    if not (template := path.with_name(f"{side}.template")).exists():
        picture(0, (6, 6)).resize((side, side), Image.Resampling.NEAREST).save(
            template, "WEBP", lossless=True, method=0
        )
    path.write_bytes(template.read_bytes() + bytes([seed]))


def test_huge_and_poison_files_together_stay_inside_the_budget_while_good_files_flow(
    run, library, photos, sabotage
):
    for seed in range(6):
        write_huge(photos / f"huge{seed}.webp", seed, 6000)
    hogs = [write_photo(photos / f"hog{seed}.jpg", seed, (101, 64)) for seed in range(4)]
    options = ("--memory", "900M", "--workers", 6, "-v")
    process = run.start("build", photos, library.folder, *options, env=sabotage.env(hogs={101: "heap"}))
    peak = 0
    while process.poll() is None:
        peak = max(peak, tree_memory(tree(process)))
        time.sleep(0.02)
    _, stderr = process.communicate()
    assert process.returncode == 0, stderr
    assert sabotage.fired("hog_heap") == 8
    peaks = [int(size) for size in re.findall(r"peak (\d+)M .*huge", stderr)]
    assert len(peaks) == 6 and sum(peaks) > 900  # Together they would not have fitted.
    assert 300 * MB < peak < 900 * MB
    assert stderr.index(str(library.folder / "000")) < stderr.rindex("Quarantined")
    library.assert_complete(run.index, but=hogs)


def test_a_decoder_that_ran_out_of_memory_opens_no_file_of_its_next_chunk(run, photos, sabotage):
    write_photo(photos / "a.jpg", 50)
    for seed in range(4):
        write_photo(photos / f"hog{seed}.jpg", seed, (101, 64))
    env = sabotage.env(hogs={101: "heap"}, late_stops=0.3)
    run("build", photos, "--memory", "900M", "--workers", 1, env=env)
    assert sabotage.fired("hog_heap") == 8


def test_a_file_past_the_budget_is_too_large_and_names_the_budget_that_will_do(run, photos):
    write_huge(photos / "huge.webp", 0, 7000)
    run("build", photos, "--memory", "700M", "--full-quality")
    (entry,) = run.json("quarantine", "list")
    assert entry["reason"] == "too-large" and "7,000×7,000" in entry["detail"]
    enough = re.search(r"--memory (\S+)\.$", entry["detail"])[1]
    assert run.json("build", "--memory", enough, "--full-quality")["encoded"] == 1


def test_decoders_started_for_slow_storage_go_again_when_it_is_quick(run, photos, sabotage):
    write_photos(photos / "a", 120)
    quick = write_photos(photos / "b", 900, first_seed=200)
    cores = platform.usable_cores()
    with Poison(quick[-1]) as gate:
        process = run.start("build", photos, env=sabotage.env(slow_storage=str(photos / "a")))
        wait_until(lambda: len(workers(process, "decoder")) > cores)
        wait_until(lambda: gate.fired and len(workers(process, "decoder")) <= cores)
        assert Index(run.index).status().pending  # They did not go because the build ended.
    process.communicate()
    assert process.returncode == 0 and sabotage.fired("slow_storage") == 120


def test_a_build_needs_no_room_in_dev_shm(run, library):
    script = 'mount -t tmpfs -o size=4k none /dev/shm && echo mounted && exec "$@"'
    command = [
        "unshare",
        "--map-root-user",
        "--mount",
        "sh",
        "-c",
        script,
        "sh",
        EXECUTABLE,
        "build",
        library.folder,
    ]
    result = subprocess.run(command, env=run.environment, capture_output=True, text=True)
    if "mounted" not in result.stdout:
        pytest.skip("needs a private mount namespace")
    assert result.returncode == 0, result.stderr
    library.assert_complete(run.index)


@pytest.mark.parametrize(
    ("mount_type", "line", "limit_file", "stat"),
    [
        ("cgroup2", "0::/pod/box", "memory.max", "anon"),
        ("cgroup", "4:memory:/pod/box", "memory.limit_in_bytes", "total_rss"),
    ],
)
def test_the_default_budget_respects_the_tightest_cgroup(
    run, photos, sabotage, mount_type, line, limit_file, stat
):
    for group, limit in (("pod", 1200 * MB), ("pod/box", 64 * GB)):
        (sabotage.folder / group).mkdir()
        (sabotage.folder / group / limit_file).write_text(f"{limit}\n")
        (sabotage.folder / group / "memory.stat").write_text(f"file {900 * MB}\n{stat} {200 * MB}\n")
    system_files = sabotage.system_files(
        mount_type=mount_type, mount_point=sabotage.folder, options="rw,memory", cgroup=f"{line}\n"
    )
    assert "budget of 850M" in run("build", photos, env=sabotage.env(system_files=system_files)).stderr
