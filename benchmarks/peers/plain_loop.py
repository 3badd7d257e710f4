"""What most people write: open_clip's own preprocessing in a DataLoader. Half precision on a GPU, else fp32.

python -m benchmarks.peers.plain_loop MODEL_FOLDER DEVICE PHOTO_FOLDER OUT.npz

It prints when each batch ended, as JSON pairs of seconds and photos so far.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import open_clip
import torch
from PIL import Image
from torch.utils.data import DataLoader, Dataset

from indexer.workers.platform import usable_cores

_LARGEST_BATCH = 64


class Photos(Dataset[torch.Tensor]):
    def __init__(self, paths: list[str], preprocess: Callable[[Image.Image], torch.Tensor]) -> None:
        self._paths, self._preprocess = paths, preprocess

    def __len__(self) -> int:
        return len(self._paths)

    def __getitem__(self, index: int) -> torch.Tensor:
        with Image.open(self._paths[index]) as picture:
            return self._preprocess(picture)


def main(weights: str, device: str, folder: str, out: str) -> None:
    paths = sorted(str(path) for path in Path(folder).rglob("*") if path.is_file())
    model, _, preprocess = open_clip.create_model_and_transforms(
        f"local-dir:{weights}", require_pretrained=True
    )
    precision = torch.float32 if device.startswith("cpu") else torch.float16
    tower = model.visual.to(device, precision).eval()
    workers = usable_cores()
    batch_size = max(1, min(_LARGEST_BATCH, len(paths) // (3 * workers)))  # No worker is left without work.
    loader = DataLoader(
        Photos(paths, preprocess), batch_size, num_workers=workers, pin_memory=device.startswith("cuda")
    )
    vectors, timeline, done = [], [], 0
    with torch.inference_mode():
        for batch in loader:
            vectors.append(tower(batch.to(device, non_blocking=True).to(precision)).cpu().numpy())
            done += len(batch)
            timeline.append((time.perf_counter(), done))
    np.savez(out, paths=paths, vectors=np.concatenate(vectors))
    print(json.dumps(timeline))


if __name__ == "__main__":
    main(*sys.argv[1:])
