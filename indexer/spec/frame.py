"""The picture that a model takes: the one thing that decoders and encoders agree on."""

from typing import Literal, NamedTuple


class Frame(NamedTuple):
    """Pixels travel as `height × width × 3` bytes of sRGB, row by row."""

    width: int
    height: int
    resize_mode: Literal["shortest", "squash", "longest"] = "shortest"
    interpolation: Literal["bicubic", "bilinear"] = "bicubic"
    fill: int = 0  # The grey level that `longest` pads with.
    crop: float = 1.0  # The part of each side that is kept, of what `resize_mode` alone would keep.
    rounds_down: bool = False  # Where a crop starts: as in transformers, and not to even as in torchvision.

    @property
    def byte_count(self) -> int:
        return self.width * self.height * 3
