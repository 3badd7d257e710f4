"""The process that encodes query pictures. Its runtime, which may be torch, stays out of the caller."""

import numpy as np

from indexer.encode.image import open_image_encoder
from indexer.errors import IndexerError
from indexer.workers import child, machine
from indexer.workers.channel import Channel


def main(channel: Channel) -> None:
    encoder = None
    while True:
        model, pixels = channel.receive()
        try:
            encoder = encoder or open_image_encoder(
                model, "cpu", full_quality=True, threads=machine.usable_cores()
            )
            batch = np.frombuffer(bytearray(pixels), np.uint8)
            channel.send(encoder.encode(batch.reshape(1, model.frame.height, model.frame.width, 3))[0])
        except IndexerError as error:
            channel.send(error)


if __name__ == "__main__":
    child.run(main, oom_score=500)
