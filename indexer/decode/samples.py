"""Small pictures that we make ourselves."""

import io

from indexer.frame import Frame

_SKETCH_SIZE = (16, 16)


def sketch(pixels: bytes, frame: Frame) -> bytes:
    """A 16×16 grey version of a model's input, which tells near duplicates from look-alikes."""
    from PIL import Image

    grey = Image.frombytes("RGB", (frame.width, frame.height), pixels).convert("L")
    if frame.width % 16 == frame.height % 16 == 0:
        return grey.reduce((frame.width // 16, frame.height // 16)).tobytes()
    return grey.resize(_SKETCH_SIZE, Image.Resampling.BOX).tobytes()


def probe_picture() -> bytes:
    """A small JPEG that is known to be good."""
    from PIL import Image

    ramp = Image.linear_gradient("L")
    encoded = io.BytesIO()
    Image.merge("RGB", (ramp, Image.radial_gradient("L"), ramp.rotate(90))).save(encoded, "JPEG")
    return encoded.getvalue()
