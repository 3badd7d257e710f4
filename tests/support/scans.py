"""The real scanner and recorder, in this process. Nothing is decoded."""

import contextlib
import os
from types import SimpleNamespace
from unittest.mock import Mock

from indexer.disk.paths import folder_key
from indexer.indexing.scanner import messages
from indexer.indexing.scanner.recorder import Recorder
from indexer.indexing.scanner.scanner import scan_roots
from indexer.report.options import BuildOptions
from indexer.store import database, roots
from indexer.store.writer import open_writer
from indexer.workers.loop import Loop


class Scans:
    def __init__(self, writer, loop):
        self._writer, self.db = writer, writer.db
        request = SimpleNamespace(options=BuildOptions(), folders=[], listed=b"")
        self._recorder = Recorder(writer, loop, Mock(), lambda: None, request)

    def register(self, *folders):
        for folder in folders:
            roots.register(self.db, folder_key(folder))
        return self()

    def __call__(self, changed=None, *, only=None):
        """Returns the differences that it found. With `only`, the rest is lost, as in a kill."""
        self.db.commit()
        sent, paths = [], None if changed is None else frozenset(map(os.fsencode, changed))
        order = messages.ScanOrder("", frozenset(root.id for root in roots.listed(self.db)), [], False, paths)
        with contextlib.closing(database.connect(self._writer.folder)) as reader:
            scan_roots(sent.append, reader, order)
        for message in sent:
            if only is None or isinstance(message, only):
                self._recorder._heard(message)
        self.db.commit()
        routine = [messages.Write(roots.set_online, (root_id,)) for root_id in order.root_ids]
        return [found for found in sent if not (isinstance(found, messages.Scanning) or found in routine)]


@contextlib.contextmanager
def scanning(index):
    with open_writer(index, create=True) as writer, contextlib.closing(Loop()) as loop:
        writer.db.execute("PRAGMA synchronous = OFF")
        yield Scans(writer, loop)
