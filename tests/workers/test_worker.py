import subprocess
import sys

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
