"""The token that `serve` asks for."""

import contextlib
import logging
import os
import re
import secrets
from pathlib import Path

from blake3 import blake3

from indexer.disk import environment
from indexer.disk.files import PRIVATE_FILE, PRIVATE_FOLDER, atomic_write
from indexer.report.errors import PathError, StorageError


def lasting(index: Path, *, is_replaced: bool) -> str:
    """It is kept in the user's data folder, since an index may be read-only, or copied."""
    token = secrets.token_urlsafe(24)
    try:
        name = blake3(os.fsencode(os.path.realpath(index))).hexdigest(16)
        path = environment.data_folder() / "tokens" / name
        with contextlib.suppress(FileNotFoundError):
            if not is_replaced and re.fullmatch(rb"[\w-]{32}", kept := path.read_bytes()):
                return kept.decode()
        path.parent.mkdir(PRIVATE_FOLDER, parents=True, exist_ok=True)
        with atomic_write(path, PRIVATE_FILE) as file:
            file.write(token.encode())
    except (OSError, PathError) as error:
        cause = f"{error.filename}: {error.strerror}" if isinstance(error, OSError) else "no home folder"
        remedy = f"Set {environment.DATA_VARIABLE} to a folder that this user can write to."
        if is_replaced:  # The old one would come back at the next start.
            raise StorageError(f"Cannot keep a new token ({cause}). {remedy}") from error
        logging.getLogger("indexer").warning(
            "The token cannot be kept (%a), so it lasts only until the server stops. %s", cause, remedy
        )
    return token
