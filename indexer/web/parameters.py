"""A request's query string, as plain values. What they mean is for the `Index` to judge."""

import math
import os
import re
from urllib.parse import parse_qsl

from indexer.errors import UsageError

_LONGEST_VALUE = 4096
_MOST_VALUES = 32


class Parameters:
    """Blank values count as absent. Latin-1 keeps each byte, for folder names that are not UTF-8."""

    def __init__(self, query_string: bytes) -> None:
        pairs = parse_qsl(query_string.decode("latin-1"), encoding="latin-1")
        self._pairs = [(name, value.encode("latin-1")) for name, value in pairs if value.strip(" ")]
        if len(pairs) > _MOST_VALUES or any(len(value) > _LONGEST_VALUE for _, value in pairs):
            raise UsageError(
                f"The query is too long. Keep to {_MOST_VALUES} parts of up to {_LONGEST_VALUE:,} bytes."
            )

    def texts(self, name: str) -> list[str]:
        return [value.decode(errors="replace") for key, value in self._pairs if key == name]

    def text(self, name: str) -> str | None:
        return next(iter(self.texts(name)), None)

    def path(self, name: str) -> str | None:
        value = next((value for key, value in self._pairs if key == name), None)
        if value and b"\0" in value:
            raise UsageError("A folder's name cannot hold a NUL character. Choose a folder from the list.")
        return None if value is None else os.fsdecode(value)

    def whole(self, name: str, least: int, most: int) -> int | None:
        if (text := self.text(name)) is None:
            return None
        if not (re.fullmatch(r"[0-9]{1,19}", text) and least <= int(text) <= most):
            raise UsageError(f"'{name}' cannot be {text!r}. Give a whole number from {least} to {most}.")
        return int(text)

    def number(self, name: str) -> float | None:
        if (text := self.text(name)) is None:
            return None
        try:
            if math.isfinite(value := float(text)):
                return value
        except ValueError:
            pass
        raise UsageError(f"'{name}' cannot be {text!r}. Give a number such as 0.25.")
