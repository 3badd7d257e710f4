"""What most people write for shards: webdataset and open_clip's preprocessing in a DataLoader, in fp32.

python -m benchmarks.peers.webdataset_loop MODEL_FOLDER SHARD…

It prints how many pictures it encoded, and the seconds that its loop took.
"""

import sys
import time

import open_clip
import torch
import webdataset
from torch.utils.data import DataLoader

from indexer.workers.platform import usable_cores


def main(weights: str, *shards: str) -> None:
    model, _, preprocess = open_clip.create_model_and_transforms(
        f"local-dir:{weights}", require_pretrained=True
    )
    samples = webdataset.WebDataset(list(shards), shardshuffle=False).decode("pil").to_tuple("jpg")
    loader = DataLoader(samples.map_tuple(preprocess), 32, num_workers=min(usable_cores(), len(shards)))
    tower, start = model.visual.eval(), time.perf_counter()
    with torch.inference_mode():
        count = sum(len(tower(batch)) for (batch,) in loader)
    print(count, time.perf_counter() - start)


if __name__ == "__main__":
    main(*sys.argv[1:])
