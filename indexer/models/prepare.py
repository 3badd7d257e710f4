"""The process that downloads and converts a model, so that no other has to import open_clip.

Every failure is turned into a cause and a remedy.
"""

import contextlib
import filecmp
import logging
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

from indexer import environment
from indexer.encode.conversion import (
    IMAGE_WEIGHTS,
    TOWERS,
    DamagedModelError,
    Model,
    discard_folder,
    sole_writer,
    staged_folder,
    write_checksums,
)
from indexer.encode.failures import is_shortage, is_storage_failure, raise_if_shortage, summary
from indexer.errors import Command, IndexerError, Message, ModelError, ResourceError, StorageError
from indexer.files import atomic_write
from indexer.model_names import BASIC_MODEL, DEFAULT_MODEL, LOCAL_PREFIX, TIMM_PREFIX, canonical_name
from indexer.models import catalog
from indexer.models.model_files import ModelFiles, download_files, local_files
from indexer.workers.channel import Channel
from indexer.workers.worker import serve

_CLASSIFIER = ("google/vit-base-patch16-224", "3f49326eb077187dfe1c2a2bb15fbd74e6ab91e3")
_SENTENCES = ("Xenova/all-MiniLM-L6-v2", "751bff37182d3f1213fa05d7196b954e230abad9")
_FINGERPRINT_FILE = "fingerprint"
_BASIC_PARTS = (
    (*_CLASSIFIER, "model.safetensors"),
    (*_SENTENCES, "onnx/model.onnx"),
    (*_SENTENCES, "tokenizer.json"),
)


def prepare_model(name: str, *, may_fall_back: bool, notify: Callable[[str], None]) -> Model:
    """With `may_fall_back`, a hub that refuses the default model outright gives `basic` instead."""
    name = canonical_name(name)
    with _quiet_libraries(), _plain_errors(name, environment.cache_folder(), "INDEXER_CACHE"):
        if (model := catalog.find_model(name)) and _is_sound(model):
            return model
        if name == BASIC_MODEL:
            return _convert(name, _basic_files(notify), notify)
        if name.startswith(LOCAL_PREFIX):
            return _convert(name, local_files(Path(name.removeprefix(LOCAL_PREFIX))), notify)
        if name.startswith(TIMM_PREFIX + LOCAL_PREFIX):
            return _convert(name, download_files(name, notify), notify)
        from indexer.models.download import RefusedError

        try:
            return _without_network(name, notify) or _convert(name, download_files(name, notify), notify)
        except RefusedError:
            if not (may_fall_back and name == DEFAULT_MODEL):
                raise
    notify(
        f"The model hub refuses {DEFAULT_MODEL}, so this index uses the {BASIC_MODEL} model, "
        "which finds objects and scenes, but not text, styles or relations."
    )
    return prepare_model(BASIC_MODEL, may_fall_back=False, notify=notify)


def _is_sound(model: Model) -> bool:
    try:
        model.verify(*TOWERS)
    except DamagedModelError:
        return False
    return True


def _without_network(name: str, notify: Callable[[str], None]) -> Model | None:
    """A published model that was converted before, from what is still here."""
    if (entry := catalog.read_entry(name)) is None:
        return None
    from indexer.models.download import RefusedError

    with contextlib.suppress(RefusedError):
        files = download_files(name, lambda _: None, offline=True)
        if files.fingerprint() == entry.fingerprint:
            return _convert(name, files, notify)
    with sole_writer(catalog.models_folder(), notify):
        model = catalog.find_conversion(name, entry.fingerprint)
        if model is None or model.has_checksums:
            return None
        # A download might fail, or bring other weights than the index's.
        write_checksums(model.folder)
    notify(
        f"An earlier release converted {name} without checksums, and its download is gone, so it is taken "
        f"as it is. To download and convert it again, delete {model.folder}."
    )
    return catalog.find_conversion(name, entry.fingerprint)


def _basic_files(notify: Callable[[str], None]) -> ModelFiles:
    """Kept with the data: assembled again it may differ in its last digits, and so in its fingerprint."""
    folder = environment.data_folder() / "models" / BASIC_MODEL
    if files := _sound_basic(folder):
        return files
    with (
        _plain_errors(BASIC_MODEL, folder.parent, environment.DATA_VARIABLE),
        sole_writer(folder.parent, notify),
    ):
        if files := _sound_basic(folder):
            return files
        if folder.exists():
            notify(f"The {BASIC_MODEL} model in {folder} is damaged.")
        from indexer.models.download import fetch

        parts = [fetch(repo, [file], notify, revision) for repo, revision, file in _BASIC_PARTS]
        notify(f"Assembling the {BASIC_MODEL} model. This happens once, and takes a minute or two.")
        from indexer.models.basic import assemble

        with staged_folder(folder) as staging:
            assemble(staging, *parts)
            (staging / _FINGERPRINT_FILE).write_text(local_files(staging).fingerprint())
    return local_files(folder)


def _sound_basic(folder: Path) -> ModelFiles | None:
    """Damaged weights would otherwise pass for a new model."""
    try:
        files = local_files(folder)
        fingerprint = files.fingerprint()
    except ModelError as error:
        if is_shortage(error) or isinstance(error.__cause__, PermissionError):
            raise
        return None
    record, entry = folder / _FINGERPRINT_FILE, catalog.read_entry(BASIC_MODEL)
    if record.exists():
        expected = record.read_bytes().decode(errors="replace")
    else:  # From 0.1.0. The catalog knows it, unless every file is new: a copy of another machine's.
        stamps = catalog.stamps_of(files.watched_files())
        is_same = entry and any(stamps.get(path) == stamp for path, stamp in entry.stamps.items())
        expected = entry.fingerprint if entry and is_same else fingerprint
    if fingerprint != expected and not (entry and fingerprint == entry.fingerprint):
        return None
    if fingerprint != expected or not record.exists():
        with contextlib.suppress(OSError), atomic_write(record) as file:
            file.write(fingerprint.encode())
    return files


def _convert(name: str, files: ModelFiles, notify: Callable[[str], None]) -> Model:
    stamps = catalog.stamps_of(files.watched_files())
    fingerprint = files.fingerprint()
    target = catalog.conversion_folder(fingerprint)
    with sole_writer(catalog.models_folder(), notify):
        old = catalog.find_conversion(name, fingerprint)
        is_unverified = old and not old.has_checksums
        if is_unverified or not (old and _is_sound(old)):
            if is_unverified:
                notify(
                    f"Converting {name} again, since an earlier release kept no checksums. This happens once."
                )
            elif target.exists():
                notify(f"The converted copy of {name} is damaged. Converting it again.")
            else:
                notify(f"Converting {name}. This happens once.")
            from indexer.models.convert import convert

            with staged_folder(target) as folder:
                convert(files, folder, notify)
                if catalog.stamps_of(files.watched_files()) != stamps:
                    raise ModelError(f"The files of {name} changed while they were read. Try again.")
                if is_unverified and not filecmp.cmp(target / IMAGE_WEIGHTS, folder / IMAGE_WEIGHTS, False):
                    warning = "The earlier copy was damaged, so the vectors that it made may be wrong. Run: "
                    notify(Message(warning, Command("check", "--repair")))
        if superseded := catalog.superseded_conversion(name, fingerprint):
            discard_folder(superseded)
        catalog.register(name, fingerprint, stamps)
        model = catalog.find_conversion(name, fingerprint)
    if model is None:
        raise StorageError(f"{catalog.models_folder()} was emptied while {name} was converted. Try again.")
    return model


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
def _plain_errors(name: str, folder: Path, variable: str) -> Iterator[None]:
    """`folder` is being written to, and `variable` moves it."""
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
                f"{name} cannot be saved in {folder} ({summary(error)}). "
                f"Make room there, or set {variable} to another folder."
            ) from error
        raise ModelError(f"{name} cannot be loaded ({summary(error)}). Choose another --model.") from error


def main(channel: Channel) -> None:
    name, may_fall_back = channel.receive()
    try:
        channel.send(prepare_model(name, may_fall_back=may_fall_back, notify=channel.send))
    except IndexerError as error:
        channel.send(error)


if __name__ == "__main__":
    serve(main, oom_score=500)
