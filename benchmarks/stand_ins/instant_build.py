"""The supervisor process of a build whose decoders and encoder take no time. All else is the product's."""

import functools
import os
from collections.abc import Callable

from blake3 import blake3

from benchmarks.inputs import synthetic
from indexer.disk.paths import stamp_of
from indexer.facts.record import Facts, Reading
from indexer.indexing import supervisor
from indexer.indexing.request import Request
from indexer.models import Model
from indexer.pipeline.executor import Decoded, Encoded, Event, Executor, Job, Setup
from indexer.workers.loop import Loop

IN_FLIGHT = 768  # Three batches of a GPU.
_TAKEN, _SKETCH = "2024-06-30 12:00:00", bytes(range(256))


def results_of(jobs: list[Job], dimensions: int, period: int = 1 << 62) -> Encoded:
    """The vectors repeat after `period` files."""
    results = Encoded([], [], "none")
    for job in jobs:
        digest, stamp = blake3(job.path).digest(), stamp_of(os.stat(job.path))
        reading = Reading(Facts(), (), job.sidecars.stamp) if job.sidecars else None
        results.files.append(Decoded(job.id, digest, stamp, 6000, 4000, _TAKEN, _SKETCH, None, reading))
        folder_number, place = divmod(synthetic.number_of(job.path) % period, synthetic.FILES_A_FOLDER)
        results.vectors.append(_stored_vectors(folder_number, dimensions)[place])
    return results


class InstantExecutor:
    def __init__(self, dimensions: int) -> None:
        self._dimensions = dimensions
        self._events: list[Event] = []

    def room(self) -> int:
        return IN_FLIGHT

    def submit(self, jobs: list[Job]) -> None:
        if jobs:
            self._events.append(results_of(jobs, self._dimensions))

    def answer(self, ticket: int, go: bool) -> None:
        raise AssertionError("It asks nothing.")

    def step(self) -> list[Event]:
        events, self._events = self._events, []
        return events

    def close(self) -> None:
        pass


@functools.lru_cache(8)
def _stored_vectors(folder_number: int, dimensions: int) -> list[bytes]:
    return [row.tobytes() for row in synthetic.vectors_of(folder_number, dimensions).astype("<f2")]


class Nowhere:
    description = "without decoders or an encoder"
    budget: int | None = None

    def __init__(self, request: Request) -> None:
        pass

    def check(self, meanwhile: Callable[[], None]) -> None:
        pass

    def open(self, loop: Loop, model: Model, setup: Setup) -> Executor:
        return InstantExecutor(model.dimensions)


if __name__ == "__main__":
    supervisor.main(Nowhere)
