"""The process that encodes many texts on a GPU. It gets a conversion's folder and a device, then batches."""

from typing import Any

import open_clip
import torch

from indexer.encode.conversion import TEXT_WEIGHTS, read_manifest
from indexer.encode.tokenizer import open_tokenizer
from indexer.encode.torch_towers import create_empty_model, load_weights
from indexer.encode.weights import Weights
from indexer.workers.channel import Channel
from indexer.workers.worker import serve

_BATCH = 256


def main(channel: Channel) -> None:
    folder, device = channel.receive()
    torch.set_grad_enabled(False)
    model, settings = create_empty_model(folder), read_manifest(folder)["text"]
    model.visual = None
    load_weights(model, Weights(folder / TEXT_WEIGHTS))
    model.to(device)
    tokenize: Any
    if "tokenizer" in settings:
        one = open_tokenizer(folder, settings["tokenizer"])
        tokenize = lambda texts: torch.tensor(list(map(one, texts)))  # noqa: E731
    else:
        tokenize = open_clip.get_tokenizer(f"local-dir:{folder}")
    while True:
        batches = tokenize(channel.receive()).split(_BATCH)
        channel.send(torch.cat([model.encode_text(batch.to(device)) for batch in batches]).cpu().numpy())


if __name__ == "__main__":
    serve(main)
