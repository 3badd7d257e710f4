"""Decode each named file in a fresh child under a real memory limit, and print how that ended.

The limit is what the child uses after reading the header, plus a share of the cost that the header gave.
"""

import io
import os
import resource
import sys
from pathlib import Path

import psutil

from indexer import decode
from indexer.spec.frame import Frame


def attempt(path, task, share):
    with path.open("rb") as opened:
        file = io.BytesIO(opened.read()) if path.stat().st_size < 32 << 20 else opened
        picture = decode.inspect(file, Frame(256, 256), full_quality=task == "full")
        cost = picture.preview_cost(2000) if task == "preview" else picture.cost
        limit = psutil.Process().memory_info().data + int(cost * share)
        resource.setrlimit(resource.RLIMIT_DATA, (limit, resource.RLIM_INFINITY))
        picture.preview(2000) if task == "preview" else picture.pixels()


def run_instead_of_reading(code, _file, _allowance):
    """A reader that a real decoder can import."""
    exec(code)


if __name__ == "__main__":
    task, share, *names = sys.argv[1:]
    for path in map(Path, names):
        with path.open("rb") as file:
            decode.preload(file.read(4096))
        if os.fork() == 0:
            try:
                attempt(path, task, float(share))
                print("decoded", flush=True)
            except Exception as error:
                print(type(error).__name__, flush=True)
            os._exit(0)
        if os.wait()[1]:
            print("died", flush=True)
