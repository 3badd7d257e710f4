"""Reading a request's body, and what is sent back: JSON, errors and files."""

import asyncio
import json
import re
from collections.abc import Mapping
from functools import partial

from blake3 import blake3
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from indexer import Command, IndexerError, Message, Option, json_form

PICTURE_BYTES = 100 << 20  # A RAW file fits.
BODY_BYTES = 140 << 20  # Such a file in base64.
_SILENCE_SECONDS = 30
_STATUS_OF_ERROR = {"usage": 400, "path": 404, "busy": 409}
_CODE_OF_STATUS = {401: "token", 403: "forbidden", 404: "path", 413: "too-large"}
_OF_THE_ROUTER = {
    "Not Found": "There is no such route. /v1/openapi.json lists them.",
    "Method Not Allowed": "This route does not take that method. /v1/openapi.json says which it does.",
}
_FLAG = re.compile(r"(?<!\S)--[a-z-]+")


def check_size(size: int) -> None:
    if size > BODY_BYTES:
        raise HTTPException(
            413, f"The body is over {BODY_BYTES >> 20} MB. Send fewer pictures, or smaller ones."
        )


async def body_of(request: Request) -> bytes:
    body, stream = bytearray(), request.stream()
    try:
        while piece := await asyncio.wait_for(anext(stream), _SILENCE_SECONDS):
            check_size(len(body) + len(piece))  # A chunked request states no length.
            body += piece
    except TimeoutError:
        raise HTTPException(408, "The request stalled. Send it again.") from None
    return bytes(body)


def is_the_pages(request: Request) -> bool:
    """No form can send a header. Another site's script needs leave to, and never gets it."""
    return "x-indexer" in request.headers


def as_json(request: Request, value: object, index: str | None, status: int = 200) -> Response:
    """ASCII, so that bytes which are not UTF-8 travel as `os.fsdecode` gives them.

    The page also gets the notices in parts, as it has its own ways for some commands.
    """
    if is_the_pages(request) and hasattr(value, "notices") and not isinstance(value, list):
        parts = [_parts(Message(notice).on_index(index)) for notice in value.notices]
        value = json_form(value, index) | {"notice_parts": parts}  # type: ignore[operator]
    return Response(
        json.dumps(value, default=partial(json_form, index=index)), status, None, "application/json"
    )


def _parts(message: Message) -> list[dict[str, object]]:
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


def _with_names(message: Message, names: Mapping[str, str]) -> Message:
    def named(flag: re.Match[str]) -> str:
        return repr(names[flag[0]]) if flag[0] in names else flag[0]

    return Message(*(part if isinstance(part, Command) else _FLAG.sub(named, part) for part in message.parts))


async def failure(
    index: str | None, names: Mapping[str, str], request: Request, error: Exception
) -> Response:
    """`names` has what a request calls each of the command line's flags."""
    if isinstance(error, IndexerError):
        code, message, status = (
            error.code,
            error.message.on_index(index),
            _STATUS_OF_ERROR.get(error.code, 503),
        )
    elif isinstance(error, HTTPException):
        code, status = _CODE_OF_STATUS.get(error.status_code, "usage"), error.status_code
        message = Message(_OF_THE_ROUTER.get(error.detail, error.detail))
    else:
        code, message, status = "stopped", Message("The request was given up. Send it again."), 503
    answer: dict[str, object] = {"error": code, "message": _with_names(message, names)}
    if is_the_pages(request):
        answer |= {
            "message": message,
            "parts": _parts(message),
            "missing": getattr(error, "is_missing", False),
        }
    response = as_json(request, answer, index, status)
    response.headers.update(getattr(error, "headers", None) or {})
    return response
