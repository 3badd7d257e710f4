"""Decodes every frame of each video, and encodes one in two seconds.

python -m benchmarks.peers.every_frame MODEL FOLDER
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import av
import numpy as np

from benchmarks.inputs import photos
from indexer.encode.image import open_image_encoder
from indexer.models import find_model
from indexer.workers.platform import usable_cores

RATE = 30


def _decode_every_frame(name: str, folder: Path) -> int:
    """With a clip on each core, and our own encoder."""
    model = find_model(name)
    encoder = open_image_encoder(model, "cpu", full_quality=False, threads=usable_cores())
    width, height = model.frame.width, model.frame.height

    def index(path: Path) -> int:
        with av.open(str(path)) as clip:
            pictures = [
                frame.to_ndarray(width=width, height=height, format="rgb24")
                for number, frame in enumerate(clip.decode(video=0))
                if number % (2 * RATE) == 0
            ]
        return sum(len(encoder.encode(np.stack(pictures[n : n + 8]))) for n in range(0, len(pictures), 8))

    with ThreadPoolExecutor(usable_cores()) as threads:
        return sum(threads.map(index, photos.files_in(folder)))


if __name__ == "__main__":
    print(_decode_every_frame(sys.argv[1], Path(sys.argv[2])))
