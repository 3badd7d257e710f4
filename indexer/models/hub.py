"""The hub, as one model sees it: all files of a repository come from one commit, which is remembered.

The hub's client takes a while to import, so it is loaded when a file is first asked for.
"""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from indexer.models.model_files import RefusedError
from indexer.spec.model_names import FALLBACK_MODEL

_PINNED = {FALLBACK_MODEL: "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed"}


class Hub:
    """`revisions` are the commits to ask for, as `OWNER/NAME@COMMIT` between spaces.

    With `offline`, a file that is not downloaded yet counts as refused.
    """

    def __init__(self, notify: Callable[[str], None], revisions: str = "", *, offline: bool = False) -> None:
        self._notify, self._offline = notify, offline
        self._asked = _PINNED | dict(revision.split("@") for revision in revisions.split())
        self._used: dict[str, str] = {}

    @property
    def revisions(self) -> str:
        """Of the files that were fetched."""
        return " ".join(f"{repo}@{commit}" for repo, commit in self._used.items())

    def fetch(self, repo: str, *files: str) -> Path:
        """The first of `files` that the repository has."""
        return self._get(repo, files, offline=self._offline)

    def find(self, repo: str, file: str) -> Path | None:
        """For a file that a model may lack. A mirror may refuse such a file instead of calling it absent."""
        from huggingface_hub import constants

        try:
            return self._get(repo, [file], offline=self._offline or constants.HF_HUB_OFFLINE)
        except RefusedError:
            return None

    def _get(self, repo: str, files: Sequence[str], *, offline: bool) -> Path:
        from indexer.models import download

        get = download.find_downloaded if offline else download.fetch
        path = get(repo, files, self._notify, self._used.get(repo) or self._asked.get(repo))
        if commit := re.search(r".*/snapshots/([0-9a-f]{40,64})/", path.as_posix()):
            self._used[repo] = commit[1]
        return path
