"""The default model's shape beside that of `light`, with random weights: `make bench-multilingual`."""

import argparse
import os
import statistics
import subprocess
import time
from pathlib import Path

import numpy as np

from benchmarks import photos, random_models
from benchmarks.harness import DEFAULT_WORK, BenchmarkError, median_ratio, paired, positive, say
from benchmarks.product import Product
from indexer.encode.query import QueryImageEncoder, TextEncoder
from indexer.encode.tokenizer import HUB_TOKENIZER_FILE, hub_tokenizer
from indexer.models import find_model
from indexer.report.units import MB
from indexer.spec.model_names import DEFAULT_MODEL

TEXTS = ["ein hund läuft am strand", "собака на пляже", "海辺を走る犬"]


def cold_search(product: Product, index: Path) -> tuple[float, int]:
    """Its seconds, and its peak RSS as Linux counts it."""
    start = time.perf_counter()
    command = [*product.command, "search", TEXTS[0], "--index", index]
    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise BenchmarkError(f"A search of {index} failed.")
    return time.perf_counter() - start, usage.ru_maxrss * 1024


def errors_against_open_clip(name: str, folder: Path) -> tuple[float, float]:
    """The largest distance between our unit vector and open_clip's, for pictures and for texts."""
    import open_clip
    import torch
    from PIL import Image
    from skimage import data

    model = find_model(name)
    theirs, _, preprocess = open_clip.create_model_and_transforms(name, require_pretrained=True)
    pictures = [Image.fromarray(one).resize(model.frame[:2]) for one in (data.chelsea(), data.coffee())]
    whole, length = hub_tokenizer(folder / HUB_TOKENIZER_FILE, theirs.context_length), theirs.context_length
    tokens = torch.tensor([(whole(text) + [0] * length)[:length] for text in TEXTS])
    with torch.no_grad():
        images = theirs.eval().encode_image(torch.stack(list(map(preprocess, pictures))), normalize=True)
        texts = theirs.encode_text(tokens, normalize=True)
    ours = QueryImageEncoder(model).encode(np.stack(pictures)), TextEncoder(model).encode(TEXTS)
    image, text = (
        np.linalg.norm(a - b.numpy(), axis=1).max() for a, b in zip(ours, (images, texts), strict=True)
    )
    return image, text


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=DEFAULT_WORK)
    parser.add_argument("--photos", type=Path, default=photos.DEFAULT_SAMPLES)
    parser.add_argument("--count", type=positive, default=1000)
    parser.add_argument("--rounds", type=positive, default=3)
    options = parser.parse_args()
    work = options.work.absolute()
    os.environ["INDEXER_CACHE"] = str(work / "cache-random")
    shapes = DEFAULT_MODEL.partition("/")[0], random_models.ARCHITECTURE
    folders = [random_models.full_size_model(work, shape) for shape in shapes]
    ours, light = products = [Product(work, f"local-dir:{folder}", "cpu") for folder in folders]
    library, index = photos.web_size(work, options.count, options.photos), work / "scratch" / "multilingual"
    say("Converting both, and checking their precision.")
    precisions = " and ".join(
        one.build(photos.web_size(work, 100, options.photos)).precision for one in products
    )
    slow, quick = paired(
        options.rounds,
        lambda: ours.build(library, index=index).seconds,
        lambda: light.build(library).seconds,
    )
    print(
        f"Build: {median_ratio(quick, slow):.0%} of the rate of `light`: {statistics.median(slow):.1f} s "
        f"against {statistics.median(quick):.1f} s for {options.count:,} photos, in {precisions}"
    )
    seconds, peaks = zip(*(cold_search(ours, index) for _ in range(7)), strict=True)
    print(f"Cold search: {statistics.median(seconds):.2f} s, at a peak of {max(peaks) // MB} MB", flush=True)
    image, text = errors_against_open_clip(ours.model, folders[0])
    print(f"Distance to open_clip's vectors in fp32: pictures {image:.0e}, texts {text:.0e}")


if __name__ == "__main__":
    main()
