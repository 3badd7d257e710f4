"""A request's parameters as plain values, and what is sent back: JSON, errors and files."""

import json
import math
import os
import re
from functools import partial
from urllib.parse import parse_qsl

from blake3 import blake3
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from indexer.report.errors import IndexerError, UsageError
from indexer.report.messages import Command, Message, Option
from indexer.report.results import json_form

_LONGEST_VALUE = 4096
_MOST_VALUES = 32
_STATUS_OF_ERROR = {"usage": 400, "path": 404, "busy": 409}
_CODE_OF_STATUS = {403: "forbidden", 404: "path", 413: "too-large"}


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
        return None if (value := self._only(name)) is None else value.decode(errors="replace")

    def _only(self, name: str) -> bytes | None:
        if len(values := {value for key, value in self._pairs if key == name}) > 1:
            raise UsageError(f"'{name}' was given more than once, and takes one value. Give it once.")
        return next(iter(values), None)

    def listed(self, name: str) -> list[str]:
        """Values with commas between them, in one part or in several."""
        return [value for text in self.texts(name) for value in text.split(",")]

    def paths(self, name: str) -> list[str]:
        values = [value for key, value in self._pairs if key == name]
        if any(b"\0" in value for value in values):
            raise UsageError("A folder's name cannot hold a NUL character. Choose a folder from the list.")
        return list(map(os.fsdecode, values))

    def path(self, name: str) -> str | None:
        return None if self._only(name) is None else self.paths(name)[0]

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


def as_json(value: object, status: int = 200, index: str | None = None) -> Response:
    """ASCII, so that bytes which are not UTF-8 travel as `os.fsdecode` gives them."""
    text = json.dumps(value, default=partial(json_form, index=index))
    return Response(text, status, media_type="application/json")


def parts_of(message: Message) -> list[dict[str, object]]:
    """For the page, which has its own names for the options."""
    return [
        {"text": part}
        | ({"command": part.words} if isinstance(part, Command) else {})
        | ({"option": part.flag} if isinstance(part, Option) else {})
        for part in message.parts
    ]


def revalidated(request: Request, content: bytes, media_type: str) -> Response:
    """The browser asks before it reuses this, so it never shows what has since changed or gone."""
    headers = {"ETag": f'"{blake3(content).hexdigest(12)}"', "Cache-Control": "private, no-cache"}
    if request.headers.get("if-none-match") == headers["ETag"]:
        return Response(status_code=304, headers=headers)
    return Response(content, headers=headers, media_type=media_type)


async def failure(index: str | None, _request: Request, error: Exception) -> Response:
    if isinstance(error, IndexerError):
        code, message, status = (
            error.code,
            error.message.on_index(index),
            _STATUS_OF_ERROR.get(error.code, 503),
        )
    elif isinstance(error, HTTPException):
        code, message = _CODE_OF_STATUS.get(error.status_code, "usage"), Message(error.detail)
        status = error.status_code
    else:
        code, message, status = "stopped", Message("The request was given up. Send it again."), 503
    extra = {"parts": parts_of(message), "missing": getattr(error, "is_missing", False)}
    return as_json({"error": code, "message": message} | extra, status)
