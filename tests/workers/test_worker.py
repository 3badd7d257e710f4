import subprocess
import sys

from tests.support.pictures import write_photos

FORKING = """
import os, signal, threading
from indexer.workers.worker import Worker

def start_from_a_thread():
    thread = threading.Thread(target=lambda: print(Worker("this").end(patience=60).exit_code, flush=True))
    thread.start()
    thread.join()

start_from_a_thread()
if os.fork():
    os.wait()
else:
    signal.alarm(60)
    start_from_a_thread()
"""


def test_a_thread_can_start_a_worker_after_a_fork():
    assert subprocess.check_output([sys.executable, "-c", FORKING], text=True).split() == ["0", "0"]


OUTLIVING = """
import json, os, sys, threading, urllib.request
from indexer import Index
from indexer.search import scoring

scoring.EXACT_UP_TO = scoring.NARROW = 0  # As in a large index.

def ask_the_page(address):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        opener.open(address)
        print(len(json.load(opener.open(address.replace("/?", "/v1/search?text=cat&")))["hits"]))
    finally:
        sys.stdout.flush()
        os._exit(0)

def work():
    index = Index(sys.argv[1])
    report = index.build(sys.argv[2], model=sys.argv[3], progress=lambda _: begun.set())
    threading.main_thread().join()
    hits = index.search(like=sys.argv[4], top=3, sheet=sys.argv[5])
    print(report.encoded, index.build().encoded, len(hits), len(index.duplicates()))
    index.serve(port=0, ready=lambda address: threading.Thread(target=ask_the_page, args=[address]).start())

begun = threading.Event()
threading.Thread(target=work).start()
begun.wait()
"""


def test_every_call_in_a_thread_outlives_the_main_thread(tmp_path, photos, model):
    paths = write_photos(photos, 5)
    command = [
        sys.executable,
        "-c",
        OUTLIVING,
        tmp_path / "index",
        photos,
        model,
        paths[0],
        tmp_path / "sheet.jpg",
    ]
    assert subprocess.check_output(command, text=True).split() == ["5", "0", "3", "0", "5"]
    assert (tmp_path / "sheet.jpg").stat().st_size
