"""S3, and stores that speak it. botocore finds the keys, follows regions, and retries with back-off."""

import contextlib
import errno
import getpass
import os
import threading
import zlib
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any

import botocore.session
from botocore import UNSIGNED
from botocore import exceptions as failures
from botocore.config import Config
from botocore.utils import JSONFileCache
from urllib3.exceptions import HTTPError

from indexer.disk.paths import SEPARATOR, Stamp
from indexer.report.errors import PathError
from indexer.sources import UNREACHABLE, NoBucketError, stores

_ATTEMPTS = 4
_BROKEN_BODY = (failures.ResponseStreamingError, failures.IncompleteReadError, failures.ReadTimeoutError)
_SESSIONS = "~/.aws/cli/cache"  # As the AWS CLI keeps them, so one code serves both.
_PAYER, _NO_METADATA = "AWS_REQUEST_PAYER", "AWS_EC2_METADATA_DISABLED"


class Store(stores.Store):
    def __init__(self, patience: float, meanwhile: Callable[[], None]) -> None:
        super().__init__(patience, meanwhile)
        self._client: Any = None
        self._is_anonymous = False
        self._lock = threading.Lock()

    @staticmethod
    def sign_in() -> None:
        before = os.environ.get(_NO_METADATA)
        try:
            profiles = botocore.session.Session().full_config["profiles"]
            if any("mfa_serial" in profile for profile in profiles.values()):
                credentials = _session(getpass.getpass).get_credentials()
                if credentials and credentials.method == "assume-role":
                    credentials.get_frozen_credentials()
        except (failures.ClientError, failures.ParamValidationError) as error:
            cause = " ".join(str(error).split())
            raise PathError(f"Cannot sign in to AWS ({cause}). Try again with a new MFA code.") from None
        except (failures.BotoCoreError, EOFError, OSError):
            pass  # The build goes on with its other roots, and says why this one is offline.
        finally:
            if before is None:  # The user's own program may rely on that address.
                os.environ.pop(_NO_METADATA, None)

    def batches(self, folder: bytes) -> Iterator[list[tuple[bytes, Stamp]]]:
        bucket, prefix = _split(folder)
        more: dict[str, str] = {}
        while True:
            page = self._call("list_objects_v2", Bucket=bucket, Prefix=prefix, **more)
            yield [
                (_joined(bucket, item["Key"]), _stamp(item["Size"], item))
                for item in page.get("Contents", [])
            ]
            if not page.get("IsTruncated"):  # A page may be empty, and more still follow.
                return
            if page.get("NextContinuationToken") in (None, *more.values()):
                raise OSError(UNREACHABLE, "its listing breaks off")
            more = {"ContinuationToken": page["NextContinuationToken"]}

    def get(self, url: bytes, span: range) -> tuple[bytes, Stamp]:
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
        if os.environ.get(_PAYER, "").lower() == "requester":  # It costs money, so it takes consent.
            arguments["RequestPayer"] = "requester"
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
        if self._is_anonymous:
            words += "; no keys were found, so none were sent"
        elif code == "AccessDenied" and _PAYER not in os.environ:  # S3 refuses both in the same words.
            words += f"; if the bucket's requester pays, agree to its charges with {_PAYER}=requester"
        return OSError(UNREACHABLE, words)

    def _connected(self) -> Any:
        with self._lock:
            if self._client is None:
                session = _session(_refuse_to_ask)
                self._is_anonymous = session.get_credentials() is None
                attempts = session.get_config_variable("max_attempts") or _ATTEMPTS
                settings = Config(
                    signature_version=UNSIGNED if self._is_anonymous else None,
                    connect_timeout=self.patience / _ATTEMPTS,
                    read_timeout=self.patience / _ATTEMPTS,
                    retries={"mode": "standard", "total_max_attempts": attempts},
                    response_checksum_validation="when_required",
                )
                self._client = session.create_client("s3", config=settings)
            return self._client


def _session(ask: Callable[[str], str]) -> botocore.session.Session:
    """`ask` gives an MFA code. The session that it buys is kept where the other processes find it."""
    # Off a cloud machine, that address is someone else's. So it is asked only if the user says.
    os.environ.setdefault(_NO_METADATA, "true")
    session = botocore.session.Session()
    if region := os.environ.get("AWS_REGION"):  # botocore reads only AWS_DEFAULT_REGION.
        session.set_config_variable("region", region)
    roles = session.get_component("credential_provider").get_provider("assume-role")
    roles.cache, roles._prompter = JSONFileCache(os.path.expanduser(_SESSIONS)), ask
    return session


def _refuse_to_ask(_prompt: str) -> str:
    raise OSError("the profile needs a new MFA code, which `indexer build` asks for in a terminal")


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
