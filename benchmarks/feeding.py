"""The rows for a GPU's host, which need no GPU: how much one supervisor feeds, and what a death leaves."""

import json
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import mean

import numpy as np
from numpy.typing import NDArray

from benchmarks import limits, photos
from benchmarks.bench import Bench
from benchmarks.cpu_time import Profile, microseconds_each
from benchmarks.harness import BenchmarkError, emptied, run, say
from benchmarks.product import Product
from benchmarks.table import Line
from indexer.report.units import count_of
from indexer.spec.frame import Frame
from tests.support.waiting import wait_until

_DEFAULT_FRAME = Frame(256, 256)
_CORES_WANTED = 32
_DECODERS, _SLEEP, _BUSY_WANTED = 32, 0.003, 0.8
_MOST_IN_FLIGHT, _MOST_DEATHS = 4, 3


def fed(bench: Bench) -> Iterator[Line]:
    product, count = bench.tiny_product, bench.sizes.fed
    folder, web_size = (
        photos.tiny(bench.work, count, bench.samples),
        photos.originals(bench.samples / "labelled"),
    )
    for _ in range(bench.rounds(1)):
        profile = Profile(bench.work, product.scratch_index)
        before = limits.decode_seconds(web_size, _DEFAULT_FRAME)
        build = product.build(folder, environment=profile.environment, watch=profile.watch)
        decoding = mean([before, limits.decode_seconds(web_size, _DEFAULT_FRAME)])
        threads = profile.writer_threads()
        busiest = max(threads.values()) / count
        yield Line(
            f"Cores of web-size decoding that one supervisor feeds ({count:,} tiny JPEGs, a tiny model)",
            f"{decoding / busiest:.1f}: {1e3 * decoding:.2f} ms to decode ÷ {1e6 * busiest:.0f} µs. "
            f"A file costs its threads: {microseconds_each(threads, count)}. "
            f"The whole build: {count / build.seconds:,.0f} files/s",
            f"≥ {_CORES_WANTED}",
            decoding / busiest >= _CORES_WANTED,
        )
        say(f"  CPU time a file: {microseconds_each(profile.processes(), count)}. Stages: {build.stages}")


def stand_ins(bench: Bench) -> Iterator[Line]:
    """Only the sleep that was asked for counts: not reading, hashing, messages, nor the wait for a core."""
    product, count = bench.tiny_product, bench.sizes.stand_ins
    folder = photos.tiny(bench.work, count, bench.samples)
    for _ in range(bench.rounds(1)):
        profile = Profile(bench.work, product.scratch_index)
        product.build(
            folder,
            options=["--workers", str(_DECODERS), "--batch-size", "256", "--memory", "8G"],  # As for a GPU.
            environment=profile.environment
            | {"BENCH_STAND_INS": json.dumps({"seconds": _SLEEP, "most_files": 2 * count})},
            watch=profile.watch,
        )
        spans = [np.fromfile(path).reshape(-1, 2) for path in profile.folder.glob("sleeps-*")]
        rate, asleep = steady_sleeping([own[own[:, 1] > 0] for own in spans], count)
        busy = rate * _SLEEP / _DECODERS
        yield Line(
            f"{_DECODERS} stand-in decoders that sleep {1e3 * _SLEEP:.0f} ms a file, and an instant encoder "
            f"({count:,} files)",
            f"busy {busy:.0%} at {rate:,.0f} files/s ({asleep / _DECODERS:.0%} with the wait for a core "
            f"after a sleep). CPU a file, with start-up: {microseconds_each(profile.processes(), count)}",
            f"busy ≥ {_BUSY_WANTED:.0%} of the steady part",
            busy >= _BUSY_WANTED,
        )


def steady_sleeping(decoders: list[NDArray[np.float64]], count: int) -> tuple[float, float]:
    """Files a second and sleepers at a time, from each decoder's starts and ends.

    The steady part begins once a third of the files are done and all decoders are up, and omits the last 5%.
    """
    if len(decoders) < _DECODERS or sum(map(len, decoders)) < count:
        raise BenchmarkError(
            f"{len(decoders)} stand-ins saw {sum(map(len, decoders)):,} of {count:,} files. Some did not "
            "start, or the decoders no longer call indexer.decode.inspect: see injected/sitecustomize.py."
        )
    spans = np.concatenate(decoders)
    third, end = np.quantile(spans[:, 1], [1 / 3, 0.95])
    start = max(third, sorted(own[0, 0] for own in decoders if len(own))[_DECODERS - 1])
    if start >= end:
        raise BenchmarkError("The build was over before its last decoder was up. Raise --sizes stand_ins.")
    done = np.count_nonzero((start < spans[:, 1]) & (spans[:, 1] <= end))
    return float(done / (end - start)), float(np.diff(spans.clip(start, end)).sum() / (end - start))


def death(bench: Bench) -> Iterator[Line]:
    if sys.platform != "linux":
        raise BenchmarkError("The killer is a lease, which takes Linux. Leave this row out with --rows.")
    product, count, rounds = bench.tiny_product, bench.sizes.death, bench.rounds()
    folder = emptied(bench.work / "scratch" / "death")  # A copy, so that nothing else meets the killer.
    shutil.copytree(photos.tiny(bench.work, count, bench.samples), folder, dirs_exist_ok=True)
    paths = photos.files_in(folder)
    killers = [paths[count // 2 + number * count // (2 * rounds) + 7] for number in range(rounds)]
    named, deaths, convicted = zip(*(_meet_killer(product, folder, path) for path in killers), strict=True)
    found = sum(str(killer) in names for killer, names in zip(killers, named, strict=True))
    right = sum([str(killer)] == names for killer, names in zip(killers, convicted, strict=True))
    sizes = f"{count:,} tiny JPEGs, 2 decoders, {count_of(rounds, 'round')}"
    yield Line(
        f"Files in flight after a whole run's death ({sizes})",
        f"{', '.join(str(len(names)) for names in named)}; the killer among them in {found} of {rounds}",
        f"≤ {_MOST_IN_FLIGHT}, the killer among them",
        max(map(len, named)) <= _MOST_IN_FLIGHT and found == rounds,
    )
    yield Line(
        f"Deaths that a killer of the whole run costs ({sizes})",
        f"{', '.join(map(str, deaths))}; it alone was quarantined in {right} of {rounds}",
        f"≤ {_MOST_DEATHS}, and no other file quarantined",
        max(deaths) <= _MOST_DEATHS and right == rounds,
    )


def _meet_killer(product: Product, folder: Path, killer: Path) -> tuple[list[str], int, list[str]]:
    """Builds until one ends well. Gives the first death's files in flight, the deaths, and the quarantine."""
    from tests.support.poison import Poison

    index = emptied(product.scratch_index)
    command = product.build_command([folder], index, ["--workers", "2"])

    def ask(*words: str):
        return json.loads(run(*product.command, *words, "--index", index, "--json").output)

    in_flight: list[str] = []
    with Poison(killer, lambda _victim: os.killpg(build.pid, signal.SIGKILL)) as poison:
        for deaths in range(3 * _MOST_DEATHS):
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "errors": "replace"}
            with subprocess.Popen(command, process_group=0, **pipes) as build:
                try:
                    output, complaints = build.communicate()
                finally:  # In a group of its own, it does not hear Ctrl-C.
                    build.terminate()
            if build.returncode != -signal.SIGKILL:
                break
            wait_until(lambda: not ask("status")["building"])
            if not deaths:
                in_flight = ask("status")["in_flight"]
    if build.returncode or not poison.fired:
        raise BenchmarkError(
            f"After {poison.fired} strikes the build exited with {build.returncode}: {complaints[-800:]}"
        )
    status = json.loads(output)["status"]
    if status["indexed"] + status["quarantined"] != len(photos.files_in(folder)):
        raise BenchmarkError(f"The last build left files undone: {status}")
    return in_flight, deaths, [entry["path"] for entry in ask("quarantine", "list")]
