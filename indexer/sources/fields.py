"""A sample's captions and labels, from untrusted bytes to plain JSON. It runs in the lister."""

import json
import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

LARGEST = 64 << 10  # Of a .txt, a .cls or a .json, and of one value in a table.
MOST, _LONGEST_NAME, _DEEPEST = 1000, 200, 20
ENDINGS = b".json", b".cls", b".txt"  # Where two give a field of one name, the later wins.
TOO_LARGE = f"larger than {LARGEST >> 10} KB"
_WHOLE_NUMBER = re.compile(r"[-+]?[0-9]{1,18}")


class Fields(NamedTuple):
    """Of one member, or some of those of one row."""

    name: bytes  # As its `Entry` has it.
    text: str  # A JSON object.


class Flaw(NamedTuple):
    """A member, or a table's column, whose fields are left out."""

    name: bytes
    cause: str  # Words that follow "it is".


class ImageColumn(NamedTuple):
    """Which column of a table is to be read for its pictures, or was."""

    name: str = ""
    is_required: bool = False  # Otherwise it only settles a doubt.


ANY_COLUMN = ImageColumn()


def holds_fields(name: bytes) -> bool:
    return name.lower().endswith(ENDINGS)


def of_member(name: bytes, data: bytes) -> Fields | Flaw:
    try:
        text = data.decode("utf-8-sig").strip()
    except UnicodeDecodeError:
        return Flaw(name, "not UTF-8")
    ending = name.rpartition(b".")[2].lower().decode()
    try:
        value: Any = text
        if ending == "json":
            value = json.loads(text)
        elif ending == "cls" and _WHOLE_NUMBER.fullmatch(text):
            value = int(text)
        return Fields(name, as_json(value if isinstance(value, dict) else {ending: value}))
    except json.JSONDecodeError:
        return Flaw(name, "not JSON")
    except (ValueError, RecursionError):
        return Flaw(name, f"beyond the limits of {MOST:,} keys, {_DEEPEST} levels and short names")


def as_json(fields: Mapping[str, Any]) -> str:
    """Strict JSON, which SQLite, Parquet and browsers all read alike. Raises ValueError beyond the limits."""
    if len(fields) > MOST or any(len(name) > _LONGEST_NAME for name in fields):
        raise ValueError("too many names, or too long ones")
    text = json.dumps(_plain(fields, _DEEPEST), ensure_ascii=False, separators=(",", ":"))
    return text.encode(errors="replace").decode()  # JSON can spell half of a surrogate pair.


def _plain(value: Any, levels: int) -> Any:
    if value is None or isinstance(value, str):
        return value
    if isinstance(value, int):
        return value if -1 << 63 <= value < 1 << 63 else str(value)  # A hash, whose digits all count.
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, dict | list) and not levels:
        raise ValueError("too many levels")
    if isinstance(value, dict):
        return {name: _plain(item, levels - 1) for name, item in value.items()}
    if isinstance(value, list):
        return [_plain(item, levels - 1) for item in value]
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


def caption_name(fields: Mapping[str, Any]) -> str | None:
    """The field that is the sample's caption."""
    texts = {name.lower(): name for name, value in fields.items() if isinstance(value, str) and value.strip()}
    return texts.get("txt") or texts.get("caption") or texts.get("text")


def caption(fields: Mapping[str, Any]) -> str | None:
    return fields[name] if (name := caption_name(fields)) else None
