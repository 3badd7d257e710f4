"""An encoder process. It sees only fixed-size pixels, so no file's bytes can reach it."""

import mmap
import os
import queue
import sys
import threading
import time

import numpy as np
from numpy.typing import NDArray

from indexer.encode.image import ImageEncoder, open_image_encoder
from indexer.pipeline import blame
from indexer.pipeline.encoders.batching import Batch, BatchFailed, Loaded, Vectors
from indexer.report.errors import IndexerError
from indexer.workers import platform
from indexer.workers.channel import Channel
from indexer.workers.worker import serve

_CHECKING = "Pausing to find the quickest faithful precision for {}. This is done once, and may take minutes."


def main(channel: Channel) -> None:
    model, device, full_quality, threads = channel.receive()
    try:
        encoder = open_image_encoder(model, device, full_quality=full_quality, threads=threads)
    except IndexerError as error:
        channel.send(error)
        return
    slots = np.frombuffer(mmap.mmap(platform.inherited_files()[0], 0, access=mmap.ACCESS_READ), np.uint8)
    pictures = slots.reshape(-1, model.frame.height, model.frame.width, 3)
    batches: queue.SimpleQueue[Batch] = queue.SimpleQueue()
    sending = threading.Lock()

    def announce_check() -> None:
        with sending:
            channel.send(_CHECKING.format(device))

    encoder.before_check = announce_check

    def stream() -> None:
        try:
            while True:
                reply = _encode(encoder, pictures, batches.get())
                with sending:
                    channel.send(reply)
        except BaseException as error:  # The runtime's state is unknown, so only a restart is safe.
            if isinstance(error, IndexerError):
                with sending:
                    channel.send(error)
            sys.excepthook(*sys.exc_info())
            sys.stderr.flush()
            os._exit(1)

    for _ in range(encoder.streams):
        threading.Thread(target=stream, daemon=True).start()
    channel.send(Loaded(encoder.streams))
    while True:
        batches.put(channel.receive())


def _encode(encoder: ImageEncoder, pictures: NDArray[np.uint8], batch: Batch) -> Vectors | BatchFailed:
    start = time.perf_counter()
    try:
        # The one copy on the host. "clip" spares numpy a buffer of its own.
        pixels = pictures.take(batch.slots, 0, encoder.buffer(len(batch.slots)), "clip")
        vectors = encoder.encode(pixels, exact=batch.exact)
    except MemoryError:
        return BatchFailed(batch.id)
    rows = [row.tobytes() for row in vectors.astype("<f2")]
    rows = [row if is_sound else b"" for row, is_sound in zip(rows, blame.soundness(rows), strict=True)]
    return Vectors(batch.id, rows, time.perf_counter() - start, encoder.used_precision)


if __name__ == "__main__":
    serve(main, oom_score=500)
