"""What the server sends: JSON, errors, and files that a browser may keep."""

import json

from blake3 import blake3
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from indexer.errors import IndexerError
from indexer.results import json_form

_STATUS_OF_ERROR = {"usage": 400, "path": 404}
_CODE_OF_STATUS = {404: "path", 413: "too-large"}


def as_json(value: object, status: int = 200) -> Response:
    """ASCII, so that bytes which are not UTF-8 travel as `os.fsdecode` gives them."""
    return Response(json.dumps(value, default=json_form), status, media_type="application/json")


def revalidated(request: Request, content: bytes, media_type: str) -> Response:
    """The browser asks before it reuses this, so it never shows what has since changed or gone."""
    headers = {"ETag": f'"{blake3(content).hexdigest(12)}"', "Cache-Control": "private, no-cache"}
    if request.headers.get("if-none-match") == headers["ETag"]:
        return Response(status_code=304, headers=headers)
    return Response(content, headers=headers, media_type=media_type)


async def failure(_request: Request, error: Exception) -> Response:
    if isinstance(error, IndexerError):
        code, message, status = error.code, str(error), _STATUS_OF_ERROR.get(error.code, 503)
    elif isinstance(error, HTTPException):
        code, message = _CODE_OF_STATUS.get(error.status_code, "usage"), error.detail
        status = error.status_code
    else:
        code, message, status = "stopped", "The request was given up. Send it again.", 503
    return as_json({"error": code, "message": message}, status)
