"""Models in the layout of `transformers`. A family is a module and a row.

Its module describes a model as one of open_clip's, and renames the tensors to match. From there on it is
converted and run like any other. A config leaves out the values that equal its class's defaults.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from indexer.encode.weights import Array
from indexer.models.families import clip, dinov2, siglip
from indexer.models.model_files import JsonObject


class Family(NamedTuple):
    title: str
    processor: JsonObject  # The defaults of its image processor.
    architecture: Callable[[JsonObject, list[int]], JsonObject]  # From the config, and the input's size.
    tensors: Callable[[Mapping[str, Array], JsonObject], dict[str, Any]]  # For that architecture.


FAMILIES = {  # By the config's `model_type`.
    "clip": Family("CLIP", clip.PROCESSOR, clip.architecture, clip.tensors),
    "siglip": Family(
        "SigLIP, SigLIP 2 at a fixed size", siglip.PROCESSOR, siglip.architecture, siglip.tensors
    ),
    "dinov2": Family("DINOv2", dinov2.PROCESSOR, dinov2.architecture, dinov2.tensors),
}
