"""A picture's cost is enough under a real limit, and too little memory is never called corruption."""

import io
import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from PIL import Image

from indexer import decode
from indexer.decode.errors import classify
from indexer.workers.worker import ONE_THREAD
from tests.decode.pictures import SHARED, WRITERS, needs_shared, photo, saved

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_DATA")

LARGE = """
    jpeg jpeg-progressive png-16-interlaced webp bmp avif heic jxl tiff-jpeg tiff-float tiff-planar psd-16 nef
    jxl-animated tiff-double tiff-planar-tiles-16
"""


def outcomes(task, share, paths):
    command = [sys.executable, Path(__file__).with_name("limited.py"), task, str(share), *paths]
    words = subprocess.run(
        command, env=os.environ | ONE_THREAD, capture_output=True, text=True, check=True
    ).stdout.split()
    return dict(zip((path.name for path in paths), words, strict=True))


def other_than(expected, found):
    return {name: outcome for name, outcome in found.items() if outcome != expected}


@pytest.fixture(scope="module")
def large_files(tmp_path_factory):
    folder, image = tmp_path_factory.mktemp("large"), photo(1900, 1330)
    for name in LARGE.split():
        (folder / name).write_bytes(WRITERS[name](image))
    (folder / "png-panorama").write_bytes(saved(Image.new("RGB", (14_000, 1200)), "PNG", compress_level=1))
    (folder / "png-thread").write_bytes(saved(Image.new("RGBA", (1, 190_000)), "PNG"))
    return sorted(folder.iterdir())


@pytest.mark.parametrize("task", ["default", "full", "preview"])
def test_the_cost_is_enough(large_files, task):
    assert other_than("decoded", outcomes(task, 1, large_files)) == {}


def test_too_little_memory_is_a_memory_error_in_every_library(large_files):
    assert other_than("MemoryError", outcomes("full", 0.4, large_files)) == {}


@pytest.mark.parametrize(
    "words",
    ["vips_tracked: out of memory -- size == 2MB", "Memory allocation error: Unspecified", "std::bad_alloc"],
)
def test_a_failed_allocation_is_recognised_by_its_words(words):
    assert isinstance(classify(RuntimeError(words), "TIFF"), MemoryError)


@pytest.mark.parametrize(
    ("ending", "last_line"),
    [
        ("os._exit(134)", "std::bad_alloc"),
        ("raise OSError(-2)", "MemoryError: std::bad_alloc"),
        ("pass", "before"),
    ],
)
def test_a_silenced_librarys_words_are_kept_only_if_they_are_its_last(ending, last_line):
    script = f"""if True:
        import os
        from indexer.decode.errors import silenced
        os.write(2, b"before\\n")
        with silenced():
            os.write(2, b"std::bad_alloc\\n")
            {ending}
    """
    with tempfile.TemporaryFile("w+") as log:
        subprocess.run([sys.executable, "-c", script], stderr=log, check=False)
        log.seek(0)
        assert log.read().splitlines()[-1] == last_line


@needs_shared
def test_every_real_format_is_decoded_within_its_cost():
    found = [path for folder in ("formats", "raw", "large") for path in (SHARED / folder).rglob("*.*")]
    paths = [path for path in found if path.suffix.lower().encode() in decode.EXTENSIONS]
    assert len(paths) > 30
    assert other_than("decoded", outcomes("default", 1, paths)) == {"ultrahdr.jpg": "CorruptError"}


FAULTS = """
import io, resource, sys
from indexer import decode
from indexer.spec.frame import Frame

frame, jpeg = Frame(224, 224), sys.stdin.buffer.read()
for _ in range(20):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    decode.sketch(decode.inspect(io.BytesIO(jpeg), frame).pixels(), frame)
    print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="It is about glibc's allocator.")
def test_a_run_of_small_photos_reuses_its_pages():
    Image.effect_noise((500, 375), 30).convert("RGB").save(jpeg := io.BytesIO(), "JPEG")
    faults = subprocess.check_output([sys.executable, "-c", FAULTS], input=jpeg.getvalue()).split()
    assert sum(map(int, faults[10:])) < 10 * 20  # One photo's buffers alone are over 500 pages.
