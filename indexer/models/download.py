"""Files from the Hugging Face hub, kept in the hub client's own cache, where other tools find them too.

The client lends its addresses, token and proxies. The transfer is ours, over plain HTTP: the client's own
neither resumes nor verifies, and its Xet transport knows no time-out and needs hosts that firewalls block.
"""

import contextlib
import hashlib
import os
import re
import time
from collections.abc import Callable, Mapping, Sequence
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from huggingface_hub import constants, get_hf_file_metadata, get_session, hf_hub_url, try_to_load_from_cache
from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError, OfflineModeIsEnabled
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status  # type: ignore[attr-defined]

from indexer.disk.files import atomic_write, patiently, sync_folder
from indexer.encode.conversion import locked
from indexer.encode.failures import is_shortage, is_storage_failure, summary
from indexer.models.model_files import RefusedError
from indexer.report.errors import IndexerError, ModelError, StorageError
from indexer.report.units import MB, format_size

LONGEST_SILENCE = 30  # Seconds. A shorter HF_HUB_ETAG_TIMEOUT or HF_HUB_DOWNLOAD_TIMEOUT is honoured.
PAUSES = (1.0, 2.0, 4.0, 8.0)  # Seconds between tries that bring no new byte.
LONGEST_PAUSE = 600  # That a hub may ask for. Its rate limits are counted over five minutes.
SECONDS_BETWEEN_NOTICES = 5.0
_SECONDS_BETWEEN_REMINDERS = 30  # During a wait, which the parent must not take for a freeze.
_REFUSALS = (401, 403, 404, 410, 451)
_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy")

Notify = Callable[[str], None]

_rejected_tokens: set[str] = set()


class _TransferError(Exception):
    """What arrived is not the whole file. Worth another try."""


class _Listing(NamedTuple):
    commit: str
    etag: str
    size: int | None


def fetch(repo: str, files: Sequence[str], notify: Notify, revision: str | None) -> Path:
    """The first of `files` that the repository has. One that is already here, and sound, needs no network."""
    with contextlib.suppress(RefusedError):
        return find_downloaded(repo, files, notify, revision)
    for file in files[:-1]:
        try:
            return _Download(repo, file, revision, notify).run()
        except RefusedError as error:
            if error.status != 404:
                raise
    return _Download(repo, files[-1], revision, notify).run()


def find_downloaded(repo: str, files: Sequence[str], notify: Notify, revision: str | None) -> Path:
    """As `fetch`, with no network: a file that is not here counts as refused."""
    for file in files:
        if isinstance(cached := try_to_load_from_cache(repo, file, revision=revision), str):
            path = Path(cached)
            if not path.is_symlink() or _matches(path, path.readlink().name) is not False:
                return path
            notify(f"The downloaded {file} of {repo} is damaged.")
    raise RefusedError(f"{files[0]} of {repo} is not downloaded.")


class _Download:
    def __init__(self, repo: str, file: str, revision: str | None, notify: Notify) -> None:
        self._repo, self._file, self._revision, self._notify = repo, file, revision or "main", notify
        self._url = hf_hub_url(repo, file, revision=revision)
        self._folder = Path(constants.HF_HUB_CACHE, f"models--{repo.replace('/', '--')}")
        self._token: bool | None = None  # The user's, if they have one. False for none.
        self._token_was_refused = self._announced = False
        self._furthest = 0
        constants.HF_HUB_DISABLE_XET = True
        for name, value in os.environ.items():  # GNOME's spelling, which the client does not know.
            if name.lower() in _PROXY_VARIABLES and value.startswith("socks://"):
                os.environ[name] = value.replace("socks", "socks5", 1)

    def run(self) -> Path:
        pauses = iter(PAUSES)
        while True:
            reached = self._furthest
            try:
                return self._try()
            except IndexerError:
                raise
            except Exception as error:  # The client's transport errors have changed their library before.
                cause, asked = self._judge(error)
                if self._furthest > reached:
                    pauses = iter(PAUSES)
                if (pause := next(pauses, None)) is None or asked > LONGEST_PAUSE:
                    raise self._failure(cause) from error
            self._wait(max(pause, asked), cause)

    def _listing(self) -> _Listing:
        timeout = _timeout("HF_HUB_ETAG_TIMEOUT")
        token = build_hf_headers(token=self._token).get("authorization")
        try:
            found = get_hf_file_metadata(self._url, token=self._token, timeout=timeout)
        except HfHubHTTPError as error:
            if not token or error.response.status_code not in (401, 403):
                raise
            # A stale token is refused even for a public model.
            self._token, self._token_was_refused = False, error.response.status_code == 401
            found = get_hf_file_metadata(self._url, token=False, timeout=timeout)
            if token not in _rejected_tokens:
                _rejected_tokens.add(token)
                self._notify("The model hub does not accept your saved token. Going on without it.")
        if not (found.etag and re.fullmatch(r"[0-9a-f]{40,64}", found.commit_hash or "")):
            raise self._failure("it does not answer like a model hub; a login page or HF_ENDPOINT may be why")
        # It names a file here, and a mirror may send anything.
        is_plain = re.fullmatch(r"[\w-]{1,128}", found.etag, re.ASCII)
        etag = found.etag if is_plain else f"etag-{hashlib.sha256(found.etag.encode()).hexdigest()}"
        return _Listing(str(found.commit_hash), etag, found.size)

    def _try(self) -> Path:
        listing = self._listing()
        blob = self._folder / "blobs" / listing.etag
        link = self._folder / "snapshots" / listing.commit / self._file
        for folder in (blob.parent, link.parent, self._folder / "refs"):
            folder.mkdir(parents=True, exist_ok=True)
        lock = self._folder.parent / ".locks" / self._folder.name / f"{listing.etag}.lock"  # The client's.
        with locked(lock, self._notify, f"another program that is downloading {self._repo}"):
            if not (blob.exists() and _matches(blob, listing.etag)):
                partial = blob.with_name(f"{blob.name}.incomplete")
                self._receive(partial, listing.size)
                if _matches(partial, listing.etag) is False:
                    partial.unlink()
                    raise _TransferError("what arrived does not have the hub's checksum")
                patiently(partial.replace, blob)
                sync_folder(blob.parent)
            link.unlink(missing_ok=True)
            try:
                link.symlink_to(os.path.relpath(blob, link.parent))
            except OSError:  # Windows. The client also moves the file there.
                patiently(blob.replace, link)
            if self._revision != listing.commit:
                with atomic_write(self._folder / "refs" / self._revision) as reference:
                    reference.write(listing.commit.encode())
        return link

    def _receive(self, partial: Path, size: int | None) -> None:
        """Completes the file, from wherever an earlier try or process left it."""
        with partial.open("ab") as file:
            have = file.tell() if size and file.tell() <= size else 0
            if size and size >= MB and not self._announced:
                self._announced, rest = True, f", from {have * 100 // size}%" if have else ""
                what = f"{self._file} of {self._repo} ({format_size(size)})"
                self._notify(f"Downloading {what}{rest}. This happens once.")
            if size and have == size:
                return
            headers = build_hf_headers(token=self._token) | {"Accept-Encoding": "identity"}
            headers |= {"Range": f"bytes={have}-"} if have else {}
            # On a redirect to another host, the client leaves the token behind.
            with get_session().stream(
                "GET", self._url, headers=headers, timeout=_timeout("HF_HUB_DOWNLOAD_TIMEOUT")
            ) as response:
                if response.status_code == 416:
                    file.truncate(0)
                    raise _TransferError("it cannot resume")
                hf_raise_for_status(response)
                have = file.truncate(have if response.status_code == 206 else 0)
                told = time.monotonic()
                for piece in response.iter_bytes():
                    have += file.write(piece)
                    file.flush()
                    if size and have > size:
                        break
                    self._furthest = max(self._furthest, have)
                    if time.monotonic() - told >= SECONDS_BETWEEN_NOTICES:
                        told = time.monotonic()
                        whole = f" of {format_size(size)} ({have * 100 // size}%)" if size else ""
                        self._notify(f"Downloaded {format_size(have)}{whole}.")
            if size and have != size:
                raise _TransferError(f"it sent {have:,} bytes of {size:,}")
            os.fsync(file.fileno())

    def _judge(self, error: Exception) -> tuple[str, float]:
        """The cause, and the seconds that the hub asks us to wait. Raises if waiting cannot help."""
        if isinstance(error, HfHubHTTPError):
            status, host = error.response.status_code, error.response.url.netloc.decode()
            if status in (408, 429) or status >= 500:
                return f"HTTP {status}", _seconds_asked(error.response.headers)
            if status not in _REFUSALS:
                raise self._failure(f"HTTP {status}") from error
            if error.response.history and host != urlsplit(self._url).netloc:
                raise ModelError(
                    f"The hub keeps {self._repo} on {host}, which answers HTTP {status}. "
                    "Allow that host in your firewall or proxy, or use --model local-dir:PATH."
                ) from error
            raise self._refusal(error) from error
        if isinstance(error, OfflineModeIsEnabled):
            raise ModelError(
                f"{self._repo} is not downloaded yet, and HF_HUB_OFFLINE is set. Unset it for one run."
            ) from error
        if is_storage_failure(error):
            raise StorageError(
                f"{self._repo} cannot be saved in {constants.HF_HUB_CACHE} ({summary(error)}). "
                "Make room there, or set HF_HOME to another folder."
            ) from error
        if isinstance(error, ValueError) or is_shortage(error):  # Such as a proxy of an unknown kind.
            raise self._failure(summary(error)) from error
        return summary(error), 0

    def _refusal(self, answer: HfHubHTTPError) -> RefusedError:
        status = answer.response.status_code
        remedy = "Check the model's name and your access to it, or choose another --model."
        if self._token_was_refused and status == 401:
            remedy = f"It does not accept your saved token: renew HF_TOKEN, or run `hf auth login`. {remedy}"
        error = RefusedError(
            f"{constants.ENDPOINT} refuses {self._file} of {self._repo} (HTTP {status}). {remedy}"
        )
        error.status, error.is_absent = status, isinstance(answer, EntryNotFoundError)
        return error

    def _failure(self, cause: str) -> ModelError:
        proxies = sorted(name for name in os.environ if name.lower() in _PROXY_VARIABLES and os.environ[name])
        proxy = f" and the proxy in {' and '.join(proxies)}," if proxies else ""
        return ModelError(
            f"{self._repo} could not be downloaded from {constants.ENDPOINT} ({cause}). Check the connection"
            f"{proxy} and try again, which resumes the download; or use --model local-dir:PATH."
        )

    def _wait(self, seconds: float, cause: str) -> None:
        while seconds > 0:
            self._notify(
                f"The download of {self._repo} is held up ({cause}). Trying again in {seconds:.0f} s."
            )
            time.sleep(min(seconds, _SECONDS_BETWEEN_REMINDERS))
            seconds -= _SECONDS_BETWEEN_REMINDERS


def _matches(path: Path, etag: str) -> bool | None:
    """None if the etag is no hash. The hub's is a large file's SHA-256, and git's name for a small one."""
    if not re.fullmatch(r"[0-9a-f]{40}|[0-9a-f]{64}", etag):
        return None
    for prefix in (b"", b"blob %d\0" % path.stat().st_size):
        digest = hashlib.new("sha1" if len(etag) == 40 else "sha256", prefix, usedforsecurity=False)
        with path.open("rb") as file:
            if hashlib.file_digest(file, digest.copy).hexdigest() == etag:
                return True
    return False


def _timeout(variable: str) -> float:
    """Unless the user has set it, the client's own is 10 s, too short for a slow proxy."""
    return float(
        min(getattr(constants, variable), LONGEST_SILENCE) if variable in os.environ else LONGEST_SILENCE
    )


def _seconds_asked(headers: Mapping[str, str]) -> float:
    if spent := re.search(r"\br=0; *t=(\d+)", headers.get("RateLimit", "")):
        return float(spent[1])
    after = headers.get("Retry-After", "")
    with contextlib.suppress(ValueError):
        return int(after) if after.isdigit() else parsedate_to_datetime(after).timestamp() - time.time()
    return 0
