"""The roots that users name: a folder, an archive, a range of shards in braces, or a prefix in a store."""

import os
import re
import stat

from indexer.disk.paths import SEPARATOR, folder_key, is_url, native, scheme_of, shown, url_key
from indexer.report.errors import PathError, UsageError
from indexer.sources import container, is_archive

MOST_SHARDS = 1_000_000
_RANGE = re.compile(rb"\{\d{1,18}\.\.\d{1,18}\}")
_SCHEME = re.compile(rb"([a-zA-Z][a-zA-Z0-9+]+)://")
COMPRESSED = re.compile(rb"\.(tgz|gz|bz2|xz|zst)\Z", re.IGNORECASE)


def root(name: bytes) -> tuple[bytes, str | None]:
    """As the index spells it, and what is wrong with it now, as words that follow its name."""
    if not name or b"\0" in name:
        raise UsageError("A folder's name is empty or not valid. Name the folder that holds the photos.")
    if is_url(name):
        return os.path.join(checked_url(name), b""), None
    key = folder_key(name)
    if is_archive(name) and not os.path.isdir(key):  # The hub's cache links each shard to a bare hash.
        key = _in_real_folder(name.rstrip(SEPARATOR)) + SEPARATOR
    try:
        mode = os.stat(native(key[:-1] or key)).st_mode
        if stat.S_ISDIR(mode):
            os.scandir(native(key)).close()
            return key, None
        if stat.S_ISREG(mode) and is_archive(key) and not COMPRESSED.search(key[:-1]):
            return key, None
        problem = "is a file. Name the folder that holds it, or a .tar, .zip or .parquet file."
        if is_archive(key):
            problem = (
                "is a compressed tar, whose members cannot be read one at a time. Decompress it (gunzip, "
                "unxz, unzstd) and build the .tar; pictures take hardly more room that way."
            )
    except FileNotFoundError:
        problem = "does not exist. Check its name, or mount its drive."
        if b"*" in name:
            problem = "does not exist, and indexer expands no *. Name the folder, with --archives for shards."
        if scheme := _SCHEME.match(name):
            raise UsageError(
                f"indexer reads no {scheme[1].decode()}:// addresses. Download the files, mount them, or "
                "reach them as s3:// with AWS_ENDPOINT_URL."
            ) from None
    except PermissionError:
        raise PathError(f"The folder {shown(key)} is closed to this user. Check its permissions.") from None
    except OSError as error:
        problem = f"cannot be read ({error.strerror}). Check its name and its drive."
        if container(key) != key:
            problem = "lies in an archive. Name the archive, and leave parts out with --exclude."
    return key, problem


def checked_url(name: bytes) -> bytes:
    key = url_key(name)
    if not re.fullmatch(rb"[\w.-]{1,255}", key.split(SEPARATOR)[2]):
        raise UsageError(f"{shown(name)} names no bucket. Write {scheme_of(name)}://BUCKET/PREFIX.")
    return key


def _in_real_folder(path: bytes) -> bytes:
    folder, name = os.path.split(path)
    return folder_key(folder or b".") + name


def expanded(name: bytes) -> list[bytes]:
    """`shard-{08..10}.tar` is three shards, unless something has that very name."""
    if not _RANGE.search(name) or os.path.lexists(name):
        return [name]
    import bracex  # A build of folders does not wait for it.

    try:  # On Windows, a backslash would escape the brace after it.
        return list(bracex.iexpand(name.replace(SEPARATOR, b"/"), keep_escapes=True, limit=MOST_SHARDS))
    except bracex.ExpansionLimitException:
        raise UsageError(
            f"{os.fsdecode(name)} stands for more than {MOST_SHARDS:,} shards. Name their folder, "
            "with --archives."
        ) from None
