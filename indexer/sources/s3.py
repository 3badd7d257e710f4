"""S3, and stores that speak it. botocore finds the keys, follows regions, and retries with back-off.

A failure is an `OSError`, as on a disk. One with `UNREACHABLE` is the store's, and says nothing of a file.
"""

import contextlib
import errno
import io
import os
import threading
import zlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from datetime import datetime
from functools import partial
from typing import Any, TypeVar

import botocore.session
from botocore import UNSIGNED
from botocore import exceptions as failures
from botocore.config import Config
from urllib3.exceptions import HTTPError

from indexer.disk.paths import SEPARATOR, Stamp
from indexer.report.units import MB
from indexer.sources import UNREACHABLE, NoBucketError

AT_ONCE = 8
_ATTEMPTS = 4
_BLOCK, _LEAST_BLOCK = 4 * MB, 1 << 16
_BROKEN_BODY = (failures.ResponseStreamingError, failures.IncompleteReadError, failures.ReadTimeoutError)

T = TypeVar("T")


class Store:
    """While it waits, it calls `meanwhile`: its own time-outs end a wait, and not a file's deadline."""

    def __init__(self, patience: float, meanwhile: Callable[[], None] = lambda: None) -> None:
        self._patience, self.meanwhile = patience, meanwhile
        self._client: Any = None
        self._is_anonymous = False
        self._lock = threading.Lock()
        self._threads = ThreadPoolExecutor(AT_ONCE, "store")
        # All are started now, since under a limit on memory there may be no room for their stacks.
        started = threading.Barrier(AT_ONCE)
        wait([self._threads.submit(started.wait, 5) for _ in range(AT_ONCE)])

    def pages(self, folder: bytes) -> Iterator[list[tuple[bytes, Stamp]]]:
        """Every object below `folder`, by URL."""
        bucket, prefix = _split(folder)
        more: dict[str, str] = {}
        while True:
            page = self.result(self._start("list_objects_v2", Bucket=bucket, Prefix=prefix, **more))
            yield [
                (_joined(bucket, item["Key"]), _stamp(item["Size"], item))
                for item in page.get("Contents", [])
            ]
            if not page.get("IsTruncated"):  # A page may be empty, and more still follow.
                return
            if page.get("NextContinuationToken") in (None, *more.values()):
                raise OSError(UNREACHABLE, "its listing breaks off")
            more = {"ContinuationToken": page["NextContinuationToken"]}

    def stamp(self, url: bytes) -> Stamp:
        return self.result(self.start_stamp(url))

    def start_stamp(self, url: bytes) -> Future[Stamp]:
        """By reading one byte: the answer to a HEAD has no body to tell an expired key from a refusal."""
        return self._threads.submit(lambda: self._get(url, range(1))[1])

    def start_read(self, url: bytes, span: range) -> Future[tuple[bytes, Stamp]]:
        """Those bytes, and the whole object's stamp."""
        return self._threads.submit(self._get, url, span)

    def result(self, future: Future[T]) -> T:
        while not wait([future], 0.2).done:
            self.meanwhile()
        return future.result()

    def _start(self, operation: str, **arguments: object) -> Future[Any]:
        return self._threads.submit(partial(self._call, operation, **arguments))

    def _get(self, url: bytes, span: range) -> tuple[bytes, Stamp]:
        bucket, key = _split(url)
        wanted, cause = {"Range": f"bytes={span.start}-{max(span.start, span.stop - 1)}"}, None
        for _ in range(_ATTEMPTS):  # botocore retries a request, but not a body that breaks off.
            try:
                answer = self._call("get_object", Bucket=bucket, Key=key, **wanted)
            except PermissionError as error:
                # Only if the same keys can list it is the refusal this object's.
                self._call("list_objects_v2", Bucket=bucket, Prefix=key, MaxKeys=1)
                raise error from None
            except EOFError:  # It is empty, or has shrunk.
                answer = self._call("head_object", Bucket=bucket, Key=key)
                return b"", _stamp(answer["ContentLength"], answer)
            size = int(answer.get("ContentRange", "").rpartition("/")[2] or answer["ContentLength"])
            with contextlib.closing(answer["Body"]):
                if answer["ContentLength"] != len(range(size)[span.start : max(span.start + 1, span.stop)]):
                    raise OSError(UNREACHABLE, "it does not answer requests for a range of bytes")
                try:
                    return answer["Body"].read(), _stamp(size, answer)
                except (*_BROKEN_BODY, HTTPError, OSError) as error:
                    cause = error
        raise OSError(UNREACHABLE, f"its answers keep breaking off: {cause}")

    def _call(self, operation: str, **arguments: object) -> Any:
        try:
            return getattr(self._connected(), operation)(**arguments)
        except failures.ClientError as error:
            raise self._explained(operation, error.response.get("Error", {})) from None
        except Exception as error:  # Finding keys, and parsing answers, fail in many ways.
            if isinstance(error, MemoryError):
                raise
            raise OSError(UNREACHABLE, " ".join(str(error).split())[:300] or repr(error)) from None

    def _explained(self, operation: str, error: dict[str, str]) -> Exception:
        code = error.get("Code") or "an error"
        words = f"{code}: {error.get('Message') or 'no reason given'}".rstrip(".")
        if code == "InvalidRange":
            return EOFError()
        if code == "NoSuchKey":
            return FileNotFoundError(errno.ENOENT, "There is no such object")
        if code == "NoSuchBucket":
            return NoBucketError(UNREACHABLE, words)
        if operation == "get_object" and code in ("AccessDenied", "InvalidObjectState"):
            return PermissionError(errno.EACCES, words)
        return OSError(UNREACHABLE, words + "; no keys were found, so none were sent" * self._is_anonymous)

    def _connected(self) -> Any:
        with self._lock:
            if self._client is None:
                # Off a cloud machine, that address is someone else's. So it is asked only if the user says.
                os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")
                session = botocore.session.Session()
                self._is_anonymous = session.get_credentials() is None
                attempts = session.get_config_variable("max_attempts") or _ATTEMPTS
                settings = Config(
                    signature_version=UNSIGNED if self._is_anonymous else None,
                    connect_timeout=self._patience / _ATTEMPTS,
                    read_timeout=self._patience / _ATTEMPTS,
                    retries={"mode": "standard", "total_max_attempts": attempts},
                    response_checksum_validation="when_required",
                )
                region = os.environ.get("AWS_REGION") or None  # botocore reads only AWS_DEFAULT_REGION.
                self._client = session.create_client("s3", region, config=settings)
            return self._client


def _split(url: bytes) -> tuple[str, str]:
    bucket, _, key = url.replace(SEPARATOR, b"/").removeprefix(b"s3://").partition(b"/")
    return bucket.decode(errors="replace"), key.decode(errors="replace")


def _joined(bucket: str, key: str) -> bytes:
    return f"s3://{bucket}/{key}".encode().replace(b"/", SEPARATOR)


def _stamp(size: int, facts: dict[str, Any]) -> Stamp:
    """In whole seconds, as a header has it. The ETag stands in for a ctime: it changes with the content."""
    modified: datetime | None = facts.get("LastModified")
    etag = zlib.crc32(facts.get("ETag", "").strip('"').encode())
    return Stamp(size, int(modified.timestamp() if modified else 0) * 10**9, etag, 0)


class ObjectFile(io.BufferedIOBase):
    """An object as a file. Reading on through it asks for ever larger blocks."""

    def __init__(self, store: Store, url: bytes, size: int, check: Callable[[Stamp], None]) -> None:
        self._store, self._url, self._size, self._check = store, url, size, check
        self._position, self._block_size = 0, _LEAST_BLOCK
        self._blocks: list[tuple[int, bytes]] = []

    def fetch(self, spans: Sequence[range]) -> None:
        """All at once, in place of what it held."""
        self._blocks = []
        started = [self._store.start_read(self._url, span) for span in spans]
        for span, future in zip(spans, started, strict=True):
            data, stamp = self._store.result(future)
            self._check(stamp)
            self._blocks.append((span.start, data))

    def forget(self) -> None:
        self._blocks = []

    def read(self, size: int | None = -1) -> bytes:
        start = self._position
        stop = self._size if size is None or size < 0 else min(start + size, self._size)
        if stop <= start:
            return b""
        held = ((at, data) for at, data in self._blocks if at <= start and stop <= at + len(data))
        if (block := next(held, None)) is None:
            gaps = [start - at - len(data) for at, data in self._blocks if at <= start]
            is_onward = bool(gaps) and min(gaps) < _BLOCK // 8
            self._block_size = min(4 * self._block_size, _BLOCK) if is_onward else _LEAST_BLOCK
            self.fetch([range(start, max(stop, start + self._block_size))])
            [block] = self._blocks
        self._position = stop
        return block[1][start - block[0] : stop - block[0]]

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, offset + (0, self._position, self._size)[whence])
        return self._position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True
