"""Waiting for what another process does."""

import time


def wait_until(condition, seconds=120):
    """The limit only keeps something broken from hanging."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {condition}"
        time.sleep(0.005)
    return result
