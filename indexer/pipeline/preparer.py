"""The process that downloads and converts a model, so that no other has to import open_clip."""

from indexer.encode import prepare_model
from indexer.errors import IndexerError
from indexer.pipeline.events import Notice
from indexer.workers import child
from indexer.workers.channel import Channel


def main(channel: Channel) -> None:
    name, may_fall_back = channel.receive()
    try:
        channel.send(
            prepare_model(name, may_fall_back=may_fall_back, notify=lambda text: channel.send(Notice(text)))
        )
    except IndexerError as error:
        channel.send(error)


if __name__ == "__main__":
    child.run(main, oom_score=500)
