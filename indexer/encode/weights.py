"""Weights in the safetensors layout, mapped instead of loaded: opening costs nothing, and pages can be
given back. The safetensors library would copy each tensor, on reading and on writing."""

import contextlib
import json
import math
import mmap
import sys
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from indexer.disk.files import atomic_write

Array = NDArray[Any]

_TYPES = {
    "F64": "<f8",
    "F32": "<f4",
    "F16": "<f2",
    "I64": "<i8",
    "I32": "<i4",
    "I8": "i1",
    "U8": "u1",
    "BOOL": "?",
}
_ALIGNMENT = 64


class MappedFile:
    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            # A private map, since the runtimes refuse to share read-only arrays. Nothing writes to it.
            self.bytes = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)

    @contextlib.contextmanager
    def streamed(self) -> Iterator[None]:
        """Keeps giving back the pages that were read, while a library makes its own copy of the weights.

        Arrays stay valid. Without this, both copies would count against the memory budget.
        """
        done = threading.Event()

        def release() -> None:
            while not done.wait(0.02):
                self._release_pages()

        releaser = threading.Thread(target=release, daemon=True)
        with contextlib.suppress(RuntimeError):  # With no thread to spare, the pages go back at the end.
            releaser.start()
        try:
            yield
        finally:
            done.set()
            if releaser.ident:
                releaser.join()
            self._release_pages()

    def _release_pages(self) -> None:
        if sys.platform == "win32":
            from indexer.workers import windows

            windows.release_pages(np.frombuffer(self.bytes, np.uint8).ctypes.data, len(self.bytes))
        else:
            self.bytes.madvise(mmap.MADV_DONTNEED)


class Weights(MappedFile, Mapping[str, Array]):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._start = 8 + int.from_bytes(self.bytes[:8], "little")
        if self._start > len(self.bytes):
            raise ValueError(f"{path} is not a safetensors file")
        self._header: dict[str, Any] = json.loads(self.bytes[8 : self._start])
        self._header.pop("__metadata__", None)

    def __getitem__(self, name: str) -> Array:
        entry = self._header[name]
        offset = self._start + entry["data_offsets"][0]
        if entry["dtype"] == "BF16":  # numpy lacks it. It is the upper half of an fp32.
            halves = np.frombuffer(self.bytes, "<u2", math.prod(entry["shape"]), offset)
            return (halves.astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])
        flat = np.frombuffer(self.bytes, _TYPES[entry["dtype"]], math.prod(entry["shape"]), offset)
        return flat.reshape(entry["shape"])

    def span(self, name: str) -> tuple[int, int]:
        """Where the tensor starts and ends in the file."""
        start, end = self._header[name]["data_offsets"]
        return self._start + start, self._start + end

    def __iter__(self) -> Iterator[str]:
        return iter(self._header)

    def __len__(self) -> int:
        return len(self._header)


def write_weights(path: Path, tensors: Mapping[str, Array]) -> None:
    codes = {np.dtype(layout): code for code, layout in _TYPES.items()}
    # The format allows no gaps, so the tensors that keep the next one aligned go first.
    names = sorted(tensors, key=lambda name: (tensors[name].nbytes % _ALIGNMENT > 0, -tensors[name].itemsize))
    header, end = {}, 0
    for name in names:
        tensor = tensors[name]
        start, end = end, end + tensor.nbytes
        header[name] = {"dtype": codes[tensor.dtype], "shape": tensor.shape, "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-(8 + len(text)) % _ALIGNMENT)
    with atomic_write(path) as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for name in names:
            file.write(np.ascontiguousarray(tensors[name]).data)
