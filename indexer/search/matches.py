"""Whether a photo shows what was asked for, or is only the closest that there is.

A cosine has no scale of its own. But a photo's cosines with a few hundred everyday descriptions give it
one: nearly all of those are wrong, so they show how a wrong description scores, and the best show what
a fitting one does. A query matches when it stands well above the first and near the second. That needs no
number for each model, only the descriptions' vectors, which are made once. Run as a child, this makes them.
"""

import contextlib
import os
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from indexer import environment
from indexer.errors import IndexerError, PathError
from indexer.files import atomic_write
from indexer.models import Model
from indexer.store.vector_search import Floats

MODULE = "indexer.search.matches"
_DEVIATIONS = 3.1
_RIVALS, _SHARE_OF_THEIR_LEAD = 3, 0.9
_DESCRIPTIONS = Path(__file__).with_name("everyday.txt")


def matching(photos: Floats, query: Floats, everyday: Floats) -> list[bool]:
    scores = np.sort(photos @ everyday.T)
    usual = scores.mean(axis=1)
    rivals_lead = scores[:, -_RIVALS:].mean(axis=1) - usual
    lead_needed = np.maximum(_DEVIATIONS * scores.std(axis=1), _SHARE_OF_THEIR_LEAD * rivals_lead)
    return list((photos @ query - usual >= lead_needed).tolist())


def cache_path(fingerprint: str) -> Path:
    key = zlib.crc32(fingerprint.encode() + _DESCRIPTIONS.read_bytes())
    return environment.cache_folder() / "everyday" / f"{fingerprint[-24:]}-{key:08x}"


def is_prepared(model: Model) -> bool:
    """Also where there is nothing to prepare, or no place to keep it."""
    try:
        if model.manifest()["text"]["kind"] == "none":
            return True
        return cache_path(model.fingerprint).exists() or not os.access(model.folder, os.W_OK)
    except (IndexerError, OSError):
        return True


def everyday(fingerprint: str, encode: Callable[[Sequence[str]], Floats]) -> Floats:
    """From the cache, where a checksum follows them."""
    descriptions = _DESCRIPTIONS.read_text("utf-8").splitlines()
    data = b""
    with contextlib.suppress(OSError, PathError):
        data = cache_path(fingerprint).read_bytes()
    if not data[:-4] or _checksum(data[:-4]) != data[-4:]:
        data = encode(descriptions).astype("<f4").tobytes()
        data += _checksum(data)
        with contextlib.suppress(OSError, PathError):
            cache_path(fingerprint).parent.mkdir(parents=True, exist_ok=True)
            with atomic_write(cache_path(fingerprint)) as file:
                file.write(data)
    return np.frombuffer(data[:-4], "<f4").reshape(len(descriptions), -1)


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4)


if __name__ == "__main__":
    from indexer.encode.query import TextEncoder
    from indexer.workers.channel import Channel
    from indexer.workers.worker import serve

    def prepare(channel: Channel) -> None:
        model = channel.receive()
        with contextlib.suppress(IndexerError):  # A search meets the same, and explains or mends it.
            everyday(model.fingerprint, TextEncoder(model).encode)
        channel.send(True)

    serve(prepare)
