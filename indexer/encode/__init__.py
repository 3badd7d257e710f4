"""Models and runtimes. Importing this costs next to nothing; `image` and `text` hold the encoders.

name → source (an open_clip model's files) → conversion (in the cache) → encoders
"""

from collections.abc import Callable

from indexer.encode.catalog import Model, find_model
from indexer.encode.devices import is_cpu, resolve_devices
from indexer.encode.memory import encoder_memory
from indexer.encode.names import BASIC_MODEL, DEFAULT_MODEL, canonical_name

__all__ = [
    "BASIC_MODEL",
    "DEFAULT_MODEL",
    "Model",
    "canonical_name",
    "encoder_memory",
    "find_model",
    "is_cpu",
    "prepare_model",
    "resolve_devices",
]


def prepare_model(name: str, *, may_fall_back: bool, notify: Callable[[str], None]) -> Model:
    """Downloads and converts a model. It may import torch, so it belongs in a process of its own.

    With `may_fall_back`, a hub that refuses the default model outright gives `basic` instead.
    """
    from indexer.encode.prepare import prepare

    return prepare(canonical_name(name), may_fall_back=may_fall_back, notify=notify)
