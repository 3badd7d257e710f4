"""A model's own files, whatever their layout, and the fingerprint that they give."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from blake3 import blake3

from indexer.disk.files import hashed
from indexer.encode.failures import summary
from indexer.report.errors import ModelError

JsonObject = dict[str, Any]


class RefusedError(ModelError):
    """The hub answered, and said no. A time-out or a server's error is not a refusal."""

    status = 404
    is_absent = False  # The repository is there, and the file is not.


@contextlib.contextmanager
def reading(path: Path, kind: str, remedy: str = "Get the file again") -> Iterator[JsonObject]:
    """A JSON file. A key that the block misses, or a value of the wrong type, is the file's fault too."""
    try:
        yield dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        cause = f"it has no {error.args[0]}" if isinstance(error, KeyError) else summary(error)
        raise ModelError(f"{path} cannot be read as {kind} ({cause}). {remedy}.") from error


@dataclass(frozen=True)
class ModelFiles:
    weights: Path
    architecture: JsonObject  # open_clip's `model_cfg`.
    preprocessing: JsonObject
    tokenizer_files: tuple[Path, ...]  # Only for a tokenizer from the transformers family.
    folder: Path | None = None  # A local model's folder, whose files may change.
    config_files: tuple[Path, ...] = ()
    family: str | None = None  # A key of `FAMILIES`, for the layout of transformers.
    shards: tuple[Path, ...] = ()  # Where `weights` only lists the files that hold them.
    revisions: str = ""  # As `Hub` gives them.

    def watched_files(self) -> list[Path]:
        return [self.weights, *self.shards, *self.config_files, *self.tokenizer_files] if self.folder else []

    def fingerprint(self) -> str:
        digest = blake3(json.dumps([self.architecture, self.preprocessing], sort_keys=True).encode())
        for path in (self.weights, *self.shards, *self.tokenizer_files):
            try:
                with path.open("rb") as file:
                    hashed(file, digest)
            except OSError as error:
                raise ModelError(f"{path} cannot be read ({summary(error)}). Check the file.") from error
        return digest.hexdigest(16)
