"""From a name to a converted model, with every failure turned into one sentence."""

import contextlib
import logging
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

from indexer.encode import catalog
from indexer.encode.catalog import Model, summary
from indexer.encode.names import LOCAL_PREFIX
from indexer.encode.publish import discard_folder, sole_writer, staged_folder
from indexer.encode.source import Source, local_source
from indexer.errors import IndexerError, ModelError, StorageError


def prepare(name: str, *, may_fall_back: bool, notify: Callable[[str], None]) -> Model:
    if model := catalog.find_model(name):
        return model
    with _quiet_libraries(), _plain_errors(name):
        return _convert(name, local_source(Path(name.removeprefix(LOCAL_PREFIX))), notify)


def _convert(name: str, source: Source, notify: Callable[[str], None]) -> Model:
    stamps = catalog.stamps_of(source.watched_files())
    fingerprint = source.fingerprint()
    with sole_writer(catalog.models_folder(), notify):
        if not catalog.find_conversion(name, fingerprint):
            notify(f"Converting {name}. This happens once.")
            from indexer.encode.convert import convert

            with staged_folder(catalog.conversion_folder(fingerprint)) as folder:
                convert(source, folder, notify)
                if catalog.stamps_of(source.watched_files()) != stamps:
                    raise ModelError(f"The files of {name} changed while they were read. Try again.")
        if unused := catalog.register(name, fingerprint, stamps):
            discard_folder(unused)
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
def _plain_errors(name: str) -> Iterator[None]:
    try:
        yield
    except IndexerError:
        raise
    except Exception as error:
        raise ModelError(f"{name} cannot be loaded ({summary(error)}). Choose another --model.") from error
