"""The process that tells which commits a model came from, for an index that has not recorded them.

It reads the downloads, and uses no network.
"""

from indexer.models.hub import Hub
from indexer.models.sources import download_files
from indexer.report.errors import IndexerError
from indexer.workers.channel import Channel
from indexer.workers.worker import serve


def main(channel: Channel) -> None:
    name, fingerprint = channel.receive()
    try:
        files = download_files(name, Hub(lambda _: None, offline=True))
        revisions = files.revisions if files.fingerprint() == fingerprint else ""
    except IndexerError:
        revisions = ""
    channel.send(revisions)


if __name__ == "__main__":
    serve(main, oom_score=500)
