"""A folder served as a bucket on loopback, with a delay before each answer.

It knows only listing and ranged reads, so that it costs little of the CPU that a build is being timed on.

    python -m benchmarks.stand_ins.slow_store FOLDER SECONDS
"""

import contextlib
import subprocess
import sys
import time
from collections.abc import Iterator
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

from benchmarks.harness import REPOSITORY, module

_PAGE = 1000


@contextlib.contextmanager
def serving(folder: Path, delay: float) -> Iterator[dict[str, str]]:
    """The environment that reaches it. Each of its subfolders is a bucket."""
    command = [*module("benchmarks.stand_ins.slow_store"), folder, str(delay)]
    with subprocess.Popen(command, cwd=REPOSITORY, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = f"http://127.0.0.1:{int(server.stdout.readline())}"
            yield dict.fromkeys(("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"), address) | {
                **dict.fromkeys(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), "benchmark"),
                **dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1"),
                "AWS_REGION": "us-east-1",
                "AWS_EC2_METADATA_DISABLED": "true",
            }
        finally:
            server.terminate()


class _Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def log_message(self, *_: object) -> None:
        pass

    def do_GET(self) -> None:
        time.sleep(float(sys.argv[2]))
        address = urlsplit(self.path)
        path = Path(sys.argv[1], unquote(address.path).lstrip("/"))
        if address.query:
            self._answer(200, {}, _listing(path, dict(parse_qsl(address.query))))
            return
        status, (first, last) = path.stat(), map(int, self.headers["Range"][6:].split("-"))
        with path.open("rb") as file:
            file.seek(first)
            data = file.read(last + 1 - first)
        span = f"bytes {first}-{first + len(data) - 1}/{status.st_size}"
        when = formatdate(status.st_mtime, usegmt=True)
        self._answer(206, {"Content-Range": span, "Last-Modified": when, "ETag": '"0"'}, data)

    def _answer(self, status: int, headers: dict[str, str], body: bytes) -> None:
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


def _listing(bucket: Path, query: dict[str, str]) -> bytes:
    keys = sorted(path.relative_to(bucket).as_posix() for path in bucket.rglob("*.*"))
    keys = [key for key in keys if key.startswith(query.get("prefix", ""))]
    start, items = int(query.get("continuation-token", 0)), []
    for key in keys[start : start + _PAGE]:
        status = (bucket / key).stat()
        when = time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime(status.st_mtime))
        facts = f'<LastModified>{when}</LastModified><ETag>"0"</ETag><Size>{status.st_size}</Size>'
        items.append(f"<Contents><Key>{key}</Key>{facts}</Contents>")
    more = f"<IsTruncated>true</IsTruncated><NextContinuationToken>{start + _PAGE}</NextContinuationToken>"
    return (
        f"<ListBucketResult>{''.join(items)}{more * (start + _PAGE < len(keys))}</ListBucketResult>".encode()
    )


if __name__ == "__main__":
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as store:
        print(store.server_port, flush=True)
        store.serve_forever()
