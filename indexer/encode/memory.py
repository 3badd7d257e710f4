"""How much host memory an encoder process needs."""

from indexer.encode.catalog import Model
from indexer.units import MB


def encoder_memory(model: Model, device: str, *, full_quality: bool, threads: int) -> int:
    """An upper estimate of peak RSS, loading and the precision check included."""
    if not device.startswith("cpu"):
        return 3000 * MB + 2 * model.image_weight_bytes
    base = 1000 * MB if model.image_kind == "torch" else 200 * MB
    return base + 2 * model.image_weight_bytes + threads * 8 * 6 * model.image_activation_bytes
