"""The process that asks the system what changes. A child, so that a dead mount hangs nothing else.

It is started anew whenever its picture of the folders may be wrong.
"""

import os
import time
from collections.abc import Callable

from indexer.disk.paths import folder_key
from indexer.indexing.scanner.rules import Rules
from indexer.indexing.watch.areas import Area, Events, Missed, Order, Ready, Unwatched, Working
from indexer.sources import is_archive
from indexer.workers import platform
from indexer.workers.channel import Channel
from indexer.workers.worker import serve

LOOK_SECONDS = 2.0  # Between looks for a drive that has come or gone.


def _events(send: Callable[[object], None]) -> Events:
    if platform.LINUX:
        from indexer.indexing.watch.inotify import Inotify

        return Inotify(send)
    from indexer.indexing.watch.observer import Observer

    return Observer(send)


def _drives(local: list[bytes], around: list[bytes]) -> object:
    """It changes when an anchor comes, goes or is replaced, or something is mounted at or below one."""
    tops, identities = tuple(around), []
    for anchor in local:
        try:
            status = os.stat(anchor)
            identities.append((status.st_dev, status.st_ino))
        except OSError:
            identities.append((0, 0))
    mounts = {os.path.join(point, b""): kind for point, kind in platform.mounts().items()}
    return identities, {
        point: kind
        for point, kind in mounts.items()
        if point.startswith(tops) or any(top.startswith(point) for top in tops)
    }


def main(channel: Channel) -> None:
    order: Order = channel.receive()
    local, real_paths = [], []
    for anchor in order.anchors:
        channel.send(Working())
        if not os.path.isabs(anchor) or is_archive(anchor):
            channel.send(Unwatched(anchor, "only folders report their changes"))
            continue
        real_paths.append(real := anchor if platform.network_file_system(anchor) else folder_key(anchor))
        if kind := platform.network_file_system(real):
            channel.send(Unwatched(anchor, f"it is on a network drive ({kind}), which reports no changes"))
        else:
            local.append(anchor)
    drives, events = _drives(local, real_paths), _events(channel.send)
    for anchor in local:
        root = order.anchors[anchor]
        events.watch(Area(anchor, Rules.for_root(root), order))
    channel.send(Ready())
    while _drives(local, real_paths) == drives:
        until = time.monotonic() + LOOK_SECONDS
        while (left := until - time.monotonic()) > 0:
            events.wait(left)
    channel.send(Missed())
    channel.receive()


if __name__ == "__main__":
    serve(main)
