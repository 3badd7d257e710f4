"""The scanner process. It walks the folders, and streams how they differ from the index.

A file is gone only if its folder was listed completely without it, while its anchor still showed
photos and the same drive. Otherwise it is offline, or left as it was.
"""

import contextlib
import os
import sqlite3
import time
from collections.abc import Callable
from pathlib import Path

from indexer.disk.paths import LIST_ROOT, is_url
from indexer.indexing.scanner import messages, other_roots
from indexer.indexing.scanner.anchors import Aliases
from indexer.indexing.scanner.drives import Drives
from indexer.indexing.scanner.scan import Scan
from indexer.indexing.scanner.scope import Scope
from indexer.indexing.scanner.walk import Walk
from indexer.report.errors import IndexerError
from indexer.sources import is_archive
from indexer.store import database
from indexer.workers.channel import Channel
from indexer.workers.worker import serve


def scan_roots(
    send: Callable[[object], None], db: sqlite3.Connection, order: messages.ScanOrder
) -> messages.Finished:
    start, scope = time.perf_counter(), None if order.changed is None else Scope(order.changed)
    with contextlib.closing(Scan(send, db, order)) as scan:
        aliases, drives = Aliases(scan), Drives(scan)
        for path, root in scan.roots.items():
            if path == LIST_ROOT or root.id not in order.root_ids or (scope and not scope.touches(path)):
                continue
            scan.left_alone.clear()
            scan.now_at(path)
            if is_url(path) or (is_archive(path) and (path in order.unresponsive or not os.path.isdir(path))):
                other_roots.scan_whole(scan, drives, root)
            else:
                Walk(scan, drives, aliases, root, scope).run()
        if LIST_ROOT in scan.roots and not drives.has_swapped:  # Else in the next pass.
            other_roots.scan_listed(scan, drives, scope)
    for message in aliases.news_of_other_roots() if scan.seen.new_files else ():
        send(message)
    skipped = scan.skipped_files.commonest_first(), scan.skipped_folders.commonest_first()
    return messages.Finished(*skipped, time.perf_counter() - start)


def main(channel: Channel) -> None:
    while True:
        order: messages.ScanOrder = channel.receive()
        folder, outcome = Path(order.index_folder), object()
        try:
            with database.explained(folder), contextlib.closing(database.connect(folder)) as db:
                outcome = scan_roots(channel.send, db, order)
        except IndexerError as error:
            outcome = error
        channel.send(outcome)


if __name__ == "__main__":
    serve(main)
