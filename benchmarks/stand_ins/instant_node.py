"""A cluster node whose two pools take no time. `dask worker --preload` puts it in the real one's place."""

from benchmarks.inputs.synthetic import FILES_A_FOLDER
from benchmarks.stand_ins.instant_build import IN_FLIGHT, results_of
from indexer.cluster import actor, node
from indexer.pipeline import pipeline
from indexer.pipeline.context import Context
from indexer.pipeline.executor import Job
from indexer.workers.worker import Worker, serve


class InstantPool:
    """Stands in for the decoders and for the encoders."""

    suspect_on_trial = more_to_come = False

    def __init__(self, context: Context, _other: object) -> None:
        self._context = context

    def room(self) -> int:
        return IN_FLIGHT

    def submit(self, jobs: list[Job]) -> None:
        if jobs:  # One folder's vectors over and over: making more would take the coordinator's core.
            self._context.events.append(results_of(jobs, self._context.model.dimensions, FILES_A_FOLDER))

    def start(self, **_: object) -> None:
        pass

    dispatch = watch = play_on = start


def dask_setup(_worker: object) -> None:
    vars(actor)["Worker"] = lambda _module: Worker("benchmarks.stand_ins.instant_node")


if __name__ == "__main__":
    vars(pipeline).update(DecoderPool=InstantPool, EncoderPool=InstantPool)
    serve(node.main)
