import threading

import pytest

from indexer.workers.threads import Threads
from tests.support.waiting import wait_until


def test_a_pool_keeps_order_and_width_and_leaves_no_thread():
    threads, together, names = Threads(3, "probe"), threading.Barrier(3, timeout=30), set()

    def square(number):
        names.add(threading.current_thread())
        together.wait()
        return number * number

    assert list(threads.map(square, range(9))) == [number * number for number in range(9)]
    wait_until(lambda: not any(thread.is_alive() for thread in names))
    with pytest.raises(ZeroDivisionError):
        threads.submit(divmod, 1, 0).result()


def test_work_beyond_the_width_waits_and_can_be_cancelled():
    threads, go = Threads(1, "probe"), threading.Event()
    first, second = threads.submit(go.wait, 30), threads.submit(int)
    wait_until(first.running)
    threads.cancel_waiting()
    go.set()
    assert first.result()
    assert second.cancelled()


def test_the_caller_does_the_work_where_no_thread_can_start(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert list(Threads(2, "probe").map(abs, [-1, -2, -3])) == [1, 2, 3]
