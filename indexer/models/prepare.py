"""The process that downloads and converts a model, so that no other has to import open_clip.

Every failure is turned into a cause and a remedy.
"""

import contextlib
import dataclasses
import logging
import warnings
from collections.abc import Callable, Iterator

from indexer.disk import environment
from indexer.encode.conversion import (
    TOWERS,
    DamagedModelError,
    Model,
    discard_folder,
    sole_writer,
    staged_folder,
)
from indexer.encode.failures import is_storage_failure, raise_if_shortage, summary
from indexer.models import catalog
from indexer.models.catalog import Pin
from indexer.models.hub import Hub
from indexer.models.model_files import ModelFiles, RefusedError
from indexer.models.sources import download_files, local_files
from indexer.report.errors import IndexerError, ModelError, ResourceError, StorageError
from indexer.report.messages import Command, Message
from indexer.spec.model_names import (
    BASIC_MODEL,
    DEFAULT_MODEL,
    DEFAULT_NAME,
    FALLBACK_MODEL,
    FALLBACK_NAME,
    LOCAL_PREFIX,
    canonical_name,
    is_local,
)
from indexer.workers.channel import Channel
from indexer.workers.worker import serve


def prepare_model(
    name: str, pin: Pin | None = None, *, may_fall_back: bool, notify: Callable[[str], None]
) -> Model:
    """With `may_fall_back`, a default model that is refused or fails its conversion gives the fallback."""
    name = canonical_name(name)
    with _quiet_libraries(), _plain_errors(name):
        if (model := catalog.find_pinned(name, pin)) and _is_sound(model):
            return model
        if name == BASIC_MODEL:
            return _convert(name, _basic_files(pin), notify)
        if is_local(name):
            return _convert(name, local_files(name), notify)
        may_fall_back &= name == DEFAULT_MODEL
        try:
            if here := _without_network(name, pin):
                return _convert(name, here, notify, pin)
            files = _download(name, pin, notify)
        except RefusedError:
            if not may_fall_back:
                raise
            cause = f"The model hub refuses the default model, {DEFAULT_NAME}."
        else:
            try:
                with _plain_errors(name):
                    return _convert(name, files, notify, pin, may_use_torch=not may_fall_back)
            except ModelError as error:
                if not may_fall_back:
                    raise
                cause = f"The default model, {DEFAULT_NAME}, failed its conversion. {_without_remedy(error)}."
    notify(f"{cause} This index uses {FALLBACK_NAME} instead, which knows only English.")
    return prepare_model(FALLBACK_MODEL, may_fall_back=False, notify=notify)


def _without_remedy(error: ModelError) -> str:
    return str(error).rpartition(". ")[0] or str(error).rstrip(".")


def _download(name: str, pin: Pin | None, notify: Callable[[str], None]) -> ModelFiles:
    if pin and pin.revisions:
        # A publisher can rewrite its history. The newest commit may still have the same weights.
        with contextlib.suppress(RefusedError):
            return download_files(name, Hub(notify, pin.revisions))
    return download_files(name, Hub(notify))


def _is_sound(model: Model) -> bool:
    try:
        model.verify(*TOWERS)
    except DamagedModelError:
        return False
    return True


def _without_network(name: str, pin: Pin | None) -> ModelFiles | None:
    """A published model's files, if they are still here and have the known fingerprint."""
    if (known := pin or catalog.read_entry(name)) is None:
        return None
    try:
        files = download_files(name, Hub(lambda _: None, known.revisions, offline=True))
    except ModelError as error:
        raise_if_shortage(error, name)
        return None
    return files if files.fingerprint() == known.fingerprint else None


def _basic_files(pin: Pin | None) -> ModelFiles:
    """Earlier releases assembled it, and kept it with the data."""
    folder = environment.data_folder() / "models" / BASIC_MODEL
    cause = f"The {BASIC_MODEL} model is no longer made"
    if pin is None:
        raise ModelError(
            f"{cause}, and only an index that has it can use it. Give --model {FALLBACK_NAME} instead."
        )
    if folder.is_dir():
        files = local_files(f"{LOCAL_PREFIX}{folder}")
        if files.fingerprint() == pin.fingerprint:
            return files
    cause += f", and {folder} does not hold this index's copy. Put that back, or use a better model: "
    raise ModelError(Message(cause, Command("build", "--model", FALLBACK_NAME)))


def _convert(
    name: str,
    files: ModelFiles,
    notify: Callable[[str], None],
    pin: Pin | None = None,
    *,
    may_use_torch: bool = True,
) -> Model:
    stamps = catalog.stamps_of(files.watched_files())
    fingerprint = files.fingerprint()
    target = catalog.conversion_folder(fingerprint)
    with sole_writer(catalog.models_folder(), notify):
        old = catalog.find_conversion(name, fingerprint)
        if not (old and _is_sound(old)):
            if target.exists():
                notify(f"The converted copy of {name} is damaged. Converting it again.")
            else:
                notify(f"Converting {name}. This happens once.")
            from indexer.models.convert import convert

            with staged_folder(target) as folder:
                convert(files, folder, notify, may_use_torch=may_use_torch)
                if catalog.stamps_of(files.watched_files()) != stamps:
                    raise ModelError(f"The files of {name} changed while they were read. Try again.")
        entry = catalog.read_entry(name)
        # One index's revision must not take the name from the revision of another.
        if not (pin and pin.revisions and entry and entry.fingerprint != fingerprint):
            if superseded := catalog.superseded_conversion(name, fingerprint):
                discard_folder(superseded)
            catalog.register(name, catalog.Entry(fingerprint, stamps, files.revisions))
        model = catalog.find_conversion(name, fingerprint)
    if model is None:
        raise StorageError(f"{catalog.models_folder()} was emptied while {name} was converted. Try again.")
    return dataclasses.replace(model, revisions=files.revisions)


@contextlib.contextmanager
def _quiet_libraries() -> Iterator[None]:
    before = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)


@contextlib.contextmanager
def _plain_errors(name: str) -> Iterator[None]:
    try:
        yield
    except ResourceError:
        raise
    except Exception as error:
        raise_if_shortage(error, name)
        if isinstance(error, IndexerError):
            raise
        if is_storage_failure(error):
            raise StorageError(
                f"{name} cannot be saved in {environment.cache_folder()} ({summary(error)}). "
                "Make room there, or set INDEXER_CACHE to another folder."
            ) from error
        raise ModelError(f"{name} cannot be loaded ({summary(error)}). Choose another --model.") from error


def main(channel: Channel) -> None:
    name, pin, may_fall_back = channel.receive()
    try:
        channel.send(prepare_model(name, pin, may_fall_back=may_fall_back, notify=channel.send))
    except IndexerError as error:
        channel.send(error)


if __name__ == "__main__":
    serve(main, oom_score=500)
