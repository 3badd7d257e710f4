"""No file that is opened for a query or a thumbnail can harm the caller."""

import gc
import io
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import psutil
import pytest
from PIL import Image

from indexer import PathError, ResourceError
from indexer.decode import decoder
from indexer.decode.client import Decoders
from indexer.report.units import MB
from indexer.workers import platform
from indexer.workers.supervised import ChildFailedError, Service
from tests.decode.limited import run_instead_of_reading
from tests.support.faults import Poison, sending, wait_until
from tests.support.pictures import write_photo

pytestmark = pytest.mark.cold


def running():
    children = [child for child in psutil.Process().children() if child.status() != psutil.STATUS_ZOMBIE]
    return {child for child in children if "indexer.decode.decoder" in child.cmdline()}


@pytest.fixture
def photo(photos):
    return str(write_photo(photos / "a.jpg", 1))


@pytest.mark.parametrize(
    ("strike", "words"),
    [(sending(signal.SIGSEGV), "SIGSEGV"), (sending(signal.SIGKILL), "SIGKILL"), (None, "no answer in 1 s")],
)
def test_a_file_that_kills_or_hangs_its_decoder_is_named_and_the_next_is_read(photo, strike, words):
    decoders = Decoders(seconds=30 if strike else 1)
    expected = Decoders().preview(photo, 32)
    wait_until(lambda: succeeds(decoders, photo))  # Started, however slow the machine is.
    with Poison(photo, strike) as poison, pytest.raises(PathError, match=rf"a\.jpg.*{words}"):
        decoders.preview(photo, 32)
    assert poison.fired == (2 if strike else 1)
    assert wait_until(lambda: succeeds(decoders, photo)) == expected


def succeeds(decoders, photo):
    try:
        return decoders.preview(photo, 32)
    except PathError:
        return None


def test_decoders_are_few_stay_warm_are_replaced_and_end_with_their_owner(photo):
    others = running()
    decoders = Decoders()
    with ThreadPoolExecutor(12) as threads:
        list(threads.map(decoders.preview, [photo] * 48, [32] * 48))
    warm = running() - others
    assert 1 <= len(warm) <= decoders.count
    assert decoders.preview(photo, 32)
    assert running() - others == warm
    for process in warm:
        process.kill()
    assert decoders.preview(photo, 32)  # Whether or not they are dead yet.
    wait_until(lambda: not running() & warm)
    del decoders
    gc.collect()
    assert not running() - others


def test_a_large_picture_gets_more_memory_if_the_machine_has_it(photos, monkeypatch):
    path = photos / "large.webp"
    Image.new("RGB", (2400, 2400), "teal").save(path, method=0)
    decoders = Decoders(share=16 * MB)
    assert Image.open(io.BytesIO(decoders.preview(str(path), 2000))).size == (2000, 2000)
    monkeypatch.setattr(platform, "available_memory", lambda: 32 * MB)
    with pytest.raises(PathError, match="needs more than 24M"):
        decoders.preview(str(path), 2000)


def test_a_decoder_that_outgrows_its_memory_is_ended(photo):
    service = Service(decoder.MODULE)
    with pytest.raises(ChildFailedError, match="more than 2M"):
        service.ask(
            decoder.Read(photo, partial(decoder.preview, 32, None, None), 100 * MB), seconds=30, memory=2 * MB
        )
    assert not service.child.is_started


@pytest.mark.parametrize(
    "failure",
    [
        "import mmap; mmap.mmap(-1, 1 << 50, mmap.MAP_PRIVATE)",  # ENOMEM
        "import os; os.write(2, b'what():  std::bad_alloc'); os._exit(134)",
    ],
)
def test_a_decoder_that_is_refused_memory_does_not_blame_the_file(photo, failure):
    with pytest.raises(ResourceError, match=r"not enough memory to read .*a\.jpg.*ulimit -v"):
        Decoders().read(photo, partial(run_instead_of_reading, failure))


def test_what_is_no_picture_is_explained(photos, photo):
    os.mkfifo(photos / "fifo.jpg")
    (photos / "empty.jpg").touch()
    decoders = Decoders()
    for source, words in [
        (str(photos / "absent.jpg"), "no such file"),
        (str(photos / "fifo.jpg"), "not a regular file"),
        (str(photos), "is a folder"),
        (str(photos / "empty.jpg"), "is empty"),
        (b"<html>Not found</html>", "given bytes.*web page"),
        ((photos / "a.jpg").read_bytes()[:200], "JPEG"),
    ]:
        with pytest.raises(PathError, match=words):
            decoders.preview(source, 32)
