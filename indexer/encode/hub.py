"""Files from the Hugging Face hub, kept in the hub client's own cache, where other tools find them too."""

import contextlib
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import filelock
from huggingface_hub import (
    constants,
    get_hf_file_metadata,
    hf_hub_download,
    hf_hub_url,
    try_to_load_from_cache,
)
from huggingface_hub.errors import HfHubHTTPError, OfflineModeIsEnabled
from tqdm import tqdm

from indexer.encode.failures import is_storage_failure, summary
from indexer.errors import ModelError, StorageError
from indexer.units import MB, format_size

LONGEST_SILENCE = 30  # Seconds. A shorter HF_HUB_ETAG_TIMEOUT or HF_HUB_DOWNLOAD_TIMEOUT is honoured.
SECONDS_BETWEEN_NOTICES = 10
_REFUSALS = (401, 403, 404, 410, 451)


class RefusedError(ModelError):
    """The hub answered, and said no. A time-out or a server's error is not a refusal."""


def fetch(
    repo: str, files: Sequence[str], notify: Callable[[str], None], revision: str | None = None
) -> Path:
    """The first of `files` that the repository has. One that is already here needs no network."""
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, LONGEST_SILENCE)
    constants.HF_HUB_DOWNLOAD_TIMEOUT = min(constants.HF_HUB_DOWNLOAD_TIMEOUT, LONGEST_SILENCE)
    for file in files:
        if isinstance(cached := try_to_load_from_cache(repo, file, revision=revision), str):
            return Path(cached)
    _remove_abandoned_downloads(repo)
    for file in files:
        try:
            return _download(repo, file, revision, notify)
        except HfHubHTTPError as error:
            status = error.response.status_code
            if status not in _REFUSALS:
                raise ModelError(
                    f"{constants.ENDPOINT} failed with HTTP {status}. Try again later."
                ) from error
            if status != 404:
                break
        except OfflineModeIsEnabled as error:
            raise ModelError(
                f"{repo} is not downloaded yet, and HF_HUB_OFFLINE is set. Unset it for one run."
            ) from error
        except Exception as error:  # The client's transport errors have changed their library before.
            if is_storage_failure(error):
                raise StorageError(
                    f"{repo} cannot be saved in {constants.HF_HUB_CACHE} ({summary(error)}). "
                    "Make room there, or set HF_HOME to another folder."
                ) from error
            raise ModelError(
                f"{repo} could not be downloaded from {constants.ENDPOINT} ({summary(error)}). "
                "Check the connection and try again, or use --model local-dir:PATH."
            ) from error
    raise RefusedError(
        f"{constants.ENDPOINT} refuses {files[0]} of {repo} (HTTP {status}). "
        "Check the model's name and your access to it, or choose another --model."
    )


def _download(repo: str, file: str, revision: str | None, notify: Callable[[str], None]) -> Path:
    # Asked separately: the download hides the HTTP status, and retries a silent hub for minutes.
    url = hf_hub_url(repo, file, revision=revision)
    size = get_hf_file_metadata(url, timeout=constants.HF_HUB_ETAG_TIMEOUT).size or 0
    if size >= MB:
        notify(f"Downloading {repo} ({format_size(size)}). This happens once.")
    return Path(hf_hub_download(repo, file, revision=revision, tqdm_class=_progress_notices(size, notify)))


def _progress_notices(size: int, notify: Callable[[str], None]) -> Any:
    last_notice = time.monotonic()

    class Notices(tqdm):  # type: ignore[type-arg]
        """The client may make two of these for one file, so each counts for itself."""

        def __init__(self, *arguments: Any, **options: Any) -> None:
            super().__init__(disable=True)

        def update(self, n: float | None = 1) -> None:
            nonlocal last_notice
            self.n += n or 0
            if time.monotonic() - last_notice >= SECONDS_BETWEEN_NOTICES and self.n < size:
                last_notice = time.monotonic()
                notify(f"Downloaded {format_size(self.n)} of {format_size(size)}.")

    return Notices


def _remove_abandoned_downloads(repo: str) -> None:
    """The client neither resumes nor removes a killed download. A live one holds its lock."""
    cache, folder = Path(constants.HF_HUB_CACHE), f"models--{repo.replace('/', '--')}"
    for path in (cache / folder / "blobs").glob("*.incomplete"):
        lock = cache / ".locks" / folder / f"{path.name.partition('.')[0]}.lock"
        with contextlib.suppress(OSError), filelock.FileLock(lock, timeout=0):
            path.unlink()
