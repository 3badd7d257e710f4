"""A conversion: the folder that a model runs from. It appears whole or not at all, from one writer.

`checksums.json` has a checksum for each block of each other file, so that a reader verifies only what it
reads. Only a wrong checksum, a missing file or an I/O error is damage, and nothing else converts it again.
"""

import contextlib
import errno
import json
import os
import shutil
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from blake3 import blake3

from indexer.disk.files import TEMPORARY_SUFFIX, atomic_write, patiently, sync_folder
from indexer.encode.failures import LIMITS_REMEDY, raise_if_shortage, summary
from indexer.report.errors import IndexerError, ModelError
from indexer.spec.frame import Frame

MANIFEST, CHECKSUMS = "manifest.json", "checksums.json"
CONFIG_FILE = "open_clip_config.json"
TIMM = "timm"  # The key in that file's `model_cfg` that holds the arguments of `timm.create_model`.
IMAGE_WEIGHTS, IMAGE_GRAPH = "image.safetensors", "image.xml"
TEXT_WEIGHTS, TEXT_GRAPH = "text.safetensors", "text.xml"

# plain: the transformer of CLIP or SigLIP, which we run from its weights.
# traced: any other tower, as OpenVINO converted it. torch: one that did not convert.
TowerKind = Literal["plain", "traced", "torch"]
Tower = Literal["image", "text"]
TOWERS: tuple[Tower, ...] = ("image", "text")
_BLOCK = 1 << 18
_RUN = 64  # Blocks for one thread at a time.


class DamagedModelError(ModelError):
    """Whoever can convert the model again catches this, and does."""


@dataclass(frozen=True)
class Model:
    name: str
    fingerprint: str
    dimensions: int
    frame: Frame
    folder: Path
    image_kind: TowerKind
    image_weight_bytes: int  # In fp32.
    image_activation_bytes: int  # The largest tensor that one image makes, in fp32.
    revisions: str = ""  # The commits of the hub that its files came from, as `OWNER/NAME@COMMIT`.

    def manifest(self) -> dict[str, Any]:
        with self._reading(MANIFEST):
            content = (self.folder / MANIFEST).read_bytes()
        self.verify_spans(MANIFEST, content, [(0, len(content))])
        return dict(json.loads(content))

    def verify(
        self, *towers: Tower, but: Collection[str] = (), meanwhile: Callable[[], None] = lambda: None
    ) -> None:
        """Raises `DamagedModelError` for a file of these towers. The tokenizer's belong to the text."""
        for name in self.manifest()["files"]:
            tower = "image" if name.startswith("image.") else "text"
            if name not in but and (tower in towers or name == CONFIG_FILE):
                with self._reading(name):
                    if checksums_of(self.folder / name, meanwhile) != self._checksums(name):
                        raise self._damaged(name)

    def verify_spans(
        self,
        name: str,
        content: Any,
        spans: Iterable[tuple[int, int]],
        each: Callable[..., Iterable[bool]] = map,
    ) -> None:
        """`content` is the whole file, mapped or read, and a span is a start and an end in it."""
        expected, view = self._checksums(name), memoryview(content)
        ranges = (range(start // _BLOCK, min(end // _BLOCK + 1, len(expected))) for start, end in spans)
        blocks = sorted(set().union(*ranges))

        def are_sound(numbers: list[int]) -> bool:
            return all(_checksum(view[n * _BLOCK : (n + 1) * _BLOCK]) == expected[n] for n in numbers)

        runs = [blocks[start : start + _RUN] for start in range(0, len(blocks), _RUN)]
        if len(expected) != -(-len(view) // _BLOCK) or not all(list(each(are_sound, runs))):
            raise self._damaged(name)

    @contextlib.contextmanager
    def loading(self) -> Iterator[None]:
        """Turns what a library raises into a cause and a remedy."""
        try:
            yield
        except IndexerError:
            raise
        except Exception as error:
            raise self.load_failure(error) from error

    def load_failure(self, error: Exception) -> ModelError:
        """Raises a better one where it finds a shortage, or damage."""
        raise_if_shortage(error, self.name)
        self.verify(*TOWERS)
        return ModelError(
            f"{self.name} cannot be loaded ({summary(error)}). {LIMITS_REMEDY}, and the installation."
        )

    def _checksums(self, name: str) -> list[str]:
        with self._reading(CHECKSUMS):
            return list(dict(json.loads((self.folder / CHECKSUMS).read_bytes())).get(name, []))

    @contextlib.contextmanager
    def _reading(self, name: str) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, TypeError, MemoryError) as error:
            raise_if_shortage(error, self.name)
            if isinstance(error, OSError) and error.errno not in (errno.ENOENT, errno.EIO, errno.EBADMSG):
                raise ModelError(
                    f"{self.folder / name} cannot be read ({summary(error)}). "
                    "Check its permissions, or set INDEXER_CACHE to another folder."
                ) from error
            raise self._damaged(name) from error

    def _damaged(self, name: str) -> DamagedModelError:
        return DamagedModelError(
            f"The converted copy of {self.name} cannot be loaded: {self.folder / name} is damaged. "
            "Run the command again, which converts the model again."
        )


def checksums_of(path: Path, meanwhile: Callable[[], None] = lambda: None) -> list[str]:
    checksums = []
    with path.open("rb") as file:
        while block := file.read(_BLOCK):
            checksums.append(_checksum(block))
            if not len(checksums) % 256:
                meanwhile()
    return checksums


def write_checksums(folder: Path) -> None:
    checksums = {name: checksums_of(folder / name) for name in [MANIFEST, *read_manifest(folder)["files"]]}
    with atomic_write(folder / CHECKSUMS) as file:
        file.write(json.dumps(checksums).encode())


def _checksum(block: bytes | memoryview) -> str:
    return blake3(block).hexdigest(8)


def read_manifest(folder: Path) -> dict[str, Any]:
    """Unverified."""
    return dict(json.loads((folder / MANIFEST).read_bytes()))


@contextlib.contextmanager
def locked(path: Path, notify: Callable[[str], None], holder: str) -> Iterator[None]:
    """The lock dies with its holder. A long wait is told again, or the parent would take it for a freeze."""
    import filelock  # Not for a search, which writes nothing.

    lock, seconds = filelock.FileLock(path), 1
    while not lock.is_locked:
        try:
            lock.acquire(timeout=seconds)
        except filelock.Timeout:
            notify(f"Waiting for {holder}.")
            seconds = 30
    try:
        yield
    finally:
        lock.release()


@contextlib.contextmanager
def sole_writer(parent: Path, notify: Callable[[str], None]) -> Iterator[None]:
    """Holds the folder's lock, and clears away what a killed holder left."""
    parent.mkdir(parents=True, exist_ok=True)
    with locked(parent / "lock", notify, "another indexer that is preparing a model"):
        for leftover in [*parent.glob(f"*{TEMPORARY_SUFFIX}"), *parent.glob(f"names/*{TEMPORARY_SUFFIX}")]:
            if leftover.is_dir():
                shutil.rmtree(leftover)
            else:
                leftover.unlink()
        yield


@contextlib.contextmanager
def staged_folder(target: Path) -> Iterator[Path]:
    """Yields an empty folder, which replaces `target` once it is filled. Call it as the sole writer."""
    staging = target.with_name(f"{target.name}{TEMPORARY_SUFFIX}")
    staging.mkdir()
    try:
        yield staging
        for path in filter(Path.is_file, staging.rglob("*")):
            with path.open("rb+") as file:
                os.fsync(file.fileno())
        sync_folder(staging)
        discard_folder(target)
        patiently(staging.rename, target)
        sync_folder(target.parent)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def discard_folder(folder: Path) -> None:
    """Renamed first, so that a kill cannot leave half of it under its own name."""
    if folder.exists():
        shutil.rmtree(patiently(folder.rename, folder.with_name(f"{folder.name}.old{TEMPORARY_SUFFIX}")))
