"""The words in a picture, by rapidocr's models. It runs in a decoder that does nothing else.

Finding text costs the same whether there is any or not, and most photos have none. So a small copy is
looked at first, and only a picture in which that finds something is drawn large and read.
"""

import functools
import importlib.util
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from indexer.report.units import MB

if TYPE_CHECKING:
    from PIL.Image import Image

    from indexer.decode import Picture

VERSION = 2  # Raise it when reading improves: the next build then reads every picture again.
DECODER_BYTES = 1300 * MB  # The libraries, their models, and what the largest piece takes, which they keep.
INSTALL = 'pip install ".[ocr]", in the folder of its source'
LONGEST_TEXT = 100_000

_GLANCE_SIDE, _GLANCE_KERNELS = 448, 1000
_THICK = 48
_FLAT = 0.4  # Of its pixels have one shade.
_LONGEST_SIDE, _MOST_PIXELS = 2000, 2_400_000  # Of one piece.
_LONG = 2.5  # A picture this many times as long as it is wide is read in pieces.
_LONG_WIDTH, _LONG_PIXELS, _OVERLAP = 1200, 50_000_000, 120
_MODELS = {
    "Det": "PP-OCRv6_det_small.onnx",
    "Cls": "ch_ppocr_mobile_v2.0_cls_mobile.onnx",
    "Rec": "PP-OCRv6_rec_small.onnx",
}
# Settings that find the boxes of text in a picture at the size that it has, and read none.
_ONLY_FIND: dict[str, object] = {
    "Global.use_cls": False,
    "Global.use_rec": False,
    "Global.use_preprocess_img": False,
    "Global.use_vertical_padding": False,
    "Det.limit_type": "max",
    "Det.limit_side_len": _LONGEST_SIDE,
}


def is_installed() -> bool:
    return importlib.util.find_spec("rapidocr") is not None


def engine(more: dict[str, object] | None = None) -> Any:
    """Given the paths of the models in its wheel, it downloads nothing."""
    import logging

    import rapidocr

    settings: dict[str, object] = {"EngineConfig.openvino.inference_num_threads": 1}
    for part, name in _MODELS.items():
        settings[f"{part}.engine_type"] = rapidocr.EngineType.OPENVINO
        settings[f"{part}.model_path"] = str(Path(rapidocr.__file__).with_name("models") / name)
    made = rapidocr.RapidOCR(params=settings | {"Global.log_level": "critical"} | (more or {}))
    logging.getLogger("RapidOCR").disabled = True
    return made


def side_to_draw(width: int, height: int) -> int:
    short, long = sorted((width, height))
    if long >= _LONG * short:
        return int(long * min(1, _LONG_WIDTH / short, math.sqrt(_LONG_PIXELS / (long * short))))
    return int(min(_LONGEST_SIDE, math.sqrt(_MOST_PIXELS * long / short)))


def cost_of(picture: "Picture") -> int:
    return picture.preview_cost(side_to_draw(picture.width, picture.height))


class TextReader:
    def __init__(self) -> None:
        cores = _Core(_GLANCE_KERNELS), _Core(0)
        import cv2
        from PIL import Image, ImageDraw
        from rapidocr.inference_engine.openvino import main as runtime

        cv2.setNumThreads(0)
        self._glance, self._read = engine(_ONLY_FIND), engine()
        self._classify, self._read.cls_and_rotate = self._read.cls_and_rotate, self._upright
        probe = Image.new("RGB", (320, 160), "white")
        ImageDraw.Draw(probe).text((20, 50), "probe", "black", font_size=48)
        # Each engine loads its models now, so a broken installation fails before a file can be blamed.
        for core, made in zip(cores, (self._glance, self._read), strict=True):
            runtime.Core = lambda core=core: core
            if not len(_boxes(made(_blue_first(probe)))):
                raise RuntimeError("rapidocr does not read a known picture")

    def read(self, picture: "Picture", renew: Callable[[], None], *, is_screenshot: bool) -> str:
        """Line by line, from the top. `renew` is called before each piece, to start its deadline."""
        is_long = max(picture.width, picture.height) >= _LONG * min(picture.width, picture.height)
        is_tall = is_long and picture.height > picture.width
        if not (is_screenshot or is_tall):
            # A panorama keeps the height that a photo would have.
            stretch = min(3, picture.width / picture.height / 1.5) if is_long else 1
            if not self._may_have_text(picture.drawn(int(_GLANCE_SIDE * stretch))):
                return ""
        whole = picture.drawn(side_to_draw(picture.width, picture.height))
        lines = self._lines_in_pieces(whole, renew) if is_long else (text for text, _ in self._lines(whole))
        return "\n".join(lines)[:LONGEST_TEXT]

    def _may_have_text(self, image: "Image") -> bool:
        """A drawing or a screen may have letters that are too small for a glance."""
        if max(image.convert("L").histogram()) > _FLAT * image.width * image.height:
            return True
        # In a few sizes only, since each new one costs OpenVINO as much as a picture does.
        pixels = _blue_first(image.crop((0, 0, -(-image.width // 64) * 64, -(-image.height // 64) * 64)))
        return any(self._may_be_text(pixels, box) for box in _boxes(self._glance(pixels)))

    def _may_be_text(self, pixels: Any, box: Any) -> bool:
        """A thick box is mostly an animal or a loaf. If it is text, it is large enough to read as it is."""
        from rapidocr.utils.process_img import get_rotate_crop_image

        if min(math.dist(box[0], box[1]), math.dist(box[0], box[3])) <= _THICK:
            return True
        found = self._read.recognize_txt([get_rotate_crop_image(pixels, box.astype("float32"))])
        return len(found.txts[0].strip()) > 1

    def _upright(self, lines: list[Any]) -> tuple[list[Any], Any]:
        """The classifier turns many a long, upright line over, so each that it turns is read both ways."""
        turned, verdicts = self._classify(lines)
        for number, (line, other) in enumerate(zip(lines, turned, strict=True)):
            if (line != other).any():
                as_it_is, turned_over = self._read.recognize_txt([line, other]).scores
                turned[number] = other if turned_over > as_it_is else line
        return turned, verdicts

    def _lines(self, image: "Image") -> Iterator[tuple[str, tuple[float, float]]]:
        """Each with its middle."""
        if min(image.size) < 8:
            return
        found = self._read(_blue_first(image))
        for text, box in zip(getattr(found, "txts", None) or (), _boxes(found), strict=False):
            yield text, tuple(box.mean(axis=0))

    def _lines_in_pieces(self, image: "Image", renew: Callable[[], None]) -> Iterator[str]:
        """Pieces overlap. Of a tall picture, each line counts in the piece in which it is whole."""
        axis = int(image.height > image.width)
        length, across = image.size[axis], image.size[1 - axis]
        size = max(2 * across, 6 * _OVERLAP) if across < 736 else min(_LONGEST_SIDE, _MOST_PIXELS // across)
        for start in range(0, max(1, length - 2 * _OVERLAP), size - 2 * _OVERLAP):
            renew()
            stop = min(length, start + size)
            piece = image.crop((0, start, across, stop) if axis else (start, 0, stop, across))
            low, high = _OVERLAP if start else 0, stop - start - (_OVERLAP if stop < length else 0)
            yield from (text for text, middle in self._lines(piece) if not axis or low <= middle[1] < high)


class _Core:
    """What rapidocr gets for a core of its own: the process's one, with a setting that it has no name for.

    OpenVINO would keep its kernels for every size that it has met: over 100 MB for each size of picture.
    """

    def __init__(self, kernels: int) -> None:
        from indexer.encode.openvino_graph import core

        options = {
            "INFERENCE_NUM_THREADS": 1,
            "ENABLE_CPU_PINNING": False,
            "CPU_RUNTIME_CACHE_CAPACITY": kernels,
        }
        self.read_model = core.read_model
        self.compile_model = functools.partial(core.compile_model, config=options)
        self.set_property = lambda *_: None


def _boxes(found: Any) -> Any:
    return () if getattr(found, "boxes", None) is None else found.boxes


def _blue_first(image: "Image") -> Any:
    import numpy as np

    return np.frombuffer(image.tobytes("raw", "BGR"), np.uint8).reshape(image.height, image.width, 3)
