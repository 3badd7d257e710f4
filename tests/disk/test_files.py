import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from indexer import Index
from indexer.disk.files import atomic_write
from tests.support.pictures import write_photos


def test_writes_that_overlap_each_publish_their_own_bytes(tmp_path):
    """A temp name holds only the start of a long name, so these two differ in nothing that it keeps."""
    one, other = (tmp_path / f"{'x' * 60}{end}" for end in "12")
    with atomic_write(one) as first, atomic_write(other) as second, atomic_write(one) as third:
        first.write(b"first")
        second.write(b"the second")
        third.write(b"the third, which is published before the first")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == {one: b"first", other: b"the second"}


def test_an_export_does_not_take_another_threads_temp_file_for_a_leftover(tmp_path, photos, model):
    write_photos(photos, 2)
    index, out = Index(tmp_path / "index"), tmp_path / "out.npz"
    index.build(photos, model=model)
    begun, exported = threading.Event(), threading.Event()

    def write_slowly():
        with atomic_write(out) as file:
            begun.set()
            exported.wait()
            file.write(b"the later one")

    with ThreadPoolExecutor() as threads:
        slow = threads.submit(write_slowly)
        begun.wait()
        try:
            index.export(out)
            with np.load(out) as arrays:
                assert len(arrays["paths"]) == 2
        finally:
            exported.set()
        slow.result()
    assert out.read_bytes() == b"the later one"
