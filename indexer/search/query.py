"""What the caller asked for, checked before anything is loaded."""

import io
import math
import numbers
import os
import re
from collections.abc import Iterable, Iterator
from typing import Any, Literal, NamedTuple, cast, get_args

from indexer.disk import paths
from indexer.disk.paths import require_no_url
from indexer.report.errors import UsageError
from indexer.report.messages import Message, Option
from indexer.report.results import Hit

MOST_TERMS = 1000
LONGEST_TEXT = 10_000
_MOST_HITS = 1 << 40
_WEIGHTED = re.compile(r"(.*)::\s*([+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)\s*", re.DOTALL)
_TIMED = re.compile(r"(.+) (?:([0-9]{1,4}):)?([0-9]{1,4}):([0-5][0-9])", re.DOTALL)
_LONGEST_VIDEO = 10**9


Sort = Literal["score", "date", "sharpness"]


class Term(NamedTuple):
    """`value` is a text; a picture's absolute path or its file's bytes; an indexed file's id; or a vector."""

    kind: Literal["text", "picture", "id", "vector"]
    value: Any
    weight: float = 1.0
    at_ms: int | None = None  # In a video. Without it, all its moments count.

    @property
    def is_path(self) -> bool:
        return self.kind == "picture" and isinstance(self.value, str)


class Options(NamedTuple):
    """Which of the hits are wanted, and in what order."""

    page: slice
    min_score: float
    sort: Sort
    only_matches: bool
    stack: bool
    exact: bool


def terms(
    text: object,
    add: object,
    not_: object,
    like: object,
    like_id: object,
    at: object = None,
    vector: object = None,
) -> list[Term]:
    found = [
        *(_text(value, 1) for value in (*several(text), *several(add))),
        *(_text(value, -1) for value in several(not_)),
        *(_picture(value) for value in several(like)),
        *(Term("id", whole_number(value, "like_id")) for value in several(like_id)),
        *([] if vector is None else [_vector(vector)]),
    ]
    if (at_ms := milliseconds(at)) is not None:
        if all(term.kind in ("text", "vector") for term in found):
            raise UsageError("at is a time in the video that like or like_id names. Give one of those too.")
        found = [term._replace(at_ms=at_ms) for term in found]
    if len(found) > MOST_TERMS:
        raise UsageError(f"The query has {len(found):,} terms. Use at most {MOST_TERMS:,}.")
    return found


def one_term_each(queries: Iterable[object]) -> Iterator[Term]:
    """Each is a text, a vector, or a picture as anything but a str."""
    for number, query in enumerate(queries, 1):
        is_vector = isinstance(query, list | tuple) or hasattr(query, "__array__")
        try:
            term = _text(query, 1) if isinstance(query, str) else (_vector if is_vector else _picture)(query)
            if not term.weight:
                raise UsageError("Its weight is zero. Drop the ::0 at its end.")
        except UsageError as error:
            start = f" ({query[:60]!r})" if isinstance(query, str) else ""
            raise UsageError(f"Query {number:,}{start}: {error}") from None
        yield term


def to_embed(texts: object, images: object) -> list[Term]:
    """They are taken as they stand: a caption may end in ::2."""
    if (texts is None) == (images is None):
        raise UsageError("Give embed either texts= or images=.")
    if images is None:
        return [_text(text, 1, is_weighted=False) for text in several(texts)]
    return [
        Term("picture", absolute(image, "images")) if isinstance(image, str) else _picture(image)
        for image in several(images)
    ]


def several(value: object) -> list[Any]:
    """Takes None, one value or an iterable of them."""
    if value is None:
        return []
    is_one = isinstance(value, str | bytes | bytearray | memoryview | io.IOBase)
    return list(value) if isinstance(value, Iterable) and not is_one else [value]


def split_weight(term: str) -> tuple[str, float]:
    """`cat::2` is cat, twice. `std::vector` is just text."""
    if not (match := _WEIGHTED.fullmatch(term)):
        return term, 1.0
    if abs(weight := float(match[2])) > 1e6:
        raise UsageError(f"The weight of {match[1]!r} is too large. Use at most a million.")
    return match[1], weight


def _text(value: object, sign: int, *, is_weighted: bool = True) -> Term:
    if not isinstance(value, str):
        raise UsageError(f"A text must be a str, not {type(value).__name__}. Give pictures as like=.")
    if len(value) > LONGEST_TEXT:
        raise UsageError(f"The text is over {LONGEST_TEXT:,} characters long. Use a sentence or two.")
    text, weight = split_weight(value) if is_weighted else (value, 1.0)
    if not text.strip():
        raise UsageError('The query is empty. Say what to look for, such as "a dog on a beach".')
    return Term("text", re.sub("[\ud800-\udfff]", "\ufffd", text), sign * weight)


def milliseconds(seconds: object) -> int | None:
    if seconds is None:
        return None
    if not isinstance(seconds, numbers.Real) or not 0 <= float(seconds) < _LONGEST_VIDEO:
        raise UsageError(f"at must be a time in seconds, such as 134.5, not {seconds!r}.")
    return round(float(seconds) * 1000)


def _vector(value: object) -> Term:
    import numpy as np

    try:
        given = np.asarray(value, np.float64)
    except (TypeError, ValueError, RuntimeError) as error:
        raise UsageError(f"A vector must be an array of numbers on the CPU ({error}).") from None
    if not given.ndim or given.size != given.shape[-1]:
        raise UsageError(
            f"This has the shape {given.shape}, and is not one vector. Give several to search_many."
        )
    if not 0 < (length := np.linalg.norm(given)) < math.inf:
        raise UsageError("The vector is zero or not finite, so it has no direction. Give one from embed.")
    return Term("vector", given.ravel() / length)


def _picture(value: object) -> Term:
    if isinstance(value, Hit):
        return Term("id", value.id, at_ms=milliseconds(value.at))
    if isinstance(value, bytes | bytearray | memoryview):
        return Term("picture", bytes(value))
    if isinstance(value, str):
        name, weight = split_weight(value)
        if name != value and os.path.lexists(value):  # A file whose own name looks weighted.
            name, weight = value, 1.0
        if (timed := _TIMED.fullmatch(name)) and not os.path.lexists(name):  # As a hit is printed.
            hours, minutes, seconds = map(int, timed.groups("0")[1:])
            at_ms = ((hours * 60 + minutes) * 60 + seconds) * 1000
            return Term("picture", absolute(timed[1], "--like"), weight, at_ms)
        return Term("picture", absolute(name, "--like"), weight)
    if isinstance(value, os.PathLike):
        return Term("picture", absolute(value, "--like"))
    return Term("picture", _file_of_image(value))


def _file_of_image(image: object) -> bytes:
    """As a file, so that transparency, depth and colour profile are treated as they are in a build."""
    from PIL import Image, ImageOps

    if not isinstance(image, Image.Image):
        raise UsageError(
            f"like= takes a path, a file's bytes, a PIL image or a hit, not {type(image).__name__}."
        )
    file = io.BytesIO()
    try:
        upright = ImageOps.exif_transpose(image)
        if upright.mode not in ("1", "L", "LA", "P", "RGB", "RGBA", "I;16", "I", "F", "CMYK", "LAB"):
            upright = upright.convert("RGBA")
        if upright.mode in ("I", "F", "CMYK", "LAB"):
            upright.save(file, "TIFF")
        else:
            upright.save(file, "PNG", compress_level=0)
    except (OSError, ValueError, SystemError) as error:
        raise UsageError(f"The PIL image cannot be read ({error}). Give one that is loaded.") from error
    return file.getvalue()


def absolute(path: object, option: str) -> str:
    name = os.fsdecode(path) if isinstance(path, str | bytes | os.PathLike) else ""
    try:
        if not name or b"\0" in os.fsencode(name):
            raise ValueError(name)
    except ValueError:
        raise UsageError(f"{option} needs a path, and {path!r} is not one.") from None
    return os.fsdecode(paths.absolute(os.fsencode(name)))


def to_write(path: object, option: str) -> str:
    name = absolute(path, option)
    require_no_url(os.fsdecode(cast(str, path)), option)
    return name


def whole_number(value: object, option: str, least: int | None = None) -> int:
    if not isinstance(value, numbers.Integral) or (least is not None and int(value) < least):
        wanted = "a whole number" + ("" if least is None else f" of at least {least}")
        raise UsageError(f"{option} must be {wanted}, not {value!r}.")
    return int(value)


def count(top: object) -> int:
    return min(whole_number(top, "--top", 1), _MOST_HITS)


def options(
    top: object,
    offset: object = 0,
    min_score: object = None,
    sort: object = "score",
    matches: bool = False,
    stack: bool = False,
    exact: bool = False,
) -> Options:
    if sort not in get_args(Sort):
        raise UsageError(f"There is no order called {sort!r}. Sort by score, date or sharpness.")
    start = min(whole_number(offset, "offset", 0), _MOST_HITS)
    page = slice(start, start + count(top))
    return Options(page, lowest_score(min_score), cast(Sort, sort), matches, stack, exact)


def lowest_score(value: object) -> float:
    if value is None:
        return -math.inf
    if not isinstance(value, numbers.Real) or not -1 <= float(value) <= 1:
        raise UsageError(
            Message(
                Option("--min-score"), f" is a cosine, so it must lie between -1 and 1, not at {value!r}."
            )
        )
    return float(value)
